const REPEAT_AFTER_MS = 60_000;
const MAX_MESSAGES_A_MINUTE = 100;

export type Warn = (message: string) => void;

/** Spares the host's log a line for every payment of an outage, and never throws. */
export function throttled(listener: Warn = (message) => console.warn(`settlewatch: ${message}`)): Warn {
  const said = new Set<string>();
  let since = 0;
  return (message) => {
    if (Date.now() - since > REPEAT_AFTER_MS) {
      said.clear();
      since = Date.now();
    }
    if (said.has(message) || said.size >= MAX_MESSAGES_A_MINUTE) return;
    said.add(message);
    try {
      listener(message);
    } catch {
      // There is nobody left to tell.
    }
  };
}

/** A system error's code is preferred, since its message may hold an address. */
export function causeOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return "code" in error && typeof error.code === "string" ? error.code : error.message;
}

/** Runs code that is on a payment's path, where a fault of ours must not become the payment's. */
export function harmless<T>(warn: Warn, work: () => T, cost = "a payment was not reported"): T | undefined {
  try {
    return work();
  } catch (error) {
    warn(`${cost}: ${causeOf(error)}`);
    return undefined;
  }
}

/** The same, as a hook that gives x402 no directive. */
export function passiveHook<Context>(warn: Warn, work: (context: Context) => void) {
  return (context: Context): Promise<void> => {
    harmless(warn, () => work(context));
    return Promise.resolve();
  };
}
