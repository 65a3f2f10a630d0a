// What a person can do to one alert, or to many.

import { sendIfUnchanged, seenAlerts } from "../lib/seen.js";
import { HOUR } from "../lib/time.js";
import { counted } from "../lib/words.js";
import { openChange } from "../ui/change.js";
import { field, menu, myName, paragraph } from "../ui/dialog.js";
import { button } from "../ui/layout.js";
import { isSnoozed } from "../ui/records.js";
import { attempt } from "../ui/toast.js";

/** @import { Alert } from "../types.js" */

/** @type {[string, string][]} */
const SNOOZE_HOURS = [
  ["1", "An hour"],
  ["4", "Four hours"],
  ["24", "A day"],
  ["72", "Three days"],
  ["168", "A week"],
  ["720", "30 days"],
];

/** @type {(alerts: Alert[], whenDone?: () => void) => HTMLElement[]} */
export function alertButtons(alerts, whenDone) {
  const them = alerts.length === 1 ? "alert" : counted(alerts.length, "alert");
  const seen = seenAlerts(alerts);
  /** @type {(action: string, fields: object) => import("../lib/seen.js").Request} */
  const asking = (action, fields) => ({
    path: "alerts/bulk",
    body: { ids: alerts.map(({ id }) => id), action, who: myName(), ...fields },
  });
  /** @type {(action: string, fields: object, done: string) => Promise<void>} */
  const act = (action, fields, done) =>
    attempt(() => sendIfUnchanged(asking(action, fields), seen).then(whenDone), done);
  /** @param {string} words */
  function finish(words) {
    whenDone?.();
    return words;
  }

  const assign = () =>
    openChange({
      title: `Assign ${them}`,
      fields: field("Owner", "owner", { value: myName() }, "Leave it empty for nobody."),
      verb: "Assign",
      reason: "none",
      seen,
      request: ({ owner }, isPreview) => (isPreview ? null : asking("assign", { owner })),
      done: (_, { owner }) => finish(owner ? `Assigned to ${owner}` : "Unassigned"),
    });
  const note = () =>
    openChange({
      title: "Add a note",
      fields: paragraph("Note", "text"),
      verb: "Add note",
      reason: "none",
      seen,
      request: ({ text }, isPreview) => (isPreview ? null : asking("note", { text })),
      done: () => finish("Note added"),
    });
  const snooze = () =>
    openChange({
      title: `Snooze ${them}`,
      lead: "A snoozed alert leaves the queue, and comes back early if its amount or severity grows.",
      fields: menu("For", "hours", SNOOZE_HOURS, "24"),
      verb: "Snooze",
      reason: "optional",
      seen,
      request: ({ hours, why }) => asking("snooze", { until: new Date(Date.now() + Number(hours) * HOUR), why }),
      done: () => finish("Snoozed"),
    });
  /** @type {(verb: string, done: string, lead: string) => () => void} */
  const turn = (verb, done, lead) => () =>
    openChange({
      title: `${verb} ${them}`,
      lead,
      fields: null,
      verb,
      seen,
      request: ({ why }) => asking(verb.toLowerCase(), { why }),
      done: () => finish(done),
    });
  const resolve = turn(
    "Resolve",
    "Resolved",
    "This moves no money and changes no status. A resolved alert opens again if its amount or severity grows.",
  );
  const reopen = turn("Reopen", "Reopened", "It goes back in the queue, and its channels are told again.");

  if (alerts.every(({ state }) => state !== "open"))
    return [
      button("Note", note, { picture: "note" }),
      ...(alerts.every(({ resolved }) => resolved?.who) ? [button("Reopen", reopen)] : []),
    ];
  return [
    button("Assign", assign, { picture: "person" }),
    button("Note", note, { picture: "note" }),
    alerts.every(isSnoozed)
      ? button("Wake", () => act("snooze", { until: null }, "Back in the queue"), { picture: "clock" })
      : button("Snooze", snooze, { picture: "clock" }),
    ...(alerts.every(({ acknowledged }) => acknowledged)
      ? []
      : [button("Acknowledge", () => act("ack", {}, "Acknowledged"))]),
    // Such an alert ends with a decision about its transfer.
    ...(alerts.every(({ kind }) => kind === "ambiguous_match")
      ? []
      : [button("Resolve", resolve, { kind: "primary", picture: "check" })]),
  ];
}
