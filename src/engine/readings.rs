//! Changes that come from the chain.

use std::collections::BTreeSet;

use super::State;
use super::graph::{Fact, Facts, Link};
use crate::chain::{Anchor, Found, Watched};
use crate::domain::{
    AbsenceProof, Address, Alert, AlertKind, Asset, Hash, Receipt, Severity, Subject, Timestamp, Transfer, TransferId,
};
use crate::matching::{Coverage, Proof};
use crate::metrics::METRICS;
use crate::store::Position;

const BLOCKS_PER_MILESTONE: u64 = 10_000;
const MAX_ERRANDS_AT_ONCE: usize = 90;

/// One poll of the head.
pub struct HeadReading {
    pub head: u64,
    pub cursor: Anchor,
    /// The newest block that the old branch and the new have in common, if there was a reorg.
    pub fork: Option<Anchor>,
    /// The block up to which this reading is proven, and the number of the watches that it included.
    pub proven: Option<(Anchor, u64)>,
    /// The newest final block, by the node.
    pub finality: Option<Anchor>,
    pub found: Found,
}

/// One step back through history: the blocks after `after`, up to `last`.
pub struct Backfilled {
    pub watched: Watched,
    pub after: Anchor,
    pub last: u64,
    pub found: Found,
}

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

    /// The first contact with the chain: everything up to `start` is history.
    pub fn begin_at(&mut self, start: Anchor, head: u64) {
        let position = Position { first_block: head, head, cursor: start, proven: start, finality: None };
        self.evidence.start_block.get_or_insert(head);
        self.writes.anchor(&start, true);
        self.writes.position(&position);
        self.position = Some(position);
    }

    pub fn apply_head(&mut self, reading: HeadReading) {
        let Some(mut position) = self.position else { return };
        let mut found = reading.found;
        if let Some(fork) = reading.fork {
            found.gone.extend(self.stock.transfers.between(fork.number + 1, u64::MAX).map(|(_, transfer)| transfer.id));
        }
        self.apply_found(found);
        if let Some(fork) = reading.fork {
            self.undo_to(fork, &mut position);
        }

        position.head = position.head.max(reading.head);
        position.cursor = reading.cursor;
        if let Some((proven, included)) = reading.proven {
            self.start_watches(included, position.proven);
            if proven != position.proven {
                self.writes.anchor(
                    &proven,
                    proven.number / BLOCKS_PER_MILESTONE > position.proven.number / BLOCKS_PER_MILESTONE,
                );
            }
            position.proven = proven;
            self.is_at_head = reading.cursor.number >= reading.head;
        }
        // A tag that moves back changes nothing: only a reorg takes finality away.
        let finality = reading
            .finality
            .map(|tagged| if tagged.number < position.proven.number { tagged } else { position.proven });
        position.finality = position.finality.max(finality.map(|block| (block.number, block.time)));

        let final_block = position.finality.map(|(block, _)| block);
        if let Some(last) = final_block.filter(|_| final_block > self.evidence.final_block) {
            let first = self.evidence.final_block.map_or(0, |block| block + 1);
            self.dirty.extend(self.stock.transfers.between(first, last).map(|(fact, _)| fact));
        }
        self.evidence.final_block = final_block;
        self.evidence.clock = position.finality.map(|(_, time)| time);
        if self.position != Some(position) {
            self.writes.position(&position);
            self.position = Some(position);
        }
    }

    fn undo_to(&mut self, fork: Anchor, position: &mut Position) {
        tracing::warn!(
            "the chain reorganised: blocks {} to {} were read again",
            fork.number + 1,
            position.cursor.number
        );
        METRICS.reorgs.inc();
        self.writes.event(
            "chain.reorged",
            "chain",
            &serde_json::json!({"fork_block": fork.number, "old_head_block": position.head}),
        );
        self.writes.remove_anchors_above(fork.number);
        self.writes.anchor(&fork, true);
        self.epoch += 1;

        let is_undone = |receipt: &Receipt| match *receipt {
            Receipt::Mined { block_number, .. } => block_number > Some(fork.number),
            Receipt::Absent { as_of, .. } => as_of >= fork.time,
        };
        for (hash, _) in self.evidence.receipts.extract_if(|_, receipt| is_undone(receipt)).collect::<Vec<_>>() {
            self.writes.receipt(hash, None);
            self.mark_dirty(Link::Transaction(hash));
        }
        for (hash, _) in self.evidence.checked_blocks.extract_if(|_, number| *number > fork.number) {
            self.writes.checked_block(hash, None);
        }
        // A proof still holds for the blocks that stayed.
        for (refund_id, proof) in self.evidence.proofs.iter_mut().filter(|(_, proof)| proof.through > fork.time) {
            proof.through = fork.time;
            self.writes.proof(refund_id, Some(proof));
        }
        // The new branch is read from the fork for every address.
        let later: Vec<_> = self
            .evidence
            .coverage
            .iter()
            .filter(|(_, read)| read.after_block > fork.number)
            .map(|(a, read)| (*a, *read))
            .collect();
        for (address, coverage) in later {
            self.set_coverage(address, Some(Coverage { after_block: fork.number, after_time: fork.time, ..coverage }));
        }

        self.dirty.extend(self.stock.transfers.above(Some(fork.number)));
        (position.head, position.proven) = (fork.number, fork);
        if position.finality.is_some_and(|(block, _)| block > fork.number) {
            position.finality = Some((fork.number, fork.time));
            self.mark_all_dirty();
        }
    }

    /// Returns how many transfers were added or removed.
    pub fn apply_found(&mut self, found: Found) -> u64 {
        let staying: BTreeSet<TransferId> = found.transfers.iter().map(|transfer| transfer.id).collect();
        let mut changes = 0;
        for id in found.gone.into_iter().filter(|id| !staying.contains(id)) {
            changes += u64::from(self.remove_transfer(id));
        }
        for mut transfer in found.transfers {
            if let Some(old) = self.stock.transfers.get(transfer.id) {
                let is_same_block = old.block_hash == transfer.block_hash;
                if is_same_block && (old.nonce.is_some() || transfer.nonce.is_none()) {
                    continue;
                }
                if is_same_block {
                    // Nodes may number a log one way in a receipt and another in a query. The first stays.
                    transfer.log_index = old.log_index;
                }
                self.dirty.extend(self.stock.transfers.remove(transfer.id).map(Fact::Transfer));
            } else {
                changes += 1;
            }
            self.writes.transfer(&transfer);
            self.shelve_transfer(transfer);
        }
        changes
    }

    pub(super) fn shelve_transfer(&mut self, transfer: Transfer) {
        let fact = Fact::Transfer(self.stock.transfers.insert(transfer));
        self.link(fact);
    }

    fn remove_transfer(&mut self, id: TransferId) -> bool {
        let Some(index) = self.stock.transfers.remove(id) else { return false };
        let transfer = self.stock.transfers.ever(index).clone();
        self.writes.remove_transfer(&transfer);
        self.dirty.push(Fact::Transfer(index));
        if self.evidence.is_final(transfer.block_number) {
            let alert = self.reorged_alert(index, &transfer);
            alert.inspect(|alert| self.alerts.sync(&Subject::Reorged(id), vec![alert.clone()], &mut self.writes));
        }
        true
    }

    /// `None` unless some record had counted the transfer as final.
    fn reorged_alert(&mut self, index: u32, transfer: &Transfer) -> Option<Alert> {
        let counted = |matches: &[crate::domain::Match]| {
            matches.iter().any(|part| part.transfer_id == transfer.id && part.is_final)
        };
        let (order_id, refund_id) =
            self.graph.group(vec![Fact::Transfer(index)], &self.stock).into_iter().find_map(|fact| match fact {
                Fact::Order(index) => {
                    let entry = &self.stock.orders.entries[index as usize];
                    let book = entry.book.as_ref()?;
                    (counted(&book.matches) || counted(&book.undeclared_refunds)).then_some((&entry.record.id, None))
                }
                Fact::Refund(index) => {
                    let entry = &self.stock.refunds.entries[index as usize];
                    counted(&entry.book.as_ref()?.matches).then_some((&entry.record.order_id, Some(&entry.record.id)))
                }
                Fact::Transfer(_) | Fact::Ruling(_) => None,
            })?;
        let record = refund_id.map_or_else(|| format!("order {order_id}"), |id| format!("refund {id}"));
        let message = format!(
            "{} {} had counted as final for {record}, but transaction {} is no longer on the chain. Undo whatever was \
             done on its strength, and see whether it comes back before any money is sent again.",
            transfer.amount.grouped(),
            transfer.asset,
            transfer.tx_hash,
        );
        Some(Alert {
            order_id: Some(order_id.clone()),
            refund_id: refund_id.cloned(),
            transfer_id: Some(transfer.id),
            tx_hash: Some(transfer.tx_hash),
            address: Some(transfer.to),
            amount: Some(transfer.amount),
            asset: Some(transfer.asset),
            ..Alert::new(&Subject::Reorged(transfer.id), AlertKind::MatchReorged, Severity::Critical, message)
        })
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
        self.mark_dirty(Link::Transaction(hash));
    }

    /// Vouches for the transfers in this block, and removes any that name another hash for it.
    pub fn apply_header(&mut self, block: Anchor) {
        let mut gone = Vec::new();
        for (fact, transfer) in self.stock.transfers.between(block.number, block.number) {
            self.dirty.push(fact);
            gone.extend((transfer.block_hash != Some(block.hash)).then_some(transfer.id));
        }
        self.evidence.checked_blocks.insert(block.hash, block.number);
        self.writes.checked_block(block.hash, Some(&block.number));
        self.apply_found(Found { gone, ..Found::default() });
    }

    pub fn apply_proof(&mut self, refund_id: String, method: AbsenceProof, through: Timestamp) {
        self.dirty.extend(self.stock.refunds.by_id.get(&refund_id).map(|&index| Fact::Refund(index)));
        let proof = Proof { method, through };
        self.writes.proof(&refund_id, Some(&proof));
        self.evidence.proofs.insert(refund_id, proof);
    }
}
