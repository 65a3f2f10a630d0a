//! `escrow`: an order's refunds take what the escrow refunded of its payment.

use foldhash::HashMap;

use crate::domain::{Amount, EscrowStep, Refund, Rule};
use crate::matching::working_set::{Allocation, Kind, Position, Slot, WorkingSet};

/// The event names the payment, so only which of its order's refunds it is can be in doubt.
pub fn apply(work: &mut WorkingSet<'_>) {
    let mut recorded: HashMap<Slot, Vec<Slot>> = HashMap::default();
    for slot in work.slots(Kind::Refund).filter(|&slot| work.is_escrowed(slot)) {
        recorded.entry(work.obligations[slot].order_slot).or_default().push(slot);
    }
    let sent: Vec<_> =
        work.escrows.iter().map(|(&slot, payment)| (slot, work.legs_of(payment, &[EscrowStep::Refund]))).collect();
    for (order, legs) in sent {
        let refunds = recorded.get(&order).map_or(&[][..], Vec::as_slice);
        for choose in [claimants, equal_or_batch, only_open] {
            for &position in &legs {
                let is_open = |&slot: &Slot| !work.owed(slot).is_zero() && work.is_allowed(slot, position);
                for slot in choose(work, position, refunds.iter().copied().filter(is_open).collect()) {
                    settle(work, slot, position);
                }
            }
        }
        for position in legs {
            let (amount, rule) = (std::mem::take(&mut work.left[position]), Rule::Undeclared);
            let outcome = Some(work.first_outcome(position, rule));
            if !amount.is_zero() {
                work.undeclared.entry(order).or_default().push(Allocation { position, amount, rule, outcome });
            }
        }
    }
}

fn claimants(work: &WorkingSet<'_>, position: Position, mut open: Vec<Slot>) -> Vec<Slot> {
    open.retain(|&slot| work.obligations[slot].claimed_tx() == Some(work.transfers[position].tx_hash));
    open.sort_by_key(|&slot| work.owed(slot) != work.left[position]);
    open
}

fn equal_or_batch(work: &WorkingSet<'_>, position: Position, mut open: Vec<Slot>) -> Vec<Slot> {
    open.retain(|&slot| work.window(slot).contains(&position));
    if let Some(&equal) = open.iter().find(|&&slot| work.owed(slot) == work.left[position]) {
        return vec![equal];
    }
    let mut total = Amount::ZERO;
    let last = open.iter().position(|&slot| {
        total += work.owed(slot);
        total == work.left[position]
    });
    open.truncate(last.map_or(0, |last| last + 1));
    open
}

fn only_open(work: &WorkingSet<'_>, position: Position, mut open: Vec<Slot>) -> Vec<Slot> {
    let was_approved = |refund: &Refund| work.first_at(refund.dated_at()) <= position;
    open.retain(|&slot| work.obligations[slot].refund.is_some_and(was_approved));
    if open.len() == 1 { open } else { Vec::new() }
}

fn settle(work: &mut WorkingSet<'_>, slot: Slot, position: Position) {
    let amount = work.owed(slot).min(work.left[position]);
    // The escrow pays the original payer, whatever other address was agreed.
    let is_owed_there = work.accepted_destinations(slot).contains(&work.transfers[position].to);
    if !amount.is_zero() {
        work.allocate(slot, position, amount, if is_owed_there { Rule::Escrow } else { Rule::Misdirected });
    }
}
