//! A contract that a refund names as its `sender` is that refund's sender, wherever it had the money from.

use foldhash::HashSet;

use crate::matching::working_set::{Kind, WorkingSet};

/// It runs once the payments are matched, since those say where a refund is owed.
pub fn apply(work: &mut WorkingSet<'_>) {
    let mut named = HashSet::default();
    for slot in work.slots(Kind::Refund) {
        if let Some(sender) = work.obligations[slot].refund.and_then(|refund| refund.sender) {
            named.extend(work.accepted_destinations(slot).into_iter().map(|to| (sender, to)));
        }
    }
    if named.is_empty() {
        return;
    }
    for position in work.free_positions().collect::<Vec<_>>() {
        let last = work.way(position).and_then(|way| way.legs.last());
        if let Some(last) = last.filter(|last| named.contains(&(last.from, last.to))) {
            work.transfers[position] = last;
        }
    }
}
