// One token's part of a month's report.

import { h } from "../lib/dom.js";
import { isZero, sum } from "../lib/money.js";
import { day } from "../lib/time.js";
import { counted, figure, title } from "../lib/words.js";
import { customerLink } from "./customers.js";
import { card, empty, facts } from "./layout.js";
import { table, twoLines } from "./table.js";
import { address, money, nothing, sentence, when } from "./values.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Column } from "./table.js" */

/**
 * @typedef {{flow: string, count: number, amount: string}} Flow
 * @typedef {{side: string, paid: string, approved: string, refunded: string, percent: string | null, reasons: {reason: string | null}[]}} Rate
 * @typedef {{month: string, time_zone: string, end: string, as_of: string | null, closed: {at: string, who: string} | null,
 *   earlier_open: string | null, cannot_close: string | null, etag: string,
 *   tie: {status: string, message: string}, assets: AssetReport[]}} MonthReport
 * @typedef {{asset: string, opening_balance: string | null, closing_balance: string | null, chain_balance: string | null,
 *   previous_closing_balance: string | null, opening_difference: string | null, written_off_on_chain: string,
 *   difference: string | null, paid_by_guarantors: string, flows: Flow[],
 *   refunds_owed: {side: string, days: string, count: number, amount: string}[],
 *   losses: {side: string, lost: string, written_off: string, open: string, at_risk: string}[],
 *   by_week: (Rate & {week: string})[], by_counterparty: (Rate & {counterparty: string | null})[],
 *   by_customer: {id: string, side: string, paid: string, refunded: string, owed: string, lost: string}[],
 *   accounts: {name: string, debit: string, credit: string}[],
 *   adjustments: {count: number, flows: Flow[],
 *   entries: {corrects: string, description: string, cash: string, lines: {name: string, amount: string}[]}[]}}} AssetReport
 */

const MOST_COUNTERPARTIES = 20;

/** @param {string} side */
const ofPurchases = (side) => side === "purchase" && h("span", "muted", " · purchases");

/** @param {string} name */
const total = (name) => h("span", "total", name);

/** @param {AssetReport} report */
function cash(report) {
  const { asset, flows, opening_balance, closing_balance, chain_balance, difference, paid_by_guarantors } = report;
  /** @type {(name: string, amount: string | null) => {name: string, amount: string | null}[]} */
  const ifAny = (name, amount) => (isZero(amount) ? [] : [{ name, amount }]);
  const bridge =
    report.previous_closing_balance === null
      ? []
      : [
          { name: "Closing balance of the month before", amount: report.previous_closing_balance },
          ...report.adjustments.flows.map(({ flow, count, amount }) => ({
            name: `Adjusted: ${title(flow).toLowerCase()}`,
            count,
            amount,
          })),
          ...ifAny("Not explained", report.opening_difference),
        ];
  /** @type {{name: Child, count?: number, amount: string | null}[]} */
  const lines = [
    ...bridge,
    { name: total("Opening balance"), amount: opening_balance },
    ...flows.map(({ flow, count, amount }) => ({ name: title(flow), count, amount })),
    { name: total("Closing balance"), amount: closing_balance },
    ...ifAny("Written off, and still on the chain", report.written_off_on_chain),
    { name: "Balance on the chain", amount: chain_balance },
    { name: "Difference", amount: difference },
    ...ifAny("Paid by guarantors, which is not our cash", paid_by_guarantors),
  ];
  return card(
    "Cash",
    null,
    table(
      [
        ["Line", ({ name }) => name, "main"],
        ["Count", ({ count }) => count !== undefined && figure(count), "number muted extra"],
        [asset, ({ amount }) => money(amount), "figure"],
      ],
      lines,
    ),
  );
}

/** @param {AssetReport} report */
function owed({ asset, refunds_owed: ages }) {
  if (!ages.some(({ count }) => count > 0))
    return card("Refunds owed", null, empty("check", "None at the month’s end"));
  return card(
    "Refunds owed",
    "At the month’s end",
    table(
      [
        ["Age", ({ days, side }) => [`${days.replace("-", " to ")} days`, ofPurchases(side)], "main"],
        ["Count", ({ count }) => figure(count), "number muted extra"],
        [asset, ({ amount }) => money(amount), "figure"],
      ],
      ages,
    ),
  );
}

