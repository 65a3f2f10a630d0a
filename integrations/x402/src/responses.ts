// The server's hooks are not told the status of a response that succeeds, and under `upfront` they are not called
// for it at all. So responses are watched in Node's own HTTP server, below whichever framework is in use.

import { subscribe } from "node:diagnostics_channel";
import type { IncomingMessage, ServerResponse } from "node:http";

import { NO_RESPONSE, type Outcome } from "./report.js";

/** Requests that are being answered, by their payment header. */
const inFlight = new Map<string, Promise<Outcome>>();
let subscribed = false;

export function watchResponses(): void {
  if (subscribed) return;
  subscribed = true;
  subscribe("http.server.request.start", (message) => {
    const { request, response } = message as { request: IncomingMessage; response: ServerResponse };
    const header = request.headers["payment-signature"];
    if (typeof header === "string") follow(header, response);
  });
}

/** How the newest request with this payment will end. Undefined if it came some other way. */
export function outcomeOf(header: string): Promise<Outcome> | undefined {
  return inFlight.get(header);
}

function follow(header: string, response: ServerResponse): void {
  const outcome = endOf(response);
  inFlight.set(header, outcome);
  void outcome.then(() => inFlight.get(header) === outcome && inFlight.delete(header));
}

function endOf(response: ServerResponse): Promise<Outcome> {
  // The answer to a HEAD is whole without a body.
  let empty = response.req.method !== "HEAD";
  for (const method of ["write", "end"] as const) {
    const original = response[method].bind(response) as (...args: unknown[]) => never;
    response[method] = (...args: unknown[]) => {
      const [chunk] = args;
      if ((typeof chunk === "string" || chunk instanceof Uint8Array) && chunk.length > 0) empty = false;
      return original(...args);
    };
  }

  let finished = false;
  response.once("finish", () => (finished = true));
  return new Promise((resolve) => {
    response.once("close", () => {
      // A stream that the buyer leaves part way has still delivered something.
      const answered = finished || (response.headersSent && !empty);
      const link = response.getHeader("link")?.toString();
      resolve(answered ? { status: response.statusCode, link, empty } : { status: NO_RESPONSE });
    });
  });
}
