// The table for each kind of record.

import { h } from "../lib/dom.js";
import { left, sum } from "../lib/money.js";
import { href } from "../lib/route.js";
import { secondsSince } from "../lib/time.js";
import { counted, title } from "../lib/words.js";
import { customerLink } from "./customers.js";
import { table, twoLines } from "./table.js";
import { address, badge, deadline, explorer, money, nothing, record, when } from "./values.js";

/** @import { Alert, Order, Refund, Standing, Transfer, Wallet } from "../types.js" */

/** A mint comes from the zero address, which is nobody. @param {Order} order */
export const payerOf = (order) =>
  [order.payer, order.escrow?.payer, order.matches[0]?.from].find((payer) => payer && !/^0x0+$/.test(payer));

/** @param {Order} order */
const counterpartyOf = (order) => (order.side === "purchase" ? order.payee : payerOf(order));

/** Any wallet of a customer leads to that customer's page. @param {Order} order */
export function customerOf(order) {
  const [id, by] = [order.customer ?? counterpartyOf(order), order.side === "purchase" ? "seller" : null];
  return id && customerLink({ id, label: order.customer ?? "See all its figures" }, { by });
}

/** @param {Refund} refund */
export const isAwaited = (refund) => ["pending", "overdue", "short"].includes(refund.status);

/** What it has yet to get. @param {Refund} refund */
export const outstanding = (refund) =>
  ["cancelled", "requested", "denied", "withdrawn"].includes(refund.status)
    ? "0"
    : left(refund.amount, sum([refund.received, refund.settled_elsewhere, refund.written_off]));

/** Silence alone leaves the verdict `active`, which would read as a contradiction beside it. @param {Standing} wallet */
export const stateOf = ({ verdict, declared, signals }) =>
  verdict === "active" && !declared && signals.some(({ code }) => code === "dormant") ? "quiet" : verdict;

/** @param {Alert} alert */
export const isSnoozed = (alert) => alert.snoozed_until !== null && secondsSince(alert.snoozed_until) < 0;

/** @param {{order_id: string | null, refund_id: string | null}} about */
export const recordOf = ({ order_id, refund_id }) =>
  refund_id ? record("refunds", refund_id) : order_id && record("orders", order_id);

/** @param {{kind: string, severity: string}} alert @param {string} target */
export const alertName = ({ kind, severity }, target) =>
  h(
    "a",
    { class: `name severity ${severity}`, href: target },
    h("span", "unseen", `${title(severity)}: `),
    title(kind),
  );

/** @param {Order[]} orders */
export const orderTable = (orders) =>
  table(
    [
      [
        "Order",
        (order) => [record("orders", order.id), order.side !== "sale" && h("span", "muted", ` · ${order.side}`)],
        "main",
      ],
      ["Status", (order) => badge(order.status)],
      ["Counterparty", (order) => (order.customer ? customerOf(order) : address(counterpartyOf(order)))],
      ["Created", (order) => when(order.created_at)],
      ["Paid", (order) => money(order.paid), "number extra"],
      ["Refunded", (order) => money(order.refunded), "number extra"],
      ["Amount", (order) => money(order.amount, order.asset), "figure"],
    ],
    orders,
    (order) => href("orders", order.id),
  );

/** @param {Refund[]} refunds */
export const refundTable = (refunds) =>
  table(
    [
      ["Refund", (refund) => record("refunds", refund.id), "main"],
      ["Status", (refund) => h("span", "row", badge(refund.status), refund.reserved && badge("reserved"))],
      ["Owed to", (refund) => address(refund.owed_to)],
      ["Approved", (refund) => when(refund.approved_at), "extra"],
      ["Due", (refund) => (isAwaited(refund) || refund.past_due ? deadline(refund.due_at) : nothing())],
      ["Received", (refund) => money(refund.received), "number extra"],
      ["Amount", (refund) => money(refund.amount, refund.asset), "figure"],
    ],
    refunds,
    (refund) => href("orders", refund.order_id),
  );

/** @param {Transfer} transfer */
function explanation({ allocations, class: kind }) {
  if (allocations.length > 1) return counted(allocations.length, "record");
  return allocations[0] ? recordOf(allocations[0]) : kind ? badge(kind) : nothing();
}

/** @param {Transfer[]} transfers */
export const transferTable = (transfers) =>
  table(
    [
      [
        "Time",
        (transfer) => h("a", { class: "name", href: href("transfers", transfer.id) }, when(transfer.timestamp)),
        "main",
      ],
      ["From", (transfer) => address(transfer.from), "named"],
      ["To", (transfer) => address(transfer.to), "named"],
      ["For", (transfer) => [explanation(transfer), " ", !transfer.final && badge("confirming")]],
      ["Transaction", (transfer) => explorer("tx", transfer.tx_hash), "extra"],
      ["Amount", (transfer) => money(transfer.amount, transfer.asset), "figure"],
    ],
    transfers,
    (transfer) => href("transfers", transfer.id),
  );

/** @param {Wallet[]} wallets */
export const walletTable = (wallets) =>
  table(
    [
      ["Wallet", (wallet) => address(wallet.address), "main"],
      ["Status", (wallet) => badge(wallet.status)],
      ["Role", (wallet) => title(wallet.role)],
      ["Since", (wallet) => when(wallet.effective_at), "named"],
      ["Successor", (wallet) => address(wallet.successor), "named"],
    ],
    wallets,
    (wallet) => href("wallets", wallet.address),
  );

/** @param {Alert} alert */
export const alertCell = (alert) =>
  twoLines(alertName(alert, href("alerts", alert.id)), [
    recordOf(alert),
    alert.counterparty && address(alert.counterparty),
  ]);

/** @param {Alert} alert */
export const handlingBadge = (alert) =>
  badge(
    alert.state !== "open" ? alert.state : isSnoozed(alert) ? "snoozed" : alert.acknowledged ? "acknowledged" : "open",
  );

/** A short table, for beside other things. @param {Alert[]} alerts */
export const alertTable = (alerts) =>
  table(
    [
      ["Alert", alertCell, "main"],
      ["Owner", (alert) => (alert.owner ? h("bdi", {}, alert.owner) : nothing()), "wraps"],
      ["Due", (alert) => deadline(alert.due_at)],
      ["Amount", (alert) => money(alert.amount, alert.asset), "figure"],
    ],
    alerts,
    (alert) => href("alerts", alert.id),
  );
