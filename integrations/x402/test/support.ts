// The official server and client over loopback, with a stand-in for the chain and for settlewatch.
// tests/e2e/x402_package.rs uses the real ones of those too.

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import path from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import { x402Client } from "@x402/core/client";
import { x402ResourceServer, type FacilitatorClient } from "@x402/core/server";
import type { PaymentRequirements, SchemeNetworkClient } from "@x402/core/types";
import { paymentMiddleware } from "@x402/express";
import express from "express";

import type { Options } from "../src/index.js";
import type { Report } from "../src/report.js";

export const NETWORK = "eip155:8453";
export const USDC = "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913";
export const PAYER = "0x70997970C51812dc3A010C7d01b50e0d17dc79C8";
export const PAYEE = "0x90F79bf6EB2c4f870365E785982E1f101E93b906";
export const SETTLED = { success: true, transaction: `0x${"ab".repeat(32)}`, network: NETWORK, payer: PAYER } as const;
export const REQUIREMENTS: PaymentRequirements = {
  scheme: "exact",
  network: NETWORK,
  amount: "250000",
  asset: USDC,
  payTo: PAYEE,
  maxTimeoutSeconds: 300,
  extra: {},
};

const scratch = mkdtempSync(path.join(tmpdir(), "settlewatch-x402-"));
process.once("exit", () => rmSync(scratch, { recursive: true, force: true }));

/** A test's context, or anything else that cleans up. */
export interface Scope {
  after(cleanUp: () => unknown): void;
}

export async function serve(scope: Scope, handler: http.RequestListener): Promise<string> {
  const server = http.createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  scope.after(() => {
    server.close();
    server.closeAllConnections();
  });
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

export async function eventually<T>(probe: () => T | undefined | false): Promise<T> {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline;) {
    const found = probe();
    if (found) return found;
    await sleep(5);
  }
  throw new Error(`gave up waiting for ${probe.toString()}`);
}

type Reply = { status: number; body?: object } | "silence" | "hang up";

export class FakeDaemon {
  /** Those that it accepted. */
  readonly reports: Report[] = [];
  readonly requests: { url?: string; authorization?: string; body: object }[] = [];
  readonly warnings: string[] = [];
  answerReport: (report: Report) => Reply = () => ({ status: 201 });
  answerQuestion: () => Reply = () => ({ status: 200, body: { allowed: true, reasons: [] } });
  options!: Options & { url: string; spool: string };

  static async start(scope: Scope): Promise<FakeDaemon> {
    const daemon = new FakeDaemon();
    const url = await serve(scope, (request, response) => {
      daemon.#answer(request, response).catch(() => response.destroy());
    });
    const folder = mkdtempSync(path.join(scratch, "daemon-"));
    const onWarning = (message: string) => daemon.warnings.push(message);
    daemon.options = { url, key: "", spool: path.join(folder, "spool"), onWarning };
    return daemon;
  }

  /** Waits for a report of a response, which holds all that came before it. */
  outcome(): Promise<Report> {
    return eventually(() => this.reports.find((report) => report.response));
  }

  async #answer(request: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
    const body = (await json(request)) as Report;
    this.requests.push({ url: request.url, authorization: request.headers.authorization, body });
    const isReport = request.url?.endsWith("/v1/x402");
    const reply = isReport ? this.answerReport(body) : this.answerQuestion();
    if (reply === "hang up") response.destroy();
    if (typeof reply === "string") return;
    if (isReport && reply.status < 300) this.reports.push(body);
    response.writeHead(reply.status).end(JSON.stringify(reply.body ?? {}));
  }
}

export function resourceServer(overrides: Partial<FacilitatorClient> = {}): x402ResourceServer {
  const kinds = [{ x402Version: 2, scheme: "exact", network: NETWORK } as const];
  const facilitator: FacilitatorClient = {
    getSupported: () => Promise.resolve({ kinds, extensions: [], signers: {} }),
    verify: () => Promise.resolve({ isValid: true, payer: PAYER }),
    settle: () => Promise.resolve({ ...SETTLED }),
    ...overrides,
  };
  return new x402ResourceServer(facilitator).register(NETWORK, {
    scheme: "exact",
    defaultAssetTransferMethod: "eip3009",
    paymentFlows: { eip3009: { supported: ["authorization", "upfront"], default: "authorization" } },
    parsePrice: () => Promise.resolve({ amount: REQUIREMENTS.amount, asset: USDC }),
    enhancePaymentRequirements: (requirements) => Promise.resolve(requirements),
  });
}

export const OFFER_LINK = '<mailto:refunds@example.com>; rel="https://x402refunds.com/rel/refund-contact"';

/** Sells `/authorization` and `/upfront`, named for their flows. */
export function shop(scope: Scope, server: x402ResourceServer, handler: express.RequestHandler): Promise<string> {
  const accepts = { scheme: "exact", network: NETWORK, payTo: PAYEE, price: "$0.25" } as const;
  const routes = {
    "GET /authorization": { accepts },
    "HEAD /authorization": { accepts },
    "GET /upfront": { accepts: { ...accepts, extra: { paymentFlow: "upfront" } } },
  };
  const offer: express.RequestHandler = (request, response, next) => {
    if (!request.get("payment-signature")) response.set("link", OFFER_LINK);
    next();
  };
  return serve(scope, express().set("env", "test").use(offer, paymentMiddleware(routes, server), handler));
}

export const deliver: express.RequestHandler = (_request, response) => response.send("the goods");

export function payingClient(onSign = () => undefined as unknown): x402Client {
  const scheme: SchemeNetworkClient = {
    scheme: "exact",
    createPaymentPayload(x402Version, { payTo: to, amount: value }) {
      onSign();
      const nonce = `0x${randomBytes(32).toString("hex")}`;
      const authorization = { from: PAYER, to, value, validAfter: "0", validBefore: "4102444800", nonce };
      const payload = { authorization, signature: `0x${"cd".repeat(65)}` };
      return Promise.resolve({ x402Version, payload });
    },
  };
  return new x402Client().register(NETWORK, scheme).registerV1("base", scheme).setSpendControls(false);
}
