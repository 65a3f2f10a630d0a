// Correcting an order or a refund, cancelling it, or naming the transaction that paid it.

import { may } from "../lib/api.js";
import { ungrouped } from "../lib/money.js";
import { fromLocal, localValue } from "../lib/time.js";
import { openChange } from "../ui/change.js";
import { field, menu, pair } from "../ui/dialog.js";
import { button } from "../ui/layout.js";

/** @import { Request, Seen } from "../lib/seen.js" */
/** @import { Order, Refund } from "../types.js" */
/** @import { Values } from "../ui/dialog.js" */

const UNPAID = ["pending", "expired", "overdue", "requested"];
const ASSETS = ["USDC", "USDbC", "EURC"];

/** @param {Order | Refund} record */
const kindOf = (record) => ("order_id" in record ? "refund" : "order");

/** @type {(record: Order | Refund, fields: object, values: Values) => Request} */
const amendment = (record, fields, { who, why }) => ({
  path: `${kindOf(record)}s/${encodeURIComponent(record.id)}`,
  method: "PATCH",
  body: { ...fields, who, why },
});

/** @type {(text: string, name: string, time: string) => HTMLElement} */
const timeField = (text, name, time) =>
  field(text, name, { type: "datetime-local", step: 1, required: true, value: localValue(new Date(time)) });

/** @param {Order | Refund} record */
function correctable(record) {
  const amount = field("Amount", "amount", { required: true, inputmode: "decimal", value: record.amount });
  if ("order_id" in record)
    return pair(amount, record.approved_at && timeField("Approved", "approved_at", record.approved_at));
  return [
    pair(
      amount,
      menu(
        "Token",
        "asset",
        ASSETS.map((asset) => [asset, asset]),
        record.asset,
      ),
    ),
    field("Payer (optional)", "payer", { value: record.payer, placeholder: "0x…" }),
    field("Payee", "payee", { required: true, value: record.payee }),
    field("Customer (optional)", "customer", { value: record.customer }),
    timeField("Created", "created_at", record.created_at),
  ];
}

/** Only what was edited is sent, so a time keeps the part of a second that its field does not show. @type {(record: Record<string, any>, names: string[], values: Values) => object | null} */
function edited(record, names, values) {
  const changes = names.flatMap(
    /** @returns {[string, unknown][]} */ (name) => {
      const [typed, stored] = [values[name], record[name]];
      if (name.endsWith("_at")) {
        const isSame = !typed || Date.parse(typed) === Date.parse(localValue(new Date(stored)));
        return isSame ? [] : [[name, fromLocal(typed)]];
      }
      const value = name === "amount" && typed ? ungrouped(typed) : (typed ?? null);
      return value === (stored ?? null) ? [] : [[name, value]];
    },
  );
  return changes.length > 0 ? Object.fromEntries(changes) : null;
}

/** @type {(record: Order | Refund, seen: Seen) => void} */
function correct(record, seen) {
  const names =
    "order_id" in record ? ["amount", "approved_at"] : ["amount", "asset", "payer", "payee", "customer", "created_at"];
  openChange({
    title: `Correct this ${kindOf(record)}`,
    lead: "It keeps its id, and its history keeps the old values. In a closed month, the correction becomes an adjustment.",
    fields: correctable(record),
    verb: "Correct it",
    seen,
    previewOf: names,
    request: (values) => {
      const changes = edited(record, names, values);
      return changes && amendment(record, changes, values);
    },
    done: () => `The ${kindOf(record)} is corrected`,
  });
}

/** @type {(record: Order | Refund, seen: Seen) => void} */
const claim = (record, seen) =>
  openChange({
    title: `${record.tx_hash ? "Change" : "Add"} the ${kindOf(record)}’s transaction`,
    lead: "It counts only if the chain shows the transfer there.",
    fields: field(
      "Transaction hash",
      "tx_hash",
      { required: !record.tx_hash, value: record.tx_hash },
      record.tx_hash ? "Leave it empty to clear it." : undefined,
    ),
    verb: record.tx_hash ? "Save" : "Add",
    reason: "optional",
    seen,
    previewOf: ["tx_hash"],
    request: ({ tx_hash = null, ...values }) =>
      tx_hash === record.tx_hash ? null : amendment(record, { tx_hash }, values),
    done: ({ tx_hash }) => (tx_hash ? "Transaction saved" : "Transaction cleared"),
  });

/** @type {(record: Order | Refund, seen: Seen, cancelled: boolean) => void} */
function setCancelled(record, seen, cancelled) {
  const [verb, kind] = [cancelled ? "Cancel" : "Restore", kindOf(record)];
  openChange({
    title: `${verb} this ${kind}`,
    lead: cancelled
      ? "It will be owed nothing. It stays on record, and can be restored."
      : "This takes its cancellation back.",
    fields: null,
    verb: `${verb} the ${kind}`,
    isGrave: cancelled,
    seen,
    request: (values) => amendment(record, { cancelled }, values),
    done: () => `The ${kind} is ${cancelled ? "cancelled" : "restored"}`,
  });
}

/** @type {(record: Order | Refund, seen: Seen) => HTMLElement[]} */
export function amendButtons(record, seen) {
  if (!may("ingest") || ("adopted" in record && record.adopted)) return [];
  const [kind, isUnpaid] = [kindOf(record), UNPAID.includes(record.status)];
  if (record.status === "cancelled") return [button(`Restore this ${kind}`, () => setCancelled(record, seen, false))];
  return [
    button(`Correct this ${kind}`, () => correct(record, seen), { picture: "note" }),
    ...(isUnpaid || record.tx_hash
      ? [button(record.tx_hash ? "Change its transaction" : "Add its transaction", () => claim(record, seen))]
      : []),
    ...(isUnpaid ? [button(`Cancel this ${kind}`, () => setCancelled(record, seen, true))] : []),
  ];
}
