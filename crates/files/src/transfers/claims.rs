//! What the files say about transactions that records claim.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use settlewatch_core::domain::{Hash, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClaimedTx {
    pub tx_hash: Hash,
    pub timestamp: Option<Timestamp>,
    pub reverted: bool,
}

pub(super) struct Claims<'a> {
    claimed: &'a HashSet<Hash>,
    in_rows: Vec<ClaimedTx>,
    /// Whether each transaction reverted in each block that a node has put it in.
    in_blocks: BTreeMap<(Hash, u64), bool>,
    removed: BTreeSet<(Hash, u64)>,
}

impl<'a> Claims<'a> {
    pub fn new(claimed: &'a HashSet<Hash>) -> Self {
        Self { claimed, in_rows: Vec::new(), in_blocks: BTreeMap::new(), removed: BTreeSet::new() }
    }

    pub fn seen_at(&mut self, tx_hash: Hash, timestamp: Option<Timestamp>, reverted: bool) {
        if self.claimed.contains(&tx_hash) {
            self.in_rows.push(ClaimedTx { tx_hash, timestamp: timestamp.map(Timestamp::whole_second), reverted });
        }
    }

    pub fn seen_in_block(&mut self, tx_hash: Hash, block: u64, reverted: bool) {
        if self.claimed.contains(&tx_hash) {
            *self.in_blocks.entry((tx_hash, block)).or_default() |= reverted;
        }
    }

    pub fn removed_from_block(&mut self, tx_hash: Hash, block: u64) {
        if self.claimed.contains(&tx_hash) {
            self.removed.insert((tx_hash, block));
        }
    }

    /// Each transaction once, by hash.
    pub fn finish(self, time_of_block: impl Fn(u64) -> Option<Timestamp>) -> Vec<ClaimedTx> {
        let mut seen = self.in_rows;
        for ((tx_hash, block), reverted) in self.in_blocks.into_iter().filter(|(key, _)| !self.removed.contains(key)) {
            seen.push(ClaimedTx { tx_hash, timestamp: time_of_block(block), reverted });
        }
        seen.sort_by_key(|tx| tx.tx_hash);
        seen.dedup_by(|later, first| {
            let is_same = later.tx_hash == first.tx_hash;
            if is_same {
                first.timestamp = first.timestamp.or(later.timestamp);
                first.reverted |= later.reverted;
            }
            is_same
        });
        seen
    }
}
