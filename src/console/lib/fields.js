// A record's fields and their values, as the screen words them.

import { grouped } from "./money.js";
import { exact } from "./time.js";
import { title } from "./words.js";

const NAMES = new Map(
  Object.entries({
    order_id: "Order",
    refund_id: "Refund",
    transfer_id: "Transfer",
    tx_hash: "Transaction",
    asset: "Token",
    created_at: "Created",
    expires_at: "Expires",
    approved_at: "Approved",
    due_at: "Due",
    effective_at: "In effect from",
    refund_to: "Refund address",
    settled_elsewhere: "Paid another way",
    outstanding: "Owed back",
    loss: "Lost",
    why: "Reason",
  }),
);
const AMOUNTS = /^(amount|tax|fees|paid|refunded|received|settled_elsewhere|.*loss|.*written_off)$/;
const STATES = /^(status|state|severity|side|role|class|channel)$/;
const LONGEST_VALUE = 200;

/** @param {string} field */
export const fieldName = (field) => NAMES.get(field) ?? title(field);

/** Quoted text is the person's own, and stays as it is. @param {string} sentence */
export const withFieldNames = (sentence) =>
  sentence.replace(/"(?:[^"\\]|\\.)*"|\b[a-z]+(?:_[a-z]+)+\b/g, (word) =>
    NAMES.has(word) ? `“${NAMES.get(word)}”` : word,
  );

/** @type {(field: string, value: any) => string} */
export function valueText(field, value) {
  if (value == null) return "none";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "object") return JSON.stringify(value).slice(0, LONGEST_VALUE);
  if (AMOUNTS.test(field)) return grouped(value);
  if (/_at$|_until$|deadline$/.test(field)) return exact(value);
  return STATES.test(field) ? title(value) : String(value);
}
