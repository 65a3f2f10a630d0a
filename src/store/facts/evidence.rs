//! What has been read of the chain about particular records.

use std::collections::BTreeMap;

use anyhow::Result;
use settlewatch_chain::Anchor;
use settlewatch_core::domain::{Address, ChannelBlock, Followed, Hash, Receipt, TransferId};
use settlewatch_core::matching::{Coverage, Proof};

use super::{integer, texts};
use crate::store::Connection;
use crate::store::common::{keyed, values};
use crate::store::sql::{Json, Parsed, query};

type Receipts = Vec<(Hash, Receipt)>;
type Blocks = Vec<(Hash, u64)>;
type Proofs = Vec<(String, Proof)>;

fn pairs<K, V>(rows: Vec<(Parsed<K>, Json<V>)>) -> Vec<(K, V)> {
    rows.into_iter().map(|(Parsed(key), Json(value))| (key, value)).collect()
}

fn blocks(rows: Vec<(Parsed<Hash>, i64)>) -> Blocks {
    rows.into_iter().map(|(Parsed(hash), number)| (hash, number.unsigned_abs())).collect()
}

impl Connection {
    pub async fn receipts(&mut self, transactions: &[Hash]) -> Result<Receipts> {
        Ok(pairs(self.among("SELECT tx_hash, record FROM receipts WHERE tx_hash", texts(transactions)).await?))
    }

    pub async fn checked(&mut self, hashes: &[Hash]) -> Result<Blocks> {
        Ok(blocks(self.among("SELECT hash, number FROM checked_blocks WHERE hash", texts(hashes)).await?))
    }

    pub async fn proofs(&mut self, refund_ids: &[String]) -> Result<Proofs> {
        Ok(pairs(self.among("SELECT refund_id, record FROM proofs WHERE refund_id", refund_ids.to_vec()).await?))
    }

    pub async fn cleared(&mut self, ids: &[TransferId]) -> Result<Vec<TransferId>> {
        let rows = self.among("SELECT transfer_id FROM clearances WHERE transfer_id", texts(ids)).await?;
        Ok(rows.into_iter().map(|Parsed(id)| id).collect())
    }

    /// Oldest first.
    pub async fn anchors(&mut self) -> Result<Vec<Anchor>> {
        values(self, "SELECT record FROM anchors ORDER BY number").await
    }

    pub async fn coverage_of(&mut self, addresses: &[Address]) -> Result<BTreeMap<Address, Coverage>> {
        Ok(pairs(self.among("SELECT address, record FROM watches WHERE address", texts(addresses)).await?)
            .into_iter()
            .collect())
    }

    pub async fn escrow_coverage(&mut self, followed: &[Followed]) -> Result<Vec<(Followed, Coverage)>> {
        Ok(pairs(self.among("SELECT address, record FROM escrow_watches WHERE address", texts(followed)).await?))
    }

    pub async fn all_escrow_coverage(&mut self) -> Result<Vec<(Followed, Coverage)>> {
        keyed(self, "SELECT address, record FROM escrow_watches").await
    }

    /// By number.
    pub async fn channel_blocks(&mut self, channel: Hash) -> Result<BTreeMap<u64, ChannelBlock>> {
        // An id is the channel's, a space, and the block's number.
        let select = query("SELECT record FROM channel_blocks WHERE id > $1 AND id < $2");
        let blocks = select.bind(format!("{channel} ")).bind(format!("{channel}!")).records(self).await?;
        Ok(blocks.into_iter().map(|block: ChannelBlock| (block.number, block)).collect())
    }

    pub async fn channel_blocks_between(&mut self, first: u64, last: u64) -> Result<Vec<ChannelBlock>> {
        let select = query("SELECT record FROM channel_blocks WHERE number BETWEEN $1 AND $2");
        select.bind(integer(first)).bind(integer(last)).records(self).await
    }

    pub async fn first_receipt_block(&mut self) -> Result<Option<u64>> {
        let mut first = None;
        let keep = |Json(receipt)| {
            if let Receipt::Mined { block_number, .. } = receipt {
                first = first.into_iter().chain(block_number).min();
            }
            Ok(())
        };
        query("SELECT record FROM receipts").each(self, keep).await?;
        Ok(first)
    }

    /// At least all that a reorg to this block takes back.
    pub async fn evidence_above(&mut self, fork: Anchor) -> Result<(Receipts, Blocks, Proofs)> {
        let db = self;
        let receipts = query("SELECT tx_hash, record FROM receipts WHERE time_ms >= $1").bind(fork.time.millis());
        let checked = query("SELECT hash, number FROM checked_blocks WHERE number > $1").bind(integer(fork.number));
        let mut proofs: Proofs = pairs(query("SELECT refund_id, record FROM proofs").fetch_all(&mut *db).await?);
        proofs.retain(|(_, proof)| proof.through > fork.time);
        Ok((pairs(receipts.fetch_all(&mut *db).await?), blocks(checked.fetch_all(db).await?), proofs))
    }
}
