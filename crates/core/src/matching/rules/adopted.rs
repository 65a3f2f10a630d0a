//! `adopted`: a payment that no record takes is an order of its own. It runs after the rules for records, so a record
//! that comes later wins.

use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::near_misses;
use crate::domain::{Direction, Order, Rule, Side};
use crate::matching::ledger::{Kind, Ledger, Position, Slot};

/// A retry loop pays again within this time.
const QUICK_REPEAT: Duration = Duration::from_secs(60);

/// Adopted orders that have no payment yet, with the transfers that they were made from.
fn unpaid(ledger: &Ledger<'_>) -> HashMap<Position, Slot> {
    let is_unpaid =
        |&slot: &Slot| ledger.obligations[slot].order.adopted && ledger.obligations[slot].allocations.is_empty();
    let slots: HashMap<&str, Slot> =
        (0..ledger.order_count).filter(is_unpaid).map(|slot| (&*ledger.obligations[slot].order.id, slot)).collect();
    if slots.is_empty() {
        return HashMap::default();
    }
    let transfers = ledger.transfers.iter().enumerate();
    transfers.filter_map(|(position, transfer)| Some((position, *slots.get(&*Order::adopted_id(transfer))?))).collect()
}

fn take(ledger: &mut Ledger<'_>, slot: Slot, position: Position) {
    ledger.obligations[slot].takes_part = true;
    ledger.allocate_rest(slot, position, Rule::Adopted);
}

fn is_untouched(ledger: &Ledger<'_>, position: Position) -> bool {
    ledger.left[position] == ledger.transfers[position].amount
}

/// A refund needs its order's payment first. If a recorded order has taken that, the refund is now that order's.
pub fn for_recorded_refunds(ledger: &mut Ledger<'_>) {
    let refunds: Vec<Slot> =
        ledger.slots(Kind::Refund).filter(|&slot| ledger.obligations[slot].order.adopted).collect();
    if refunds.is_empty() {
        return;
    }
    let payments: HashMap<Slot, Position> =
        unpaid(ledger).into_iter().map(|(position, slot)| (slot, position)).collect();
    let mut takers = HashMap::default();
    for slot in (0..ledger.order_count).rev() {
        takers.extend(ledger.obligations[slot].allocations.iter().map(|part| (part.position, slot)));
    }
    for slot in refunds {
        let order_slot = ledger.obligations[slot].order_slot;
        let Some(&position) = payments.get(&order_slot) else { continue };
        if let Some(&taker) = takers.get(&position) {
            (ledger.obligations[slot].order, ledger.obligations[slot].order_slot) =
                (ledger.obligations[taker].order, taker);
        } else if is_untouched(ledger, position) {
            take(ledger, order_slot, position);
        }
    }
}

pub fn apply(ledger: &mut Ledger<'_>) {
    let orders = unpaid(ledger);
    if orders.is_empty() && ledger.policy.adopt.is_none() {
        return;
    }
    near_misses::apply(ledger);
    // Money that goes back to someone who has paid a recorded order is a refund.
    let ways_back: HashSet<_> = ledger
        .slots(Kind::Payment)
        .filter(|&slot| !ledger.obligations[slot].order.adopted)
        .flat_map(|slot| super::undeclared::routes_back(ledger, slot))
        .collect();
    for position in ledger.free_positions().collect::<Vec<_>>() {
        let order = orders.get(&position).copied();
        let side = order.map(|slot| ledger.obligations[slot].order.side).or(ledger.policy.adopt);
        let is_refund = ways_back.contains(&super::undeclared::route_of(ledger, position));
        let Some(side) = side.filter(|&side| !is_refund && is_payment(ledger, position, side)) else { continue };
        match order {
            Some(slot) => take(ledger, slot, position),
            None if is_new_enough(ledger, position) => {
                ledger.adoptable.push(Order::adopt(ledger.transfers[position], side))
            }
            None => {}
        }
    }
}

fn is_payment(ledger: &Ledger<'_>, position: Position, side: Side) -> bool {
    let (transfer, parties) = (ledger.transfers[position], ledger.parties);
    let (ours, direction, other) = match side {
        Side::Sale => (transfer.to, Direction::In, transfer.from),
        Side::Purchase => (transfer.from, Direction::Out, transfer.to),
    };
    // Dust that nobody signed for is a poisoner's.
    let is_dust = transfer.amount < ledger.policy.unmatched_min && transfer.nonce.is_none() && side == Side::Sale;
    is_untouched(ledger, position)
        && parties.must_explain(ours, direction)
        && !(is_dust
            || other.is_burn()
            || parties.needs_no_order(other)
            || parties.is_guarantor(other)
            || parties.is_stale(other, transfer.timestamp))
        && !ledger.awaits_escrow(transfer)
        && ledger.facts.classes.of(transfer).is_none()
}

fn is_new_enough(ledger: &Ledger<'_>, position: Position) -> bool {
    let (block, evidence) = (ledger.transfers[position].block_number, ledger.facts.evidence);
    evidence.is_final(block) && block >= evidence.start_block && !ledger.is_untraced(position)
}

/// For each adopted order that quickly repeats another payment, the order that the one before it paid.
pub fn quick_repeats(ledger: &Ledger<'_>) -> HashMap<Slot, Slot> {
    if !ledger.obligations.iter().any(|obligation| obligation.order.adopted) {
        return HashMap::default();
    }
    let mut payments: Vec<(Position, Slot)> =
        ledger.slots(Kind::Payment).filter_map(|slot| Some((ledger.first_payment(slot)?, slot))).collect();
    payments.sort_unstable();
    let (mut latest, mut repeats) = (HashMap::default(), HashMap::default());
    for (position, slot) in payments {
        let paid = ledger.transfers[position];
        let before = latest.insert((paid.from, paid.to, paid.asset, paid.amount), (paid.timestamp, slot));
        let before = before
            .filter(|&(at, _)| ledger.obligations[slot].order.adopted && paid.timestamp.since(at) <= QUICK_REPEAT);
        repeats.extend(before.map(|(_, earlier)| (slot, earlier)));
    }
    repeats
}
