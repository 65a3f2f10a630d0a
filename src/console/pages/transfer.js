// One transfer: who has it, or who might.

import { get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { grouped, isZero, left, sum } from "../lib/money.js";
import { href } from "../lib/route.js";
import { seenTransfer } from "../lib/seen.js";
import { figure, ruleInWords } from "../lib/words.js";
import { classify } from "../forms/classify.js";
import { candidatesCard, decide } from "../ui/candidates.js";
import { button, card, columns, facts, page } from "../ui/layout.js";
import { recordOf } from "../ui/records.js";
import { eventSteps } from "../ui/events.js";
import { timeline } from "../ui/timeline.js";
import { address, badge, explorer, money, when } from "../ui/values.js";

/** @import { Allocation, List, LogEvent, Transfer } from "../types.js" */

/** @type {(transfer: Transfer, part: Allocation) => HTMLElement} */
function allocationLine(transfer, part) {
  const forbid =
    may("operator") &&
    part.rule !== "manual" &&
    button("Forbid this match", () => decide(transfer, seenTransfer(transfer), part, "forbid"), { kind: "small" });
  return h(
    "li",
    {},
    h(
      "div",
      "row spread",
      h("span", "row", recordOf(part), part.outcome && badge(part.outcome)),
      money(part.amount, transfer.asset),
    ),
    h("div", "row spread", h("span", "muted", ruleInWords(part.rule)), forbid),
  );
}

/** @type {import("./index.js").Page} */
export async function transferPage({ id }) {
  /** @type {[Transfer, List<LogEvent>]} */
  const [transfer, events] = await Promise.all([
    get(`transfers/${encodeURIComponent(id)}`),
    get("events", { subject: id }),
  ]);
  const { amount, asset, allocations } = transfer;
  const free = left(amount, sum(allocations.map((part) => part.amount)));
  const steps = eventSteps(events.data);
  return page(
    {
      title: `Transfer of ${grouped(amount)} ${asset}`,
      badges: [
        !transfer.final && badge("confirming"),
        transfer.class ? badge(transfer.class) : isZero(free) ? badge("match", "Matched") : badge("unmatched"),
      ],
      back: ["Transfers", href("transfers")],
      actions: may("operator") && !isZero(free) && button("Classify", () => classify(transfer)),
    },
    columns(
      [
        allocations.length > 0 &&
          card(
            "Matched to",
            null,
            h(
              "ul",
              "items",
              allocations.map((part) => allocationLine(transfer, part)),
            ),
          ),
        await candidatesCard(transfer),
        card("History", null, timeline(steps)),
      ],
      card(
        "Details",
        null,
        facts([
          ["From", address(transfer.from)],
          ["To", address(transfer.to)],
          ["Amount", money(amount, asset)],
          ["Not matched", !isZero(free) && money(free, asset)],
          ["Time", when(transfer.timestamp)],
          ["Block", transfer.block_number !== null && figure(transfer.block_number)],
          ["Transaction", explorer("tx", transfer.tx_hash)],
        ]),
      ),
    ),
  );
}
