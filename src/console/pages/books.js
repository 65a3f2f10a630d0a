// A month's books: its report, its journal, and its closing.

import { explain, get, may } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { addLabels } from "../lib/labels.js";
import { href, refresh } from "../lib/route.js";
import { monthName, secondsSince } from "../lib/time.js";
import { title } from "../lib/words.js";
import { closeMonth, downloadJournal } from "../forms/books.js";
import { icon } from "../ui/icons.js";
import { button, empty, notice, page, tabs } from "../ui/layout.js";
import { statement } from "../ui/statement.js";
import { badge, sentence, when } from "../ui/values.js";

/** @import { Tone } from "../lib/words.js" */
/** @import { MonthReport } from "../ui/statement.js" */

/** @type {Map<string, [Tone, string]>} */
const TIES = new Map([
  ["tied", ["good", "Tied to the chain, to the last unit"]],
  ["partial", ["info", "Tied as far as the chain has been read"]],
  ["differs", ["bad", "The books and the chain differ"]],
  ["unchecked", ["warn", "Not checked against the chain"]],
]);

/** @type {(year: number, month: number) => string} The month counts from 0, and may overflow. */
const monthOf = (year, month) => new Date(Date.UTC(year, month)).toISOString().slice(0, 7);

/** @type {(report: MonthReport, asset: string) => import("../lib/dom.js").Child} */
function body({ tie, assets }, asset) {
  const [tone, verdict] = TIES.get(tie.status) ?? ["plain", title(tie.status)];
  const shown = assets.find((one) => one.asset === asset);
  const names = [...new Set([...assets.map((one) => one.asset), asset])];
  const tokens =
    names.length > 1 &&
    tabs(
      "asset",
      names.map((name) => [name === "USDC" ? "" : name, name]),
      "segments",
    );
  return [
    notice(tone, verdict, tie.status !== "tied" && sentence(tie.message)),
    tokens && h("div", "row", tokens),
    shown ? statement(shown) : h("div", "card", empty("books", `This month has no ${asset}`)),
  ];
}

/** @type {import("./index.js").Page} */
export async function booksPage({ id, query: { asset = "USDC" } }) {
  const now = new Date();
  const month = /^[2-9]\d{3}-(0[1-9]|1[0-2])$/.test(id) ? id : monthOf(now.getFullYear(), now.getMonth());
  /** @type {(name: string, picture: "back" | "next", step: number) => HTMLElement} */
  const neighbour = (name, picture, step) =>
    h(
      "a",
      {
        class: "button",
        "aria-label": name,
        href: href("books", monthOf(Number(month.slice(0, 4)), Number(month.slice(5)) - 1 + step), {
          asset: asset === "USDC" ? null : asset,
        }),
      },
      icon(picture),
    );
  const [state, lead, closing] = [h("span"), h("span", {}, "The month’s report"), h("span", { hidden: true })];
  // An open month is worked out anew from every record and asks a node, so the page neither waits for it nor repeats it.
  const content = h(
    "div",
    { class: "stack", "data-still": true, "aria-busy": "true" },
    h("div", "card", empty("books", "Working out the month…")),
  );

  /** @param {MonthReport} report */
  function show(report) {
    const { closed, time_zone, as_of, end, cannot_close } = report;
    fill(state, badge(closed ? "closed" : "open"));
    fill(
      lead,
      closed
        ? [`Closed by ${closed.who}, `, when(closed.at)]
        : as_of
          ? ["As of ", when(as_of)]
          : "No block is final yet",
      ` · days in ${time_zone}`,
      !closed && cannot_close && secondsSince(end) > 0 && ` · It cannot be closed yet: ${cannot_close}`,
    );
    fill(
      closing,
      button("Close the month", () => closeMonth(report), { kind: "primary", picture: "lock" }),
    );
    closing.hidden = Boolean(closed) || !may("admin") || cannot_close !== null;
    return addLabels(fill(content, body(report, asset)));
  }

  get(`months/${month}`)
    .then(show)
    .catch((error) =>
      fill(
        content,
        h("div", "card", empty("alert", "The report could not be made", explain(error), button("Try again", refresh))),
      ),
    )
    .finally(() => (content.ariaBusy = null));
  const actions = [
    neighbour("The month before", "back", -1),
    neighbour("The next month", "next", 1),
    button("Journal", () => downloadJournal(month, asset), { picture: "download" }),
    closing,
  ];
  return page({ title: `Books for ${monthName(month)}`, badges: state, lead, actions }, content);
}
