//! Reads history backwards from where each address's reading starts, for all addresses at once.

mod step;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::OptionFuture;
use settlewatch_chain::{Anchor, Fault, PARALLEL_RANGES, Priority};
use settlewatch_core::domain::{Asset, BLOCKS_PER_SECOND, Timestamp};
use tokio::time::Instant;

use super::progress::Progress;
use super::vitals::{BackfillStatus, cut_off_advice};
use super::{Basis, Watcher};
use crate::engine::commands::chain::{Backfilled, CutOff};
use crate::engine::commands::observations::{ApplyEarlierActivity, CutActivityOff};
use crate::engine::{Gap, State};
use crate::metrics::METRICS;
use crate::queries::observer::wallet_gaps;
use step::{Step, Stepped};

/// The first steps are small, since the addresses may turn out to be very busy.
const FIRST_RANGE: u64 = 125;
/// How much longer the ranges get after a step that they held back.
const GROWTH: u64 = 16;
/// How long blocks that no node serves are left alone.
const RETRY_PRUNED_AFTER: Duration = Duration::from_secs(600);

/// Whose history is read: the addresses of the books, or the wallets under observation.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    Books,
    Wallets,
}

impl Target {
    fn name(self) -> &'static str {
        if self == Self::Books { "backfill" } else { "wallet history" }
    }

    async fn gaps(self, watcher: &Watcher) -> Result<Option<(Basis, Vec<Gap>)>> {
        match self {
            Self::Books => watcher.plan(State::gaps).await,
            Self::Wallets => watcher.plan_from(|state, db| Box::pin(wallet_gaps(state, db))).await,
        }
    }

    async fn cut_off(self, watcher: &Watcher, basis: Basis, block: u64) -> Result<Option<()>> {
        match self {
            Self::Books => watcher.commit(basis, CutOff(block)).await,
            Self::Wallets => watcher.commit(basis, CutActivityOff(block)).await,
        }
    }

    async fn apply(
        self,
        watcher: &Watcher,
        basis: Basis,
        read: Backfilled,
        last_time: Timestamp,
    ) -> Result<Option<()>> {
        match self {
            Self::Books => watcher.commit(basis, read).await,
            Self::Wallets => watcher.commit(basis, ApplyEarlierActivity(read, last_time)).await,
        }
    }
}

pub struct Backfiller {
    target: Target,
    watcher: Watcher,
    progress: Progress,
    /// The sweep down through history is at this block. It takes turns with the shortest gap, so
    /// that a new record neither waits for a long backfill nor holds one up for ever.
    sweep_at: u64,
    is_sweeps_turn: bool,
    longest_range: u64,
    /// The last block before each time that has been searched for.
    blocks_before: BTreeMap<Timestamp, u64>,
    /// The newest block that every node has refused, and when.
    pruned: Option<(u64, Instant)>,
    /// What was read during the last commit, and in which epoch.
    read_ahead: Option<(u64, Stepped)>,
}

/// The block before those that a gap needs, if blocks have always come five a second. They were never faster.
fn furthest_floor(gap: &Gap, since: Option<Timestamp>) -> u64 {
    match since {
        Some(since) => gap
            .coverage
            .after_block
            .saturating_sub(BLOCKS_PER_SECOND * (gap.coverage.after_time.since(since.whole_second()).as_secs() + 1)),
        None => gap.from_block.map_or(gap.coverage.after_block, |start| start.saturating_sub(1)),
    }
}

impl Backfiller {
    pub fn new(watcher: Watcher) -> Self {
        Self::of(Target::Books, watcher)
    }

    pub(super) fn of(target: Target, watcher: Watcher) -> Self {
        Self {
            target,
            watcher,
            progress: Progress::new(target.name()),
            sweep_at: 0,
            is_sweeps_turn: false,
            longest_range: FIRST_RANGE,
            blocks_before: BTreeMap::new(),
            pruned: None,
            read_ahead: None,
        }
    }

