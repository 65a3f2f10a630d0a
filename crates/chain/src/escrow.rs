//! The escrows' events in a range of blocks, and the transfers that they caused.

use foldhash::HashMap;
use settlewatch_core::domain::{EscrowTerms, Hash, Log, Scope, Transfer, decode_transfers};
use settlewatch_core::escrow;

use super::logs::{Events, Query, check_block_hashes};
use super::pool::Faults;
use super::{Anchor, End, Fault, Method, PROBE, Pool, Priority, RECENT_BLOCKS, ReadRequest, Session, Watched};

impl Pool {
    /// From the node that takes the fewest queries. No index lists these events.
    pub async fn escrow_logs(&self, first: u64, last: u64, witness: Anchor) -> Result<(u64, Vec<Log>), Fault> {
        self.survey_if_needed().await;
        let one_filter: Watched = [(PROBE, Scope::All)].into_iter().collect();
        let scanners =
            self.scanners(Priority::Background, &ReadRequest::new(&one_filter, (first, last), End::Oldest, witness));
        if scanners.is_empty() {
            return Err(Fault::Unserved(Method::Logs.to_string()));
        }
        let mut faults = Faults::default();
        for node in scanners {
            match async { node.open(Priority::Background).await?.escrow_logs(first, last, witness).await }.await {
                Ok(read) => return Ok(read),
                Err(fault) => faults.add(node, fault),
            }
        }
        Err(faults.worst())
    }
}

impl Session<'_> {
    /// Reads on from `first`, as far as one query goes. Returns the last block read, and the logs in chain order.
    pub async fn escrow_logs(&self, first: u64, last: u64, witness: Anchor) -> Result<(u64, Vec<Log>), Fault> {
        let span = self.node.state().limits.escrow_blocks.size();
        let last = last.min(first + span.max(2) - 1);
        let mut logs =
            self.logs(&[witness], vec![Query { events: Events::Escrow, addresses: &[], first, last }]).await?.logs;
        if witness.number - first > RECENT_BLOCKS {
            self.check_log_index(&self.header(first + 1).await?).await?;
        }
        logs.retain(|log| !log.removed);
        check_block_hashes(&logs)?;
        logs.sort_by_key(|log| (log.block_number, log.log_index));
        Ok((last, logs))
    }

    /// The transfers of these payments in a transaction. They touch no one address, so they come from its receipt.
    pub async fn escrow_legs(
        &self,
        (hash, block): (Hash, Anchor),
        payments: &HashMap<Hash, EscrowTerms>,
    ) -> Result<Vec<Transfer>, Fault> {
        let mut logs = match self.receipt(block, hash).await? {
            Some(receipt) if receipt.block_hash == Some(block.hash) => receipt.logs,
            // A node may keep blocks for longer than its index of transactions.
            _ => self.logs_from_receipts(&[block], block.number).await?,
        };
        logs.retain(|log| log.transaction_hash == hash && log.block_number.0 == block.number);
        if logs.is_empty() {
            return Err(Fault::Unbelievable("an escrow event that its block's receipts lack".into()));
        }
        logs.iter_mut().for_each(|log| log.block_hash = Some(block.hash));
        let network = self.node.network;
        let transfers = decode_transfers(logs.clone(), network, |_| true, |_| Ok(block.time));
        Ok(escrow::legs(&logs, transfers.map_err(Fault::Unbelievable)?, payments, network))
    }
}
