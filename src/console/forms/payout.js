// Starting a payout, downloading a file to sign, and cancelling.

import { h } from "../lib/dom.js";
import { go, href } from "../lib/route.js";
import { openChange } from "../ui/change.js";
import { field, menu, openForm } from "../ui/dialog.js";
import { download } from "./export.js";

/** @import { OldWallet, Payout } from "../types.js" */

const formatMenu = () =>
  menu("Format", "format", [
    ["safe", "Safe Transaction Builder"],
    ["csv", "CSV, for Safe’s CSV Airdrop or Disperse"],
    ["calls", "Wallet calls (EIP-5792)"],
  ]);

/** It only leads to the review. @param {string} [lastSender] */
export const startPayout = (lastSender) =>
  openForm({
    title: "New payout",
    lead: "Every open refund is checked. You then choose among those that pass, and nothing is reserved until you do.",
    fields: [
      field(
        "Paying wallet",
        "from",
        { required: true, placeholder: "0x…", value: lastSender },
        "A wallet of yours, such as a Safe.",
      ),
      menu("Token", "asset", [
        ["USDC", "USDC"],
        ["EURC", "EURC"],
        ["USDbC", "USDbC"],
      ]),
    ],
    verb: "Review",
    submit: async ({ from, asset }) => go(href("payouts", "new", { from, asset })),
  });

/** @param {Payout} payout */
export function downloadPayout({ id, parts, lines }) {
  const unsent = [...new Set(lines.filter(({ tx_hash }) => !tx_hash).map(({ part }) => part))];
  openForm({
    title: `Download ${id}`,
    lead: "The file has only the transfers that have not been sent. Sign it once.",
    fields: [
      formatMenu(),
      parts > 1 &&
        menu(
          "Part",
          "part",
          unsent.map((part) => [String(part), `${part} of ${parts}`]),
        ),
    ],
    verb: "Download",
    submit: ({ format, part }) => download(`payouts/${id}/file`, { format, part }),
  });
}

/** @param {Payout} payout */
export const cancelPayout = ({ id }) =>
  openChange({
    title: `Cancel ${id}`,
    lead: "Its unsent refunds become free for another payout.",
    fields: null,
    verb: "Cancel the payout",
    isGrave: true,
    reason: "optional",
    request: ({ who, why }) => ({ path: `payouts/${id}/cancel`, body: { who, why } }),
    done: () => "Payout cancelled",
  });

/** @param {OldWallet} wallet */
export const downloadSweep = ({ address, label, sweep_to }) =>
  openForm({
    title: "Sweep this wallet",
    lead: ["The file moves all that ", h("bdi", {}, label ?? address), " holds. Sign it with that wallet."],
    fields: [
      field("To", "to", { required: true, placeholder: "0x…", value: sweep_to }, "A wallet of yours that is in use."),
      formatMenu(),
    ],
    verb: "Download",
    submit: ({ format, to }) => download(`sweeps/${address}/file`, { format, to }),
  });
