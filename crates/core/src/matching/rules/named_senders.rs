//! A contract that a refund names as its `sender` is that refund's sender, wherever it had the money from.

use foldhash::HashSet;

use crate::matching::ledger::{Kind, Ledger};

/// It runs once the payments are matched, since those say where a refund is owed.
pub fn apply(ledger: &mut Ledger<'_>) {
    let mut named = HashSet::default();
    for slot in ledger.slots(Kind::Refund) {
        if let Some(sender) = ledger.obligations[slot].refund.and_then(|refund| refund.sender) {
            named.extend(ledger.accepted_destinations(slot).into_iter().map(|to| (sender, to)));
        }
    }
    if named.is_empty() {
        return;
    }
    for position in ledger.free_positions().collect::<Vec<_>>() {
        let last = ledger.way(position).and_then(|way| way.legs.last());
        if let Some(last) = last.filter(|last| named.contains(&(last.from, last.to))) {
            ledger.transfers[position] = last;
        }
    }
}
