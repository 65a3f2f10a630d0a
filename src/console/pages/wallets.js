// Wallets: the payers under observation with their verdicts, and the wallets that people have recorded.

import { get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { title } from "../lib/words.js";
import { editWallet, rotateWallet } from "../forms/wallet.js";
import { button, empty, page, tabs } from "../ui/layout.js";
import { walletTable } from "../ui/records.js";
import { pager, table } from "../ui/table.js";
import { address, ago, badge, nothing, when } from "../ui/values.js";
import { PAGE_SIZE } from "./lists.js";

/** @import { List, Standing } from "../types.js" */
/** @typedef {Standing & {address: string, first_paid_at: string}} Payer */

/** @param {Payer[]} payers */
const payerTable = (payers) =>
  table(
    [
      ["Payer", (payer) => address(payer.address), "main"],
      ["Verdict", (payer) => badge(payer.verdict)],
      [
        "Evidence",
        (payer) => (payer.declared ? "Declared" : payer.signals.map(({ code }) => title(code)).join(", ") || nothing()),
        "wraps",
      ],
      ["First paid", (payer) => when(payer.first_paid_at), "extra"],
      ["Last sent", (payer) => ago(payer.last_sent_at), "named"],
    ],
    payers,
    (payer) => href("wallets", payer.address),
  );

/** @type {import("./index.js").Page} */
export async function walletsPage({ query: { view, cursor } }) {
  const [paging, isRecorded] = [{ cursor, limit: PAGE_SIZE }, view === "recorded"];
  /** @type {List<any>} */
  const { data, next } = await (isRecorded
    ? get("search", { type: "wallets", ...paging })
    : get("payers", { verdict: view, ...paging }));
  const none = isRecorded
    ? empty(
        "wallets",
        "No wallet is recorded",
        "Record one to give it a label or a role, or to say that it has been rotated.",
      )
    : empty(
        "wallets",
        next ? "None on this page" : view ? `No payer is ${title(view).toLowerCase()}` : "No payer is being observed",
        "A wallet is observed for a while after it pays, and for as long as a refund rests on it.",
      );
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
      ]),
      !data.length ? none : isRecorded ? walletTable(data) : payerTable(data),
      pager(next),
    ),
  );
}