    /// Returns whether there was anything to do.
    pub async fn step(&mut self) -> Result<bool> {
        let outcome = self.try_step().await;
        if self.target == Target::Books {
            let fault = &mut self.watcher.vitals.notes().backfill_fault;
            let since = fault.take().map_or_else(Instant::now, |(since, _)| since);
            *fault = outcome.as_ref().err().and_then(|error| Some((since, error.downcast_ref::<Fault>()?.clone())));
        }
        outcome
    }

    /// Only the books' backfill is shown in the status and the metrics.
    fn show(&self, status: Option<BackfillStatus>, cut_off_at: Option<u64>) {
        if self.target == Target::Books {
            let mut notes = self.watcher.vitals.notes();
            (notes.backfill, notes.cut_off_at) = (status, cut_off_at);
            let blocks = status.map_or(0, |status| status.remaining_blocks);
            METRICS.backfill_blocks.set(i64::try_from(blocks).unwrap_or(i64::MAX));
        }
    }

    async fn try_step(&mut self) -> Result<bool> {
        let target = self.target;
        let Some((basis, mut gaps)) = target.gaps(&self.watcher).await? else { return Ok(false) };
        self.pruned.take_if(|(_, at)| at.elapsed() > RETRY_PRUNED_AFTER);
        let pruned = self.pruned.map(|(block, _)| block);
        if let Some(block) =
            pruned.filter(|&block| gaps.iter().any(|gap| gap.coverage.after_block <= block && !gap.coverage.is_cut_off))
        {
            tracing::warn!("{}: {}", target.name(), cut_off_advice(block));
            target.cut_off(&self.watcher, basis, block).await?;
            return Ok(true);
        }
        let cut_off_at = gaps.iter().filter(|gap| gap.coverage.is_cut_off).map(|gap| gap.coverage.after_block).max();
        gaps.retain(|gap| Some(gap.coverage.after_block) > pruned);
        let Some(lead) = self.choose(&gaps) else {
            self.progress.finish();
            self.show(None, cut_off_at);
            self.blocks_before.clear();
            self.read_ahead = None;
            return Ok(false);
        };

        self.progress.begin();
        let last = lead.coverage.after_block;
        // Closing in by halves on where pruning starts reads all that can be read.
        let floor = self.floor(lead, basis).await?.max(pruned.map_or(0, |block| block.midpoint(last))).min(last - 1);
        // Only USDC is observed of wallets.
        let (asset, witness) = ((target == Target::Wallets).then_some(Asset::Usdc), basis.proven);
        let step =
            Step { gaps: &gaps, lead: lead.address, floor, last, longest_range: self.longest_range, asset, witness };
        let is_this_step = |(epoch, Stepped { done: read, .. }): &mut (u64, Stepped)| {
            (*epoch, read.last, read.watched.get(&lead.address)) == (basis.epoch, last, Some(&lead.coverage.scope))
        };
        let Stepped { mut done, by_index, full_reach } = match self.read_ahead.take_if(is_this_step) {
            Some((_, done)) => done,
            None => match step.read(&self.watcher.pool).await {
                Err(Fault::Pruned) => return self.find_pruned(&step).await.map(|()| true),
                done => done?,
            },
        };
        self.watcher.drop_impostors(&mut done.found, basis.proven).await?;
        if self.is_sweeps_turn {
            self.sweep_at = done.after.number;
        }
        let reached = |gap: &Gap| {
            if done.watched.contains_key(&gap.address) { done.after.number } else { gap.coverage.after_block }
        };
        let lacking =
            gaps.iter().map(|gap| reached(gap).saturating_sub(self.known_floor(gap).min(furthest_floor(gap, None))));
        // A scan reads all addresses at once, and an index one after another.
        let left = if by_index { lacking.sum() } else { lacking.max().unwrap_or(0) };
        let blocks = last - done.after.number;
        let was_held_back = !by_index && blocks == self.longest_range.saturating_mul(PARALLEL_RANGES);
        if was_held_back {
            self.longest_range *= GROWTH;
        }
        let (transfers, aim) = (done.found.transfers.len() as u64, step.aim());
        let is_busy = !by_index && transfers * GROWTH > aim;
        if is_busy {
            let range = blocks.saturating_mul(aim / PARALLEL_RANGES) / transfers;
            self.longest_range = self.longest_range.min(range.max(1));
        }
        let status = self.progress.advance(blocks, if is_busy { blocks } else { full_reach }, left, by_index);
        self.show(Some(status), cut_off_at);

        // A busy step takes a while to commit, so the next is read meanwhile.
        let (lead, last_time) = (lead.address, lead.coverage.after_time);
        gaps.iter_mut().for_each(|gap| gap.coverage.after_block = reached(gap));
        let (last, longest_range) = (done.after.number, self.longest_range);
        let next = Step { gaps: &gaps, lead, floor, last, longest_range, asset, witness };
        let read_next = OptionFuture::from((is_busy && last > floor).then(|| next.read(&self.watcher.pool)));
        let (committed, read) = tokio::join!(target.apply(&self.watcher, basis, done, last_time), read_next);
        // A fault is left for the next step to meet.
        if let Some(Ok(read)) = read {
            self.read_ahead = Some((basis.epoch, read));
        }
        committed.map(|_| true)
    }

