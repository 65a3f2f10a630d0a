// An order: one timeline from its making to its last alert, and its refunds.

import { get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { isZero, left, sum } from "../lib/money.js";
import { href } from "../lib/route.js";
import { seenOrder, seenRefund } from "../lib/seen.js";
import { title, toneOf } from "../lib/words.js";
import { amendButtons } from "../forms/amend.js";
import { linkButtons, requestButtons } from "../forms/link.js";
import { addRefund } from "../forms/refund.js";
import { undoWriteOff, writeOffButtons } from "../forms/write-off.js";
import { by, eventStep } from "../ui/events.js";
import { button, card, columns, facts, notice, page, tiles } from "../ui/layout.js";
import { customerOf, isAwaited, outstanding, payerOf } from "../ui/records.js";
import { matchStep, quoted, timeline } from "../ui/timeline.js";
import { address, badge, copy, deadline, explorer, money, record, sentence, when } from "../ui/values.js";

/** @import { Seen } from "../lib/seen.js" */
/** @import { Order, Refund, Timeline, WriteOff } from "../types.js" */

/** @type {(story: Timeline, entry: Timeline["entries"][0]) => import("../ui/timeline.js").Step | null} */
function step({ order, refunds, alerts }, entry) {
  const { type, refund_id, data } = entry;
  const refund = refunds.find(({ id }) => id === refund_id);
  const named = (/** @type {string} */ what) => ["Refund ", h("bdi", {}, refund_id), ` ${what}`];
  if (type === "order.created")
    return {
      picture: "orders",
      name: `Order created${by(entry).replace(" by", ", and recorded by")}`,
      aside: money(data.amount ?? order.amount, data.asset ?? order.asset),
    };
  if (type === "payment.matched") return matchStep("Payment", data);
  if (type === "refund.matched") return matchStep(refund_id ? named("sent") : "Refund with no record", data);
  if (type === "refund.approved" && refund) {
    return {
      picture: "check",
      name: named(`approved${by(entry) || (refund.approved_by ? ` by ${refund.approved_by}` : "")}`),
      aside: money(data.amount ?? refund.amount, refund.asset),
      lines: [quoted(refund.reason && `Reason: ${refund.reason}`)],
    };
  }
  if (type === "refund.requested")
    return {
      picture: "note",
      name: named(`requested${by(entry).replace(" by", ", and recorded by")}`),
      aside: money(data.amount, data.asset),
    };
  // An open alert's message stands at the top of the page.
  const isAbove = type === "alert.opened" && alerts.some(({ id, state }) => id === data.id && state === "open");
  const told = eventStep(entry);
  return told && { ...told, ...(isAbove && { lines: [] }) };
}

/** @param {Order} order */
const details = (order) =>
  card(
    "Details",
    null,
    facts([
      ["Side", title(order.side)],
      [order.side === "sale" ? "Customer" : "Seller", customerOf(order)],
      ["Payer", [address(payerOf(order)), order.payer_uncertain && badge("uncertain")]],
      ["Payee", address(order.payee)],
      ["Refund address", order.refund_to && address(order.refund_to)],
      ["Created", when(order.created_at)],
      ["Expires", when(order.expires_at)],
      ["Canceled by its payer", order.authorization_canceled_at && when(order.authorization_canceled_at)],
      ["Paid by Circle Gateway", order.paid_elsewhere && money(order.paid_elsewhere, order.asset)],
      ["Circle’s id", order.x402?.gateway_transfer_id],
      ["Stripe charge", order.x402?.stripe_charge_id],
      ["Refund deadline", order.refund_deadline && when(order.refund_deadline)],
      ["Held in escrow", order.escrow && `${order.escrow.held} ${order.asset}`],
      ["Still refundable", order.escrow && `${order.escrow.refundable} ${order.asset}`],
      ["Claimed transaction", order.tx_hash && explorer("tx", order.tx_hash)],
    ]),
  );

/** @param {Refund} refund */
export const refundFacts = (refund) =>
  facts([
    ["Amount", money(refund.amount, refund.asset)],
    ["Received", money(refund.received, refund.asset)],
    ["Paid another way", !isZero(refund.settled_elsewhere) && money(refund.settled_elsewhere, refund.asset)],
    ["Lost", !isZero(refund.loss) && money(refund.loss, refund.asset)],
    ["Written off", !isZero(refund.written_off) && money(refund.written_off, refund.asset)],
    ["Approved by", refund.approved_by && h("bdi", {}, refund.approved_by)],
    ["Owed to", address(refund.owed_to)],
    [refund.reserved ? "Reserved for" : "Payout", refund.payout && record("payouts", refund.payout.id)],
    ["Address asked for", refund.requested_address && address(refund.requested_address.address)],
    ["First approval", refund.requested_address?.approved_by && h("bdi", {}, refund.requested_address.approved_by)],
    ["The payer’s note", quoted(refund.requested_address?.note)],
    ["Due", (isAwaited(refund) || refund.past_due) && deadline(refund.due_at)],
    ["Claimed transaction", refund.tx_hash && explorer("tx", refund.tx_hash)],
  ]);

/** @param {HTMLElement[]} buttons */
const footer = (buttons) => buttons.length > 0 && h("footer", "pager", buttons);

/** @type {(refund: Refund, order: Order) => HTMLElement} */
const refundCard = (refund, order) =>
  card(
    `Refund ${refund.id}`,
    badge(refund.status),
    refundFacts(refund),
    footer([
      ...requestButtons(refund),
      ...(order.side === "sale" ? linkButtons(refund) : []),
      ...amendButtons(refund, seenRefund(refund)),
      ...writeOffButtons(refund, seenRefund(refund)),
    ]),
  );

/** @type {(made: WriteOff, seen: Seen) => HTMLElement} */
function writeOffLine(made, seen) {
  const { what, amount, asset, who, approver } = made;
  const undo = () => undoWriteOff(made, seen);
  return h(
    "li",
    {},
    h(
      "div",
      "row spread",
      h("span", {}, `${title(what)} of `, money(amount, asset)),
      may("operator") && button("Undo", undo, { kind: "small" }),
    ),
    h("div", "muted small-print", `By ${who}, approved by ${approver}`),
  );
}

/** @param {string} id */
async function draw(id) {
  /** @type {Timeline} */
  const story = await get("timeline", { order_id: id });
  const { order, alerts } = story;
  const refunds = story.refunds.map((refund) => ({ ...refund, etag: story.refund_etags[refund.id] }));
  const seen = seenOrder(order, refunds, story.etag);
  const seenFor = (/** @type {WriteOff} */ made) =>
    refunds.filter(({ id: one }) => one === made.refund_id).map(seenRefund)[0] ?? seen;
  const steps = story.entries.flatMap((entry) => {
    const told = step(story, entry);
    return told ? [{ ...told, at: entry.timestamp }] : [];
  });
  const owed = sum(refunds.map(outstanding));
  const writeOffs = story.write_offs.filter(({ undone }) => !undone);
  const open = alerts.filter(({ state }) => state === "open");
  return page(
    {
      title: order.id,
      badges: [badge(order.status), copy(order.id)],
      back: ["Orders", href("orders")],
      actions: [
        ...amendButtons(order, seen),
        ...writeOffButtons(order, seen),
        may("ingest") &&
          button("Refund this order", () => addRefund(order.id, left(order.paid, sum([order.refunded, owed])), seen), {
            picture: "refunds",
          }),
      ],
    },
    order.history !== "scanned" &&
      notice("info", "The chain’s history for this order has not all been read, so transfers may be missing below."),
    open.map((alert) =>
      notice(
        toneOf(alert.severity),
        h("a", { class: "underlined", href: href("alerts", alert.id) }, title(alert.kind)),
        sentence(alert.message),
        alert.kind === "claim_mismatch" &&
          alert.transfer_id &&
          h("p", {}, h("a", { href: href("transfers", alert.transfer_id) }, "See the transfer")),
      ),
    ),
    tiles([
      { name: "Amount", value: money(order.amount, order.asset) },
      { name: "Paid", value: money(order.paid, order.asset) },
      { name: "Refunded", value: money(order.refunded, order.asset) },
      { name: "Owed back", value: money(owed, order.asset) },
    ]),
    columns(card("Timeline", !story.complete && "It is too long to show whole", timeline(steps)), [
      ...refunds.map((refund) => refundCard(refund, order)),
      writeOffs.length > 0 &&
        card(
          "Written off",
          null,
          h(
            "ul",
            "items",
            writeOffs.map((made) => writeOffLine(made, seenFor(made))),
          ),
        ),
      details(order),
      order.metadata && card("Metadata", null, h("pre", "padded", JSON.stringify(order.metadata, null, 2))),
    ]),
  );
}

/** @type {import("./index.js").Page} */
export const orderPage = ({ id }) => draw(id);

/** A refund's story is its order's. @type {import("./index.js").Page} */
export const refundPage = async ({ id }) => draw((await get(`refunds/${encodeURIComponent(id)}`)).order_id);
