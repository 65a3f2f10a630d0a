//! The transfers in memory, by id and by block.

use std::collections::BTreeSet;

use foldhash::HashMap;
use settlewatch_core::domain::{Leg, Transfer, TransferId};

use super::links::Fact;

/// A removed transfer keeps its slot until the commit, so that the facts around it are found and matched again.
#[derive(Default)]
pub struct Transfers {
    slots: HashMap<u64, Box<Transfer>>,
    by_id: HashMap<TransferId, u64>,
    by_block: BTreeSet<(u64, u64)>,
    pub removed: Vec<Fact>,
}

fn block(transfer: &Transfer) -> u64 {
    transfer.block_number.unwrap_or(0)
}

impl Transfers {
    pub fn has(&self, seq: u64) -> bool {
        self.slots.contains_key(&seq)
    }

    pub fn ever(&self, seq: u64) -> &Transfer {
        &self.slots[&seq]
    }

    pub fn current(&self, seq: u64) -> Option<&Transfer> {
        let transfer = self.ever(seq);
        (self.seq_of(transfer.id) == Some(seq)).then_some(transfer)
    }

    /// Whether the same transfer has since come back, in another slot.
    pub fn is_superseded(&self, seq: u64) -> bool {
        self.seq_of(self.ever(seq).id).is_some_and(|current| current != seq)
    }

    pub fn seq_of(&self, id: TransferId) -> Option<u64> {
        self.by_id.get(&id).copied()
    }

    pub fn get(&self, id: TransferId) -> Option<&Transfer> {
        self.seq_of(id).map(|seq| self.ever(seq))
    }

    pub fn insert(&mut self, seq: u64, transfer: Transfer) {
        self.by_id.insert(transfer.id, seq);
        self.by_block.insert((block(&transfer), seq));
        self.slots.insert(seq, Box::new(transfer));
    }

    pub fn set_leg(&mut self, id: TransferId, leg: Leg) -> Option<(u64, &Transfer)> {
        let seq = self.seq_of(id)?;
        let transfer = self.slots.get_mut(&seq)?;
        transfer.leg = Some(leg);
        Some((seq, transfer))
    }

    pub fn remove(&mut self, id: TransferId) -> Option<u64> {
        let seq = self.by_id.remove(&id)?;
        self.by_block.remove(&(block(self.ever(seq)), seq));
        self.removed.push(Fact::Transfer(seq));
        Some(seq)
    }

    pub fn drop_slot(&mut self, seq: u64) {
        if let Some(transfer) = self.slots.remove(&seq)
            && self.by_block.remove(&(block(&transfer), seq))
        {
            self.by_id.remove(&transfer.id);
        }
    }

    /// In block order.
    pub fn between(&self, first: u64, last: u64) -> impl Iterator<Item = (Fact, &Transfer)> {
        (self.by_block.range((first, 0)..).take_while(move |(block, _)| *block <= last))
            .map(|&(_, seq)| (Fact::Transfer(seq), self.ever(seq)))
    }
}
