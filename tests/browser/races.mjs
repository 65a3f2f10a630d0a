// Two people work at once, and the chain goes on. No action may go ahead on what its person did not see.

import assert from "node:assert/strict";
import {
  ANN,
  api,
  dismiss,
  fillIn,
  first,
  inBrowser,
  press,
  refused,
  row,
  see,
  sell,
  SHOP,
  signIn,
  submit,
  transfer,
  until,
  visit,
  wallet,
} from "./support.mjs";

const effectIn = (page) => page.locator("dialog .effect");

/** Both open the same form on the same page. */
async function bothOpen(pages, place, opener) {
  for (const page of pages) {
    await visit(page, place);
    await press(page, opener);
  }
}

async function resolveAGrowingSum(one, other) {
  transfer(SHOP, wallet("77"), "7");
  const [{ id }] = (await until("alerts?kind=payment_unmatched", ({ data }) => data.length > 0)).data;
  await bothOpen([one], `alerts/${id}`, "Resolve");
  transfer(SHOP, wallet("77"), "900");
  await until(`alerts/${id}`, ({ amount }) => amount === "907");
  await refused(one, "Resolve", "907.00", { Reason: "A fee." });
  assert.equal((await api(`alerts/${id}`)).state, "open");
  assert.equal(await one.getByLabel("Reason").inputValue(), "A fee.");

  await bothOpen([other], `alerts/${id}`, "Snooze");
  await submit(one, "Resolve");
  await refused(other, "Snooze", "Resolved");
  await refused(other, "Snooze", "cannot be snoozed");
  await dismiss(other);
}

async function writeOffAGrowingLoss(one, other) {
  await bothOpen([one], "orders/stranded", "Write off the loss");
  await see(effectIn(one), "10.00");
  transfer(SHOP, ANN, "10");
  await until("refunds/r-stranded", ({ loss }) => loss === "20");
  await refused(one, "Write off", "20.00", { Reason: "Gone.", Approver: "eve" });
  assert.equal((await api("refunds/r-stranded")).loss_written_off, "0");
  await bothOpen([other], "orders/stranded", "Write off the loss");
  await submit(one, "Write off");
  await refused(other, "Write off", "Loss written off", { Reason: "Gone too.", Approver: "eve" });
  await dismiss(other);

  await bothOpen([one, other], "orders/stranded", "Undo");
  await submit(one, "Undo the write-off", { Reason: "She has the key." });
  await refused(other, "Undo the write-off", "Loss written off", { Reason: "Likewise." });
  await dismiss(other);
}

async function refundTwice(one, other) {
  await sell("twice", wallet("b1"), "33.33", "33.33");
  // The first check has the new wallet read, and may say to ask again.
  await until("refunds/check", ({ verdict }) => verdict === "send", { order_id: "twice" });
  await bothOpen([one, other], "orders/twice", "Refund this order");
  for (const page of [one, other]) await see(page, "Safe to send");
  await submit(one, "Add refund");
  await refused(other, "Add refund", "33.33, pending");
  await see(other, "Do not send it");
  await dismiss(other);

  await other.route("**/v1/refunds/check", (route) => route.fulfill({ status: 429, json: {} }));
  await bothOpen([other], "orders/twice", "Refund this order");
  await refused(other, "Add refund", "now says stop", { Amount: "33.33" });
  await other.unrouteAll({ behavior: "wait" });
  await dismiss(other);
  assert.equal((await api("refunds?order_id=twice")).data.length, 1);
}

async function cancelAndCorrect(one, other) {
  await sell("landing", wallet("b2"), "12");
  await bothOpen([one], "orders/landing", "Cancel this order");
  transfer(wallet("b2"), SHOP, "12");
  await until("orders/landing", ({ status }) => status === "paid");
  await refused(one, "Cancel the order", "Paid", { Reason: "Abandoned." });
  await dismiss(one);

  await bothOpen([one, other], "orders/landing", "Correct this order");
  await submit(one, "Correct it", { Amount: "13", Reason: "With postage." });
  await refused(other, "Correct it", "13.00", { Amount: "11", Reason: "With the discount." });
  await dismiss(other);
  const { amount, cancelled } = await api("orders/landing");
  assert.deepEqual([amount, cancelled], ["13", false]);
}

async function matchOneTransferTwice(one, other) {
  await sell("dear", wallet("b3"), "400");
  await sell("cheap", wallet("b3"), "375");
  transfer(wallet("b3"), SHOP, "390");
  const [{ id }] = (await until("alerts?kind=ambiguous_match", ({ data }) => data.length > 0)).data;
  for (const page of [one, other]) await visit(page, `alerts/${id}`);
  assert.equal(await one.getByRole("button", { name: "Resolve" }).count(), 0);
  // The second page hears no news before its click.
  await other.evaluate(() => (document.querySelector("main .page").dataset.still = ""));
  await press(one.locator(".candidate", { hasText: "dear" }), "Match");
  await see(one.locator(".toast"), "Order dear is now underpaid");
  await press(other.locator(".candidate", { hasText: "cheap" }), "Match");
  await see(other.locator(".toast"), "Matched to is now dear");
  assert.equal((await api("decisions")).data.length, 1);
}

async function classifyAndRename(one, other) {
  for (const page of [one, other]) {
    await visit(page, "unexplained");
    await press(row(page, "900.00"), "Classify");
  }
  await submit(one, "Classify");
  await refused(other, "Classify", "Off-ramp");
  await dismiss(other);

  await bothOpen([one, other], `wallets/${ANN}`, "Edit");
  await submit(one, "Save", { Label: "Ann Lee" });
  await refused(other, "Save", "Ann Lee", { Label: "Annie" });
  await dismiss(other);
}

async function closeAChangingMonth(one, other) {
  const { id, created_at } = await first("orders");
  const month = created_at.slice(0, 7);
  await bothOpen([one], `books/${month}`, "Close the month");
  for (const untied of await one.getByLabel("not tied").all()) await untied.check();
  await visit(other, `orders/${id}`);
  await press(other, "Correct this refund");
  await fillIn(other, { Amount: "21", Approved: `${month}-15T12:00` });
  await submit(other, "Correct it", { Reason: "It was 21." });
  await refused(one, "Close for good", "21.00");
  assert.equal((await api(`months/${month}`)).closed, null);
  await submit(one, "Close for good");
}

await inBrowser(async (one, open) => {
  const other = await open();
  await signIn(one, process.env.KEY_ADMIN);
  await signIn(other, process.env.KEY_OPERATOR);
  for (const race of [
    resolveAGrowingSum,
    writeOffAGrowingLoss,
    refundTwice,
    cancelAndCorrect,
    matchOneTransferTwice,
    classifyAndRename,
    closeAChangingMonth,
  ])
    await race(one, other);
});
