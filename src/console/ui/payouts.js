// A payout's transfers, and the refunds that it holds back.

import { h } from "../lib/dom.js";
import { current, href, varied } from "../lib/route.js";
import { counted, figure, title } from "../lib/words.js";
import { card, linkButton } from "./layout.js";
import { table, twoLines } from "./table.js";
import { address, badge, explorer, money, nothing, record, sentence } from "./values.js";

/** @import { Payout, PayoutLine } from "../types.js" */
/** @import { Column } from "./table.js" */

const ROWS_AT_ONCE = 100;
const MOST_NAMED = 3;

/**
 * One page of a list that is in memory, and the way to the others.
 * @template Row
 * @param {string} parameter
 * @param {Row[]} rows
 * @param {(rows: Row[]) => HTMLElement} draw
 */
function paged(parameter, rows, draw) {
  const asked = Number(current().query[parameter]) || 0;
  const start = asked > 0 && asked < rows.length ? asked : 0;
  const end = Math.min(start + ROWS_AT_ONCE, rows.length);
  const to = (/** @type {string} */ text, /** @type {number} */ place) =>
    linkButton(text, varied({ [parameter]: place || null }));
  return [
    draw(rows.slice(start, end)),
    rows.length > ROWS_AT_ONCE &&
      h(
        "footer",
        "pager",
        h("span", "muted", `${figure(start + 1)} to ${figure(end)} of ${figure(rows.length)}`),
        start > 0 && to("Earlier rows", Math.max(start - ROWS_AT_ONCE, 0)),
        end < rows.length && to("Further rows", end),
      ),
  ];
}

/** @param {PayoutLine} line */
const refundsOf = ({ refund_ids: ids }) =>
  h(
    "span",
    "row",
    ids.slice(0, MOST_NAMED).map((id) => record("refunds", id)),
    ids.length > MOST_NAMED && h("span", "muted", `and ${figure(ids.length - MOST_NAMED)} more`),
  );

/** @type {(payout: Payout, picker?: Column<PayoutLine>) => HTMLElement} */
export function linesCard({ lines, asset, parts }, picker) {
  /** @type {Column<PayoutLine>[]} */
  const progress = [
    [
      "Status",
      (line) =>
        twoLines(
          badge(line.status),
          line.reasons?.map(({ message }) => sentence(message)),
        ),
      "wraps",
    ],
    ["Transaction", (line) => (line.tx_hash ? explorer("tx", line.tx_hash) : nothing()), "extra"],
  ];
  /** @type {Column<PayoutLine>[]} */
  const columns = [
    ...(picker ? [picker] : []),
    ["To", (line) => address(line.destination), "main"],
    ["Refunds", refundsOf, "wraps"],
    ...(parts > 1 && !picker ? [/** @type {Column<PayoutLine>} */ (["Part", (line) => line.part, "named"])] : []),
    ...(picker ? [] : progress),
    ["Amount", (line) => money(line.amount, asset), "figure"],
  ];
  return card(
    "Transfers",
    counted(lines.length, "transfer"),
    paged("line", lines, (some) => table(columns, some)),
  );
}

/** @param {Payout} payout */
export const heldCard = ({ held }) =>
  held.length > 0 &&
  card(
    "Held back",
    counted(held.length, "refund"),
    paged("held", held, (some) =>
      table(
        [
          ["Refund", (one) => record("refunds", one.refund_id), "main"],
          [
            "Why",
            ({ reasons }) =>
              twoLines(
                reasons.map(({ code }) => title(code)).join(", "),
                reasons.map(({ message }) => sentence(message)),
              ),
            "wraps",
          ],
          ["Amount", (one) => money(one.amount, one.asset), "figure"],
        ],
        some,
        (one) => href("orders", one.order_id),
      ),
    ),
  );
