//! Stores checked records in one commit, in this process or in the one that holds the database.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use settlewatch_core::domain::{Handling, Order, Refund, Wallet};

use crate::engine::commands::imports;
use crate::engine::commands::records::{AddOrders, AddRefunds};
use crate::engine::commands::wallets::SetWallets;
use crate::engine::effect::Effect;
use crate::engine::{Change, Command, Engine, Intent, Outcome, Refusal};
use crate::store::Store;
use crate::store::import_log::ImportKind;

const RECORDS_IN_A_CHUNK: usize = 2_000;
/// Other writers wait while a preview runs.
const MOST_PREVIEWED: usize = 1_000;

/// It is stored whole or not at all.
#[derive(Default, Serialize, Deserialize)]
pub struct Batch {
    pub(super) orders: Vec<Order>,
    pub(super) refunds: Vec<Refund>,
    pub(super) wallets: Vec<WalletChange>,
    #[serde(default)]
    pub source: Source,
}

/// What a request says of its file.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Source {
    pub file: Option<String>,
    pub who: Option<String>,
    pub why: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct WalletChange {
    /// What the row was checked against.
    pub before: Option<Wallet>,
    pub wallet: Wallet,
}

impl Batch {
    /// Gives the import's id, if it stored anything. `key` names the caller, who may then not approve the addresses that
    /// the file names.
    pub async fn store(
        self,
        engine: &Engine,
        key: Option<String>,
        is_operator: bool,
    ) -> Result<Result<Option<String>, Refusal>> {
        let (Source { who, why, .. }, only_adds) = (self.source.clone(), self.wallets.is_empty());
        let intent = Intent { command: self, who, why, is_operator, only_adds, is_preview: false };
        Ok(engine.run(key, intent).await?.map(|outcome| if let Outcome::Done(id) = outcome { id } else { None }))
    }

    /// What storing it would move. A larger file than `MOST_PREVIEWED` is judged by its first rows.
    pub async fn preview(mut self, engine: &Engine, key: Option<String>) -> Result<Result<Option<Effect>, Refusal>> {
        let is_whole = self.orders.len() + self.refunds.len() + self.wallets.len() <= MOST_PREVIEWED;
        self.orders.truncate(MOST_PREVIEWED);
        self.refunds.truncate(MOST_PREVIEWED);
        self.wallets.truncate(MOST_PREVIEWED);
        let only_adds = self.wallets.is_empty();
        let intent = Intent { command: self, who: None, why: None, is_operator: false, only_adds, is_preview: true };
        Ok(engine.run(key, intent).await?.map(|outcome| match outcome {
            Outcome::Previewed(effect) => Some(Effect { complete: effect.complete && is_whole, ..*effect }),
            Outcome::Done(_) => None,
        }))
    }

    /// Whoever can run a command on the database is an operator. The inner error says why nothing was stored.
    pub async fn store_for_a_command(self, engine: &Engine) -> Result<Result<Option<String>, String>> {
        Ok(self.store(engine, None, true).await?.map_err(|refusal| match refusal {
            Refusal::Invalid(_, error) if error.field == "why" => format!("--why {}", error.cause),
            refusal => format!("the records changed while the file was being checked ({refusal})"),
        }))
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
            source: self.source.clone(),
        });
        chunks.take_while(|chunk| !chunk.is_empty())
    }
}

/// Storing a batch twice is harmless, as it must be if a daemon stops before it has said that it is done.
impl Command for Batch {
    type Output = Option<String>;

    async fn run(&self, change: &mut Change<'_>) -> Result<Option<String>> {
        let parties = change.parties(self.wallets.iter().map(|one| one.wallet.address)).await?;
        let is_overtaken = |one: &&WalletChange| {
            let now = parties.wallet(one.wallet.address);
            now != one.before.as_ref() && now != Some(&one.wallet)
        };
        if let Some(one) = self.wallets.iter().find(is_overtaken) {
            return Err(Refusal::conflict(
                "address",
                format!("the wallet {} was replaced meanwhile", one.wallet.address),
            ));
        }
        let wallets =
            self.wallets.iter().map(|one| &one.wallet).filter(|&new| parties.wallet(new.address) != Some(new));
        let (wallets, now) = (Vec::from_iter(wallets.cloned()), crate::clock::now());
        let (kind, rows) = if !self.orders.is_empty() {
            (ImportKind::Orders, AddOrders(self.orders.clone()).run(change).await?)
        } else if !self.refunds.is_empty() {
            (ImportKind::Refunds, AddRefunds(self.refunds.clone()).run(change).await?)
        } else {
            // Each wallet gets one event, before any other is made.
            let events = (change.writes().last_event().unsigned_abs() + 1..).take(wallets.len()).collect();
            SetWallets { wallets, now }.run(change).await.map(|_| (ImportKind::Wallets, events))?
        };
        if rows.is_empty() {
            return Ok(None);
        }
        let (Source { file, who, why }, key) = (self.source.clone(), change.actor.clone());
        imports::log(change, kind, file, Handling { at: now, who: who.or(key.clone()), key, why }, rows).await.map(Some)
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
            batch.source = chunk.source;
        };
        store.reader().await?.each_chunk(&id, gather).await?;
        // A failure is the command's to report: trying again would have it wait without a word.
        let outcome = batch.store_for_a_command(self).await.unwrap_or_else(|error| Err(error.to_string()));
        store.finish_import(&id, &outcome, self.lease()).await.context("an import's outcome was not saved")?;
        Ok(true)
    }
}
