// Downloading a table.

import { request, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { title } from "../lib/words.js";
import { field, menu, openForm, pair } from "../ui/dialog.js";
import { button } from "../ui/layout.js";

/** @import { Query } from "../lib/api.js" */

const TIME_TO_SAVE_MS = 60_000;

/** The whole file arrives before it is saved, so one that fails or breaks off is an error. @type {(path: string, query: Query) => Promise<void>} */
export async function download(path, query) {
  const response = await request("GET", withQuery(path, query));
  const name = /filename="(.*)"/.exec(response.headers.get("Content-Disposition") ?? "")?.[1];
  const file = await response
    .blob()
    .catch(() => Promise.reject(new Error("The download broke off, and nothing was saved. Try again.")));
  const href = URL.createObjectURL(file);
  h("a", { href, download: name ?? true }).click();
  setTimeout(() => URL.revokeObjectURL(href), TIME_TO_SAVE_MS);
}

/** @type {(table: string, filters?: Record<string, string | undefined>) => HTMLElement} */
export function exportButton(table, filters = {}) {
  const { status, since: from, until: to } = filters;
  const open = () =>
    openForm({
      title: `Export ${status ? `${title(status).toLowerCase()} ` : ""}${table}`,
      fields: [
        menu("Format", "format", [
          ["xlsx", "Excel workbook"],
          ["csv", "CSV"],
          ["jsonl", "JSON Lines"],
        ]),
        pair(
          field("From (optional)", "since", { type: "date", value: from }),
          field("To (optional)", "until", { type: "date", value: to }),
        ),
      ],
      verb: "Download",
      submit: async ({ format, since, until }) => download(`exports/${table}`, { ...filters, format, since, until }),
    });
  return button("Export", open, { picture: "download" });
}
