//! `escrow`: an order's refunds take what the escrow refunded of its payment.

use foldhash::HashMap;

use crate::domain::{Amount, EscrowStep, Refund, Rule};
use crate::matching::ledger::{Allocation, Kind, Ledger, Position, Slot};

/// The event names the payment, so only which of its order's refunds it is can be in doubt.
pub fn apply(ledger: &mut Ledger<'_>) {
    let mut recorded: HashMap<Slot, Vec<Slot>> = HashMap::default();
    for slot in ledger.slots(Kind::Refund).filter(|&slot| ledger.is_escrowed(slot)) {
        recorded.entry(ledger.obligations[slot].order_slot).or_default().push(slot);
    }
    let sent: Vec<_> =
        ledger.escrows.iter().map(|(&slot, payment)| (slot, ledger.legs_of(payment, &[EscrowStep::Refund]))).collect();
    for (order, legs) in sent {
        let refunds = recorded.get(&order).map_or(&[][..], Vec::as_slice);
        for choose in [claimants, equal_or_batch, only_open] {
            for &position in &legs {
                let is_open = |&slot: &Slot| !ledger.owed(slot).is_zero() && ledger.is_allowed(slot, position);
                for slot in choose(ledger, position, refunds.iter().copied().filter(is_open).collect()) {
                    settle(ledger, slot, position);
                }
            }
        }
        for position in legs {
            let (amount, rule) = (std::mem::take(&mut ledger.left[position]), Rule::Undeclared);
            let outcome = Some(ledger.first_outcome(position, rule));
            if !amount.is_zero() {
                ledger.undeclared.entry(order).or_default().push(Allocation { position, amount, rule, outcome });
            }
        }
    }
}

fn claimants(ledger: &Ledger<'_>, position: Position, mut open: Vec<Slot>) -> Vec<Slot> {
    open.retain(|&slot| ledger.obligations[slot].claimed_tx() == Some(ledger.transfers[position].tx_hash));
    open.sort_by_key(|&slot| ledger.owed(slot) != ledger.left[position]);
    open
}

fn equal_or_batch(ledger: &Ledger<'_>, position: Position, mut open: Vec<Slot>) -> Vec<Slot> {
    open.retain(|&slot| ledger.window(slot).contains(&position));
    if let Some(&equal) = open.iter().find(|&&slot| ledger.owed(slot) == ledger.left[position]) {
        return vec![equal];
    }
    let mut total = Amount::ZERO;
    let last = open.iter().position(|&slot| {
        total += ledger.owed(slot);
        total == ledger.left[position]
    });
    open.truncate(last.map_or(0, |last| last + 1));
    open
}

fn only_open(ledger: &Ledger<'_>, position: Position, mut open: Vec<Slot>) -> Vec<Slot> {
    let was_approved = |refund: &Refund| ledger.first_at(refund.dated_at()) <= position;
    open.retain(|&slot| ledger.obligations[slot].refund.is_some_and(was_approved));
    if open.len() == 1 { open } else { Vec::new() }
}

fn settle(ledger: &mut Ledger<'_>, slot: Slot, position: Position) {
    let amount = ledger.owed(slot).min(ledger.left[position]);
    // The escrow pays the original payer, whatever other address was agreed.
    let is_owed_there = ledger.accepted_destinations(slot).contains(&ledger.transfers[position].to);
    if !amount.is_zero() {
        ledger.allocate(slot, position, amount, if is_owed_there { Rule::Escrow } else { Rule::Misdirected });
    }
}
