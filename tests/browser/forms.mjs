// Adding and amending a refund, rotating a wallet, closing a month, searching, and figures that move by themselves.

import assert from "node:assert/strict";
import { api, fillIn, first, heading, inBrowser, press, row, see, submit, visit } from "./support.mjs";

async function addARefund(page) {
  const stranded = await first("refunds?status=stranded");
  await press(page, "Add refund");
  await fillIn(page, {
    Order: stranded.order_id,
    Amount: "1,000.50",
    Destination: stranded.owed_to,
    "Refund id": "by-hand",
  });
  await see(page, "Do not send it");
  await press(page.getByRole("dialog"), "Add refund");
  assert.equal((await api("search?type=refunds&q=by-hand")).data.length, 0);
  await page.getByLabel("Record it all the same").check();
  await submit(page, "Add refund");
  await heading(page, stranded.order_id);
  assert.equal((await api("refunds/by-hand")).amount, "1000.5");

  const hash = `0x${"ab".repeat(32)}`;
  await press(page, "Add its transaction");
  await submit(page, "Add", { "Transaction hash": hash });
  assert.equal((await api("refunds/by-hand")).tx_hash, hash);
  await see(page, "Claimed transaction");

  await press(page, "Cancel this refund");
  await submit(page, "Cancel the refund", { Reason: "A mistake." });
  assert.equal((await api("refunds/by-hand")).status, "cancelled");
}

async function rotateAWallet(page) {
  const refund = (await api("search?type=refunds&status=settled")).data[0];
  await visit(page, `wallets/${refund.owed_to.toLowerCase()}`);
  const label = await page.locator("h1").innerText();
  await press(page, "Rotate");
  await see(page, "What this changes");
  assert.equal(await page.getByRole("dialog").getByText(refund.id).count(), 0);
  await fillIn(page, { "Stale from": "2020-01-01T00:00", Successor: `0x${"12".repeat(20)}` });
  await see(page.getByRole("dialog"), refund.id);
  await submit(page, "Rotate");
  const wallet = await api(`wallets/${refund.owed_to}`);
  assert.deepEqual([wallet.status, wallet.effective_at, wallet.label], ["rotated", "2019-12-31T23:00:00Z", label]);
  assert.equal((await api(`refunds/${refund.id}`)).status, "stranded");
}

async function findAnAmountThatNoFloatHolds(page) {
  await visit(page, "orders");
  const { payer, payee } = await first("orders");
  await api("orders", { id: "vast", payer, payee, amount: "123456789012345678.000001", created_at: new Date() });
  await see(row(page, "vast"), "123,456,789,012,345,678.000001");
  await page.keyboard.press("/");
  await page.keyboard.type("123,456,789,012,345,678.000001\n");
  await heading(page, "Search");
  await row(page, "vast").waitFor();
}

async function closeTheFirstMonth(page) {
  const month = (await first("orders")).created_at.slice(0, 7);
  await visit(page, `books/${month}`);
  await press(page, "Journal");
  await page.getByLabel("Layout").selectOption("xero");
  const [download] = await Promise.all([page.waitForEvent("download"), submit(page, "Download")]);
  assert.equal(download.suggestedFilename(), `journal-${month}-USDC-xero.csv`);

  await press(page, "Close the month");
  for (const untied of await page.getByLabel("not tied").all()) await untied.check();
  for (const skip of await page.getByLabel("earlier months").all()) await skip.check();
  await submit(page, "Close for good");
  await see(page, "Closed by owner");
  assert.equal((await api(`months/${month}`)).closed.who, "owner");
}

await inBrowser(async (page) => {
  for (const task of [addARefund, rotateAWallet, closeTheFirstMonth, findAnAmountThatNoFloatHolds]) await task(page);
});
