// Mistakes are put right in the console, which shows the effect first and tells afterwards who did what.

import assert from "node:assert/strict";
import {
  ANN,
  api,
  dismiss,
  fillIn,
  first,
  heading,
  inBrowser,
  press,
  refused,
  row,
  see,
  sell,
  SHOP,
  signIn,
  submit,
  tick,
  transfer,
  until,
  visit,
  wallet,
} from "./support.mjs";

const story = (page) => page.locator(".timeline");

async function correctCancelAndRestore(page) {
  await sell("typo", wallet("c1"), "12500", "1250");
  await visit(page, "orders/typo");
  await press(page, "Correct this order");
  await refused(page, "Correct it", 'Amount: "lots"', { Amount: "lots", Reason: "A zero too many." });
  await fillIn(page, { Amount: "$1,250" });
  await see(page.locator("dialog .effect li", { hasText: "Order typo" }), "Paid");
  await submit(page, "Correct it");
  for (const words of [
    "Order changed by operator",
    "Amount: from 12,500.00 to 1,250.00.",
    "A zero too many.",
    "Resolved after a change to an order",
  ])
    await see(story(page), words);

  await sell("unpaid", wallet("c2"), "5");
  await api("orders/unpaid", { tx_hash: `0x${"ab".repeat(32)}`, who: "Sam" }, "PATCH");
  await visit(page, "orders/unpaid");
  await see(story(page), "Order changed by Sam, with the key operator");
  await press(page, "Change its transaction");
  await submit(page, "Save", { "Transaction hash": "" });
  await visit(page, "orders/unpaid");
  await press(page, "Cancel this order");
  await submit(page, "Cancel the order", { Reason: "Abandoned." });
  await press(page, "Restore this order");
  await submit(page, "Restore the order", { Reason: "The wrong one." });
  for (const words of ["Order cancelled by operator", "Order restored by operator"]) await see(story(page), words);
  const { status, tx_hash } = await api("orders/unpaid");
  assert.deepEqual([status, tx_hash], ["pending", null]);

  await visit(page, "audit?type=order.amended&actor=operator");
  await see(story(page).locator("li").first(), "The wrong one.");
}

async function reviveAStrandedRefund(page, clerk) {
  await visit(clerk, `wallets/${ANN}`);
  await press(clerk, "Declare active");
  await see(clerk, "Only an operator can do that");
  await refused(clerk, "Declare active", "role operator", { Reason: "Trust me." });
  await dismiss(clerk);

  await visit(page, "wallets");
  await press(page, "Add a wallet");
  await refused(page, "Save", "on record already", { Wallet: ANN });
  await dismiss(page);
  await press(page, "Rotate a wallet");
  await fillIn(page, { Wallet: ANN });
  await see(page, "This takes 10.00 USDC of stranded or misdirected money off the losses");
  assert.ok(await page.getByLabel("Reason").evaluate((box) => box.required));
  await dismiss(page);
  assert.deepEqual(
    [(await api("refunds/r-stranded")).status, (await api(`wallets/${ANN}`)).label],
    ["stranded", "Ann"],
  );
  await visit(page, `wallets/${ANN}`);
  await see(story(page), "Wallet recorded by owner");
}

async function reopenAndWriteOff(page) {
  const { id } = await first("alerts?kind=refund_stale_wallet");
  await visit(page, `alerts/${id}`);
  await press(page, "Resolve");
  await submit(page, "Resolve", { Reason: "Too soon." });
  await press(page, "Reopen");
  await submit(page, "Reopen", { Reason: "It is still lost." });
  await see(story(page), "Reopened by operator");
  await press(page, "Write off the loss");
  await submit(page, "Write off", { Reason: "Gone.", Approver: "eve" });
  await see(story(page), "Resolved after a write-off by operator");
  await api("refunds/r-stranded/settlements", { channel: "credit", amount: "2", reference: "c-1", accepted_by: "Ann" });
  await visit(page, "orders/stranded");
  await see(story(page), "Paid by credit");
  await visit(page, "today");
  await see(page.locator(".tile", { hasText: "Overdue" }), "18.00");
}

async function reviewOnAPhone(page) {
  await page.setViewportSize({ width: 390, height: 664 });
  await sell("moved", wallet("c3"), "9", "9");
  const lookalike = `0xc3c3${"00".repeat(16)}c3c3`;
  await api(
    "wallets",
    { address: wallet("c3"), status: "rotated", successor: lookalike },
    "POST",
    process.env.KEY_INGEST,
  );
  await visit(page, "orders/moved");
  await press(page, "Refund this order");
  const verdict = page.locator("dialog .first .notice strong");
  assert.doesNotMatch(await verdict.innerText(), /Safe/);
  assert.ok((await verdict.boundingBox()).y < 300);
  await press(page.getByRole("dialog"), "Add refund");
  assert.deepEqual((await api("refunds?order_id=moved")).data, []);
  await tick(page.getByRole("dialog"));
  await submit(page, "Add refund");
  await see(page.locator("main .notice"), "wait until the payer has signed for its successor");
  await page.setViewportSize({ width: 1440, height: 900 });
  await visit(page, `wallets/${wallet("c3")}`);
  await press(page, "Approve");
  await see(page.getByRole("dialog"), "is a lookalike of");
  await dismiss(page);
}

