// The imports that have been stored, and their undoing.

import { get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/words.js";
import { openChange } from "./change.js";
import { button, card } from "./layout.js";
import { pager, table, twoLines } from "./table.js";
import { badge, when } from "./values.js";

/** @import { Import, List } from "../types.js" */

const ROWS = 20;

/** @param {Import} made */
const contents = ({ records, kind }) => counted(records, kind.slice(0, -1));

/** @param {Import} made */
const undo = (made) =>
  openChange({
    title: `Undo the import of ${contents(made)}`,
    lead:
      made.kind === "wallets"
        ? "Each wallet goes back to what it was, unless someone has changed it since."
        : "Each record that it added is cancelled. A corrected file may then use the same ids.",
    fields: null,
    verb: "Undo the import",
    isGrave: true,
    request: ({ who, why }) => ({ path: `imports/${made.id}/undo`, body: { who, why } }),
    done: ({ state }) => (state === "undone" ? "Import undone" : "The import is being undone"),
  });

/** @param {Import} made */
const author = ({ who, key }) =>
  who && key && who !== key ? `${who}, with the key ${key}` : (key ?? who ?? "The command line");

/** @param {string} [cursor] */
export async function pastImports(cursor) {
  /** @type {List<Import>} */
  const { data, next } = await get("imports", { cursor, limit: ROWS });
  return (
    data.length > 0 &&
    card(
      "Earlier imports",
      null,
      table(
        [
          [
            "File",
            (made) =>
              twoLines(
                h("bdi", {}, made.file ?? made.id),
                made.undone && `Undone by ${made.undone.who}: ${made.undone.why}`,
              ),
            "main",
          ],
          ["Stored", contents],
          ["By", (made) => h("bdi", {}, author(made)), "wraps"],
          ["When", (made) => when(made.at)],
          [
            "",
            (made) =>
              made.undone ? badge(made.state) : may("operator") && button("Undo", () => undo(made), { kind: "small" }),
            "end",
          ],
        ],
        data,
      ),
      pager(next),
    )
  );
}
