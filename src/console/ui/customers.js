// How customers, sellers and agents are shown, and the period that their figures are for.

import { h } from "../lib/dom.js";
import { current, go, href, varied } from "../lib/route.js";
import { figure } from "../lib/words.js";
import { tiles } from "./layout.js";
import { table } from "./table.js";
import { ago, money, shortened } from "./values.js";

/** @import { Query } from "../lib/api.js" */
/** @import { Customer, Sums } from "../types.js" */

/** @param {string} id */
export const isAddress = (id) => /^0x[\da-f]{40}$/i.test(id);

/** @param {{id: string, label?: string | null}} customer */
export const nameOf = ({ id, label }) => label ?? (isAddress(id) ? shortened(id) : id === "unknown" ? "Not known" : id);

/** @type {(id: string, scope?: Query) => string} */
export const customerHref = (id, scope) => href(scope?.by === "wallet" ? "wallets" : "customers", id, scope);

/** @type {(customer: {id: string, label?: string | null}, scope?: Query) => HTMLElement} */
export const customerLink = (customer, scope) =>
  h(
    "a",
    { class: !customer.label && isAddress(customer.id) ? "address" : "name", href: customerHref(customer.id, scope) },
    h("bdi", !customer.label && isAddress(customer.id) ? "hex" : {}, nameOf(customer)),
  );

/** @type {(customers: Customer[], scope?: Query, heading?: string) => HTMLElement} */
export const customerTable = (customers, scope, heading = "Customer") =>
  table(
    [
      [heading, (one) => customerLink(one, scope), "main wraps"],
      ["Last paid", (one) => ago(one.last_paid_at), "named"],
      ["Payments", (one) => figure(one.payments), "number extra"],
      ["Refunded", (one) => money(one.refunded), "number"],
      ["Owed", (one) => money(one.owed), "number"],
      ["Lost", (one) => money(one.lost), "number"],
      ["Paid", (one) => money(one.paid, one.asset), "figure"],
    ],
    customers,
    (one) => customerHref(one.id, scope),
  );

/** For beside other things. @type {(customers: Customer[], scope?: Query) => HTMLElement} */
export const shortCustomerTable = (customers, scope) =>
  table(
    [
      ["Name", (one) => customerLink(one, scope), "main wraps"],
      ["Payments", (one) => figure(one.payments), "number"],
      ["Paid", (one) => money(one.paid, one.asset), "figure"],
    ],
    customers,
    (one) => customerHref(one.id, scope),
  );

/** @type {(sums: Sums, asset: string, isBuyer: boolean) => HTMLElement} */
export const sumTiles = ({ paid, refunded, owed, lost }, asset, isBuyer) =>
  tiles([
    { name: "Paid", value: money(paid, asset), note: "In the period" },
    { name: "Refunded", value: money(refunded, asset), note: "In the period" },
    { name: isBuyer ? "Owed to us" : "Owed back", value: money(owed, asset), note: "At the period’s end" },
    { name: "Lost", value: money(lost, asset), note: "In the period, even if written off" },
  ]);

export function periodFields() {
  /** @type {(text: string, name: string) => HTMLElement} */
  const date = (text, name) => {
    const input = h("input", { type: "date", value: current().query[name] });
    // A year that is still being typed is a date too.
    input.onchange = () => (input.value === "" || input.value >= "1970") && go(varied({ [name]: input.value }));
    return h("label", "row muted", text, input);
  };
  return [date("From", "since"), date("To", "until")];
}
