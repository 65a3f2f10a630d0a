//! `adopted`: a payment that no record takes is an order of its own. It runs after the rules for records, so a record
//! that comes later wins.

use foldhash::{HashMap, HashSet};

use super::near_misses;
use crate::domain::{Direction, Order, Rule, Side};
use crate::matching::working_set::{Kind, Position, Slot, WorkingSet};

/// Adopted orders that have no payment yet, with the transfers that they were made from.
fn unpaid(work: &WorkingSet<'_>) -> HashMap<Position, Slot> {
    let is_unpaid =
        |&slot: &Slot| work.obligations[slot].order.adopted && work.obligations[slot].allocations.is_empty();
    let slots: HashMap<&str, Slot> =
        (0..work.order_count).filter(is_unpaid).map(|slot| (&*work.obligations[slot].order.id, slot)).collect();
    if slots.is_empty() {
        return HashMap::default();
    }
    let transfers = work.transfers.iter().enumerate();
    transfers.filter_map(|(position, transfer)| Some((position, *slots.get(&*Order::adopted_id(transfer))?))).collect()
}

fn take(work: &mut WorkingSet<'_>, slot: Slot, position: Position) {
    work.obligations[slot].takes_part = true;
    work.allocate_rest(slot, position, Rule::Adopted);
}

fn is_untouched(work: &WorkingSet<'_>, position: Position) -> bool {
    work.left[position] == work.transfers[position].amount
}

/// A refund needs its order's payment first. If a recorded order has taken that, the refund is now that order's.
pub fn for_recorded_refunds(work: &mut WorkingSet<'_>) {
    let refunds: Vec<Slot> = work.slots(Kind::Refund).filter(|&slot| work.obligations[slot].order.adopted).collect();
    if refunds.is_empty() {
        return;
    }
    let payments: HashMap<Slot, Position> = unpaid(work).into_iter().map(|(position, slot)| (slot, position)).collect();
    let mut takers = HashMap::default();
    for slot in (0..work.order_count).rev() {
        takers.extend(work.obligations[slot].allocations.iter().map(|part| (part.position, slot)));
    }
    for slot in refunds {
        let order_slot = work.obligations[slot].order_slot;
        let Some(&position) = payments.get(&order_slot) else { continue };
        if let Some(&taker) = takers.get(&position) {
            (work.obligations[slot].order, work.obligations[slot].order_slot) = (work.obligations[taker].order, taker);
        } else if is_untouched(work, position) {
            take(work, order_slot, position);
        }
    }
}

pub fn apply(work: &mut WorkingSet<'_>) {
    let orders = unpaid(work);
    if orders.is_empty() && work.policy.adopt.is_none() {
        return;
    }
    near_misses::apply(work);
    // Money that goes back to someone who has paid a recorded order is a refund.
    let ways_back: HashSet<_> = work
        .slots(Kind::Payment)
        .filter(|&slot| !work.obligations[slot].order.adopted)
        .flat_map(|slot| super::undeclared::routes_back(work, slot))
        .collect();
    for position in work.free_positions().collect::<Vec<_>>() {
        let order = orders.get(&position).copied();
        let side = order.map(|slot| work.obligations[slot].order.side).or(work.policy.adopt);
        let is_refund = ways_back.contains(&super::undeclared::route_of(work, position));
        let Some(side) = side.filter(|&side| !is_refund && is_payment(work, position, side)) else { continue };
        match order {
            Some(slot) => take(work, slot, position),
            None if is_new_enough(work, position) => work.adoptable.push(Order::adopt(work.transfers[position], side)),
            None => {}
        }
    }
}

fn is_payment(work: &WorkingSet<'_>, position: Position, side: Side) -> bool {
    let (transfer, parties) = (work.transfers[position], work.parties);
    let (ours, direction, other) = match side {
        Side::Sale => (transfer.to, Direction::In, transfer.from),
        Side::Purchase => (transfer.from, Direction::Out, transfer.to),
    };
    // Dust that nobody signed for is a poisoner's.
    let is_dust = transfer.amount < work.policy.unmatched_min && transfer.nonce.is_none() && side == Side::Sale;
    is_untouched(work, position)
        && parties.must_explain(ours, direction)
        && !(is_dust
            || other.is_burn()
            || parties.needs_no_order(other)
            || parties.is_guarantor(other)
            || parties.is_stale(other, transfer.timestamp))
        && !work.awaits_escrow(transfer)
        && work.facts.classes.of(transfer).is_none()
}

fn is_new_enough(work: &WorkingSet<'_>, position: Position) -> bool {
    let (block, evidence) = (work.transfers[position].block_number, work.facts.evidence);
    evidence.is_final(block) && block >= evidence.start_block && !work.is_untraced(position)
}
