// The exception queue: open alerts in groups, or one by one with a selection to act on.

import { get, may } from "../lib/api.js";
import { all, fill, h } from "../lib/dom.js";
import { href, varied } from "../lib/route.js";
import { ALERT_KINDS, counted, figure, title } from "../lib/words.js";
import { alertButtons } from "../forms/alerts.js";
import { myName } from "../ui/dialog.js";
import { empty, filter, linkButton, page, tabs } from "../ui/layout.js";
import { alertCell, alertName, handlingBadge } from "../ui/records.js";
import { pager, table } from "../ui/table.js";
import { address, ago, deadline, money, nothing } from "../ui/values.js";

/** @import { Column } from "../ui/table.js" */
/** @import { Choice } from "../ui/layout.js" */
/** @import { Alert, AlertGroup, List } from "../types.js" */

const PAGE_SIZE = 100;
const MOST_OWNERS = 1000;

/** The ids that are ticked. They outlive a redrawing, but not a move to another page. @type {Set<string>} */
const selected = new Set();
addEventListener("hashchange", () => selected.clear());

/** @param {AlertGroup[]} groups */
function groupTable(groups) {
  const target = (/** @type {AlertGroup} */ { kind, counterparty }) =>
    varied({ view: "open", kind, counterparty: counterparty ?? "none" });
  return table(
    [
      ["Kind", (group) => alertName(group, target(group)), "main"],
      ["Counterparty", (group) => address(group.counterparty)],
      ["Oldest", (group) => ago(group.oldest_at), "extra"],
      ["Due", (group) => deadline(group.due_at)],
      ["Alerts", (group) => figure(group.count), "number"],
      ["Total", (group) => money(group.total, group.asset), "figure"],
    ],
    groups,
    target,
  );
}

/** Returns the table, and the bar of actions that goes with it. @type {(alerts: Alert[], canAct: boolean) => [HTMLElement, HTMLElement]} */
function selectable(alerts, canAct) {
  const bar = h("div", { class: "selection", role: "group", "aria-label": "Selection" });
  const everything = h("input", { type: "checkbox", "aria-label": "Select all" });
  everything.onchange = () => pick(alerts, everything.checked);

  /** @type {(some: Alert[], isOn: boolean) => void} */
  function pick(some, isOn) {
    some.forEach(({ id }) => (isOn ? selected.add(id) : selected.delete(id)));
    const picked = alerts.filter(({ id }) => selected.has(id));
    for (const box of all("tbody input", drawn))
      if (box instanceof HTMLInputElement) box.checked = selected.has(box.value);
    everything.checked = picked.length === alerts.length;
    everything.indeterminate = picked.length > 0 && !everything.checked;
    bar.hidden = picked.length === 0;
    fill(
      bar,
      !bar.hidden && [
        h("strong", {}, `${figure(picked.length)} selected`),
        ...alertButtons(picked, () => selected.clear()),
      ],
    );
  }

  // The bar comes after every row, so a ticked row has a way straight to it.
  const toBar = () => all("button", bar)[0]?.focus();
  const tick = (/** @type {Alert} */ alert) => [
    h("input", {
      type: "checkbox",
      value: alert.id,
      "aria-label": `Select ${alert.id}`,
      onchange: () => pick([alert], !selected.has(alert.id)),
    }),
    h("button", { class: "button small to-actions", type: "button", onclick: toBar }, "Go to the actions"),
  ];
  /** @type {Column<Alert>[]} */
  const columns = [
    ["Alert", alertCell, "main"],
    [
      "State",
      (alert) =>
        h(
          "span",
          "row",
          handlingBadge(alert),
          alert.notes.length > 0 && h("span", "muted small-print", counted(alert.notes.length, "note")),
        ),
    ],
    ["Owner", (alert) => (alert.owner ? h("bdi", {}, alert.owner) : nothing()), "wraps"],
    ["Opened", (alert) => ago(alert.opened_at), "extra"],
    ["Due", (alert) => (alert.state === "open" ? deadline(alert.due_at) : nothing())],
    ["Amount", (alert) => money(alert.amount, alert.asset), "figure"],
  ];
  const drawn = table(canAct ? [[everything, tick, "pick"], ...columns] : columns, alerts, (alert) =>
    href("alerts", alert.id),
  );
  pick([], false);
  return [drawn, bar];
}

/** @type {(query: Record<string, string>, rows: (Alert | AlertGroup)[], owners: string[]) => HTMLElement} */
function toolbar({ view, counterparty }, rows, owners) {
  /** @type {(any: string, values: Iterable<string>, name?: (value: string) => string) => Choice[]} */
  const choices = (any, values, name = title) => [
    ["", any],
    ...[...new Set(values)].map((value) => /** @type {Choice} */ ([value, name(value)])),
  ];
  return h(
    "div",
    "toolbar",
    filter("severity", "Severity", choices("Any severity", ["critical", "warning", "info"])),
    filter("kind", "Kind", choices("Any kind", [...ALERT_KINDS, ...rows.map(({ kind }) => kind)])),
    filter("owner", "Owner", choices("Any owner", [myName(), ...owners], String)),
    view &&
      filter("sort", "Order", [
        ["", "Largest first"],
        ["due", "Nearest deadline"],
        ["opened", "Oldest first"],
      ]),
    counterparty &&
      h(
        "span",
        "chip",
        counterparty === "none" ? "No counterparty" : address(counterparty),
        h("a", { href: varied({ counterparty: null, kind: null }), "aria-label": "Any counterparty" }, "×"),
      ),
  );
}

/** @type {import("./index.js").Page} */
export async function queuePage({ query }) {
  const { view, kind, severity, owner, counterparty, cursor, sort = "amount" } = query;
  const filters = { kind, severity, owner, counterparty, cursor, limit: PAGE_SIZE };
  const state = view === "resolved" ? { state: view } : { snoozed: view === "snoozed" };
  /** @type {[List<any> & {etags?: Record<string, string>}, List<string>]} */
  const [list, owners] = await Promise.all([
    view ? get("alerts", { ...filters, ...state, sort: sort === "opened" ? null : sort }) : get("queue", filters),
    get("queue/owners", { limit: MOST_OWNERS }),
  ]);
  // A later page that has been worked off says nothing of the earlier ones.
  if (cursor && !list.data.length) location.replace(varied({}));
  list.data.forEach((row) => (row.etag = list.etags?.[row.id]));
  const none = cursor
    ? empty("queue", "Going back to the first page")
    : kind || severity || owner || counterparty
      ? empty(
          "search",
          "No alert fits these filters",
          null,
          linkButton("Clear the filters", href("queue", null, { view })),
        )
      : view === "snoozed" || view === "resolved"
        ? empty("queue", `No alert is ${view}`)
        : empty("check", "The queue is empty", "No alert is waiting. New ones appear here as they open.");
  const [body, bar] = !list.data.length
    ? [none]
    : view
      ? selectable(list.data, may("operator") && view !== "resolved")
      : [groupTable(list.data)];
  const views = tabs("view", [
    ["", "By counterparty"],
    ["open", "Open"],
    ["snoozed", "Snoozed"],
    ["resolved", "Resolved"],
  ]);
  return page(
    { title: "Queue", lead: "Exceptions that wait for a person." },
    h("div", "card", views, toolbar(query, list.data, owners.data), body, pager(list.next)),
    bar,
  );
}
