import assert from "node:assert/strict";
import { once } from "node:events";
import type { ServerResponse } from "node:http";
import { test, type TestContext } from "node:test";
import { gzipSync } from "node:zlib";

import { wrapFetchWithPayment } from "@x402/fetch";

import { watchBuyer, type BuyerOptions } from "../src/index.js";
import { NO_RESPONSE } from "../src/report.js";
import { deliver, eventually, FakeDaemon, OFFER_LINK, PAYEE, PAYER, payingClient } from "./support.js";
import { REQUIREMENTS, resourceServer, serve, SETTLED, shop, USDC } from "./support.js";

const base64 = (value: object) => Buffer.from(JSON.stringify(value)).toString("base64");
const V1 = { scheme: "exact", network: "base", maxAmountRequired: "7", asset: USDC, payTo: PAYEE, resource: "/v1" };

async function buyer(t: TestContext, options: BuyerOptions = {}) {
  const daemon = await FakeDaemon.start(t);
  const signed = { count: 0 };
  const client = payingClient(() => signed.count++);
  const watch = watchBuyer(client, { ...daemon.options, ...options });
  t.after(() => watch.close(0));
  return { daemon, client, watch, signed, pay: wrapFetchWithPayment(watch.fetch, client) };
}

/** A seller of version 1, which writes its paid response byte by byte as the test wishes. */
function oldShop(t: TestContext, answer: (response: ServerResponse) => unknown): Promise<string> {
  return serve(t, (request, response) => {
    if (request.headers["x-payment"]) answer(response.setHeader("x-payment-response", base64(SETTLED)));
    else response.writeHead(402).end(JSON.stringify({ x402Version: 1, accepts: [V1] }));
  });
}

test("a purchase is reported when signed, when settled, and with its response and both links", async (t) => {
  const { daemon, watch, pay } = await buyer(t, { agent: "scout", runId: () => "run-1" });
  const url = await shop(t, resourceServer(), (_, response) => response.set("link", "</terms>").status(500).send("x"));
  assert.equal((await pay(`${url}/upfront`)).status, 500);
  await watch.flush();

  const { offer_link, response, side, agent, run_id, payment } = await daemon.outcome();
  assert.deepEqual([offer_link, response], [OFFER_LINK, { status: 500, link: "</terms>", empty: false }]);
  assert.deepEqual([side, agent, run_id], ["purchase", "scout", "run-1"]);
  assert.deepEqual(
    daemon.reports.flatMap((report) => report.settlement ?? []),
    [base64(SETTLED)],
  );
  assert.deepEqual(
    daemon.reports.map((report) => report.payment),
    [payment, payment, payment],
  );
});

test("the hooks alone report the settlement", async (t) => {
  const { daemon, client } = await buyer(t);
  await wrapFetchWithPayment(fetch, client)(`${await shop(t, resourceServer(), deliver)}/authorization`);
  assert.deepEqual((await eventually(() => daemon.reports.find((report) => report.settlement))).settlement, SETTLED);
});

const bodies: [string, (response: ServerResponse) => unknown, string][] = [
  ["a 204", (response) => response.writeHead(204).end(), ""],
  ["a length of 0", (response) => response.end(), ""],
  ["no chunks", (response) => response.writeHead(200, { "transfer-encoding": "chunked" }).end(), ""],
  ["nothing, compressed", (response) => response.setHeader("content-encoding", "gzip").end(gzipSync("")), ""],
  ["chunks", (response) => response.write("the ", () => response.end("goods")), "the goods"],
];

for (const [name, answer, text] of bodies) {
  test(`a body of ${name} reaches the caller, and is ${text ? "not " : ""}reported as empty`, async (t) => {
    const { daemon, watch, pay } = await buyer(t);
    const url = `${await oldShop(t, answer)}/`;
    const response = await pay(url);
    assert.deepEqual([await response.text(), response.url], [text, url]);
    await watch.flush();
    // One alone, since settlewatch never takes a delivery back.
    assert.deepEqual(
      daemon.reports.flatMap((report) => report.response?.empty ?? []),
      [text === ""],
    );
    const settled = daemon.reports.find((report) => report.settlement);
    assert.deepEqual([settled?.requirements, settled?.settlement], [V1, base64(SETTLED)]);
  });
}

test("the answer to a HEAD is not empty", async (t) => {
  const { daemon, pay } = await buyer(t);
  await pay(`${await shop(t, resourceServer(), deliver)}/authorization`, { method: "HEAD" });
  const { response } = await daemon.outcome();
  assert.deepEqual([response?.status, response?.empty], [200, false]);
});

