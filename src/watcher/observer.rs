//! Follows the wallets that refunds may go to. It keeps its own pace, so that their number never slows the head.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use settlewatch_chain::{LATE_LOG_BLOCKS, LATE_LOG_TIME, Priority, SnapshotRequest};
use settlewatch_core::domain::Asset;
use settlewatch_core::health::Moment;
use tokio::time::Instant;

use super::backfill::Target;
use super::wallet_states::SnapshotsAhead;
use super::{Backfiller, Basis, Watcher};
use crate::engine::commands::observations::{ApplyActivity, ApplySnapshots, FollowEveryPayer, SetObserverFailing};
use crate::engine::observed::SNAPSHOTS_AT_ONCE;
use crate::engine::{Session, State, observed};
use crate::queries::observer::{has_unreadable_wallet, snapshots_to_take};

/// A new payer's state is read within this time. A chain whose own clock jumps this far ahead is followed at once.
const SHORT_WAIT: Duration = Duration::from_secs(10);
/// A round starts no more snapshots after this long, so that a caller's question soon gets its turn.
const SNAPSHOTS_FOR: Duration = Duration::from_millis(250);

pub struct Observer {
    watcher: Watcher,
    backfiller: Backfiller,
    last_round: Option<Instant>,
    is_failing: bool,
    /// The end of the last reading, if it stopped short of the head.
    resume_after: Option<u64>,
    /// The newest proven block, and when this worker first saw it.
    newest: Option<(u64, Instant)>,
    /// The blocks after this one were read so soon that their logs may have been late, at this time.
    read_early: Option<(u64, Instant)>,
    /// At this proven block, some refund rested on a wallet whose state no node had shown. The next round then comes
    /// straight after the next poll.
    unreadable_at: Option<u64>,
    snapshots_ahead: SnapshotsAhead,
}

impl Observer {
    pub fn new(watcher: Watcher) -> Self {
        Self {
            backfiller: Backfiller::of(Target::Wallets, watcher.clone()),
            watcher,
            last_round: None,
            is_failing: false,
            resume_after: None,
            newest: None,
            read_early: None,
            unreadable_at: None,
            snapshots_ahead: SnapshotsAhead::default(),
        }
    }

    /// Returns whether there was anything to do. One step does it all in turn, so that no two readings of a wallet cross.
    pub async fn step(&mut self) -> Result<bool> {
        self.choose_wallets().await?;
        let round = self.round().await;
        // With no round due, it is not known whether the trouble has passed.
        let is_failing = round.as_ref().map_or(true, |&was_due| self.is_failing && !was_due);
        if std::mem::replace(&mut self.is_failing, is_failing) != is_failing {
            self.watcher.engine.apply(SetObserverFailing(is_failing)).await?;
        }
        let has_more = round?;
        Ok(self.backfiller.step().await? || has_more)
    }

    /// Following every payer is cheap only with wide log ranges. It is not decided while no source is known.
    async fn choose_wallets(&self) -> Result<()> {
        let Watcher { pool, engine, config, .. } = &self.watcher;
        let (chosen, has_wallets) =
            engine.view(|state| (state.observer.follows_every_payer, observed::has_wallets(state))).await?;
        if !has_wallets {
            return Ok(());
        }
        pool.survey_if_needed().await;
        let follows_all = pool.follows_every_payer(config);
        if chosen != Some(follows_all) && pool.lack().is_none() {
            if !follows_all {
                tracing::info!(
                    "payers' wallets will be read only when a refund or a question needs them, to save calls"
                );
            }
            engine.apply(FollowEveryPayer(follows_all)).await?;
        }
        Ok(())
    }

