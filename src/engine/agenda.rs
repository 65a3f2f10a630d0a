//! What the latest findings wait for: a time on the chain clock, or something to be read from the chain.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{Address, Hash, Timestamp, TransferId};
use settlewatch_core::matching::{Need, ProofRequest};

use super::links::Fact;

#[derive(Default)]
pub struct Agenda {
    entries: HashMap<Fact, (Vec<Need>, Option<Timestamp>)>,
    timers: BTreeSet<(Timestamp, Fact)>,
    history: BTreeSet<(Address, Timestamp, Fact)>,
    all_senders: BTreeSet<(Timestamp, Fact)>,
    pub receipts: BTreeSet<(Hash, Fact)>,
    pub headers: BTreeSet<(u64, Fact)>,
    /// Possible refunds come first.
    pub traces: BTreeSet<(Reverse<bool>, TransferId, Fact)>,
    /// Each with the number of watches that had been added when it was first asked for.
    pub proofs: BTreeMap<Fact, (ProofRequest, u64)>,
    /// Addresses whose needs have changed.
    pub changed: Vec<Address>,
    wallets: BTreeSet<(Address, Timestamp, Fact)>,
    pub snapshots: BTreeSet<(Address, u64, Fact)>,
    pub periodic_checks: BTreeSet<(Address, Fact)>,
    observed_timers: BTreeSet<(Timestamp, Fact)>,
    /// Wallets whose needs have changed.
    pub changed_wallets: Vec<Address>,
    /// Facts whose entries have changed since the last commit.
    pub retimed: HashSet<Fact>,
}

fn toggle<T: Ord>(set: &mut BTreeSet<T>, item: T, is_in: bool) {
    _ = if is_in { set.insert(item) } else { set.remove(&item) };
}

fn due(timers: &BTreeSet<(Timestamp, Fact)>, by: Timestamp) -> impl Iterator<Item = Fact> {
    timers.iter().take_while(move |(time, _)| *time <= by).map(|(_, fact)| *fact)
}

fn needing(
    needs: &BTreeSet<(Address, Timestamp, Fact)>,
    address: Address,
    earliest: Timestamp,
) -> impl Iterator<Item = (Timestamp, Fact)> {
    (needs.range((address, earliest, Fact::Order(0))..))
        .take_while(move |(other, ..)| *other == address)
        .map(|&(_, since, fact)| (since, fact))
}

impl Agenda {
    pub fn set(&mut self, fact: Fact, needs: Vec<Need>, wake_at: Option<Timestamp>, watches_added: u64) {
        let entry = (needs, wake_at);
        if self.entries.get(&fact).map_or(entry == (Vec::new(), None), |old| *old == entry) {
            return;
        }
        self.retimed.insert(fact);
        let first_asked = self.proofs.remove(&fact).map_or(watches_added, |(_, first_asked)| first_asked);
        if let Some(old) = self.entries.remove(&fact) {
            self.index(fact, &old, None);
        }
        self.index(fact, &entry, Some(first_asked));
        if entry != (Vec::new(), None) {
            self.entries.insert(fact, entry);
        }
    }

    /// Adds an entry to the indexes, or with no `watches_added`, takes it out.
    fn index(&mut self, fact: Fact, (needs, wake_at): &(Vec<Need>, Option<Timestamp>), watches_added: Option<u64>) {
        let is_in = watches_added.is_some();
        if let Some(time) = wake_at {
            toggle(&mut self.timers, (*time, fact), is_in);
        }
        for need in needs {
            match *need {
                Need::History { address, since } => {
                    toggle(&mut self.history, (address, since, fact), is_in);
                    self.changed.push(address);
                }
                Need::AllSenders { since } => toggle(&mut self.all_senders, (since, fact), is_in),
                Need::Wallet { address, since } => {
                    toggle(&mut self.wallets, (address, since, fact), is_in);
                    self.changed_wallets.push(address);
                }
                Need::Snapshot { address, block } => toggle(&mut self.snapshots, (address, block, fact), is_in),
                Need::PeriodicCheck(address) => toggle(&mut self.periodic_checks, (address, fact), is_in),
                Need::Observed(time) => toggle(&mut self.observed_timers, (time, fact), is_in),
                Need::Receipt(hash) => toggle(&mut self.receipts, (hash, fact), is_in),
                Need::Trace { transfer, may_be_refund } => {
                    toggle(&mut self.traces, (Reverse(may_be_refund), transfer, fact), is_in)
                }
                Need::Header(block) => toggle(&mut self.headers, (block, fact), is_in),
                Need::Proof(ref request) => {
                    self.proofs.extend(watches_added.map(|added| (fact, ((**request).clone(), added))))
                }
            }
        }
    }

    /// The time at which it is to be judged again, if it needs nothing else.
    pub fn only_wake(&self, fact: Fact) -> Option<Timestamp> {
        self.entries.get(&fact).filter(|(needs, _)| needs.is_empty())?.1
    }

    pub fn awaits_trace(&self, fact: Fact) -> bool {
        self.entries.get(&fact).is_some_and(|(needs, _)| needs.iter().any(|need| matches!(need, Need::Trace { .. })))
    }

    pub fn has(&self, fact: Fact) -> bool {
        self.entries.contains_key(&fact)
    }

    pub fn due_by(&self, clock: Timestamp) -> impl Iterator<Item = Fact> {
        due(&self.timers, clock)
    }

    pub fn due_by_observation(&self, time: Timestamp) -> impl Iterator<Item = Fact> {
        due(&self.observed_timers, time)
    }

    /// The facts that depend on the wallet's activity, each with the time from which it needs that, earliest first.
    pub fn needing_wallet(&self, address: Address) -> impl Iterator<Item = (Timestamp, Fact)> {
        needing(&self.wallets, address, Timestamp::MIN)
    }

    /// Those that need the address's history from `earliest` or later, earliest first.
    pub fn needing_history(&self, address: Address, earliest: Timestamp) -> impl Iterator<Item = (Timestamp, Fact)> {
        needing(&self.history, address, earliest)
    }

    pub fn all_senders_since(&self) -> Option<Timestamp> {
        self.all_senders.first().map(|(since, _)| *since)
    }
}
