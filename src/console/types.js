// The API's objects, as far as the console reads them. /openapi.json has them whole.

/**
 * @template T
 * @typedef {{data: T[], next: string | null}} List
 */

/** @typedef {{name: string | null, role: "viewer" | "ingest" | "operator" | "admin", csrf_token: string | null, chain_id: number}} Session */
/** @typedef {{remaining_blocks: number, remaining_seconds: number | null, by_index: boolean}} Backfill */
/**
 * @typedef {{head_block: number | null, scanned_block: number | null, scanned_at: string | null, as_of: string | null,
 *   caught_up: boolean, last_event: number, poll_seconds: number, backfill: Backfill | null,
 *   trouble: string | null}} Status
 */
/**
 * @typedef {{method: string, served: boolean | null, refusal: string | null, max_blocks: number | null,
 *   refused_depth: number | null, max_batch: number | null, calls_per_minute: number, calls: number,
 *   throttled: number}} MethodReport
 */
/** @typedef {{name: string, host: string | null, problem: string | null, methods: MethodReport[]}} NodeReport */
/** @typedef {{nodes: NodeReport[], calls_per_month: number | null, follows_every_payer: boolean}} Nodes */
/**
 * @typedef {{id: number, type: string, timestamp: string, actor: string | null, who?: string | null, why?: string | null,
 *   cause?: string | null, changes?: Record<string, {old: any, new: any}> | null, data: any}} LogEvent
 */
/** @typedef {{at: string, who: string | null, why: string | null}} Handling */
/** @typedef {{amount: string, count: number}} Tally */

/**
 * @typedef {{transfer_id: string, tx_hash: string, timestamp: string, from: string, to: string, asset: string,
 *   amount: string, rule: string, final: boolean, outcome?: string, at_risk?: boolean, unverified?: boolean,
 *   legs?: {to: string}[]}} Match
 */

/**
 * @typedef {{id: string, side: string, payer: string | null, payee: string, amount: string, asset: string,
 *   created_at: string, expires_at: string | null, tx_hash: string | null, refund_to: string | null,
 *   refund_deadline: string | null, metadata: object | null, status: string, paid: string, refunded: string,
 *   undeclared_loss: string, loss_written_off: string, history: string, matches: Match[],
 *   authorization_canceled_at?: string, paid_elsewhere?: string, x402?: {stripe_charge_id?: string, gateway_transfer_id?: string},
 *   customer?: string, adopted?: boolean, payer_uncertain?: boolean, escrow?: {payer: string, held: string, refundable: string}}} Order
 */

/**
 * @typedef {{id: string, order_id: string, amount: string, asset: string, approved_at: string | null, due_at: string | null,
 *   destination: string | null, reason: string | null, tx_hash: string | null, status: string, received: string, loss: string, written_off: string,
 *   loss_written_off: string, settled_elsewhere: string, owed_to: string | null, approved_by?: string,
 *   past_due?: boolean, reserved?: boolean, payout?: {id: string}, channel: string,
 *   requested_address?: {address: string, note: string | null, approved_by: string | null}, etag?: string}} Refund
 */

/** @typedef {{code: string, message: string}} Reason */

/**
 * @typedef {{destination: string, amount: string, refund_ids: string[], part: number, status: string,
 *   tx_hash: string | null, reasons?: Reason[]}} PayoutLine
 */

/**
 * @typedef {{id: string, status: string, from: string, asset: string, amount: string, paid: string, line_count: number,
 *   refund_count: number, held_count: number, parts: number, created_at: string, created_by: string | null,
 *   cancelled: Handling | null, lines: PayoutLine[],
 *   held: {refund_id: string, order_id: string, amount: string, asset: string, reasons: Reason[]}[]}} Payout
 */

/**
 * @typedef {{address: string, label: string | null, status: string, stale_since: string, sweep_to: string | null,
 *   balances: {asset: string, amount: string}[]}} OldWallet
 */

/**
 * @typedef {{address: string, label: string | null, status: string, effective_at: string | null,
 *   successor: string | null, expires_at: string | null, role: string, customer?: string}} Wallet
 */

/** @typedef {{payments: number, paid: string, refunded: string, owed: string, lost: string, last_paid_at: string | null}} Sums */
/** @typedef {Sums & {id: string, label: string | null, asset: string}} Customer */
/** @typedef {List<Customer> & {totals: Sums & {count: number, returning: number}, quiet_since?: string}} CustomerList */

