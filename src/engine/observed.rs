//! Which wallets are observed, and when each is judged again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use settlewatch_chain::Watched;
use settlewatch_core::domain::{Address, Scope, Timestamp};
use settlewatch_core::health::{Moment, WalletActivity};
use settlewatch_core::matching::{Coverage, Evidence, Examiner, Need, Observation};

use super::{Change, State};
use crate::store::index::NeedKind;
use crate::store::{Observed, Reader};

/// Wallets that no refund waits for are judged again only on the hour, so that they share reads of history.
const REVIEW_EVERY_MS: i64 = 3_600_000;
/// Past this lag behind the head, what was observed does not speak for the present.
const LONGEST_LAG: Duration = Duration::from_secs(1_200);
pub const SNAPSHOTS_AT_ONCE: usize = 25;
const WALLETS_AT_ONCE: usize = 5_000;
const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Observer {
    /// How far the observed wallets have been followed.
    pub through: Option<Moment>,
    /// Those whose snapshot a caller waits for.
    pub asked: BTreeSet<Address>,
    /// Until when each wallet is followed for a caller's sake.
    pub asked_until: HashMap<Address, Timestamp>,
    /// Whether wallets that nothing waits for are followed too. `None` until the nodes have been surveyed.
    pub follows_every_payer: Option<bool>,
    /// The observer's last step failed.
    pub is_failing: bool,
    /// The wallets whose new transfers are read, once they have been asked for. Each round needs them all.
    followed: Option<Arc<Watched>>,
}

/// A reason to observe a wallet from one time until another.
#[derive(Clone, Copy)]
pub(super) struct Wish {
    pub address: Address,
    pub since: Timestamp,
    pub keep_until: Timestamp,
    /// A payment of an order that it made.
    pub paid: Option<Moment>,
}

impl Observer {
    pub(super) async fn load(db: &mut Reader) -> Result<Self> {
        let (through, follows_every_payer) = (db.setting("observed").await?, db.setting("follows_every_payer").await?);
        Ok(Self { through, follows_every_payer, ..Self::default() })
    }

    pub async fn followed(&mut self, db: &mut Reader) -> Result<Arc<Watched>> {
        if self.followed.is_none() {
            let wallets = db.followed_wallets().await?.into_iter();
            self.followed = Some(Arc::new(wallets.map(|wallet| (wallet, Scope::All)).collect()));
        }
        Ok(self.followed.clone().unwrap_or_default())
    }

    /// Whether no review has let a wallet join or leave since `followed` gave these.
    pub(super) fn still_follows(&self, wallets: &Arc<Watched>) -> bool {
        self.followed.as_ref().is_some_and(|now| Arc::ptr_eq(now, wallets))
    }

    fn follow(&mut self, address: Address, is_followed: bool) {
        if let Some(all) = self.followed.as_mut().filter(|all| all.contains_key(&address) != is_followed) {
            let all = Arc::make_mut(all);
            _ = if is_followed { all.insert(address, Scope::All) } else { all.remove(&address) };
        }
    }
}

pub fn has_wallets(state: &State) -> bool {
    state.backlog.next_wallet_review.is_some()
}

pub fn lag(state: &State) -> Option<Duration> {
    Some(state.position?.proven.time.since(state.observer.through?.time))
}

/// Whether what was observed of wallets is recent enough to speak for the present.
pub fn is_current(state: &State) -> bool {
    state.is_at_head && !state.observer.is_failing && lag(state).is_some_and(|lag| lag <= LONGEST_LAG)
}

/// Whether a refund or a caller waits for the observer, or it has more snapshots to take than one round holds.
pub fn is_awaited(state: &State) -> bool {
    !state.observer.asked.is_empty()
        || (state.backlog.unseen_wallets > SNAPSHOTS_AT_ONCE && state.watches.is_done())
        || state.backlog.has_due(NeedKind::Snapshot, state.proven_block())
}

pub(super) fn is_done(state: &State) -> bool {
    let has_work = is_awaited(state) || state.backlog.unseen_wallets > 0 || state.backlog.has_wallets_behind;
    !has_wallets(state) || !state.policy().wallets.infer || (is_current(state) && !has_work)
}

fn now(state: &State) -> Timestamp {
    state.observer.through.map_or(Timestamp::MIN, |through| through.time)
}

fn observes(state: &State) -> bool {
    state.policy().wallets.infer && state.position.is_some()
}

pub(super) fn is_review_due(state: &State) -> bool {
    observes(state) && state.backlog.next_wallet_review.is_some_and(|at| at <= now(state).millis())
}

pub(super) async fn take_due(change: &mut Change<'_>, most: usize) -> Result<()> {
    if is_review_due(change.state) {
        let by = now(change.state);
        let due = change.db().await?.observed(Observed::DueBy(by), most).await?;
        change.wallets_to_review.extend(due.into_iter().map(|(address, _)| address));
    }
    Ok(())
}

