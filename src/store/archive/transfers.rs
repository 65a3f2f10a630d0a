//! Transfers by block, by address and by what a record may know of them.

use anyhow::Result;
use foldhash::HashSet;
use settlewatch_core::domain::{Address, Amount, Hash, Timestamp, Transfer, TransferId};

use super::integer;
use crate::store::format::transfers::{self, TX_PREFIX, tx_prefix};
use crate::store::partitions::Walk;
use crate::store::sql::{Connection, Query, Value, query, unindexed};

/// Within this many blocks of the newest transfer, walking the blocks beats walking a shop's whole history.
const NEAR_BLOCKS: i64 = 100_000;

impl Connection {
    /// Those in which a column has one of these values, each with its `seq`.
    pub(super) async fn transfers_among(&mut self, column: &str, values: Value) -> Result<Vec<(u64, Transfer)>> {
        if values.is_empty_list() {
            return Ok(Vec::new());
        }
        let found =
            transfers::load(self, query(format!("SELECT * FROM transfers WHERE {column}")).among(values)).await?;
        Ok(found.into_iter().map(|(seq, transfer)| (seq.unsigned_abs(), transfer)).collect())
    }

    async fn transfers(&mut self, rows: Query) -> Result<Vec<Transfer>> {
        Ok(transfers::load(self, rows).await?.into_iter().map(|(_, transfer)| transfer).collect())
    }

    pub async fn transfers_named(&mut self, ids: &[TransferId]) -> Result<Vec<(u64, Transfer)>> {
        self.transfers_among("id", Value::byte_strings(ids.iter().map(|id| id.0))).await
    }

    pub async fn transfer_seqs_in(&mut self, transactions: &[Hash]) -> Result<Vec<u64>> {
        if transactions.is_empty() {
            return Ok(Vec::new());
        }
        let select = query(format!("SELECT seq, tx_hash FROM transfers WHERE {TX_PREFIX}"));
        let near = select.among(Value::byte_strings(transactions.iter().map(tx_prefix))).fetch_all(self).await?;
        let asked = HashSet::from_iter(transactions);
        let found = near.into_iter().filter(|(_, hash): &(i64, Hash)| asked.contains(hash));
        Ok(found.map(|(seq, _)| seq.unsigned_abs()).collect())
    }

    pub async fn transfer_seqs_between(&mut self, first: u64, last: u64) -> Result<Vec<u64>> {
        let select = query("SELECT seq FROM transfers WHERE block BETWEEN $1 AND $2").bind(integer(first));
        Ok(select.bind(integer(last)).fetch_all(self).await?.into_iter().map(i64::unsigned_abs).collect())
    }

    /// Those whose amount and nonce `fits` accepts.
    pub async fn transfer_seqs_to(
        &mut self,
        to: Address,
        since: Timestamp,
        fits: impl Fn(Amount, Option<Hash>) -> bool,
    ) -> Result<Vec<u64>> {
        let mut seqs = Vec::new();
        let keep = |(seq, amount, nonce): (i64, Amount, Option<Hash>)| {
            seqs.extend(fits(amount, nonce).then_some(seq.unsigned_abs()));
            Ok(())
        };
        let select = query("SELECT seq, amount, nonce FROM transfers WHERE to_address = $1 AND time_ms >= $2");
        select.bind(to).bind(since).each(self, keep).await?;
        Ok(seqs)
    }

    pub async fn transfers_between(&mut self, first: u64, last: u64, most: usize) -> Result<Vec<Transfer>> {
        let select = query("SELECT * FROM transfers WHERE block BETWEEN $1 AND $2 ORDER BY block, seq LIMIT $3");
        self.transfers(select.bind(integer(first)).bind(integer(last)).bind(integer(most as u64))).await
    }

    /// All after the block, or else at least `most` of the newest.
    pub async fn transfers_of(&mut self, address: Address, after: u64, most: usize) -> Result<Vec<Transfer>> {
        let first = query(
            "SELECT time_ms, (SELECT MAX(block) FROM transfers) FROM transfers WHERE block > $1 ORDER BY block LIMIT 1",
        );
        let first: Option<(i64, i64)> = first.bind(integer(after)).fetch_optional(&mut *self).await?;
        let Some((since_ms, newest)) = first else { return Ok(Vec::new()) };
        let [from, to, block, time] = ["from_address", "to_address", "block", "time_ms"].map(unindexed);
        let most = integer(most as u64);
        let select = |conditions: String| {
            query(format!("SELECT * FROM transfers WHERE {conditions}"))
                .bind(address)
                .bind(integer(after))
                .bind(since_ms)
        };
        if newest - integer(after) <= NEAR_BLOCKS {
            let near = format!("$1 IN ({from}, {to}) AND block > $2 AND {time} >= $3 ORDER BY block DESC LIMIT $4");
            return self.transfers(select(near).bind(most)).await;
        }
        let received = format!("to_address = $1 AND {block} > $2 AND time_ms >= $3 ORDER BY time_ms DESC LIMIT $4");
        let mut transfers = self.transfers(select(received).bind(most)).await?;
        let walk = Walk {
            table: "transfers",
            column: Some("from_address"),
            start: i64::MAX,
            is_newest_first: true,
            limit: most,
        };
        let sent = walk.complete(self, select(format!("from_address = $1 AND {block} > $2 AND {time} >= $3"))).await?;
        transfers.extend(self.transfers(sent).await?);
        Ok(transfers)
    }
}
