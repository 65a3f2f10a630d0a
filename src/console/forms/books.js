// Closing a month, and downloading its journal.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { grouped, sum } from "../lib/money.js";
import { monthName } from "../lib/time.js";
import { counted, title } from "../lib/words.js";
import { openChange } from "../ui/change.js";
import { menu, openForm, pair, tick } from "../ui/dialog.js";
import { notice } from "../ui/layout.js";
import { download } from "./export.js";

/** @import { Fact, Seen } from "../lib/seen.js" */
/** @import { AssetReport, MonthReport } from "../ui/statement.js" */

/** @type {(report: AssetReport) => Fact[]} */
function figures({ asset, opening_balance, closing_balance, flows, refunds_owed, losses, accounts }) {
  /** @type {[string, string | null][]} */
  const amounts = [
    ["Opening balance", opening_balance],
    ["Closing balance", closing_balance],
    ["Refunds owed", sum(refunds_owed.map(({ amount }) => amount))],
    ["Losses open", sum(losses.map(({ open }) => open))],
    ["At risk", sum(losses.map(({ at_risk }) => at_risk))],
  ];
  flows.forEach(({ flow, amount }) => amounts.push([title(flow), amount]));
  accounts.forEach(({ name, debit, credit }) => amounts.push([`${name}, debit`, debit], [`${name}, credit`, credit]));
  return amounts.map(([name, amount]) => [`${name} (${asset})`, amount === null ? "not known" : grouped(amount)]);
}

/** @type {(report: MonthReport) => Seen} */
const seenMonth = (report) => ({
  etag: report.etag,
  facts: [["Tie to the chain", title(report.tie.status)], ...report.assets.flatMap(figures)],
  again: () => get(`months/${report.month}`).then(seenMonth),
});

/** @param {MonthReport} report */
export function closeMonth(report) {
  const { month, tie, earlier_open } = report;
  openChange({
    title: `Close ${monthName(month)}`,
    lead: "This freezes its report and journal, and cannot be undone. What changes later becomes an adjustment in the open month.",
    fields: [
      tie.status !== "tied" && [
        notice("warn", tie.message),
        tick("Close it though it is not tied to the chain", "untied", true),
      ],
      earlier_open && [
        notice("warn", `${monthName(earlier_open)} has entries and is open. It cannot be closed after this month is.`),
        tick("Leave the earlier months open for good", "skip", true),
      ],
    ],
    verb: "Close for good",
    isGrave: true,
    reason: "none",
    seen: seenMonth(report),
    request: ({ who, untied, skip }, isPreview) =>
      isPreview
        ? null
        : { path: `months/${month}/close`, body: { who, allow_untied: Boolean(untied), skip_earlier: Boolean(skip) } },
    done: () => `${monthName(month)} is closed`,
  });
}

/** @type {(month: string, asset: string) => void} */
export const downloadJournal = (month, asset) =>
  openForm({
    title: `Journal for ${monthName(month)}`,
    lead: `A double-entry journal in ${asset}, as CSV. The accounts are those in the config file.`,
    fields: [
      pair(
        menu("Layout", "layout", [
          ["quickbooks", "QuickBooks"],
          ["xero", "Xero"],
          ["exact", "Exact, to six decimals"],
        ]),
        menu("Lines", "by", [
          ["day", "Summed by day"],
          ["entry", "Every entry"],
        ]),
      ),
    ],
    verb: "Download",
    previewOf: ["layout", "by"],
    preview: async ({ layout, by }) => {
      /** @type {{lines: number, warnings: string[]}} */
      const { lines, warnings } = await get("journal", { month, asset, layout, by, preview: true });
      return [
        h("p", "muted", `It has ${counted(lines, "line")}.`),
        warnings.map((warning) => notice("warn", "Before you import it", h("p", {}, warning))),
      ];
    },
    submit: async ({ layout, by }) => download("journal", { month, asset, layout, by }),
  });
