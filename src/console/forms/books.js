// Closing a month, and downloading its journal.

import { send } from "../lib/api.js";
import { monthName } from "../lib/time.js";
import { menu, openForm, pair, signature, tick } from "../ui/dialog.js";
import { notice } from "../ui/layout.js";
import { download } from "./export.js";

/** @param {import("../ui/statement.js").MonthReport} report */
export const closeMonth = ({ month, tie, earlier_open }) =>
  openForm({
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
      signature(),
    ],
    verb: "Close for good",
    isGrave: true,
    submit: async ({ who, untied, skip }) => {
      await send(`months/${month}/close`, { who, allow_untied: Boolean(untied), skip_earlier: Boolean(skip) });
      return `${monthName(month)} is closed`;
    },
  });

/** @type {(month: string, asset: string, tie?: {status: string, message: string}) => void} */
export const downloadJournal = (month, asset, tie) =>
  openForm({
    title: `Journal for ${monthName(month)}`,
    lead: `A double-entry journal in ${asset}, as CSV. The accounts are those in the config file.`,
    fields: [
      tie?.status !== "tied" &&
        notice("warn", `It may lack entries. ${tie?.message ?? "The month has not been checked yet."}`),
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
    submit: async ({ layout, by }) => download("journal", { month, asset, layout, by }),
  });
