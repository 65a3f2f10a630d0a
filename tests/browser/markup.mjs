// The same markup is an order's id, a refund's id and reason, a wallet's label and customer, an owner, a name and a note.

import assert from "node:assert/strict";
import { first, heading, inBrowser, press, submit, visit } from "./support.mjs";

await inBrowser(async (page) => {
  const alert = await first("alerts?kind=refund_missing");
  const markup = alert.order_id;
  assert.match(markup, /^<img/);
  await visit(page, `alerts/${alert.id}`);
  await press(page, "Note");
  await submit(page, "Add note", { Note: `note ${markup}` });
  await press(page, "Assign");
  await submit(page, "Assign");

  await page.getByRole("link", { name: "See the order’s timeline" }).click();
  await heading(page, markup);
  assert.equal(await page.locator("blockquote").last().innerText(), `note ${markup}`);

  const encoded = encodeURIComponent(markup);
  const lists = [
    "today",
    "queue",
    "queue?view=open",
    "customers",
    `customers/${encoded}`,
    "orders",
    "refunds",
    "transfers",
    "wallets?view=recorded",
    `search?q=${encoded}`,
  ];
  for (const place of [
    ...lists,
    `alerts/${alert.id}`,
    `orders/${encoded}`,
    `refunds/${encoded}`,
    `wallets/${alert.counterparty}`,
  ]) {
    await visit(page, place);
    assert.ok((await page.locator("main").textContent()).includes(markup), place);
    assert.equal(await page.locator("main img").count(), 0, place);
  }
});
