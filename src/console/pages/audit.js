// The event log, newest first: who changed what, and why.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go, href, varied } from "../lib/route.js";
import { exportButton } from "../forms/export.js";
import { field, menu } from "../ui/dialog.js";
import { eventStep } from "../ui/events.js";
import { empty, page } from "../ui/layout.js";
import { pager } from "../ui/table.js";
import { timeline } from "../ui/timeline.js";
import { address, record } from "../ui/values.js";
import { PAGE_SIZE } from "./lists.js";

/** @import { List, LogEvent } from "../types.js" */

/** @type {[string, string][]} */
const TYPES = [
  ["", "Everything"],
  ["order.amended", "Changes to orders"],
  ["refund.amended", "Changes to refunds"],
  ["order.recorded", "New orders"],
  ["refund.recorded", "New refunds"],
  ["wallet", "Wallets"],
  ["address", "New addresses"],
  ["alert", "Alerts"],
  ["decision", "Decisions"],
  ["write_off", "Write-offs"],
  ["classification", "Classifications"],
  ["import", "Imports"],
  ["transfer", "Transfers"],
];

/** The thing that an event is about, where its step does not link to it. @param {LogEvent} event */
function subject({ type, data }) {
  const [noun] = type.split(".");
  if (noun === "wallet" || data.wallet) return address(data.wallet ?? data.address);
  if (noun === "transfer") return h("a", { href: href("transfers", data.id) }, "Transfer");
  if (noun === "order" || noun === "refund") return record(data.id ? `${noun}s` : "orders", data.id ?? data.order_id);
  return noun !== "decision" && data.order_id && record("orders", data.order_id);
}

/** @type {import("./index.js").Page} */
export async function auditPage({ query: { type, actor, since, until, cursor } }) {
  const filters = { type, actor, since, until };
  /** @type {List<LogEvent>} */
  const { data, next } = await get("events", { ...filters, sort: "newest", cursor, limit: PAGE_SIZE });
  const steps = data.flatMap((event) => {
    const step = eventStep(event);
    return step ? [{ ...step, aside: [subject(event), step.aside] }] : [];
  });
  const form = h(
    "form",
    "filters",
    menu("Show", "type", type && TYPES.every(([known]) => known !== type) ? [...TYPES, [type, type]] : TYPES, type),
    field("Key", "actor", { value: actor, placeholder: "A key’s name, or system" }),
    field("From", "since", { type: "date", value: since }),
    field("To", "until", { type: "date", value: until }),
    h("button", "button", "Filter"),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    go(varied(Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()]))));
  };
  return page(
    {
      title: "Audit trail",
      lead: "Every change, newest first, with who made it.",
      actions: exportButton("events", filters),
    },
    h("div", "card", form, steps.length ? timeline(steps) : empty("audit", "No event fits"), pager(next)),
  );
}
