// What a person saw of the thing that they act on, so that no action goes ahead on figures that have changed since.

import { get, Problem, send, withQuery } from "./api.js";
import { fieldName, valueText } from "./fields.js";
import { grouped, sum } from "./money.js";
import { title } from "./words.js";

/** @import { Query } from "./api.js" */
/** @import { Alert, Candidate, List, Order, Refund, Timeline, Transfer, WalletReport } from "../types.js" */
/** @typedef {[name: string, text: string]} Fact */
/** @typedef {{etag?: string, facts: Fact[], again: () => Promise<Seen>}} Seen */
/** @typedef {{path: string, body: object, method?: string, query?: Query, headers?: Record<string, string>}} Request */

const MOST_TRIES = 3;
const ORDER_FIELDS =
  "status amount asset payer payee created_at paid refunded undeclared_loss loss_written_off tx_hash refund_to";
const REFUND_FIELDS =
  "status amount approved_at due_at received settled_elsewhere loss written_off loss_written_off owed_to tx_hash";

/** @type {(record: Record<string, any>, fields: string, owner?: string) => Fact[]} */
const factsOf = (record, fields, owner) =>
  fields
    .split(" ")
    .map((field) => [
      owner ? `${owner}: ${fieldName(field).toLowerCase()}` : fieldName(field),
      valueText(field, record[field]),
    ]);

/** @type {(order: Order, refunds: Refund[], etag?: string) => Seen} */
export const seenOrder = (order, refunds, etag) => ({
  etag,
  facts: [
    ...factsOf(order, ORDER_FIELDS),
    ...refunds.map(
      ({ id, amount, status }) =>
        /** @type {Fact} */ ([`Refund ${id}`, `${grouped(amount)}, ${title(status).toLowerCase()}`]),
    ),
  ],
  again: () => readOrder(order.id),
});

/** @param {string} id */
export async function readOrder(id) {
  /** @type {Timeline} */
  const { order, refunds, etag } = await get("timeline", { order_id: id });
  return seenOrder(order, refunds, etag);
}

/** @type {(refund: Refund) => Seen} */
export const seenRefund = (refund) => ({
  etag: refund.etag,
  facts: factsOf(refund, REFUND_FIELDS),
  again: () => get(`refunds/${encodeURIComponent(refund.id)}`).then(seenRefund),
});

/** @type {(alerts: Alert[]) => Seen} */
export const seenAlerts = (alerts) => ({
  etag: alerts.map(({ etag }) => etag).join(", "),
  facts: alerts.flatMap((alert) =>
    factsOf(
      { ...alert, notes: alert.notes.length, resolved_by: alert.resolved?.who },
      "amount severity state resolved_by owner snoozed_until notes",
      alerts.length > 1 ? `${title(alert.kind)} ${alert.refund_id ?? alert.order_id ?? alert.id}` : undefined,
    ),
  ),
  again: () => Promise.all(alerts.map(({ id }) => get(`alerts/${id}`))).then(seenAlerts),
});

/** @type {(wallet: WalletReport) => Seen} */
export const seenWallet = (wallet) => ({
  etag: wallet.etag,
  facts: [
    ...factsOf(wallet, "label role status effective_at successor expires_at"),
    ["Refunds that sit here", grouped(sum(wallet.stranded.map(({ amount }) => amount)))],
    ...wallet.named.map(({ address, confirmed }) => /** @type {Fact} */ ([address, confirmed ? "verified" : "named"])),
  ],
  again: () => get(`wallets/${wallet.address}`).then(seenWallet),
});

/** With its candidates, if those were shown. @type {(transfer: Transfer, candidates?: Candidate[]) => Seen} */
export const seenTransfer = (transfer, candidates) => ({
  etag: transfer.etag,
  facts: [
    ...factsOf(transfer, "class"),
    [
      "Matched to",
      transfer.allocations.map((part) => `${part.refund_id ?? part.order_id} (${grouped(part.amount)})`).join(", ") ||
        "none",
    ],
    ...(candidates ?? []).flatMap(({ order_id, refund_id, decision }) =>
      decision
        ? [/** @type {Fact} */ ([`Decision on ${refund_id ?? order_id}`, `${decision.action} by ${decision.who}`])]
        : [],
    ),
  ],
  again: async () => {
    /** @type {[Transfer, List<Candidate> | undefined]} */
    const [now, listed] = [
      await get(`transfers/${transfer.id}`),
      candidates && (await get(`transfers/${transfer.id}/candidates`)),
    ];
    return seenTransfer(now, listed?.data);
  },
});

/** What the person saw has changed, in these ways. */
export class Stale extends Error {
  /** @param {Seen} now @param {[name: string, before: string, after: string][]} moves */
  constructor(now, moves) {
    super(
      `Nothing was done, since this has changed. ${moves.map(([name, , after]) => `${name} is now ${after}.`).join(" ")}`,
    );
    this.now = now;
    this.moves = moves;
  }
}

/** Throws if a fact is no longer as it was seen. @param {Seen} seen */
async function unchanged(seen) {
  const now = await seen.again();
  const [before, after] = [new Map(seen.facts), new Map(now.facts)];
  /** @type {Stale["moves"]} */
  const moves = [...new Set([...before.keys(), ...after.keys()])].map((name) => [
    name,
    before.get(name) ?? "none",
    after.get(name) ?? "none",
  ]);
  const changed = moves.filter(([, old, fresh]) => old !== fresh);
  if (changed.length > 0) throw new Stale(now, changed);
  return now;
}

/** Sends a change with `If-Match`. What has changed only in ways that nobody saw, such as by a block, is no obstacle. @type {(request: Request, seen?: Seen) => Promise<any>} */
export async function sendIfUnchanged({ path, body, method, query, headers }, seen) {
  let known = seen && !seen.etag ? await unchanged(seen) : seen;
  for (let tries = 1; ; tries++) {
    try {
      return await send(withQuery(path, query), body, method, {
        ...headers,
        ...(known?.etag && { "If-Match": known.etag }),
      });
    } catch (error) {
      if (!known || !(error instanceof Problem && error.status === 412) || tries === MOST_TRIES) throw error;
      known = await unchanged(known);
    }
  }
}

/** @type {(request: Request) => Promise<import("../types.js").Effect>} */
export const previewOf = ({ path, body, method, headers }) =>
  send(withQuery(path, { preview: true }), body, method, headers);
