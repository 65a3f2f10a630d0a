//! The rules, strongest first. `docs/matching.md` states each in words.

pub mod adopted;
mod amount;
mod batch;
mod claims;
mod escrow;
mod escrow_refunds;
mod exact;
mod manual;
mod misdirected;
mod named_senders;
mod near_misses;
mod party;
mod resent;
mod surplus;
pub mod twins;
mod undeclared;
mod vouchers;

use std::ops::Range;

use foldhash::HashSet;

use super::ledger::{Kind, Ledger, Position, Route, Slot};
use super::sweep::Keys;
use crate::domain::{Amount, History};
pub use near_misses::near_amounts;

pub fn apply(ledger: &mut Ledger<'_>) {
    manual::apply(ledger);
    let gas = ledger.free_positions().filter(|&position| ledger.transfers[position].is_gas()).collect();
    take_out(ledger, gas);
    vouchers::apply(ledger);
    escrow::match_payments(ledger);
    let escrowed = ledger.slots(Kind::Payment).filter(|&slot| ledger.is_escrowed(slot)).collect();
    without(ledger, escrowed, match_payments);
    adopted::for_recorded_refunds(ledger);
    named_senders::apply(ledger);
    escrow_refunds::apply(ledger);
    // Until its escrow's events are read, a void would pass for the refund that claims its transaction.
    let unread = ledger.slots(Kind::Refund).filter(|&slot| ledger.escrow_history(slot) == History::Scanning).collect();
    without(ledger, unread, match_refunds);
    near_misses::refunds_long_before_approval(ledger);
    adopted::apply(ledger);
    undeclared::apply(ledger);
    near_misses::apply(ledger);
}

fn match_payments(ledger: &mut Ledger<'_>) {
    claims::by_tx_hash(ledger, Kind::Payment);
    claims::by_nonce(ledger);

    let claimed = claims::claimed_by_refunds(ledger);
    let mut set_aside = take_out(ledger, claimed);
    exact::in_window(ledger, Kind::Payment);
    batch::apply(ledger, Kind::Payment);
    exact::late(ledger);
    amount::apply(ledger);

    let like_refunds = shaped_like_refunds(ledger);
    set_aside.extend(take_out(ledger, like_refunds));
    party::apply(ledger, Kind::Payment);
    let sent_back = surplus::sent_back_by_stale_wallets(ledger);
    set_aside.extend(take_out(ledger, sent_back));
    surplus::apply(ledger, Kind::Payment);
    party::late(ledger);

    for (position, amount) in set_aside {
        ledger.left[position] = amount;
    }
}

fn match_refunds(ledger: &mut Ledger<'_>) {
    claims::by_tx_hash(ledger, Kind::Refund);
    exact::in_window(ledger, Kind::Refund);
    batch::apply(ledger, Kind::Refund);
    batch::of_small_refunds(ledger);
    resent::apply(ledger);
    surplus::after_settlements(ledger);
    party::apply(ledger, Kind::Refund);
    surplus::apply(ledger, Kind::Refund);
    misdirected::apply(ledger);
}

/// Runs other rules without these obligations.
fn without(ledger: &mut Ledger<'_>, slots: Vec<Slot>, rules: impl FnOnce(&mut Ledger<'_>)) {
    slots.iter().for_each(|&slot| ledger.obligations[slot].takes_part = false);
    rules(ledger);
    slots.iter().for_each(|&slot| ledger.obligations[slot].takes_part = true);
}

/// Hides transfers from the rules, and returns what was left of each.
fn take_out(ledger: &mut Ledger<'_>, positions: Vec<Position>) -> Vec<(Position, Amount)> {
    positions.into_iter().map(|position| (position, std::mem::take(&mut ledger.left[position]))).collect()
}

/// Free transfers that are a recorded refund's amount between that refund's parties.
fn shaped_like_refunds(ledger: &mut Ledger<'_>) -> Vec<Position> {
    let everywhere = 0..ledger.transfers.len();
    let windows = ledger.slots(Kind::Refund).map(|slot| (slot, everywhere.clone())).collect();
    let mut found = Vec::new();
    super::sweep::sweep(
        ledger,
        windows,
        |ledger, slot| with_amount(ledger, slot, ledger.obligations[slot].amount),
        |ledger, queues, position| {
            if queues.takers(ledger, &route_and_amount(ledger, Kind::Refund, position), position).next().is_some() {
                found.push(position);
            }
        },
    );
    found
}

fn open_windows(ledger: &Ledger<'_>, kind: Kind) -> Vec<(Slot, Range<Position>)> {
    ledger.open_slots(kind).map(|slot| (slot, ledger.window(slot))).collect()
}

/// An obligation's routes, for as long as it is owed anything.
fn open_routes(ledger: &Ledger<'_>, slot: Slot) -> Keys<Route> {
    if ledger.owed(slot).is_zero() { Keys::new() } else { ledger.routes(slot) }
}

fn with_amount(ledger: &Ledger<'_>, slot: Slot, amount: Amount) -> Keys<(Route, Amount)> {
    if amount.is_zero() { Keys::new() } else { ledger.routes(slot).into_iter().map(|route| (route, amount)).collect() }
}

fn route_and_amount(ledger: &Ledger<'_>, kind: Kind, position: Position) -> (Route, Amount) {
    (ledger.route_of(kind, position), ledger.left[position])
}

/// The routes of the free transfers, so that weak rules can pass over the many obligations that have none.
fn free_routes(ledger: &Ledger<'_>, route_of: impl Fn(Position) -> Route) -> HashSet<Route> {
    ledger.free_positions().map(route_of).collect()
}
