// The link that a start prints, a wrong key, a viewer, and an operator.

import assert from "node:assert/strict";
import { first, heading, inBrowser, press, see, signIn, visit } from "./support.mjs";

await inBrowser(async (page) => {
  const { id } = await first("alerts?kind=refund_missing");
  const offered = async () => {
    await visit(page, `alerts/${id}`);
    return page.getByRole("button", { name: /Resolve|Write off|Add refund/ }).count();
  };
  const followLink = async () => {
    await page.goto("about:blank");
    await page.goto(process.env.SIGN_IN_LINK);
  };
  await followLink();
  await heading(page, "Today");
  assert.ok(!page.url().includes("sign-in="));
  await press(page, "Sign out");
  await heading(page, "Sign in");
  await followLink();
  await see(page, "That link has been used");

  await page.getByLabel("Key", { exact: true }).fill("sw_wrong");
  await press(page, "Sign in");
  await see(page, "That key is not known");

  await signIn(page, ` ${process.env.KEY_VIEWER} `);
  assert.equal(await offered(), 0);
  assert.deepEqual(await page.evaluate(() => [document.cookie, localStorage.length, sessionStorage.length]), [
    "",
    0,
    0,
  ]);
  await visit(page, "today");
  await press(page, "Sign out");

  await signIn(page, process.env.KEY_OPERATOR);
  assert.equal(await offered(), 3);
  await page.context().clearCookies();
  await heading(page, "Sign in");
});
