// Naming a wallet, and declaring whether it is still in use.

import { absent, get } from "../lib/api.js";
import { go, href } from "../lib/route.js";
import { seenWallet } from "../lib/seen.js";
import { fromLocal, localValue } from "../lib/time.js";
import { title } from "../lib/words.js";
import { openChange } from "../ui/change.js";
import { field, menu, pair } from "../ui/dialog.js";

/** @import { Request } from "../lib/seen.js" */
/** @import { Wallet, WalletReport } from "../types.js" */
/** @import { Values } from "../ui/dialog.js" */

const ROLES = ["counterparty", "ours", "guarantor", "other"];

/** Changes these fields of a known wallet and no others. A new one must not replace a record. @type {(known: WalletReport | null | undefined, fields: object, values: Values) => Request} */
const storing = (known, fields, { address, who, why }) =>
  known
    ? { path: `wallets/${known.address}`, method: "PATCH", body: { ...fields, who, why } }
    : { path: "wallets", body: { address, ...fields, who, why }, headers: { "If-None-Match": "*" } };

/** @type {(words: string) => (stored: Wallet) => string} */
const shown = (words) => (stored) => {
  go(href("wallets", stored.address));
  return words;
};

/** @param {string | undefined} address */
const addressField = (address) =>
  field("Wallet", "address", { required: true, value: address, readonly: Boolean(address), placeholder: "0x…" });

/** A wallet that is stale already keeps its date, or the refunds that it has stranded would count as received. @param {WalletReport | null | undefined} wallet */
const staleFrom = (wallet) => (wallet && wallet.status !== "active" ? wallet.effective_at : null);

/** With no wallet, the form asks for one. @type {(wallet?: WalletReport | null, successor?: string | null) => void} */
export function rotateWallet(wallet = null, successor = wallet?.successor) {
  let seen = wallet ? seenWallet(wallet) : undefined;
  const first = localValue(new Date(staleFrom(wallet) ?? Date.now()));
  openChange({
    title: "Rotate a wallet",
    lead: "From this time on, a refund that reaches the wallet is stranded, and one that reaches its successor is received.",
    fields: [
      addressField(wallet?.address),
      field(
        "Successor",
        "successor",
        { value: successor, placeholder: "0x…" },
        "Leave it empty to retire the wallet with none.",
      ),
      field("Stale from", "effective_at", { type: "datetime-local", step: 1, required: true, value: first }),
    ],
    verb: "Rotate",
    reason: "optional",
    seen: () => seen,
    previewOf: ["address", "successor", "effective_at"],
    request: async (values) => {
      const { address, successor: next = null, effective_at } = values;
      if (!address || !effective_at) return null;
      if (address.toLowerCase() !== wallet?.address.toLowerCase()) {
        wallet = await get(`wallets/${encodeURIComponent(address)}`).catch(absent);
        seen = wallet ? seenWallet(wallet) : undefined;
      }
      return storing(
        wallet,
        { status: next ? "rotated" : "retired", successor: next, effective_at: fromLocal(effective_at) },
        values,
      );
    },
    done: (stored) => shown(stored.successor ? "Wallet rotated" : "Wallet retired")(stored),
  });
}

/** With no wallet, it adds one, at `address` if that is given. @type {(wallet: WalletReport | null, address?: string) => void} */
export const editWallet = (wallet, address = wallet?.address) =>
  openChange({
    title: wallet ? "Edit the wallet" : "Add a wallet",
    fields: [
      addressField(address),
      pair(
        field("Label", "label", { value: wallet?.label }),
        menu(
          "Role",
          "role",
          [...new Set([...ROLES, wallet?.role ?? "other"])].map((role) => [role, title(role)]),
          wallet?.role,
        ),
      ),
      field(
        "Customer (optional)",
        "customer",
        { value: wallet?.customer },
        "Wallets with one name count as one customer.",
      ),
    ],
    verb: "Save",
    reason: "optional",
    seen: wallet ? seenWallet(wallet) : undefined,
    previewOf: ["address", "role"],
    request: ({ label = null, customer = null, role, ...values }) =>
      values.address ? storing(wallet, { label, customer, role }, values) : null,
    done: shown("Wallet saved"),
  });

/** @param {WalletReport} wallet */
export const vouchForWallet = (wallet) =>
  openChange({
    title: "Declare the wallet active",
    lead: "Do this only if you know that its owner still holds it. Refunds that reached it will count as received.",
    fields: null,
    verb: "Declare active",
    isGrave: true,
    seen: seenWallet(wallet),
    request: (values) =>
      storing(wallet, { status: "active", effective_at: new Date(), successor: null, expires_at: null }, values),
    done: shown("Declared active"),
  });
