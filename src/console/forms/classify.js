// Saying what a transfer that belongs to no record was for.

import { send } from "../lib/api.js";
import { grouped } from "../lib/money.js";
import { seenTransfer } from "../lib/seen.js";
import { title } from "../lib/words.js";
import { openChange } from "../ui/change.js";
import { menu, myName, tick } from "../ui/dialog.js";
import { attempt, toast } from "../ui/toast.js";
import { shortened } from "../ui/values.js";

/** @import { Classification, Transfer, Unexplained } from "../types.js" */

const CLASSES = ["funding", "off_ramp", "fee", "other"];

/** @param {Classification} made */
const takeBack = ({ id }) => send(`classifications/${id}/undo`, { who: myName() });

/** @param {Classification} made */
export const undoClassification = (made) => attempt(() => takeBack(made), "Classification undone");

/** A standing rule is offered where it is known which side is ours. @param {Transfer | Unexplained} transfer */
export function classify(transfer) {
  const rule =
    "counterparty" in transfer ? { counterparty: transfer.counterparty, direction: transfer.direction } : null;
  let isRule = false;
  const seen = seenTransfer(transfer);
  openChange({
    title: `Classify ${grouped(transfer.amount)} ${transfer.asset}`,
    fields: [
      menu(
        "It was for",
        "class",
        CLASSES.map((name) => [name, title(name)]),
        rule?.direction === "out" ? "off_ramp" : "funding",
      ),
      rule &&
        tick(
          `Make it a rule for all transfers ${rule.direction === "in" ? "from" : "to"} ${shortened(rule.counterparty)}, past and future`,
          "always",
        ),
    ],
    verb: "Classify",
    reason: "optional",
    // A standing rule is about no one transfer.
    seen: () => (isRule ? undefined : seen),
    previewOf: ["class", "always"],
    request: ({ always, ...values }) => {
      isRule = Boolean(always);
      return { path: "classifications", body: { ...values, ...(always ? rule : { transfer_id: transfer.id }) } };
    },
    done: (made) => toast(`Classified as ${title(made.class).toLowerCase()}`, { undo: () => takeBack(made) }),
  });
}
