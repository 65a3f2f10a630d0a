// A wallet: its verdict, the evidence for that, its lineage, and the money that sits at it.

import { absent, get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { seenWallet } from "../lib/seen.js";
import { day } from "../lib/time.js";
import { counted, figure, title, toneOf } from "../lib/words.js";
import { approveAddress } from "../forms/approval.js";
import { editWallet, rotateWallet, vouchForWallet } from "../forms/wallet.js";
import { customerLink } from "../ui/customers.js";
import { eventSteps } from "../ui/events.js";
import { button, card, columns, empty, facts, more, notice, page } from "../ui/layout.js";
import { alertTable, orderTable, recordOf, stateOf, transferTable } from "../ui/records.js";
import { table } from "../ui/table.js";
import { timeline } from "../ui/timeline.js";
import { address, ago, badge, copy, explorer, money, sentence, shortened, when } from "../ui/values.js";

/** @import { Alert, ComebackRate, List, LogEvent, Nomination, Order, Transfer, WalletReport } from "../types.js" */

const ROWS = 5;
const MOST_EVENTS = 1000;
const MEANINGS = new Map([
  ["active", "It is in use, as far as can be told."],
  ["quiet", "It has sent nothing for a while, but nothing else suggests that it was abandoned."],
  ["at_risk", "It may have been abandoned. Ask its owner before you refund it."],
  ["stale", "It is no longer in use. A refund to it would reach nobody."],
  ["unknown", "Too little is known of it to say."],
]);

/** @param {ComebackRate} rate */
function comeback({ signal, quiet_days, wallets, came_back, within_days, as_of }) {
  const alike = `${figure(wallets)} of your payers${signal ? ` marked “${title(signal)}”` : ""}`;
  const outcome = `${Math.round((100 * came_back) / wallets)}% sent again within ${counted(within_days, "day")}`;
  return h(
    "p",
    {},
    `Of ${alike} that had been quiet for ${counted(quiet_days, "day")}, ${outcome}, as of ${day(as_of)}.`,
  );
}

/** @param {WalletReport} wallet */
function verdict(wallet) {
  const heir = wallet.successor ? null : wallet.probable_successor;
  const adopt =
    heir && may("ingest") && button("Record it as the successor", () => rotateWallet(wallet, heir), { kind: "small" });
  return notice(
    toneOf(stateOf(wallet)),
    MEANINGS.get(stateOf(wallet)) ?? title(wallet.verdict),
    h(
      "p",
      {},
      wallet.declared ? "This was declared, and stands whatever the chain shows." : "This is inferred from the chain.",
    ),
    wallet.comeback_rate && comeback(wallet.comeback_rate),
    heir && h("div", "row", "Its owner has probably moved to", address(heir), adopt),
  );
}

/** @param {WalletReport["signals"][0]} signal */
const signalLine = ({ code, message, transactions }) =>
  h(
    "li",
    {},
    h("strong", {}, title(code)),
    h("div", "muted", sentence(message)),
    transactions.length > 0 &&
      h(
        "div",
        "row",
        transactions.map((hash) => explorer("tx", hash)),
      ),
  );

/** @param {WalletReport["stranded"]} stranded */
const strandedTable = (stranded) =>
  table(
    [
      ["For", recordOf, "main"],
      ["Sent", (part) => when(part.timestamp)],
      [
        "Since then",
        (part) =>
          part.moved_since === null ? "Not observed" : part.moved_since ? "The wallet has sent" : "Nothing has moved",
      ],
      ["Amount", (part) => money(part.amount, part.asset), "figure"],
    ],
    stranded,
    (part) => href("orders", part.order_id),
  );

/** @param {WalletReport} wallet */
function lineage({ address: own, lineage: kin }) {
  const place = kin.indexOf(own);
  const role = (/** @type {number} */ index) =>
    index < place ? "Earlier" : index > place ? "Successor" : "This wallet";
  return card(
    "Lineage",
    null,
    h(
      "ol",
      "items",
      kin.map((one, index) => h("li", {}, h("div", "row spread", address(one), h("span", "muted", role(index))))),
    ),
  );
}

/** @type {(wallet: WalletReport, named: Nomination) => HTMLElement} */
function namedLine(wallet, { address: nominee, purpose, named_by, confirmed }) {
  const approve =
    may("operator") &&
    button("Approve", () => approveAddress({ wallet: wallet.address }, nominee, seenWallet(wallet)), { kind: "small" });
  const state = confirmed
    ? badge("active", confirmed.by === "proof" ? "Signed for" : "Approved")
    : badge("review", "Not verified");
  return h(
    "li",
    {},
    h("div", "row spread", address(nominee), state),
    h("div", "row spread muted", `${title(purpose)}${named_by ? `, named by ${named_by}` : ""}`, !confirmed && approve),
  );
}

/** @param {WalletReport} wallet */
const details = (wallet) =>
  card(
    "Details",
    explorer("address", wallet.address, "Explorer"),
    facts([
      ["Role", title(wallet.role)],
      ["Customer", wallet.customer && customerLink({ id: wallet.customer })],
      ["Declared", wallet.effective_at && [`${title(wallet.status)} from `, when(wallet.effective_at)]],
      ["Key lapses", wallet.expires_at && when(wallet.expires_at)],
      ["Refunds go to", wallet.refund_to && address(wallet.refund_to)],
      ["Last sent", wallet.last_sent_at && ago(wallet.last_sent_at)],
      ["Its transfers", title(wallet.scan)],
    ]),
  );

/** @type {import("./index.js").Page} */
export async function walletPage({ id }) {
  const back = /** @type {[string, string]} */ (["Wallets", href("wallets")]);
  const found = (/** @type {string} */ type) => get("search", { type, q: id, limit: ROWS });
  /** @type {[WalletReport | null, List<Order>, List<Transfer>, List<Alert>]} */
  const [wallet, orders, transfers, alerts] = await Promise.all([
    get(`wallets/${encodeURIComponent(id)}`).catch(absent),
    found("orders"),
    found("transfers"),
    get("alerts", { counterparty: id, sort: "amount", limit: ROWS }),
  ]);
  if (!wallet) {
    const add = may("ingest") && button("Add this wallet", () => editWallet(null, id));
    return page(
      { title: shortened(id), back },
      h("div", "card", empty("wallets", "No record or transfer names this address", null, add)),
    );
  }
  /** @type {List<LogEvent>} */
  const events = await get("events", { subject: wallet.address, limit: MOST_EVENTS });
  const seeAll = (/** @type {string} */ type) => more("See all", href(type, null, { q: id }));
  return page(
    {
      title: wallet.label ?? shortened(wallet.address),
      badges: badge(stateOf(wallet)),
      lead: h("span", "whole-address", h("code", {}, wallet.address), copy(wallet.address)),
      back,
      actions: may("ingest") && [
        button("Edit", () => editWallet(wallet), { picture: "note" }),
        wallet.verdict !== "active" && button("Declare active", () => vouchForWallet(wallet)),
        button("Rotate", () => rotateWallet(wallet), { picture: "transfers" }),
      ],
    },
    columns(
      [
        verdict(wallet),
        wallet.signals.length > 0 && card("Evidence", null, h("ul", "items", wallet.signals.map(signalLine))),
        wallet.stranded.length > 0 && card("Refunds that sit here", null, strandedTable(wallet.stranded)),
        alerts.data.length > 0 &&
          card(
            "Open alerts",
            alerts.next && more("See all", href("queue", null, { view: "open", counterparty: id })),
            alertTable(alerts.data),
          ),
        events.data.length > 0 &&
          card("History", events.next && "The first 1,000 events", timeline(eventSteps(events.data))),
      ],
      [
        details(wallet),
        wallet.lineage.length > 1 && lineage(wallet),
        wallet.named.length > 0 &&
          card(
            "Named in its place",
            null,
            h(
              "ul",
              "items",
              wallet.named.map((named) => namedLine(wallet, named)),
            ),
          ),
      ],
    ),
    orders.data.length > 0 && card("Orders", orders.next && seeAll("orders"), orderTable(orders.data)),
    transfers.data.length > 0 &&
      card("Transfers", transfers.next && seeAll("transfers"), transferTable(transfers.data)),
  );
}
