// What a change would move, shown before it is confirmed.

import { may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { fieldName } from "../lib/fields.js";
import { title } from "../lib/words.js";
import { notice } from "./layout.js";
import { badge, money, shortened } from "./values.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Effect } from "../types.js" */

const MOST_SHOWN = 5;

/** @type {(name: Child, before: Child, after: Child) => HTMLElement} */
export const move = (name, before, after) =>
  h("li", {}, h("span", {}, name), h("span", "row", before && [before, h("span", "muted", "→")], after));

/** @type {<T>(all: T[], line: (one: T) => Child) => Child} */
const some = (all, line) => [
  all.slice(0, MOST_SHOWN).map(line),
  all.length > MOST_SHOWN && h("li", "muted", `And ${all.length - MOST_SHOWN} more`),
];

/** @param {Effect["statuses"][0]} moved */
const recordName = ({ order_id, refund_id }) => (refund_id ? `Refund ${refund_id}` : `Order ${order_id}`);

/** For a toast. @param {Effect} effect */
export const statusesInWords = ({ statuses }) =>
  statuses
    .slice(0, MOST_SHOWN)
    .map((moved) => `${recordName(moved)} is now ${title(moved.to).toLowerCase()}.`)
    .join(" ");

/** @param {Effect} effect */
export function effectView({
  statuses,
  alerts_opened,
  alerts_resolved,
  totals,
  addresses,
  warnings,
  erases,
  complete,
}) {
  /** @type {(verb: string) => (alert: Effect["alerts_opened"][0]) => Child} */
  const alertLine = (verb) => (alert) =>
    move([`${verb}: `, title(alert.kind)], null, alert.amount && money(alert.amount, alert.asset));
  const isStill = [statuses, alerts_opened, alerts_resolved, totals, addresses].every((list) => list.length === 0);
  const lines = [
    some(statuses, (moved) => move(h("bdi", {}, recordName(moved)), moved.from && badge(moved.from), badge(moved.to))),
    some(alerts_opened, alertLine("Opens an alert")),
    some(alerts_resolved, alertLine("Resolves an alert")),
    some(addresses, ({ address, ours }) =>
      move(h("span", "hex", shortened(address)), null, ours ? "becomes ours" : "is no longer ours"),
    ),
    totals.map(({ asset, figure, from, to }) =>
      move(`Total ${fieldName(figure).toLowerCase()}`, money(from), money(to, asset)),
    ),
    isStill && h("li", "muted", "No status, alert or total moves."),
    !complete && h("li", "muted", "Other statuses and alerts may change afterwards."),
  ];
  const needs = may("operator") ? "Your name and your reason go on the record." : "Only an operator can do that.";
  return [
    warnings.map((warning) => notice("warn", "Take care", h("p", {}, warning))),
    erases && notice(may("operator") ? "warn" : "bad", erases, h("p", {}, needs)),
    h("section", "effect", h("h3", {}, "What this changes"), h("ul", "moves", lines)),
  ];
}
