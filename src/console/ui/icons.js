// Line icons on a grid of 20.

import { svg } from "../lib/dom.js";

const RING = "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14Z";
const PATHS = {
  today: "M3.5 3.5h5v7h-5ZM11.5 3.5h5v4h-5ZM11.5 10.5h5v6h-5ZM3.5 13.5h5v3h-5Z",
  queue: "M3 11l2-7h10l2 7v5H3ZM3 11h4l1 2h4l1-2h4",
  unexplained: `${RING}M8 8a2 2 0 1 1 3 1.7c-.7.4-1 .8-1 1.5M10 13.8v.1`,
  orders: "M5 3h10v14l-2.5-1.5L10 17l-2.5-1.5L5 17ZM8 7h4M8 10.5h4",
  customers:
    "M7.5 4a2.7 2.7 0 1 0 0 5.4 2.7 2.7 0 0 0 0-5.4ZM2.5 16c.4-2.7 2.4-3.8 5-3.8s4.6 1.1 5 3.8M13 4.3a2.7 2.7 0 0 1 0 4.8M15 12.6c1.4.6 2.2 1.7 2.5 3.4",
  refunds: "M7 4 3.5 7.5 7 11M3.5 7.5H12a4.2 4.2 0 0 1 0 8.4H8",
  payouts: "M3 6h10M3 10h10M3 14h6M13 14h4.5M15 11.5l2.5 2.5-2.5 2.5",
  transfers: "M3.5 7h13l-3-3M16.5 13h-13l3 3",
  wallets: "M15 6.5V4H5a2 2 0 0 0-2 2v8a2 2 0 0 0 2 2h12V7H4M13.5 11.5h.1",
  books: "M10 5.5C8.5 4 5.5 4 3 4v11c2.5 0 5.5 0 7 1.5 1.5-1.5 4.5-1.5 7-1.5V4c-2.5 0-5.5 0-7 1.5Zv11",
  import: "M10 13V3.5M6.5 7 10 3.5 13.5 7M3.5 13v3.5h13V13",
  audit: "M4 4.5h.1M4 10h.1M4 15.5h.1M8 4.5h8.5M8 10h8.5M8 15.5h8.5",
  download: "M10 3.5V13M6.5 9.5 10 13l3.5-3.5M3.5 13v3.5h13V13",
  deliveries: "M17 3 3 8.5l5.5 3 3 5.5ZM8.5 11.5 17 3",
  nodes: "M3.5 4h13v5h-13ZM3.5 11h13v5h-13ZM6.5 6.5h.1M6.5 13.5h.1",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11ZM13 13l4 4",
  alert: "M10 3.5 17.5 16h-15ZM10 8.5v3M10 13.8v.1",
  info: `${RING}M10 9.5v4M10 6.5v.1`,
  check: "M4.5 10.5 8 14l7.5-8",
  close: "M5 5l10 10M15 5 5 15",
  plus: "M10 4.5v11M4.5 10h11",
  in: "M10 4v12M5.5 11.5 10 16l4.5-4.5",
  next: "M8 5l5 5-5 5",
  back: "M12 5l-5 5 5 5",
  outside: "M7 13l7-7M8 6h6v6",
  copy: "M7.5 7.5h9v9h-9ZM12.5 4.5v-1h-9v9h1",
  clock: `${RING}M10 6.5V10l2.5 1.5`,
  person: "M10 3.5a3 3 0 1 0 0 6 3 3 0 0 0 0-6ZM4 16.5c.5-3 3-4 6-4s5.5 1 6 4",
  note: "M4 16l.7-3.3 9-9 2.6 2.6-9 9Z",
  lock: "M5 9h10v7.5H5ZM7 9V6.5a3 3 0 0 1 6 0V9",
  menu: "M3.5 5.5h13M3.5 10h13M3.5 14.5h13",
  theme: `${RING}M10 3v14M10 7l4-2.5M10 11l6.3-4M10 15l6.8-4.3`,
  keys: "M2.5 5.5h15v9h-15ZM6 8.5h.1M10 8.5h.1M14 8.5h.1M7 11.7h6",
  leave: "M8 3.5H4v13h4M8.5 10H17M14 7l3 3-3 3",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
