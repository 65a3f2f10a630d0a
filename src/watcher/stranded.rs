//! Checks by balances that nothing has left a wallet which holds a stranded refund.
//!
//! Only what such a wallet sends is read, so no reading of it is proved by a balance. A forward that a source left
//! out would keep the refund's alert open for good.

use std::collections::BTreeMap;
use std::ops::Bound;

use anyhow::Result;
use settlewatch_chain::{Fault, Holding, Priority, Watched};
use settlewatch_core::domain::{Address, Amount, Scope, Transfer};

use super::auditable::MAX_AUDITED;
use super::audits::ADDRESSES_PER_ROUND;
use super::{Basis, Watcher};
use crate::engine::State;

#[derive(Default)]
pub(super) struct StrandedAudit {
    /// The newest block and balance that the transfers on record explain, with the block after which the wallet had
    /// then been read.
    checkpoints: BTreeMap<Holding, (u64, (u64, Amount))>,
    epoch: u64,
    last_audited: Option<Address>,
}

impl StrandedAudit {
    pub async fn round(&mut self, watcher: &Watcher) -> Result<()> {
        let start = self.last_audited.map_or(Bound::Unbounded, Bound::Excluded);
        let next = |state: &State| {
            let watched = state.watches.coverage.range((start, Bound::Unbounded));
            let stranded = watched.filter(|(_, coverage)| coverage.scope == Scope::Outgoing);
            Vec::from_iter(stranded.map(|(&wallet, read)| (wallet, read.after_block)).take(ADDRESSES_PER_ROUND))
        };
        let Some((basis, wallets)) = watcher.plan(next).await? else { return Ok(()) };
        if std::mem::replace(&mut self.epoch, basis.epoch) != basis.epoch || wallets.is_empty() {
            self.checkpoints.clear();
        }
        self.last_audited = wallets.last().map(|&(wallet, _)| wallet).filter(|_| wallets.len() == ADDRESSES_PER_ROUND);
        for (wallet, read_after) in wallets {
            let recorded = watcher.transfers_of(wallet, read_after, MAX_AUDITED).await?;
            for &(asset, _) in watcher.config.network.tokens {
                let was_sent_some = recorded.iter().any(|moved| moved.to == wallet && moved.asset == asset);
                if was_sent_some && recorded.len() < MAX_AUDITED {
                    self.audit(watcher, basis, (wallet, asset), read_after, &recorded).await?;
                }
            }
        }
        Ok(())
    }

    async fn audit(
        &mut self,
        watcher: &Watcher,
        basis: Basis,
        holding @ (wallet, asset): Holding,
        read_after: u64,
        recorded: &[Transfer],
    ) -> Result<()> {
        let balance_at = async |block: u64| {
            let read = watcher.pool.attempt(Priority::SecondOpinion, &(), |session, ()| {
                Box::pin(async move { Ok(session.balances_at(holding, &[block], basis.proven).await?[0]) })
            });
            match read.await {
                Err(Fault::NoState | Fault::Pruned | Fault::Unserved(_)) => Ok(None),
                balance => balance.map(Some),
            }
        };
        let head = basis.proven.number;
        let Some(closing) = balance_at(head).await? else { return Ok(()) };
        let (after, opening) = match self.checkpoints.get(&holding).filter(|(then, _)| *then == read_after) {
            Some(&(_, checkpoint)) => checkpoint,
            // With no old state, the wallet must still hold at least what it was sent.
            None => (read_after, balance_at(read_after).await?.unwrap_or_default()),
        };
        let is_within = |moved: &&Transfer| (Some(after + 1)..=Some(head)).contains(&moved.block_number);
        let within = || recorded.iter().filter(is_within).filter(|moved| moved.asset == asset);
        let sent: Amount = within().filter(|moved| moved.from == wallet).map(|moved| moved.amount).sum();
        let received: Amount = within().filter(|moved| moved.to == wallet).map(|moved| moved.amount).sum();
        // What others send the wallet is not on record, so only a balance that is too low shows anything.
        if closing + sent >= opening + received {
            self.checkpoints.insert(holding, (read_after, (head, closing)));
            return Ok(());
        }
        let (watched, mut first) = (Watched::from_iter([(wallet, Scope::Outgoing)]), after + 1);
        while first <= head {
            let (last, found) = watcher.read_again(basis, &watched, first, head).await?;
            watcher.repair(basis, found).await?;
            first = last + 1;
        }
        Ok(())
    }
}
