// The event log's entries, as sentences: who did what, and why.

import { h } from "../lib/dom.js";
import { fieldName, valueText } from "../lib/fields.js";
import { grouped } from "../lib/money.js";
import { href } from "../lib/route.js";
import { minute } from "../lib/time.js";
import { counted, title, toneOf } from "../lib/words.js";
import { quoted } from "./timeline.js";
import { address, badge, money, record, sentence } from "./values.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { LogEvent } from "../types.js" */
/** @import { Step } from "./timeline.js" */
/** @typedef {Omit<LogEvent, "id">} Happening */

const DECISIONS = new Map(Object.entries({ match: "Matched", forbid: "Match forbidden", clear: "Decision undone" }));
const CAUSES = new Map(
  Object.entries({
    "decision.recorded": "a decision on its transfer",
    "write_off.recorded": "a write-off",
    "classification.recorded": "a classification",
    "order.amended": "a change to an order",
    "refund.amended": "a change to a refund",
    "wallet.recorded": "a change to a wallet",
    "address.approved": "the approval of an address",
    "import.undone": "the undoing of an import",
  }),
);
/** These have a sentence of their own or a step, or stand among the record’s details. */
const SPOKEN_FOR = ["cancelled", "undone", "settlements", "ruling", "x402", "requested_address"];

/** An old event names its people in its data alone. @param {Happening} event */
const signed = ({ data }) => data.by ?? data.undone ?? data.resolved ?? data.acknowledged ?? data.confirmed ?? data;

/** The key is always named, since `who` is only the request's word. @param {Happening} event */
export function by(event) {
  const key = event.actor === null ? signed(event).key : event.actor !== "system" && event.actor;
  const who = event.actor === null ? signed(event).who : event.who;
  if (key && who && who !== key) return ` by ${who}, with the key ${key}`;
  return key || who ? ` by ${key || who}` : "";
}

/** @param {Happening} event */
function changedFields({ changes }) {
  const shown = Object.entries(changes ?? {}).filter(([field]) => !SPOKEN_FOR.includes(field));
  return shown.map(([field, { old, new: now }]) =>
    sentence(`${fieldName(field)}: from ${valueText(field, old)} to ${valueText(field, now)}.`),
  );
}

/** @type {(event: Happening) => Step | null} */
function amendment(event) {
  const { type, changes, cause, data } = event;
  const [isCancelled, ruling] = [changes?.cancelled?.new, changes?.ruling?.new];
  if (changes?.settlements) return null;
  if (changes?.payout) {
    const { old, new: now } = changes.payout;
    const what = now ? " reserved for payout " : " freed from payout ";
    return {
      picture: "lock",
      name: ["Refund ", h("bdi", {}, data.id), what, record("payouts", (now ?? old).id), by(event)],
    };
  }
  if (changes?.requested_address && !changes.destination) {
    const { old, new: now } = changes.requested_address;
    const what = !now
      ? "Request for a new address closed"
      : now.approved_by
        ? "First approval of a new address"
        : "New address asked for, with no signature";
    return {
      picture: "person",
      name: what + by(event),
      aside: address((now ?? old).address),
      lines: [!now?.approved_by && quoted(now?.note)],
    };
  }
  const verb =
    changes?.undone?.old && !data.cancelled && Object.keys(changes).length > 2
      ? "recorded anew"
      : isCancelled !== undefined
        ? isCancelled
          ? "cancelled"
          : "restored"
        : (ruling?.outcome ?? "changed");
  return {
    picture: "note",
    name: [type === "order.amended" ? "Order" : ["Refund ", h("bdi", {}, data.id)], ` ${verb}${by(event)}`],
    lines: [cause === "import.undone" && "Its import was undone.", ...changedFields(event)],
  };
}

/** @type {(event: Happening) => Step | null} */
function alertStep(event) {
  const { type, cause, data } = event;
  const aside = h("a", { href: href("alerts", data.id) }, title(data.kind));
  /** @type {(picture: Step["picture"], what: string, ...lines: Child[]) => Step} */
  const step = (picture, what, ...lines) => ({ picture, name: what + by(event), aside, lines });
  switch (type) {
    case "alert.opened":
      if (cause === "alert.reopened") return null;
      return {
        picture: "alert",
        tone: toneOf(data.severity),
        name: ["Alert: ", aside],
        aside: badge(data.severity),
        lines: [sentence(data.message)],
      };
    case "alert.updated":
      return {
        picture: "alert",
        name: `Now ${data.severity}${data.amount ? `, for ${grouped(data.amount)}` : ""}`,
        aside,
      };
    case "alert.resolved": {
      if (data.resolved.who) return { ...step("check", "Resolved"), tone: "good" };
      const ended = `Resolved after ${CAUSES.get(cause ?? "") ?? "a change"}${by(event)}`;
      return {
        picture: "check",
        tone: "good",
        name: cause || by(event) ? ended : "Resolved by what the chain shows",
        aside,
      };
    }
    case "alert.assigned":
      return step("person", data.owner ? `Assigned to ${data.owner}` : "Unassigned");
    case "alert.snoozed":
      return step("clock", data.snoozed_until ? `Snoozed until ${minute(data.snoozed_until)}` : "Woken");
    case "alert.noted":
      return step("note", "Note", quoted(data.notes.at(-1).text));
    default:
      return step("check", title(type.slice("alert.".length)));
  }
}

