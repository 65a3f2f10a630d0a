//! What became of stranded money: passed on, sent back, or still there.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::reach::{Footprint, Span, Stage, Topic};
use super::working_set::{Kind, Position, Slot, WorkingSet};
use crate::domain::{Address, Amount, Asset, Outcome, Side, Timestamp, Transfer, Wallet};

/// A stale wallet's free transfers of one kind, oldest first.
#[derive(Default)]
struct Outflows {
    positions: VecDeque<Position>,
    total: Amount,
}

#[derive(Default)]
struct StaleWallet {
    to_successor: Outflows,
    to_us: Outflows,
}

impl WorkingSet<'_> {
    pub fn reached_our_stale_wallet(&self, position: Position) -> bool {
        let transfer = self.transfers[position];
        self.parties.is_stale(transfer.to, transfer.timestamp) && self.parties.is_ours(transfer.to)
    }
}

/// A record's slot, and the place of the money among its allocations.
type Owner = Option<(Slot, usize)>;

/// Oldest first.
fn stranded_money(work: &WorkingSet<'_>) -> Vec<(Position, Owner, Amount)> {
    let declared = work.slots(Kind::Refund).map(|slot| (slot, &work.obligations[slot].allocations[..]));
    let undeclared = work.undeclared.iter().map(|(&slot, parts)| (slot, &parts[..]));
    let refunded = declared.chain(undeclared).flat_map(|(slot, parts)| {
        (parts.iter().enumerate().filter(|(_, part)| part.outcome == Some(Outcome::Stranded)))
            .map(move |(index, part)| (part.position, Some((slot, index)), part.amount))
    });
    let free = work.free_positions().map(|position| (position, work.left[position]));
    let undecided = work.ambiguous.keys().map(|&position| (position, work.transfers[position].amount));
    let evidence = work.facts.evidence;
    let unrecorded = free.chain(undecided).filter(|&(position, amount)| {
        let block = work.transfers[position].block_number;
        amount >= work.policy.unmatched_min
            && work.reached_our_stale_wallet(position)
            && evidence.is_final(block)
            && block.is_none_or(|block| Some(block) >= evidence.start_block)
    });
    let mut all = Vec::from_iter(refunded.chain(unrecorded.map(|(position, amount)| (position, None, amount))));
    all.sort_unstable();
    all
}

pub fn follow_stranded_money(work: &mut WorkingSet<'_>) {
    let stranded = stranded_money(work);
    if stranded.is_empty() {
        return;
    }
    let mut wallets = outflows_of_stale_wallets(work);
    for (position, owner, amount) in stranded {
        let transfer = work.transfers[position];
        let StaleWallet { to_successor, to_us } = wallets.entry((transfer.to, transfer.asset)).or_default();
        to_successor.forget_until(work, position);
        to_us.forget_until(work, position);

        let Some((slot, index)) = owner else {
            let rest = to_successor.spend(work, amount);
            let rest = to_us.spend(work, rest);
            work.at_old_wallets.insert(position, rest);
            continue;
        };
        let outcome = match work.obligations[slot].order.side {
            Side::Purchase if to_successor.total + to_us.total >= amount => {
                let rest = to_successor.spend(work, amount);
                to_us.spend(work, rest);
                Outcome::Received
            }
            Side::Sale if to_successor.total >= amount => {
                to_successor.spend(work, amount);
                Outcome::Received
            }
            Side::Sale if to_us.total >= amount => {
                to_us.spend(work, amount);
                Outcome::Returned
            }
            _ => continue,
        };
        let parts = match work.undeclared.get_mut(&slot) {
            Some(parts) => &mut parts[..],
            None => &mut work.obligations[slot].allocations[..],
        };
        parts[index].outcome = Some(outcome);
    }
}

/// All that has reached or left a wallet since it went stale is weighed together.
pub fn reach(work: &WorkingSet<'_>, transfer: &Transfer, footprint: &mut Footprint) {
    let parties = work.parties;
    let is_recovery = parties.is_ours(transfer.to) || parties.lineage(transfer.from).contains(&transfer.to);
    for wallet in [Some(transfer.to), is_recovery.then_some(transfer.from)].into_iter().flatten() {
        let stale_from = parties.wallet(wallet).and_then(Wallet::stale_from).map(|(since, _)| since);
        if let Some(since) = stale_from.filter(|&since| since <= transfer.timestamp) {
            for topic in [Topic::Arrivals(wallet), Topic::Departures(wallet)] {
                footprint.watch(Stage::WeakRules, topic, Span::of(since, Timestamp::MAX));
            }
        }
    }
}

fn outflows_of_stale_wallets(work: &mut WorkingSet<'_>) -> HashMap<(Address, Asset), StaleWallet> {
    let mut wallets: HashMap<_, StaleWallet> = HashMap::default();
    let mut unchecked: HashMap<_, Vec<_>> = HashMap::default();
    for position in work.free_positions() {
        let transfer = work.transfers[position];
        if !work.parties.is_stale(transfer.from, transfer.timestamp)
            || !work.facts.evidence.is_final(transfer.block_number)
        {
            continue;
        }
        let wallet = wallets.entry((transfer.from, transfer.asset)).or_default();
        let outflows = match transfer.to {
            to if work.parties.lineage(transfer.from).contains(&to) => &mut wallet.to_successor,
            to if work.parties.is_ours(to) => &mut wallet.to_us,
            _ => continue,
        };
        // A node may still serve the log of a transfer that a reorg removed.
        if !work.facts.evidence.is_checked(transfer) {
            unchecked.entry(transfer.from).or_default().push(position);
            continue;
        }
        outflows.positions.push_back(position);
        outflows.total += work.left[position];
    }
    work.unchecked_outflows = unchecked;
    wallets
}

impl Outflows {
    fn forget_until(&mut self, work: &WorkingSet<'_>, position: Position) {
        while let Some(earlier) = self.positions.pop_front_if(|outflow| *outflow <= position) {
            self.total.spend(work.left[earlier]);
        }
    }

    /// Uses up to `amount`, so that no unit accounts for two refunds. Returns what it could not cover.
    fn spend(&mut self, work: &mut WorkingSet<'_>, mut amount: Amount) -> Amount {
        while let Some(&position) = self.positions.front().filter(|_| !amount.is_zero()) {
            let part = work.left[position].min(amount);
            work.left[position].spend(part);
            self.total.spend(part);
            amount.spend(part);
            if work.left[position].is_zero() {
                self.positions.pop_front();
            }
        }
        amount
    }
}
