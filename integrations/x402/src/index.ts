export { watchBuyer, type BuyerOptions, type BuyerWatch } from "./buyer.js";
export type { AskOptions } from "./limits.js";
export { answerRefundLink, type LinkedRefund, type LinkSigner } from "./link.js";
export type { Options, Stats, Watch } from "./options.js";
export { watchSeller, type SellerOptions } from "./seller.js";
