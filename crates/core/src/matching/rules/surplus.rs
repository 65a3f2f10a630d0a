//! `surplus`: a further transfer in the window of obligations that are already filled.

use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::repeats::QUICK_REPEAT;
use super::{free_routes, route_and_amount, undeclared, with_amount};
use crate::domain::{Address, Amount, Asset, Rule, Transfer};
use crate::matching::reach::{Footprint, Span, Stage, Topic, Use};
use crate::matching::sweep::{only, sweep};
use crate::matching::working_set::{Kind, Position, Route, Slot, WorkingSet};

pub fn apply(work: &mut WorkingSet<'_>, kind: Kind) {
    // A payer that signs again uses a new nonce, so nonces do not set surplus apart.
    let route_of = |work: &WorkingSet<'_>, position| Route { carries_nonce: false, ..work.route_of(kind, position) };
    let in_use = free_routes(work, |position| route_of(work, position));
    let windows: Vec<_> = (work.slots(kind))
        // A sender that no record names may be an exchange, which pays for many customers.
        .filter(|&slot| kind == Kind::Refund || work.obligations[slot].order.payer.is_some())
        .filter(|&slot| work.owed(slot).is_zero() && work.routes(slot).iter().any(|route| in_use.contains(route)))
        .map(|slot| (slot, work.window(slot)))
        .collect();
    let unrefunded =
        if kind == Kind::Refund && !windows.is_empty() { unrefunded_since(work) } else { HashMap::default() };

    let keys = |work: &WorkingSet<'_>, slot: Slot| {
        let amount = work.obligations[slot].amount;
        (work.routes(slot).into_iter().filter(|route| !route.carries_nonce))
            .flat_map(|route| [(route, Some(amount)), (route, None)])
            .collect()
    };
    sweep(work, windows, keys, |work, queues, position| {
        if unrefunded.get(&undeclared::route_of(work, position)).is_some_and(|&paid| paid < position) {
            return;
        }
        let (route, amount) = (route_of(work, position), work.left[position]);
        let taker = (queues.takers(work, &(route, Some(amount)), position).next_back())
            .or_else(|| only(queues.takers(work, &(route, None), position)).ok())
            .filter(|&slot| kind == Kind::Payment || amount <= work.order_paid(slot));
        if let Some(slot) = taker {
            work.allocate_rest(slot, position, Rule::Surplus);
        }
    });
}

/// Free transfers to us from a stale wallet, up to what we had stranded there. They are no second payment.
pub fn sent_back_by_stale_wallets(work: &WorkingSet<'_>) -> Vec<Position> {
    let parties = work.parties;
    let is_stale_customer = |address, time| parties.is_stale(address, time) && !parties.is_ours(address);
    let is_candidate = |position: Position| {
        let transfer = work.transfers[position];
        !work.left[position].is_zero()
            && is_stale_customer(transfer.from, transfer.timestamp)
            && parties.is_ours(transfer.to)
    };
    let Some(last) = (0..work.transfers.len()).rfind(|&position| is_candidate(position)) else { return Vec::new() };
    let (mut stranded, mut found) = (HashMap::<(Address, Asset), Amount>::default(), Vec::new());
    for (position, transfer) in work.transfers[..=last].iter().enumerate() {
        let is_refund = parties.is_ours(transfer.from) && !work.trail.is_plain_payment[position];
        if is_refund && is_stale_customer(transfer.to, transfer.timestamp) {
            *stranded.entry((transfer.to, transfer.asset)).or_default() += transfer.amount;
        } else if let Some(held) = stranded.get_mut(&(transfer.from, transfer.asset))
            && is_candidate(position)
            && *held >= work.left[position]
        {
            *held -= work.left[position];
            found.push(position);
        }
    }
    found
}

/// The whole of a refund, sent although some or all of it was settled by other means.
pub fn after_settlements(work: &mut WorkingSet<'_>) {
    let is_settled_elsewhere =
        |&slot: &Slot| work.obligations[slot].refund.is_some_and(|refund| !refund.settlements.is_empty());
    let windows = work.slots(Kind::Refund).filter(is_settled_elsewhere).map(|slot| (slot, work.window(slot))).collect();
    let keys = |work: &WorkingSet<'_>, slot: Slot| {
        let unsent = work.obligations[slot].refund.filter(|_| work.obligations[slot].filled.is_zero());
        with_amount(work, slot, unsent.map(|refund| refund.amount).unwrap_or_default())
    };
    sweep(work, windows, keys, |work, queues, position| {
        let oldest = queues.takers(work, &route_and_amount(work, Kind::Refund, position), position).next();
        if let Some(slot) = oldest {
            work.allocate_rest(slot, position, Rule::Surplus);
        }
    });
}

