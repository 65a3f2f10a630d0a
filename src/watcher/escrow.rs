//! Reads the events of the escrows and the channels, from the first order that needs them.
//!
//! Only a payment's first event names its parties, so reading goes forwards. One cursor follows the
//! proven blocks. An address or channel that needs earlier ones is read from there until it meets that cursor.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use foldhash::HashMap;
use futures_util::future::try_join_all;
use settlewatch_chain::{Anchor, BLOCKS_BETWEEN_REREADINGS, Fault, Found, LATE_LOG_BLOCKS, Priority};
use settlewatch_core::domain::{ChannelBlock, ChannelStep, EscrowTerms, Followed, Hash, Log, Timestamp, Transfer};
use settlewatch_core::escrow::{Event, channels};

use super::{Basis, Watcher};
use crate::engine::commands::contracts::{ApplyEvents, JoinCursor};
use crate::engine::commands::transfers::ApplyFound;
use crate::queries::escrow_legs;
use crate::queries::observer::events_to_read;
use crate::store::index::NeedKind;

/// A step ends with the block that holds this many operations of ours.
const OPERATIONS_PER_STEP: usize = 200;
const PARALLEL_RECEIPTS: usize = 8;

pub struct EscrowReader {
    watcher: Watcher,
    catch_up: Option<CatchUp>,
    /// The epoch, and the newest block that has been read well after it was made, when its logs can no longer be late.
    settled: Option<(u64, u64)>,
}

struct CatchUp {
    wanted: BTreeMap<Followed, Timestamp>,
    epoch: u64,
    /// The first block that was read.
    start: Option<Anchor>,
    next: u64,
}

/// The operations whose transfers are not on record yet, and the terms of their payments.
type Unread = (Vec<Log>, HashMap<Hash, EscrowTerms>);

impl EscrowReader {
    pub fn new(watcher: Watcher) -> Self {
        Self { watcher, catch_up: None, settled: None }
    }

    /// Returns whether there was anything to do.
    pub async fn step(&mut self) -> Result<bool> {
        let plan = self.watcher.plan(|state| (state.escrow_cursor, state.backlog.has(NeedKind::Events))).await?;
        let Some((basis, (cursor, is_behind))) = plan else { return Ok(false) };
        let Some(cursor) = cursor else {
            if is_behind {
                self.watcher.commit(basis, ApplyEvents { found: Found::default(), through: None }).await?;
            }
            return Ok(is_behind);
        };
        // First, while the cursor stands still.
        let caught_up = if is_behind { self.catch_up(basis, cursor).await } else { Ok(()) };
        let has_new_blocks = cursor.number < basis.proven.number;
        if has_new_blocks {
            self.read_on(basis, cursor.number).await?;
        }
        caught_up.map(|()| is_behind || has_new_blocks)
    }

    async fn read_on(&mut self, basis: Basis, cursor: u64) -> Result<()> {
        let at_a_start = cursor.saturating_sub(LATE_LOG_BLOCKS + BLOCKS_BETWEEN_REREADINGS);
        let mut settled =
            self.settled.filter(|(epoch, _)| *epoch == basis.epoch).map_or(at_a_start, |(_, block)| block);
        let old_enough = basis.proven.number.saturating_sub(LATE_LOG_BLOCKS);
        if settled < cursor && old_enough >= settled + BLOCKS_BETWEEN_REREADINGS {
            match self.watcher.read_escrow_again(basis, settled + 1, old_enough.min(cursor)).await {
                Err(error) if error.downcast_ref() != Some(&Fault::Pruned) => return Err(error),
                _ => settled = old_enough.min(cursor),
            }
        }
        // The cursor's own block again: as a node's newest, it may have shown no logs yet.
        let (last, found) = self.watcher.read_escrow(basis, cursor, basis.proven.number, None).await?;
        self.watcher.commit(basis, ApplyEvents { found, through: Some(last) }).await?;
        self.settled = Some((
            basis.epoch,
            if settled == cursor { old_enough.clamp(cursor, last.number.max(cursor)) } else { settled },
        ));
        Ok(())
    }

    async fn catch_up(&mut self, basis: Basis, cursor: Anchor) -> Result<()> {
        let watcher = &self.watcher;
        self.catch_up.take_if(|job| job.epoch != basis.epoch);
        let job = match &mut self.catch_up {
            Some(job) => job,
            none => {
                let wanted = events_to_read(&mut watcher.engine.read().await?.db).await?;
                let since = wanted.values().copied().min().unwrap_or(Timestamp::MAX);
                let next = watcher.last_block_before(since, cursor).await?;
                none.insert(CatchUp { wanted, epoch: basis.epoch, start: None, next })
            }
        };
        let read = async {
            let start = match job.start {
                Some(start) => start,
                None => watcher.pool.headers(&[job.next], basis.proven).await?.remove(0),
            };
            anyhow::Ok((start, watcher.read_escrow(basis, job.next, cursor.number, Some(&job.wanted)).await?))
        };
        let (start, (last, found)) = match read.await {
            Err(error) if error.downcast_ref() == Some(&Fault::Pruned) && job.next < cursor.number => {
                tracing::warn!("no node serves the escrow's events of block {}; trying later ones", job.next);
                (job.start, job.next) = (None, job.next.midpoint(cursor.number + 1));
                return Ok(());
            }
            read => read?,
        };
        watcher.commit(basis, ApplyFound(found)).await?;
        (job.start, job.next) = (Some(start), last.number);
        if let Some(job) = self.catch_up.take_if(|_| last.number == cursor.number) {
            watcher.commit(basis, JoinCursor { wanted: job.wanted, start }).await?;
        }
        Ok(())
    }
}

