// What is worth knowing even where no refund is on record: takings, customers, quiet wallets, and money that went back.

import { explain, get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { day } from "../lib/time.js";
import { counted } from "../lib/words.js";
import { shortCustomerTable } from "./customers.js";
import { card, empty, more, notice, tiles } from "./layout.js";
import { money } from "./values.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { CustomerList } from "../types.js" */

const ROWS = 5;
const PATIENCE_MS = 1500;

/** The tiles, and the two lists. A buyer with no sales gets those of sellers. @param {string} asset */
async function takings(asset) {
  const scope = { asset: asset === "USDC" ? null : asset };
  /** @type {(query: import("../lib/api.js").Query) => Promise<CustomerList>} */
  const list = (query) => get("customers", { ...scope, limit: ROWS, ...query });
  const link = (/** @type {import("../lib/api.js").Query} */ query) => href("customers", null, { ...scope, ...query });
  const [top, returning, quiet] = await Promise.all([
    list({}),
    list({ returning: true, sort: "payments" }),
    list({ by: "wallet", quiet: true, limit: 1 }),
  ]);
  if (top.totals.count === 0) {
    const [sellers, agents] = await Promise.all([list({ by: "seller" }), list({ by: "agent" })]);
    /** @type {(name: string, by: string, found: CustomerList) => HTMLElement} */
    const largest = (name, by, found) =>
      card(name, more("See all", link({ by })), shortCustomerTable(found.data, { ...scope, by }));
    return {
      lists:
        sellers.data.length > 0 &&
        h("div", "abreast", largest("Top sellers", "seller", sellers), largest("Top agents", "agent", agents)),
    };
  }
  const { totals } = top;
  return {
    figures: tiles([
      {
        name: "Takings",
        value: money(totals.paid, asset),
        note: `${counted(totals.payments, "payment")} in all`,
        href: link({}),
      },
      {
        name: "From returning customers",
        value: money(returning.totals.paid, asset),
        note: `${returning.totals.count} of ${counted(totals.count, "customer")}`,
        href: link({ returning: true }),
      },
      {
        name: "From wallets now quiet",
        value: money(quiet.totals.paid, asset),
        note: `${counted(quiet.totals.count, "wallet")}${quiet.quiet_since ? ` with no send since ${day(quiet.quiet_since)}` : ""}`,
        href: link({ by: "wallet", quiet: true }),
      },
      {
        name: "Went back",
        value: money(totals.refunded, asset),
        note: "Refunded, on record or not",
        href: link({ sort: "refunded" }),
      },
    ]),
    lists: h(
      "div",
      "abreast",
      card("Top customers", more("See all", link({})), shortCustomerTable(top.data, scope)),
      card(
        "Returning customers",
        returning.data.length > 0 && more("See all", link({ returning: true })),
        returning.data.length
          ? shortCustomerTable(returning.data, scope)
          : empty("customers", "None has paid again after a day or more"),
      ),
    ),
  };
}

/**
 * After a start, a large shop's figures take a while, and the alerts must not wait for them.
 * @type {(asset: string) => Promise<{figures?: Child, lists: Child}>}
 */
export async function takingsInTime(asset) {
  const asked = takings(asset);
  const found = await Promise.race([asked, new Promise((resume) => setTimeout(resume, PATIENCE_MS))]);
  if (found) return found;
  const late = h("div", "stack", h("div", "card", empty("customers", "Adding up the customers…")));
  asked
    .then(({ figures, lists }) => fill(late, figures, lists))
    .catch((error) => fill(late, notice("warn", "The customers could not be added up", explain(error))));
  return { lists: late };
}
