//! `exact` and `late`: the same parties and the amount still owed.

use std::ops::Range;

use super::twins::Twins;
use super::{open_windows, route_and_amount, with_amount};
use crate::domain::{Reported, Rule};
use crate::matching::ledger::{Kind, Ledger, Position, Slot};
use crate::matching::sweep::sweep;

pub fn in_window(ledger: &mut Ledger<'_>, kind: Kind) {
    let windows = open_windows(ledger, kind);
    take_equal(ledger, kind, windows, Rule::Exact);
}

pub fn late(ledger: &mut Ledger<'_>) {
    let windows = ledger.open_slots(Kind::Payment).map(|slot| (slot, ledger.late_window(slot))).collect();
    take_equal(ledger, Kind::Payment, windows, Rule::Late);
}

fn take_equal(ledger: &mut Ledger<'_>, kind: Kind, windows: Vec<(Slot, Range<Position>)>, rule: Rule) {
    sweep(
        ledger,
        windows,
        |ledger, slot| {
            let keys = with_amount(ledger, slot, ledger.owed(slot));
            keys.into_iter().map(|key| (key, is_failed_attempt(ledger, slot))).collect()
        },
        |ledger, queues, position| {
            let key = route_and_amount(ledger, kind, position);
            let first = |has_failed| match kind {
                Kind::Payment => Twins { ledger, queues, key: (key, has_failed), position }.likeliest(),
                Kind::Refund => queues.takers(ledger, &(key, has_failed), position).next(),
            };
            if let Some(slot) = first(false).or_else(|| first(true)) {
                ledger.allocate_rest(slot, position, rule);
            }
        },
    );
}

/// A payment that is reported as failed may still land, but its retry is the likelier cause of a transfer.
fn is_failed_attempt(ledger: &Ledger<'_>, slot: Slot) -> bool {
    let obligation = &ledger.obligations[slot];
    obligation.refund.is_none() && obligation.order.x402.as_ref().is_some_and(|x402| x402.reported == Reported::Failed)
}