/** @param {AssetReport} report */
const losses = ({ asset, losses: sides }) =>
  sides.map(({ side, lost, written_off, open, at_risk }) =>
    card(
      side === "sale" ? "Losses" : "Losses on purchases",
      "Stranded or misdirected",
      facts([
        ["Lost in the month", money(lost, asset)],
        ["Written off in the month", money(written_off, asset)],
        ["Open at its end", money(open, asset)],
        ["At risk, and counted as refunded", money(at_risk, asset)],
      ]),
    ),
  );

/**
 * @template {Rate} Row
 * @param {string} name
 * @param {(row: Row) => Child} label
 * @param {Row[]} rows
 */
function rates(name, label, rows) {
  /** @type {Column<Row>[]} */
  const columns = [
    [name, (row) => [label(row), ofPurchases(row.side)], "main"],
    [
      "Chief reasons",
      ({ reasons }) =>
        reasons
          .slice(0, 3)
          .map(({ reason }) => reason ?? "None given")
          .join(", ") || nothing(),
      "prose",
    ],
    ["Paid", ({ paid }) => money(paid), "number"],
    ["Approved", ({ approved }) => money(approved), "number extra"],
    ["Refunded", ({ refunded }) => money(refunded), "number"],
    ["Rate", ({ percent }) => (percent === null ? nothing() : h("span", "money", `${percent}%`)), "figure"],
  ];
  return rows.length > 0 && card(`Refund rate by ${name.toLowerCase()}`, null, table(columns, rows));
}

/** @param {AssetReport} report */
const customers = ({ by_customer: rows }) =>
  rows.length > 0 &&
  card(
    "By customer",
    "Those with refunds, debts or losses",
    table(
      [
        [
          "Customer",
          ({ id, side }) => [customerLink({ id }, { by: side === "purchase" ? "seller" : null }), ofPurchases(side)],
          "main wraps",
        ],
        ["Refunded", ({ refunded }) => money(refunded), "number"],
        ["Owed at the end", ({ owed: amount }) => money(amount), "number"],
        ["Lost", ({ lost }) => money(lost), "number"],
        ["Paid", ({ paid }) => money(paid), "figure"],
      ],
      rows,
    ),
  );

/** @param {AssetReport} report */
function accounts({ accounts: totals }) {
  /** @type {{name: Child, debit: string, credit: string}[]} */
  const lines = [
    ...totals,
    {
      name: total("Total"),
      debit: sum(totals.map(({ debit }) => debit)),
      credit: sum(totals.map(({ credit }) => credit)),
    },
  ];
  return (
    totals.length > 0 &&
    card(
      "Accounts",
      "The journal’s totals",
      table(
        [
          ["Account", ({ name }) => name, "main"],
          ["Debit", ({ debit }) => money(debit), "number"],
          ["Credit", ({ credit }) => money(credit), "number"],
        ],
        lines,
      ),
    )
  );
}

/** @param {{name: string, amount: string}} line */
const posting = ({ name, amount }) =>
  h("div", "posting", `${amount.startsWith("-") ? "Credit" : "Debit"} ${name} `, money(amount.replace("-", "")));

/** @param {AssetReport} report */
const adjustments = ({ asset, adjustments: { count, entries } }) =>
  count > 0 &&
  card(
    "Adjustments to closed months",
    counted(count, "entry", "entries"),
    table(
      [
        ["Change", ({ description, lines }) => twoLines(sentence(description), lines.map(posting)), "main"],
        ["Corrects", ({ corrects }) => when(corrects), "named"],
        [`Cash, ${asset}`, ({ cash: moved }) => money(moved), "figure"],
      ],
      entries,
    ),
  );

/** @param {AssetReport} report */
export const statement = (report) => [
  h("div", "abreast", cash(report), h("div", "stack", owed(report), losses(report))),
  adjustments(report),
  customers(report),
  rates("Week", ({ week }) => `From ${day(week)}`, report.by_week),
  rates(
    "Counterparty",
    ({ counterparty }) => address(counterparty),
    report.by_counterparty.slice(0, MOST_COUNTERPARTIES),
  ),
  accounts(report),
];
