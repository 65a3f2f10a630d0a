// Writing off what a refund still owes, or what was lost.

import { may } from "../lib/api.js";
import { grouped, isZero, left } from "../lib/money.js";
import { openChange } from "../ui/change.js";
import { field } from "../ui/dialog.js";
import { button } from "../ui/layout.js";
import { outstanding } from "../ui/records.js";

/** @import { Seen } from "../lib/seen.js" */
/** @import { Order, Refund, WriteOff } from "../types.js" */

const EFFECTS = {
  refund: "It will no longer count as owed. Money that still arrives is matched all the same.",
  loss: "It is given up as lost, and its alerts resolve. A refund that has not been received stays owed.",
};

/** The effect does not depend on these, which are asked for after it. */
const UNSIGNED = { approver: "(not yet named)", why: "(not yet given)" };

/** @type {(what: keyof typeof EFFECTS, target: object, seen: Seen) => void} */
const writeOff = (what, target, seen) =>
  openChange({
    title: `Write off the ${what}`,
    lead: EFFECTS[what],
    fields: null,
    closing: field(
      "Approver",
      "approver",
      { required: true },
      "Someone other than you. Their name goes on the record.",
    ),
    verb: "Write off",
    isGrave: true,
    seen,
    request: (values, isPreview) => ({
      path: "write-offs",
      body: { what, ...target, ...values, ...(isPreview && UNSIGNED) },
    }),
    done: (made) => `Wrote off ${grouped(made.amount)} ${made.asset}`,
  });

/** @type {(made: WriteOff, seen: Seen) => void} */
export const undoWriteOff = ({ id, amount, asset }, seen) =>
  openChange({
    title: `Undo the write-off of ${grouped(amount)} ${asset}`,
    lead: "The money counts as owed or lost again. The write-off stays in the history.",
    fields: null,
    verb: "Undo the write-off",
    seen,
    request: ({ who, why }) => ({ path: `write-offs/${id}/undo`, body: { who, why } }),
    done: () => "Write-off undone",
  });

/** A button for each thing that is open to be written off. @type {(record: Order | Refund, seen: Seen) => HTMLElement[]} */
export function writeOffButtons(record, seen) {
  const isRefund = "order_id" in record;
  const owed = isRefund && record.status !== "confirming" ? outstanding(record) : "0";
  const lost = left(isRefund ? record.loss : record.undeclared_loss, record.loss_written_off);
  const target = isRefund ? { refund_id: record.id } : { order_id: record.id };
  /** @type {[keyof typeof EFFECTS, string][]} */
  const open = [
    ["loss", lost],
    ["refund", owed],
  ];
  return open
    .filter(([, amount]) => may("operator") && !isZero(amount))
    .map(([what]) => button(`Write off the ${what}`, () => writeOff(what, target, seen)));
}
