// Cancelling a record, or naming the transaction that paid it.

import { may, send } from "../lib/api.js";
import { field, openForm } from "../ui/dialog.js";
import { button } from "../ui/layout.js";

/** @import { Order, Refund } from "../types.js" */

const UNPAID = ["pending", "expired", "overdue", "requested"];

/** Only for a record that has had no money. @param {Order | Refund} record */
export function amendButtons(record) {
  if (!may("ingest") || !UNPAID.includes(record.status)) return [];
  const kind = "order_id" in record ? "refund" : "order";
  const amend = (/** @type {object} */ fields) => send(`${kind}s/${encodeURIComponent(record.id)}`, fields, "PATCH");
  const claim = () =>
    openForm({
      title: `Add the ${kind}’s transaction`,
      lead: "It counts only if the chain shows the transfer there.",
      fields: [field("Transaction hash", "tx_hash", { required: true })],
      verb: "Add",
      submit: async ({ tx_hash }) => {
        await amend({ tx_hash });
        return "Transaction added";
      },
    });
  const cancel = () =>
    openForm({
      title: `Cancel this ${kind}`,
      lead: "It will be owed nothing, and stays on record. To correct an amount, cancel it and add another.",
      fields: [],
      verb: `Cancel the ${kind}`,
      isGrave: true,
      submit: async () => {
        await amend({ cancelled: true });
        return `The ${kind} is cancelled`;
      },
    });
  return [button("Add its transaction", claim), button(`Cancel this ${kind}`, cancel)];
}
