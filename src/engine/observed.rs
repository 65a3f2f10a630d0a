//! Which wallets are observed, and what must still be read of each.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;
use settlewatch_chain::{SnapshotRequest, Watched};
use settlewatch_core::domain::{Address, History, OrderBook, Scope, Timestamp};
use settlewatch_core::health::{Moment, WalletActivity};
use settlewatch_core::matching::{Coverage, Examiner, Need, Observation};

use super::{Gap, State};

/// Wallets that no refund waits for are judged again only on the hour, so that they share reads of history.
const REVIEW_EVERY_MS: i64 = 3_600_000;
/// How often a snapshot is taken of an open refund's destination.
const PERIODIC_CHECK_INTERVAL: Duration = Duration::from_secs(300);
/// Past this lag behind the head, what was observed does not speak for the present.
const LONGEST_LAG: Duration = Duration::from_secs(1_200);
/// Past this lag, the wallets are read before a question about one is answered.
const LONGEST_LAG_FOR_A_CALLER: Duration = Duration::from_secs(30);
/// A wallet that a caller has asked about is followed for this long.
const FOLLOWED_FOR_A_CALLER: Duration = Duration::from_secs(3_600);
const SNAPSHOTS_AT_ONCE: usize = 25;

#[derive(Default)]
pub struct Observed {
    /// Not yet read far enough back.
    behind: BTreeSet<Address>,
    unseen: BTreeSet<Address>,
    /// Those that a caller waits for.
    pub asked: BTreeSet<Address>,
    /// Until when each wallet is followed for a caller's sake.
    asked_until: HashMap<Address, Timestamp>,
    /// Whether wallets that nothing waits for are followed too. `None` until the nodes have been surveyed.
    follows_every_payer: Option<bool>,
    timers: BTreeSet<(Timestamp, Address)>,
    timer_of: HashMap<Address, Timestamp>,
    pub review: Vec<Address>,
    /// The observer's last step failed.
    pub is_failing: bool,
}

fn next_hour(time: Timestamp) -> Timestamp {
    Timestamp::from_millis((time.millis() / REVIEW_EVERY_MS + 1) * REVIEW_EVERY_MS).unwrap_or(Timestamp::MAX)
}

