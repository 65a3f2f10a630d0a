//! What must still be read of the observed wallets, and of single transactions and blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use settlewatch_chain::SnapshotRequest;
use settlewatch_core::domain::{Address, Followed, Hash, History, Scope, Timestamp, Transfer};
use settlewatch_core::health::Moment;
use settlewatch_core::matching::{Need, Observation};

use crate::engine::observed::SNAPSHOTS_AT_ONCE;
use crate::engine::{Gap, State};
use crate::store::index::NeedKind;
use crate::store::{FactSeqs, Observed, Position, Reader};

/// A snapshot this recent may stand in for a fresh one that is slow to come.
pub const RECENT: Duration = Duration::from_secs(600);
const MAX_LOOKUPS_AT_ONCE: usize = 90;
const SNAPSHOTS_IN_A_ROUND: usize = 40 * SNAPSHOTS_AT_ONCE;
/// How often a snapshot is taken of an open refund's destination.
const PERIODIC_CHECK_INTERVAL: Duration = Duration::from_secs(300);

pub async fn receipts_to_find(state: &State, db: &mut Reader) -> Result<Vec<Hash>> {
    if !state.backlog.has(NeedKind::Receipt) {
        return Ok(Vec::new());
    }
    Ok(db.needed_subjects(NeedKind::Receipt, MAX_LOOKUPS_AT_ONCE).await?.into_iter().map(|(hash, _)| hash).collect())
}

pub async fn headers_to_check(state: &State, db: &mut Reader) -> Result<BTreeSet<u64>> {
    let Some(proven) = state.proven_block().filter(|&block| state.backlog.has_due(NeedKind::Header, Some(block)))
    else {
        return Ok(BTreeSet::new());
    };
    Ok(db
        .needs_until::<()>(NeedKind::Header, proven, MAX_LOOKUPS_AT_ONCE)
        .await?
        .into_iter()
        .map(|(_, block, _)| block.unsigned_abs())
        .collect())
}

/// Each with its far end, which is a forwarder if it is only one leg. Possible refunds come first.
pub async fn transfers_to_trace(state: &State, db: &mut Reader) -> Result<Vec<(Transfer, Address)>> {
    let mut waiting = Vec::new();
    for kind in [NeedKind::RefundTrace, NeedKind::PaymentTrace]
        .into_iter()
        .filter(|&kind| state.backlog.has_due(kind, state.proven_block()))
    {
        let facts =
            db.needs_until::<()>(kind, state.proven_block().unwrap_or(0), MAX_LOOKUPS_AT_ONCE - waiting.len()).await?;
        waiting.extend(db.facts(&FactSeqs::from_iter(facts.into_iter().map(|(fact, ..)| fact))).await?.transfers);
    }
    let far_end =
        |sent: &Transfer| if state.watches.always.get(&sent.to) == Some(&Scope::All) { sent.from } else { sent.to };
    Ok(waiting.into_iter().map(|(_, sent)| (sent.clone(), far_end(&sent))).collect())
}

/// The addresses and channels whose contracts' events lack history, each with the time from which it must be read.
pub async fn events_to_read(db: &mut Reader) -> Result<BTreeMap<Followed, Timestamp>> {
    let needed = db.needed_subjects(NeedKind::Events, usize::MAX).await?.into_iter();
    Ok(needed.filter_map(|(followed, at)| Some((followed, Timestamp::from_millis(at)?))).collect())
}

pub async fn observation(db: &mut Reader, address: Address) -> Result<Option<Observation>> {
    Ok(db.observations(&[address]).await?.pop().map(|(_, known)| known))
}

/// A wallet that is not followed, or has had no snapshot yet, needs none.
pub fn has_recent_snapshot(known: Option<&Observation>, position: Option<Position>) -> bool {
    let last = known.filter(|known| !known.is_paused).and_then(|known| known.activity.snapshot);
    last.zip(position).is_none_or(|(last, position)| position.proven.time.since(last.at.time) <= RECENT)
}

/// Those of these wallets that a refund or a caller waits for.
async fn awaited(state: &State, db: &mut Reader, addresses: &[Address]) -> Result<HashSet<Address>> {
    let needed = db.earliest_needs(NeedKind::Wallet, addresses).await?.into_iter().map(|(address, _)| address);
    Ok(needed
        .chain(addresses.iter().copied().filter(|address| state.observer.asked_until.contains_key(address)))
        .collect())
}

fn is_behind(known: &Observation) -> bool {
    !known.is_paused && known.history(known.since) != History::Scanned
}

