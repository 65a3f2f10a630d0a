import { randomBytes } from "node:crypto";

import { describe, parseObject } from "./daemon.js";

const TIMEOUT_MS = 30_000;
const SIGNATURE_LIFETIME_SECONDS = 3600;

type Hex = `0x${string}`;

const TYPES = {
  PayerAnswer: [
    { name: "statement", type: "string" },
    { name: "wallet", type: "address" },
    { name: "refundTo", type: "address" },
    { name: "link", type: "bytes32" },
    { name: "nonce", type: "bytes32" },
    { name: "expiresAt", type: "uint256" },
  ],
};

/** A viem account fits, and so does any signer of the x402 client. */
export interface LinkSigner {
  address: Hex;
  signTypedData(typedData: {
    domain: Record<string, unknown>;
    types: Record<string, unknown>;
    primaryType: string;
    message: Record<string, unknown>;
  }): Promise<Hex>;
}

/** What a link shows. `state` may gain values. */
export interface LinkedRefund {
  amount: string;
  asset: string;
  state: string;
  destination: string | null;
  transactions: string[];
}

async function call(url: string, body?: object): Promise<Record<string, unknown>> {
  const response = await fetch(url, {
    ...(body && { method: "POST", body: JSON.stringify(body) }),
    headers: { accept: "application/json" },
    redirect: "error",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const text = await response.text();
  const answer = response.ok ? parseObject(text) : undefined;
  if (!answer) throw new Error(`settlewatch: the link answered ${describe({ status: response.status, body: text })}`);
  return answer;
}

/**
 * Answers a refund's link: that this wallet is still held, or with `refundTo`, where its refunds should go.
 * The message is built here, so the seller cannot have anything else signed.
 */
export async function answerRefundLink(
  url: string,
  signer: LinkSigner,
  refundTo: Hex = signer.address,
): Promise<LinkedRefund> {
  const { chain_id: chainId, link } = await call(url);
  const [wallet, nonce] = [signer.address, `0x${randomBytes(32).toString("hex")}`];
  const expiresAt = Math.floor(Date.now() / 1000) + SIGNATURE_LIFETIME_SECONDS;
  const isHeld = refundTo.toLowerCase() === wallet.toLowerCase();
  const statement = isHeld ? "I still hold this wallet." : "Send my refunds to the address in refundTo.";
  const signature = await signer.signTypedData({
    domain: { name: "settlewatch", version: "1", chainId },
    types: TYPES,
    primaryType: "PayerAnswer",
    message: { statement, wallet, refundTo, link, nonce, expiresAt: BigInt(expiresAt) },
  });
  const answer = { wallet, refund_to: refundTo, nonce, expires_at: new Date(expiresAt * 1000), signature };
  return (await call(url, answer)) as unknown as LinkedRefund;
}
