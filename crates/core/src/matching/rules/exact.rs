//! `exact` and `late`: the same parties and the amount still owed.

use std::ops::Range;

use super::twins::Twins;
use super::{open_windows, route_and_amount, with_amount};
use crate::domain::{Reported, Rule};
use crate::matching::sweep::sweep;
use crate::matching::working_set::{Kind, Position, Slot, WorkingSet};

pub fn in_window(work: &mut WorkingSet<'_>, kind: Kind) {
    let windows = open_windows(work, kind);
    take_equal(work, kind, windows, Rule::Exact);
}

pub fn late(work: &mut WorkingSet<'_>) {
    let windows = work.open_slots(Kind::Payment).map(|slot| (slot, work.late_window(slot))).collect();
    take_equal(work, Kind::Payment, windows, Rule::Late);
}

fn take_equal(work: &mut WorkingSet<'_>, kind: Kind, windows: Vec<(Slot, Range<Position>)>, rule: Rule) {
    sweep(
        work,
        windows,
        |work, slot| {
            let keys = with_amount(work, slot, work.owed(slot));
            keys.into_iter().map(|key| (key, is_failed_attempt(work, slot))).collect()
        },
        |work, queues, position| {
            let key = route_and_amount(work, kind, position);
            let first = |has_failed| match kind {
                Kind::Payment => Twins { work, queues, key: (key, has_failed), position }.likeliest(),
                Kind::Refund => queues.takers(work, &(key, has_failed), position).next(),
            };
            if let Some(slot) = first(false).or_else(|| first(true)) {
                work.allocate_rest(slot, position, rule);
            }
        },
    );
}

/// A payment that is reported as failed may still land, but its retry is the likelier cause of a transfer.
fn is_failed_attempt(work: &WorkingSet<'_>, slot: Slot) -> bool {
    let obligation = &work.obligations[slot];
    obligation.refund.is_none() && obligation.order.x402.as_ref().is_some_and(|x402| x402.reported == Reported::Failed)
}