/// Has every wallet judged again that is observed, or that some record needs.
pub(super) async fn review_all(change: &mut Change<'_>) -> Result<()> {
    let db = change.db().await?;
    db.review_every_observation().await?;
    let needed = db.needed_subjects::<Address>(NeedKind::Wallet, usize::MAX).await?;
    change.wallets_to_review.extend(needed.into_iter().map(|(address, _)| address));
    Ok(())
}

pub(super) fn set_through(change: &mut Change<'_>, moment: Moment) {
    change.state.observer.through = Some(moment);
    change.writes().setting("observed", &moment);
}

/// Stores what is now known of these wallets, and has them and the refunds that rest on them judged again.
pub(super) async fn store(change: &mut Change<'_>, changed: &[(Address, Observation)]) -> Result<()> {
    change.meet_needs(NeedKind::Wallet, changed.iter().map(|(address, _)| address), 0..=i64::MAX);
    write_for_review(change, changed).await
}

async fn write_for_review(change: &mut Change<'_>, changed: &[(Address, Observation)]) -> Result<()> {
    let rows = Vec::from_iter(changed.iter().map(|(address, known)| (*address, known, Some(Timestamp::MIN))));
    change.wallets_to_review.extend(changed.iter().map(|(address, _)| address));
    change.db().await?.write_observations(&rows).await
}

/// Observes each wallet as it is wished, or for longer if that is asked already.
pub(super) async fn observe(change: &mut Change<'_>, wishes: Vec<Wish>) -> Result<()> {
    let Some(position) = change.state.position.filter(|_| observes(change.state) && !wishes.is_empty()) else {
        return Ok(());
    };
    if !has_wallets(change.state) {
        set_through(change, position.proven.moment());
        change.state.backlog.next_wallet_review = Some(i64::MAX);
    }
    let coverage = Coverage::starting_after(change.state.observer.through.unwrap_or(position.proven.moment()));
    let addresses = Vec::from_iter(BTreeSet::from_iter(wishes.iter().map(|wish| wish.address)));
    let mut known = BTreeMap::from_iter(change.db().await?.observations(&addresses).await?);
    // For how long a wallet is observed bears on no verdict.
    change.meet_needs(NeedKind::Wallet, addresses.iter().filter(|address| !known.contains_key(address)), 0..=i64::MAX);
    let mut changed = HashSet::default();
    for Wish { address, since, keep_until, paid } in wishes {
        // In whole days, so that a busy payer's row is not written at every payment.
        let keep_until = keep_until.start_of_utc_day() + Duration::from_secs(86_400);
        let known = known.entry(address).or_insert_with(|| {
            changed.insert(address);
            let activity = WalletActivity::default();
            Observation { coverage, since, keep_until, paid, snapshot_failed_at: None, is_paused: false, activity }
        });
        let first_paid = [known.paid, paid].into_iter().flatten().min_by_key(|paid| paid.block);
        let wanted = (known.since.min(since), known.keep_until.max(keep_until), first_paid);
        changed.extend((wanted != (known.since, known.keep_until, known.paid)).then_some(address));
        (known.since, known.keep_until, known.paid) = wanted;
    }
    write_for_review(change, &Vec::from_iter(known.into_iter().filter(|(address, _)| changed.contains(address)))).await
}

/// Refunds that would have gone to the first wallet of a pair may now go to the second.
pub(super) async fn observe_in_place(change: &mut Change<'_>, pairs: &[(Address, Address)]) -> Result<()> {
    let wallets = Vec::from_iter(pairs.iter().map(|&(wallet, _)| wallet));
    let known = change.db().await?.observations(&wallets).await?.into_iter();
    let span = |known: Observation| (known.paid.map_or(known.since, |paid| paid.time), known.keep_until - SECOND);
    let mut spans = HashMap::from_iter(known.map(|(address, known)| (address, span(known))));
    let wish = |&(wallet, address): &(Address, Address)| {
        let (since, keep_until) = *spans.get(&wallet)?;
        spans.entry(address).or_insert((since, keep_until));
        Some(Wish { address, since, keep_until, paid: None })
    };
    observe(change, pairs.iter().filter_map(wish).collect()).await
}

/// Loads these wallets' activity, and that of whoever may be their heirs. Returns the addresses whose roles bear on them.
pub async fn load(db: &mut Reader, evidence: &mut Evidence, addresses: &[Address]) -> Result<Vec<Address>> {
    let found = db.observations(addresses).await?;
    Ok([add_with_heirs(db, evidence, found).await?, addresses.to_vec()].concat())
}

/// Returns the addresses that they have dealt with.
async fn add_with_heirs(
    db: &mut Reader,
    evidence: &mut Evidence,
    found: Vec<(Address, Observation)>,
) -> Result<Vec<Address>> {
    let paid = BTreeSet::from_iter(found.iter().flat_map(|(_, known)| known.activity.paid_addresses()));
    let senders = Vec::from_iter(found.iter().flat_map(|(_, known)| known.activity.receipts()).map(|flow| flow.other));
    evidence.wallets.extend(found);
    let heirs = Vec::from_iter(paid.iter().copied().filter(|heir| !evidence.wallets.contains_key(heir)));
    evidence.wallets.extend(db.observations(&heirs).await?);
    Ok(paid.into_iter().chain(senders).collect())
}

