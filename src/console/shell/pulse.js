// Asks the daemon how it stands, shows that, and has the page drawn again when the books have changed.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { current } from "../lib/route.js";
import { secondsSince, span } from "../lib/time.js";
import { figure } from "../lib/words.js";
import { networkName } from "../ui/values.js";

/** @import { Alert, List, Status } from "../types.js" */

const EVERY_MS = 2000;
/** Ages and snoozes move with no event. */
const REDRAW_ANYWAY_MS = 60_000;
/** Counted from when the next poll is due. */
const BEHIND_AFTER_SECONDS = 120;
const MOST_COUNTED = 99;

export const chainState = h("div", "chain", h("strong", {}, "Connecting"));
export const queueCount = h("span", "badge");
/** On every page, since figures that have stopped moving look like any others. */
export const chainWarning = h("div", { class: "banner", role: "status" });

/** @param {Status} status */
const historyLeft = ({ backfill }) =>
  backfill?.remaining_seconds == null ? networkName() : `About ${span(backfill.remaining_seconds)} left`;

/** @type {(status: Status | null) => [tone: string, name: string, detail: string, warning?: string]} */
function describe(status) {
  if (!status)
    return ["bad", "Offline", "Trying again", "settlewatch does not answer. What you see may be out of date."];
  if (status.trouble)
    return ["warn", status.backfill ? "Reading history" : "Needs attention", historyLeft(status), status.trouble];
  if (!status.scanned_at)
    return ["warn", "No node yet", networkName(), "No node has answered yet, so nothing has been read from the chain."];
  const lag = secondsSince(status.scanned_at);
  const block = `Block ${figure(status.scanned_block ?? 0)}`;
  if (lag > status.poll_seconds + BEHIND_AFTER_SECONDS) {
    return [
      "warn",
      `${span(lag)} behind`,
      block,
      `The watcher is ${span(lag)} behind ${networkName()}. Newer transfers are not shown yet.`,
    ];
  }
  return status.caught_up
    ? ["good", `${networkName()} · ${span(lag)} behind`, block]
    : ["info", "Reading history", status.backfill ? historyLeft(status) : block];
}

/** @param {Status | null} status */
function show(status) {
  const [tone, name, detail, warning = ""] = describe(status);
  fill(chainState, h("strong", tone, name), h("div", "muted", detail));
  chainWarning.className = `banner ${tone}`;
  if (chainWarning.textContent !== warning) chainWarning.textContent = warning;
}

async function countQueue() {
  /** @type {List<Alert>} */
  const { data, next } = await get("alerts", { snoozed: false, limit: MOST_COUNTED });
  queueCount.textContent = data.length ? `${data.length}${next ? "+" : ""}` : "";
  queueCount.classList.toggle(
    "bad",
    data.some((alert) => alert.severity === "critical"),
  );
}

/** @param {() => Promise<boolean>} redraw Says whether it could. */
export async function startPulse(redraw) {
  let [drawnEvent, countedEvent, drawnAt] = [-1, -1, Date.now()];
  let wasBackfilling = false;
  addEventListener("refresh", () => countQueue().catch(() => show(null)));
  for (;;) {
    try {
      /** @type {Status} */
      const status = await get("status");
      show(status);
      // The figures of nodes, deliveries and a backfill move with no event.
      const moving = ["nodes", "deliveries", (status.backfill || wasBackfilling) && "today"];
      const isOld = Date.now() - drawnAt > REDRAW_ANYWAY_MS || moving.includes(current().section);
      wasBackfilling = Boolean(status.backfill);
      if (isOld || status.last_event !== countedEvent) await countQueue();
      countedEvent = status.last_event;
      if ((isOld || status.last_event !== drawnEvent) && (await redraw()))
        [drawnEvent, drawnAt] = [status.last_event, Date.now()];
    } catch {
      show(null);
      drawnEvent = -1;
    }
    await new Promise((resume) => setTimeout(resume, EVERY_MS));
    if (document.hidden)
      await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
  }
}
