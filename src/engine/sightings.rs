//! Changes that come from observing wallets.

use std::collections::BTreeMap;

use settlewatch_chain::{Sighting, Watched};
use settlewatch_core::domain::{Address, Asset, Direction, Transfer};
use settlewatch_core::health::{Flow, Moment};

use super::observed::starting_at;
use super::{Backfilled, State};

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

impl State {
    /// Takes in the transfers of the wallets in `read`, from just after `after` up to `through`. Any from before
    /// that were read a second time, and one of them that came late is put in its place.
    pub fn apply_activity(&mut self, read: &Watched, after: Moment, through: Moment, transfers: &[Transfer]) {
        if self.evidence.observed != Some(after) {
            return;
        }
        let mut changed = Vec::new();
        for (address, mut flows) in flows_by_wallet(transfers, read) {
            flows.retain(|flow| flow.at.block <= through.block);
            let Some(known) = self.evidence.wallets.get_mut(&address).filter(|known| !known.is_paused) else {
                continue;
            };
            let is_late = |flow: &&Flow| {
                (known.coverage.after_block + 1..=after.block).contains(&flow.at.block) && known.activity.lacks(flow)
            };
            let kept_through =
                flows.iter().find(is_late).map_or(after, |late| Moment { block: late.at.block - 1, ..late.at });
            if kept_through != after {
                known.activity.undo_to(kept_through);
            }
            flows.retain(|flow| flow.at.block > kept_through.block);
            if !flows.is_empty() {
                known.activity.add_later(flows);
                changed.push(address);
            }
        }
        // Those that joined during the reading start at its end.
        for (address, known) in &mut self.evidence.wallets {
            if !read.contains_key(address) && !known.is_paused && !known.activity.is_hot_wallet() {
                known.coverage = starting_at(through);
                changed.push(*address);
            }
        }
        self.set_observed(through);
        changed.into_iter().for_each(|address| self.observation_changed(address));
        self.dirty.extend(self.agenda.due_by_observation(through.time));
        let reached =
            self.agenda.snapshots.iter().filter(|(_, block, _)| (after.block + 1..=through.block).contains(block));
        self.dirty.extend(reached.map(|(.., fact)| *fact));
    }

    pub fn apply_earlier_activity(&mut self, Backfilled { watched, after, last, found }: Backfilled) {
        let mut flows = flows_by_wallet(&found.transfers, &watched);
        for address in watched.into_keys() {
            let Some(known) = self.evidence.wallets.get_mut(&address).filter(|known| !known.is_paused) else {
                continue;
            };
            let read_after = known.coverage.after_block;
            if (after.number + 1..=last).contains(&read_after) {
                let mut earlier = flows.remove(&address).unwrap_or_default();
                earlier.retain(|flow| flow.at.block <= read_after);
                known.activity.add_earlier(earlier);
                known.coverage = starting_at(after.moment());
                self.observation_changed(address);
            }
        }
    }

    /// No node serves this block or any before it.
    pub fn cut_activity_off_at(&mut self, block: u64) {
        for gap in self.wallet_gaps().into_iter().filter(|gap| gap.coverage.after_block <= block) {
            self.evidence.wallets.entry(gap.address).and_modify(|known| known.coverage.is_cut_off = true);
            self.observation_changed(gap.address);
        }
    }

    /// `None` says that no node would show the wallet's state at this block.
    pub fn apply_snapshot(&mut self, address: Address, block: u64, sighting: Option<Sighting>) {
        self.observed.asked.remove(&address);
        let Some(known) = self.evidence.wallets.get_mut(&address) else { return };
        known.snapshot_failed_at = sighting.is_none().then_some(block);
        if let Some(Sighting { snapshot, change, balance }) = sighting {
            balance.inspect(|&balance| known.activity.set_balance(block, balance));
            // A snapshot that a caller asked for may have overtaken this one.
            if known.activity.snapshot.is_none_or(|newer| newer.at.block <= block) {
                let is_news = known.activity.snapshot.is_none_or(|before| before.control != snapshot.control);
                change.filter(|_| is_news).into_iter().for_each(|change| known.activity.add_control_change(change));
                known.activity.snapshot = Some(snapshot);
            }
        }
        self.observation_changed(address);
    }

    pub fn set_observer_failing(&mut self, is_failing: bool) {
        self.observed.is_failing = is_failing;
    }

    pub(super) fn undo_activity_to(&mut self, fork: Moment) {
        let mut changed = Vec::new();
        for (address, known) in &mut self.evidence.wallets {
            let is_later = known.coverage.after_block > fork.block;
            if is_later {
                known.coverage = starting_at(fork);
            }
            let had_failed = known.snapshot_failed_at.take_if(|block| *block > fork.block).is_some();
            changed.extend((known.activity.undo_to(fork) || is_later || had_failed).then_some(*address));
        }
        if self.evidence.observed.is_some_and(|observed| observed.block > fork.block) {
            self.set_observed(fork);
            // Silence was measured up to a later time.
            self.dirty.extend(self.agenda.periodic_checks.iter().map(|(_, fact)| *fact));
        }
        changed.into_iter().for_each(|address| self.observation_changed(address));
    }
}
