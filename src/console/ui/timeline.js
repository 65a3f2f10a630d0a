// What happened, in order: transfers, and the event log's entries in plain words.

import { h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { minute } from "../lib/time.js";
import { ruleInWords, title, toneOf } from "../lib/words.js";
import { icon } from "./icons.js";
import { address, badge, explorer, money, record, sentence, when } from "./values.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Tone } from "../lib/words.js" */
/** @import { Match } from "../types.js" */
/** @import { Icon } from "./icons.js" */
/** @typedef {{picture: Icon, tone?: Tone, name: Child, aside?: Child, lines?: Child[]}} Step */

/** @param {(Step & {at: string})[]} steps */
export const timeline = (steps) =>
  h(
    "ol",
    "timeline",
    steps.map(({ at, picture, tone, name, aside, lines = [] }) =>
      h(
        "li",
        {},
        h("span", `disc ${tone ?? ""}`, icon(picture)),
        h(
          "div",
          "step",
          h("div", "step-head", h("strong", {}, name), aside, when(at)),
          lines.filter(Boolean).map((line) => h("div", "step-line", line)),
        ),
      ),
    ),
  );

/** @param {string | null | undefined} text */
export const quoted = (text) => text && h("blockquote", {}, text);

/** @type {(name: Child, match: Match) => Step} */
export const matchStep = (name, match) => ({
  picture: match.outcome ? "refunds" : "in",
  tone: match.final ? toneOf(match.outcome ?? "paid") : "info",
  name,
  aside: [
    money(match.amount, match.asset),
    match.outcome && badge(match.outcome),
    match.at_risk && badge(match.unverified ? "unverified" : "at_risk"),
    !match.final && badge("confirming"),
  ],
  lines: [
    h(
      "span",
      "row",
      address(match.from),
      (match.legs ?? [match]).map(({ to }) => ["→", address(to)]),
    ),
    [
      ruleInWords(match.rule),
      " ",
      h("a", { href: href("transfers", match.transfer_id) }, "Transfer"),
      " · ",
      explorer("tx", match.tx_hash),
    ],
  ],
});

/** @param {string | null | undefined} who */
const by = (who) => (who ? ` by ${who}` : "");

const DECISIONS = new Map([
  ["match", "Matched"],
  ["forbid", "Match forbidden"],
  ["clear", "Decision undone"],
]);

/** @type {(type: string, data: any) => Step} */
export function eventStep(type, data) {
  const alert = type.startsWith("alert.") && data.kind && h("a", { href: href("alerts", data.id) }, title(data.kind));
  const { who, why } = data.by ?? data.undone ?? data;
  switch (type) {
    case "alert.opened":
      return {
        picture: "alert",
        tone: toneOf(data.severity),
        name: ["Alert: ", alert],
        aside: badge(data.severity),
        lines: [sentence(data.message)],
      };
    case "alert.acknowledged":
      return {
        picture: "check",
        name: `Acknowledged${by(data.acknowledged.who)}`,
        aside: alert,
        lines: [quoted(data.acknowledged.why)],
      };
    case "alert.resolved": {
      const name = data.resolved.who ? `Resolved${by(data.resolved.who)}` : "Resolved, since its cause has ended";
      return { picture: "check", tone: "good", name, aside: alert, lines: [quoted(data.resolved.why)] };
    }
    case "alert.assigned":
      return {
        picture: "person",
        name: `${data.owner ? `Assigned to ${data.owner}` : "Unassigned"}${by(who)}`,
        aside: alert,
        lines: [quoted(why)],
      };
    case "alert.snoozed": {
      const name = data.snoozed_until ? `Snoozed until ${minute(data.snoozed_until)}` : "Woken";
      return { picture: "clock", name: name + by(who), aside: alert, lines: [quoted(why)] };
    }
    case "alert.noted":
      return { picture: "note", name: `Note${by(who)}`, aside: alert, lines: [quoted(data.notes.at(-1).text)] };
    case "decision.recorded": {
      const target = data.refund_id ? record("refunds", data.refund_id) : record("orders", data.order_id);
      return {
        picture: "person",
        name: (DECISIONS.get(data.action) ?? title(data.action)) + by(who),
        aside: target,
        lines: [quoted(why)],
      };
    }
    case "write_off.recorded": {
      const name = `${title(data.what)} written off${by(who)}`;
      return {
        picture: "books",
        name,
        aside: money(data.amount, data.asset),
        lines: [`Approved by ${data.approver}.`, quoted(why)],
      };
    }
    case "write_off.undone":
      return {
        picture: "books",
        name: `Write-off undone${by(who)}`,
        aside: money(data.amount, data.asset),
        lines: [quoted(why)],
      };
    default:
      return { picture: "note", name: title(type) + by(who ?? data.key), aside: alert, lines: [quoted(why)] };
  }
}
