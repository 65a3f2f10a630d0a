// Plain words for the API's names. Its lists may grow, so every look-up has an answer for a name it lacks.

/** @typedef {"good" | "warn" | "bad" | "info" | "plain"} Tone */

/** @param {Record<string, string>} entries */
const glossary = (entries) => new Map(Object.entries(entries));

/** The queue's filter offers these kinds. */
const ALERT_TITLES = glossary({
  refund_stale_wallet: "Refund to a stale wallet",
  refund_missing: "Refund never arrived",
  refund_wrong_destination: "Refund to the wrong address",
  refund_wrong_asset: "Refund in the wrong token",
  refund_short: "Refund is short",
  paid_not_delivered: "Paid, and nothing came back",
  delivered_not_paid: "Delivered, and never paid",
  paid_request_rejected: "Paid for a rejected request",
  refund_claims_high: "Unusually many refund requests",
  hold_reclaimable: "Escrow hold can be reclaimed",
  refund_excess: "Refunded too much",
  refund_unexpected: "Refund with no record",
  payment_underpaid: "Order underpaid",
  payment_overpaid: "Order overpaid",
  payment_duplicate: "Paid twice",
  payment_late: "Paid late",
  payment_missing: "Payment never arrived",
  payment_wrong_asset: "Payment in the wrong token",
  payment_unmatched: "Unexplained money",
  claim_mismatch: "Claimed transaction does not fit",
  ambiguous_match: "Transfer needs a decision",
  match_reorged: "Transfer left the chain",
  refund_destination_stale: "Refund owed to a stale wallet",
  refund_unverified_destination: "Refund address is not verified",
  refund_needs_address: "Refund needs an address",
  refund_exceeds_payment: "Refund is more than was paid",
  refund_address_requested: "Payer asks for a new address",
  payout_changed: "Payout was changed",
  payout_repeated: "Payout was sent twice",
  payout_incomplete: "Payout was sent in part",
  payout_outdated: "Payout is outdated",
  stale_wallet_received: "Money reached our old wallet",
  deadline_approaching: "Deadline is near",
  payment_over_cap: "Payment over its cap",
  run_over_cap: "Run over its cap",
  day_over_cap: "Day over its cap",
  merchant_over_cap: "Merchant over its cap",
  new_merchant: "New merchant",
  resource_paid_twice: "Same resource bought again",
  watcher_stalled: "Watcher has stalled",
});

export const ALERT_KINDS = [...ALERT_TITLES.keys()];

const TITLES = new Map([
  ...ALERT_TITLES,
  ...glossary({
    off_ramp: "Off-ramp",
    tx_hash: "Transaction",
    refunds_lost: "Refunds stranded or misdirected",
    purchase_refunds_lost: "Refunds stranded at our wallets",
    addresses: "Addresses that joined or left",
    audit: "Audit trail",
  }),
]);

const RULES = glossary({
  manual: "A person matched it.",
  tx_hash: "It is in the transaction that the record names.",
  nonce: "The payer’s authorization for this order caused it.",
  payout: "It is the line of a payout that holds this refund.",
  exact: "The parties and the amount are the same, and it came in time.",
  batch: "It equals the sum of several open records between these parties.",
  late: "The parties and the amount are the same, but the order had expired.",
  amount: "The order names no payer, and this payment of its price could be for no unpaid order.",
  resent: "It repeats a stranded refund, this time to a live wallet.",
  party: "The amount differs, but this was the only open record between these parties.",
  surplus: "It is a further transfer, after the record was filled.",
  misdirected: "It is the refund’s amount, but to the wrong address or in the wrong token.",
  escrow: "It is a step of this order’s escrow payment.",
  adopted: "No order was on record, so one was made from the payment.",
  undeclared: "It went back to the payer, and no refund record accounts for it.",
});

/** @type {[Tone, string[]][]} */
const TONES = [
  [
    "good",
    [
      "paid",
      "settled",
      "settled_elsewhere",
      "received",
      "active",
      "send",
      "delivered",
      "resolved",
      "closed",
      "match",
      "new",
    ],
  ],
  [
    "warn",
    [
      "warning",
      "underpaid",
      "overpaid",
      "short",
      "at_risk",
      "review",
      "rotated",
      "waiting",
      "unmatched",
      "changed",
      "outdated",
      "partly_paid",
    ],
  ],
  ["bad", ["critical", "overdue", "stranded", "misdirected", "unverified", "stale", "stop", "failed", "forbid"]],
  ["info", ["info", "confirming", "held", "requested", "acknowledged", "reserved"]],
];

/** @param {string} name Such as `written_off` or `alert.noted`. */
export function title(name) {
  const spaced = name.replace(/[_.]/g, " ");
  return TITLES.get(name) ?? spaced.charAt(0).toUpperCase() + spaced.slice(1);
}

/** @param {string} rule */
export const ruleInWords = (rule) => RULES.get(rule) ?? `Matched by the rule “${title(rule)}”.`;

/** @param {string} name */
export const toneOf = (name) => TONES.find(([, names]) => names.includes(name))?.[0] ?? "plain";

/** @param {number} count */
export const figure = (count) => count.toLocaleString("en-US");

/** @type {(count: number, noun: string, nouns?: string) => string} */
export const counted = (count, noun, nouns = `${noun}s`) => `${figure(count)} ${count === 1 ? noun : nouns}`;
