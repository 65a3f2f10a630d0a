//! Follows the wallets that refunds may go to. It keeps its own pace, so that their number never slows the head.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use tokio::time::Instant;

use super::backfill::Target;
use super::{Backfiller, Basis, Watcher};
use crate::chain::{Fault, LATE_LOG_BLOCKS, LookRequest, Priority, Sighting};
use crate::domain::{Address, Asset};
use crate::engine::State;
use crate::health::Moment;

/// A new payer is looked at within this time, and a chain that jumps ahead is followed after as much of its own.
const SHORT_WAIT: Duration = Duration::from_secs(10);

pub struct Observer {
    watcher: Watcher,
    backfiller: Backfiller,
    last_round: Option<Instant>,
    is_failing: bool,
    /// The last reading stopped short of the head.
    is_midway: bool,
    /// Its end, if reading on from there leaves out no block whose logs may have been late.
    resume_after: Option<u64>,
}

impl Observer {
    pub fn new(watcher: Watcher) -> Self {
        Self {
            backfiller: Backfiller::of(Target::WALLETS, watcher.clone()),
            watcher,
            last_round: None,
            is_failing: false,
            is_midway: false,
            resume_after: None,
        }
    }

    /// Returns whether there was anything to do. One step does it all in turn, so that no two readings of a wallet cross.
    pub async fn step(&mut self) -> Result<bool> {
        self.choose_wallets().await?;
        let round = self.round().await;
        // With no round due, it is not known whether the trouble has passed.
        let is_failing = round.as_ref().map_or(true, |&was_due| self.is_failing && !was_due);
        if std::mem::replace(&mut self.is_failing, is_failing) != is_failing {
            self.watcher.engine.change(move |state| state.set_observer_failing(is_failing)).await?;
        }
        let has_more = round?;
        Ok(self.backfiller.step().await? || has_more)
    }

    /// Following every payer is cheap only with wide log ranges. It is not decided while no source is known.
    async fn choose_wallets(&self) -> Result<()> {
        let Watcher { pool, engine, config, .. } = &self.watcher;
        let (chosen, has_wallets) =
            engine.view(|state| (state.follows_every_payer(), !state.observations().is_empty())).await?;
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
            engine.change(move |state| state.follow_every_payer(follows_all)).await?;
        }
        Ok(())
    }

    async fn round(&mut self) -> Result<bool> {
        let plan = |state: &State| {
            Some((
                state.observed_through().filter(|_| state.examiner().infers() && !state.observations().is_empty())?,
                state.is_observer_awaited(),
                state.has_unseen_wallets(),
            ))
        };
        let Some((basis, Some((after, is_awaited, has_unseen)))) = self.watcher.plan(plan).await? else {
            return Ok(false);
        };
        let interval = self.watcher.config.wallet_interval();
        let wait = if has_unseen { interval.min(SHORT_WAIT) } else { interval };
        let is_due = is_awaited
            || self.is_midway
            || basis.proven.time.since(after.time) >= interval.max(SHORT_WAIT)
            || self.last_round.is_none_or(|at| at.elapsed() >= wait);
        if !is_due {
            return Ok(false);
        }
        self.is_midway = after.block < basis.proven.number && !self.follow(basis, after).await?;
        if self.is_midway {
            return Ok(true);
        }
        let requests = self.watcher.engine.view(State::looks_to_take).await?;
        let sightings =
            join_all(requests.iter().map(|request| self.watcher.sight(request, Priority::Background))).await;
        let (mut seen, mut outcome) = (Vec::new(), Ok(true));
        for (request, sighting) in requests.iter().zip(sightings) {
            match sighting {
                Ok(sighting) => seen.push((request.address, request.at.block, sighting)),
                Err(fault) => outcome = Err(fault.into()),
            }
        }
        if seen.is_empty() {
            // What is awaited lies in blocks yet to come, so there is no sense in asking again at once.
            tokio::time::sleep(
                self.watcher.config.longest_poll_interval().min(Duration::from_secs(1)) * u32::from(is_awaited),
            )
            .await;
        } else {
            let apply = |state: &mut State| {
                seen.into_iter().for_each(|(address, block, sighting)| state.apply_look(address, block, sighting))
            };
            self.watcher.commit(basis, apply).await?;
        }
        self.last_round = outcome.is_ok().then(Instant::now);
        outcome
    }

    /// Reads on as far as one step goes. Returns whether that reached the head.
    async fn follow(&mut self, basis: Basis, after: Moment) -> Result<bool> {
        let read = self.watcher.engine.view(State::wallets_to_follow).await?;
        // The blocks that were newest in the last round are read again, since their logs may have come late.
        let resumed = self.resume_after.filter(|&block| block <= after.block);
        let first = resumed.unwrap_or(after.block.saturating_sub(LATE_LOG_BLOCKS)) + 1;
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
        self.watcher.commit(basis, move |state| state.apply_lives(&read, after, through, &found.transfers)).await?;
        self.resume_after = (!has_reached_head).then(|| last.min(basis.proven.number.saturating_sub(LATE_LOG_BLOCKS)));
        // Blocks so dense that a step covers few of them must not be read for ever.
        self.resume_after = self.resume_after.map(|block| if block < first { last } else { block });
        Ok(has_reached_head)
    }
}

impl Watcher {
    /// `None` if no node will show the wallet's state, as against a fault that may pass.
    async fn sight(&self, request: &LookRequest, priority: Priority) -> Result<Option<Sighting>, Fault> {
        match self.pool.attempt(priority, request, |session, request| Box::pin(session.look(request))).await {
            Err(
                fault @ (Fault::NoState
                | Fault::Pruned
                | Fault::Unserved(_)
                | Fault::Refused(_)
                | Fault::Unbelievable(_)),
            ) => {
                tracing::warn!(
                    "the state of {} cannot be read, so its verdict is unknown: the node {fault}",
                    request.address
                );
                Ok(None)
            }
            sighting => sighting.map(Some),
        }
    }

    /// Looks at an observed wallet's state at the head, out of turn.
    pub(super) async fn look_now(&self, address: Address) -> Result<()> {
        let plan = |state: &State| state.look_request(address, state.position()?.proven.moment());
        let Some((basis, Some(request))) = self.plan(plan).await? else { return Ok(()) };
        // The balance must be taken in step with the transfers, which is the observer's job.
        let request = LookRequest { wants_balance: false, ..request };
        let sighting = self.sight(&request, Priority::Background).await?;
        self.commit(basis, move |state| state.apply_look(address, request.at.block, sighting)).await.map(drop)
    }
}
