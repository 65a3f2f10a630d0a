// A second person's word that a new refund address is the customer's.

import { may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { readOrder, seenRefund } from "../lib/seen.js";
import { openChange } from "../ui/change.js";
import { button } from "../ui/layout.js";

/** @import { Seen } from "../lib/seen.js" */

/** @type {(namedBy: {wallet: string} | {order_id: string} | {refund_id: string}, address: string, seen: Seen) => void} */
export const approveAddress = (namedBy, address, seen) =>
  openChange({
    title: "Approve this address",
    lead: "Check every digit with the customer, by a route that you already trust. The key that named the address cannot approve it.",
    fields: h("blockquote", {}, h("code", {}, address)),
    verb: "Approve",
    reasonLabel: "How you verified it",
    seen,
    request: ({ why }) => ({ path: "approvals", body: { ...namedBy, address, why } }),
    done: () => "Address approved",
  });

/** A refund's address is its own `destination`, or else its order's. @param {import("../types.js").Refund} refund */
export function approveButton(refund) {
  const { id, order_id, destination, owed_to } = refund;
  if (!may("operator") || !owed_to) return null;
  return button("Approve the address", async () =>
    destination
      ? approveAddress({ refund_id: id }, owed_to, seenRefund(refund))
      : approveAddress({ order_id }, owed_to, await readOrder(order_id)),
  );
}
