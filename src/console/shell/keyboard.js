// Keys that work on every page.

import { all, h } from "../lib/dom.js";
import { go, href } from "../lib/route.js";
import { title } from "../lib/words.js";
import { dialog } from "../ui/dialog.js";
import { MENU } from "./sections.js";

const PLACES = MENU.flatMap(({ sections }) => sections);

export function showKeys() {
  const keys = [
    ["Search", "/"],
    ["Next row", "j"],
    ["Row before", "k"],
    ["Open the row", "Enter"],
    ["Select the row", "x"],
    ["The selection’s actions", "a"],
    ["These shortcuts", "?"],
    ...PLACES.map(([section, key]) => [title(section), "g", key]),
  ];
  const line = (/** @type {string[]} */ [name, ...presses]) =>
    h(
      "li",
      {},
      name,
      h(
        "span",
        "row",
        presses.map((press) => h("kbd", {}, press)),
      ),
    );
  dialog("Keyboard shortcuts", h("div", "dialog-body", h("ul", "shortcuts", keys.map(line))));
}

/** @param {number} step */
function moveAmongRows(step) {
  const rows = all("main [data-href]");
  const place = rows.findIndex((row) => row.contains(document.activeElement));
  rows[place < 0 ? 0 : place + step]?.focus();
}

let lastKey = "";

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const { key, target } = event;
  if (!(target instanceof HTMLElement) || event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "Escape") document.body.classList.remove("menu-open");
  if (key === "Escape" && target.id === "search") target.blur();
  if (target.closest("dialog, textarea, select, input:not([type=checkbox])")) return;

  const place = lastKey === "g" ? PLACES.find(([, letter]) => letter === key) : undefined;
  lastKey = key;
  if (place) go(href(place[0]));
  else if (key === "/") all("#search")[0]?.focus();
  else if (key === "?") showKeys();
  else if (key === "j" || key === "k") moveAmongRows(key === "j" ? 1 : -1);
  else if (key === "x") all("input[type=checkbox]", target.closest("tr") ?? h("tr"))[0]?.click();
  else if (key === "a") all(".selection button")[0]?.focus();
  else if (key === "Enter" && target.dataset.href) go(target.dataset.href);
  else return;
  event.preventDefault();
}
