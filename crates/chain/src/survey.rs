//! Finds out, in about ten calls, how many blocks of logs a node serves, and whether it has an index and old state.

use std::time::Duration;

use futures_util::future::join_all;
use serde::de::IgnoredAny;
use settlewatch_core::domain::{Address, Asset, Hash, Scope, Timestamp};
use tokio::time::{Instant, timeout};

use super::ability::Service;
use super::limits::WIDE_BLOCKS;
use super::logs::{Events, Query};
use super::{Anchor, End, Fault, Method, Node, Pool, Priority, RECENT_BLOCKS, ReadRequest, Session, Watched};
use crate::retry;

/// An address that nobody holds, so that answers about it are empty.
pub const PROBE: Address = Address([0x5e; 20]);
/// The limits that providers have. The search starts in the middle, since a range that is too wide may only time out.
const RANGES: [u64; 13] = [1, 5, 10, 50, 100, 200, 500, 1_000, 2_000, 5_000, 10_000, 20_000, 50_000];
/// Probes end this far below the head, which a lagging backend may not have.
const BLOCKS_FROM_THE_HEAD: u64 = 25;
/// One node that hangs must not keep the others from being used for longer.
const PATIENCE: Duration = Duration::from_secs(8);
const MOST_CALLS: u32 = 16;
const SHORTEST_INTERVAL: Duration = Duration::from_secs(30);
const LONGEST_INTERVAL: Duration = Duration::from_secs(3_600);

#[derive(Default)]
pub struct Schedule {
    ended_at: Option<Instant>,
    /// `None` once nothing is left to find out.
    next_at: Option<Instant>,
    /// Surveys in a row that left a question open.
    failures: u32,
    is_doubted: bool,
    /// What ended the last one early.
    pub fault: Option<Fault>,
}

impl Schedule {
    pub fn has_been_made(&self) -> bool {
        self.ended_at.is_some()
    }

    /// Asks for a new survey, since the node has refused what it served before.
    pub fn doubt(&mut self) {
        self.is_doubted = true;
        self.next_at = self.ended_at.map(|ended_at| ended_at + SHORTEST_INTERVAL);
    }

    /// While nothing can be read, a refusal is put to the test as often as is decent.
    fn is_due(&self, is_urgent: bool) -> bool {
        let is_old = |at: Instant| is_urgent && at.elapsed() >= SHORTEST_INTERVAL;
        self.ended_at.is_none_or(is_old) || self.next_at.is_some_and(|at| at <= Instant::now())
    }
}

impl Pool {
    /// Surveys each node that is new, or whose refusal or failure is old enough to be put to the test.
    pub async fn survey(&self) {
        let is_urgent = !self.has_a_source();
        join_all(self.all().map(|node| node.survey(is_urgent))).await;
    }

    /// A reading waits only for the first survey, or if it would have nothing to read from.
    pub async fn survey_if_needed(&self) {
        if !self.has_a_source() || !self.all().all(|node| node.state().survey.has_been_made()) {
            self.survey().await;
        }
    }

    fn has_a_source(&self) -> bool {
        self.indexes().next().is_some() || self.nodes.iter().any(|node| node.serves(Method::Logs))
    }
}

impl Node {
    async fn survey(&self, is_urgent: bool) {
        let _alone = self.surveying.lock().await;
        if !self.state().survey.is_due(is_urgent) {
            return;
        }
        let patience = PATIENCE + self.time_per_call * MOST_CALLS;
        let outcome = timeout(patience, self.find_out()).await.unwrap_or(Err(Fault::Timeout));
        let has_logs = self.is_explorer || self.serves(Method::Logs);
        let schedule = &mut self.state().survey;
        let now = Instant::now();
        schedule.failures = if outcome == Ok(true) { 0 } else { schedule.failures + 1 };
        schedule.next_at = match schedule.failures {
            0 => (!has_logs).then(|| now + LONGEST_INTERVAL),
            failures if outcome.is_err() || failures == 1 => {
                Some(now + retry::pause(failures, 2 * SHORTEST_INTERVAL, LONGEST_INTERVAL))
            }
            // It answers, and has twice refused the index in words of its own.
            _ => Some(now + LONGEST_INTERVAL),
        };
        (schedule.ended_at, schedule.is_doubted, schedule.fault) = (Some(now), false, outcome.err());
    }

    /// Returns whether its answers left no doubt.
    async fn find_out(&self) -> Result<bool, Fault> {
        let session = self.session(Priority::Head).await?;
        if self.is_explorer {
            return session.try_listing(1).await;
        }
        let head = session.persist(false, || session.latest()).await?.anchor.number;
        let last = head.saturating_sub(BLOCKS_FROM_THE_HEAD);
        let is_sure = session.try_listing(last).await?;
        if self.state().survey.is_doubted || !self.serves(Method::Logs) {
            session.try_logs(last).await?;
        }
        let old_balance = session.balance(Asset::Usdc, PROBE, head.saturating_sub(RECENT_BLOCKS)).await;
        if matches!(old_balance, Err(Fault::NoState | Fault::Pruned)) {
            self.state().ability(Method::Call).record_depth(RECENT_BLOCKS, false);
        }
        Ok(is_sure)
    }
}