fn unread(legs: &[Transfer], events: Vec<(Log, Event)>, is_read: impl Fn(Followed) -> bool) -> Unread {
    let is_ours = |address| is_read(Followed::Address(address));
    let (mut operations, mut payments) = Unread::default();
    let mut by_payment: HashMap<Hash, Vec<&Transfer>> = HashMap::default();
    for (leg, escrow) in legs.iter().filter_map(|leg| Some((leg, leg.escrow.as_ref()?))) {
        by_payment.entry(escrow.terms.payment).or_default().push(leg);
    }
    for (log, event) in events {
        let opened =
            event.opens.map(|(terms, _)| terms).filter(|terms| is_ours(terms.payer) || is_ours(terms.receiver));
        let on_record = by_payment.get(&event.payment).map_or(&[][..], Vec::as_slice);
        let known = on_record.iter().find_map(|leg| Some(leg.escrow.as_ref()?.terms));
        if let Some(terms) = opened.or(known).or(payments.get(&event.payment).copied()) {
            payments.insert(event.payment, terms);
            operations.extend(on_record.iter().all(|leg| leg.tx_hash != log.transaction_hash).then_some(log));
        }
    }
    (operations, payments)
}

fn channel_blocks(steps: Vec<(Log, (Hash, ChannelStep))>, blocks: &HashMap<u64, Anchor>) -> Vec<ChannelBlock> {
    let mut found = BTreeMap::new();
    for (log, (channel, step)) in steps {
        let Anchor { number, time, .. } = blocks[&log.block_number.0];
        let block = found.entry((number, channel)).or_insert(ChannelBlock { channel, number, time, steps: Vec::new() });
        block.steps.push((log.transaction_hash, step));
    }
    found.into_values().collect()
}

impl Watcher {
    /// Reads on from `first`, as far as one step goes. Returns the last block read, and what was found.
    async fn read_escrow(
        &self,
        Basis { proven, .. }: Basis,
        first: u64,
        last: u64,
        joining: Option<&BTreeMap<Followed, Timestamp>>,
    ) -> Result<(Anchor, Found)> {
        let (mut last, logs) = self.pool.escrow_logs(first, last, proven).await?;
        let network = self.config.network;
        let mut steps: Vec<_> =
            logs.iter().filter_map(|log| channels::read(log, network).map(|step| (log.clone(), step))).collect();
        let events = Event::read_all(logs, network);
        let parties =
            events.iter().filter_map(|(_, event)| event.opens).flat_map(|(terms, _)| [terms.payer, terms.receiver]);
        let channels = steps.iter().map(|(_, (channel, _))| Followed::Channel(*channel));
        let named = Vec::from_iter(BTreeSet::from_iter(parties.map(Followed::Address).chain(channels)));
        let paid = Vec::from_iter(events.iter().map(|(_, event)| event.payment));
        let followed = self.engine.read().await?.db.escrow_coverage(&named).await?;
        let legs = escrow_legs(&mut self.engine.read().await?.db, paid).await?;
        let followed = BTreeMap::from_iter(followed);
        let is_read = |what| followed.contains_key(&what) || joining.is_some_and(|joining| joining.contains_key(&what));
        steps.retain(|(_, (channel, _))| is_read(Followed::Channel(*channel)));
        let (mut operations, payments) = unread(&legs, events, is_read);
        let too_many = [operations.get(OPERATIONS_PER_STEP), steps.get(OPERATIONS_PER_STEP).map(|(log, _)| log)];
        for log in too_many.into_iter().flatten() {
            last = last.min(log.block_number.0.max(first + 1));
        }
        operations.retain(|log| log.block_number.0 <= last);
        steps.retain(|(log, _)| log.block_number.0 <= last);

        let logs = operations.iter().chain(steps.iter().map(|(log, _)| log));
        let mut numbers: BTreeSet<u64> = logs.map(|log| log.block_number.0).chain([last]).collect();
        numbers.remove(&proven.number);
        let headers = self.pool.headers(&Vec::from_iter(numbers), proven).await?;
        let blocks: HashMap<u64, Anchor> =
            headers.into_iter().chain([proven]).map(|block| (block.number, block)).collect();
        // A node's index may still hold the logs of a block that a reorg removed.
        let is_on_chain = |log: &Log| log.block_hash.is_none_or(|hash| hash == blocks[&log.block_number.0].hash);
        operations.retain(is_on_chain);
        steps.retain(|(log, _)| is_on_chain(log));
        operations.dedup_by_key(|log| log.transaction_hash);

        let mut found = Found { channels: channel_blocks(steps, &blocks), ..Found::default() };
        for chunk in operations.chunks(PARALLEL_RECEIPTS) {
            let receipts = chunk.iter().map(|log| {
                let transaction = (log.transaction_hash, blocks[&log.block_number.0]);
                self.pool.attempt(Priority::Background, &payments, move |session, payments| {
                    Box::pin(session.escrow_legs(transaction, payments))
                })
            });
            found.transfers.extend(try_join_all(receipts).await?.into_iter().flatten());
        }
        Ok((blocks[&last], found))
    }

    /// Reads these blocks' escrow events a second time. Returns how many transfers and channel blocks that added.
    pub(super) async fn read_escrow_again(&self, basis: Basis, mut first: u64, last: u64) -> Result<u64> {
        let mut added = 0;
        while first <= last && self.engine.view(|state| state.escrow_cursor).await?.is_some() {
            let (read, found) = self.read_escrow(basis, first, last, None).await?;
            added += self.commit(basis, ApplyFound(found)).await?.unwrap_or(0);
            first = read.number + 1;
        }
        Ok(added)
    }
}
