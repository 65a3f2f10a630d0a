// Answers the refund link on its command line. An address after the link says where the refund should go.

import { answerRefundLink } from "settlewatch-x402";
import type { Hex } from "viem";
import { privateKeyToAccount } from "viem/accounts";

import { setting } from "./setup.js";

const [link = "", refundTo] = process.argv.slice(2);
const refund = await answerRefundLink(
  link,
  privateKeyToAccount(setting("BUYER_KEY") as Hex),
  refundTo as Hex | undefined,
);
console.log(`${refund.amount} ${refund.asset} goes to ${refund.destination}`);
