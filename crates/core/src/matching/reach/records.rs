//! The footprints of orders, refunds and decisions.

use smallvec::SmallVec;

use super::{Footprint, Span, Stage, Topic, Uses};
use crate::domain::{Address, Amount, Hash, Order, Outcome, Refund, Rule, Timestamp};
use crate::matching::rails::{escrow, vouchers};
use crate::matching::rules::{amount, claims, exact, near_misses, payout, surplus};
use crate::matching::working_set::{Slot, WorkingSet};

/// What an order reads whatever becomes of it.
pub fn order_claims(order: &Order) -> Footprint {
    let mut footprint = Footprint::at(order.created_at);
    footprint.read(Stage::Claims, Topic::Family(&order.id), Span::TIMELESS);
    order.tx_hash.inspect(|&hash| footprint.read_transaction(hash));
    order.nonce.inspect(|&nonce| footprint.read_claim(nonce));
    vouchers::reach_of_order(order, &mut footprint);
    footprint
}

pub fn refund_claims(refund: &Refund) -> Footprint {
    let mut footprint = Footprint::at(refund.dated_at());
    footprint.join(Topic::Family(&refund.order_id), Span::TIMELESS);
    if let Some(hash) = refund.tx_hash {
        footprint.join(Topic::Claim(hash), Span::TIMELESS);
        footprint.read_transaction(hash);
    }
    footprint
}

/// A decision is tied to the transaction, since a reorg may take the transfer away and bring it back.
pub fn of_decision(order_id: &str, tx_hash: Hash) -> Footprint {
    let mut footprint = Footprint::default();
    footprint.join(Topic::Family(order_id), Span::TIMELESS);
    footprint.join(Topic::Claim(tx_hash), Span::TIMELESS);
    footprint.read_transaction(tx_hash);
    footprint.finished()
}

pub(super) fn of_order(work: &WorkingSet<'_>, uses: &Uses, slot: Slot) -> Footprint {
    let obligation = &work.obligations[slot];
    let (order, mut footprint) = (obligation.order, order_claims(obligation.order));
    let made = Span::of(order.payable_from(), order.created_at);
    let topic = if order.adopted { Topic::Adopted } else { Topic::Orders };
    for party in work.payers(slot) {
        footprint.join(topic(party, Some(order.payee)), made);
    }
    claims::reach_of_order(work, uses, slot, &mut footprint);
    escrow::payments::reach_of_order(work, slot, &mut footprint);
    if !order.adopted {
        exact::reach_of_order(work, slot, &mut footprint);
        surplus::reach_of_order(work, slot, &mut footprint);
        amount::reach_of_order(work, slot, &mut footprint);
        near_misses::reach_of_order(work, slot, &mut footprint);
    }
    footprint
}

/// The time from which nothing more can happen to a refund's money, if there is one.
fn settled_at(work: &WorkingSet<'_>, slot: Slot, refund: &Refund) -> Option<Timestamp> {
    let parts = &work.obligations[slot].allocations;
    let holds_its_claim = |hash| parts.iter().all(|part| work.transfers[part.position].tx_hash == hash);
    let is_simple = work.owed(slot) == Amount::ZERO
        && parts.iter().all(|part| part.outcome == Some(Outcome::Received) && part.rule != Rule::Manual)
        && refund.settlements.is_empty()
        && refund.tx_hash.is_none_or(holds_its_claim);
    parts.last().filter(|_| is_simple).map(|last| work.transfers[last.position].timestamp)
}

pub(super) fn of_refund(work: &WorkingSet<'_>, slot: Slot, refund: &Refund) -> Footprint {
    let (obligation, mut footprint) = (&work.obligations[slot], refund_claims(refund));
    let approved = Span::at(refund.dated_at());
    // A record that names a forwarder makes it a party.
    refund.destination.inspect(|&to| footprint.join(Topic::Orders(to, Some(obligation.order.payee)), approved));
    let parts = obligation.allocations.iter().map(|part| work.transfers[part.position]);
    let mut destinations: SmallVec<[Address; 2]> = work.accepted_destinations(slot);
    destinations.extend(work.paying_address(slot).into_iter().chain(parts.clone().map(|sent| sent.to)));
    destinations.sort_unstable();
    destinations.dedup();

    let settled_at = settled_at(work, slot, refund);
    let earliest = work.paid_at(slot).max(refund.dated_at() - work.policy.refund_lookback).whole_second();
    let earliest = parts.map(|sent| sent.timestamp).fold(earliest, Timestamp::min);
    let (stage, span) = match (settled_at, &obligation.allocations[..]) {
        _ if !obligation.takes_part => (Stage::NearTwins, approved),
        // Any wallet may be named as a sender, so no transfer knows by itself that such a refund concerns it.
        _ if refund.sender.is_some() => (Stage::WeakRules, Span::ALWAYS),
        // Equal refunds are paid oldest first, so any few of them pair off as they did among all.
        (Some(at), [only]) if matches!(only.rule, Rule::TxHash | Rule::Exact) => {
            (Stage::NearTwins, Span::of(earliest, at))
        }
        (Some(at), _) => (Stage::WeakRules, Span::of(earliest, at)),
        (None, _) => (Stage::WeakRules, Span::of(earliest, Timestamp::MAX)),
    };
    payout::reach_of_refund(work, slot, &mut footprint);
    for to in destinations {
        footprint.watch(stage, Topic::Arrivals(to), span);
        footprint.join(Topic::Refunds(to), approved);
        exact::reach_of_refund(work, slot, to, span, &mut footprint);
        // Small refunds wait for each other, and one may hold another's transfer until its own claim is read.
        if obligation.takes_part && settled_at.is_none() {
            if work.is_small(slot) || refund.tx_hash.is_some() {
                footprint.join(Topic::Unsettled(to), Span::ALWAYS);
            }
            footprint.watch(Stage::Verdict, Topic::Unsettled(to), Span::ALWAYS);
        }
    }
    footprint
}
