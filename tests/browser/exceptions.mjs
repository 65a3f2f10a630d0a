// An operator's morning: each kind of exception, from its alert to its end.

import assert from "node:assert/strict";
import { api, fillIn, first, heading, inBrowser, press, row, see, signIn, submit, tick, visit } from "./support.mjs";

const tile = (page, name) => page.locator(".tile", { hasText: name });

async function writeOffAStrandedRefund(page) {
  const { id, refund_id } = await first("alerts?kind=refund_stale_wallet");
  await see(tile(page, "Lost"), "2,450.00");
  await page.getByRole("link", { name: "Refund to a stale wallet" }).click();
  await press(page, "Assign");
  await submit(page, "Assign", { Owner: "treasury" });
  await press(page, "Note");
  await submit(page, "Add note", { Note: "The old key is gone." });
  await press(page, "Acknowledge");
  await see(page, "Acknowledged by operator");

  await press(page, "Write off the loss");
  await fillIn(page, { Reason: "It cannot be recovered.", Approver: "operator" });
  await press(page, "Write off");
  await see(page.getByRole("dialog").getByRole("alert"), "Approver: must name");
  await submit(page, "Write off", { Approver: "controller" });
  await see(page.locator(".page-head"), "Resolved");

  const alert = await api(`alerts/${id}`);
  assert.deepEqual(
    [alert.state, alert.owner, alert.notes[0].text, alert.acknowledged.key],
    ["resolved", "treasury", "The old key is gone.", "operator"],
  );
  assert.equal((await api(`refunds/${refund_id}`)).loss_written_off, "2450");
  await page.getByRole("link", { name: "See the order’s timeline" }).click();
  for (const text of [
    "The parties and the amount are the same",
    "The old key is gone.",
    "Loss written off by operator",
  ]) {
    await see(page.locator(".timeline"), text);
  }
  await visit(page, "today");
  await see(tile(page, "Lost"), "0 refunds");
}

async function resolveAGroupByKeyboard(page) {
  for (const key of "gq") await page.keyboard.press(key);
  await heading(page, "Queue");
  await row(page, "1,822.50").getByRole("link", { name: "Refund never arrived" }).click();
  await page.getByLabel("Select all").waitFor();
  for (const key of "jxjx") await page.keyboard.press(key);
  await see(page, "2 selected");
  await press(page, "Resolve");
  await submit(page, "Resolve", { Reason: "Paid by bank transfer." });
  await see(page, "No alert fits");
  const { data } = await api("alerts?kind=refund_missing&state=resolved");
  assert.equal(data.filter(({ resolved }) => resolved.why === "Paid by bank transfer.").length, 2);
}

/** The next drawing has its rows, and waits for their labels, when the reader ticks one. */
async function tickDuringADrawing(page, text) {
  const labels = "**/v1/search?*";
  const ticked = page.waitForRequest(labels).then(() => tick(row(page, text)));
  await page.route(labels, (route) => ticked.then(() => route.continue()));
  await visit(page, "queue?view=open");
  await page.unrouteAll({ behavior: "wait" });
  assert.ok(await row(page, text).getByRole("checkbox").isChecked());
}

async function snoozeAndWake(page) {
  await visit(page, "queue?view=open");
  await tickDuringADrawing(page, "Paid twice");
  await press(page, "Snooze");
  await submit(page, "Snooze");
  await row(page, "Paid twice").waitFor({ state: "detached" });
  await visit(page, "queue?view=snoozed");
  await tick(row(page, "Paid twice"));
  await press(page, "Wake");
  await see(page, "No alert is snoozed");
}

async function matchAndUndo(page) {
  const { id, candidates } = await first("alerts?kind=ambiguous_match");
  const [dearer, cheaper] = candidates.map(({ order_id }) => ({
    card: page.locator(".candidate", { hasText: order_id }),
    path: `orders/${order_id}`,
  }));
  await visit(page, `alerts/${id}`);
  await see(dearer.card, "10.00 short");
  await see(cheaper.card, "15.00 over");
  await press(dearer.card, "Match");
  await see(dearer.card, "by operator");
  assert.equal((await api(dearer.path)).paid, "390");
  await press(page.locator(".toast"), "Undo");
  await see(page.locator(".toast"), "Undone");
  assert.equal((await api(dearer.path)).paid, "0");
  await press(dearer.card, "Forbid");
  await see(dearer.card, "Forbidden");
  assert.equal((await api(cheaper.path)).paid, "390");
}

async function classifyByRule(page) {
  await visit(page, "unexplained");
  await press(row(page, "1,000.00"), "Classify");
  await page.getByLabel("Make it a rule").check();
  await submit(page, "Classify");
  await row(page, "1,000.00").waitFor({ state: "detached" });
  const rule = await first("classifications");
  assert.deepEqual([rule.class, rule.direction, rule.transfer_id], ["off_ramp", "out", null]);
  await visit(page, "unexplained?view=classified");
  await press(row(page, "Off-ramp"), "Undo");
  await see(row(page, "Off-ramp"), "Undone");
}

await inBrowser(async (page) => {
  await signIn(page, process.env.KEY_OPERATOR);
  for (const task of [writeOffAStrandedRefund, resolveAGroupByKeyboard, snoozeAndWake, matchAndUndo, classifyByRule])
    await task(page);
});
