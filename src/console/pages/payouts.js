// Payouts: their list, the review before a new one, and one as it settles.

import { explain, get, may, send, withQuery } from "../lib/api.js";
import { all, fill, h } from "../lib/dom.js";
import { sum } from "../lib/money.js";
import { go, href } from "../lib/route.js";
import { counted, figure, title, toneOf } from "../lib/words.js";
import { cancelPayout, downloadPayout, startPayout } from "../forms/payout.js";
import { button, card, empty, facts, notice, page, tiles } from "../ui/layout.js";
import { heldCard, linesCard } from "../ui/payouts.js";
import { pager, table } from "../ui/table.js";
import { address, badge, money, record, sentence, when } from "../ui/values.js";
import { PAGE_SIZE } from "./lists.js";

/** @import { Alert, List, Payout, PayoutLine } from "../types.js" */

/** @type {[string, string]} */
const BACK = ["Payouts", href("payouts")];
const ALERT_KINDS = ["payout_changed", "payout_repeated", "payout_incomplete", "payout_outdated"];

/** The destinations that the person has unticked. They outlast a change of page. @type {Set<string>} */
const leftOut = new Set();

/** @type {import("./index.js").Page} */
export async function payoutsPage({ query: { cursor } }) {
  /** @type {List<Payout>} */
  const { data, next } = await get("payouts", { cursor, limit: PAGE_SIZE });
  leftOut.clear();
  const list = table(
    [
      ["Payout", (payout) => record("payouts", payout.id), "main"],
      ["Status", (payout) => badge(payout.status)],
      ["From", (payout) => address(payout.from)],
      ["Made", (payout) => when(payout.created_at), "extra"],
      ["Refunds", (payout) => figure(payout.refund_count), "number named"],
      ["Amount", (payout) => money(payout.amount, payout.asset), "figure"],
    ],
    data,
    (payout) => href("payouts", payout.id),
  );
  return page(
    {
      title: "Payouts",
      lead: "Pay many refunds with one file. Your wallet signs and sends it.",
      actions: may("operator") && button("New payout", () => startPayout(data[0]?.from), { picture: "plus" }),
    },
    h(
      "div",
      "card",
      data.length
        ? list
        : empty(
            "payouts",
            "No payouts yet",
            "A payout checks your open refunds, and gives one file that pays those that pass.",
          ),
      pager(next),
    ),
  );
}

/** @param {Record<string, string>} query */
async function review({ from, asset }) {
  /** @type {Payout} */
  const draft = await send(withQuery("payouts", { preview: true }), { from, asset });
  const [bar, fault] = [
    h("div", { class: "selection", role: "group", "aria-label": "Selection" }),
    h("div", { role: "alert", hidden: true }),
  ];
  const everything = h("input", { type: "checkbox", "aria-label": "Select all" });
  everything.onchange = () => pick(draft.lines, everything.checked);

  /** @param {PayoutLine[]} lines */
  async function make(lines) {
    all("button", bar).forEach((one) => one.toggleAttribute("disabled", true));
    try {
      go(
        href(
          "payouts",
          (await send("payouts", { from, asset, refund_ids: lines.flatMap((line) => line.refund_ids) })).id,
        ),
      );
    } catch (error) {
      fill(fault, notice("bad", explain(error))).hidden = false;
      fault.scrollIntoView({ block: "center" });
      pick([], true);
    }
  }

  /** @type {(some: PayoutLine[], isOn: boolean) => void} */
  function pick(some, isOn) {
    some.forEach(({ destination }) => (isOn ? leftOut.delete(destination) : leftOut.add(destination)));
    const picked = draft.lines.filter(({ destination }) => !leftOut.has(destination));
    for (const box of all("tbody input", lines))
      if (box instanceof HTMLInputElement) box.checked = !leftOut.has(box.value);
    everything.checked = picked.length === draft.lines.length;
    everything.indeterminate = picked.length > 0 && !everything.checked;
    bar.hidden = picked.length === 0;
    const total = money(sum(picked.map((line) => line.amount)), draft.asset);
    fill(
      bar,
      h("strong", {}, total, ` in ${counted(picked.length, "transfer")}`),
      button("Make the payout", () => make(picked), { kind: "primary" }),
    );
  }

  const tick = (/** @type {PayoutLine} */ line) =>
    h("input", {
      type: "checkbox",
      value: line.destination,
      "aria-label": `Pay ${line.destination}`,
      onchange: () => pick([line], leftOut.has(line.destination)),
    });
  const lines = linesCard(draft, [everything, tick, "pick"]);
  pick([], true);
  const none = empty(
    "payouts",
    "Nothing can be paid now",
    draft.held.length ? "Every open refund is held back, for the reasons below." : "No refund is open.",
  );
  // Each drawing reads the chain, so news must not set one off.
  return page(
    { title: "New payout", lead: ["From ", address(draft.from), ". Nothing is reserved yet."], back: BACK },
    h(
      "div",
      { class: "stack", "data-still": true },
      fault,
      draft.lines.length ? lines : h("div", "card", none),
      heldCard(draft),
      bar,
    ),
  );
}

/** @param {string} id */
async function openAlerts(id) {
  /** @type {List<Alert>[]} */
  const lists = await Promise.all(ALERT_KINDS.map((kind) => get("alerts", { kind })));
  return lists.flatMap(({ data }) => data).filter((alert) => alert.payout_id === id);
}

/** @type {import("./index.js").Page} */
export async function payoutPage({ id, query }) {
  if (id === "new") return review(query);
  /** @type {[Payout, Alert[]]} */
  const [payout, alerts] = await Promise.all([get(`payouts/${encodeURIComponent(id)}`), openAlerts(id)]);
  const isWaiting = ["open", "partly_paid"].includes(payout.status);
  return page(
    {
      title: `Payout ${id}`,
      badges: badge(payout.status),
      back: BACK,
      actions: isWaiting && [
        may("operator") && button("Cancel the payout", () => cancelPayout(payout)),
        button("Download the file", () => downloadPayout(payout), { kind: "primary", picture: "download" }),
      ],
    },
    alerts.map((alert) =>
      notice(
        toneOf(alert.severity),
        h("a", { class: "underlined", href: href("alerts", alert.id) }, title(alert.kind)),
        sentence(alert.message),
      ),
    ),
    isWaiting &&
      !alerts.length &&
      notice(
        "info",
        "Waiting for your wallet",
        h(
          "p",
          {},
          "Download the file and have it signed. These refunds stay reserved until the money moves, and then settle by themselves.",
        ),
      ),
    payout.cancelled &&
      notice(
        "warn",
        "A signed transaction can still be sent",
        h("p", {}, "Reject it in the wallet before you pay these refunds in another way."),
      ),
    tiles([
      { name: "Amount", value: money(payout.amount, payout.asset) },
      { name: "Paid", value: money(payout.paid, payout.asset) },
      { name: "Refunds", value: figure(payout.refund_count) },
      { name: "Held back", value: figure(payout.held_count) },
    ]),
    payout.lines.length > 0 && linesCard(payout),
    heldCard(payout),
    card(
      "Details",
      null,
      facts([
        ["From", address(payout.from)],
        ["Made", [when(payout.created_at), payout.created_by && [" by ", h("bdi", {}, payout.created_by)]]],
        ["Cancelled", payout.cancelled && [when(payout.cancelled.at), " by ", h("bdi", {}, payout.cancelled.who)]],
        ["Reason", payout.cancelled?.why],
      ]),
    ),
  );
}
