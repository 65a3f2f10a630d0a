//! Our wallets that are no longer in use, and what they still hold.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use settlewatch_chain::{Fault, Holding, Priority};
use settlewatch_core::domain::{Address, Amount, Asset, Scope, Timestamp};
use utoipa::ToSchema;

use super::Watcher;
use crate::engine::{KnownParties, Session};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct OldWallet {
    pub address: Address,
    pub label: Option<String>,
    /// `rotated`, `retired` or `expired`.
    pub status: String,
    pub stale_since: Timestamp,
    /// Its successor that is in use, if it has one.
    pub sweep_to: Option<Address>,
    /// At the head, for each token of which it holds any.
    pub balances: Vec<Balance>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Balance {
    pub asset: Asset,
    pub amount: Amount,
}

impl Watcher {
    /// By address, and without their balances.
    pub async fn old_wallets(&self) -> Result<Vec<OldWallet>> {
        let Session { state, db } = &mut self.engine.read().await?;
        let ours = state.watches.always.iter().filter(|(_, scope)| **scope == Scope::All).map(|(address, _)| *address);
        let mut wallets = Vec::from_iter(db.wallets(&Vec::from_iter(ours)).await?.into_values());
        wallets.sort_unstable_by_key(|wallet| wallet.address);
        let parties =
            KnownParties::of(db, &state.settings, Vec::from_iter(wallets.iter().map(|wallet| wallet.address))).await?;
        let old = wallets.into_iter().filter_map(|wallet| {
            let (stale_since, status) =
                wallet.stale_from().filter(|&(since, _)| since <= state.present().max(crate::clock::now()))?;
            let (address, label, status) = (wallet.address, wallet.label, status.to_owned());
            Some(OldWallet {
                address,
                label,
                status,
                stale_since,
                sweep_to: parties.live_successor(address),
                balances: Vec::new(),
            })
        });
        Ok(old.collect())
    }

    pub async fn read_balances(&self, wallets: &mut [OldWallet]) -> Result<(), Fault> {
        let tokens = self.config.network.tokens;
        let each_token = |wallet: &OldWallet| Vec::from_iter(tokens.iter().map(|&(asset, _)| (wallet.address, asset)));
        let holdings: Vec<Holding> = wallets.iter().flat_map(each_token).collect();
        let read = self.pool.attempt(Priority::Background, &holdings, |session, holdings| {
            Box::pin(async move {
                let head = session.latest().await?.anchor;
                session.balances(holdings, head.number, head).await
            })
        });
        for (wallet, amounts) in wallets.iter_mut().zip(read.await?.chunks(tokens.len())) {
            let held = tokens.iter().zip(amounts).filter(|(_, amount)| !amount.is_zero());
            wallet.balances = held.map(|(&(asset, _), &amount)| Balance { asset, amount }).collect();
        }
        Ok(())
    }
}
