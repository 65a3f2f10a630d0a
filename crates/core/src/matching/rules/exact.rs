//! `exact` and `late`: the same parties and the amount still owed.

use std::ops::Range;
use std::time::Duration;

use super::twins::{AT_ONCE, TOGETHER, Twins};
use super::{open_windows, route_and_amount, with_amount};
use crate::domain::{Address, Amount, Reported, Rule, Timestamp, Transfer};
use crate::matching::reach::{Footprint, Span, Stage, Topic, Use};
use crate::matching::sweep::sweep;
use crate::matching::working_set::{Kind, Position, Slot, WorkingSet};

pub fn in_window(work: &mut WorkingSet<'_>, kind: Kind) {
    let windows = open_windows(work, kind);
    take_equal(work, kind, windows, Rule::Exact);
}

pub fn late(work: &mut WorkingSet<'_>) {
    let windows = work.open_slots(Kind::Payment).map(|slot| (slot, work.late_window(slot))).collect();
    take_equal(work, Kind::Payment, windows, Rule::Late);
}

fn take_equal(work: &mut WorkingSet<'_>, kind: Kind, windows: Vec<(Slot, Range<Position>)>, rule: Rule) {
    sweep(
        work,
        windows,
        |work, slot| {
            let keys = with_amount(work, slot, work.owed(slot));
            keys.into_iter().map(|key| (key, is_failed_attempt(work, slot))).collect()
        },
        |work, queues, position| {
            let key = route_and_amount(work, kind, position);
            let first = |has_failed| match kind {
                Kind::Payment => Twins { work, queues, key: (key, has_failed), position }.likeliest(),
                Kind::Refund => queues.takers(work, &(key, has_failed), position).next(),
            };
            let pinned = || {
                let order = work.facts.pinned.get(&work.transfers[position].id).filter(|_| kind == Kind::Payment)?;
                let slot = work.slot_of(order)?;
                (rule == Rule::Exact && queues.has(&(key, is_failed_attempt(work, slot)), slot)).then_some(slot)
            };
            if let Some(slot) = pinned().or_else(|| first(false)).or_else(|| first(true)) {
                work.allocate_rest(slot, position, rule);
            }
        },
    );
}

/// A payment that is reported as failed may still land, but its retry is the likelier cause of a transfer.
fn is_failed_attempt(work: &WorkingSet<'_>, slot: Slot) -> bool {
    let obligation = &work.obligations[slot];
    obligation.refund.is_none() && obligation.order.x402.as_ref().is_some_and(|x402| x402.reported == Reported::Failed)
}

/// The span in which a transfer with no claim could have gone to an order that has a payer, by any rule but `surplus`.
pub fn open_span(work: &WorkingSet<'_>, slot: Slot) -> Option<Span> {
    let obligation = &work.obligations[slot];
    let (order, parts) = (obligation.order, &obligation.allocations);
    let is_claim = |rule| matches!(rule, Rule::Manual | Rule::TxHash | Rule::Nonce);
    let claimed: Amount = parts.iter().filter(|part| is_claim(part.rule)).map(|part| part.amount).sum();
    // An authorization that is still unused can cause only the transfer that carries its nonce.
    let is_unused = order.x402.is_some() && order.nonce.is_some() && claimed.is_zero();
    let has_payer = order.payer.is_some() || !claimed.is_zero();
    if !(obligation.takes_part && order.scheme.is_direct() && has_payer) || claimed >= obligation.amount {
        return None;
    }
    if is_unused && !work.facts.evidence.is_complete {
        return None;
    }
    let paid_at =
        parts.iter().find(|part| part.rule == Rule::Exact).map(|part| work.transfers[part.position].timestamp);
    Some(Span::of(work.policy.opens_at(order), paid_at.unwrap_or(work.policy.closes_at(order))))
}

