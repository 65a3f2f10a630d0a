// What the scripts share. tests/e2e/console/browser.rs starts each with a daemon of its own.

import assert from "node:assert/strict";
import { createRequire } from "node:module";

export const tools = createRequire(new URL("../tools/", import.meta.url));
const { CHROMIUM, CONSOLE_URL, KEY_OWNER } = process.env;

/** Runs a script in a page, and gives it a way to open another person's. Any error, breach of the policy, pop-up or request to another host fails it. */
export async function inBrowser(script) {
  const browser = await tools("playwright-core").chromium.launch({
    executablePath: CHROMIUM,
    args: ["--no-proxy-server"],
  });
  const [faults, pages] = [[], []];
  async function open() {
    const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, timezoneId: "Europe/Paris" });
    pages.push(page);
    page.setDefaultTimeout(60_000);
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("dialog", (dialog) => faults.push(`a pop-up: ${dialog.message()}`));
    page.on(
      "request",
      (request) => request.url().includes(CONSOLE_URL) || faults.push(`a request to ${request.url()}`),
    );
    // Chromium logs each 4xx, and the console expects some.
    page.on(
      "console",
      (line) => line.type() === "error" && !/status of 4\d\d/.test(line.text()) && faults.push(line.text()),
    );
    await page.goto(CONSOLE_URL);
    if (KEY_OWNER) await signIn(page, KEY_OWNER);
    return page;
  }
  try {
    await script(await open(), open).catch(async (error) => {
      for (const page of pages.filter((one) => !one.isClosed()))
        console.error(faults, (await page.locator("body").innerText()).slice(-2000));
      throw error;
    });
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
  }
}

/** What on the page breaks a rule of accessibility, spills sideways or shows a slip of the code. It needs axe-core. */
export const blemishes = (page) =>
  page.evaluate(async () => {
    // A long table's later rows are like its first, and take most of the time.
    const { violations } = await window.axe.run(
      { exclude: "tbody tr:nth-child(n + 9)" },
      { runOnly: ["wcag2a", "wcag2aa"], resultTypes: ["violations"], preload: false },
    );
    const spills = [document.documentElement, ...document.querySelectorAll(".table, dialog")].filter(
      (box) => box.scrollWidth > box.clientWidth,
    );
    return [
      ...violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`),
      ...spills.map((box) => `${box.className || box.tagName} spills sideways`),
      ...(document.body.innerText.match(/Something went wrong|undefined|NaN|\[object|\bnull\b/g) ?? []),
    ];
  });

export async function signIn(page, key) {
  await page.getByLabel("Key", { exact: true }).fill(key);
  await press(page, "Sign in");
  await heading(page, "Today");
}

/** Goes to a page, and waits until it is drawn. */
export async function visit(page, place) {
  await page.locator("main .page").waitFor();
  await page.evaluate((hash) => {
    document.querySelector("main .page").dataset.left = "";
    if (location.hash === hash) dispatchEvent(new Event("refresh"));
    else location.hash = hash;
  }, `#/${place}`);
  await page.locator("main:not([aria-busy]) .page:not([data-left]):not(:has([aria-busy]))").waitFor();
}

export const heading = (page, name) => page.getByRole("heading", { level: 1, name }).waitFor();
export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();
export const see = (within, text) => within.getByText(text).first().waitFor();
export const row = (page, text) => page.locator("main tbody tr", { hasText: text });

/** News may redraw the row between aiming and clicking, and the click is then dropped. */
export async function tick(within) {
  const box = within.getByRole("checkbox");
  await box.check().catch(() => box.check());
}

/** Fills the open dialog's fields, by their labels. */
export async function fillIn(page, fields) {
  for (const [label, value] of Object.entries(fields)) await page.getByRole("dialog").getByLabel(label).fill(value);
}

export async function submit(page, verb, fields = {}) {
  await fillIn(page, fields);
  await press(page.getByRole("dialog"), verb);
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

/** Asks the daemon itself, so that a test does not take the page's word for what was stored. */
export async function api(
  path,
  body,
  method = "POST",
  key = process.env.KEY_ADMIN ?? process.env.KEY_OPERATOR ?? KEY_OWNER,
) {
  const request = { headers: { Authorization: `Bearer ${key}` }, ...(body && { method, body: JSON.stringify(body) }) };
  const response = await fetch(`${CONSOLE_URL}/v1/${path}`, request);
  assert.ok(response.ok, `${path}: ${await response.clone().text()}`);
  return response.json();
}

/** Checks the page as it is now, and with SETTLEWATCH_SCREENSHOTS keeps a picture of it. */
export async function isSound(page, name) {
  const folder = process.env.SETTLEWATCH_SCREENSHOTS;
  if (folder) await page.screenshot({ path: `${folder}/${name}.png`, fullPage: true });
  assert.deepEqual(await blemishes(page), [], name);
}

export const first = async (path) => (await api(path)).data[0];

export const [SHOP, ANN] = ["0x70997970C51812dc3A010C7d01b50e0d17dc79C8", "0x3C44CdDdB6a900fa2b585dd299e03d12FA4293BC"];
export const wallet = (digits) => `0x${digits.repeat(20)}`;

/** The test that runs the script reads this line, and makes the transfer. */
export const transfer = (from, to, amount) => console.log(`transfer ${JSON.stringify([from, to, amount])};`);

/** Waits until the daemon's answer passes a test, and gives it. */
export async function until(path, holds, body) {
  for (const deadline = Date.now() + 60_000; ; await new Promise((resume) => setTimeout(resume, 100))) {
    const answer = await api(path, body);
    if (holds(answer)) return answer;
    assert.ok(Date.now() < deadline, `${path} stays ${JSON.stringify(answer)}`);
  }
}

/** Records an order, and has it paid if `paid` is given. */
export async function sell(id, payer, amount, paid) {
  await api("orders", { id, payer, payee: SHOP, amount, created_at: new Date(Date.now() - 5000) });
  if (!paid) return;
  transfer(payer, SHOP, paid);
  await until(`orders/${id}`, (order) => order.paid === paid);
}

/** Submits a form that must be refused with these words, and stay open. */
export async function refused(page, verb, words, fields = {}) {
  await fillIn(page, fields);
  await press(page.getByRole("dialog"), verb);
  await see(page.getByRole("dialog").getByRole("alert"), words);
}

export async function dismiss(page) {
  await page.keyboard.press("Escape");
  await page.getByRole("dialog").waitFor({ state: "detached" });
}
