//! Walks the free transfers in chain order, keeping the obligations whose window is open in queues.
//!
//! A rule finds its candidates with one look-up, so its cost does not depend on how many twins wait.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::hash::Hash;
use std::ops::Range;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::working_set::{Ambiguity, Doubt, Position, Slot, WorkingSet};
use crate::domain::Amount;

pub const MAX_LISTED_CANDIDATES: usize = 20;

pub type Keys<K> = SmallVec<[K; 2]>;

#[derive(Default)]
struct Queue {
    slots: BTreeSet<Slot>,
    owed: Amount,
    /// Those that joined since the queue was last held for a decision.
    newcomers: SmallVec<[Slot; 2]>,
}

pub struct Queues<K> {
    by_key: HashMap<K, Queue>,
    members: HashMap<Slot, (Keys<K>, Amount)>,
}

/// Calls `visit` for each free transfer. `keys` says which queues an obligation stands in, and is
/// asked again whenever that obligation takes a transfer.
pub fn sweep<K: Copy + Eq + Hash>(
    work: &mut WorkingSet<'_>,
    mut windows: Vec<(Slot, Range<Position>)>,
    keys: impl Fn(&WorkingSet<'_>, Slot) -> Keys<K>,
    mut visit: impl FnMut(&mut WorkingSet<'_>, &mut Queues<K>, Position),
) {
    windows.retain(|(_, window)| !window.is_empty());
    windows.sort_by_key(|(_, window)| window.start);
    let span = windows.first().map_or(0, |(_, w)| w.start)..windows.iter().map(|(_, w)| w.end).max().unwrap_or(0);
    let mut opening = windows.into_iter().peekable();
    let mut closing = BinaryHeap::new();
    let mut queues = Queues { by_key: HashMap::default(), members: HashMap::default() };
    work.touched.clear();

    for position in span {
        if work.left[position].is_zero() {
            continue;
        }
        while let Some((slot, window)) = opening.next_if(|(_, window)| window.start <= position) {
            if position < window.end {
                queues.join(slot, keys(work, slot), work.owed(slot));
                closing.push(Reverse((window.end, slot)));
            }
        }
        while let Some(&Reverse((_, slot))) = closing.peek().filter(|Reverse((end, _))| *end <= position) {
            queues.leave(slot);
            closing.pop();
        }
        visit(work, &mut queues, position);
        while let Some(slot) = work.touched.pop() {
            queues.leave(slot);
            queues.join(slot, keys(work, slot), work.owed(slot));
        }
    }
}

impl<K: Copy + Eq + Hash> Queues<K> {
    fn join(&mut self, slot: Slot, mut keys: Keys<K>, owed: Amount) {
        keys.retain(|key| {
            let queue = self.by_key.entry(*key).or_default();
            let is_new = queue.slots.insert(slot);
            if is_new {
                queue.owed += owed;
                queue.newcomers.push(slot);
            }
            is_new
        });
        if !keys.is_empty() {
            self.members.insert(slot, (keys, owed));
        }
    }

    pub fn leave(&mut self, slot: Slot) {
        let Some((keys, owed)) = self.members.remove(&slot) else { return };
        for key in keys {
            let Some(queue) = self.by_key.get_mut(&key) else { continue };
            queue.slots.remove(&slot);
            queue.owed.spend(owed);
            if queue.slots.is_empty() {
                self.by_key.remove(&key);
            }
        }
    }

    pub fn has(&self, key: &K, slot: Slot) -> bool {
        self.by_key.get(key).is_some_and(|queue| queue.slots.contains(&slot))
    }

    /// Oldest first.
    pub fn waiting(&self, key: &K) -> impl DoubleEndedIterator<Item = Slot> + use<'_, K> {
        self.by_key.get(key).into_iter().flat_map(|queue| queue.slots.iter().copied())
    }

    /// Those in the queue that may take this transfer, oldest first.
    pub fn takers<'s>(
        &'s self,
        work: &'s WorkingSet<'s>,
        key: &K,
        position: Position,
    ) -> impl DoubleEndedIterator<Item = Slot> + use<'s, K> {
        self.waiting(key).filter(move |&slot| work.may_take(slot, position))
    }

    /// As `takers`, among these slots only.
    pub fn takers_among<'s>(
        &'s self,
        work: &'s WorkingSet<'s>,
        key: &K,
        position: Position,
        slots: Range<Slot>,
    ) -> impl DoubleEndedIterator<Item = Slot> + use<'s, K> {
        let queue = self.by_key.get(key).filter(|_| !slots.is_empty());
        let among = queue.map(|queue| queue.slots.range(slots).copied()).into_iter().flatten();
        among.filter(move |&slot| work.may_take(slot, position))
    }

    pub fn total_owed(&self, key: &K) -> Amount {
        self.by_key.get(key).map_or(Amount::ZERO, |queue| queue.owed)
    }

    /// Leaves the transfer, and those in the queue that `fits` accepts, for a person to decide.
    pub fn hold_for_decision(
        &mut self,
        work: &mut WorkingSet<'_>,
        key: &K,
        position: Position,
        doubt: Doubt,
        fits: impl Fn(&WorkingSet<'_>, Slot) -> bool,
    ) {
        let Some(queue) = self.by_key.get_mut(key) else { return };
        let candidates: Vec<Slot> =
            queue.slots.iter().copied().filter(|&slot| fits(work, slot)).take(MAX_LISTED_CANDIDATES).collect();
        let count = match candidates.len() {
            0 => return,
            MAX_LISTED_CANDIDATES => queue.slots.len(),
            few => few,
        };
        queue.newcomers.retain(|&mut slot| {
            let is_waiting = queue.slots.contains(&slot);
            let is_held = is_waiting && fits(work, slot);
            work.obligations[slot].awaits_decision |= is_held;
            is_waiting && !is_held
        });
        work.left[position] = Amount::ZERO;
        work.ambiguous.insert(position, Ambiguity { candidates, count, doubt, followers: 0 });
    }
}

pub enum NotOne {
    None,
    Several,
}

pub fn only<T>(mut items: impl Iterator<Item = T>) -> Result<T, NotOne> {
    let first = items.next().ok_or(NotOne::None)?;
    items.next().map_or(Ok(first), |_| Err(NotOne::Several))
}
