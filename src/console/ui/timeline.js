// What happened, in order.

import { h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { ruleInWords, toneOf } from "../lib/words.js";
import { icon } from "./icons.js";
import { address, badge, explorer, money, when } from "./values.js";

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
