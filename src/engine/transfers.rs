//! The transfers on record, by id and by block.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::graph::Fact;
use crate::domain::{Transfer, TransferId};

/// A removed transfer keeps its slot, so that the facts around it can still be found and matched again.
#[derive(Default)]
pub struct Transfers {
    slots: Vec<Transfer>,
    by_id: HashMap<TransferId, u32>,
    by_block: BTreeSet<(u64, u32)>,
}

fn block(transfer: &Transfer) -> u64 {
    transfer.block_number.unwrap_or(0)
}

impl Transfers {
    pub fn ever(&self, index: u32) -> &Transfer {
        &self.slots[index as usize]
    }

    pub fn current(&self, index: u32) -> Option<&Transfer> {
        let transfer = self.ever(index);
        (self.by_id.get(&transfer.id) == Some(&index)).then_some(transfer)
    }

    /// Whether the same transfer has since come back, in another slot.
    pub fn is_superseded(&self, index: u32) -> bool {
        self.by_id.get(&self.ever(index).id).is_some_and(|&current| current != index)
    }

    pub fn get(&self, id: TransferId) -> Option<&Transfer> {
        self.by_id.get(&id).map(|&index| self.ever(index))
    }

    pub fn insert(&mut self, transfer: Transfer) -> u32 {
        let index = self.slots.len() as u32;
        self.by_id.insert(transfer.id, index);
        self.by_block.insert((block(&transfer), index));
        self.slots.push(transfer);
        index
    }

    pub fn remove(&mut self, id: TransferId) -> Option<u32> {
        let index = self.by_id.remove(&id)?;
        self.by_block.remove(&(block(&self.slots[index as usize]), index));
        Some(index)
    }

    /// In block order.
    pub fn between(&self, first: u64, last: u64) -> impl Iterator<Item = (Fact, &Transfer)> {
        (self.by_block.range((first, 0)..).take_while(move |(block, _)| *block <= last))
            .map(|&(_, index)| (Fact::Transfer(index), self.ever(index)))
    }

    pub fn above(&self, block: Option<u64>) -> impl Iterator<Item = Fact> {
        self.between(block.map_or(0, |block| block + 1), u64::MAX).map(|(fact, _)| fact)
    }
}
