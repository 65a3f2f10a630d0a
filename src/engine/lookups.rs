//! What the watcher and the API may ask of the facts.

use std::collections::BTreeSet;

use settlewatch_core::domain::{Address, Hash, Timestamp, Transfer, TransferId};

use super::State;
use super::links::Key;
use crate::store::Position;

const MAX_LOOKUPS_AT_ONCE: usize = 90;

impl State {
    pub fn position(&self) -> Option<Position> {
        self.position
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Of those in memory.
    pub fn transfer(&self, id: TransferId) -> Option<&Transfer> {
        self.stock.transfers.get(id)
    }

    /// In block order. `None` if some in these blocks may be at rest.
    pub(super) fn recent_transfers(&self, first: u64, last: u64, most: usize) -> Option<Vec<Transfer>> {
        let transfers = self.stock.transfers.between(first, last).take(most);
        (first > self.archive.newest.0).then(|| transfers.map(|(_, transfer)| transfer.clone()).collect())
    }

    /// The address, and those on record that look like it.
    pub fn lookalikes(&mut self, address: Address) -> BTreeSet<Address> {
        self.recall_wallets([address]);
        let node = &self.graph.nodes[&Key::party(address)];
        let sent_to = node.facts.iter().filter_map(|&fact| self.stock.transfer(fact)).map(|transfer| transfer.to);
        let at_rest = node.dossier.iter().flat_map(|dossier| &dossier.addresses).copied();
        sent_to.filter(|to| to.shown_digits() == address.shown_digits()).chain(at_rest).chain([address]).collect()
    }

    /// When the receiver first paid, as far as is known. `None` if nothing need be inferred of this transfer's arrival.
    pub fn first_paid_if_inferred(&mut self, transfer: &Transfer) -> Option<Timestamp> {
        let &Transfer { id, to, timestamp, .. } = transfer;
        self.recall_wallets([to]);
        let is_cleared = || {
            self.evidence.cleared.contains(&id)
                || !self.archive.source.read(async |db| db.cleared(&[id]).await).is_empty()
        };
        let paid = self.evidence.wallets.get(&to).and_then(|known| known.paid);
        (self.examiner().infers_arrival(to, timestamp) && !is_cleared())
            .then(|| paid.map_or(timestamp, |paid| paid.time.min(timestamp)))
    }

    pub fn receipts_to_find(&self) -> BTreeSet<Hash> {
        self.agenda.receipts.iter().take(MAX_LOOKUPS_AT_ONCE).map(|(hash, _)| *hash).collect()
    }

    pub fn headers_to_check(&self) -> BTreeSet<u64> {
        let proven = self.position.map(|position| position.proven.number);
        let blocks = self.agenda.headers.iter().map(|(block, _)| *block);
        blocks.take_while(|&block| Some(block) <= proven).take(MAX_LOOKUPS_AT_ONCE).collect()
    }
}
