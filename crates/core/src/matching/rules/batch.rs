//! `batch`: one transfer for the oldest two or more open obligations between its parties.

use std::ops::Range;

use super::{open_routes, open_windows};
use crate::domain::{Amount, Rule};
use crate::matching::ledger::{Kind, Ledger, Position, Slot};
use crate::matching::sweep::sweep;

pub fn apply(ledger: &mut Ledger<'_>, kind: Kind) {
    let windows = open_windows(ledger, kind);
    take_sums(ledger, kind, windows);
}

/// A batch of small refunds passes over the larger ones that are open beside it.
pub fn of_small_refunds(ledger: &mut Ledger<'_>) {
    let mut windows = open_windows(ledger, Kind::Refund);
    windows.retain(|&(slot, _)| ledger.is_small(slot));
    take_sums(ledger, Kind::Refund, windows);
}

fn take_sums(ledger: &mut Ledger<'_>, kind: Kind, windows: Vec<(Slot, Range<Position>)>) {
    sweep(ledger, windows, open_routes, |ledger, queues, position| {
        let (route, amount) = (ledger.route_of(kind, position), ledger.left[position]);
        if queues.total_owed(&route) < amount {
            return;
        }
        let mut sum = Amount::ZERO;
        let mut oldest = Vec::new();
        for slot in queues.takers(ledger, &route, position) {
            sum += ledger.owed(slot);
            oldest.push(slot);
            if sum >= amount {
                break;
            }
        }
        if sum == amount && oldest.len() >= 2 {
            for slot in oldest {
                ledger.allocate(slot, position, ledger.owed(slot), Rule::Batch);
            }
        }
    });
}