    fn known_floor(&self, gap: &Gap) -> u64 {
        gap.since
            .and_then(|since| self.blocks_before.get(&since).copied())
            .unwrap_or_else(|| furthest_floor(gap, gap.since))
    }

    fn choose<'g>(&mut self, gaps: &'g [Gap]) -> Option<&'g Gap> {
        self.is_sweeps_turn = !self.is_sweeps_turn;
        if !self.is_sweeps_turn {
            let length = |gap: &Gap| gap.coverage.after_block.saturating_sub(self.known_floor(gap));
            return gaps.iter().min_by_key(|gap| (!gap.is_awaited, length(gap)));
        }
        let sweep_order = |gap: &&Gap| {
            (
                gap.coverage.after_block <= self.sweep_at,
                gap.coverage.after_block,
                std::cmp::Reverse(self.known_floor(gap)),
            )
        };
        gaps.iter().max_by_key(sweep_order)
    }

    async fn floor(&mut self, gap: &Gap, basis: Basis) -> Result<u64> {
        const NOT_WORTH_A_SEARCH: u64 = 10_000;
        let (guess, after) = (self.known_floor(gap), gap.coverage.after_block);
        let Some(since) =
            gap.since.filter(|since| !self.blocks_before.contains_key(since) && after - guess > NOT_WORTH_A_SEARCH)
        else {
            // A search that a reorg has outdated must not leave the backfill creeping.
            return Ok(if guess < after { guess } else { furthest_floor(gap, gap.since) });
        };
        let block = self.watcher.last_block_before(since, basis.proven).await?;
        self.blocks_before.insert(since, block);
        Ok(block)
    }

    /// The step failed somewhere in its range. Its newest blocks may still be served.
    async fn find_pruned(&mut self, step: &Step<'_>) -> Result<()> {
        let newest = Step { floor: step.last - 1, ..*step };
        let block = match newest.read(&self.watcher.pool).await {
            Err(Fault::Pruned) => step.last,
            served => served.map(|_| step.floor.min(step.last.saturating_sub(2)) + 1)?,
        };
        self.pruned = Some((block, Instant::now()));
        Ok(())
    }
}

impl Watcher {
    pub(super) async fn last_block_before(&self, time: Timestamp, top: Anchor) -> Result<u64, Fault> {
        self.pool.attempt(Priority::Background, &(), |session, ()| Box::pin(session.last_block_before(time, top))).await
    }
}