/** @typedef {{order_id: string, refund_id: string | null, amount: string, rule: string, outcome: string | null}} Allocation */

/**
 * @typedef {{id: string, tx_hash: string, block_number: number | null, timestamp: string, from: string, to: string,
 *   amount: string, asset: string, final: boolean, allocations: Allocation[], class: string | null, etag?: string}} Transfer
 */

/** @typedef {Transfer & {unexplained: string, address: string, direction: string, counterparty: string}} Unexplained */
/** @typedef {List<Unexplained> & {totals: {asset: string, direction: string, count: number, total: string}[]}} UnexplainedList */

/**
 * @typedef {{order_id: string, refund_id: string | null, status: string, amount: string, owed: string, asset: string,
 *   address: string | null, at: string, why: string, decision: {action: string, who: string, why: string} | null}} Candidate
 */

/**
 * @typedef {Handling & {id: string, class: string, transfer_id: string | null, counterparty: string | null,
 *   direction: string | null, undone: Handling | null}} Classification
 */

/**
 * @typedef {{id: string, kind: string, severity: string, state: string, message: string, order_id: string | null,
 *   refund_id: string | null, transfer_id: string | null, tx_hash: string | null, address: string | null,
 *   counterparty: string | null, amount: string | null, asset: string | null, due_at: string | null, opened_at: string,
 *   owner: string | null, snoozed_until: string | null, acknowledged: Handling | null, resolved: Handling | null,
 *   notes: object[], payout_id?: string, etag?: string}} Alert
 */

/**
 * @typedef {{counterparty: string | null, kind: string, severity: string, asset: string | null, count: number,
 *   total: string, oldest_at: string, due_at: string | null}} AlertGroup
 */

/**
 * @typedef {{id: string, what: string, refund_id: string | null, amount: string, asset: string, who: string,
 *   approver: string, why: string, undone: Handling | null}} WriteOff
 */

/**
 * @typedef {{order: Order, refunds: Refund[], alerts: Alert[], write_offs: WriteOff[], complete: boolean,
 *   etag: string, refund_etags: Record<string, string>, entries: (Omit<LogEvent, "id"> & {refund_id: string | null})[]}} Timeline
 */

/**
 * @typedef {{asset: string, assets: string[], outstanding: Tally, overdue: Tally, lost: Tally, at_risk: Tally,
 *   orders: Record<string, number>, refunds: Record<string, number>,
 *   days: {date: string, payments: Tally, refunds: Tally}[],
 *   time_to_refund: {within_seconds: number | null, count: number}[]}} Totals
 */

/**
 * @typedef {{verdict: string, declared: boolean, signals: {code: string, message: string, transactions: string[]}[],
 *   probable_successor: string | null, scan: string, last_sent_at: string | null,
 *   comeback_rate?: ComebackRate}} Standing
 */

/**
 * @typedef {{signal: string | null, quiet_days: number, wallets: number, came_back: number, within_days: number,
 *   as_of: string}} ComebackRate
 */

/** @typedef {{purpose: string, address: string, named_by: string | null, confirmed: {by: string} | null}} Nomination */

/**
 * @typedef {Wallet & Standing & {lineage: string[], refund_to: string | null, named: Nomination[], etag?: string,
 *   stranded: {order_id: string, refund_id: string | null, timestamp: string, amount: string, asset: string,
 *   moved_since: boolean | null}[]}} WalletReport
 */

/**
 * @typedef {{id: number, channel: string, type: string, alert_id: string | null, record_id: string | null, later: number,
 *   state: string, attempts: number,
 *   created_at: string, next_attempt_at: string | null, error: string | null}} Delivery
 */

/**
 * @typedef {Handling & {id: string, kind: string, file: string | null, records: number, state: string, key: string | null,
 *   undone: Handling | null}} Import
 */

/**
 * @typedef {{statuses: {order_id: string, refund_id: string | null, from: string | null, to: string}[],
 *   alerts_opened: Alert[], alerts_resolved: Alert[], totals: {asset: string, figure: string, from: string, to: string}[],
 *   addresses: {address: string, ours: boolean}[], warnings: string[], erases: string | null, complete: boolean}} Effect
 */

export {};
