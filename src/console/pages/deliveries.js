// What has been sent to each channel, what waits, and what was refused.

import { get, may, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { counted, title } from "../lib/words.js";
import { openForm } from "../ui/dialog.js";
import { button, empty, notice, page, tabs } from "../ui/layout.js";
import { pager, table, twoLines } from "../ui/table.js";
import { attempt } from "../ui/toast.js";
import { ago, badge, when } from "../ui/values.js";
import { PAGE_SIZE } from "./lists.js";

/** @import { Delivery, List } from "../types.js" */

/** @param {Delivery} delivery */
function replay({ id, state, later, channel }) {
  const [verb, resend] = [state === "waiting" ? "Try now" : "Send again", () => send(`deliveries/${id}/replay`)];
  const ask = () =>
    openForm({
      title: `Send ${counted(later + 1, "delivery", "deliveries")} again`,
      lead: `${channel} will get this one, and then the ${counted(later, "later one")} about the same thing, so that old news does not have the last word.`,
      fields: null,
      verb,
      submit: () => resend().then(() => "They will be sent again"),
    });
  return button(verb, later > 0 && state !== "waiting" ? ask : () => attempt(resend, "It will be sent again"), {
    kind: "small",
  });
}

/** @param {Delivery} delivery */
function news({ type, alert_id, record_id, error, state }) {
  const [section, id] = record_id ? [`${type.split(".")[0]}s`, record_id] : ["alerts", alert_id];
  return twoLines(id ? h("a", { class: "name", href: href(section, id) }, title(type)) : title(type), [
    id && h("code", {}, id),
    state !== "delivered" && error,
  ]);
}

/** @param {Delivery[]} deliveries */
const deliveryTable = (deliveries) =>
  table(
    [
      ["News", news, "main"],
      ["Channel", (delivery) => h("bdi", {}, delivery.channel), "wraps"],
      ["State", (delivery) => badge(delivery.state)],
      ["Created", (delivery) => when(delivery.created_at)],
      [
        "Attempts",
        ({ attempts, next_attempt_at }) => [
          counted(attempts, "attempt"),
          next_attempt_at && [", next ", ago(next_attempt_at)],
        ],
        "muted",
      ],
      ["", (delivery) => may("operator") && replay(delivery), "end"],
    ],
    deliveries,
  );

/** @type {import("./index.js").Page} */
export async function deliveriesPage({ query: { state = "waiting", cursor } }) {
  /** @type {[List<Delivery>, List<Delivery>]} */
  const [{ data, next }, failed] = await Promise.all([
    get("deliveries", { ...(state === "failed" ? { failing: true } : { state }), cursor, limit: PAGE_SIZE }),
    get("deliveries", { failing: true, limit: 1 }),
  ]);
  const none = empty(
    "deliveries",
    state === "waiting"
      ? "Nothing is waiting to be sent"
      : `No delivery has ${state === "failed" ? "failed" : "been made"}`,
    "Alerts go to the channels in the config file: webhooks, Slack, email, PagerDuty and Alertmanager.",
  );
  return page(
    { title: "Deliveries", lead: "Each piece of news for each channel, oldest first." },
    state !== "failed" &&
      failed.data.length > 0 &&
      notice(
        "bad",
        h(
          "a",
          { class: "underlined", href: href("deliveries", null, { state: "failed" }) },
          "Some deliveries are failing",
        ),
      ),
    h(
      "div",
      "card",
      tabs("state", [
        ["", "Waiting"],
        ["failed", "Failed"],
        ["delivered", "Delivered"],
      ]),
      data.length ? deliveryTable(data) : none,
      pager(next),
    ),
  );
}
