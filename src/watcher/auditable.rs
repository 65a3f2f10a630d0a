//! The transfers on record that a balance is compared with, unless they are too many.

use std::collections::BTreeMap;

use anyhow::Result;
use settlewatch_core::domain::{Address, Transfer};
use tokio::sync::Mutex;

use super::{Basis, Watcher};
use crate::store::Reader;

/// A balance is compared with fewer transfers than this, since they are held in memory meanwhile.
pub(super) const MAX_AUDITED: usize = 20_000;

/// For each busy address of ours, an epoch and a block from which on it has too many transfers. Without it, each check
/// of an old order would count them again.
#[derive(Default)]
pub struct Crowded(Mutex<BTreeMap<Address, (u64, u64)>>);

impl Crowded {
    /// `None` if the address has `limit` or more after the block.
    pub async fn transfers(
        &self,
        db: &mut Reader,
        epoch: u64,
        address: Address,
        after: u64,
        limit: usize,
    ) -> Result<Option<Vec<Transfer>>> {
        let mut known = self.0.lock().await;
        if known.get(&address).is_some_and(|&(then, first)| then == epoch && after < first) {
            return Ok(None);
        }
        let Some(first) = db.first_block_of_newest(address, after, limit).await? else {
            return db.transfers_of(address, after, limit).await.map(Some);
        };
        known.insert(address, (epoch, first));
        Ok(None)
    }
}

impl Watcher {
    /// An address's transfers after a block. `None` if they are too many to be held against its balance.
    pub(super) async fn auditable_transfers(
        &self,
        basis: Basis,
        address: Address,
        after: u64,
    ) -> Result<Option<Vec<Transfer>>> {
        self.crowded.transfers(&mut self.engine.reader().await?, basis.epoch, address, after, MAX_AUDITED).await
    }
}
