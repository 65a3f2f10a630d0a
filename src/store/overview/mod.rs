//! What the console reads. Each query stops at a limit.

mod search;

use std::time::Duration;

use anyhow::Result;
use settlewatch_core::domain::{Address, Outcome, Refund, RefundBook, RefundStatus, Timestamp, Transfer};

use super::{Allocation, Listed, Reader};
use crate::store::sql::query;
pub use search::{Searchable, Sought};

const WITH_REFUNDS: &str = "SELECT * FROM \
    (SELECT * FROM transfers WHERE to_address = $1 AND time_ms >= $2 ORDER BY time_ms DESC LIMIT $3) AS recent \
    WHERE EXISTS (SELECT 1 FROM allocations WHERE transfer_seq = recent.seq AND outcome = 'received')";

const HAS_MORE: &str = "SELECT 1 FROM transfers WHERE to_address = $1 AND time_ms >= $2 LIMIT 1 OFFSET $3";

impl Reader {
    /// The refunds of a status that would be due first if none waited for a batch, in the order of their `seq`.
    pub async fn refunds_by_earliest_due(
        &mut self,
        status: RefundStatus,
        window: Duration,
        most: usize,
    ) -> Result<Vec<(Refund, RefundBook)>> {
        let select =
            query("SELECT * FROM refunds WHERE status = $1 ORDER BY COALESCE(due_ms, approved_ms + $2), seq LIMIT $3");
        let select = select
            .bind(status.name())
            .bind(i64::try_from(window.as_millis())?)
            .bind(i64::try_from(most).unwrap_or(i64::MAX));
        let mut found = <(Refund, RefundBook)>::load(&mut self.0, select).await?;
        found.sort_unstable_by_key(|(seq, _)| *seq);
        Ok(found.into_iter().map(|(_, refund)| refund).collect())
    }

    /// The refunds received among an address's newest `most` transfers since a time, and whether those were all.
    pub async fn refunds_received(
        &mut self,
        address: Address,
        since: Timestamp,
        most: i64,
    ) -> Result<(Vec<(Transfer, Allocation)>, bool)> {
        let asking = |sql| query(sql).bind(address).bind(since.whole_second()).bind(most);
        let mut received = Vec::new();
        for (transfer, parts) in self.with_allocations(asking(WITH_REFUNDS)).await?.transfers.into_iter().rev() {
            let parts = parts.into_iter().filter(|part| part.outcome == Some(Outcome::Received));
            received.extend(parts.map(|part| (transfer.clone(), part)));
        }
        received.sort_by_key(|(transfer, _)| std::cmp::Reverse(transfer.timestamp));
        Ok((received, !asking(HAS_MORE).exists(&mut self.0).await?))
    }
}
