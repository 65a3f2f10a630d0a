//! `surplus`: a further transfer in the window of obligations that are already filled.

use foldhash::{HashMap, HashSet};

use super::{free_routes, route_and_amount, undeclared, with_amount};
use crate::domain::{Address, Amount, Asset, Rule};
use crate::matching::ledger::{Kind, Ledger, Position, Route, Slot};
use crate::matching::sweep::{only, sweep};

pub fn apply(ledger: &mut Ledger<'_>, kind: Kind) {
    // A payer that signs again uses a new nonce, so nonces do not set surplus apart.
    let route_of = |ledger: &Ledger<'_>, position| Route { carries_nonce: false, ..ledger.route_of(kind, position) };
    let in_use = free_routes(ledger, |position| route_of(ledger, position));
    let windows: Vec<_> = (ledger.slots(kind))
        // A sender that no record names may be an exchange, which pays for many customers.
        .filter(|&slot| kind == Kind::Refund || ledger.obligations[slot].order.payer.is_some())
        .filter(|&slot| ledger.owed(slot).is_zero() && ledger.routes(slot).iter().any(|route| in_use.contains(route)))
        .map(|slot| (slot, ledger.window(slot)))
        .collect();
    let unrefunded =
        if kind == Kind::Refund && !windows.is_empty() { unrefunded_since(ledger) } else { HashMap::default() };

    let keys = |ledger: &Ledger<'_>, slot: Slot| {
        let amount = ledger.obligations[slot].amount;
        (ledger.routes(slot).into_iter().filter(|route| !route.carries_nonce))
            .flat_map(|route| [(route, Some(amount)), (route, None)])
            .collect()
    };
    sweep(ledger, windows, keys, |ledger, queues, position| {
        if unrefunded.get(&undeclared::route_of(ledger, position)).is_some_and(|&paid| paid < position) {
            return;
        }
        let (route, amount) = (route_of(ledger, position), ledger.left[position]);
        let taker = (queues.takers(ledger, &(route, Some(amount)), position).next_back())
            .or_else(|| only(queues.takers(ledger, &(route, None), position)).ok())
            .filter(|&slot| kind == Kind::Payment || amount <= ledger.order_paid(slot));
        if let Some(slot) = taker {
            ledger.allocate_rest(slot, position, Rule::Surplus);
        }
    });
}

/// Free transfers to us from a stale wallet, up to what we had stranded there. They are no second payment.
pub fn sent_back_by_stale_wallets(ledger: &Ledger<'_>) -> Vec<Position> {
    let parties = ledger.parties;
    let is_stale_customer = |address, time| parties.is_stale(address, time) && !parties.is_ours(address);
    let is_candidate = |position: Position| {
        let transfer = ledger.transfers[position];
        !ledger.left[position].is_zero()
            && is_stale_customer(transfer.from, transfer.timestamp)
            && parties.is_ours(transfer.to)
    };
    let Some(last) = (0..ledger.transfers.len()).rfind(|&position| is_candidate(position)) else { return Vec::new() };
    let (mut stranded, mut found) = (HashMap::<(Address, Asset), Amount>::default(), Vec::new());
    for (position, transfer) in ledger.transfers[..=last].iter().enumerate() {
        if parties.is_ours(transfer.from) && is_stale_customer(transfer.to, transfer.timestamp) {
            *stranded.entry((transfer.to, transfer.asset)).or_default() += transfer.amount;
        } else if let Some(held) = stranded.get_mut(&(transfer.from, transfer.asset))
            && is_candidate(position)
            && *held >= ledger.left[position]
        {
            *held -= ledger.left[position];
            found.push(position);
        }
    }
    found
}

/// The whole of a refund, sent although some or all of it was settled by other means.
pub fn after_settlements(ledger: &mut Ledger<'_>) {
    let is_settled_elsewhere =
        |&slot: &Slot| ledger.obligations[slot].refund.is_some_and(|refund| !refund.settlements.is_empty());
    let windows =
        ledger.slots(Kind::Refund).filter(is_settled_elsewhere).map(|slot| (slot, ledger.window(slot))).collect();
    let keys = |ledger: &Ledger<'_>, slot: Slot| {
        let unsent = ledger.obligations[slot].refund.filter(|_| ledger.obligations[slot].filled.is_zero());
        with_amount(ledger, slot, unsent.map(|refund| refund.amount).unwrap_or_default())
    };
    sweep(ledger, windows, keys, |ledger, queues, position| {
        let oldest = queues.takers(ledger, &route_and_amount(ledger, Kind::Refund, position), position).next();
        if let Some(slot) = oldest {
            ledger.allocate_rest(slot, position, Rule::Surplus);
        }
    });
}

/// For each route back to a payer, the first payment of an order that has had no refund.
fn unrefunded_since(ledger: &Ledger<'_>) -> HashMap<Route, Position> {
    let in_use = free_routes(ledger, |position| undeclared::route_of(ledger, position));
    let refunded: HashSet<Slot> = (ledger.slots(Kind::Refund).map(|slot| &ledger.obligations[slot]))
        .filter(|refund| !refund.filled.is_zero() || refund.amount.is_zero())
        .map(|refund| refund.order_slot)
        .collect();
    let mut since = HashMap::default();
    for slot in ledger.slots(Kind::Payment).filter(|slot| !refunded.contains(slot)) {
        let Some(paid) = ledger.first_payment(slot) else { continue };
        for route in undeclared::routes_back(ledger, slot).into_iter().filter(|route| in_use.contains(route)) {
            since.entry(route).and_modify(|first: &mut Position| *first = paid.min(*first)).or_insert(paid);
        }
    }
    since
}
