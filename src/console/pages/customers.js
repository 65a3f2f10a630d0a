// Customers, sellers and agents: what each paid, was refunded, is owed and lost.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { day } from "../lib/time.js";
import { counted, title } from "../lib/words.js";
import { exportButton } from "../forms/export.js";
import { customerTable, periodFields, sumTiles } from "../ui/customers.js";
import { empty, filter, page, tabs } from "../ui/layout.js";
import { pager } from "../ui/table.js";
import { PAGE_SIZE } from "./lists.js";

/** @import { CustomerList, Totals } from "../types.js" */

/** @type {import("../ui/layout.js").Choice[]} */
const SORTS = [
  ["", "Most paid"],
  ["refunded", "Most refunded"],
  ["owed", "Most owed"],
  ["lost", "Most lost"],
  ["payments", "Most payments"],
  ["last_paid", "Last paid"],
  ["id", "By name"],
];

/** @type {import("./index.js").Page} */
export async function customersPage({ query: { by, asset, since, until, sort, q, returning, quiet, cursor } }) {
  const [scope, kind] = [{ by, asset, since, until }, by ?? "customer"];
  /** @type {[CustomerList, Totals]} */
  const [{ data, next, totals, quiet_since }, { assets }] = await Promise.all([
    get("customers", { ...scope, sort, q, returning, quiet, cursor, limit: PAGE_SIZE }),
    get("totals", { days: 1 }),
  ]);
  const isBuyer = by === "seller" || by === "agent";
  const which = q
    ? [" found by ", h("bdi", {}, q)]
    : quiet_since
      ? ` quiet since ${day(quiet_since)}`
      : returning
        ? " who paid again after a day or more"
        : " with figures in the period";
  const isNarrowed = Boolean(q || returning || quiet);
  return page(
    {
      title: `${title(kind)}s`,
      lead: [counted(totals.count, kind), which, "."],
      back: isNarrowed ? ["All customers", href("customers")] : undefined,
      actions: [
        periodFields(),
        assets.some((one) => one !== "USDC") &&
          filter(
            "asset",
            "Token",
            [...new Set(["USDC", ...assets])].map((one) => [one === "USDC" ? "" : one, one]),
          ),
        filter("sort", "Order", SORTS),
        !isNarrowed && exportButton("customers", { ...scope, sort }),
      ],
    },
    sumTiles(totals, asset ?? "USDC", isBuyer),
    h(
      "div",
      "card",
      !quiet &&
        tabs("by", [
          ["", "Customers"],
          ["seller", "Sellers"],
          ["agent", "Agents"],
        ]),
      data.length
        ? customerTable(data, scope, title(kind))
        : empty("customers", `No ${kind}s here`, `They appear once a ${isBuyer ? "purchase" : "sale"} is paid.`),
      pager(next),
    ),
  );
}
