//! Stores checked records in one commit, in this process or in the one that holds the database.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use settlewatch_core::domain::{Order, Refund, Wallet};

use crate::engine::commands::records::{AddOrders, AddRefunds};
use crate::engine::commands::wallets::SetWallets;
use crate::engine::{Change, Command, Engine};
use crate::store::Store;

const RECORDS_IN_A_CHUNK: usize = 2_000;

/// It is stored whole or not at all.
#[derive(Default, Serialize, Deserialize)]
pub struct Batch {
    pub(super) orders: Vec<Order>,
    pub(super) refunds: Vec<Refund>,
    pub(super) wallets: Vec<WalletChange>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct WalletChange {
    /// What the row was checked against.
    pub before: Option<Wallet>,
    pub wallet: Wallet,
}

/// Why nothing was stored, if so.
type Outcome = Result<(), String>;

impl Batch {
    /// `key` names the caller, who may then not approve the addresses that the file names.
    pub async fn store(self, engine: &Engine, key: Option<String>) -> Result<Outcome> {
        let outcome = engine.run(key, self).await?.map_err(|refusal| refusal.to_string()).flatten();
        Ok(outcome.map_err(|cause| format!("the records changed while the file was being checked ({cause})")))
    }

    pub fn is_empty(&self) -> bool {
        self.orders.is_empty() && self.refunds.is_empty() && self.wallets.is_empty()
    }

    pub fn into_chunks(self) -> impl Iterator<Item = Self> {
        let (mut orders, mut refunds, mut wallets) =
            (self.orders.into_iter(), self.refunds.into_iter(), self.wallets.into_iter());
        let chunks = std::iter::repeat_with(move || Self {
            orders: orders.by_ref().take(RECORDS_IN_A_CHUNK).collect(),
            refunds: refunds.by_ref().take(RECORDS_IN_A_CHUNK).collect(),
            wallets: wallets.by_ref().take(RECORDS_IN_A_CHUNK).collect(),
        });
        chunks.take_while(|chunk| !chunk.is_empty())
    }
}

/// Storing a batch twice is harmless, as it must be if a daemon stops before it has said that it is done.
impl Command for Batch {
    type Output = Outcome;

    async fn run(&self, change: &mut Change<'_>) -> Result<Outcome> {
        let parties = change.parties(self.wallets.iter().map(|one| one.wallet.address)).await?;
        let is_overtaken = |one: &&WalletChange| {
            let now = parties.wallet(one.wallet.address);
            now != one.before.as_ref() && now != Some(&one.wallet)
        };
        if let Some(one) = self.wallets.iter().find(is_overtaken) {
            return Ok(Err(format!("the wallet {} was replaced", one.wallet.address)));
        }
        let wallets = SetWallets {
            wallets: self.wallets.iter().map(|one| one.wallet.clone()).collect(),
            now: crate::clock::now(),
        };
        ((AddOrders(self.orders.clone()), AddRefunds(self.refunds.clone())), wallets).run(change).await.map(|_| Ok(()))
    }
}

impl Engine {
    /// Stores the oldest import that was handed over. Returns whether there was one.
    pub async fn import_step(&self, store: &Store) -> Result<bool> {
        let Some(id) = store.waiting_import().await? else { return Ok(false) };
        let mut batch = Batch::default();
        let gather = |chunk: Batch| {
            batch.orders.extend(chunk.orders);
            batch.refunds.extend(chunk.refunds);
            batch.wallets.extend(chunk.wallets);
        };
        store.reader().await?.each_chunk(&id, gather).await?;
        // A failure is the command's to report: trying again would have it wait without a word.
        let outcome = batch.store(self, None).await.unwrap_or_else(|error| Err(error.to_string()));
        store.finish_import(&id, &outcome, self.lease()).await.context("an import's outcome was not saved")?;
        Ok(true)
    }
}
