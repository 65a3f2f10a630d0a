// How one value is shown: an amount, a status, a time, an address, a record's id.

import { session } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { grouped, isZero } from "../lib/money.js";
import { NETWORKS } from "../lib/networks.js";
import { href } from "../lib/route.js";
import { exact, minute, relative, secondsSince, span } from "../lib/time.js";
import { title, toneOf } from "../lib/words.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

export const networkName = () => NETWORKS.get(session.chain_id)?.name ?? `Chain ${session.chain_id}`;

export const nothing = () => h("span", "faint", "—");

/** @type {(amount: string | null | undefined, asset?: string | null) => HTMLElement} */
export const money = (amount, asset) =>
  amount == null
    ? nothing()
    : h("span", isZero(amount) ? "money faint" : "money", grouped(amount), asset && h("span", "asset", ` ${asset}`));

/** @type {(name: string, text?: string) => HTMLElement} */
export const badge = (name, text = title(name)) => h("span", `badge ${toneOf(name)}`, text);

/** @type {(time: string | null | undefined, show?: (time: string) => string) => HTMLElement} */
export const when = (time, show = minute) =>
  time ? h("time", { datetime: time, title: exact(time) }, show(time)) : nothing();

/** @param {string | null | undefined} time */
export const ago = (time) => when(time, relative);

/** @param {string | null | undefined} time */
export const deadline = (time) =>
  time && secondsSince(time) > 0
    ? h(
        "span",
        "late",
        when(time, () => `${span(secondsSince(time))} late`),
      )
    : ago(time);

/** Six digits at each end: a poisoner's lookalike copies four. @param {string} hex */
export const shortened = (hex) => `${hex.slice(0, 8)}…${hex.slice(-6)}`;

/** @type {(section: string, id: string | null | undefined) => HTMLElement} */
export const record = (section, id) =>
  id ? h("a", { class: "id", href: href(section, id) }, h("bdi", {}, id)) : nothing();

/** @param {string | null | undefined} value */
export function address(value) {
  if (!value) return nothing();
  const parts = [h("bdi", { class: "label", "data-label-of": value }), h("span", "hex", shortened(value))];
  return h("a", { class: "address", href: href("wallets", value), title: value }, parts);
}

/** @type {(kind: "tx" | "address", value: string, text?: string) => HTMLElement} */
export function explorer(kind, value, text) {
  const [site, shown] = [NETWORKS.get(session.chain_id)?.explorer, text ?? h("span", "hex", shortened(value))];
  if (!site) return h("span", {}, shown);
  const link = { href: `${site}/${kind}/${encodeURIComponent(value)}`, target: "_blank", rel: "noreferrer" };
  return h("a", { ...link, class: "outside", title: `Open ${value} in the explorer` }, shown, icon("outside"));
}

/** A sentence from the daemon, with its addresses and hashes as short links. @param {string} message */
export const sentence = (message) =>
  h(
    "p",
    "sentence",
    message
      .split(/\b(0x[\da-f]{64}|0x[\da-f]{40})\b/i)
      .map((part, place) => (place % 2 === 0 ? part : part.length > 42 ? explorer("tx", part) : address(part))),
  );

/** Browsers offer no clipboard to a page on plain HTTP beyond loopback. @param {string} value */
export function copy(value) {
  const onclick = () => navigator.clipboard.writeText(value).then(() => toast("Copied"));
  return isSecureContext && h("button", { class: "tool", type: "button", "aria-label": "Copy", onclick }, icon("copy"));
}
