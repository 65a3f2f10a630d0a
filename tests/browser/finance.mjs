// The steps of docs/guide-finance.md, on the demo. Its pictures are those that SETTLEWATCH_SCREENSHOTS keeps.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import {
  api,
  blemishes,
  dismiss,
  heading,
  inBrowser,
  press,
  row,
  see,
  submit,
  tools,
  until,
  visit,
} from "./support.mjs";

const { MONTH, SETTLEWATCH_SCREENSHOTS: folder } = process.env;

const open = (page, name) => page.locator(".menu").getByRole("link", { name }).click();

async function picture(page, name) {
  await page.mouse.move(0, 0);
  if (folder) {
    await page.locator(".toast").last().waitFor({ state: "detached" });
    await page.screenshot({ path: `${folder}/${name}.png` });
  }
  assert.deepEqual(await blemishes(page), [], name);
}

async function download(page) {
  const [file] = await Promise.all([page.waitForEvent("download"), submit(page, "Download")]);
  return readFile(await file.path(), "utf8");
}

await inBrowser(async (page) => {
  await page.addInitScript(tools("axe-core").source);
  await page.reload();
  await see(page, "Top customers");
  await picture(page, "today");

  await page.getByRole("link", { name: "Refund to a stale wallet" }).first().click();
  await heading(page, "Refund to a stale wallet");
  await see(page, "400.00");
  await picture(page, "alert");
  await press(page, "Write off the loss");
  await submit(page, "Write off", { Reason: "The old key is gone.", Approver: "Controller", "Your name": "Clerk" });

  const stillOwed = await until("alerts?kind=refund_missing&refund_id=R-204", ({ data }) => data.length > 0);
  await visit(page, `alerts/${stillOwed.data[0].id}`);
  await see(page, "is still owed, because what was sent for it was lost");
  await press(page, "Ask the payer");
  await press(page, "Make a link");
  await see(page, "cannot be shown again");
  await dismiss(page);

  await open(page, "Payouts");
  await press(page, "New payout");
  await submit(page, "Review");
  await see(page, "Held back");
  await press(page, "Make the payout");
  await press(page, "Download the file");
  assert.ok(JSON.parse(await download(page)).transactions.length > 0);

  await open(page, "Unexplained");
  await press(row(page, "1,500.00"), "Classify");
  await submit(page, "Classify");

  await open(page, "Customers");
  await heading(page, "Customers");
  await page.getByLabel("Order").selectOption("Most lost");
  await see(page.locator("tbody tr").first(), "Kestrel Research");
  await page.locator("main:not([aria-busy])").waitFor();
  await picture(page, "customers");
  await page.getByRole("link", { name: "Kestrel Research" }).click();
  await see(page, "and 2 wallets");
  await picture(page, "customer");

  await open(page, "Books");
  await heading(page, "Books for");
  while (!page.url().endsWith(MONTH)) {
    const shown = await page.getByRole("heading", { level: 1 }).innerText();
    await page.getByRole("link", { name: "The month before" }).click();
    await page.getByRole("heading", { level: 1, name: shown }).waitFor({ state: "detached" });
  }
  await see(page, "Tied to the chain, to the last unit");
  await picture(page, "books");
  await press(page, "Close the month");
  await submit(page, "Close for good");
  await press(page, "Journal");
  assert.match(await download(page), /Off-ramp/i);
  assert.equal((await api(`months/${MONTH}`)).closed.who, "Clerk");
});
