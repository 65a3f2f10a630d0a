// Orders, refunds and transfers, newest first.

import { get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { title } from "../lib/words.js";
import { exportButton } from "../forms/export.js";
import { addRefund } from "../forms/refund.js";
import { button, empty, linkButton, page, tabs } from "../ui/layout.js";
import { orderTable, refundTable, transferTable } from "../ui/records.js";
import { pager } from "../ui/table.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Route } from "../lib/route.js" */
/** @import { List, Totals } from "../types.js" */

export const PAGE_SIZE = 50;

/** A tab for each status that some record has. @type {(counts: Record<string, number>, chosen?: string) => HTMLElement} */
function statusTabs(counts, chosen) {
  const held = Object.entries({ ...(chosen && { [chosen]: 0 }), ...counts }).filter(
    ([status, count]) => count || status === chosen,
  );
  const all = held.reduce((total, [, count]) => total + count, 0);
  held.sort(([, a], [, b]) => b - a);
  return tabs("status", [
    ["", "All", all],
    ...held.map(([status, count]) => /** @type {[string, string, number]} */ ([status, title(status), count])),
  ]);
}

/**
 * @param {"orders" | "refunds" | "transfers"} type
 * @param {Route} route
 * @param {{draw: (rows: any[]) => HTMLElement, lead: string, first: string, action?: Child}} parts
 */
async function listPage(
  type,
  { query: { q, status, cursor, customer, seller, agent } },
  { draw, lead, first, action },
) {
  const [own, whose] = [{ customer, seller, agent }, customer ?? seller ?? agent];
  /** @type {[List<unknown>, Totals]} */
  const [list, totals] = await Promise.all([
    get("search", { ...own, type, q, status, cursor, limit: PAGE_SIZE }),
    get("totals", { days: 1 }),
  ]);
  const none = q || status || whose ? empty("search", `No ${type} here`) : empty(type, `No ${type} yet`, first);
  return page(
    {
      title: title(type),
      lead: q ? ["Found by ", h("bdi", {}, q)] : whose ? ["Of ", h("bdi", {}, whose)] : lead,
      back: q || whose ? [`All ${type}`, href(type)] : undefined,
      actions: [!q && exportButton(type, { ...own, status }), action],
    },
    h(
      "div",
      "card",
      type !== "transfers" && !q && !whose && statusTabs(totals[type], status),
      list.data.length ? draw(list.data) : none,
      pager(list.next),
    ),
  );
}

/** @param {Route} route */
export const ordersPage = (route) =>
  listPage("orders", route, {
    draw: orderTable,
    lead: "What should be paid, and what was.",
    first: "Post them to the API as they happen, or import a file.",
    action: may("ingest") && linkButton("Import", href("import"), "import"),
  });

/** @param {Route} route */
export const refundsPage = (route) =>
  listPage("refunds", route, {
    draw: refundTable,
    lead: "What was promised back, and whether it arrived.",
    first: "Record a refund when it is approved, and settlewatch will tell you if it does not arrive.",
    action:
      may("ingest") &&
      h(
        "span",
        "narrow-only",
        button("Add refund", () => addRefund(), { picture: "plus" }),
      ),
  });

/** @param {Route} route */
export const transfersPage = (route) =>
  listPage("transfers", route, {
    draw: transferTable,
    lead: "What the chain shows, in the order in which it was read.",
    first: "They appear as soon as money reaches or leaves an address of yours.",
  });
