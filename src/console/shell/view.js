// Draws the page that the URL names, and draws it again without moving anything under the reader's hands.

import { explain, Problem } from "../lib/api.js";
import { all, h } from "../lib/dom.js";
import { addLabels } from "../lib/labels.js";
import { current, href, refresh } from "../lib/route.js";
import { pageFor } from "../pages/index.js";
import { button, empty, linkButton, page } from "../ui/layout.js";
import { markPlace } from "./frame.js";

const FOCUSABLE = "a, button, input, select, summary, [tabindex]";

/** @param {unknown} error */
function failure(error) {
  if (!(error instanceof Problem)) reportError(error);
  const isMissing = error instanceof Problem && error.status === 404;
  const body = isMissing
    ? empty("search", "There is nothing here", explain(error), linkButton("Go to Today", href("today")))
    : empty("alert", "This page could not be loaded", explain(error), button("Try again", refresh));
  return page({ title: isMissing ? "Not found" : "Something went wrong" }, h("div", "card", body));
}

/** What a control is, so that its twin on the next drawing can take the focus. @param {HTMLElement} control */
const identity = (control) =>
  control.dataset.href ?? control.getAttribute("href") ?? control.ariaLabel ?? control.textContent;

export class View {
  #main;
  #drawings = 0;
  #changes = 0;
  #drawn = "";
  #isLoading = false;
  #isPressed = false;

  /** @param {HTMLElement} main */
  constructor(main) {
    this.#main = main;
    main.addEventListener("change", () => this.#changes++);
    addEventListener("pointerdown", () => (this.#isPressed = true));
    for (const type of ["pointerup", "pointercancel", "keydown"])
      addEventListener(type, () => (this.#isPressed = false));
  }

  /** Whether a new drawing would take something from the reader: a click, a selection, an open menu or a form. */
  #isInUse() {
    const held = document.querySelector(
      "dialog, main [data-still], main select:focus, main input:not([type=checkbox]):focus",
    );
    return this.#isPressed || held !== null || getSelection()?.type === "Range";
  }

  /** Draws news that nobody asked for, if it can. Returns whether it did. */
  async update() {
    return !this.#isLoading && !this.#isInUse() && this.draw(true);
  }

  /** @returns {Promise<boolean>} */
  async draw(isUnasked = false) {
    const [drawing, changes, route, place] = [++this.#drawings, this.#changes, current(), location.hash];
    this.#isLoading = true;
    if (!isUnasked) this.#main.ariaBusy = "true";
    if (!isUnasked) markPlace(route);
    const content = await pageFor(route)(route)
      .then((drawn) => addLabels(drawn).then(() => drawn))
      .catch((error) => (isUnasked ? null : failure(error)));
    if (drawing !== this.#drawings) return false;
    // It lacks what the reader has ticked meanwhile.
    if (changes !== this.#changes) return this.draw(isUnasked);
    this.#isLoading = false;
    this.#main.ariaBusy = null;
    if (!content || (isUnasked && this.#isInUse())) return false;
    if (!isUnasked || !content.isEqualNode(this.#main.firstChild)) this.#show(content, place);
    return true;
  }

  /** @type {(content: HTMLElement, place: string) => void} */
  #show(content, place) {
    const focused = all(FOCUSABLE, this.#main).find((control) => control === document.activeElement);
    const twins = () =>
      all(FOCUSABLE, this.#main).filter((control) => focused && identity(control) === identity(focused));
    const rank = focused ? twins().indexOf(focused) : 0;
    const isNewPage = place.split("?")[0] !== this.#drawn.split("?")[0];
    this.#main.replaceChildren(content);
    document.title = `${content.querySelector("h1")?.textContent} · settlewatch`;
    if (isNewPage) this.#main.focus({ preventScroll: true });
    else if (focused) (twins()[rank] ?? this.#main).focus({ preventScroll: true });
    // On a phone the chosen tab may lie beyond the edge.
    for (const tab of all(".tabs [aria-current]", content))
      tab.parentElement?.scrollTo(tab.offsetLeft - innerWidth / 2, 0);
    if (place !== this.#drawn) scrollTo(0, 0);
    this.#drawn = place;
  }
}
