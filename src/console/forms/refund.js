// Recording a refund, after a check of where it would go.

import { send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { isZero, ungrouped } from "../lib/money.js";
import { go, href } from "../lib/route.js";
import { readOrder } from "../lib/seen.js";
import { fromLocal } from "../lib/time.js";
import { title, toneOf } from "../lib/words.js";
import { openChange } from "../ui/change.js";
import { field, pair, tick } from "../ui/dialog.js";
import { notice } from "../ui/layout.js";

/** @import { Seen } from "../lib/seen.js" */
/** @import { Values } from "../ui/dialog.js" */
/** @typedef {{verdict: string, destination: string | null, reasons: {code: string, message: string}[]}} Check */

const VERDICTS = new Map([
  ["send", "Safe to send"],
  ["review", "Review it before you send"],
  ["stop", "Do not send it"],
]);

/** It stands above the fields, where a phone shows it first. @param {Values} values */
async function check({ order_id, amount, destination }) {
  /** @type {Check} */
  const {
    verdict,
    destination: to,
    reasons,
  } = await send("refunds/check", { order_id, amount: amount && ungrouped(amount), destination });
  const overruled = h("input", { type: "hidden", name: "verdict", value: verdict });
  return h(
    "div",
    "stack first",
    notice(
      toneOf(verdict),
      VERDICTS.get(verdict) ?? title(verdict),
      to && h("p", {}, "To ", h("code", {}, to)),
      reasons.map(({ message }) => h("p", {}, message)),
    ),
    verdict !== "send" && [
      overruled,
      tick(verdict === "stop" ? "Record it all the same" : "I have reviewed it", "overruled", true),
    ],
  );
}

/** @type {(order?: string, amount?: string, seen?: Seen) => void} */
export function addRefund(order, amount, seen) {
  let seenId = order;
  // Fixed now, so that sending the form twice records one refund.
  const [approved_at, suggestedId] = [
    new Date(),
    `rf_${crypto.getRandomValues(new Uint32Array(2)).reduce((id, part) => id + part.toString(36), "")}`,
  ];
  openChange({
    title: "Add a refund",
    lead: "This records a refund that has been approved. settlewatch sends no money: it watches for it.",
    fields: [
      pair(
        field("Order", "order_id", { required: true, value: order, readonly: Boolean(order) }),
        field("Amount", "amount", {
          required: true,
          inputmode: "decimal",
          placeholder: "0.00",
          value: !isZero(amount) && amount,
        }),
      ),
      field(
        "Destination (optional)",
        "destination",
        { placeholder: "0x…" },
        "By default the order’s refund address, or else the address that paid.",
      ),
      field("Reason (optional)", "reason", { spellcheck: "true" }),
      pair(
        field("Refund id", "id", { required: true, value: suggestedId }),
        field("Due (optional)", "due_at", { type: "datetime-local" }),
      ),
    ],
    verb: "Add refund",
    reason: "none",
    seen: () => seen,
    advice: check,
    previewOf: ["order_id", "amount", "destination"],
    request: async ({ id, order_id, amount: typed, destination, reason, due_at, verdict = "send" }) => {
      if (!order_id || !typed) return null;
      if (order_id !== seenId) [seen, seenId] = [await readOrder(order_id), order_id];
      const body = {
        id,
        order_id,
        amount: ungrouped(typed),
        destination,
        reason,
        approved_at,
        due_at: fromLocal(due_at),
      };
      // The daemon checks again, and takes nothing worse than the verdict that the person has overruled.
      return { path: "refunds", query: { check: verdict }, body };
    },
    done: ({ order_id }) => {
      go(href("orders", order_id));
      return "Refund added";
    },
  });
}
