// A refund's link, and the address that a payer has asked for through it.

import { explain, may, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { seenRefund } from "../lib/seen.js";
import { minute } from "../lib/time.js";
import { counted } from "../lib/words.js";
import { openChange } from "../ui/change.js";
import { dialog } from "../ui/dialog.js";
import { button, notice } from "../ui/layout.js";
import { copy } from "../ui/values.js";
import { approveAddress } from "./approval.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Refund } from "../types.js" */

const ANSWERABLE = ["requested", "pending", "overdue", "short", "stranded", "misdirected", "at_risk"];

/** @param {string} refundId */
function manageLinks(refundId) {
  const [path, result] = [
    `refunds/${encodeURIComponent(refundId)}/link`,
    h("div", { class: "stack", "aria-live": "polite" }),
  ];
  /** @type {(method: string, show: (answer: any) => Child) => () => Promise<unknown>} */
  const act = (method, show) => () =>
    send(path, {}, method)
      .then(show, (error) => notice("bad", explain(error)))
      .then((shown) => fill(result, shown));
  const make = act("POST", ({ url, expires_at }) => [
    h("blockquote", "row", h("code", {}, url), copy(url)),
    h("p", "muted", `It works until ${minute(expires_at)}, and cannot be shown again.`),
  ]);
  const revoke = act("DELETE", ({ revoked }) => notice("good", `${counted(revoked, "link")} revoked`));
  const lead =
    "Send the payer a link. It shows this refund alone, and lets them sign that they still hold their wallet, or name a new address.";
  dialog(
    "Ask the payer",
    h("div", "dialog-body", h("p", "lead", lead), result),
    h("footer", {}, button("Revoke every link", revoke), button("Make a link", make, { kind: "primary" })),
  );
}

/** @param {Refund} refund */
export const linkButtons = ({ id, status, channel }) =>
  may("ingest") && channel === "transfer" && ANSWERABLE.includes(status)
    ? [button("Ask the payer", () => manageLinks(id))]
    : [];

/** @param {Refund} refund */
export function requestButtons(refund) {
  const asked = refund.requested_address;
  if (!asked || !may("operator")) return [];
  const deny = () =>
    openChange({
      title: "Turn this address down",
      lead: "The refund stays owed where it is now.",
      fields: h("blockquote", {}, h("code", {}, asked.address)),
      verb: "Turn it down",
      seen: seenRefund(refund),
      request: ({ who, why }) => ({
        path: `refunds/${encodeURIComponent(refund.id)}/deny-address`,
        body: { who, why },
      }),
      done: () => "Address turned down",
    });
  return [
    button("Approve the address", () => approveAddress({ refund_id: refund.id }, asked.address, seenRefund(refund))),
    button("Turn the address down", deny),
  ];
}
