// What each node can do, what following the chain costs, and how a backfill stands.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { span } from "../lib/time.js";
import { counted, figure, title } from "../lib/words.js";
import { card, notice, page, tiles } from "../ui/layout.js";
import { table, twoLines } from "../ui/table.js";
import { nothing } from "../ui/values.js";

/** @import { MethodReport, NodeReport, Nodes, Status } from "../types.js" */

const PURPOSES = new Map([
  ["eth_getBlockByNumber", "Block headers"],
  ["eth_getLogs", "Transfers by block"],
  ["eth_getTransactionReceipt", "Receipts"],
  ["eth_getBlockReceipts", "A block's receipts"],
  ["eth_call", "Balances"],
  ["eth_getCode", "Wallets' code"],
  ["alchemy_getAssetTransfers", "Transfers by address"],
  ["tokentx", "Transfers by address"],
]);

/** @param {MethodReport} report */
const service = ({ served }) =>
  h(
    "span",
    `badge ${served ? "good" : "plain"}`,
    served ? "Served" : served === false ? "Not served" : "No answer yet",
  );

/** @param {MethodReport} report */
const limits = ({ max_blocks, max_batch, refused_depth, refusal }) =>
  [
    max_blocks && `${counted(max_blocks, "block")} in a query`,
    max_batch && `${counted(max_batch, "call")} in a batch`,
    refused_depth && `Nothing from ${figure(refused_depth)} blocks back`,
    refusal,
  ]
    .filter(Boolean)
    .join("; ") || nothing();

/** @param {NodeReport} node */
const nodeCard = ({ name, host, problem, methods }) =>
  h(
    "div",
    "stack",
    problem && notice("warn", `${title(name)} ${problem}`),
    methods.length > 0 &&
      card(
        title(name),
        host,
        table(
          [
            ["Asked for", ({ method }) => twoLines(PURPOSES.get(method) ?? method, h("code", {}, method)), "main"],
            ["State", service],
            ["Limits found", limits, "wraps"],
            [
              "Pace",
              (report) => (report.served ? `Up to ${figure(report.calls_per_minute)} a minute` : nothing()),
              "muted",
            ],
            [
              "Calls",
              ({ calls, throttled }) => [figure(calls), throttled > 0 && `, ${figure(throttled)} throttled`],
              "end",
            ],
          ],
          methods,
        ),
      ),
  );

/** @param {Status} status */
function history({ backfill }) {
  if (!backfill) return { name: "History", value: "Idle", note: "No backfill is under way" };
  const { remaining_blocks, remaining_seconds, by_index } = backfill;
  return {
    name: "History",
    value: remaining_seconds === null ? "Reading" : `${span(remaining_seconds)} left`,
    note: `${counted(remaining_blocks, "block")} to ${by_index ? "list by an index" : "scan"}`,
  };
}

/** @type {import("./index.js").Page} */
export async function nodesPage() {
  /** @type {[Nodes, Status]} */
  const [{ nodes, calls_per_month, follows_every_payer }, status] = await Promise.all([get("nodes"), get("status")]);
  return page(
    { title: "Nodes", lead: "Where the chain is read from. Each node is used for what it has been found to serve." },
    tiles([
      {
        name: "Calls a month",
        value: calls_per_month === null ? nothing() : figure(calls_per_month),
        note: "At this pace, while no money moves",
      },
      {
        name: "New blocks",
        value: status.poll_seconds < 1 ? "At once" : `Every ${figure(status.poll_seconds)} s`,
        note: "And before every refund check",
      },
      history(status),
      {
        name: "Payers' wallets",
        value: follows_every_payer ? "Followed" : "On demand",
        note: follows_every_payer ? "All of them, all the time" : "When a refund or a question needs one",
      },
    ]),
    nodes.map(nodeCard),
  );
}
