//! The rules, strongest first. `docs/matching.md` states each in words.

pub mod adopted;
pub mod amount;
mod batch;
pub mod claims;
pub mod exact;
mod manual;
mod misdirected;
mod named_senders;
pub mod near_misses;
mod party;
pub mod payout;
pub mod repeats;
mod resent;
pub mod surplus;
pub mod twins;
pub mod undeclared;

use std::ops::Range;

use foldhash::HashSet;

use super::rails::{escrow, gateway, vouchers};
use super::sweep::Keys;
use super::working_set::{Kind, Position, Route, Slot, WorkingSet};
use crate::domain::{Amount, History};
pub use near_misses::near_amounts;

pub fn apply(work: &mut WorkingSet<'_>) {
    manual::apply(work);
    let gas = work.free_positions().filter(|&position| work.transfers[position].is_gas()).collect();
    take_out(work, gas);
    gateway::apply(work);
    vouchers::apply(work);
    escrow::payments::apply(work);
    let escrowed = work.slots(Kind::Payment).filter(|&slot| work.is_escrowed(slot)).collect();
    without(work, escrowed, match_payments);
    adopted::for_recorded_refunds(work);
    named_senders::apply(work);
    escrow::refunds::apply(work);
    // Until its escrow's events are read, a void would pass for the refund that claims its transaction.
    let unread = work.slots(Kind::Refund).filter(|&slot| work.escrow_history(slot) == History::Scanning).collect();
    without(work, unread, match_refunds);
    near_misses::refunds_long_before_approval(work);
    adopted::apply(work);
    undeclared::apply(work);
    near_misses::apply(work);
}

fn match_payments(work: &mut WorkingSet<'_>) {
    work.trail.was_free = work.left.iter().map(|left| !left.is_zero()).collect();
    claims::by_tx_hash(work, Kind::Payment);
    claims::by_nonce(work);

    let claimed = claims::claimed_by_refunds(work);
    let mut set_aside = take_out(work, claimed);
    exact::in_window(work, Kind::Payment);
    work.note_plain_payments();
    batch::apply(work, Kind::Payment);
    exact::late(work);
    amount::apply(work);

    let like_refunds = shaped_like_refunds(work);
    set_aside.extend(take_out(work, like_refunds));
    party::apply(work, Kind::Payment);
    let sent_back = surplus::sent_back_by_stale_wallets(work);
    set_aside.extend(take_out(work, sent_back));
    surplus::apply(work, Kind::Payment);
    party::late(work);

    for (position, amount) in set_aside {
        work.left[position] = amount;
    }
}

fn match_refunds(work: &mut WorkingSet<'_>) {
    claims::by_tx_hash(work, Kind::Refund);
    payout::apply(work);
    exact::in_window(work, Kind::Refund);
    batch::apply(work, Kind::Refund);
    batch::of_small_refunds(work);
    resent::apply(work);
    surplus::after_settlements(work);
    party::apply(work, Kind::Refund);
    surplus::apply(work, Kind::Refund);
    misdirected::apply(work);
}

/// Runs other rules without these obligations.
fn without(work: &mut WorkingSet<'_>, slots: Vec<Slot>, rules: impl FnOnce(&mut WorkingSet<'_>)) {
    slots.iter().for_each(|&slot| work.obligations[slot].takes_part = false);
    rules(work);
    slots.iter().for_each(|&slot| work.obligations[slot].takes_part = true);
}

/// Hides transfers from the rules, and returns what was left of each.
fn take_out(work: &mut WorkingSet<'_>, positions: Vec<Position>) -> Vec<(Position, Amount)> {
    positions.into_iter().map(|position| (position, std::mem::take(&mut work.left[position]))).collect()
}

/// Free transfers that are a recorded refund's amount, or a payout's line, between that refund's parties.
fn shaped_like_refunds(work: &mut WorkingSet<'_>) -> Vec<Position> {
    let everywhere = 0..work.transfers.len();
    let windows = work.slots(Kind::Refund).map(|slot| (slot, everywhere.clone())).collect();
    let mut found = Vec::new();
    super::sweep::sweep(
        work,
        windows,
        |work, slot| with_amount(work, slot, work.obligations[slot].amount),
        |work, queues, position| {
            if queues.takers(work, &route_and_amount(work, Kind::Refund, position), position).next().is_some() {
                found.push(position);
            }
        },
    );
    found.extend(payout::shaped_like_lines(work));
    found.sort_unstable();
    found.dedup();
    found
}

fn open_windows(work: &WorkingSet<'_>, kind: Kind) -> Vec<(Slot, Range<Position>)> {
    work.open_slots(kind).map(|slot| (slot, work.window(slot))).collect()
}

/// An obligation's routes, for as long as it is owed anything.
fn open_routes(work: &WorkingSet<'_>, slot: Slot) -> Keys<Route> {
    if work.owed(slot).is_zero() { Keys::new() } else { work.routes(slot) }
}

fn with_amount(work: &WorkingSet<'_>, slot: Slot, amount: Amount) -> Keys<(Route, Amount)> {
    if amount.is_zero() { Keys::new() } else { work.routes(slot).into_iter().map(|route| (route, amount)).collect() }
}

fn route_and_amount(work: &WorkingSet<'_>, kind: Kind, position: Position) -> (Route, Amount) {
    (work.route_of(kind, position), work.left[position])
}

/// The routes of the free transfers, so that weak rules can pass over the many obligations that have none.
fn free_routes(work: &WorkingSet<'_>, route_of: impl Fn(Position) -> Route) -> HashSet<Route> {
    work.free_positions().map(route_of).collect()
}