pub async fn is_reading_wallet(state: &State, db: &mut Reader, address: Address) -> Result<bool> {
    let known = observation(db, address).await?;
    Ok(state.observer.asked.contains(&address)
        || known.is_some_and(|known| is_behind(&known) && !known.coverage.is_cut_off))
}

/// Whether any of these is not yet being worked on.
pub async fn lacks_any(state: &State, db: &mut Reader, needs: &[Need]) -> Result<bool> {
    for need in needs {
        let is_lacking = match *need {
            Need::Wallet { address, since } => match observation(db, address).await? {
                Some(known) if known.since <= since => {
                    (known.is_paused || is_behind(&known)) && awaited(state, db, &[address]).await?.is_empty()
                }
                _ => true,
            },
            Need::Snapshot { address, .. } => !state.observer.asked.contains(&address),
            _ => false,
        };
        if is_lacking {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Those that nothing waits for are put off until the books have their history, which also lets them share one scan.
pub async fn wallet_gaps(state: &State, db: &mut Reader) -> Result<Vec<Gap>> {
    let mut behind = db.wallets_behind().await?;
    let awaited = awaited(state, db, &Vec::from_iter(behind.iter().map(|&(address, ..)| address))).await?;
    behind.retain(|(address, ..)| awaited.contains(address) || state.watches.is_done());
    let gap = |(address, coverage, since)| Gap {
        address,
        coverage,
        since: Some(since),
        from_block: None,
        is_awaited: awaited.contains(&address),
    };
    Ok(behind.into_iter().map(gap).collect())
}

/// The destinations of open refunds.
async fn periodically_checked(state: &State, db: &mut Reader) -> Result<Vec<(Address, Observation)>> {
    if !state.backlog.has(NeedKind::PeriodicCheck) {
        return Ok(Vec::new());
    }
    let addresses = db.needed_subjects::<Address>(NeedKind::PeriodicCheck, usize::MAX).await?;
    db.observations(&Vec::from_iter(addresses.into_iter().map(|(address, _)| address))).await
}

/// Whether a refund rests on a wallet whose state no node would show.
pub async fn has_unreadable_wallet(state: &State, db: &mut Reader) -> Result<bool> {
    Ok(periodically_checked(state, db).await?.iter().any(|(_, known)| known.snapshot_failed_at.is_some()))
}

pub fn snapshot_request(state: &State, address: Address, known: &Observation, at: Moment) -> Option<SnapshotRequest> {
    (!known.is_paused).then(|| SnapshotRequest {
        address,
        at,
        earlier: known.activity.snapshot,
        paid_block: known.paid.map(|paid| paid.block),
        wants_balance: known.activity.balance_block().is_none() && state.observer.through == Some(at),
        send: known.activity.send_to_read().map(|send| (send.tx_hash, send.at.block)),
    })
}

/// What is waited for comes first, and then the destinations of open refunds and new payers take turns.
pub async fn snapshots_to_take(state: &State, db: &mut Reader) -> Result<Vec<SnapshotRequest>> {
    let Some(at) = state.observer.through else { return Ok(Vec::new()) };
    let awaited = db
        .needs_until::<Address>(NeedKind::Snapshot, at.block, SNAPSHOTS_IN_A_ROUND)
        .await?
        .into_iter()
        .filter_map(|(.., wallet)| wallet);
    let mut wanted = Vec::from_iter(state.observer.asked.iter().copied().chain(awaited));
    let mut known = HashMap::from_iter(db.observations(&wanted).await?);
    let is_old = |(_, known): &(Address, Observation)| {
        let is_due =
            known.activity.snapshot.is_none_or(|snapshot| at.time.since(snapshot.at.time) >= PERIODIC_CHECK_INTERVAL);
        known.snapshot_failed_at.map_or(is_due, |block| block < at.block)
    };
    let due = Vec::from_iter(periodically_checked(state, db).await?.into_iter().filter(is_old));
    let unseen = db.observed(Observed::Unseen, if state.watches.is_done() { SNAPSHOTS_IN_A_ROUND } else { 0 }).await?;
    let mut others = Vec::from_iter(due.into_iter().enumerate().chain(unseen.into_iter().enumerate()));
    others.sort_by_key(|&(turn, _)| turn);
    wanted.extend(others.iter().map(|(_, (address, _))| address));
    known.extend(others.into_iter().map(|(_, wallet)| wallet));
    let requests =
        wanted.into_iter().filter_map(|address| snapshot_request(state, address, &known.remove(&address)?, at));
    Ok(requests.take(SNAPSHOTS_IN_A_ROUND).collect())
}
