// One alert: what happened, what has been done about it, and what can be.

import { absent, get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { seenRefund } from "../lib/seen.js";
import { title, toneOf } from "../lib/words.js";
import { alertButtons } from "../forms/alerts.js";
import { approveButton } from "../forms/approval.js";
import { linkButtons, requestButtons } from "../forms/link.js";
import { writeOffButtons } from "../forms/write-off.js";
import { candidatesCard } from "../ui/candidates.js";
import { eventStep } from "../ui/events.js";
import { card, columns, facts, linkButton, notice, page } from "../ui/layout.js";
import { handlingBadge, isSnoozed } from "../ui/records.js";
import { timeline } from "../ui/timeline.js";
import { address, badge, deadline, explorer, money, record, sentence, when } from "../ui/values.js";
import { refundFacts } from "./order.js";

/** @import { Alert, List, LogEvent, Order, Refund, Transfer } from "../types.js" */

const MOST_EVENTS = 1000;
const ABOUT_A_WALLET = ["refund_destination_stale", "refund_stale_wallet"];
const PAYER_CAN_HELP = [...ABOUT_A_WALLET, "refund_missing"];

/** @param {Alert} alert */
const details = (alert) =>
  card(
    "Details",
    null,
    facts([
      ["Amount", alert.amount && money(alert.amount, alert.asset)],
      ["Owner", h("bdi", {}, alert.owner ?? "Nobody")],
      ["Due", alert.due_at && (alert.state === "open" ? deadline(alert.due_at) : when(alert.due_at))],
      ["Snoozed until", isSnoozed(alert) && when(alert.snoozed_until)],
      ["Order", alert.order_id && record("orders", alert.order_id)],
      ["Counterparty", alert.counterparty && address(alert.counterparty)],
      ["Address", alert.address !== alert.counterparty && alert.address && address(alert.address)],
      ["Transaction", alert.tx_hash && explorer("tx", alert.tx_hash)],
      ["Opened", when(alert.opened_at)],
      ["Id", h("code", {}, alert.id)],
    ]),
  );

/** A successor is approved on the wallet that it replaces. @type {(alert: Alert, refund: Refund) => import("../lib/dom.js").Child} */
const verifyButton = (alert, refund) =>
  refund.owed_to && alert.address !== refund.owed_to
    ? linkButton("See the wallet that named it", href("wallets", refund.owed_to), "wallets")
    : approveButton(refund);

/** @type {import("./index.js").Page} */
export async function alertPage({ id }) {
  /** @type {[Alert, List<LogEvent>]} */
  const [alert, events] = await Promise.all([
    get(`alerts/${encodeURIComponent(id)}`),
    get("events", { subject: id, limit: MOST_EVENTS }),
  ]);
  const isOpen = alert.state === "open";
  /** @type {[Order | null, Refund | null, Transfer | null]} */
  const [order, refund, transfer] = await Promise.all([
    alert.order_id && PAYER_CAN_HELP.includes(alert.kind) ? get(`orders/${encodeURIComponent(alert.order_id)}`) : null,
    alert.refund_id ? get(`refunds/${encodeURIComponent(alert.refund_id)}`) : null,
    alert.transfer_id && !alert.order_id ? get(`transfers/${alert.transfer_id}`).catch(absent) : null,
  ]);
  const steps = events.data.flatMap((event) => {
    const [step, isOpening] = [eventStep(event), event.type === "alert.opened"];
    const aside = isOpening && money(event.data.amount, event.data.asset);
    return step ? [{ ...step, ...(isOpening && { name: "Opened", lines: [] }), aside }] : [];
  });
  const strays =
    alert.kind === "payment_unmatched" &&
    transfer &&
    href("unexplained", null, { address: alert.address, day: transfer.timestamp.slice(0, 10) });
  const isOurs =
    alert.kind === "stale_wallet_received" || (ABOUT_A_WALLET.includes(alert.kind) && order?.side === "purchase");
  const next = [
    alert.order_id && linkButton("See the order’s timeline", href("orders", alert.order_id), "orders"),
    alert.order_id &&
      alert.transfer_id &&
      linkButton("See the transfer", href("transfers", alert.transfer_id), "transfers"),
    strays && linkButton("Explain these transfers", strays, "unexplained"),
    isOpen && alert.kind === "refund_unverified_destination" && refund && verifyButton(alert, refund),
    alert.payout_id && linkButton("See the payout", href("payouts", alert.payout_id), "payouts"),
    isOpen && isOurs && linkButton("Sweep our old wallets", href("wallets", null, { view: "old" }), "wallets"),
    ...(isOpen && refund && alert.kind === "refund_address_requested" ? requestButtons(refund) : []),
    ...(isOpen && refund && order?.side === "sale" ? linkButtons(refund) : []),
    ...(refund ? writeOffButtons(refund, seenRefund(refund)) : []),
  ].filter(Boolean);

  return page(
    {
      title: title(alert.kind),
      badges: [badge(alert.severity), handlingBadge(alert)],
      back: ["Queue", href("queue", null, { view: "open" })],
      actions: may("operator") && alertButtons([alert]),
    },
    columns(
      [
        notice(
          isOpen ? toneOf(alert.severity) : "plain",
          "What happened",
          sentence(alert.message),
          next.length > 0 && h("div", "row next-steps", next),
        ),
        transfer && !strays && (await candidatesCard(transfer)),
        card("History", events.next && "The first 1,000 events", timeline(steps)),
        refund && card(`Refund ${refund.id}`, badge(refund.status), refundFacts(refund)),
      ],
      details(alert),
    ),
  );
}