impl State {
    pub fn examiner(&self) -> Examiner<'_> {
        Examiner::new(&self.parties, &self.evidence, &self.policy)
    }

    pub fn observations(&self) -> &BTreeMap<Address, Observation> {
        &self.evidence.wallets
    }

    pub fn observed_through(&self) -> Option<Moment> {
        self.evidence.observed
    }

    /// Whether what was observed of wallets is recent enough to speak for the present.
    pub fn is_observation_current(&self) -> bool {
        self.is_at_head && !self.observed.is_failing && self.observer_lag().is_some_and(|lag| lag <= LONGEST_LAG)
    }

    fn observer_lag(&self) -> Option<Duration> {
        Some(self.position?.proven.time.since(self.evidence.observed?.time))
    }

    /// Observes a wallet from `since` until `keep_until`, or for longer if that is asked already.
    pub(super) fn observe(&mut self, address: Address, since: Timestamp, keep_until: Timestamp, paid: Option<Moment>) {
        let Some(position) = self.position.filter(|_| self.examiner().infers()) else { return };
        if self.evidence.wallets.is_empty() {
            self.set_observed(position.proven.moment());
        }
        let start = self.evidence.observed.unwrap_or(position.proven.moment());
        // In whole days, so that a busy payer's row is not written at every payment.
        let keep_until = keep_until.start_of_utc_day() + Duration::from_secs(86_400);
        let mut is_changed = false;
        let observation = self.evidence.wallets.entry(address).or_insert_with(|| {
            is_changed = true;
            Observation {
                coverage: starting_at(start),
                since,
                keep_until,
                paid,
                snapshot_failed_at: None,
                is_paused: false,
                activity: WalletActivity::default(),
            }
        });
        let first_paid = [observation.paid, paid].into_iter().flatten().min_by_key(|paid| paid.block);
        let wanted = (observation.since.min(since), observation.keep_until.max(keep_until), first_paid);
        if is_changed || wanted != (observation.since, observation.keep_until, observation.paid) {
            (observation.since, observation.keep_until, observation.paid) = wanted;
            self.observation_changed(address);
        }
    }

    pub(super) fn observe_payers(&mut self, book: &OrderBook, refund_to: Option<Address>) {
        let now = self.position.map_or(Timestamp::MAX, |position| position.proven.time);
        for payment in &book.matches {
            let keep_until = payment.timestamp + self.policy.wallets.watch_for;
            let transfer = self.stock.transfers.get(payment.transfer_id);
            let block = transfer.and_then(|transfer| transfer.block_number);
            if let Some(block) = block.filter(|_| keep_until > now && !self.policy.wallets.watch_for.is_zero()) {
                let escrowed = transfer.and_then(|transfer| transfer.escrow.as_ref());
                let payer = escrowed.map_or(payment.from, |leg| leg.terms.payer);
                if !payer.is_burn() {
                    self.observe(payer, payment.timestamp, keep_until, Some(Moment { block, time: payment.timestamp }));
                }
                refund_to.inspect(|&agreed| self.observe(agreed, payment.timestamp, keep_until, None));
            }
        }
    }

    /// Refunds that would have gone to the wallet may now go to this address.
    pub(super) fn observe_in_place_of(&mut self, wallet: Address, address: Address) {
        if let Some(&Observation { since, keep_until, paid, .. }) = self.evidence.wallets.get(&wallet) {
            self.observe(address, paid.map_or(since, |paid| paid.time), keep_until - Duration::from_secs(1), None);
        }
    }

    pub(super) fn set_observed(&mut self, moment: Moment) {
        self.evidence.observed = Some(moment);
        self.writes.observed(&moment);
    }

    pub(super) fn observation_changed(&mut self, address: Address) {
        self.writes.observation(address, self.evidence.wallets.get(&address));
        self.dirty.extend(self.agenda.needing_wallet(address).map(|(_, fact)| fact));
        self.observed.review.push(address);
    }

    pub(super) fn review_observed(&mut self) {
        if !self.examiner().infers() || self.position.is_none() {
            return self.agenda.changed_wallets.clear();
        }
        let now = self.evidence.observed.map_or(Timestamp::MIN, |observed| observed.time);
        let due = self.observed.timers.iter().take_while(|(time, _)| *time <= now).map(|(_, address)| *address);
        let mut addresses: Vec<Address> = due.chain(self.agenda.changed_wallets.drain(..)).collect();
        loop {
            addresses.append(&mut self.observed.review);
            if addresses.is_empty() {
                return;
            }
            addresses.sort_unstable();
            addresses.dedup();
            addresses.drain(..).for_each(|address| self.review_wallet(address, now));
        }
    }

    fn review_wallet(&mut self, address: Address, now: Timestamp) {
        let needed_since = self.agenda.needing_wallet(address).next().map(|(since, _)| since);
        needed_since.inspect(|&since| self.observe(address, since, Timestamp::MIN, None));
        if let Some(time) = self.observed.timer_of.remove(&address) {
            self.observed.timers.remove(&(time, address));
        }
        self.observed.behind.remove(&address);
        self.observed.unseen.remove(&address);
        let asked_until = self.observed.asked_until.get(&address).copied().filter(|&until| until > now);
        if asked_until.is_none() {
            self.observed.asked_until.remove(&address);
        }
        self.pause_or_resume(address);
        let Some(observation) = self.evidence.wallets.get(&address) else {
            self.observed.asked.remove(&address);
            return;
        };
        let (keep_until, paid) = (observation.keep_until, observation.paid);
        if keep_until <= now && needed_since.is_none() {
            self.evidence.wallets.remove(&address);
            return self.observation_changed(address);
        }
        if !observation.is_paused && observation.history(observation.since) != History::Scanned {
            self.observed.behind.insert(address);
        }
        if !observation.is_paused && !observation.has_tried_snapshot_from(0) {
            self.observed.unseen.insert(address);
        }
        let mut wake_at = if keep_until > now { keep_until } else { Timestamp::MAX };
        wake_at = wake_at.min(asked_until.unwrap_or(Timestamp::MAX));
        let needs = paid.map(|paid| self.examiner().now(address, paid.time, now).needs);
        for need in needs.into_iter().flatten() {
            match need {
                Need::Wallet { address, since } => {
                    self.observe(address, since, keep_until - Duration::from_secs(1), None)
                }
                Need::Observed(time) => wake_at = wake_at.min(next_hour(time)),
                _ => {}
            }
        }
        self.observed.timers.insert((wake_at, address));
        self.observed.timer_of.insert(address, wake_at);
    }

    fn is_wallet_awaited(&self, address: Address) -> bool {
        self.observed.asked_until.contains_key(&address) || self.agenda.needing_wallet(address).next().is_some()
    }

    /// A paused wallet's transfers are forgotten, since activity may have no gap. They are read again when it resumes.
    fn pause_or_resume(&mut self, address: Address) {
        let (is_awaited, observed) = (self.is_wallet_awaited(address), self.evidence.observed);
        let Some((known, observed)) = self.evidence.wallets.get_mut(&address).zip(observed) else { return };
        let is_spared = self.observed.follows_every_payer.map_or(known.is_paused, |follows_all| !follows_all);
        let should_pause = is_spared && !is_awaited && !known.activity.is_hot_wallet();
        if should_pause != known.is_paused {
            (known.is_paused, known.coverage, known.snapshot_failed_at) = (should_pause, starting_at(observed), None);
            known.activity.forget_flows();
            self.observed.asked.retain(|asked| !should_pause || *asked != address);
            self.observation_changed(address);
        }
    }

    pub fn follows_every_payer(&self) -> Option<bool> {
        self.observed.follows_every_payer
    }

    pub fn follow_every_payer(&mut self, follows_all: bool) {
        self.observed.follows_every_payer = Some(follows_all);
        self.observed.review.extend(self.evidence.wallets.keys());
    }

    /// Whether an answer about the wallet should wait for a reading, since it is paused or was last read a while ago.
    pub fn is_wallet_outdated(&self, address: Address) -> bool {
        let is_paused = self.evidence.wallets.get(&address).map(|known| known.is_paused);
        is_paused.is_some_and(|is_paused| is_paused || self.observer_lag() > Some(LONGEST_LAG_FOR_A_CALLER))
    }

    pub fn is_reading_wallet(&self, address: Address) -> bool {
        let is_cut_off = self.evidence.wallets.get(&address).is_some_and(|known| known.coverage.is_cut_off);
        self.observed.asked.contains(&address) || (self.observed.behind.contains(&address) && !is_cut_off)
    }

    /// Whether any of these is not yet being worked on.
    pub fn lacks_any(&self, needs: &[Need]) -> bool {
        needs.iter().any(|need| match need {
            Need::Wallet { address, since } => {
                let is_put_off = |known: &Observation| known.is_paused || self.observed.behind.contains(address);
                let lacks = |known| is_put_off(known) && !self.is_wallet_awaited(*address);
                self.evidence.wallets.get(address).is_none_or(|known| known.since > *since || lacks(known))
            }
            Need::Snapshot { address, .. } => !self.observed.asked.contains(address),
            _ => false,
        })
    }

    /// Starts on what a caller's question lacks.
    pub fn hasten(&mut self, needs: &[Need]) {
        let keep_until = self.position.map_or(Timestamp::MIN, |position| position.proven.time + FOLLOWED_FOR_A_CALLER);
        for need in needs {
            let (Need::Wallet { address, .. } | Need::Snapshot { address, .. }) = *need else { continue };
            self.observed.asked_until.insert(address, keep_until);
            self.observed.review.push(address);
            match *need {
                Need::Wallet { since, .. } => self.observe(address, since, keep_until, None),
                _ => _ = self.observed.asked.insert(address),
            }
        }
    }

    /// Those that nothing waits for are put off until the books have their history, which also lets them share one scan.
    pub fn wallet_gaps(&self) -> Vec<Gap> {
        let behind = self.observed.behind.iter().filter_map(|address| self.evidence.wallets.get_key_value(address));
        behind
            .map(|(&address, known)| Gap {
                address,
                coverage: known.coverage,
                since: Some(known.since),
                from_block: None,
                is_awaited: self.is_wallet_awaited(address),
            })
            .filter(|gap| gap.is_awaited || self.watches.is_done())
            .collect()
    }

    /// A hot wallet's verdict is final, and its transfers are many.
    pub fn wallets_to_follow(&self) -> Watched {
        let followed =
            self.evidence.wallets.iter().filter(|(_, known)| !known.is_paused && !known.activity.is_hot_wallet());
        followed.map(|(address, _)| (*address, Scope::All)).collect()
    }

    /// Whether a refund or a caller waits for the observer, or it has more snapshots to take than one round holds.
    pub fn is_observer_awaited(&self) -> bool {
        let proven = self.position.map(|position| position.proven.number);
        !self.observed.asked.is_empty()
            || (self.observed.unseen.len() > SNAPSHOTS_AT_ONCE && self.watches.is_done())
            || self.agenda.snapshots.iter().any(|(_, block, _)| Some(*block) <= proven)
    }

    /// Whether a refund rests on a wallet whose state no node would show.
    pub fn has_unreadable_wallet(&self) -> bool {
        let mut watched =
            self.agenda.periodic_checks.iter().filter_map(|(address, _)| self.evidence.wallets.get(address));
        watched.any(|known| known.snapshot_failed_at.is_some())
    }

    pub fn has_unseen_wallets(&self) -> bool {
        !self.observed.unseen.is_empty() && self.watches.is_done()
    }

    pub(super) fn is_observer_done(&self) -> bool {
        let is_reading = |address| self.evidence.wallets.get(address).is_some_and(|known| !known.coverage.is_cut_off);
        let is_idle = self.evidence.wallets.is_empty() || !self.examiner().infers();
        let has_work = self.is_observer_awaited()
            || !self.observed.unseen.is_empty()
            || self.observed.behind.iter().any(is_reading);
        is_idle || (self.is_observation_current() && !has_work)
    }

    pub fn snapshot_request(&self, address: Address, at: Moment) -> Option<SnapshotRequest> {
        let known = self.evidence.wallets.get(&address).filter(|known| !known.is_paused)?;
        let wants_balance = known.activity.balance_block().is_none() && self.evidence.observed == Some(at);
        Some(SnapshotRequest {
            address,
            at,
            earlier: known.activity.snapshot,
            paid_block: known.paid.map(|paid| paid.block),
            wants_balance,
            send: known.activity.send_to_read().map(|send| (send.tx_hash, send.at.block)),
        })
    }

    /// What is waited for comes first, then the destinations of open refunds, then new payers.
    pub fn snapshots_to_take(&self) -> Vec<SnapshotRequest> {
        let Some(at) = self.evidence.observed else { return Vec::new() };
        let awaited =
            self.agenda.snapshots.iter().filter(|(_, block, _)| *block <= at.block).map(|(address, ..)| *address);
        let is_old = |address: &Address| {
            let known = self.evidence.wallets.get(address);
            known.is_some_and(|known| {
                let is_due = known
                    .activity
                    .snapshot
                    .is_none_or(|snapshot| at.time.since(snapshot.at.time) >= PERIODIC_CHECK_INTERVAL);
                known.snapshot_failed_at.map_or(is_due, |block| block < at.block)
            })
        };
        let periodic_checks =
            self.agenda.periodic_checks.iter().map(|(address, _)| *address).filter(is_old).take(SNAPSHOTS_AT_ONCE / 2);
        let all = self
            .observed
            .asked
            .iter()
            .copied()
            .chain(awaited)
            .chain(periodic_checks)
            .chain(self.observed.unseen.iter().copied().filter(|_| self.watches.is_done()));
        let mut taken = BTreeSet::new();
        all.filter(|&address| taken.insert(address))
            .filter_map(|address| self.snapshot_request(address, at))
            .take(SNAPSHOTS_AT_ONCE)
            .collect()
    }
}

pub(super) fn starting_at(after: Moment) -> Coverage {
    Coverage { scope: Scope::All, after_block: after.block, after_time: after.time, is_cut_off: false }
}
