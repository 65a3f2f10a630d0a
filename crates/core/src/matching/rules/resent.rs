//! `resent`: stranded money is sent again, this time to a live wallet.

use super::{route_and_amount, with_amount};
use crate::domain::{Amount, Outcome, Rule};
use crate::matching::sweep::sweep;
use crate::matching::working_set::{Allocation, Kind, Slot, WorkingSet};

pub fn apply(work: &mut WorkingSet<'_>) {
    let windows = (work.slots(Kind::Refund))
        .filter_map(|slot| {
            let first = work.obligations[slot].allocations.iter().find(|part| is_stranded(part))?;
            Some((slot, first.position + 1..work.transfers.len()))
        })
        .collect();
    sweep(
        work,
        windows,
        |work, slot| with_amount(work, slot, not_yet_resent(work, slot)),
        |work, queues, position| {
            let transfer = work.transfers[position];
            if work.parties.is_stale(transfer.to, transfer.timestamp) {
                return;
            }
            let oldest = queues.takers(work, &route_and_amount(work, Kind::Refund, position), position).next();
            if let Some(slot) = oldest {
                work.allocate_rest(slot, position, Rule::Resent);
            }
        },
    );
}

fn is_stranded(part: &Allocation) -> bool {
    part.outcome == Some(Outcome::Stranded)
}

fn not_yet_resent(work: &WorkingSet<'_>, slot: Slot) -> Amount {
    let sum = |counts: fn(&Allocation) -> bool| -> Amount {
        work.obligations[slot].allocations.iter().filter(|part| counts(part)).map(|part| part.amount).sum()
    };
    sum(is_stranded) - sum(|part| part.rule == Rule::Resent)
}
