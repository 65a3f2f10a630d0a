// What a new installation shows: how far the history has been read, and what to do next.

import { may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { span } from "../lib/time.js";
import { counted } from "../lib/words.js";
import { card, linkButton, notice } from "./layout.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Status } from "../types.js" */

/** The daemon says only what is left, so the bar starts from the most that this page has seen. */
let mostBlocks = 0;

/** @param {Status} status */
export function backfillProgress({ backfill }) {
  mostBlocks = backfill ? Math.max(mostBlocks, backfill.remaining_blocks) : 0;
  if (!backfill) return null;
  const time = backfill.remaining_seconds === null ? "" : `, or about ${span(backfill.remaining_seconds)}`;
  return notice(
    "info",
    "Reading the chain’s history",
    h("p", {}, `${counted(backfill.remaining_blocks, "block")} to go${time}. The figures grow as it is read.`),
    h("progress", {
      "aria-label": "History read",
      max: mostBlocks || 1,
      value: mostBlocks - backfill.remaining_blocks,
    }),
  );
}

/** @type {(name: string, text: Child, action?: Child) => HTMLElement} */
const step = (name, text, action) =>
  h("li", {}, h("div", "row spread", h("div", {}, h("strong", {}, name), h("p", "muted", text)), action));

export const firstSteps = () =>
  card(
    "No orders yet",
    "Choose one way to start",
    h(
      "ul",
      "items",
      step("I have only an address", [
        "Start settlewatch with ",
        h("code", {}, "--watch ADDRESS --adopt sales --since 7d"),
        ". Each payment of that week becomes an order. If you have done so, the payments appear here as they are read.",
      ]),
      step(
        "I have my orders in a file",
        "Import a CSV or Excel file, or an export of Stripe or Shopify. You see a preview before anything is stored.",
        may("ingest") && linkButton("Import a file", href("import"), "import"),
      ),
      step("I have a shop to connect", [
        "Post orders to ",
        h("code", {}, "/v1/orders"),
        " and refunds to ",
        h("code", {}, "/v1/refunds"),
        " as they happen. Each is matched to its transfer on the chain.",
      ]),
    ),
  );
