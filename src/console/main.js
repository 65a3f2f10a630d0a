// Starts the console: sign-in if it is needed, then the frame, the page and the pulse.

import { explain, get, Problem, session } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { applyTheme, drawFrame } from "./shell/frame.js";
import { onKey } from "./shell/keyboard.js";
import { startPulse } from "./shell/pulse.js";
import { drawSignIn, followLink } from "./shell/sign-in.js";
import { View } from "./shell/view.js";
import { button, empty } from "./ui/layout.js";

function start() {
  const view = new View(drawFrame());
  addEventListener("hashchange", () => view.draw());
  addEventListener("refresh", () => view.draw());
  addEventListener("keydown", onKey);
  addEventListener("signedout", () => location.reload(), { once: true });
  view.draw();
  startPulse(() => view.update());
}

applyTheme();
const hasLinkFailed = await followLink();
try {
  Object.assign(session, await get("session"));
  start();
} catch (error) {
  if (error instanceof Problem && error.status === 401) {
    drawSignIn(hasLinkFailed);
  } else {
    const retry = button("Try again", () => location.reload());
    document.body.replaceChildren(
      h("main", "sign-in", empty("alert", "The console cannot start", explain(error), retry)),
    );
  }
}
