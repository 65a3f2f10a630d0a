// A payer opens a link on a phone, and names a new address. The injected wallet passes its calls on to anvil.

import assert from "node:assert/strict";
import { inBrowser, isSound, press, see, tools } from "./support.mjs";

const { LINK, NODE_URL, WALLET, OTHER_WALLET, NEW_ADDRESS } = process.env;
const wallet = { account: OTHER_WALLET, chain: "0x1", declines: true };

async function answer({ method, params }) {
  if (method === "eth_requestAccounts") return { result: [wallet.account.toLowerCase()] };
  if (method === "eth_chainId") return { result: wallet.chain };
  if (method === "wallet_switchEthereumChain") return { result: void (wallet.chain = params[0].chainId) };
  assert.deepEqual([method, wallet.chain], ["eth_signTypedData_v4", "0x2105"]);
  if (wallet.declines) return { error: { code: 4001, message: "User rejected the request." } };
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: [params[0], JSON.parse(params[1])] });
  return (await fetch(NODE_URL, { method: "POST", headers: { "content-type": "application/json" }, body })).json();
}

await inBrowser(async (page) => {
  await page.setViewportSize({ width: 360, height: 740 });
  await page.addInitScript(tools("axe-core").source);
  await page.goto(LINK.replace(/.$/, (last) => (last === "0" ? "1" : "0")));
  await see(page, "This link does not work");

  await page.goto(LINK);
  await see(page, "10.00 USDC");
  await see(page, "Approved, and not yet sent");
  await isSound(page, "payer");
  await press(page, "I still hold this wallet");
  await see(page, "No wallet was found");

  await page.exposeFunction("askWallet", answer);
  await page.addInitScript(() => {
    const request = async (call) => {
      const { result, error } = await window.askWallet(call);
      if (error) throw error;
      return result;
    };
    window.ethereum = { request };
  });
  await page.reload();
  const name = async (address, outcome) => {
    await page.getByLabel("Or name a new address").fill(address);
    await press(page, "Sign for this address");
    await see(page, outcome);
  };
  await name(NEW_ADDRESS, "Switch your wallet to the account");
  wallet.account = WALLET;
  await name("0x123", "is not an address");
  await name(NEW_ADDRESS, "You declined in your wallet");
  await isSound(page, "payer-declined");
  wallet.declines = false;
  await name(NEW_ADDRESS, "Your refunds will go to");
  assert.match(await page.locator("dl").innerText(), new RegExp(NEW_ADDRESS, "i"));
  await isSound(page, "payer-answered");
});
