// Forms in a modal dialog.

import { explain, Problem, session } from "../lib/api.js";
import { all, fill, h } from "../lib/dom.js";
import { recall, remember } from "../lib/preferences.js";
import { refresh } from "../lib/route.js";
import { Stale } from "../lib/seen.js";
import { move } from "./effect.js";
import { icon } from "./icons.js";
import { button, notice } from "./layout.js";
import { toast } from "./toast.js";

/** @import { Attributes, Child } from "../lib/dom.js" */
/** @typedef {Record<string, string | undefined>} Values What was filled in. An empty field is undefined. */

const PAUSE_IN_TYPING = 250;

/** @type {(title: string, ...content: Child[]) => HTMLDialogElement} */
export function dialog(title, ...content) {
  const box = h("dialog", { "aria-label": title });
  box.onclose = () => box.remove();
  const close = h(
    "button",
    { class: "tool", type: "button", "aria-label": "Close", onclick: () => box.close() },
    icon("close"),
  );
  document.body.append(fill(box, h("header", {}, h("h2", {}, title), close), ...content));
  box.showModal();
  all("input:not([readonly], [type=hidden]), textarea, select", box)[0]?.focus();
  return box;
}

/** @type {(text: string, control: HTMLElement, hint?: string) => HTMLElement} */
const labelled = (text, control, hint) =>
  h("div", "field", h("label", {}, h("span", {}, text), control), hint && h("small", {}, hint));

/** @type {(text: string, name: string, attributes?: Attributes, hint?: string) => HTMLElement} */
export const field = (text, name, attributes, hint) =>
  labelled(text, h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes }), hint);

/** @type {(text: string, name: string, required?: boolean) => HTMLElement} */
export const paragraph = (text, name, required = true) => labelled(text, h("textarea", { name, required, rows: 3 }));

/** @type {(text: string, name: string, choices: [string, string][], chosen?: string) => HTMLElement} */
export const menu = (text, name, choices, chosen) =>
  labelled(
    text,
    h(
      "select",
      { name },
      choices.map(([value, words]) => h("option", { value: value || true, selected: value === chosen }, words)),
    ),
  );

/** @type {(text: Child, name: string, required?: boolean) => HTMLElement} */
export const tick = (text, name, required) =>
  h("label", "tick", h("input", { type: "checkbox", name, required }), h("span", {}, text));

/** @param {...Child} fields */
export const pair = (...fields) => h("div", "pair", ...fields);

/** The name that goes on a decision: the key's, or with no key, what the person last typed. */
export const myName = () => session.name ?? (recall("name") || "console");

/** With no key, nothing else says who decided. */
export const signature = () =>
  session.name === null && field("Your name", "who", { required: true, value: recall("name") });

/**
 * @typedef {object} Form
 * @property {string} title
 * @property {Child} [lead]
 * @property {Child} fields
 * @property {string} verb
 * @property {Child} [closing] Fields that come after the preview, such as the reason.
 * @property {boolean} [isGrave] It is hard to take back.
 * @property {(values: Values) => Promise<Child>} [preview] Shown as the fields change. The form cannot be sent until it
 *   is. What has the class `first` stands above the fields.
 * @property {string[]} [previewOf] The fields that the preview reads.
 * @property {(values: Values) => Promise<string | void>} submit Gives the words that say it is done.
 */

/** @param {Form} form */
export function openForm({ title, lead, fields, closing, verb, isGrave, preview, previewOf, submit }) {
  const [inputs, above, outlook, fault] = [
    h("div", "stack", fields),
    h("div", { class: "outlook", "aria-live": "polite" }),
    h("div", { class: "outlook", "aria-live": "polite" }),
    h("div", { role: "alert" }),
  ];
  const confirm = h("button", isGrave ? "button danger" : "button primary", verb);
  const body = h(
    "div",
    "dialog-body",
    lead && h("p", "lead", lead),
    above,
    inputs,
    outlook,
    h("div", "stack", closing),
    fault,
  );
  const form = h(
    "form",
    {},
    body,
    h(
      "footer",
      {},
      button("Cancel", () => box.close()),
      confirm,
    ),
  );
  const box = dialog(title, form);

  /** @returns {Values} */
  const values = () =>
    Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim() || undefined]));
  let [edits, timer] = [0, 0];

  /** @param {unknown} error */
  const culprit = (error) =>
    all("[name]", form).find((input) => error instanceof Problem && input.getAttribute("name") === error.body.field);
  /** @param {unknown} error */
  const inWords = (error) =>
    explain(error, culprit(error)?.closest("label")?.querySelector("span")?.textContent?.replace(" (optional)", ""));

  /** A field that is half typed is no cause for alarm. @param {unknown} error */
  const unchecked = (error) =>
    error instanceof Problem && [400, 404, 422].includes(error.status)
      ? h("p", "muted", inWords(error))
      : notice(
          "warn",
          error instanceof Problem && error.status < 500 && error.status > 0
            ? "This would be refused"
            : "It could not be checked",
          h("p", {}, inWords(error)),
        );

  /** What was said of the old values must not be read as said of the new. */
  function forget() {
    confirm.disabled = true;
    for (const place of [above, outlook].filter((shown) => shown === outlook || shown.firstChild)) {
      place.style.minHeight = `${place.offsetHeight}px`;
      fill(place, h("p", "muted", "Checking…"));
    }
    clearTimeout(timer);
    return ++edits;
  }

  /** @param {number} edit */
  async function look(edit) {
    const shown = await preview?.(values()).catch(unchecked);
    if (edit !== edits) return;
    outlook.style.minHeight = above.style.minHeight = "";
    fill(above, all(".first", fill(outlook, shown)));
    confirm.disabled = false;
  }

  if (preview) {
    inputs.oninput = ({ target }) => {
      if (!(target instanceof HTMLElement && previewOf?.includes(target.getAttribute("name") ?? ""))) return;
      const edit = forget();
      timer = setTimeout(() => look(edit), PAUSE_IN_TYPING);
    };
    look(forget());
  }

  form.onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      const filled = values();
      if (filled.who) remember("name", filled.who);
      const done = await submit({ ...filled, who: myName() });
      box.close();
      if (done) toast(done);
      refresh();
    } catch (error) {
      // The books have moved, so what was shown of the change may no longer hold.
      if (preview && (error instanceof Stale || (error instanceof Problem && error.status === 409)))
        await look(forget());
      culprit(error)?.focus();
      fill(fault, error instanceof Stale ? whatChanged(error) : notice("bad", inWords(error))).scrollIntoView({
        block: "center",
      });
      confirm.disabled = false;
    }
  };
}

/** @param {Stale} stale */
const whatChanged = ({ moves }) =>
  notice(
    "bad",
    "Nothing was done, since this changed after you saw it",
    h(
      "ul",
      "moves",
      moves.map(([name, before, after]) => move(name, before, h("strong", {}, after))),
    ),
    h("p", {}, "Go on only if it is still right."),
  );
