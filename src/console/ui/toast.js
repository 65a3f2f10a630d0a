// A line that says what was just done, and may offer to undo it.

import { explain } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { refresh } from "../lib/route.js";

export const toasts = h("div", { class: "toasts", role: "status" });

/** @type {(text: string, options?: {undo?: () => Promise<unknown>, isError?: boolean}) => void} */
export function toast(text, { undo, isError } = {}) {
  const onclick = () => undo && attempt(undo, "Undone");
  const line = h(
    "div",
    isError ? "toast failed" : "toast",
    text,
    undo && h("button", { type: "button", onclick }, "Undo"),
  );
  toasts.replaceChildren(line);
  setTimeout(() => line.remove(), undo || isError ? 12_000 : 4000);
}

/**
 * Makes a change that needs no form, and says how it went. With no `done`, it says what the change gives, if anything.
 * @type {(change: () => Promise<unknown>, done: string | null, undo?: () => Promise<unknown>) => Promise<void>}
 */
export async function attempt(change, done, undo) {
  try {
    const given = await change();
    const words = done ?? given;
    if (typeof words === "string") toast(words, { undo });
  } catch (error) {
    toast(explain(error), { isError: true });
  }
  refresh();
}
