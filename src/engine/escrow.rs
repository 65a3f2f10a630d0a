//! How far the escrows' events have been read, and for whom.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use settlewatch_chain::{Anchor, Found};
use settlewatch_core::domain::{Address, Followed, Hash, History, Order, Timestamp, Transfer};
use settlewatch_core::matching::{Coverage, Evidence};

use super::State;
use super::links::{Fact, Key};
use super::observed::starting_at;

/// The reader follows the head by one step. Further behind than this, it is catching up.
const USUAL_LAG: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Escrows {
    /// Events are read up to this block, and no later one is final. `None` until an order needs them.
    cursor: Option<Anchor>,
    /// The orders whose events have not been read far enough back.
    behind: BTreeMap<Followed, Vec<u64>>,
    /// Addresses whose loose transfers may have begun or ceased to wait for that reading.
    stirred: BTreeSet<Address>,
    /// The blocks on record, each with its channel.
    pub(super) channel_blocks: BTreeSet<(u64, Hash)>,
}

impl Escrows {
    pub fn at(cursor: Option<Anchor>, evidence: &Evidence) -> Self {
        let blocks = evidence.channels.values().flat_map(BTreeMap::values);
        Self { cursor, channel_blocks: blocks.map(|block| (block.number, block.channel)).collect(), ..Self::default() }
    }

    /// A channel's deposits need none of this: they are judged with its orders.
    fn stir(&mut self, followed: Followed) {
        if let Followed::Address(address) = followed {
            self.stirred.insert(address);
        }
    }
}

impl State {
    pub fn escrow_cursor(&self) -> Option<Anchor> {
        self.escrows.cursor
    }

    pub fn is_escrow_behind(&self) -> bool {
        !self.escrows.behind.is_empty()
    }

    pub fn is_escrow_current(&self) -> bool {
        let lag = self.position.zip(self.escrows.cursor).map(|(head, cursor)| head.proven.time.since(cursor.time));
        lag.is_none_or(|lag| lag <= USUAL_LAG)
    }

    pub fn follows_escrow(&self, followed: Followed) -> bool {
        self.evidence.escrows.contains_key(&followed)
    }

    /// Those that are behind, each with the time from which it must be read.
    pub fn escrow_gaps(&self) -> BTreeMap<Followed, Timestamp> {
        let since = |&index: &u64| self.policy.opens_at(&self.stock.orders[index].record);
        let gaps = self.escrows.behind.iter();
        gaps.filter_map(|(&followed, orders)| Some((followed, orders.iter().map(since).min()?))).collect()
    }

    pub(super) fn is_behind_on_escrow(&self, order: &Order) -> bool {
        order.followed().is_some_and(|followed| self.escrows.behind.contains_key(&followed))
    }

    pub fn recall_escrows(&mut self, payments: impl IntoIterator<Item = Hash>) {
        let keys = Vec::from_iter(payments.into_iter().map(Key::nonce));
        self.ask(keys.iter().copied());
        self.wake(keys);
    }

    /// The payment must have been recalled.
    pub fn escrow_legs(&self, payment: Hash) -> impl Iterator<Item = &Transfer> {
        let transfers = self.graph.facts_at(Key::nonce(payment)).iter().filter_map(|fact| match fact {
            Fact::Transfer(index) => self.stock.transfers.current(*index),
            _ => None,
        });
        transfers.filter(move |transfer| transfer.escrow.as_ref().is_some_and(|leg| leg.terms.payment == payment))
    }

    /// Notes what the order needs read, if it is an escrow's or a channel's.
    pub(super) fn want_escrow(&mut self, index: u64) {
        let order = &self.stock.orders[index].record;
        let Some(followed) = order.followed() else { return };
        if self.evidence.escrow_history(followed, self.policy.opens_at(order)) == History::Scanning {
            self.escrows.behind.entry(followed).or_default().push(index);
            self.escrows.stir(followed);
        }
    }

    pub(super) fn review_escrows(&mut self) {
        for address in std::mem::take(&mut self.escrows.stirred) {
            self.stir(address);
        }
    }

    /// Puts the cursor where no final block is past it.
    pub fn begin_escrow(&mut self) {
        if let Some(position) = self.position {
            self.apply_escrow(Found::default(), position.proven);
        }
    }

    pub fn apply_escrow(&mut self, found: Found, through: Anchor) {
        self.apply_found(found);
        self.writes.escrow_cursor(&through);
        self.escrows.cursor = Some(through);
    }

    /// These have been read from `start` up to the cursor. Each wanted the time given.
    pub fn join_escrow(&mut self, wanted: BTreeMap<Followed, Timestamp>, start: Anchor) {
        for (followed, since) in wanted {
            let before = self.evidence.escrows.get(&followed).filter(|before| before.after_block < start.number);
            let read = before.copied().unwrap_or(starting_at(start.moment()));
            self.set_escrow_coverage(followed, Coverage { is_cut_off: !read.reaches(since), ..read });
            self.escrows.stir(followed);
            for index in self.escrows.behind.remove(&followed).unwrap_or_default() {
                self.dirty.push(Fact::Order(index));
                self.want_escrow(index);
            }
        }
    }

    fn set_escrow_coverage(&mut self, followed: Followed, coverage: Coverage) {
        self.writes.escrow_watch(followed, &coverage);
        self.evidence.escrows.insert(followed, coverage);
    }

    /// The new branch is read from the fork for every address.
    pub(super) fn undo_escrows_to(&mut self, fork: Anchor) {
        self.undo_channels_to(fork.number);
        if self.escrows.cursor.is_some_and(|cursor| cursor.number > fork.number) {
            self.apply_escrow(Found::default(), fork);
        }
        let later = self.evidence.escrows.iter().filter(|(_, read)| read.after_block > fork.number);
        for (followed, read) in later.map(|(followed, read)| (*followed, *read)).collect::<Vec<_>>() {
            self.set_escrow_coverage(followed, Coverage { after_block: fork.number, after_time: fork.time, ..read });
            // Orders that were behind may no longer be.
            self.review_all();
        }
    }
}
