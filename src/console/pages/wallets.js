// Wallets: the payers under observation with their verdicts, and the wallets that people have recorded.

import { get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { figure, title } from "../lib/words.js";
import { downloadSweep } from "../forms/payout.js";
import { editWallet, rotateWallet } from "../forms/wallet.js";
import { button, empty, page, tabs } from "../ui/layout.js";
import { stateOf, walletTable } from "../ui/records.js";
import { pager, table } from "../ui/table.js";
import { address, ago, badge, money, nothing, when } from "../ui/values.js";
import { PAGE_SIZE } from "./lists.js";

/** @import { Query } from "../lib/api.js" */
/** @import { CustomerList, List, OldWallet, Standing } from "../types.js" */
/** @typedef {Standing & {address: string, first_paid_at: string}} Payer */

/** Signals that did not decide the state are on the wallet's own page. @param {Payer} payer */
const why = ({ verdict, declared, signals }) =>
  declared
    ? "Declared"
    : verdict === "active"
      ? nothing()
      : signals.map(({ code }) => title(code)).join(", ") || nothing();

/** @param {Payer[]} payers */
async function payerTable(payers) {
  /** @type {CustomerList} */
  const { data } = await get("customers", { by: "wallet", q: payers.map((payer) => payer.address).join(",") });
  const sums = new Map(data.map((one) => [one.id, one]));
  return table(
    [
      ["Payer", (payer) => address(payer.address), "main"],
      ["State", (payer) => badge(stateOf(payer))],
      ["Why", why, "wraps"],
      ["Last sent", (payer) => ago(payer.last_sent_at), "named"],
      ["Payments", (payer) => figure(sums.get(payer.address)?.payments ?? 0), "number"],
      ["Paid", (payer) => money(sums.get(payer.address)?.paid ?? "0", "USDC"), "figure"],
    ],
    payers,
    (payer) => href("wallets", payer.address),
  );
}

/** @param {OldWallet[]} wallets */
const oldWalletTable = (wallets) =>
  table(
    [
      ["Wallet", (wallet) => address(wallet.address), "main"],
      ["Status", (wallet) => badge(wallet.status)],
      ["Since", (wallet) => when(wallet.stale_since), "extra"],
      ["Holds", (wallet) => wallet.balances.map(({ amount, asset }) => h("div", {}, money(amount, asset))), "figure"],
      ["", (wallet) => button("Sweep", () => downloadSweep(wallet), { kind: "small" })],
    ],
    wallets,
    (wallet) => href("wallets", wallet.address),
  );

/** A tab's route, its table, and what it says when it has no rows. @type {(view?: string) => [string, Query, (rows: any[]) => HTMLElement | Promise<HTMLElement>, string, string]} */
function sourceOf(view) {
  if (view === "recorded")
    return [
      "search",
      { type: "wallets" },
      walletTable,
      "No wallet is recorded",
      "Record one to give it a label or a role, or to say that it has been rotated.",
    ];
  if (view === "old")
    return [
      "sweeps",
      {},
      oldWalletTable,
      "No old wallet of ours holds money",
      "A wallet of yours that is rotated, retired or expired stands here until it is empty.",
    ];
  const none = view ? `No payer is ${title(view).toLowerCase()}` : "No payer is being observed";
  return [
    "payers",
    { verdict: view },
    payerTable,
    none,
    "A wallet is observed for a while after it pays, and for as long as a refund rests on it.",
  ];
}

/** @type {import("./index.js").Page} */
export async function walletsPage({ query: { view, cursor } }) {
  const [path, filters, draw, none, advice] = sourceOf(view);
  /** @type {List<any>} */
  const { data, next } = await get(path, { ...filters, cursor, limit: PAGE_SIZE });
  return page(
    {
      title: "Wallets",
      lead: "Whether a refund to each would reach its owner.",
      actions: may("ingest") && [
        button("Add a wallet", () => editWallet(null), { picture: "plus" }),
        button("Rotate a wallet", () => rotateWallet(), { picture: "transfers" }),
      ],
    },
    h(
      "div",
      "card",
      tabs("view", [
        ["", "Payers"],
        ["at_risk", "At risk"],
        ["stale", "Stale"],
        ["recorded", "Recorded"],
        ["old", "Ours to sweep"],
      ]),
      data.length ? await draw(data) : empty("wallets", next ? "None on this page" : none, advice),
      pager(next),
    ),
  );
}
