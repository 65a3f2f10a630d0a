//! `resent`: stranded money is sent again, this time to a live wallet.

use super::{route_and_amount, with_amount};
use crate::domain::{Amount, Outcome, Rule};
use crate::matching::ledger::{Allocation, Kind, Ledger, Slot};
use crate::matching::sweep::sweep;

pub fn apply(ledger: &mut Ledger<'_>) {
    let windows = (ledger.slots(Kind::Refund))
        .filter_map(|slot| {
            let first = ledger.obligations[slot].allocations.iter().find(|part| is_stranded(part))?;
            Some((slot, first.position + 1..ledger.transfers.len()))
        })
        .collect();
    sweep(
        ledger,
        windows,
        |ledger, slot| with_amount(ledger, slot, not_yet_resent(ledger, slot)),
        |ledger, queues, position| {
            let transfer = ledger.transfers[position];
            if ledger.parties.is_stale(transfer.to, transfer.timestamp) {
                return;
            }
            let oldest = queues.takers(ledger, &route_and_amount(ledger, Kind::Refund, position), position).next();
            if let Some(slot) = oldest {
                ledger.allocate_rest(slot, position, Rule::Resent);
            }
        },
    );
}

fn is_stranded(part: &Allocation) -> bool {
    part.outcome == Some(Outcome::Stranded)
}

fn not_yet_resent(ledger: &Ledger<'_>, slot: Slot) -> Amount {
    let sum = |counts: fn(&Allocation) -> bool| -> Amount {
        ledger.obligations[slot].allocations.iter().filter(|part| counts(part)).map(|part| part.amount).sum()
    };
    sum(is_stranded) - sum(|part| part.rule == Rule::Resent)
}
