//! `undeclared`: money goes back to a payer, and no refund record takes it.

use foldhash::HashMap;

use super::free_routes;
use crate::domain::{Amount, Outcome, Refund, Rule, Transfer};
use crate::matching::reach::{Footprint, Span, Stage, Topic};
use crate::matching::sweep::sweep;
use crate::matching::working_set::{Allocation, Kind, Position, Route, Routes, Slot, Source, WorkingSet};

pub fn apply(work: &mut WorkingSet<'_>) {
    let in_use = free_routes(work, |position| route_of(work, position));
    let mut most_paid: HashMap<Route, Amount> = HashMap::default();
    let mut windows = Vec::new();
    for slot in work.slots(Kind::Payment) {
        let Some(paid) = work.first_payment(slot) else { continue };
        let mut routes = routes_back(work, slot).into_iter().filter(|route| in_use.contains(route)).peekable();
        if routes.peek().is_some() {
            windows.push((slot, paid + 1..work.transfers.len()));
        }
        for route in routes {
            let most = most_paid.entry(route).or_default();
            *most = work.order_paid(slot).max(*most);
        }
    }

    let declared = sent_for_recorded_refunds(work);
    let keys = |work: &WorkingSet<'_>, slot: Slot| {
        let obligation = &work.obligations[slot];
        let undeclared: Amount = work.undeclared_refunds(slot).iter().map(|part| part.amount).sum();
        let kept = obligation.filled - undeclared - declared.get(&slot).copied().unwrap_or_default();
        let amounts = [None, Some(kept - obligation.amount), Some(kept.min(obligation.amount))];
        routes_back(work, slot).into_iter().flat_map(|route| amounts.map(|amount| (route, amount))).collect()
    };
    sweep(work, windows, keys, |work, queues, position| {
        let (route, amount) = (route_of(work, position), work.left[position]);
        if most_paid.get(&route).is_none_or(|&most| most < amount) {
            return;
        }
        let newest = [Some(amount), None].into_iter().find_map(|wanted| {
            let fits = |&slot: &Slot| work.is_allowed(slot, position) && amount <= work.order_paid(slot);
            Some((queues.waiting(&(route, wanted)).rfind(fits)?, wanted.is_some()))
        });
        if let Some((slot, is_equal)) = newest {
            work.trail.equal_undeclared.extend(is_equal.then_some((position, slot)));
            let outcome = Some(work.first_outcome(position, Rule::Undeclared));
            let part = Allocation { position, amount, rule: Rule::Undeclared, outcome };
            let parts = work.undeclared.entry(slot).or_default();
            parts.insert(parts.partition_point(|earlier| earlier.position <= position), part);
            work.left[position] = Amount::ZERO;
            work.touched.push(slot);
        }
    });
}

/// By order slot.
fn sent_for_recorded_refunds(work: &WorkingSet<'_>) -> HashMap<Slot, Amount> {
    let mut sent: HashMap<Slot, Amount> = HashMap::default();
    for refund in work.slots(Kind::Refund).map(|slot| &work.obligations[slot]) {
        let received = refund.allocations.iter().filter(|part| part.outcome == Some(Outcome::Received));
        *sent.entry(refund.order_slot).or_default() +=
            received.map(|part| part.amount).chain(refund.refund.map(Refund::settled_elsewhere)).sum();
    }
    sent
}

/// Unlike a recorded refund, this one is accepted from the payee itself or a guarantor only.
pub fn route_of(work: &WorkingSet<'_>, position: Position) -> Route {
    let transfer = work.transfers[position];
    let source =
        if work.parties.is_guarantor(transfer.from) { Source::Guarantor } else { Source::Address(transfer.from) };
    Route { source, to: transfer.to, asset: transfer.asset, carries_nonce: false }
}

pub fn routes_back(work: &WorkingSet<'_>, slot: Slot) -> Routes {
    let order = work.obligations[slot].order;
    let sources = [Some(Source::Address(order.payee)), work.parties.has_guarantors().then_some(Source::Guarantor)];
    (work.paying_address(slot).into_iter().chain(order.refund_to))
        .flat_map(|address| work.parties.kin(address))
        .flat_map(|to| {
            sources.into_iter().flatten().map(move |source| Route {
                source,
                to,
                asset: order.asset,
                carries_nonce: false,
            })
        })
        .collect()
}

/// The newest order that had kept just this amount takes the transfer. With none, any order of its receiver may matter.
pub fn reach(work: &WorkingSet<'_>, position: Position, transfer: &Transfer, footprint: &mut Footprint) {
    let (parties, sender) = (work.parties, transfer.from);
    let payee = Some(sender).filter(|_| !parties.is_guarantor(sender));
    let taker = work.trail.equal_undeclared.get(&position).map(|&slot| (slot, work.obligations[slot].order));
    let span = taker.map_or(Span::ALWAYS, |(_, order)| {
        let since = order.created_at.millis();
        Span { since, until: super::surplus::made_for(work, transfer).until.max(since) }
    });
    // An older order that was never refunded may be what keeps `surplus` away.
    let may_be_surplus = taker.is_some_and(|(slot, order)| order.adopted || work.has_refunds(slot));
    for payer in parties.ancestors(transfer.to) {
        if payee.is_none_or(|payee| parties.is_payee(payee)) {
            let since = if may_be_surplus { 0 } else { span.since };
            footprint.watch(Stage::WeakRules, Topic::Orders(payer, payee), Span { since, ..span });
        }
        if payee.is_none_or(|payee| parties.is_adopted_payee(payee)) {
            footprint.watch(Stage::WeakRules, Topic::Adopted(payer, payee), span);
        }
    }
}