/// For each route back to a payer, the first payment of an order that has had no refund.
fn unrefunded_since(work: &WorkingSet<'_>) -> HashMap<Route, Position> {
    let in_use = free_routes(work, |position| undeclared::route_of(work, position));
    let refunded: HashSet<Slot> = (work.slots(Kind::Refund).map(|slot| &work.obligations[slot]))
        .filter(|refund| !refund.filled.is_zero() || refund.amount.is_zero())
        .map(|refund| refund.order_slot)
        .collect();
    let mut since = HashMap::default();
    for slot in work.slots(Kind::Payment).filter(|slot| !refunded.contains(slot)) {
        let Some(paid) = work.first_payment(slot) else { continue };
        for route in undeclared::routes_back(work, slot).into_iter().filter(|route| in_use.contains(route)) {
            since.entry(route).and_modify(|first: &mut Position| *first = paid.min(*first)).or_insert(paid);
        }
    }
    since
}

/// When the orders were made whose window, if it is of the usual length, holds this transfer or has only just closed.
pub fn made_for(work: &WorkingSet<'_>, transfer: &Transfer) -> Span {
    let (time, policy) = (transfer.timestamp, work.policy);
    Span::of(time - policy.payment_window - QUICK_REPEAT, time + policy.skew + Duration::from_secs(1))
}

/// An order with a longer window than usual cannot be found by when it was made, so it stays among the open ones.
pub fn reach_of_order(work: &WorkingSet<'_>, slot: Slot, footprint: &mut Footprint) {
    let (obligation, policy) = (&work.obligations[slot], work.policy);
    let order = obligation.order;
    let (usual_end, expiry) = (order.created_at + policy.payment_window, policy.expires_at(order));
    for payer in [order.payer, work.paying_address(slot)].into_iter().flatten().filter(|_| expiry > usual_end) {
        footprint.join(Topic::Open(payer, Some(order.payee)), Span::of(usual_end, expiry + QUICK_REPEAT));
    }
}

fn may_send_refunds(work: &WorkingSet<'_>, sender: Address) -> bool {
    let parties = work.parties;
    parties.is_payee(sender)
        || parties.is_ours(sender)
        || parties.is_guarantor(sender)
        || parties.is_adopted_payee(sender)
}

pub fn reach_of_payment(
    work: &WorkingSet<'_>,
    position: Position,
    transfer: &Transfer,
    used: Use,
    footprint: &mut Footprint,
) {
    let mut span = made_for(work, transfer);
    let taker = used.taker.map(|(slot, rule)| (slot < work.order_count, rule, &work.obligations[slot]));
    let is_equal = taker.is_some_and(|(_, rule, taker)| {
        taker.allocations.iter().any(|part| (part.position, part.rule, part.amount) == (position, rule, taker.amount))
    });
    match taker.filter(|_| is_equal) {
        // Its own refund keeps it from the rules that would take any amount.
        Some((false, Rule::Exact, _)) => return,
        // The newest equal order takes it, so no older one matters.
        Some((true, Rule::Surplus, taker)) => {
            span.since = span.since.max(taker.order.created_at.millis()).min(span.until)
        }
        _ => {}
    }
    footprint.watch(Stage::WeakRules, Topic::Orders(transfer.from, Some(transfer.to)), span);
    // A transfer in the shape of any recorded refund is no payment.
    if may_send_refunds(work, transfer.from) {
        footprint.watch(Stage::WeakRules, Topic::Refunds(transfer.to), Span::ALWAYS);
    }
}

/// A refund's window never closes. But one order that was never refunded keeps this rule away from the transfer.
pub fn reach_of_refund(work: &WorkingSet<'_>, position: Position, transfer: &Transfer, footprint: &mut Footprint) {
    let is_unrefunded = |&slot: &Slot| !work.obligations[slot].order.adopted && !work.has_refunds(slot);
    if may_send_refunds(work, transfer.from) && !work.trail.equal_undeclared.get(&position).is_some_and(is_unrefunded) {
        footprint.watch(Stage::WeakRules, Topic::Refunds(transfer.to), Span::ALWAYS);
    }
}