impl Session<'_> {
    /// Returns whether the answer left no doubt. A node that calls the method unknown is not asked again.
    async fn try_listing(&self, block: u64) -> Result<bool, Fault> {
        let method = self.node.listing_method();
        let is_doubted = self.node.is_explorer && self.node.state().survey.is_doubted;
        match &mut self.node.state().ability(method).service {
            Service::Served if is_doubted => {}
            Service::Served | Service::Refused { until: None, .. } => return Ok(true),
            service => *service = Service::Unknown,
        }
        let watched: Watched = [(PROBE, Scope::Outgoing)].into_iter().collect();
        let witness = Anchor { number: block, hash: Hash::default(), time: Timestamp::MIN };
        let Err(fault) = self.list(&ReadRequest::new(&watched, (block, block), End::Newest, witness)).await else {
            return Ok(true);
        };
        let mut state = self.node.state();
        let service = &mut state.ability(method).service;
        match (fault, &mut *service) {
            (Fault::Unserved(_), Service::Refused { until, .. }) if !self.node.is_explorer => {
                *until = None;
                Ok(true)
            }
            // It is still the source to wait for, since a narrow node would use up its plan in its place.
            (fault, Service::Served) if is_doubted => Err(fault),
            (fault, _) => {
                *service = Service::Unknown;
                if self.node.is_explorer || matches!(fault, Fault::Spent(_)) { Err(fault) } else { Ok(false) }
            }
        }
    }

    async fn try_range(&self, blocks: u64, last: u64) -> Result<(), Fault> {
        let first = (last + 1).saturating_sub(blocks);
        let query = Query { events: Events::TransfersTo, addresses: &[PROBE.to_topic()], first, last };
        let (method, params) = query.call(self.node.network);
        self.call::<Vec<IgnoredAny>>(method, params).await.map(drop)
    }

    async fn try_logs(&self, last: u64) -> Result<(), Fault> {
        // A node that has refused before is given one more chance, and not two.
        let was_refused = self.node.refusal(Method::Logs).is_some();
        if was_refused {
            self.node.state().ability(Method::Logs).service = Service::Unknown;
        }
        let mut outcome = self.try_range(1, last).await;
        if outcome.is_err() {
            // Base's public endpoint refuses logs in the words of a rate limit. Only a header shows that it is none.
            self.latest().await?;
            if !was_refused {
                outcome = self.try_range(1, last).await;
            }
        }
        let words = match outcome {
            Ok(()) => return self.try_ranges(last).await,
            Err(fault @ (Fault::Behind | Fault::Spent(_))) => return Err(fault),
            Err(Fault::RateLimited { .. }) => "it answers every query as over its rate limit".to_owned(),
            Err(Fault::Refused(words)) => words,
            Err(Fault::Unserved(_)) => "it does not know the method".to_owned(),
            Err(fault) => format!("it {fault}"),
        };
        if !was_refused {
            tracing::info!("{} does not serve {}: {words}", self.node.label, Method::Logs);
        }
        self.node.state().ability(Method::Logs).service = Service::Refused { words, until: None };
        Ok(())
    }

    /// Each finding is kept at once, in case the survey runs out of time.
    async fn try_ranges(&self, last: u64) -> Result<(), Fault> {
        let (mut accepted, mut failed, mut is_limited) = (0, RANGES.len(), false);
        while failed - accepted > 1 {
            let place = (accepted + failed).div_ceil(2);
            let outcome = match self.try_range(RANGES[place], last).await {
                // One failure may be a passing one.
                Err(Fault::Refused(_) | Fault::Unreachable(_) | Fault::Behind) => {
                    self.try_range(RANGES[place], last).await
                }
                outcome => outcome,
            };
            let mut state = self.node.state();
            match outcome {
                Ok(()) => accepted = place,
                Err(fault) if fault.may_be_size() => (failed, is_limited) = (place, true),
                Err(Fault::Pruned) => {
                    state.ability(Method::Logs).record_depth(RANGES[place], false);
                    failed = place;
                }
                Err(_) => break,
            }
            let limits = &mut state.limits;
            limits.is_narrow = RANGES.get(failed).is_some_and(|&blocks| blocks <= WIDE_BLOCKS);
            for limit in [&mut limits.filtered_blocks, &mut limits.token_blocks, &mut limits.escrow_blocks] {
                limit.surveyed(RANGES[accepted], is_limited && failed - accepted == 1);
            }
        }
        Ok(())
    }
}
