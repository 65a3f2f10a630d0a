//! Changes that come from the chain.

use std::collections::BTreeSet;

use settlewatch_chain::{Anchor, Found, Watched};
use settlewatch_core::domain::{AbsenceProof, Hash, Leg, Receipt, Subject, Timestamp, Transfer, TransferId};
use settlewatch_core::matching::{Coverage, Proof};

use super::State;
use super::links::{Fact, Key};
use crate::store::Position;

const BLOCKS_PER_MILESTONE: u64 = 10_000;

/// One poll of the head.
pub struct HeadReading {
    pub head: u64,
    /// The newest block that has been read.
    pub tip: Anchor,
    /// The number of the watches that the reading included.
    pub included: u64,
    /// The newest block that the old branch and the new have in common, if there was a reorg.
    pub fork: Option<Anchor>,
    /// The newest block that the node calls final, and that can hide no late log.
    pub finality: Option<Anchor>,
    pub found: Found,
    /// The newest transfers do not add up to our balances, so some are still to be found.
    pub is_balance_off: bool,
}

impl HeadReading {
    /// The chain ends at `tip`, which is final, and has no transfer that is not on record.
    pub fn of_nothing(tip: Anchor, included: u64) -> Self {
        let (head, finality) = (tip.number, Some(tip));
        Self { head, tip, included, fork: None, finality, found: Found::default(), is_balance_off: false }
    }
}

/// One step back through history: the blocks after `after`, up to `last`.
pub struct Backfilled {
    pub watched: Watched,
    pub after: Anchor,
    pub last: u64,
    pub found: Found,
}

impl State {
    /// The first contact with the chain: everything up to `start` is history.
    pub fn begin_at(&mut self, start: Anchor, head: u64) {
        let position = Position { first_block: head, head, proven: start, finality: None };
        self.evidence.start_block.get_or_insert(head);
        self.writes.anchor(&start, true);
        self.writes.position(&position);
        self.position = Some(position);
        // Wallets cannot be observed before this.
        self.agenda.changed_wallets.extend(self.agenda.snapshots.iter().map(|(address, ..)| *address));
    }

    pub fn apply_head(&mut self, reading: HeadReading) {
        let Some(mut position) = self.position else { return };
        let mut found = reading.found;
        if let Some(fork) = reading.fork {
            self.recall_blocks(fork.number + 1, u64::MAX);
            found.gone.extend(self.stock.transfers.between(fork.number + 1, u64::MAX).map(|(_, transfer)| transfer.id));
        }
        self.apply_found(found);
        if let Some(fork) = reading.fork {
            self.undo_to(fork, &mut position);
        }

        position.head = position.head.max(reading.head);
        let tip = reading.tip;
        self.start_watches(reading.included, position.proven);
        if tip != position.proven {
            self.writes.anchor(&tip, tip.number / BLOCKS_PER_MILESTONE > position.proven.number / BLOCKS_PER_MILESTONE);
        }
        position.proven = tip;
        self.is_at_head = tip.number >= reading.head && !reading.is_balance_off;
        // A tag that moves back changes nothing: only a reorg takes finality away.
        let read = [position.proven].into_iter().chain(self.escrow_cursor());
        let finality = reading.finality.and_then(|tagged| read.chain([tagged]).min_by_key(|block| block.number));
        position.finality = position.finality.max(finality.map(|block| (block.number, block.time)));

        let final_block = position.finality.map(|(block, _)| block);
        if let Some(last) = final_block.filter(|_| final_block > self.evidence.final_block) {
            let first = self.evidence.final_block.map_or(0, |block| block + 1);
            self.dirty.extend(self.stock.transfers.between(first, last).map(|(fact, _)| fact));
            self.review_channels(first, last);
        }
        self.evidence.final_block = final_block;
        self.evidence.clock = position.finality.map(|(_, time)| time);
        if self.position != Some(position) {
            self.writes.position(&position);
            self.position = Some(position);
        }
    }

