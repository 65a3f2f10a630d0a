//! What the observer has read of wallets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use settlewatch_chain::{Sighting, Watched};
use settlewatch_core::domain::{Address, Asset, Direction, History, Timestamp, Transfer};
use settlewatch_core::health::{Flow, Moment};
use settlewatch_core::matching::{Coverage, Need};

use super::chain::Backfilled;
use crate::engine::observed::{self, Wish};
use crate::engine::{Change, Command};
use crate::store::Observed;
use crate::store::index::NeedKind;

/// A wallet that a caller has asked about is followed for this long.
const FOLLOWED_FOR_A_CALLER: Duration = Duration::from_secs(3_600);
const WALLETS_AT_ONCE: usize = 5_000;

fn flows_by_wallet(transfers: &[Transfer], read: &Watched) -> BTreeMap<Address, Vec<Flow>> {
    let mut flows: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for transfer in transfers.iter().filter(|transfer| transfer.asset == Asset::Usdc) {
        let &Transfer { tx_hash, from, to, amount, .. } = transfer;
        let at = Moment { block: transfer.block_number.unwrap_or(0), time: transfer.timestamp };
        for (wallet, direction, other) in [(from, Direction::Out, to), (to, Direction::In, from)] {
            if read.contains_key(&wallet) {
                let is_authorized = direction == Direction::Out && transfer.nonce.is_some();
                flows.entry(wallet).or_default().push(Flow { tx_hash, at, direction, other, amount, is_authorized });
            }
        }
    }
    flows
}

/// The transfers of the wallets in `read`, from just after `after` up to `through`. Any from before that were read a
/// second time, and one of them that came late is put in its place.
pub struct ApplyActivity {
    pub read: Arc<Watched>,
    pub after: Moment,
    pub through: Moment,
    pub transfers: Vec<Transfer>,
}

impl Command for ApplyActivity {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let &Self { ref read, after, through, .. } = self;
        if change.state.observer.through != Some(after) {
            return Ok(());
        }
        let mut all_flows = flows_by_wallet(&self.transfers, read);
        let mut changed = change.db().await?.observations(&Vec::from_iter(all_flows.keys().copied())).await?;
        changed.retain_mut(|(address, known)| {
            let mut flows = all_flows.remove(address).filter(|_| !known.is_paused).unwrap_or_default();
            flows.retain(|flow| flow.at.block <= through.block);
            let is_late = |flow: &&Flow| {
                (known.coverage.after_block + 1..=after.block).contains(&flow.at.block) && known.activity.lacks(flow)
            };
            let kept_through =
                flows.iter().find(is_late).map_or(after, |late| Moment { block: late.at.block - 1, ..late.at });
            if kept_through != after {
                known.activity.undo_to(kept_through);
            }
            flows.retain(|flow| flow.at.block > kept_through.block);
            let has_news = !flows.is_empty();
            known.activity.add_later(flows);
            has_news
        });
        // Those that joined during the reading start at its end.
        let joined = match change.state.observer.still_follows(read) && change.wallets_to_review.is_empty() {
            true => Vec::new(),
            false => change.db().await?.observed(Observed::FollowedFrom(after.block), usize::MAX).await?,
        };
        for (address, mut known) in joined.into_iter().filter(|(address, _)| !read.contains_key(address)) {
            known.coverage = Coverage::starting_after(through);
            changed.push((address, known));
        }
        observed::set_through(change, through);
        change.meet_needs(NeedKind::Snapshot, [""], (after.block + 1).cast_signed()..=through.block.cast_signed());
        observed::store(change, &changed).await
    }
}

/// One step back through the history of observed wallets, with the time of its newest block.
pub struct ApplyEarlierActivity(pub Backfilled, pub Timestamp);

impl Command for ApplyEarlierActivity {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let Backfilled { watched, after, last, found } = &self.0;
        let mut flows = flows_by_wallet(&found.transfers, watched);
        for addresses in Vec::from_iter(watched.keys().copied()).chunks(WALLETS_AT_ONCE) {
            let (mut active, quiet): (Vec<Address>, Vec<Address>) =
                addresses.iter().partition(|address| flows.contains_key(address));
            let db = change.db().await?;
            active.extend(db.extend_observations(&quiet, after.moment(), *last).await?);
            let mut all = db.observations(&active).await?;
            all.retain(|(_, known)| {
                !known.is_paused && (after.number + 1..=*last).contains(&known.coverage.after_block)
            });
            for (address, known) in &mut all {
                let mut earlier = flows.remove(address).unwrap_or_default();
                earlier.retain(|flow| flow.at.block <= known.coverage.after_block);
                known.activity.add_earlier(earlier);
                known.coverage = Coverage::starting_after(after.moment());
            }
            // Nothing is made of a wallet that is still behind, but by the refunds that have now been read far enough.
            let behind =
                Vec::from_iter(all.extract_if(.., |(_, known)| known.history(known.since) == History::Scanning));
            db.write_observations(&Vec::from_iter(behind.iter().map(|(address, known)| (*address, known, None))))
                .await?;
            let passed = after.time.millis()..=(self.1 + Duration::from_secs(1)).millis();
            change.meet_needs(NeedKind::Wallet, behind.iter().map(|(address, _)| address).chain(&quiet), passed);
            observed::store(change, &all).await?;
        }
        Ok(())
    }
}

