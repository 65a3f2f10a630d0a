//! What the customers' ledger reads, and the records of one customer.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{Address, Timestamp};

use crate::store::sql::{Parsed, query};
use crate::store::{FactSeqs, Reader};

impl Reader {
    /// The orders, refunds and wallets that events after this one are about.
    pub async fn changed_after(&mut self, event: u64) -> Result<(FactSeqs, Vec<Address>)> {
        // The inner limit keeps the planner from walking the index of every event's owner.
        let select = query(
            "SELECT DISTINCT owner FROM (SELECT owner FROM events WHERE seq > $1 ORDER BY seq LIMIT $2) AS newer",
        );
        let mut records = FactSeqs::default();
        for owner in select
            .bind(event.cast_signed())
            .bind(i64::MAX)
            .fetch_all::<Option<i64>>(&mut self.0)
            .await?
            .into_iter()
            .flatten()
        {
            if owner > 0 { &mut records.orders } else { &mut records.refunds }.push(owner.unsigned_abs());
        }
        let select =
            query("SELECT subject FROM events WHERE seq > $1 AND kind IN ('wallet.recorded', 'wallet.removed')");
        let wallets = select.bind(event.cast_signed()).fetch_all(&mut self.0).await?;
        Ok((records, wallets.into_iter().map(|Parsed(address)| address).collect()))
    }

    pub async fn order_seqs_by_id(&mut self, ids: Vec<String>) -> Result<HashMap<String, u64>> {
        let rows: Vec<(String, i64)> = self.among("SELECT id, seq FROM orders WHERE id", ids).await?;
        Ok(rows.into_iter().map(|(id, seq)| (id, seq.unsigned_abs())).collect())
    }

    /// The `seq`s of the orders that have ever had an alert.
    pub async fn orders_with_alerts(&mut self) -> Result<HashSet<u64>> {
        let seqs =
            query("SELECT seq FROM orders WHERE id IN (SELECT order_id FROM alerts)").fetch_all(&mut self.0).await?;
        Ok(seqs.into_iter().map(i64::unsigned_abs).collect())
    }

    /// The observed wallets that are known to have sent money since then. They come as one row, since rows are dear.
    pub async fn wallets_active_since(&mut self, time: Timestamp) -> Result<HashSet<Address>> {
        let select = query("SELECT string_agg(lower(address), ',') FROM observations WHERE last_sent_ms >= $1");
        let list: Option<String> = select.bind(time).fetch_one(&mut self.0).await?;
        Ok(list.unwrap_or_default().split(',').filter_map(|address| address.parse().ok()).collect())
    }
}
