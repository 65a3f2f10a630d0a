// Today: where the money stands, what needs action, and how it has moved.

import { get, Problem } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { brief, grouped, sum, units } from "../lib/money.js";
import { href } from "../lib/route.js";
import { day, span, ZONE } from "../lib/time.js";
import { counted, figure } from "../lib/words.js";
import { barChart } from "../ui/chart.js";
import { backfillProgress, firstSteps } from "../ui/first-steps.js";
import { card, empty, more, page, tabs, tiles } from "../ui/layout.js";
import { alertTable } from "../ui/records.js";
import { takingsInTime } from "../ui/takings.js";
import { address, deadline, money, record, when } from "../ui/values.js";

/** @import { Alert, List, Refund, Status, Totals, UnexplainedList } from "../types.js" */

const ROWS = 6;

/** @type {(totals: Totals, unexplained: UnexplainedList) => HTMLElement} */
function standing(totals, unexplained) {
  const { asset, outstanding, overdue, lost, at_risk } = totals;
  const parts = unexplained.totals.filter((part) => part.asset === asset);
  const strays = parts.reduce((count, part) => count + part.count, 0);
  const ways = parts.map((part) => `${grouped(part.total)} ${part.direction}`).join(", ");
  return tiles([
    {
      name: "Owed back",
      value: money(outstanding.amount, asset),
      note: `${counted(outstanding.count, "refund")} to arrive`,
      href: href("refunds"),
    },
    {
      name: "Overdue",
      value: money(overdue.amount, asset),
      note: `${counted(overdue.count, "refund")} past due`,
      tone: overdue.count > 0 && "bad",
      // A refund that is short or stranded can be past due too, and then no one status lists them all.
      href:
        overdue.count > (totals.refunds.overdue ?? 0)
          ? href("queue", null, { view: "open", sort: "due" })
          : href("refunds", null, { status: "overdue" }),
    },
    {
      name: "Lost",
      value: money(lost.amount, asset),
      note: `${counted(lost.count, "refund")} reached nobody${at_risk.count > 0 ? `; ${grouped(at_risk.amount)} more is at risk` : ""}`,
      tone: lost.count > 0 && "bad",
      href: href("refunds", null, {
        status: totals.refunds.stranded ? "stranded" : totals.refunds.misdirected ? "misdirected" : null,
      }),
    },
    {
      name: "Unexplained",
      value: money(sum(parts.map((part) => part.total)), asset),
      note: ways || "0 transfers",
      tone: strays > 0 && "warn",
      href: href("unexplained"),
    },
  ]);
}

/** @type {(name: string, totals: Totals, series: "payments" | "refunds", colour: string) => HTMLElement} */
function dailyChart(name, { days, asset }, series, colour) {
  const bars = days.map(({ date, [series]: { amount, count } }) => ({
    name: day(date),
    value: units(amount),
    text: `${grouped(amount)} ${asset}\n${counted(count, "transfer")}`,
  }));
  return card(
    name,
    money(sum(days.map((one) => one[series].amount)), asset),
    barChart(`${name} by day`, bars, brief, colour),
  );
}

/** @param {Totals} totals */
function timeChart({ time_to_refund: classes }) {
  const all = classes.reduce((total, { count }) => total + count, 0);
  const bars = classes.map(({ within_seconds: end, count }) => ({
    name: end ? `≤${span(end).replace(" min", "m").replace(" h", "h")}` : "More",
    value: BigInt(count),
    text: counted(count, "refund"),
  }));
  let passed = 0;
  const median = classes.find(({ count }) => (passed += count) * 2 >= all)?.within_seconds;
  const summary = all > 0 && (median ? `Half within ${span(median)}` : "Most took over 48 h");
  return card(
    "Time to refund",
    summary,
    barChart("Refunds settled, by time from approval", bars, (mark) => figure(Number(mark)), "violet"),
  );
}

/** @type {(soonest: Refund[], count: number) => HTMLElement} */
function nextDue(soonest, count) {
  const line = (/** @type {Refund} */ refund) =>
    h(
      "li",
      {},
      h("div", "row spread", record("refunds", refund.id), money(refund.amount, refund.asset)),
      h("div", "row spread muted small-print", address(refund.owed_to), deadline(refund.due_at)),
    );
  const body = soonest.length ? h("ul", "items", soonest.map(line)) : empty("refunds", "No refund is waiting");
  return card(
    "Refunds due next",
    count > 0 && more(`All ${figure(count)}`, href("refunds", null, { status: "pending" })),
    body,
  );
}

/** @type {import("./index.js").Page} */
export async function todayPage({ query }) {
  const period = { asset: query.asset, days: query.days };
  // A browser may know a zone that the daemon does not.
  const inUtc = (/** @type {unknown} */ error) =>
    error instanceof Problem && error.body.field === "time_zone" ? get("totals", period) : Promise.reject(error);
  /** @type {[Totals, UnexplainedList, List<Alert>, List<Refund>, Status]} */
  const [totals, unexplained, alerts, pending, status] = await Promise.all([
    get("totals", { ...period, time_zone: ZONE }).catch(inUtc),
    get("unexplained", { limit: 1 }),
    get("alerts", { snoozed: false, sort: query.sort ?? "amount", limit: ROWS }),
    get("refunds", { status: "pending", sort: "due", limit: ROWS }),
    get("status"),
  ]);
  const assets = [...new Set(["USDC", ...totals.assets, ...unexplained.totals.map((part) => part.asset)])];
  const tokens =
    assets.length > 1 &&
    tabs(
      "asset",
      assets.map((asset) => [asset === "USDC" ? "" : asset, asset]),
      "segments",
    );
  const lead = status.as_of ? ["Final on the chain up to ", when(status.as_of)] : "No block is final yet";
  const actions = card(
    "Needs action",
    alerts.data.length > 0 && [
      tabs(
        "sort",
        [
          ["", "Largest"],
          ["due", "Deadline"],
        ],
        "segments",
      ),
      more("Queue", href("queue")),
    ],
    alerts.data.length
      ? alertTable(alerts.data)
      : empty("check", "Nothing needs action", "No alert is waiting for a person."),
  );
  const heading = { title: "Today", lead, actions: tokens };
  if (!Object.values(totals.orders).some(Boolean))
    return page(
      heading,
      backfillProgress(status),
      firstSteps(),
      unexplained.totals.length > 0 && standing(totals, unexplained),
      alerts.data.length > 0 && actions,
    );
  const { figures, lists } = await takingsInTime(totals.asset);
  // A row of zeros says nothing to a seller who has recorded no refund.
  const hasRefunds = Object.values(totals.refunds).some(Boolean);
  const isClear = !hasRefunds && totals.lost.count + totals.at_risk.count + unexplained.totals.length === 0;
  return page(
    heading,
    backfillProgress(status),
    !(isClear && figures) && standing(totals, unexplained),
    figures,
    hasRefunds
      ? h("div", "columns level", actions, nextDue(pending.data, totals.refunds.pending ?? 0))
      : alerts.data.length > 0 && actions,
    lists,
    h(
      "div",
      "row spread section-head",
      h("h2", {}, "Activity"),
      tabs(
        "days",
        [
          ["7", "7 days"],
          ["", "30 days"],
          ["90", "90 days"],
        ],
        "segments",
      ),
    ),
    h(
      "div",
      "abreast",
      dailyChart("Payments", totals, "payments", ""),
      dailyChart("Refunded", totals, "refunds", "teal"),
      timeChart(totals),
    ),
  );
}
