//! Questions about wallets that a caller waits on: answered from the books, after a fresh reading where there is time.

use std::time::Duration;

use anyhow::Result;
use settlewatch_chain::{Fault, Priority};
use settlewatch_core::domain::{Address, Asset, Hash, Receipt, Timestamp, Transfer};
use settlewatch_core::health::Moment;
use settlewatch_core::matching::Need;
use tokio::time::timeout;

use super::Watcher;
use crate::deadline::within;
use crate::engine::commands::observations::Hasten;
use crate::engine::{Session, observed};
use crate::queries::observer::{RECENT, is_reading_wallet, lacks_any};
use crate::queries::wallets::{Outlook, WalletReport, Wallets, wallet_report, was_at_risk};

const WAIT_WITH_A_RECENT_SNAPSHOT: Duration = Duration::from_millis(5);
const WAIT_WITHOUT: Duration = Duration::from_secs(2);
/// How long a caller waits for a wallet that was not being followed.
pub(super) const WAIT_FOR_A_WALLET: Duration = Duration::from_secs(6);
/// Past this lag, the wallets are read before a question about one is answered.
pub(super) const LONGEST_LAG_FOR_A_CALLER: Duration = Duration::from_secs(30);

/// So that a burst of questions cannot queue up more calls than the nodes may be sent.
pub(super) const SNAPSHOTS_AT_ONCE: usize = 4;

impl Watcher {
    /// Starts on what is lacking. Returns whether the wallet's state, if it is observed, is known as of about now.
    pub(super) async fn refresh(&self, address: Option<Address>, mut needs: Vec<Need>) -> Result<bool> {
        let is_judged = !needs.is_empty();
        let (is_lacking, is_outdated, old_snapshot) = {
            let Session { state, db } = &mut self.engine.read().await?;
            let known = db.observations(address.as_slice()).await?.pop();
            let known = known.as_ref().map(|(_, known)| known);
            // The node that refused may have been mended since.
            let has_failed = is_judged && known.is_some_and(|known| known.snapshot_failed_at.is_some());
            let is_outdated = is_judged
                && known.is_some_and(|known| known.is_paused || observed::lag(state) > Some(LONGEST_LAG_FOR_A_CALLER));
            needs.extend(
                address.filter(|_| has_failed || is_outdated).map(|address| Need::Snapshot { address, block: 0 }),
            );
            let proven = state.position.map(|position| position.proven);
            let last_seen = known.and_then(|known| known.activity.snapshot).map(|snapshot| snapshot.at);
            let old_snapshot = last_seen.zip(proven).filter(|(last_seen, proven)| last_seen.block < proven.number);
            (lacks_any(state, db, &needs).await?, is_outdated, old_snapshot)
        };
        if is_lacking {
            self.engine.apply(Hasten(needs)).await?;
        }
        if let Some(address) = address.filter(|_| is_outdated) {
            let is_read = self.wait_for_wallet(address).await?;
            return Ok(is_read && !self.pool.is_down());
        }
        let Some((address, (last_seen, proven))) = address.zip(old_snapshot).filter(|_| is_judged) else {
            return Ok(!self.pool.is_down());
        };
        let is_recent = proven.time.since(last_seen.time) <= RECENT;
        let turn = match is_recent {
            true => self.snapshots.clone().try_acquire_owned().ok(),
            false => within(WAIT_WITHOUT, self.snapshots.clone().acquire_owned()).await.and_then(Result::ok),
        };
        let Some(turn) = turn else { return Ok(is_recent && !self.pool.is_down()) };
        let watcher = self.clone();
        let snapshot = tokio::spawn(async move {
            let _turn = turn;
            watcher.snapshot_now(address).await.is_ok()
        });
        let is_known = match within(if is_recent { WAIT_WITH_A_RECENT_SNAPSHOT } else { WAIT_WITHOUT }, snapshot).await
        {
            Some(is_done) => is_done?,
            None => is_recent,
        };
        Ok(is_known && !self.pool.is_down())
    }

    /// Returns whether it was taken in time.
    pub async fn refresh_snapshot(&self, address: Address) -> Result<bool> {
        let snapshot = async {
            let _turn = self.snapshots.acquire().await?;
            self.snapshot_now(address).await
        };
        Ok(matches!(within(WAIT_WITHOUT, snapshot).await, Some(Ok(()))))
    }

    async fn is_reading_wallet(&self, address: Address) -> Result<bool> {
        let Session { state, db } = &mut self.engine.read().await?;
        is_reading_wallet(state, db, address).await
    }

    /// Returns whether the wallet was read in time.
    async fn wait_for_wallet(&self, address: Address) -> Result<bool> {
        let mut commits = self.engine.status();
        let wait = async {
            while self.is_reading_wallet(address).await? {
                commits.changed().await?;
            }
            anyhow::Ok(())
        };
        Ok(timeout(WAIT_FOR_A_WALLET, wait).await.ok().transpose()?.is_some())
    }

    pub async fn wallet_report(&self, address: Address) -> Result<Option<WalletReport>> {
        let Some((_, needs)) = self.report_on(address, true).await? else { return Ok(None) };
        let is_node_up = self.refresh(Some(address), needs).await?;
        Ok(self.report_on(address, is_node_up).await?.map(|(report, _)| report))
    }

    async fn report_on(&self, address: Address, is_node_up: bool) -> Result<Option<(WalletReport, Vec<Need>)>> {
        let Session { state, db } = &mut self.engine.read().await?;
        wallet_report(db, &state.settings, Outlook::of(state, is_node_up), address).await
    }

    /// It may be newer than the last poll.
    pub async fn transaction_at_head(&self, hash: Hash) -> Result<Option<(Receipt, Vec<Transfer>)>, Fault> {
        let found = self.pool.attempt(Priority::Background, &(), |session, ()| {
            Box::pin(async move { session.transaction(hash, session.latest().await?.anchor).await })
        });
        found.await
    }

    /// By ERC-1271.
    pub async fn accepts_signature(&self, wallet: Address, digest: Hash, signature: &[u8]) -> Result<bool, Fault> {
        let answer = self.pool.attempt(Priority::Background, signature, |session, signature| {
            Box::pin(async move {
                session.accepts_signature(wallet, digest, signature, session.latest().await?.anchor.number).await
            })
        });
        answer.await
    }

    /// Whether money that arrived at this moment reached a wallet that looked abandoned. `None` while that is
    /// being read, or if it cannot be.
    pub async fn was_at_risk(
        &self,
        address: Address,
        asset: Asset,
        paid_at: Timestamp,
        at: Moment,
    ) -> Result<Option<bool>> {
        let mut commits = self.engine.status();
        let read = async {
            loop {
                commits.mark_unchanged();
                let (is_lacking, needs) = {
                    let Session { state, db } = &mut self.engine.read().await?;
                    let wallets = Wallets::load(db, &state.settings, Outlook::of(state, true), &[address]).await?;
                    match was_at_risk(&wallets.examiner().paid_in(asset), address, paid_at, at) {
                        Ok(verdict) => return anyhow::Ok(verdict),
                        Err(needs) => (lacks_any(state, db, &needs).await?, needs),
                    }
                };
                if is_lacking {
                    self.engine.apply(Hasten(needs)).await?;
                    commits.mark_unchanged();
                }
                commits.changed().await?;
            }
        };
        timeout(WAIT_WITHOUT, read).await.unwrap_or(Ok(None))
    }
}
