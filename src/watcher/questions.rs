//! Questions about wallets that a caller waits on: answered from memory, after a fresh reading where there is time.

use std::time::Duration;

use anyhow::{Context, Result};
use settlewatch_chain::{Fault, Priority};
use settlewatch_core::domain::{Address, Hash, History, Receipt, Timestamp, Transfer};
use settlewatch_core::health::Moment;
use settlewatch_core::matching::Need;
use settlewatch_core::matching::check::{CheckAnswer, CheckRequest, CheckVerdict};
use tokio::time::timeout;

use super::Watcher;
use crate::deadline::within;
use crate::engine::wallet_view::WalletReport;
use crate::engine::{Freshness, Refusal, State};

/// A snapshot this recent may stand in for a fresh one that is slow to come.
const RECENT: Duration = Duration::from_secs(600);
const WAIT_WITH_A_RECENT_SNAPSHOT: Duration = Duration::from_millis(5);
const WAIT_WITHOUT: Duration = Duration::from_secs(2);
/// How long a caller waits for a wallet that was not being followed, and for our balances.
const WAIT_FOR_A_WALLET: Duration = Duration::from_secs(6);
const WAIT_FOR_RECEIPTS: Duration = Duration::from_secs(3);
const WAIT_FOR_BALANCES: Duration = Duration::from_secs(10);

/// So that a burst of questions cannot queue up more calls than the nodes may be sent.
pub(super) const SNAPSHOTS_AT_ONCE: usize = 4;

