//! What people have written off, and how much of a record's money that covers.

use foldhash::HashMap;

use super::working_set::{Allocation, Position, Slot, WorkingSet};
use crate::domain::{Amount, Handling, WriteOff, WrittenOff};

/// Write-offs, oldest first, indexed by order.
#[derive(Default)]
pub struct WriteOffs {
    all: Vec<WriteOff>,
    by_order: HashMap<String, Vec<usize>>,
}

impl WriteOffs {
    pub fn new(oldest_first: impl IntoIterator<Item = WriteOff>) -> Self {
        let mut write_offs = Self::default();
        oldest_first.into_iter().for_each(|write_off| write_offs.push(write_off));
        write_offs
    }

    pub fn all(&self) -> &[WriteOff] {
        &self.all
    }

    pub fn push(&mut self, write_off: WriteOff) {
        self.by_order.entry(write_off.order_id.clone()).or_default().push(self.all.len());
        self.all.push(write_off);
    }

    pub fn undo(&mut self, index: usize, by: Handling) {
        self.all[index].undone = Some(by);
    }
}

/// How much of a record's lost money is written off.
#[derive(Default)]
pub struct Cover {
    pub amount: Amount,
    /// The transfers whose lost part is written off in full.
    whole: Vec<Position>,
}

impl Cover {
    pub fn covers(&self, part: &Allocation) -> bool {
        self.whole.contains(&part.position)
    }
}

impl WorkingSet<'_> {
    fn write_offs(&self, slot: Slot, what: WrittenOff) -> impl Iterator<Item = &WriteOff> + Clone {
        let (obligation, WriteOffs { all, by_order }) = (&self.obligations[slot], self.facts.write_offs);
        let refund_id = obligation.refund.map(|refund| &refund.id);
        // A refund keeps the id of an adopted order that another has taken over.
        let order_id = obligation.refund.map_or(&obligation.order.id, |refund| &refund.order_id);
        (by_order.get(order_id).into_iter().flatten().map(|&index| &all[index]))
            .filter(move |made| made.undone.is_none() && made.what == what && made.refund_id.as_ref() == refund_id)
    }

    /// Money that still arrives takes the place of what was written off.
    pub(super) fn rest_written_off(&self, slot: Slot, received: Amount) -> Amount {
        let total: Amount = self.write_offs(slot, WrittenOff::Refund).map(|made| made.amount).sum();
        total.min(self.obligations[slot].amount - received)
    }

    /// A write-off names its transfers, so that an old loss which comes back cannot hide a new one.
    pub(super) fn cover<'p>(&self, slot: Slot, lost: impl IntoIterator<Item = &'p Allocation>) -> Cover {
        let write_offs = self.write_offs(slot, WrittenOff::Loss);
        let total: Amount = write_offs.clone().map(|made| made.amount).sum();
        let mut cover = Cover::default();
        for part in lost {
            if write_offs.clone().any(|made| made.transfer_ids.contains(&self.transfers[part.position].id)) {
                match cover.amount + part.amount <= total {
                    true => cover.whole.push(part.position),
                    false => cover.whole.retain(|&position| position != part.position),
                }
                cover.amount = total.min(cover.amount + part.amount);
            }
        }
        cover
    }
}
