// Keeps a case for each refund in settlewatch, and closes it only when the money is proven to have arrived.
// A refund's own status is not asked for, nor the seller's word: `found` is the one verdict that closes a case.

import { setTimeout as sleep } from "node:timers/promises";

import { setting } from "./setup.js";

const url = setting("SETTLEWATCH_URL").replace(/\/?$/, "/");
const key = process.env.SETTLEWATCH_KEY;
const pollMs = Number(process.env.POLL_MS ?? 5_000);

interface Page {
  data: { id: string }[];
  next: string | null;
}

async function call<Answer>(path: string, body?: object): Promise<Answer> {
  const response = await fetch(new URL(path, url), {
    headers: { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) },
    signal: AbortSignal.timeout(30_000),
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  });
  if (!response.ok) throw new Error(`${path} gave ${response.status} ${await response.text()}`);
  return (await response.json()) as Answer;
}

async function* refundIds(): AsyncGenerator<string> {
  for (let query = ""; ;) {
    const page = await call<Page>(`v1/refunds${query}`);
    yield* page.data.map((refund) => refund.id);
    if (page.next === null) return;
    query = `?cursor=${encodeURIComponent(page.next)}`;
  }
}

/** The last verdict of each case. Closed ones are asked about too, since a reorg can take a `found` back. */
const cases = new Map<string, string>();

for (;;) {
  try {
    for await (const id of refundIds()) {
      const { verdict } = await call<{ verdict: string }>("v1/match", { refund_id: id });
      if (verdict === cases.get(id)) continue;
      cases.set(id, verdict);
      console.log(JSON.stringify({ case: id, state: verdict === "found" ? "closed" : "open", verdict }));
    }
  } catch (error) {
    console.error(`No case changes until settlewatch answers: ${String(error)}`);
  }
  await sleep(pollMs);
}
