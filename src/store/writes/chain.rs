//! What has been read from the chain.

use settlewatch_chain::Anchor;
use settlewatch_core::domain::{Address, ChannelBlock, Followed, Hash, Receipt, TransferId};
use settlewatch_core::matching::{Coverage, Proof};

use super::{Table, Writes, json, number, text};

/// Anchors this far below the newest are thinned to milestones.
const DENSE_ANCHOR_BLOCKS: i64 = 20_000;

impl Writes {
    pub fn receipt(&mut self, tx_hash: Hash, receipt: Option<&Receipt>) {
        match receipt {
            Some(Receipt::Mined { timestamp: time, .. } | Receipt::Absent { as_of: time, .. }) => {
                self.put(Table::Receipts, vec![text(tx_hash), number(time.millis()), json(&receipt)])
            }
            None => self.delete(Table::Receipts, text(tx_hash)),
        }
    }

    pub fn checked_block(&mut self, hash: Hash, block: Option<&u64>) {
        match block {
            Some(&block) => self.put(Table::CheckedBlocks, vec![text(hash), number(block)]),
            None => self.delete(Table::CheckedBlocks, text(hash)),
        }
    }

    pub fn clearance(&mut self, id: TransferId, is_cleared: bool) {
        match is_cleared {
            true => self.put(Table::Clearances, vec![text(id), number(crate::clock::now().millis())]),
            false => self.delete(Table::Clearances, text(id)),
        }
    }

    pub fn proof(&mut self, refund_id: &str, proof: Option<&Proof>) {
        self.put_or_delete(Table::Proofs, text(refund_id), proof);
    }

    pub fn watch(&mut self, address: Address, coverage: Option<&Coverage>) {
        self.put_or_delete(Table::Watches, text(address), coverage);
    }

    pub fn escrow_watch(&mut self, followed: Followed, coverage: &Coverage) {
        self.put(Table::EscrowWatches, vec![text(followed), json(coverage)]);
    }

    pub fn channel_block(&mut self, channel: Hash, block_number: u64, block: Option<&ChannelBlock>) {
        let id = text(format_args!("{channel} {block_number}"));
        match block {
            Some(block) => self.put(Table::ChannelBlocks, vec![id, number(block_number), json(block)]),
            None => self.delete(Table::ChannelBlocks, id),
        }
    }

    /// Milestones stay for good, so that a reorg of any depth finds a block below it.
    pub fn anchor(&mut self, anchor: &Anchor, is_milestone: bool) {
        self.put(Table::Anchors, vec![number(anchor.number), number(u8::from(is_milestone)), json(anchor)]);
        if is_milestone {
            self.thin_anchors_below = i64::try_from(anchor.number).ok().map(|number| number - DENSE_ANCHOR_BLOCKS);
        }
    }

    pub fn remove_anchors_above(&mut self, block: u64) {
        self.anchors_above = Some(block);
    }
}
