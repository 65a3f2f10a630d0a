// Trades a key for a session. The key itself is kept nowhere in the browser.

import { explain, request } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { field } from "../ui/dialog.js";
import { notice } from "../ui/layout.js";
import { brand } from "./frame.js";

/** Uses the link that a start prints, if the page was opened by it. Returns whether that link has failed. */
export async function followLink() {
  const code = /^#sign-in=([0-9a-f]+)$/.exec(location.hash)?.[1];
  if (!code) return false;
  history.replaceState(null, "", location.pathname);
  const signedIn = request("POST", "session", undefined, { Authorization: `Bearer ${code}` });
  return signedIn.then(
    () => false,
    () => true,
  );
}

/** @param {boolean} hasLinkFailed */
export function drawSignIn(hasLinkFailed) {
  const fault = h("div", { role: "alert" });
  if (hasLinkFailed) fill(fault, notice("bad", "That link has been used, or has lapsed. Sign in with a key."));
  const form = h(
    "form",
    "card",
    h("h1", {}, "Sign in"),
    field("Key", "key", { type: "password", required: true, placeholder: "sw_…", autocomplete: "current-password" }),
    fault,
    h("button", "button primary", "Sign in"),
    h(
      "p",
      "muted",
      "The first key is in settlewatch.key, beside the database. Whoever runs settlewatch can make you one:",
      h("code", {}, "settlewatch keys create NAME --role operator"),
    ),
  );
  form.onsubmit = async (event) => {
    event.preventDefault();
    // A header can carry nothing else, and a pasted key often brings a space or a line end.
    const key = String(new FormData(form).get("key")).replace(/[^!-~]/g, "") || "none";
    try {
      await request("POST", "session", undefined, { Authorization: `Bearer ${key}` });
      location.reload();
    } catch (error) {
      fill(fault, notice("bad", explain(error)));
    }
  };
  document.title = "Sign in · settlewatch";
  document.body.replaceChildren(h("main", "sign-in", brand(), form));
  form.querySelector("input")?.focus();
}
