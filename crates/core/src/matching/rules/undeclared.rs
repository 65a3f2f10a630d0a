//! `undeclared`: money goes back to a payer, and no refund record takes it.

use foldhash::HashMap;

use super::free_routes;
use crate::domain::{Amount, Outcome, Refund, Rule};
use crate::matching::ledger::{Allocation, Kind, Ledger, Position, Route, Routes, Slot, Source};
use crate::matching::sweep::sweep;

pub fn apply(ledger: &mut Ledger<'_>) {
    let in_use = free_routes(ledger, |position| route_of(ledger, position));
    let mut most_paid: HashMap<Route, Amount> = HashMap::default();
    let mut windows = Vec::new();
    for slot in ledger.slots(Kind::Payment) {
        let Some(paid) = ledger.first_payment(slot) else { continue };
        let mut routes = routes_back(ledger, slot).into_iter().filter(|route| in_use.contains(route)).peekable();
        if routes.peek().is_some() {
            windows.push((slot, paid + 1..ledger.transfers.len()));
        }
        for route in routes {
            let most = most_paid.entry(route).or_default();
            *most = ledger.order_paid(slot).max(*most);
        }
    }

    let declared = sent_for_recorded_refunds(ledger);
    let keys = |ledger: &Ledger<'_>, slot: Slot| {
        let obligation = &ledger.obligations[slot];
        let undeclared: Amount = ledger.undeclared_refunds(slot).iter().map(|part| part.amount).sum();
        let kept = obligation.filled - undeclared - declared.get(&slot).copied().unwrap_or_default();
        let amounts = [None, Some(kept - obligation.amount), Some(kept.min(obligation.amount))];
        routes_back(ledger, slot).into_iter().flat_map(|route| amounts.map(|amount| (route, amount))).collect()
    };
    sweep(ledger, windows, keys, |ledger, queues, position| {
        let (route, amount) = (route_of(ledger, position), ledger.left[position]);
        if most_paid.get(&route).is_none_or(|&most| most < amount) {
            return;
        }
        let newest = [Some(amount), None].into_iter().find_map(|wanted| {
            (queues.waiting(&(route, wanted)))
                .rfind(|&slot| ledger.is_allowed(slot, position) && amount <= ledger.order_paid(slot))
        });
        if let Some(slot) = newest {
            let outcome = Some(ledger.first_outcome(position, Rule::Undeclared));
            let part = Allocation { position, amount, rule: Rule::Undeclared, outcome };
            let parts = ledger.undeclared.entry(slot).or_default();
            parts.insert(parts.partition_point(|earlier| earlier.position <= position), part);
            ledger.left[position] = Amount::ZERO;
            ledger.touched.push(slot);
        }
    });
}

/// By order slot.
fn sent_for_recorded_refunds(ledger: &Ledger<'_>) -> HashMap<Slot, Amount> {
    let mut sent: HashMap<Slot, Amount> = HashMap::default();
    for refund in ledger.slots(Kind::Refund).map(|slot| &ledger.obligations[slot]) {
        let received = refund.allocations.iter().filter(|part| part.outcome == Some(Outcome::Received));
        *sent.entry(refund.order_slot).or_default() +=
            received.map(|part| part.amount).chain(refund.refund.map(Refund::settled_elsewhere)).sum();
    }
    sent
}

/// Unlike a recorded refund, this one is accepted from the payee itself or a guarantor only.
pub fn route_of(ledger: &Ledger<'_>, position: Position) -> Route {
    let transfer = ledger.transfers[position];
    let source =
        if ledger.parties.is_guarantor(transfer.from) { Source::Guarantor } else { Source::Address(transfer.from) };
    Route { source, to: transfer.to, asset: transfer.asset, carries_nonce: false }
}

pub fn routes_back(ledger: &Ledger<'_>, slot: Slot) -> Routes {
    let order = ledger.obligations[slot].order;
    let sources = [Some(Source::Address(order.payee)), ledger.parties.has_guarantors().then_some(Source::Guarantor)];
    (ledger.paying_address(slot).into_iter().chain(order.refund_to))
        .flat_map(|address| ledger.parties.kin(address))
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
