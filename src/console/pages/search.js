// What the search box finds.

import { absent, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { title } from "../lib/words.js";
import { customerTable } from "../ui/customers.js";
import { card, empty, linkButton, more, page } from "../ui/layout.js";
import { alertTable, orderTable, refundTable, transferTable, walletTable } from "../ui/records.js";

/** @import { List } from "../types.js" */

const ROWS = 10;
/** @type {[string, (rows: any[]) => HTMLElement][]} */
const KINDS = [
  ["customers", customerTable],
  ["wallets", walletTable],
  ["orders", orderTable],
  ["refunds", refundTable],
  ["transfers", transferTable],
];

/** @type {import("./index.js").Page} */
export async function searchPage({ query: { q = "" } }) {
  const searches = KINDS.map(async ([type, draw]) => {
    /** @type {List<unknown>} */
    const { data, next } = await (type === "customers"
      ? get(type, { q, limit: ROWS })
      : get("search", { type, q, limit: ROWS }));
    return data.length > 0 && card(title(type), next && more("See all", href(type, null, { q })), draw(data));
  });
  const alert =
    /^al_\w+$/.test(q) && get(`alerts/${q}`).then((found) => card("Alert", null, alertTable([found])), absent);
  const found = (await Promise.all([alert, ...searches])).filter(Boolean);
  const wallet =
    /^0x[0-9a-f]{40}$/i.test(q) && linkButton("Open this wallet", href("wallets", q.toLowerCase()), "wallets");
  const hint =
    "Search finds an id or its start, a whole address or transaction hash, an exact amount, or part of a customer’s name, a label or metadata.";
  return page(
    { title: "Search", lead: ["Results for ", h("bdi", {}, q)], actions: wallet },
    found.length ? found : h("div", "card", empty("search", "Nothing was found", hint)),
  );
}