test("a slow stream is handed over at once, and cancelling it closes the connection", async (t) => {
  const { daemon, watch, pay } = await buyer(t);
  let closed: Promise<unknown> | undefined;
  const url = await oldShop(t, (response) => {
    closed = once(response, "close");
    response.flushHeaders();
  });
  await (await pay(url)).body?.cancel();
  await closed;
  await watch.flush();
  assert.deepEqual(
    daemon.reports.flatMap((report) => report.response ?? []),
    [{ status: 200, empty: false }],
  );
});

test("a paid request that gets no response is reported, and fails as it would have", async (t) => {
  const { daemon, pay } = await buyer(t);
  await assert.rejects(pay(await oldShop(t, (response) => response.destroy())), /fetch failed/);
  assert.deepEqual((await daemon.outcome()).response, { status: NO_RESPONSE });
});

test("by default nothing is asked, and no fault of settlewatch or of a callback fails a payment", async (t) => {
  const fail = () => assert.fail("a callback throws");
  const { daemon, pay } = await buyer(t, { runId: fail, onWarning: fail });
  daemon.answerReport = () => "hang up";
  assert.equal(await (await pay(`${await shop(t, resourceServer(), deliver)}/upfront`)).text(), "the goods");
  await eventually(() => daemon.requests.length > 0);
  assert.ok(daemon.requests.every((request) => request.url === "/v1/x402"));
});

test("a payment whose run cannot be named is still reported, and the warning says what it lacks", async (t) => {
  const runId = () => {
    throw new Error("no run");
  };
  const { daemon, watch, pay } = await buyer(t, { runId });
  await pay(`${await shop(t, resourceServer(), deliver)}/upfront`);
  await watch.flush();
  assert.equal((await daemon.outcome()).side, "purchase");
  assert.deepEqual(daemon.warnings, ["a payment was reported without its agent and run: no run"]);
});

test("a payment over a cap is never signed, and the error says why", async (t) => {
  const { daemon, signed, pay } = await buyer(t, { ask: { payer: PAYER, timeoutMs: 60_000 }, agent: "a", runId: "r" });
  const reasons = [{ code: "over_cap", message: "too much" }];
  daemon.answerQuestion = () => ({ status: 200, body: { allowed: false, reasons } });
  const url = `${await shop(t, resourceServer(), deliver)}/upfront`;
  await assert.rejects(pay(url), /over_cap \(too much\)/);
  await assert.rejects(pay(await oldShop(t, (response) => response.end())), /over_cap/);

  assert.equal(signed.count, 0);
  const common = { payer: PAYER, payee: PAYEE, asset: USDC, agent: "a", run_id: "r" };
  assert.deepEqual(
    daemon.requests.map((request) => request.body),
    [
      { ...common, amount: "0.250000", resource: url },
      { ...common, amount: "0.000007", resource: "/v1" },
    ],
  );
});

test("payments made at once cannot all fit under one cap", async (t) => {
  const { daemon, client, signed } = await buyer(t, { ask: { timeoutMs: 60_000 } });
  daemon.answerQuestion = () => ({ status: 200, body: { allowed: daemon.reports.length < 3 } });
  const offer = () => ({ x402Version: 2, resource: { url: "/" }, accepts: [REQUIREMENTS] });
  await Promise.allSettled(Array.from({ length: 10 }, () => client.createPaymentPayload(offer())));
  assert.equal(signed.count, 3);
});

for (const reply of ["silence", "hang up", { status: 503 }, { status: 200, body: { allowed: "yes" } }] as const) {
  test(`with ${JSON.stringify(reply)} for an answer it refuses, unless told to pay`, async (t) => {
    const url = `${await shop(t, resourceServer(), deliver)}/upfront`;
    const wary = await buyer(t, { ask: { timeoutMs: 50 } });
    const bold = await buyer(t, { ask: { timeoutMs: 50, ifNoAnswer: "pay" } });
    wary.daemon.answerQuestion = bold.daemon.answerQuestion = () => reply;
    await assert.rejects(wary.pay(url), /no verdict from settlewatch/);
    assert.equal((await bold.pay(url)).status, 200);
  });
}

test("a payment that another hook aborts does not hold up the next for ever", async (t) => {
  const { client, pay } = await buyer(t, { ask: { timeoutMs: 50, ifNoAnswer: "pay" } });
  let payments = 0;
  client.onBeforePaymentCreation(() => Promise.resolve(payments++ ? undefined : { abort: true, reason: "not now" }));
  const url = `${await shop(t, resourceServer(), deliver)}/upfront`;
  await assert.rejects(pay(url), /not now/);
  assert.equal((await pay(url)).status, 200);
});