/** @type {(event: Happening) => Step | null} */
function plainStep(event) {
  const { type, data } = event;
  /** @type {(picture: Step["picture"], what: string, aside?: Child, ...lines: Child[]) => Step} */
  const step = (picture, what, aside, ...lines) => ({ picture, name: what + by(event), aside, lines });
  if (type.startsWith("alert.")) return alertStep(event);
  switch (type) {
    case "order.amended":
    case "refund.amended":
      return amendment(event);
    case "order.changed":
    case "refund.changed":
    case "order.status_changed":
    case "refund.status_changed":
      return {
        picture: "check",
        name: `${title(type.split(".")[0] ?? "")} is now ${title(data.status).toLowerCase()}`,
      };
    case "refund.settled":
      return step(
        "refunds",
        `Paid by ${data.channel}, as recorded`,
        money(data.amount),
        `Reference ${data.reference}, accepted by ${data.accepted_by}.`,
      );
    case "refund.reserved":
      return step("lock", "Held for sending", money(data.amount), `Until ${minute(data.reserved_until)}.`);
    case "refund.released":
      return step("lock", "No longer held for sending", money(data.amount));
    case "payout.created":
    case "payout.cancelled":
    case "payout.changed": {
      const what = type === "payout.changed" ? `Payout is now ${title(data.status).toLowerCase()}` : title(type);
      return step("payouts", what, money(data.amount, data.asset), record("payouts", data.id));
    }
    case "link.created":
      return step("person", "Link made for the payer", null, `It works until ${minute(data.expires_at)}.`);
    case "decision.recorded":
      return step("person", DECISIONS.get(data.action) ?? title(data.action), [
        data.refund_id ? record("refunds", data.refund_id) : record("orders", data.order_id),
        h("a", { href: href("transfers", data.transfer_id) }, "Transfer"),
      ]);
    case "write_off.recorded":
      return step(
        "books",
        `${title(data.what)} written off`,
        money(data.amount, data.asset),
        `The approver named is ${data.approver}.`,
      );
    case "write_off.undone":
      return step("books", "Write-off undone", money(data.amount, data.asset));
    case "classification.recorded":
      return step("note", `Classified as ${title(data.class).toLowerCase()}`);
    case "wallet.recorded": {
      const first = ["label", "role", "status", "effective_at", "successor"].filter((field) => data[field] !== null);
      const stated = first.map((field) => `${fieldName(field)}: ${valueText(field, data[field])}.`).join(" ");
      return event.changes
        ? step("wallets", "Wallet changed", null, ...changedFields(event))
        : step("wallets", "Wallet recorded", null, sentence(stated));
    }
    case "address.named":
    case "address.approved":
    case "address.proved": {
      const done = type === "address.proved" ? "signed for by the payer, and sent in" : type.slice("address.".length);
      return step("person", `${fieldName(data.purpose)} ${done}`, address(data.address));
    }
    case "import.recorded":
    case "import.undone":
      return step(
        "import",
        type === "import.undone" ? "Import undone" : "Imported",
        `${counted(data.records, "record")} of ${data.kind}`,
        data.file && h("bdi", {}, data.file),
      );
    default:
      return step("note", title(type), data.amount && money(data.amount, data.asset));
  }
}

/** Null for an event that another step tells. @type {(event: Happening) => (Step & {at: string}) | null} */
export function eventStep(event) {
  const step = plainStep(event);
  const isSaidAlready = event.cause && event.cause !== "import.undone";
  const why = isSaidAlready ? null : event.actor === null ? signed(event).why : event.why;
  return step && { ...step, at: event.timestamp, lines: [...(step.lines ?? []), quoted(why)] };
}

/** @param {Happening[]} events */
export const eventSteps = (events) => events.map(eventStep).filter((step) => step !== null);
