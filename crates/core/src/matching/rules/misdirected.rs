//! `misdirected`: a refund's amount left an accepted sender, for the wrong address or in the wrong token.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::domain::{Amount, Hash, Rule};
use crate::matching::ledger::{Allocation, Kind, Ledger, Position, Slot, Source};
use crate::matching::sweep::{Keys, sweep};

/// What ties a stray transfer to a refund.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Clue {
    Claimed(Hash),
    Looks([u8; 4]),
}

pub fn apply(ledger: &mut Ledger<'_>) {
    // Twins take one stray transfer each before any takes a second.
    for (by_claim, first_only) in [(true, true), (true, false), (false, true), (false, false)] {
        let windows = ledger.slots(Kind::Refund).map(|slot| (slot, until_filled(ledger, slot, by_claim))).collect();
        let keys = |ledger: &Ledger<'_>, slot: Slot| {
            let has_one = ledger.obligations[slot].allocations.iter().any(|part| part.rule == Rule::Misdirected);
            if first_only && has_one { Keys::new() } else { keys(ledger, slot, by_claim) }
        };
        sweep(ledger, windows, keys, |ledger, queues, position| {
            let transfer = ledger.transfers[position];
            let clue = if by_claim { Clue::Claimed(transfer.tx_hash) } else { Clue::Looks(transfer.to.looks()) };
            let key = (ledger.source(transfer.from), clue, ledger.left[position]);
            let oldest =
                queues.takers(ledger, &key, position).find(|&slot| went_astray(ledger, slot, position, by_claim));
            if let Some(slot) = oldest {
                ledger.allocate_rest(slot, position, Rule::Misdirected);
            }
        });
    }
}

/// What the refund still owed after each transfer that went towards it.
fn owed_after_each<'l>(ledger: &'l Ledger<'_>, slot: Slot) -> impl Iterator<Item = (Position, Amount)> + 'l {
    let obligation = &ledger.obligations[slot];
    (obligation.allocations.iter().filter(|part| part.rule != Rule::Misdirected)).scan(
        obligation.amount,
        |owed, part: &Allocation| {
            *owed -= part.amount;
            Some((part.position, *owed))
        },
    )
}

fn until_filled(ledger: &Ledger<'_>, slot: Slot, by_claim: bool) -> Range<Position> {
    let window = if by_claim { ledger.claim_window(slot) } else { ledger.window(slot) };
    window.start..owed_after_each(ledger, slot).find(|(_, owed)| owed.is_zero()).map_or(window.end, |(at, _)| at)
}

fn keys(ledger: &Ledger<'_>, slot: Slot, by_claim: bool) -> Keys<(Source, Clue, Amount)> {
    let obligation = &ledger.obligations[slot];
    let clues: SmallVec<[Clue; 3]> = match by_claim {
        true => obligation.claimed_tx().map(Clue::Claimed).into_iter().collect(),
        false => (ledger.accepted_destinations(slot).into_iter().chain(ledger.paying_address(slot)))
            .map(|address| Clue::Looks(address.looks()))
            .collect(),
    };
    let mut amounts: SmallVec<[Amount; 2]> = smallvec![obligation.amount];
    amounts.extend(owed_after_each(ledger, slot).map(|(_, owed)| owed).filter(|owed| !owed.is_zero()));

    let mut keys = Keys::new();
    for source in ledger.accepted_sources(slot) {
        keys.extend(clues.iter().flat_map(|&clue| amounts.iter().map(move |&amount| (source, clue, amount))));
    }
    keys
}

fn went_astray(ledger: &Ledger<'_>, slot: Slot, position: Position, by_claim: bool) -> bool {
    let (obligation, transfer, amount) = (&ledger.obligations[slot], ledger.transfers[position], ledger.left[position]);
    let owed_then = owed_after_each(ledger, slot).take_while(|(at, _)| *at < position).last().map(|(_, owed)| owed);
    if (amount != obligation.amount && Some(amount) != owed_then) || amount > ledger.order_paid(slot) {
        return false;
    }
    let destinations = ledger.accepted_destinations(slot);
    if destinations.contains(&transfer.to) {
        return transfer.asset != obligation.order.asset;
    }
    by_claim
        || Some(transfer.to) == ledger.paying_address(slot)
        || destinations.iter().any(|destination| destination.looks() == transfer.to.looks())
}