pub fn reach_of_order(work: &WorkingSet<'_>, slot: Slot, footprint: &mut Footprint) {
    let obligation = &work.obligations[slot];
    if let Some((payer, span)) = obligation.payer.zip(open_span(work, slot)) {
        let topic = Topic::Open(payer, Some(obligation.order.payee));
        footprint.join(topic, span);
        // No allocation ties it to the transfer that it waits for a decision on.
        if obligation.awaits_decision || work.wrong_asset.contains_key(&slot) {
            footprint.read_watchers(Stage::WeakRules, topic, span);
        }
    }
}

/// The orders that are near enough to a payment to go before any other.
fn near(since: Timestamp, transfer: &Transfer) -> Span {
    Span::of(since, transfer.timestamp + TOGETHER + Duration::from_secs(1))
}

/// Of a transfer that a claim or `exact` took whole.
pub fn reach_of_payment(work: &WorkingSet<'_>, position: Position, used: Use, footprint: &mut Footprint) {
    let (Some((slot, Rule::Exact)), transfer) = (used.taker, work.transfers[position]) else { return };
    let (made_at, paid_at) = (work.obligations[slot].order.created_at, transfer.timestamp);
    let orders = Topic::Orders(transfer.from, Some(transfer.to));
    if (paid_at - AT_ONCE..=paid_at + TOGETHER).contains(&made_at) && !is_failed_attempt(work, slot) {
        let since = if made_at > paid_at { paid_at - AT_ONCE } else { made_at } - TOGETHER;
        footprint.watch(Stage::NearTwins, orders, near(since, transfer));
    } else {
        footprint.read(Stage::NearTwins, orders, near(paid_at - AT_ONCE - TOGETHER, transfer));
        footprint.watch(Stage::FarTwins, Topic::Open(transfer.from, Some(transfer.to)), Span::at(paid_at));
    }
}

/// Of a transfer that the weaker rules saw. They all choose among the orders that were open at its time.
pub fn reach_of_loose(transfer: &Transfer, footprint: &mut Footprint) {
    let (payer, payee) = (transfer.from, Some(transfer.to));
    footprint.read(
        Stage::NearTwins,
        Topic::Orders(payer, payee),
        near(transfer.timestamp - AT_ONCE - TOGETHER, transfer),
    );
    footprint.watch(Stage::WeakRules, Topic::Open(payer, payee), Span::at(transfer.timestamp));
}

/// Of a refund that waits for money at this address during this span.
pub fn reach_of_refund(work: &WorkingSet<'_>, slot: Slot, to: Address, span: Span, footprint: &mut Footprint) {
    let refund = &work.obligations[slot];
    let is_stronger = |rule| matches!(rule, Rule::Manual | Rule::Escrow | Rule::TxHash | Rule::Payout);
    let taken = refund.allocations.iter().filter(|part| is_stronger(part.rule)).map(|part| part.amount);
    let (amount, approved) = (refund.amount - taken.sum(), Span::at(refund.dated_at()));
    if refund.takes_part && !amount.is_zero() {
        footprint.join(Topic::Awaited(to, amount), span);
        footprint.join(Topic::EqualRefunds(to, amount), approved);
        // Equal refunds are paid oldest first, so of what is refunded already it can take only a later refund's.
        let until = span.until.saturating_add(work.policy.refund_lead().as_millis() as i64 + 1_000);
        let later = Span { until: until.max(approved.since), ..approved };
        footprint.read(Stage::NearTwins, Topic::EqualRefunds(to, amount), later);
    }
}

/// Of a transfer that no order has whole. Only refunds of its own amount can have it by this rule.
pub fn reach_of_arrival(work: &WorkingSet<'_>, position: Position, used: Use, footprint: &mut Footprint) {
    let (transfer, parts) = (work.transfers[position], used.taker.map(|(slot, _)| &work.obligations[slot].allocations));
    let taken = parts.into_iter().flatten().find(|part| (part.position, part.rule) == (position, Rule::Exact));
    // A payout's line looks for the whole amount, whatever a claim has taken of it.
    let rest = taken.map(|part| part.amount).filter(|&amount| amount != transfer.amount);
    for amount in rest.into_iter().chain([transfer.amount]) {
        footprint.read(Stage::NearTwins, Topic::Awaited(transfer.to, amount), Span::at(transfer.timestamp));
    }
}