    /// Returns how many transfers and channel blocks were added or removed.
    pub fn apply_found(&mut self, found: Found) -> u64 {
        self.recall_transfers(found.transfers.iter().map(|transfer| transfer.id).chain(found.gone.iter().copied()));
        let staying: BTreeSet<TransferId> = found.transfers.iter().map(|transfer| transfer.id).collect();
        let mut changes = 0;
        let gone = found.gone.into_iter().filter(|id| !staying.contains(id)).collect();
        for id in self.with_their_legs(gone, &found.transfers) {
            changes += u64::from(self.remove_transfer(id));
        }
        for block in found.channels {
            changes += u64::from(self.apply_channel_block(block));
        }
        for mut transfer in found.transfers {
            if let Some(old) = self.stock.transfers.get(transfer.id) {
                let is_same_block = old.block_hash == transfer.block_hash;
                let adds_nonce = old.nonce.is_none() && transfer.nonce.is_some();
                let adds_leg = old.escrow.is_none() && transfer.escrow.is_some();
                let is_traced = old.leg.is_none() && transfer.leg.is_some();
                let is_hop_or_gas = transfer.leg.is_some_and(|leg| leg != Leg::Direct && Some(leg) != old.leg);
                if is_same_block && !adds_nonce && !adds_leg && !is_hop_or_gas {
                    if is_traced {
                        self.mark_direct(transfer.id);
                    }
                    continue;
                }
                if is_same_block {
                    // Nodes may number a log one way in a receipt and another in a query. The first stays, but
                    // for legs, whose order only their receipt gives.
                    transfer.log_index = if transfer.is_hop() { transfer.log_index } else { old.log_index };
                    transfer.nonce = transfer.nonce.or(old.nonce);
                    transfer.leg = transfer.leg.filter(|_| is_hop_or_gas || is_traced).or(old.leg);
                    transfer.escrow = transfer.escrow.or_else(|| old.escrow.clone());
                }
                self.take_off_record(transfer.id);
            } else {
                changes += 1;
            }
            let seq = self.writes.transfer(&transfer);
            self.stock.transfers.insert(seq, transfer);
            self.link(Fact::Transfer(seq));
        }
        changes
    }

    fn take_off_record(&mut self, id: TransferId) -> Option<u64> {
        let seq = self.stock.transfers.remove(id)?;
        if self.evidence.cleared.remove(&id) {
            self.writes.clearance(id, false);
        }
        self.dirty.push(Fact::Transfer(seq));
        Some(seq)
    }

    fn remove_transfer(&mut self, id: TransferId) -> bool {
        let Some(index) = self.take_off_record(id) else { return false };
        let transfer = self.stock.transfers.ever(index).clone();
        self.writes.remove_transfer(&transfer);

        if self.evidence.is_final(transfer.block_number) {
            let alert = self.reorged_alert(index, &transfer);
            alert.inspect(|alert| self.alerts.sync(&Subject::Reorged(id), vec![alert.clone()], &mut self.writes));
        }
        true
    }

    pub fn apply_backfill(&mut self, Backfilled { watched, after, last, found }: Backfilled) {
        self.apply_found(found);
        self.writes.anchor(&after, true);
        for (address, scope) in watched {
            let joins = |read: &&Coverage| read.scope <= scope && (after.number + 1..=last).contains(&read.after_block);
            if let Some(&read) = self.evidence.coverage.get(&address).filter(joins) {
                self.set_coverage(
                    address,
                    Some(Coverage { after_block: after.number, after_time: after.time, is_cut_off: false, ..read }),
                );
            }
        }
    }

    /// No node serves this block or any before it.
    pub fn cut_off_at(&mut self, block: u64) {
        for gap in self.gaps().into_iter().filter(|gap| gap.coverage.after_block <= block) {
            self.set_coverage(gap.address, Some(Coverage { is_cut_off: true, ..gap.coverage }));
        }
    }

    /// `as_of` is the time of the newest block that the look-up could have found it in.
    pub fn apply_receipt(&mut self, hash: Hash, found: Option<(Receipt, Vec<Transfer>)>, as_of: Timestamp) {
        let since = match self.evidence.receipts.get(&hash) {
            Some(&Receipt::Absent { since, .. }) => since,
            _ => as_of,
        };
        let (receipt, transfers) = found.unwrap_or((Receipt::Absent { since, as_of }, Vec::new()));
        self.apply_found(Found { transfers, ..Found::default() });
        self.writes.receipt(hash, Some(&receipt));
        self.evidence.receipts.insert(hash, receipt);
        self.mark_dirty(Key::transaction(hash));
    }

    /// Vouches for the transfers in this block, and removes any that name another hash for it.
    pub fn apply_header(&mut self, block: Anchor) {
        let mut gone = Vec::new();
        self.dirty.extend(self.stock.transfers.between(block.number, block.number).map(|(fact, _)| fact));
        self.recall_blocks(block.number, block.number);
        for (_, transfer) in self.stock.transfers.between(block.number, block.number) {
            gone.extend((transfer.block_hash != Some(block.hash)).then_some(transfer.id));
        }
        self.evidence.checked_blocks.insert(block.hash, block.number);
        self.writes.checked_block(block.hash, Some(&block.number));
        self.apply_found(Found { gone, ..Found::default() });
    }

    pub fn apply_proof(&mut self, refund_id: String, method: AbsenceProof, through: Timestamp) {
        let seq = self.recall_refund(&refund_id);
        self.dirty.extend(seq.map(Fact::Refund));
        let proof = Proof { method, through };
        self.writes.proof(&refund_id, Some(&proof));
        self.evidence.proofs.insert(refund_id, proof);
    }
}
