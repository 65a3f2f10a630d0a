//! `party`: any other amount between the parties, if just one obligation is open between them.

use std::ops::Range;

use super::{open_routes, open_windows};
use crate::domain::Rule;
use crate::matching::ledger::{Doubt, Kind, Ledger, Position, Slot};
use crate::matching::sweep::{NotOne, only, sweep};

pub fn apply(ledger: &mut Ledger<'_>, kind: Kind) {
    let mut windows = open_windows(ledger, kind);
    for (slot, window) in &mut windows {
        if let Some(refund) = ledger.obligations[*slot].refund {
            window.start = window.start.max(ledger.first_at(refund.dated_at()));
        }
    }
    take_any(ledger, kind, windows);
}

/// An order that has been paid in part is still the obvious one after it has expired.
pub fn late(ledger: &mut Ledger<'_>) {
    let begun = ledger.open_slots(Kind::Payment).filter(|&slot| !ledger.obligations[slot].filled.is_zero());
    let windows = begun.map(|slot| (slot, ledger.late_window(slot))).collect();
    take_any(ledger, Kind::Payment, windows);
}

fn take_any(ledger: &mut Ledger<'_>, kind: Kind, windows: Vec<(Slot, Range<Position>)>) {
    sweep(ledger, windows, open_routes, |ledger, queues, position| {
        let route = ledger.route_of(kind, position);
        let doubt = match only(queues.takers(ledger, &route, position)) {
            Ok(slot) if kind == Kind::Refund && ledger.left[position] > ledger.order_paid(slot) => Doubt::MoreThanPaid,
            Ok(slot) => return ledger.allocate_rest(slot, position, Rule::Party),
            Err(NotOne::Several) => Doubt::SeveralOpen,
            Err(NotOne::None) => return,
        };
        queues.hold_for_decision(ledger, &route, position, doubt, |ledger, slot| ledger.may_take(slot, position));
    });
}
