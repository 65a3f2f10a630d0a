//! `misdirected`: a refund's amount left an accepted sender, for the wrong address or in the wrong token.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::domain::{Amount, Hash, Rule};
use crate::matching::sweep::{Keys, sweep};
use crate::matching::working_set::{Allocation, Kind, Position, Slot, Source, WorkingSet};

/// What ties a stray transfer to a refund.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Clue {
    Claimed(Hash),
    ShownDigits([u8; 4]),
}

pub fn apply(work: &mut WorkingSet<'_>) {
    // Twins take one stray transfer each before any takes a second.
    for (by_claim, first_only) in [(true, true), (true, false), (false, true), (false, false)] {
        let windows = work.slots(Kind::Refund).map(|slot| (slot, until_filled(work, slot, by_claim))).collect();
        let keys = |work: &WorkingSet<'_>, slot: Slot| {
            let has_one = work.obligations[slot].allocations.iter().any(|part| part.rule == Rule::Misdirected);
            if first_only && has_one { Keys::new() } else { keys(work, slot, by_claim) }
        };
        sweep(work, windows, keys, |work, queues, position| {
            let transfer = work.transfers[position];
            let clue =
                if by_claim { Clue::Claimed(transfer.tx_hash) } else { Clue::ShownDigits(transfer.to.shown_digits()) };
            let key = (work.source(transfer.from), clue, work.left[position]);
            let oldest = queues.takers(work, &key, position).find(|&slot| went_astray(work, slot, position, by_claim));
            if let Some(slot) = oldest {
                work.allocate_rest(slot, position, Rule::Misdirected);
            }
        });
    }
}

/// What the refund still owed after each transfer that went towards it.
fn owed_after_each<'l>(work: &'l WorkingSet<'_>, slot: Slot) -> impl Iterator<Item = (Position, Amount)> + 'l {
    let obligation = &work.obligations[slot];
    (obligation.allocations.iter().filter(|part| part.rule != Rule::Misdirected)).scan(
        obligation.amount,
        |owed, part: &Allocation| {
            *owed -= part.amount;
            Some((part.position, *owed))
        },
    )
}

fn until_filled(work: &WorkingSet<'_>, slot: Slot, by_claim: bool) -> Range<Position> {
    let window = if by_claim { work.claim_window(slot) } else { work.window(slot) };
    window.start..owed_after_each(work, slot).find(|(_, owed)| owed.is_zero()).map_or(window.end, |(at, _)| at)
}

fn keys(work: &WorkingSet<'_>, slot: Slot, by_claim: bool) -> Keys<(Source, Clue, Amount)> {
    let obligation = &work.obligations[slot];
    let clues: SmallVec<[Clue; 3]> = match by_claim {
        true => obligation.claimed_tx().map(Clue::Claimed).into_iter().collect(),
        false => (work.accepted_destinations(slot).into_iter().chain(work.paying_address(slot)))
            .map(|address| Clue::ShownDigits(address.shown_digits()))
            .collect(),
    };
    let mut amounts: SmallVec<[Amount; 2]> = smallvec![obligation.amount];
    amounts.extend(owed_after_each(work, slot).map(|(_, owed)| owed).filter(|owed| !owed.is_zero()));

    let mut keys = Keys::new();
    for source in work.accepted_sources(slot) {
        keys.extend(clues.iter().flat_map(|&clue| amounts.iter().map(move |&amount| (source, clue, amount))));
    }
    keys
}

fn went_astray(work: &WorkingSet<'_>, slot: Slot, position: Position, by_claim: bool) -> bool {
    let (obligation, transfer, amount) = (&work.obligations[slot], work.transfers[position], work.left[position]);
    let owed_then = owed_after_each(work, slot).take_while(|(at, _)| *at < position).last().map(|(_, owed)| owed);
    if (amount != obligation.amount && Some(amount) != owed_then) || amount > work.order_paid(slot) {
        return false;
    }
    let destinations = work.accepted_destinations(slot);
    if destinations.contains(&transfer.to) {
        return transfer.asset != obligation.order.asset;
    }
    by_claim
        || Some(transfer.to) == work.paying_address(slot)
        || destinations.iter().any(|destination| destination.shown_digits() == transfer.to.shown_digits())
}