pub(super) async fn review(change: &mut Change<'_>) -> Result<()> {
    loop {
        let mut addresses = std::mem::take(&mut change.wallets_to_review);
        if addresses.is_empty() || !observes(change.state) {
            return Ok(());
        }
        addresses.sort_unstable();
        addresses.dedup();
        for some in addresses.chunks(WALLETS_AT_ONCE) {
            review_wallets(change, some).await?;
        }
    }
}

async fn review_wallets(change: &mut Change<'_>, addresses: &[Address]) -> Result<()> {
    let needed = change.db().await?.earliest_needs(NeedKind::Wallet, addresses).await?;
    let needed =
        HashMap::from_iter(needed.into_iter().filter_map(|(address, at)| Some((address, Timestamp::from_millis(at)?))));
    let wishes =
        needed.iter().map(|(&address, &since)| Wish { address, since, keep_until: Timestamp::MIN, paid: None });
    observe(change, wishes.collect()).await?;
    let (mut evidence, now) = (change.state.evidence(), now(change.state));
    // Only payers are judged here. The others may be successors, each of which would load its whole line.
    let db = change.db().await?;
    let (payers, others): (Vec<_>, Vec<_>) =
        db.observations(addresses).await?.into_iter().partition(|(_, known)| known.paid.is_some());
    evidence.wallets.extend(others);
    let mut bearing = Vec::from_iter(payers.iter().map(|&(address, _)| address));
    bearing.extend(add_with_heirs(db, &mut evidence, payers).await?);
    change.parties(bearing).await?;

    let (mut kept, mut dropped, mut paused, mut heirs) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for &address in addresses {
        let observer = &mut change.state.observer;
        let asked_until = observer.asked_until.remove(&address).filter(|&until| until > now);
        observer.asked_until.extend(asked_until.map(|until| (address, until)));
        let Some(known) = evidence.wallets.get_mut(&address) else {
            observer.asked.remove(&address);
            continue;
        };
        if known.keep_until <= now && !needed.contains_key(&address) {
            observer.asked.remove(&address);
            observer.follow(address, false);
            dropped.push(address);
            continue;
        }
        if pause_or_resume(observer, address, known, asked_until.is_some() || needed.contains_key(&address)) {
            paused.push(address);
        }
        observer.follow(address, known.is_followed());
        let (keep_until, paid) = (known.keep_until, known.paid);
        let mut review_at = [Some(keep_until).filter(|&until| until > now), asked_until]
            .into_iter()
            .flatten()
            .min()
            .unwrap_or(Timestamp::MAX);
        let examiner = Examiner::new(change.known_parties(), &evidence, change.state.policy());
        for need in paid.into_iter().flat_map(|paid| examiner.now(address, paid.time, now).needs) {
            match need {
                Need::Wallet { address, since } => {
                    heirs.push(Wish { address, since, keep_until: keep_until - SECOND, paid: None })
                }
                Need::Observed(time) => review_at = review_at.min(next_hour(time.max(now))),
                _ => {}
            }
        }
        kept.push((address, review_at));
    }
    let rows = Vec::from_iter(
        kept.into_iter().map(|(address, review_at)| (address, &evidence.wallets[&address], Some(review_at))),
    );
    let db = change.db().await?;
    db.write_observations(&rows).await?;
    db.delete_observations(&dropped).await?;
    change.meet_needs(NeedKind::Wallet, paused, 0..=i64::MAX);
    let is_news = |wish: &Wish| {
        evidence
            .wallets
            .get(&wish.address)
            .is_none_or(|known| known.since > wish.since || known.keep_until <= wish.keep_until)
    };
    heirs.retain(is_news);
    observe(change, heirs).await
}

fn next_hour(time: Timestamp) -> Timestamp {
    Timestamp::from_millis((time.millis() / REVIEW_EVERY_MS + 1) * REVIEW_EVERY_MS).unwrap_or(Timestamp::MAX)
}

/// A paused wallet's transfers are forgotten, since activity may have no gap. They are read again when it resumes.
/// Returns whether it did either.
fn pause_or_resume(observer: &mut Observer, address: Address, known: &mut Observation, is_awaited: bool) -> bool {
    let is_spared = observer.follows_every_payer.map_or(known.is_paused, |follows_all| !follows_all);
    let should_pause = is_spared && !is_awaited && !known.activity.is_hot_wallet();
    let Some(through) = observer.through.filter(|_| should_pause != known.is_paused) else { return false };
    (known.is_paused, known.coverage, known.snapshot_failed_at) =
        (should_pause, Coverage::starting_after(through), None);
    known.activity.forget_flows();
    if should_pause {
        observer.asked.remove(&address);
    }
    true
}
