// Which page a route names.

import { Problem } from "../lib/api.js";
import { alertPage } from "./alert.js";
import { auditPage } from "./audit.js";
import { booksPage } from "./books.js";
import { customerPage } from "./customer.js";
import { customersPage } from "./customers.js";
import { deliveriesPage } from "./deliveries.js";
import { importPage } from "./import.js";
import { ordersPage, refundsPage, transfersPage } from "./lists.js";
import { nodesPage } from "./nodes.js";
import { orderPage, refundPage } from "./order.js";
import { payoutPage, payoutsPage } from "./payouts.js";
import { queuePage } from "./queue.js";
import { searchPage } from "./search.js";
import { todayPage } from "./today.js";
import { transferPage } from "./transfer.js";
import { unexplainedPage } from "./unexplained.js";
import { walletPage } from "./wallet.js";
import { walletsPage } from "./wallets.js";

/** @typedef {(route: import("../lib/route.js").Route) => Promise<HTMLElement>} Page */

/** Each section's own page, and that of one thing in it. @type {Map<string, Page[]>} */
const PAGES = new Map([
  ["today", [todayPage]],
  ["queue", [queuePage]],
  ["alerts", [queuePage, alertPage]],
  ["unexplained", [unexplainedPage]],
  ["payouts", [payoutsPage, payoutPage]],
  ["customers", [customersPage, customerPage]],
  ["orders", [ordersPage, orderPage]],
  ["refunds", [refundsPage, refundPage]],
  ["transfers", [transfersPage, transferPage]],
  ["wallets", [walletsPage, walletPage]],
  ["search", [searchPage]],
  ["books", [booksPage, booksPage]],
  ["import", [importPage]],
  ["audit", [auditPage]],
  ["deliveries", [deliveriesPage]],
  ["nodes", [nodesPage]],
]);

const missing = () => Promise.reject(new Problem(404, { detail: "The console has no such page." }));

/** @type {(route: import("../lib/route.js").Route) => Page} */
export const pageFor = ({ section, id }) => PAGES.get(section)?.[id ? 1 : 0] ?? missing;
