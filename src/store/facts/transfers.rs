//! Transfers by id, by transaction, by block and by address.

use std::ops::{Range, RangeInclusive};

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{Address, Amount, Asset, Hash, Net, Timestamp, Transfer, TransferId};

use super::integer;
use crate::store::format::transfers::{self, TX_PREFIX, tx_prefix};
use crate::store::partitions::Walk;
use crate::store::sql::{Connection, Parsed, Query, Value, query, unindexed};

/// Within this many blocks of the newest transfer, walking the blocks beats walking a shop's whole history.
const NEAR_BLOCKS: i64 = 100_000;
/// An address is busy if it has a part in one of this many of the newest transfers.
const BUSY_IS_ONE_IN: i64 = 2;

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

    pub async fn transfer_ids_from(&mut self, first_block: u64) -> Result<Vec<TransferId>> {
        query("SELECT id FROM transfers WHERE block >= $1").bind(integer(first_block)).fetch_all(self).await
    }

    /// The next `seq`s of those that no record has any of.
    pub async fn unallocated_transfers(&mut self, after: u64, most: usize) -> Result<Vec<u64>> {
        let select = query(
            "SELECT seq FROM transfers WHERE seq > $1 AND NOT EXISTS (SELECT 1 FROM allocations WHERE transfer_seq = seq) \
             ORDER BY seq LIMIT $2",
        );
        Ok(select
            .bind(integer(after))
            .bind(integer(most as u64))
            .fetch_all(self)
            .await?
            .into_iter()
            .map(i64::unsigned_abs)
            .collect())
    }

    /// What the transfers of a period add to the balance of each of these addresses, in the blocks that it is given with.
    pub async fn net_transfers(
        &mut self,
        blocks: &HashMap<Address, RangeInclusive<u64>>,
        period: Range<Timestamp>,
    ) -> Result<HashMap<(Address, Asset), Net>> {
        let mut sums: HashMap<_, Net> = HashMap::default();
        let Some(last) = blocks.values().map(|blocks| *blocks.end()).max() else { return Ok(sums) };
        let add = |(from, to, amount, Parsed(asset), block): (Address, Address, Amount, _, i64)| {
            for (address, change) in [(to, Net::from(amount)), (from, -Net::from(amount))] {
                if blocks.get(&address).is_some_and(|blocks| blocks.contains(&block.unsigned_abs())) {
                    *sums.entry((address, asset)).or_default() += change;
                }
            }
            Ok(())
        };
        let select = query(
            "SELECT from_address, to_address, amount, asset, block FROM transfers WHERE block <= $1 AND time_ms >= $2 AND time_ms < $3",
        );
        select.bind(integer(last)).bind(period.start).bind(period.end).each(self, add).await.map(|()| sums)
    }

    /// Of orders, refunds and transfers.
    pub async fn counts(&mut self) -> Result<[u64; 3]> {
        let select = query(
            "SELECT (SELECT COUNT(*) FROM orders), (SELECT COUNT(*) FROM refunds), (SELECT COUNT(*) FROM transfers)",
        );
        Ok(<[i64; 3]>::from(select.fetch_one::<(_, _, _)>(self).await?).map(i64::unsigned_abs))
    }

    pub async fn transfers_between(&mut self, first: u64, last: u64, most: usize) -> Result<Vec<Transfer>> {
        let select = query("SELECT * FROM transfers WHERE block BETWEEN $1 AND $2 ORDER BY block, seq LIMIT $3");
        self.transfers(select.bind(integer(first)).bind(integer(last)).bind(integer(most as u64))).await
    }

    /// All after the block, or else at least `most` of the newest.
    pub async fn transfers_of(&mut self, address: Address, after: u64, most: usize) -> Result<Vec<Transfer>> {
        let mut transfers = Vec::new();
        for select in self.select_transfers_of("*", address, after, most).await? {
            transfers.extend(self.transfers(select).await?);
        }
        Ok(transfers)
    }

    /// A block from which on it has this many, if it has them after `after`. They are only counted.
    pub async fn first_block_of_newest(&mut self, address: Address, after: u64, least: usize) -> Result<Option<u64>> {
        // A busy address fills the newest blocks, which is the quickest way to tell, and gives the latest such block.
        let newest = query(
            "SELECT block FROM (SELECT block, from_address, to_address FROM transfers WHERE block > $2 \
             ORDER BY block DESC LIMIT $3) AS newest WHERE $1 IN (from_address, to_address) \
             ORDER BY block DESC LIMIT 1 OFFSET $4",
        );
        let (wanted, mut count) = (integer(least as u64), 0);
        let newest = newest.bind(address).bind(integer(after)).bind(BUSY_IS_ONE_IN * wanted).bind(wanted - 1);
        if let Some(first) = newest.fetch_optional::<i64>(&mut *self).await? {
            return Ok(Some(first.unsigned_abs()));
        }
        for select in self.select_transfers_of("seq", address, after, least).await? {
            count += select.between("SELECT COUNT(*) FROM (", ") AS newest").fetch_one::<i64>(&mut *self).await?;
        }
        Ok((count >= wanted).then_some(after + 1))
    }

    async fn select_transfers_of(
        &mut self,
        columns: &str,
        address: Address,
        after: u64,
        most: usize,
    ) -> Result<Vec<Query>> {
        let first = query(
            "SELECT time_ms, (SELECT MAX(block) FROM transfers) FROM transfers WHERE block > $1 ORDER BY block LIMIT 1",
        );
        let first: Option<(i64, i64)> = first.bind(integer(after)).fetch_optional(&mut *self).await?;
        let Some((since_ms, newest)) = first else { return Ok(Vec::new()) };
        let [from, to, block, time] = ["from_address", "to_address", "block", "time_ms"].map(unindexed);
        let most = integer(most as u64);
        let select = |conditions: String| {
            query(format!("SELECT {columns} FROM transfers WHERE {conditions}"))
                .bind(address)
                .bind(integer(after))
                .bind(since_ms)
        };
        if newest - integer(after) <= NEAR_BLOCKS {
            let near = format!("$1 IN ({from}, {to}) AND block > $2 AND {time} >= $3 ORDER BY block DESC LIMIT $4");
            return Ok(vec![select(near).bind(most)]);
        }
        let received = format!("to_address = $1 AND {block} > $2 AND time_ms >= $3 ORDER BY time_ms DESC LIMIT $4");
        let walk = Walk {
            table: "transfers",
            column: Some("from_address"),
            start: i64::MAX,
            is_newest_first: true,
            limit: most,
        };
        let sent = walk.complete(self, select(format!("from_address = $1 AND {block} > $2 AND {time} >= $3"))).await?;
        Ok(vec![select(received).bind(most), sent])
    }
}
