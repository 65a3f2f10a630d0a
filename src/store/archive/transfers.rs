//! Transfers by block, by address and by what a record may know of them.

use anyhow::Result;
use settlewatch_core::domain::{Address, Amount, Hash, Timestamp, Transfer, TransferId};

use super::facts::numbered;
use super::{integer, texts};
use crate::store::Writer;
use crate::store::sql::{Parsed, query};

/// Within this many blocks of the newest transfer, walking the blocks beats walking a shop's whole history.
const NEAR_BLOCKS: i64 = 100_000;

impl Writer {
    pub async fn transfers_named(&mut self, ids: &[TransferId]) -> Result<Vec<(u64, Transfer)>> {
        Ok(numbered(self.among("SELECT seq, record FROM transfers WHERE id", texts(ids)).await?))
    }

    pub async fn transfer_seqs_in(&mut self, transactions: &[Hash]) -> Result<Vec<u64>> {
        let seqs = self.among("SELECT seq FROM transfers WHERE tx_hash", texts(transactions)).await?;
        Ok(seqs.into_iter().map(i64::unsigned_abs).collect())
    }

    pub async fn transfer_seqs_between(&mut self, first: u64, last: u64) -> Result<Vec<u64>> {
        let select = query("SELECT seq FROM transfers WHERE block BETWEEN $1 AND $2").bind(integer(first));
        let seqs = select.bind(integer(last)).fetch_all(&mut *self.connection().await?).await?;
        Ok(seqs.into_iter().map(i64::unsigned_abs).collect())
    }

    /// Those whose amount and nonce `fits` accepts.
    pub async fn transfer_seqs_to(
        &mut self,
        to: Address,
        since: Timestamp,
        fits: impl Fn(Amount, Option<Hash>) -> bool,
    ) -> Result<Vec<u64>> {
        let mut seqs = Vec::new();
        let keep = |(seq, Parsed(amount), nonce): (i64, Parsed<Amount>, Option<Parsed<Hash>>)| {
            seqs.extend(fits(amount, nonce.map(|Parsed(nonce)| nonce)).then_some(seq.unsigned_abs()));
            Ok(())
        };
        let select = query("SELECT seq, amount, nonce FROM transfers WHERE to_address = $1 AND time_ms >= $2");
        select.bind(to.to_string()).bind(since.millis()).each(&mut *self.connection().await?, keep).await?;
        Ok(seqs)
    }

    pub async fn transfers_between(&mut self, first: u64, last: u64, most: usize) -> Result<Vec<Transfer>> {
        let select = query("SELECT record FROM transfers WHERE block BETWEEN $1 AND $2 ORDER BY block, seq LIMIT $3");
        let select = select.bind(integer(first)).bind(integer(last)).bind(integer(most as u64));
        select.records(&mut *self.connection().await?).await
    }

    /// All after the block, or else at least `most` of the newest.
    pub async fn transfers_of(&mut self, address: Address, after: u64, most: usize) -> Result<Vec<Transfer>> {
        let db = &mut *self.connection().await?;
        let first = query(
            "SELECT time_ms, (SELECT MAX(block) FROM transfers) FROM transfers WHERE block > $1 ORDER BY block LIMIT 1",
        );
        let first: Option<(i64, i64)> = first.bind(integer(after)).fetch_optional(&mut *db).await?;
        let Some((since_ms, newest)) = first else { return Ok(Vec::new()) };
        // A column stands in an expression where its index must not be used.
        let selects: &[&str] = match newest - integer(after) <= NEAR_BLOCKS {
            true => {
                &["$1 IN (from_address || '', to_address || '') AND block > $2 AND time_ms + 0 >= $3 ORDER BY block"]
            }
            false => &[
                "to_address = $1 AND block + 0 > $2 AND time_ms >= $3 ORDER BY time_ms",
                "from_address = $1 AND block + 0 > $2 AND time_ms + 0 >= $3 ORDER BY seq",
            ],
        };
        let mut transfers = Vec::new();
        for select in selects {
            let select =
                query(format!("SELECT record FROM transfers WHERE {select} DESC LIMIT $4")).bind(address.to_string());
            transfers
                .extend(select.bind(integer(after)).bind(since_ms).bind(integer(most as u64)).records(&mut *db).await?);
        }
        Ok(transfers)
    }
}
