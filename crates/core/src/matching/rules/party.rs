//! `party`: any other amount between the parties, if just one obligation is open between them.

use std::ops::Range;

use super::{open_routes, open_windows};
use crate::domain::Rule;
use crate::matching::sweep::{NotOne, only, sweep};
use crate::matching::working_set::{Doubt, Kind, Position, Slot, WorkingSet};

pub fn apply(work: &mut WorkingSet<'_>, kind: Kind) {
    let mut windows = open_windows(work, kind);
    for (slot, window) in &mut windows {
        if let Some(refund) = work.obligations[*slot].refund {
            window.start = window.start.max(work.first_at(refund.dated_at()));
        }
    }
    take_any(work, kind, windows);
}

/// An order that has been paid in part is still the obvious one after it has expired.
pub fn late(work: &mut WorkingSet<'_>) {
    let begun = work.open_slots(Kind::Payment).filter(|&slot| !work.obligations[slot].filled.is_zero());
    let windows = begun.map(|slot| (slot, work.late_window(slot))).collect();
    take_any(work, Kind::Payment, windows);
}

fn take_any(work: &mut WorkingSet<'_>, kind: Kind, windows: Vec<(Slot, Range<Position>)>) {
    sweep(work, windows, open_routes, |work, queues, position| {
        let route = work.route_of(kind, position);
        let doubt = match only(queues.takers(work, &route, position)) {
            Ok(slot) if kind == Kind::Refund && work.left[position] > work.order_paid(slot) => Doubt::MoreThanPaid,
            Ok(slot) => return work.allocate_rest(slot, position, Rule::Party),
            Err(NotOne::Several) => Doubt::SeveralOpen,
            Err(NotOne::None) => return,
        };
        queues.hold_for_decision(work, &route, position, doubt, |work, slot| work.may_take(slot, position));
    });
}
