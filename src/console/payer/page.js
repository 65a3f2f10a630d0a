// The page behind a refund's link. Its own address also answers with JSON.

import { all, fill, h } from "../lib/dom.js";
import { grouped } from "../lib/money.js";
import { NETWORKS } from "../lib/networks.js";
import { connect, sign } from "./wallet.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * @typedef {{amount: string, asset: string, state: string, transactions: string[], destination: string | null,
 *   wallets: string[], can_answer: boolean, can_confirm: boolean, requested_address: string | null,
 *   chain_id: number}} Refund
 */

const STATES = new Map(
  Object.entries({
    requested: "Asked for, and not yet approved",
    owed: "Approved, and not yet sent",
    stranded: "Sent to a wallet that is on record as no longer in use",
    being_paid: "About to be sent",
    sent: "Sent",
    closed: "Closed, with nothing more to send",
  }),
);
const main = /** @type {HTMLElement} */ (document.querySelector("main"));

/** @type {(path: string, body?: object) => Promise<any>} */
async function call(path, body) {
  const sent = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(location.pathname + path, { headers: { Accept: "application/json" }, ...sent }).catch(
    () => {
      throw new Error("The seller’s server did not answer. Try again in a moment.");
    },
  );
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  const detail = String(answer.detail ?? "the seller’s server could not do that; try again in a moment")
    .replace(/^(refund_to|address): (?=is )/, "that ")
    .replace(/^(refund_to|address): /, "")
    .replace(/^(\w+): /, "the $1 ");
  throw new Error(`${detail.charAt(0).toUpperCase()}${detail.slice(1)}.`);
}

/** @type {(tone: string, text: string) => HTMLElement} */
const note = (tone, text) =>
  h("p", { class: `note ${tone}`, role: tone === "bad" ? "alert" : "status", tabindex: -1 }, text);

/** @type {(name: string, label: string) => HTMLElement} */
const addressField = (name, label) =>
  h(
    "label",
    {},
    label,
    h("input", {
      name,
      required: true,
      placeholder: "0x…",
      autocomplete: "off",
      autocapitalize: "none",
      spellcheck: "false",
    }),
  );

/** @type {(verb: string, fields: Child, act: (values: Record<string, string>) => Promise<void>, look?: string) => HTMLElement} */
function form(verb, fields, act, look = "") {
  const fault = h("div", { hidden: true });
  const element = h("form", "stack", fields, h("button", look, verb), fault);
  element.onsubmit = async (event) => {
    event.preventDefault();
    const buttons = all("button");
    buttons.forEach((button) => button.toggleAttribute("disabled", true));
    try {
      await act(Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, String(value).trim()])));
    } catch (error) {
      fill(fault, note("bad", error instanceof Error ? error.message : String(error))).hidden = false;
      fault.scrollIntoView({ block: "nearest" });
    }
    buttons.forEach((button) => button.toggleAttribute("disabled", false));
  };
  return element;
}

/** With no address, the wallet names itself. @type {(refund: Refund, refundTo?: string) => Promise<void>} */
async function signFor(refund, refundTo = "") {
  const wallet = await connect(refund.wallets, refund.chain_id);
  const message = await call(`/message?${new URLSearchParams({ wallet, refund_to: refundTo })}`);
  const after = await call("", { ...message.answer, signature: await sign(wallet, message.typed_data) });
  const isLate = refund.state === "being_paid" && refund.destination !== after.destination;
  const thanks = refundTo
    ? `Thank you. Your refunds will go to ${message.answer.refund_to}.`
    : "Thank you. The seller now knows that you still hold this wallet.";
  draw(after, isLate ? `${thanks} This one may already be on its way to the old address.` : thanks);
}

/** @param {Refund} refund */
function summary({ amount, asset, state, destination, transactions, chain_id }) {
  const network = NETWORKS.get(chain_id);
  const transaction = (/** @type {string} */ hash) =>
    h("dd", {}, h("a", { href: `${network?.explorer}/tx/${hash}`, rel: "noreferrer" }, h("code", {}, hash)));
  const wasTried = state === "owed" && transactions.length > 0;
  return h(
    "section",
    "box stack",
    h("p", "amount", `${grouped(amount)} ${asset}`),
    h(
      "dl",
      {},
      [
        h("dt", {}, "State"),
        h("dd", {}, wasTried ? "Approved, and not yet received in full" : (STATES.get(state) ?? state)),
      ],
      destination && [h("dt", {}, `To this address on ${network?.name}`), h("dd", {}, h("code", {}, destination))],
      transactions.length > 0 && [h("dt", {}, "Transaction"), transactions.map(transaction)],
    ),
  );
}

/** @param {Refund} refund */
function choices(refund) {
  const canSign = refund.wallets.length > 0;
  const lostKey = async (/** @type {Record<string, string>} */ values) =>
    draw(await call("/lost-key", values), "Your request has reached the seller, who will check that it is you.");
  return [
    canSign &&
      h(
        "section",
        "box stack",
        h("h2", {}, refund.state === "sent" ? "Did it reach you?" : "Where should it go?"),
        h(
          "p",
          {},
          "Sign with the wallet ",
          h("code", {}, refund.wallets.join(" or ")),
          ". Signing is free, and moves no money.",
        ),
        refund.can_confirm && form("I still hold this wallet", null, () => signFor(refund), "primary"),
        refund.state !== "sent" &&
          form(
            "Sign for this address",
            addressField("refund_to", refund.can_confirm ? "Or name a new address" : "Name a new address"),
            ({ refund_to }) => signFor(refund, refund_to),
          ),
      ),
    h(
      "details",
      { class: "box", open: !canSign },
      h("summary", {}, canSign ? "I have lost the key to this wallet" : "Name an address"),
      form(
        "Ask the seller",
        [
          h("p", {}, "Without a signature, the seller must make sure that it is you, which takes longer."),
          addressField("address", "The address to use instead"),
          h(
            "label",
            {},
            "How the seller can reach you (optional)",
            h("textarea", { name: "note", rows: 3, maxlength: 500 }),
          ),
        ],
        lostKey,
      ),
    ),
    h("small", {}, "Nobody will ever need your recovery phrase or a payment to send you a refund."),
  ];
}

/** @type {(refund: Refund, done?: string) => void} */
function draw(refund, done) {
  const said = done ? note("good", done) : null;
  const asked =
    refund.requested_address && note("warn", `The seller is checking a request to use ${refund.requested_address}.`);
  const stranded =
    refund.state === "stranded" &&
    note(
      "warn",
      "If you can still open that wallet, the money is there. Move it to your new one, and tell the seller.",
    );
  fill(main, h("h1", {}, "Your refund"), said, summary(refund), stranded, asked, refund.can_answer && choices(refund));
  said?.focus();
}

call("").then(draw, (error) => fill(main, h("h1", {}, "Your refund"), note("bad", error.message)));