async function forbidOneOfTwo(page) {
  await sell("dear", wallet("c4"), "400");
  await sell("cheap", wallet("c4"), "375");
  transfer(wallet("c4"), SHOP, "375.5");
  const [{ id }] = (await until("alerts?kind=ambiguous_match", ({ data }) => data.length > 0)).data;
  await visit(page, `alerts/${id}`);
  await press(page.locator(".candidate", { hasText: "dear" }), "Forbid");
  await see(page.locator(".toast"), "Match forbidden. Order cheap is now overpaid.");
  await visit(page, "orders/dear");
  await see(story(page), "Match forbidden by operator");
}

async function undoAnImport(page) {
  await visit(page, "import");
  await page.getByLabel("Dates").selectOption("mdy");
  await visit(page, "import?kind=refunds");
  await visit(page, "import");
  assert.equal(await page.getByLabel("Dates").inputValue(), "mdy");
  const buffer = Buffer.from(`id,payer,payee,amount,created_at\nswapped,${SHOP},${wallet("c5")},5,2026-01-02`);
  await page.getByLabel("A file of orders").setInputFiles({ name: "shop.csv", mimeType: "text/csv", buffer });
  await see(page, "shop.csv has 1 doubtful row");
  await press(page, "Import 1 record");
  await see(row(page, "shop.csv"), "operator");
  await press(row(page, "shop.csv"), "Undo");
  await see(page.locator("dialog .effect"), "is no longer ours");
  await submit(page, "Undo the import", { Reason: "Swapped." });
  await see(row(page, "shop.csv"), "Undone by operator: Swapped.");
}

async function failADownload(page) {
  await visit(page, "orders");
  await page.route("**/v1/exports/*", (route) =>
    route.fulfill({ status: 429, json: { detail: "too many are under way" } }),
  );
  await press(page, "Export");
  await refused(page, "Download", "Too many are under way");
  await page.unrouteAll({ behavior: "wait" });
  await dismiss(page);

  await visit(page, `books/${new Date().toISOString().slice(0, 7)}?asset=EURC`);
  await page.getByRole("columnheader", { name: "EURC" }).first().waitFor();
  assert.equal(await page.getByRole("columnheader", { name: "USDC" }).count(), 0);
  assert.equal(await page.getByRole("button", { name: "Close the month" }).count(), 0);
}

async function followDeliveries(page) {
  await visit(page, "deliveries?state=failed");
  const { id, attempts } = await first("deliveries?failing=true");
  await press(page.locator("main tbody tr").first(), "Try now");
  await until("deliveries?failing=true", ({ data }) => data.find((one) => one.id === id).attempts > attempts);
  await visit(page, "deliveries");
  await page.getByRole("link", { name: "Refund status changed" }).first().click();
  await heading(page, "stranded");
}

async function workALongQueue(page) {
  const approved_at = new Date();
  await api(
    "refunds",
    Array.from({ length: 110 }, (_, number) => ({ id: `r${number}`, order_id: "unpaid", amount: "6", approved_at })),
  );
  const { data } = await until("alerts?kind=refund_exceeds_payment&limit=200", (list) => list.data.length === 110);
  await api(`alerts/${data[0].id}/assign`, { owner: "Kim" });
  await visit(page, "queue");
  await page.getByLabel("Owner").selectOption("Kim");
  await visit(page, "queue?view=open&kind=refund_exceeds_payment");
  await tick(page.locator("main tbody tr").first());
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  assert.equal(await page.locator(".selection button:focus").innerText(), "Assign");
  await page.getByRole("link", { name: "Next page" }).click();
  await page.getByRole("link", { name: "First page" }).waitFor();
  await page.getByLabel("Select all").check();
  await press(page, "Resolve");
  await submit(page, "Resolve", { Reason: "A test." });
  await page.locator("main tbody tr").nth(99).waitFor();
}

await inBrowser(async (page, open) => {
  const clerk = await open();
  await signIn(page, process.env.KEY_OPERATOR);
  await signIn(clerk, process.env.KEY_INGEST);
  await reviveAStrandedRefund(page, clerk);
  await clerk.close();
  for (const task of [
    correctCancelAndRestore,
    reopenAndWriteOff,
    reviewOnAPhone,
    forbidOneOfTwo,
    undoAnImport,
    failADownload,
    followDeliveries,
    workALongQueue,
  ])
    await task(page);
});
