//! A transfer's row, and the rows that it had before a reorg or a second sighting.

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{Address, Amount, Asset, Hash, Leg, Timestamp, Transfer, TransferId};

use super::TypedRow;
use super::patch::{self, Patch};
use crate::store::sql::{Connection, Query, Row, Value, query};

/// What `transfers_by_tx` is an index of. A query must name it to use that index, and then compare the whole hash.
pub const TX_PREFIX: &str = "substr(tx_hash, 1, 7)";

/// The transfers that some matches are of, each with its `seq`.
pub type ById = HashMap<TransferId, (i64, Transfer)>;

pub fn tx_prefix(hash: &Hash) -> Vec<u8> {
    hash.0[..7].to_vec()
}

row! {
    TransferRow {
        seq: i64,
        time_ms: Timestamp,
        block: i64,
        log_index: Option<i64>,
        id: TransferId,
        tx_hash: Hash,
        from_address: Address,
        to_address: Address,
        amount: Amount,
        asset: Asset,
        block_hash: Option<Hash>,
        nonce: Option<Hash>,
        leg: Option<Leg>,
        details: Option<Patch>,
    }
}

impl TransferRow {
    pub fn new(seq: i64, transfer: &Transfer) -> Self {
        let &Transfer { id, tx_hash, amount, asset, block_hash, nonce, leg, .. } = transfer;
        let row = Self {
            seq,
            time_ms: transfer.timestamp,
            block: i64::try_from(transfer.block_number.unwrap_or(0)).unwrap_or(i64::MAX),
            log_index: transfer.log_index.and_then(|index| index.try_into().ok()),
            id,
            tx_hash,
            from_address: transfer.from,
            to_address: transfer.to,
            amount,
            asset,
            block_hash,
            nonce,
            leg,
            details: None,
        };
        Self { details: patch::beyond(&row.usual(), transfer), ..row }
    }

    fn usual(&self) -> Transfer {
        let &Self { id, tx_hash, amount, asset, block_hash, nonce, leg, .. } = self;
        Transfer {
            id,
            tx_hash,
            log_index: self.log_index.map(i64::unsigned_abs),
            block_number: Some(self.block.unsigned_abs()),
            block_hash,
            timestamp: self.time_ms,
            from: self.from_address,
            to: self.to_address,
            amount,
            asset,
            nonce,
            escrow: None,
            leg,
        }
    }
}

/// The transfer whose columns start at `first`, with its `seq`.
pub fn transfer_in(row: &Row, first: usize) -> Result<(i64, Transfer)> {
    let row = TransferRow::read(row, first)?;
    Ok((row.seq, patch::apply(row.usual(), row.details.as_deref())?))
}

/// `rows` selects whole rows of `transfers`. They come in its order.
pub async fn load(db: &mut Connection, rows: Query) -> Result<Vec<(i64, Transfer)>> {
    let mut transfers = Vec::new();
    rows.each(db, |row: Row| transfer_in(&row, 0).map(|found| transfers.push(found))).await?;
    Ok(transfers)
}

pub struct Version {
    pub seq: i64,
    pub transfer: Transfer,
    /// It is in `transfers`, and not in `past_transfers`.
    pub is_current: bool,
}

/// The present and past rows in which a column has one of these values.
pub async fn versions(db: &mut Connection, column: &str, values: Value) -> Result<Vec<Version>> {
    let (mut select, mut found) = (query(format!("SELECT 1, t.* FROM transfers AS t WHERE {column}")), Vec::new());
    select.push_among(values).push(format_args!(" UNION ALL SELECT 0, t.* FROM past_transfers AS t WHERE {column}"));
    select.push_among_same();
    let keep = |row: Row| {
        let (seq, transfer) = transfer_in(&row, 1)?;
        found.push(Version { seq, transfer, is_current: row.get(0)? });
        Ok(())
    };
    select.each(db, keep).await?;
    Ok(found)
}