/// No node serves wallets' activity in this block or any before it.
pub struct CutActivityOff(pub u64);

impl Command for CutActivityOff {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let mut behind = change.db().await?.observed(Observed::Behind, usize::MAX).await?;
        behind.retain(|(_, known)| known.coverage.after_block <= self.0 && !known.coverage.is_cut_off);
        behind.iter_mut().for_each(|(_, known)| known.coverage.is_cut_off = true);
        observed::store(change, &behind).await
    }
}

/// Each is a wallet, a block, and its state there. `None` says that no node would show that.
pub struct ApplySnapshots(pub Vec<(Address, u64, Option<Sighting>)>);

impl Command for ApplySnapshots {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let addresses = Vec::from_iter(self.0.iter().map(|&(address, ..)| address));
        let mut all = BTreeMap::from_iter(change.db().await?.observations(&addresses).await?);
        for (address, block, sighting) in self.0.iter().cloned() {
            change.state.observer.asked.remove(&address);
            let Some(known) = all.get_mut(&address) else { continue };
            known.snapshot_failed_at = sighting.is_none().then_some(block);
            let Some(Sighting { snapshot, change, balance }) = sighting else { continue };
            balance.inspect(|&balance| known.activity.set_balance(block, balance));
            // A snapshot that a caller asked for may have overtaken this one.
            if known.activity.snapshot.is_none_or(|newer| newer.at.block <= block) {
                let is_news = known.activity.snapshot.is_none_or(|before| before.control != snapshot.control);
                change.filter(|_| is_news).into_iter().for_each(|change| known.activity.add_control_change(change));
                known.activity.snapshot = Some(snapshot);
            }
        }
        observed::store(change, &Vec::from_iter(all)).await
    }
}

/// Starts on what a caller's question lacks.
pub struct Hasten(pub Vec<Need>);

impl Command for Hasten {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let keep_until =
            change.state.position.map_or(Timestamp::MIN, |position| position.proven.time + FOLLOWED_FOR_A_CALLER);
        let mut wishes = Vec::new();
        for need in &self.0 {
            let (Need::Wallet { address, .. } | Need::Snapshot { address, .. }) = *need else { continue };
            change.state.observer.asked_until.insert(address, keep_until);
            change.wallets_to_review.push(address);
            match *need {
                Need::Wallet { since, .. } => wishes.push(Wish { address, since, keep_until, paid: None }),
                _ => _ = change.state.observer.asked.insert(address),
            }
        }
        observed::observe(change, wishes).await
    }
}

/// Says whether wallets that nothing waits for are followed too.
pub struct FollowEveryPayer(pub bool);

impl Command for FollowEveryPayer {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        change.state.observer.follows_every_payer = Some(self.0);
        change.writes().setting("follows_every_payer", &self.0);
        change.db().await?.review_every_observation().await
    }
}

pub struct SetObserverFailing(pub bool);

impl Command for SetObserverFailing {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        change.state.observer.is_failing = self.0;
        Ok(())
    }
}

pub(super) async fn undo_to(change: &mut Change<'_>, fork: Moment) -> Result<()> {
    let mut changed = change.db().await?.observed(Observed::ChangedAfter(fork.block), usize::MAX).await?;
    for (_, known) in &mut changed {
        if known.coverage.after_block > fork.block {
            known.coverage = Coverage::starting_after(fork);
        }
        known.snapshot_failed_at.take_if(|block| *block > fork.block);
        known.activity.undo_to(fork);
    }
    if change.state.observer.through.is_some_and(|through| through.block > fork.block) {
        observed::set_through(change, fork);
        // Silence was measured up to a later time.
        let checked = change.db().await?.needed_subjects::<Address>(NeedKind::PeriodicCheck, usize::MAX).await?;
        change.meet_needs(NeedKind::PeriodicCheck, checked.into_iter().map(|(address, _)| address), 0..=0);
    }
    observed::store(change, &changed).await
}