impl Watcher {
    /// Starts on what is lacking. Returns whether the wallet's state, if it is observed, is known as of about now.
    async fn refresh(&self, address: Option<Address>, mut needs: Vec<Need>) -> Result<bool> {
        let is_judged = !needs.is_empty();
        let plan = |state: &State| {
            let known = address.and_then(|address| state.observations().get(&address));
            // The node that refused may have been mended since.
            let has_failed = is_judged && known.is_some_and(|known| known.snapshot_failed_at.is_some());
            let is_outdated = is_judged && address.is_some_and(|address| state.is_wallet_outdated(address));
            needs.extend(
                address.filter(|_| has_failed || is_outdated).map(|address| Need::Snapshot { address, block: 0 }),
            );
            let proven = state.position().map(|position| position.proven);
            let last_seen = known.and_then(|known| known.activity.snapshot).map(|snapshot| snapshot.at);
            let old_snapshot = last_seen.zip(proven).filter(|(last_seen, proven)| last_seen.block < proven.number);
            (state.lacks_any(&needs), is_outdated, old_snapshot)
        };
        let (is_lacking, is_outdated, old_snapshot) = self.engine.view(plan).await?;
        if is_lacking {
            self.engine.change(move |state| state.hasten(&needs)).await?;
        }
        if let Some(address) = address.filter(|_| is_outdated) {
            let is_read = self.wait_until(WAIT_FOR_A_WALLET, |state| !state.is_reading_wallet(address)).await?;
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

    /// Traces what waits for that, and checks the headers that an answer needs.
    async fn vouch_for(&self, needs: &[Need]) -> Result<()> {
        let blocks = Vec::from_iter(
            needs.iter().filter_map(|need| if let Need::Header(block) = need { Some(*block) } else { None }),
        );
        if let Some((basis, ())) = self.plan(|_| ()).await?.filter(|_| !blocks.is_empty()) {
            self.check_headers(basis, blocks).await?;
        }
        while self.trace_transfers().await? && self.engine.view(State::may_hide_a_refund).await? {}
        Ok(())
    }

    /// Takes a new snapshot of a wallet if the last one is old. Returns whether its state is now known.
    pub async fn refresh_snapshot(&self, address: Address) -> Result<bool> {
        let is_old = |state: &State| {
            let last_seen = state.observations().get(&address).filter(|known| !known.is_paused)?.activity.snapshot?;
            Some(state.position()?.proven.time.since(last_seen.at.time) > RECENT)
        };
        if self.engine.view(is_old).await? != Some(true) {
            return Ok(true);
        }
        let snapshot = async {
            let _turn = self.snapshots.acquire().await?;
            self.snapshot_now(address).await
        };
        Ok(matches!(within(WAIT_WITHOUT, snapshot).await, Some(Ok(()))))
    }

    /// Returns whether the condition came to hold in time.
    async fn wait_until(&self, patience: Duration, holds: impl Fn(&State) -> bool) -> Result<bool> {
        let mut commits = self.engine.status();
        let wait = async {
            while !self.engine.view(&holds).await? {
                commits.changed().await?;
            }
            anyhow::Ok(())
        };
        Ok(timeout(patience, wait).await.ok().transpose()?.is_some())
    }

    /// Reads up to the head first. Before it says "send", balances must show that no transfer has been missed.
    pub async fn check_refund(
        &self,
        request: CheckRequest,
        key: Option<String>,
    ) -> Result<Result<CheckAnswer, Refusal>> {
        let judge = async |freshness: Freshness| {
            let request = request.clone();
            self.engine.consult(move |state| state.check_refund(&request, &freshness)).await
        };
        // A request that is refused costs no call.
        if let Err(refusal) = judge(Freshness::Current).await? {
            return Ok(Err(refusal));
        }
        let mut is_current = self.read_up_to_head().await;
        if is_current {
            self.wait_until(WAIT_WITHOUT, State::is_escrow_current).await?;
        }
        if let Ok((_, needs)) = judge(Freshness::Current).await? {
            // What this leaves unread is named in the answer.
            _ = within(WAIT_FOR_RECEIPTS, self.vouch_for(&needs)).await;
        }
        if let Ok((answer, mut needs)) = judge(Freshness::Current).await? {
            needs.retain(|need| !matches!(need, Need::Header(_)));
            is_current &= self.refresh(answer.destination, needs).await?;
        }
        let answer = match judge(if is_current { Freshness::Current } else { Freshness::Behind }).await? {
            Ok((answer, _)) if answer.verdict == CheckVerdict::Send => answer,
            other => return Ok(other.map(|(answer, _)| answer)),
        };

        let asked = request.clone();
        let route = self.engine.consult(move |state| state.refund_route(&asked, &answer)).await?;
        let proof = async {
            let route = route.context("a checked order has gone")?;
            match self.doubt_about_departures(&route).await? {
                None => self.doubt_about_strangers(&route).await,
                doubt => Ok(doubt),
            }
        };
        let freshness = match within(WAIT_FOR_BALANCES, proof).await.transpose()? {
            Some(None) => Freshness::Current,
            Some(Some(doubt)) => Freshness::Unproven(doubt),
            None => Freshness::Unproven("Our balances could not be compared in time. Ask again shortly.".into()),
        };
        match request.reserve {
            true => self.engine.change(move |state| state.called_by(key).check_and_reserve(&request, &freshness)).await,
            false => Ok(judge(freshness).await?.map(|(answer, _)| answer)),
        }
    }

    pub async fn wallet_report(&self, address: Address) -> Result<Option<WalletReport>> {
        let Some(needs) = self.engine.consult(move |state| state.wallet_needs(address)).await? else { return Ok(None) };
        let is_node_up = self.refresh(Some(address), needs).await?;
        self.engine.consult(move |state| Some(state.wallet_report(address, is_node_up))).await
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
    pub async fn was_at_risk(&self, address: Address, paid_at: Timestamp, at: Moment) -> Result<Option<bool>> {
        if !self.refresh_snapshot(address).await? {
            return Ok(None);
        }
        let mut commits = self.engine.status();
        let read = async {
            loop {
                commits.mark_unchanged();
                let judge = move |state: &mut State| {
                    state.recall_wallets([address]);
                    state
                        .examiner()
                        .on_arrival(address, paid_at, at)
                        .map(|health| (state.lacks_any(&health.needs), health))
                };
                let (is_lacking, needs) = match self.engine.consult(judge).await? {
                    None => return anyhow::Ok(Some(false)),
                    Some((_, health)) if health.is_unreadable() => return Ok(None),
                    Some((_, health)) if health.is_in_doubt() || health.history != History::Scanning => {
                        return Ok(Some(health.is_in_doubt()));
                    }
                    Some((is_lacking, health)) => (is_lacking, health.needs),
                };
                if is_lacking {
                    self.engine.change(move |state| state.hasten(&needs)).await?;
                    commits.mark_unchanged();
                }
                commits.changed().await?;
            }
        };
        timeout(WAIT_WITHOUT, read).await.unwrap_or(Ok(None))
    }
}
