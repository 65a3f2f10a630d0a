//! The footprints of transfers.

use foldhash::{HashMap, HashSet};

use super::{Footprint, Span, Stage, Topic};
use crate::domain::{Address, Amount, Hash, Rule, Timestamp, Transfer};
use crate::matching::rails::{escrow, vouchers};
use crate::matching::rules::{amount, exact, near_misses, surplus, undeclared};
use crate::matching::working_set::{Position, Slot, WorkingSet};
use crate::matching::{hops, outcomes};

/// The last rule that took any of a transfer, and the obligation that it gave it to.
#[derive(Clone, Copy, Default)]
pub struct Use {
    pub taker: Option<(Slot, Rule)>,
    /// What orders and recorded refunds have of it.
    pub allocated: Amount,
}

/// What became of each transfer, worked out once for them all.
pub struct Uses {
    pub by_position: Vec<Use>,
    /// The transfers of each transaction that an order with no payer claims.
    pub bundles: HashMap<Hash, Vec<Position>>,
    /// When some record named each address that money was passed on through.
    pub forwarders_named_at: HashMap<Address, Timestamp>,
    /// The escrow payments that an order has taken by its nonce.
    pub escrows_by_nonce: HashSet<Hash>,
    /// The payees and amounts of the orders that name no payer.
    pub prices: HashSet<(Address, Amount)>,
}

impl Uses {
    pub fn of(work: &WorkingSet<'_>) -> Self {
        let mut by_position = vec![Use::default(); work.transfers.len()];
        for (slot, obligation) in work.obligations.iter().enumerate() {
            for part in &obligation.allocations {
                let used = &mut by_position[part.position];
                used.allocated += part.amount;
                // Only claims, decisions and payouts take less than all that is left.
                let may_leave_some = |rule| matches!(rule, Rule::Manual | Rule::TxHash | Rule::Nonce | Rule::Payout);
                if used.taker.is_none_or(|(_, rule)| may_leave_some(rule)) {
                    used.taker = Some((slot, part.rule));
                }
            }
        }
        let payerless = work.facts.orders.iter().filter(|order| order.payer.is_none());
        let mut bundles = HashMap::from_iter(payerless.clone().filter_map(|order| Some((order.tx_hash?, Vec::new()))));
        for (position, transfer) in work.transfers.iter().enumerate() {
            bundles.entry(transfer.tx_hash).and_modify(|bundle| bundle.push(position));
        }
        Self {
            by_position,
            bundles,
            forwarders_named_at: hops::named_at(work.facts),
            escrows_by_nonce: escrow::payments::taken_by_nonce(work),
            prices: payerless.map(|order| (order.payee, order.amount)).collect(),
        }
    }
}

/// What a transfer reads whatever becomes of it.
pub fn transfer_claims(transfer: &Transfer) -> Footprint {
    let mut footprint = Footprint::at(transfer.timestamp);
    footprint.read_transaction(transfer.tx_hash);
    let terms = transfer.escrow.iter().flat_map(|leg| [leg.terms.nonce, leg.terms.payment]);
    for claimed in transfer.nonce.into_iter().chain(terms) {
        footprint.join(Topic::Claim(claimed), Span::TIMELESS);
        footprint.read_claim(claimed);
    }
    footprint
}

pub(super) fn of_transfer(work: &WorkingSet<'_>, uses: &Uses, position: Position) -> Footprint {
    let stored = work.facts.transfers[work.transfer_inputs[position]];
    let (mut footprint, used) = (transfer_claims(stored), uses.by_position[position]);
    if work.trail.is_plain_payment[position] {
        exact::reach_of_payment(work, position, used, &mut footprint);
        return footprint;
    }
    // Contracts may have passed the money on, so the rules may have seen another sender.
    let (seen, now) = (work.seen(stored), Span::at(stored.timestamp));
    let is_whole = used.allocated == stored.amount;
    let last_rule = used.taker.filter(|_| is_whole).map(|(slot, rule)| (slot < work.order_count, rule));
    let is_simply_refunded = matches!(last_rule, Some((false, Rule::TxHash | Rule::Exact)));
    let is_closed = is_simply_refunded && !stored.is_hop() && !work.parties.is_stale(stored.to, stored.timestamp);
    footprint.join(if is_closed { Topic::Refunded(stored.to) } else { Topic::Arrivals(stored.to) }, now);
    [stored.from, seen.from].into_iter().for_each(|from| footprint.join(Topic::Departures(from), now));
    // The check must find a refund whose order's payment has gone to another order.
    let has_lost_payment = |slot| work.order_paid(slot).is_zero() || work.obligations[slot].order.cancelled;
    let is_refunded = (used.taker)
        .is_some_and(|(slot, rule)| slot >= work.order_count && rule != Rule::Misdirected && !has_lost_payment(slot));
    if !is_refunded && !work.parties.only_sells(stored.to) {
        footprint.join(Topic::Unrefunded(stored.to), now);
    }
    hops::reach(stored, &uses.forwarders_named_at, &mut footprint);
    escrow::payments::reach_of_leg(stored, uses, &mut footprint);
    vouchers::reach_of_deposit(work, position, &mut footprint);
    outcomes::reach(work, seen, &mut footprint);

    footprint.is_stray = !(is_simply_refunded || last_rule == Some((true, Rule::Adopted)));
    if !work.trail.was_free[position] {
        return footprint;
    }
    if work.parties.is_payee(seen.to) {
        exact::reach_of_loose(seen, &mut footprint);
        amount::reach_of_transfer(work, uses, position, seen, &mut footprint);
        if !matches!(last_rule, Some((true, Rule::Batch | Rule::Late | Rule::Amount))) {
            surplus::reach_of_payment(work, position, seen, used, &mut footprint);
            near_misses::reach_of_transfer(work, seen, &mut footprint);
        }
    }
    if last_rule.is_some_and(|(is_payment, rule)| is_payment && rule != Rule::Adopted) {
        return footprint;
    }
    exact::reach_of_arrival(work, position, used, &mut footprint);
    // A refund watches what arrives while it is open.
    if !is_simply_refunded {
        footprint.read_watchers(Stage::WeakRules, Topic::Arrivals(seen.to), now);
    }
    use Rule::{Batch, Exact, Party, Payout, Resent, TxHash};
    if !matches!(last_rule, Some((false, TxHash | Payout | Exact | Batch | Resent | Party))) {
        let sent = work.transfers[position];
        surplus::reach_of_refund(work, position, sent, &mut footprint);
        undeclared::reach(work, position, sent, &mut footprint);
    }
    footprint
}
