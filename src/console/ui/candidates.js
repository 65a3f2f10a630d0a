// The records that a transfer might belong to, side by side, each matched or forbidden in a click.

import { get, may, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { decimal, units } from "../lib/money.js";
import { previewOf, seenTransfer, sendIfUnchanged } from "../lib/seen.js";
import { openChange } from "./change.js";
import { myName } from "./dialog.js";
import { statusesInWords } from "./effect.js";
import { button, card, empty, facts } from "./layout.js";
import { recordOf } from "./records.js";
import { attempt } from "./toast.js";
import { address, badge, money, when } from "./values.js";

/** @import { Candidate, List, Transfer } from "../types.js" */
/** @import { Seen } from "../lib/seen.js" */
/** @typedef {{order_id: string, refund_id: string | null}} Target */

const OUTCOMES = { match: "Matched", forbid: "Match forbidden", clear: "Decision undone" };

const VERBS = { match: "Match", forbid: "Forbid", clear: "Undo" };

/** It takes one click, unless it would erase a loss. @type {(transfer: Transfer, seen: Seen, target: Target, action: keyof typeof OUTCOMES) => Promise<void>} */
export function decide(transfer, seen, { order_id, refund_id }, action) {
  /** @type {(ruling: keyof typeof OUTCOMES, why?: string) => import("../lib/seen.js").Request} */
  const asking = (ruling, why = `${OUTCOMES[ruling]} in the console`) => ({
    path: "decisions",
    body: {
      action: ruling,
      transfer_id: transfer.id,
      ...(refund_id ? { refund_id } : { order_id }),
      who: myName(),
      why,
    },
  });
  const undo = action === "clear" ? undefined : () => send("decisions", asking("clear").body);
  return attempt(
    async () => {
      // If the transfer has changed, that is the better thing to say.
      const effect = await previewOf(asking(action)).catch(() => null);
      if (!effect?.erases) {
        await sendIfUnchanged(asking(action), seen);
        return effect?.statuses.length ? `${OUTCOMES[action]}. ${statusesInWords(effect)}` : OUTCOMES[action];
      }
      const verb = VERBS[action];
      openChange({
        title: `${verb}: ${refund_id ?? order_id}`,
        fields: null,
        verb,
        seen,
        request: ({ why }) => asking(action, why),
        done: () => OUTCOMES[action],
      });
    },
    null,
    undo,
  );
}

/** @type {(transfer: Transfer, seen: Seen, candidate: Candidate) => HTMLElement} */
function candidateBox(transfer, seen, candidate) {
  const { decision, refund_id, asset } = candidate;
  const gap = units(transfer.amount) - units(candidate.owed);
  const fit =
    gap === 0n ? badge("match", "Exact") : [money(decimal(gap < 0n ? -gap : gap)), gap < 0n ? " short" : " over"];
  const act = (/** @type {keyof typeof OUTCOMES} */ action) => () => decide(transfer, seen, candidate, action);
  const choices = decision
    ? [button("Undo", act("clear"))]
    : [button("Forbid", act("forbid")), button("Match", act("match"), { kind: "primary" })];
  const standing =
    decision &&
    h(
      "span",
      "row standing",
      badge(decision.action, decision.action === "match" ? "Matched" : "Forbidden"),
      h("span", "muted", `by ${decision.who}`),
    );
  return h(
    "article",
    "candidate",
    h(
      "header",
      {},
      h("span", {}, h("span", "muted", refund_id ? "Refund " : "Order "), recordOf(candidate)),
      badge(candidate.status),
    ),
    facts([
      ["Amount", money(candidate.amount, asset)],
      ["Still owed", money(candidate.owed, asset)],
      ["This transfer is", decision?.action !== "match" && (asset === transfer.asset ? fit : "In another token")],
      [refund_id ? "Owed to" : "Payer", address(candidate.address)],
      [refund_id ? "Approved" : "Created", when(candidate.at)],
    ]),
    h("p", "muted small-print", candidate.why),
    (standing || may("operator")) && h("footer", {}, standing, may("operator") && choices),
  );
}

/** Nothing, where the rules have placed all of it and nobody has decided otherwise. @param {Transfer} transfer */
export async function candidatesCard(transfer) {
  /** @type {List<Candidate>} */
  const { data } = await get(`transfers/${transfer.id}/candidates`);
  const isFree = transfer.allocations.reduce((rest, part) => rest - units(part.amount), units(transfer.amount)) > 0n;
  const shown = data.filter(({ decision }) => isFree || decision);
  if (!isFree && !shown.length) return null;
  const none = empty("search", "No record looks like it", "Add the missing order or refund, or classify the transfer.");
  return card(
    "Candidates",
    ["For a transfer of", money(transfer.amount, transfer.asset)],
    shown.length
      ? h(
          "div",
          "abreast padded",
          shown.map((one) => candidateBox(transfer, seenTransfer(transfer, data), one)),
        )
      : none,
  );
}