    async fn round(&mut self) -> Result<bool> {
        let plan = |state: &State| {
            Some((
                state.observer.through.filter(|_| state.policy().wallets.infer && observed::has_wallets(state))?,
                observed::is_awaited(state),
                state.backlog.unseen_wallets > 0 && state.watches.is_done(),
            ))
        };
        let Some((basis, Some((after, is_awaited, has_unseen)))) = self.watcher.plan(plan).await? else {
            return Ok(false);
        };
        if self.newest.is_none_or(|(block, _)| block != basis.proven.number) {
            self.newest = Some((basis.proven.number, Instant::now()));
        }
        let is_rereading_due = self.read_early.is_some_and(|(_, at)| at.elapsed() >= LATE_LOG_TIME);
        let is_retry_due = self.unreadable_at.is_some_and(|block| block != basis.proven.number);
        let is_unfinished = is_rereading_due || is_retry_due || self.resume_after.is_some();
        if !(is_awaited || is_unfinished || self.is_due(basis, after, has_unseen)) {
            return Ok(false);
        }
        if after.block < basis.proven.number || is_rereading_due || self.resume_after.is_some() {
            self.follow(basis, after).await?;
        }
        if self.resume_after.is_some() {
            return Ok(true);
        }
        self.snapshots_ahead.apply_reached(&self.watcher, basis).await?;
        let requests = self.watcher.plan_from(|state, db| Box::pin(snapshots_to_take(state, db))).await?;
        let requests = requests.map(|(_, requests)| requests).unwrap_or_default();
        let (began, mut seen, mut outcome) = (Instant::now(), Vec::new(), Ok(true));
        for some in requests.chunks(SNAPSHOTS_AT_ONCE) {
            let sightings = join_all(some.iter().map(|request| self.watcher.sight(request, Priority::Background)));
            for (request, sighting) in some.iter().zip(sightings.await) {
                match sighting {
                    Ok(sighting) => seen.push((request.address, request.at.block, sighting)),
                    Err(fault) => outcome = Err(fault.into()),
                }
            }
            if outcome.is_err() || began.elapsed() > SNAPSHOTS_FOR {
                break;
            }
        }
        let unshown = |request: &&SnapshotRequest| {
            seen.iter().any(|(address, _, found)| found.is_none() && *address == request.address)
        };
        self.snapshots_ahead.take(&self.watcher, requests.iter().filter(unshown)).await;
        if seen.is_empty() {
            // What is awaited lies in blocks yet to come, so there is no sense in asking again at once.
            tokio::time::sleep(
                self.watcher.config.longest_poll_interval().min(Duration::from_secs(1)) * u32::from(is_awaited),
            )
            .await;
        } else {
            self.watcher.commit(basis, ApplySnapshots(seen)).await?;
        }
        let unreadable = self.watcher.plan_from(|state, db| Box::pin(has_unreadable_wallet(state, db))).await?;
        self.unreadable_at = unreadable.is_some_and(|(_, has_any)| has_any).then_some(basis.proven.number);
        self.last_round = outcome.is_ok().then(Instant::now);
        outcome
    }

    fn is_head_aged(&self) -> bool {
        self.newest.is_some_and(|(_, seen_at)| seen_at.elapsed() >= LATE_LOG_TIME)
    }

    fn is_due(&self, basis: Basis, after: Moment, has_unseen: bool) -> bool {
        let Some(idle) = self.last_round.map(|at| at.elapsed()) else { return true };
        let (interval, poll) = (self.watcher.config.wallet_interval(), self.watcher.config.longest_poll_interval());
        if has_unseen && idle >= interval.min(SHORT_WAIT) {
            return true;
        }
        // Between two rare polls the proven block grows old enough for one reading of it to do.
        let is_worth_waiting = poll > LATE_LOG_TIME && !self.is_head_aged() && idle < interval + LATE_LOG_TIME;
        let has_chain_jumped = basis.proven.time.since(after.time) >= interval.max(SHORT_WAIT);
        !is_worth_waiting && (idle >= interval || has_chain_jumped)
    }

    /// Reads on as far as one step goes.
    async fn follow(&mut self, basis: Basis, after: Moment) -> Result<()> {
        let read = {
            let Session { state, db } = &mut self.watcher.engine.read().await?;
            state.observer.followed(db).await?
        };
        let (is_aged, asked_at) = (self.is_head_aged(), Instant::now());
        // A round starts with the blocks that were newest in the last one, since their logs may have come late.
        let resumed = self.resume_after.filter(|&block| block <= after.block);
        let early = self.read_early.map_or(u64::MAX, |(block, _)| block);
        let first = resumed.unwrap_or(after.block.saturating_sub(LATE_LOG_BLOCKS).min(early)) + 1;
        let blocks = (first, basis.proven.number);
        let (mut last, found) =
            self.watcher.read_range(basis, &read, blocks, Some(Asset::Usdc), Priority::Background).await?;
        let has_reached_head = last == basis.proven.number;
        // A node's newest block may show no logs for a moment, so it is left for the next round.
        last -= u64::from(has_reached_head && found.is_doubtful);
        let through = match last {
            _ if last == basis.proven.number => basis.proven.moment(),
            _ if last <= after.block => after,
            _ => self.watcher.pool.headers(&[last], basis.proven).await?[0].moment(),
        };
        self.watcher.commit(basis, ApplyActivity { read, after, through, transfers: found.transfers }).await?;
        self.resume_after = (!has_reached_head).then_some(last);
        self.read_early = self.read_early.filter(|_| resumed.is_some());
        let old_enough = basis.proven.number.saturating_sub(LATE_LOG_BLOCKS);
        if !is_aged && last > old_enough {
            self.read_early = Some((self.read_early.map_or(old_enough, |(block, _)| block), asked_at));
        }
        Ok(())
    }
}
