//! Single lookups: the receipts of claimed transactions, the headers of blocks that hold refunds, and traces.

use std::collections::BTreeSet;

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_chain::{Anchor, Fault, Found, Priority};
use settlewatch_core::domain::{Hash, Receipt, Transfer};

use super::{Basis, Watcher};

impl Watcher {
    /// Returns whether there was anything to do.
    pub async fn run_lookups(&self) -> Result<bool> {
        let Some((basis, (blocks, hashes))) =
            self.plan(|state| (state.headers_to_check(), state.receipts_to_find())).await?
        else {
            return Ok(false);
        };
        let has_work = !(blocks.is_empty() && hashes.is_empty());
        // One lookup that keeps failing must not hold up the others.
        let mut outcome = Ok(has_work);
        if !blocks.is_empty() {
            outcome = self.check_headers(basis, Vec::from_iter(blocks)).await.and(outcome);
        }
        for hash in hashes {
            match self.transaction(hash, basis.proven).await {
                Ok(found) => {
                    _ = self.commit(basis, move |state| state.apply_receipt(hash, found, basis.proven.time)).await?
                }
                Err(fault @ (Fault::Unbelievable(_) | Fault::Refused(_) | Fault::Unserved(_) | Fault::Pruned)) => {
                    outcome = Err(fault.into())
                }
                Err(fault) => return Err(fault.into()),
            }
        }
        let has_traced = self.trace_transfers().await?;
        outcome.map(|has_work| has_work || has_traced)
    }

    /// Returns whether any transfer on record named another hash for its block.
    pub(super) async fn check_headers(&self, basis: Basis, blocks: Vec<u64>) -> Result<bool> {
        let headers = self.pool.headers(&blocks, basis.proven).await?;
        // A log that names the wrong block may have displaced the true copy of its transfer.
        let (mut receipts, mut has_strays) = (Vec::new(), false);
        for block in &headers {
            let in_block = self.engine.transfers_between(block.number, block.number, usize::MAX).await?;
            for stray in in_block.into_iter().filter(|found| found.block_hash != Some(block.hash)) {
                has_strays = true;
                let found = match self.transaction(stray.tx_hash, basis.proven).await {
                    Ok(found) => found,
                    Err(fault) if fault.is_lasting() || matches!(fault, Fault::Refused(_) | Fault::Unbelievable(_)) => {
                        None
                    }
                    // If the stray went now, nothing would look for the true copy again.
                    Err(fault) => return Err(fault.into()),
                };
                receipts.extend(found.map(|found| (stray.tx_hash, found)));
            }
        }
        let applied = self.commit(basis, move |state| {
            receipts.into_iter().for_each(|(hash, found)| state.apply_receipt(hash, Some(found), basis.proven.time));
            headers.into_iter().for_each(|block| state.apply_header(block));
        });
        applied.await.map(|_| has_strays)
    }

    /// A node's index may hold a transfer twice: in its block, and in one that a reorg removed. Where
    /// a reading would move a transfer to another block, a header decides.
    pub(super) async fn drop_impostors(&self, found: &mut Found, witness: Anchor) -> Result<()> {
        if found.transfers.is_empty() {
            return Ok(());
        }
        let ids = Vec::from_iter(found.transfers.iter().map(|new| new.id));
        let place = |transfer: &Transfer| (transfer.block_number, transfer.block_hash);
        let on_record = self.engine.consult(move |state| {
            state.recall_transfers(ids.iter().copied());
            HashMap::from_iter(ids.into_iter().filter_map(|id| Some((id, place(state.transfer(id)?)))))
        });
        let (mut places, mut moved) = (on_record.await?, BTreeSet::new());
        for new in &found.transfers {
            let (first_block, first_hash) = *places.entry(new.id).or_insert(place(new));
            if first_hash != new.block_hash {
                moved.extend(
                    [new.block_number, first_block].into_iter().flatten().filter(|&block| block <= witness.number),
                );
            }
        }
        let moved = Vec::from_iter(moved);
        if !moved.is_empty() {
            let hashes: HashMap<_, _> = self
                .pool
                .headers(&moved, witness)
                .await?
                .into_iter()
                .map(|block| (Some(block.number), block.hash))
                .collect();
            found
                .transfers
                .retain(|new| hashes.get(&new.block_number).is_none_or(|&real| new.block_hash == Some(real)));
        }
        Ok(())
    }

    pub async fn transaction(&self, hash: Hash, witness: Anchor) -> Result<Option<(Receipt, Vec<Transfer>)>, Fault> {
        self.pool.attempt(Priority::Background, &(), |session, ()| Box::pin(session.transaction(hash, witness))).await
    }
}
