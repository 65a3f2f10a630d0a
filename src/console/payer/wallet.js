// The wallet that the browser or a wallet's app offers, by EIP-1193.

/** @typedef {{request: (call: {method: string, params?: unknown[]}) => Promise<any>}} Provider */

const REJECTED_BY_THE_USER = 4001;

/** @type {(method: string, ...params: unknown[]) => Promise<any>} */
async function ask(method, ...params) {
  const provider = /** @type {{ethereum?: Provider}} */ (globalThis).ethereum;
  if (!provider) {
    throw new Error("No wallet was found. On a phone, open this link in the browser inside your wallet’s app.");
  }
  return provider.request({ method, params }).catch((error) => {
    throw new Error(
      error?.code === REJECTED_BY_THE_USER
        ? "You declined in your wallet, so nothing has changed."
        : `Your wallet says: ${error?.message}`,
    );
  });
}

/** Gives the one of these wallets that the person has connected. @type {(wallets: string[], chainId: number) => Promise<string>} */
export async function connect(wallets, chainId) {
  /** @type {string[]} */
  const accounts = await ask("eth_requestAccounts");
  const wallet = wallets.find((one) => accounts.some((account) => account.toLowerCase() === one.toLowerCase()));
  if (!wallet) throw new Error(`Switch your wallet to the account ${wallets.join(" or ")}, and try again.`);
  // Wallets refuse to sign for another chain than the one that they are on.
  if (Number(await ask("eth_chainId")) !== chainId) {
    await ask("wallet_switchEthereumChain", { chainId: `0x${chainId.toString(16)}` });
  }
  return wallet;
}

/** @type {(wallet: string, typedData: object) => Promise<string>} */
export const sign = (wallet, typedData) => ask("eth_signTypedData_v4", wallet, JSON.stringify(typedData));
