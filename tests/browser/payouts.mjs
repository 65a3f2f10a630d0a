// From open refunds to a paid payout, a lost key that two operators approve, and an old wallet of ours.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import {
  api,
  dismiss,
  heading,
  inBrowser,
  isSound,
  press,
  refused,
  row,
  see,
  sell,
  SHOP,
  signIn,
  submit,
  tools,
  transfer,
  until,
  visit,
  wallet,
} from "./support.mjs";

const { KEY_ADMIN, KEY_OPERATOR } = process.env;
const [ANN, BOB, CAT, CATS_NEXT, OLD] = ["a1", "b2", "c3", "c4", "d5"].map(wallet);

async function downloaded(page) {
  await page.getByLabel("Format").selectOption("csv");
  const [file] = await Promise.all([page.waitForEvent("download"), submit(page, "Download")]);
  const rows = (await readFile(await file.path(), "utf8")).trim().split("\n").slice(1);
  return rows.map((line) => line.toLowerCase().split(",").slice(0, 2));
}

async function review(page) {
  await visit(page, "payouts");
  await press(page, "New payout");
  await submit(page, "Review", { "Paying wallet": SHOP });
  await heading(page, "New payout");
}

async function payAnnAlone(page) {
  await review(page);
  await see(row(page, "r-cat"), "counts as retired");
  await page.getByLabel(new RegExp(`Pay ${BOB}`, "i")).uncheck();
  await see(page.getByRole("group", { name: "Selection" }), "12.00 USDC in 1 transfer");
  await isSound(page, "payout-review");
  await press(page, "Make the payout");
  await heading(page, "Payout po_1");
  await isSound(page, "payout-open");
  await press(page, "Download the file");
  assert.deepEqual(await downloaded(page), [[ANN, "12"]]);
  transfer(SHOP, ANN, "12");
  await page.locator(".page-head .badge", { hasText: /^Paid$/ }).waitFor();
  assert.deepEqual(
    (await api("refunds?status=settled")).data.map(({ id }) => id),
    ["r-ann", "r-ann2"],
  );
}

async function cancelBobs(page) {
  await review(page);
  await press(page, "Make the payout");
  await heading(page, "Payout po_2");
  await visit(page, "orders/bob");
  await see(page, "Reserved for");
  await api("wallets", { address: BOB, status: "retired" });
  await visit(page, "payouts/po_2");
  await see(page, "Payout is outdated");
  await page.setViewportSize({ width: 390, height: 844 });
  await isSound(page, "payout-outdated");
  await page.setViewportSize({ width: 1440, height: 900 });
  await press(page, "Download the file");
  await refused(page, "Download", "is outdated");
  await dismiss(page);
  await press(page, "Cancel the payout");
  await see(page.getByRole("dialog"), "does not stop a transaction that has been signed");
  await submit(page, "Cancel the payout");
  await see(page, "A signed transaction can still be sent");
  assert.equal((await api("refunds/r-bob")).payout, undefined);
}

async function approveCatsAddress(page, second) {
  await visit(page, "orders/cat");
  await press(page, "Ask the payer");
  await press(page, "Make a link");
  const link = await page.locator("dialog code").innerText();
  await dismiss(page);
  await fetch(`${link}/lost-key`, {
    method: "POST",
    body: JSON.stringify({ address: CATS_NEXT, note: "<b>Call me</b>" }),
  });
  const alert = (await api("alerts?kind=refund_address_requested")).data[0];
  for (const operator of [page, second]) {
    assert.equal((await api("refunds/r-cat")).destination, null);
    await visit(operator, `alerts/${alert.id}`);
    await see(operator, "<b>Call me</b>");
    await press(operator, "Approve the address");
    await submit(operator, "Approve", { "How you verified it": "By phone." });
  }
  assert.equal((await api("refunds/r-cat")).destination.toLowerCase(), CATS_NEXT);
  await visit(page, "orders/cat");
  await isSound(page, "order-lost-key");
}

async function sweep(page) {
  await api("wallets", { address: OLD, label: "Old agent", role: "ours", status: "rotated", successor: SHOP });
  await visit(page, "wallets?view=old");
  await see(row(page, "Old agent"), "USDC");
  await isSound(page, "old-wallets");
  await press(page, "Sweep");
  assert.equal((await downloaded(page))[0][0], SHOP.toLowerCase());
}

await inBrowser(async (page, open) => {
  await page.addInitScript(tools("axe-core").source);
  await page.reload();
  const second = await open();
  await Promise.all([signIn(page, KEY_OPERATOR), signIn(second, KEY_ADMIN)]);
  for (const [id, payer, amount] of [
    ["ann", ANN, "5"],
    ["ann2", ANN, "7"],
    ["bob", BOB, "9"],
    ["cat", CAT, "3"],
  ]) {
    await sell(id, payer, amount, amount);
    await api("refunds", { id: `r-${id}`, order_id: id, amount, approved_at: new Date() });
  }
  await api("wallets", { address: CAT, status: "retired" });
  await until("payouts?preview=true", (draft) => draft.refund_count === 3, { from: SHOP });
  await payAnnAlone(page);
  await cancelBobs(page);
  await approveCatsAddress(page, second);
  await sweep(page);
});
