//! Taking back what was read from a branch that the chain has left.

use settlewatch_chain::Anchor;
use settlewatch_core::domain::{Alert, AlertKind, Match, Receipt, Severity, Subject, Transfer, money};
use settlewatch_core::matching::Coverage;

use super::State;
use super::links::{Fact, Key};
use crate::metrics::METRICS;
use crate::store::Position;

pub fn undoes(fork: Anchor, receipt: &Receipt) -> bool {
    match *receipt {
        Receipt::Mined { block_number, .. } => block_number > Some(fork.number),
        Receipt::Absent { as_of, .. } => as_of >= fork.time,
    }
}

impl State {
    pub(super) fn undo_to(&mut self, fork: Anchor, position: &mut Position) {
        tracing::warn!(
            "the chain reorganised: blocks {} to {} were read again",
            fork.number + 1,
            position.proven.number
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
        self.undo_activity_to(fork.moment());
        self.undo_escrows_to(fork);

        self.recall_evidence_above(fork);
        for (hash, _) in self.evidence.receipts.extract_if(|_, receipt| undoes(fork, receipt)).collect::<Vec<_>>() {
            self.writes.receipt(hash, None);
            self.mark_dirty(Key::transaction(hash));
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

        self.dirty.extend(self.stock.transfers.between(fork.number + 1, u64::MAX).map(|(fact, _)| fact));
        (position.head, position.proven) = (fork.number, fork);
        if position.finality.is_some_and(|(block, _)| block > fork.number) {
            position.finality = Some((fork.number, fork.time));
            self.review_all();
        }
    }

    fn recall_evidence_above(&mut self, fork: Anchor) {
        let (receipts, blocks, proofs) = self.archive.source.read(async |db| db.evidence_above(fork).await);
        for (hash, receipt) in receipts.into_iter().filter(|(_, receipt)| undoes(fork, receipt)) {
            self.evidence.receipts.entry(hash).or_insert(receipt);
        }
        self.evidence.checked_blocks.extend(blocks);
        // Memory has the last word on a refund that is in it.
        let at_rest = proofs.into_iter().filter(|(id, _)| self.stock.refunds.seq_of(id).is_none());
        at_rest.for_each(|(id, proof)| _ = self.evidence.proofs.entry(id).or_insert(proof));
        self.archive.turn.fork = self.archive.turn.fork.into_iter().chain([fork]).min_by_key(|fork| fork.number);
    }

    /// `None` unless some record had counted the transfer as final.
    pub(super) fn reorged_alert(&mut self, index: u64, transfer: &Transfer) -> Option<Alert> {
        let counted = |matches: &[Match]| matches.iter().any(|part| part.transfer_id == transfer.id && part.is_final);
        let (order_id, refund_id) =
            self.recall_groups(&[Fact::Transfer(index)]).into_iter().find_map(|fact| match fact {
                Fact::Order(index) => {
                    let entry = &self.stock.orders[index];
                    let book = entry.book.as_ref()?;
                    (counted(&book.matches) || counted(&book.undeclared_refunds)).then_some((&entry.record.id, None))
                }
                Fact::Refund(index) => {
                    let entry = &self.stock.refunds[index];
                    counted(&entry.book.as_ref()?.matches).then_some((&entry.record.order_id, Some(&entry.record.id)))
                }
                Fact::Transfer(_) | Fact::Ruling(_) => None,
            })?;
        let record = refund_id.map_or_else(|| format!("order {order_id}"), |id| format!("refund {id}"));
        let message = format!(
            "{} had counted as final for {record}, but transaction {} is no longer on the chain. Undo whatever was \
             done on its strength, and see whether it comes back before any money is sent again.",
            money(transfer.amount, transfer.asset),
            transfer.tx_hash,
        );
        Some(Alert {
            order_id: Some(order_id.clone()),
            refund_id: refund_id.cloned(),
            transfer_id: Some(transfer.id),
            tx_hash: Some(transfer.tx_hash),
            address: Some(transfer.to),
            counterparty: self.parties.other_side(transfer),
            amount: Some(transfer.amount),
            asset: Some(transfer.asset),
            ..Alert::new(&Subject::Reorged(transfer.id), AlertKind::MatchReorged, Severity::Critical, message)
        })
    }
}
