//! `batch`: one transfer for the oldest two or more open obligations between its parties.

use std::ops::Range;

use super::{open_routes, open_windows};
use crate::domain::{Amount, Rule};
use crate::matching::sweep::sweep;
use crate::matching::working_set::{Kind, Position, Slot, WorkingSet};

pub fn apply(work: &mut WorkingSet<'_>, kind: Kind) {
    let windows = open_windows(work, kind);
    take_sums(work, kind, windows);
}

/// A batch of small refunds passes over the larger ones that are open beside it.
pub fn of_small_refunds(work: &mut WorkingSet<'_>) {
    let mut windows = open_windows(work, Kind::Refund);
    windows.retain(|&(slot, _)| work.is_small(slot));
    take_sums(work, Kind::Refund, windows);
}

fn take_sums(work: &mut WorkingSet<'_>, kind: Kind, windows: Vec<(Slot, Range<Position>)>) {
    sweep(work, windows, open_routes, |work, queues, position| {
        let (route, amount) = (work.route_of(kind, position), work.left[position]);
        if queues.total_owed(&route) < amount {
            return;
        }
        let mut sum = Amount::ZERO;
        let mut oldest = Vec::new();
        for slot in queues.takers(work, &route, position) {
            sum += work.owed(slot);
            oldest.push(slot);
            if sum >= amount {
                break;
            }
        }
        if sum == amount && oldest.len() >= 2 {
            for slot in oldest {
                work.allocate(slot, position, work.owed(slot), Rule::Batch);
            }
        }
    });
}
