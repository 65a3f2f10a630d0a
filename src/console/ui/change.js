// Changes to the books. Each is previewed, and holds only while what the person saw still does.

import { previewOf, sendIfUnchanged, Stale } from "../lib/seen.js";
import { myName, openForm, paragraph, signature } from "./dialog.js";
import { effectView } from "./effect.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Request, Seen } from "../lib/seen.js" */
/** @import { Form, Values } from "./dialog.js" */

/**
 * @typedef {object} Change
 * @property {Seen | (() => Seen | undefined)} [seen] A function gives it where the form itself names the thing.
 * @property {(values: Values, isPreview: boolean) => Request | null | Promise<Request | null>} request Null while too little is filled in.
 * @property {"required" | "optional" | "none"} [reason] An optional one is required once the change erases a loss.
 * @property {string} [reasonLabel]
 * @property {(values: Values) => Promise<Child>} [advice] Shown with the effect.
 * @property {(answer: any, values: Values) => string | void} done
 */

/** @param {Omit<Form, "submit" | "preview"> & Change} form */
export function openChange({ seen, request, reason = "required", reasonLabel = "Reason", advice, done, ...form }) {
  const why =
    reason !== "none" &&
    paragraph(reason === "required" ? reasonLabel : `${reasonLabel} (optional)`, "why", reason === "required");
  /** The newer state that a refusal has shown, and the one that it replaces. @type {[Seen | undefined, Seen] | undefined} */
  let shown;
  const current = () => (typeof seen === "function" ? seen() : seen);

  /** @param {Values} values */
  async function preview(values) {
    const asked = await request({ ...values, who: myName() }, true);
    if (!asked) return null;
    const [effect, advised] = await Promise.all([previewOf(asked), advice?.(values)]);
    const [name, box] = why ? [why.querySelector("span"), why.querySelector("textarea")] : [];
    if (name && box && reason === "optional") {
      box.required = effect.erases !== null;
      name.textContent = box.required ? reasonLabel : `${reasonLabel} (optional)`;
    }
    return [advised, effectView(effect)];
  }

  /** @param {Values} values */
  async function submit(values) {
    const [asked, first] = [await request(values, false), current()];
    if (!asked) throw new Error("Nothing has been changed in this form.");
    try {
      return done(await sendIfUnchanged(asked, shown && shown[0] === first ? shown[1] : first), values);
    } catch (error) {
      if (error instanceof Stale) shown = [first, error.now];
      throw error;
    }
  }

  openForm({ ...form, closing: [why, form.closing, signature()], preview, submit });
}
