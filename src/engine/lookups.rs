//! What the watcher and the API may ask of the facts in memory.

use std::collections::BTreeSet;

use super::State;
use super::graph::{Fact, Facts, Link};
use crate::domain::{Address, Asset, Hash, Transfer, TransferId};
use crate::store::Position;

const MAX_ERRANDS_AT_ONCE: usize = 90;

impl State {
    pub fn position(&self) -> Option<Position> {
        self.position
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn transfer(&self, id: TransferId) -> Option<&Transfer> {
        self.stock.transfers.get(id)
    }

    pub fn transfers_between(&self, first: u64, last: u64) -> Vec<Transfer> {
        self.stock.transfers.between(first, last).map(|(_, transfer)| transfer.clone()).collect()
    }

    pub fn transfers_of(&self, address: Address) -> impl Iterator<Item = &Transfer> {
        // A transfer between lookalikes is listed twice.
        let transfers = self.graph.facts_at(Link::party(address)).iter().collect::<BTreeSet<_>>().into_iter();
        (transfers.filter_map(|fact| {
            if let Fact::Transfer(index) = fact { self.stock.transfers.current(*index) } else { None }
        }))
        .filter(move |transfer| transfer.from == address || transfer.to == address)
    }

    /// The address, and those that look like it and have been sent something.
    pub fn lookalikes(&self, address: Address) -> BTreeSet<Address> {
        let transfers = self.graph.facts_at(Link::party(address)).iter().filter_map(|&fact| self.stock.transfer(fact));
        transfers.map(|transfer| transfer.to).filter(|to| to.looks() == address.looks()).chain([address]).collect()
    }

    pub fn receipts_to_find(&self) -> BTreeSet<Hash> {
        self.agenda.receipts.iter().take(MAX_ERRANDS_AT_ONCE).map(|(hash, _)| *hash).collect()
    }

    /// The newest proven blocks that hold a transfer of the address and that no header has vouched for.
    pub fn unchecked_blocks(&self, address: Address, asset: Asset, most: usize) -> Vec<u64> {
        let proven = self.position.map(|position| position.proven.number);
        let unchecked = self
            .transfers_of(address)
            .filter(|transfer| transfer.asset == asset && !self.evidence.is_checked(transfer));
        let blocks: BTreeSet<u64> =
            unchecked.filter_map(|transfer| transfer.block_number).filter(|&block| Some(block) <= proven).collect();
        blocks.into_iter().rev().take(most).collect()
    }

    pub fn awaits_receipt(&self, hash: Hash) -> bool {
        !self.evidence.receipts.contains_key(&hash)
    }

    pub fn headers_to_check(&self) -> BTreeSet<u64> {
        let proven = self.position.map(|position| position.proven.number);
        let blocks = self.agenda.headers.iter().map(|(block, _)| *block);
        blocks.take_while(|&block| Some(block) <= proven).take(MAX_ERRANDS_AT_ONCE).collect()
    }
}
