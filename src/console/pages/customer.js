// One customer, seller or agent, with its alerts, wallets, refunds and orders.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { counted, title } from "../lib/words.js";
import { nameOf, periodFields, sumTiles } from "../ui/customers.js";
import { card, filter, more, page } from "../ui/layout.js";
import { alertTable, orderTable, refundTable } from "../ui/records.js";
import { table } from "../ui/table.js";
import { address, badge, nothing, when } from "../ui/values.js";

/** @import { Alert, Customer, List, Order, Refund, Wallet } from "../types.js" */
/** @typedef {Customer & {other_assets: string[], order_count: number, wallet_count: number, wallets: Wallet[]}} CustomerView */

const ROWS = 10;
const MOST_ALERTS = 50;

/** What the chain says of a wallet is on its own page. @param {Wallet[]} wallets */
const walletTable = (wallets) =>
  table(
    [
      ["Wallet", (wallet) => address(wallet.address), "main"],
      ["Declared", (wallet) => (wallet.effective_at ? badge(wallet.status) : nothing())],
      ["Since", (wallet) => when(wallet.effective_at), "named"],
      ["Successor", (wallet) => address(wallet.successor), "named"],
    ],
    wallets,
    (wallet) => href("wallets", wallet.address),
  );

/** @type {import("./index.js").Page} */
export async function customerPage({ id, query: { by, asset, since, until } }) {
  const kind = by ?? "customer";
  const own = { [kind]: id };
  /** @type {[CustomerView, List<Order>, List<Refund>, List<Alert>]} */
  const [customer, orders, refunds, alerts] = await Promise.all([
    get(`customers/${encodeURIComponent(id)}`, { by, asset, since, until }),
    get("search", { ...own, type: "orders", limit: ROWS }),
    get("search", { ...own, type: "refunds", limit: ROWS }),
    get("alerts", { ...own, sort: "amount", limit: MOST_ALERTS }),
  ]);
  const seeAll = (/** @type {string} */ type) => more("See all", href(type, null, own));
  const { wallets, wallet_count, other_assets } = customer;
  const tokens = [...new Set(["USDC", customer.asset, ...other_assets])];
  return page(
    {
      title: nameOf(customer),
      lead: `${title(kind)} with ${counted(customer.order_count, "order")} and ${counted(wallet_count, "wallet")}.`,
      back: [`${title(kind)}s`, href("customers", null, { by, asset, since, until })],
      actions: [
        periodFields(),
        tokens.length > 1 &&
          filter(
            "asset",
            "Token",
            tokens.map((one) => [one === "USDC" ? "" : one, one]),
          ),
      ],
    },
    sumTiles(customer, customer.asset, kind !== "customer"),
    alerts.data.length > 0 && card("Open alerts", alerts.next && `The ${MOST_ALERTS} largest`, alertTable(alerts.data)),
    wallets.length > 0 &&
      card(
        "Wallets",
        wallet_count > wallets.length && h("span", {}, `The first ${wallets.length}`),
        walletTable(wallets),
      ),
    refunds.data.length > 0 && card("Refunds", refunds.next && seeAll("refunds"), refundTable(refunds.data)),
    orders.data.length > 0 && card("Orders", orders.next && seeAll("orders"), orderTable(orders.data)),
  );
}
