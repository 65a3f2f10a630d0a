// Opens every page and form, wide and narrow, light and dark. None may fail, spill sideways or break a rule of
// accessibility. SETTLEWATCH_SCREENSHOTS names a folder for a picture of each.

import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { api, blemishes, dismiss, fillIn, first, inBrowser, press, refused, signIn, tools, visit } from "./support.mjs";

const { KEY_ADMIN, SETTLEWATCH_SCREENSHOTS: folder } = process.env;
const LOOKS = [
  [1440, 900, "light"],
  [390, 844, "dark"],
  ...(folder
    ? [
        [1440, 900, "dark"],
        [390, 844, "light"],
      ]
    : []),
];
const faults = [];

async function inspect(page, name) {
  for (const [width, height, colorScheme] of LOOKS) {
    const view = `${name}-${width}-${colorScheme}`;
    await page.setViewportSize({ width, height });
    await page.emulateMedia({ colorScheme });
    const fullPage = (await page.getByRole("dialog").count()) === 0;
    if (folder) await page.screenshot({ path: `${folder}/${KEY_ADMIN ? "full" : "empty"}-${view}.png`, fullPage });
    const found = await blemishes(page);
    faults.push(...found.map((fault) => `${view}: ${fault}`));
  }
  await page.setViewportSize({ width: 1440, height: 900 });
}

async function inspectForm(page, opener, name, fields) {
  await press(page, opener);
  if (fields) await fillIn(page, fields);
  await page.locator("dialog .effect").waitFor();
  await inspect(page, name);
  await page.keyboard.press("Escape");
}

async function tourOfRecords(page) {
  const [stranded, ambiguous] = [
    await first("alerts?kind=refund_stale_wallet"),
    await first("alerts?kind=ambiguous_match"),
  ];
  const settled = await first("refunds?status=settled");
  await visit(page, "queue?view=open");
  await page.locator("tbody input").first().check();
  await inspect(page, "queue-selection");
  await visit(page, `alerts/${stranded.id}`);
  await inspect(page, "alert");
  await inspectForm(page, "Write off the loss", "form-write-off");
  await visit(page, `orders/${stranded.order_id}`);
  await inspect(page, "order");
  await inspectForm(page, "Correct this order", "form-correct", { Amount: "245" });
  await inspectForm(page, "Refund this order", "form-refund", { Amount: "10", Destination: stranded.counterparty });
  await visit(page, `wallets/${stranded.counterparty}`);
  await inspect(page, "wallet");
  await inspectForm(page, "Declare active", "form-declare-active");
  await visit(page, `wallets/${settled.owed_to}`);
  await inspectForm(page, "Rotate", "form-rotate", { "Stale from": "2020-01-01T00:00" });
  await visit(page, `transfers/${ambiguous.transfer_id}`);
  await inspect(page, "transfer");
  await visit(page, "search?q=2450");
  await inspect(page, "search");
  await visit(page, "import");
  await page
    .getByLabel("A file of orders")
    .setInputFiles(fileURLToPath(new URL("../../examples/files/orders.csv", import.meta.url)));
  await page.locator("main .notice").waitFor();
  await inspect(page, "import-preview");
  await page.getByRole("button", { name: /^Import \d/ }).click();
  await page.getByRole("button", { name: "Undo" }).waitFor();
  await inspect(page, "import-done");
  await inspectForm(page, "Undo", "form-undo-import");
}

async function tourOfCorrections(page) {
  const { id, order_id, approved_at } = await first("refunds");
  const month = approved_at.slice(0, 7);
  await api(`months/${month}/close`, { allow_untied: true, skip_earlier: true });
  await visit(page, `orders/${order_id}`);
  await press(page, "Correct this refund");
  await api(`refunds/${id}`, { amount: "1.25", who: "Sam", why: "The customer kept half." }, "PATCH");
  await refused(page, "Correct it", "Nothing was done", { Amount: "2", Reason: "A slip." });
  await inspect(page, "form-stale");
  await dismiss(page);
  await visit(page, `orders/${order_id}`);
  await inspect(page, "order-corrected");
  await visit(page, `books/${new Date(Date.parse(`${month}-01`) + 32 * 86_400_000).toISOString().slice(0, 7)}`);
  await inspect(page, "books-adjusted");
  await press(page, "Journal");
  await page.getByLabel("Layout").selectOption("xero");
  await page.getByText("account codes").waitFor();
  await inspect(page, "form-journal");
  await dismiss(page);
}

await inBrowser(async (page) => {
  await page.addInitScript(tools("axe-core").source);
  await page.reload();
  if (KEY_ADMIN) {
    await page.locator(".sign-in").waitFor();
    await inspect(page, "sign-in");
    await signIn(page, KEY_ADMIN);
  }
  await page.locator(".menu").waitFor();
  const sections = await page.locator(".menu a").evaluateAll((links) => links.map((link) => link.dataset.section));
  for (const place of [
    ...sections,
    "wallets?view=recorded",
    "wallets?view=old",
    "deliveries?state=delivered",
    "nodes",
    "search?q=nothing",
    "orders/nothing",
  ]) {
    await visit(page, place);
    await inspect(page, place.replace(/\W/g, "-"));
  }
  if (KEY_ADMIN) await tourOfRecords(page);
  if (KEY_ADMIN) await tourOfCorrections(page);
  assert.deepEqual(faults, []);
});
