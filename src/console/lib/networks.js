// The chains that settlewatch knows, by id.

export const NETWORKS = new Map([
  [8453, { name: "Base", explorer: "https://basescan.org" }],
  [84532, { name: "Base Sepolia", explorer: "https://sepolia.basescan.org" }],
]);
