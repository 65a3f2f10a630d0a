//! What the latest findings wait for: a time on the chain clock, or something to be read from the chain.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::graph::Fact;
use crate::domain::{Address, Hash, Timestamp};
use crate::matching::{Need, ProofRequest};

#[derive(Default)]
pub struct Agenda {
    entries: HashMap<Fact, (Vec<Need>, Option<Timestamp>)>,
    timers: BTreeSet<(Timestamp, Fact)>,
    history: BTreeSet<(Address, Timestamp, Fact)>,
    all_senders: BTreeSet<(Timestamp, Fact)>,
    pub receipts: BTreeSet<(Hash, Fact)>,
    pub headers: BTreeSet<(u64, Fact)>,
    /// Each with the number of watches that had been added when it was first asked for.
    pub proofs: BTreeMap<Fact, (ProofRequest, u64)>,
    /// Addresses whose needs have changed.
    pub changed: Vec<Address>,
}

fn toggle<T: Ord>(set: &mut BTreeSet<T>, item: T, is_in: bool) {
    _ = if is_in { set.insert(item) } else { set.remove(&item) };
}

impl Agenda {
    pub fn set(&mut self, fact: Fact, needs: Vec<Need>, wake_at: Option<Timestamp>, watches_added: u64) {
        let entry = (needs, wake_at);
        if self.entries.get(&fact).map_or(entry == (Vec::new(), None), |old| *old == entry) {
            return;
        }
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
                Need::Receipt(hash) => toggle(&mut self.receipts, (hash, fact), is_in),
                Need::Header(block) => toggle(&mut self.headers, (block, fact), is_in),
                Need::Proof(ref request) => {
                    self.proofs.extend(watches_added.map(|added| (fact, ((**request).clone(), added))))
                }
            }
        }
    }

    pub fn due_by(&self, clock: Timestamp) -> impl Iterator<Item = Fact> {
        self.timers.iter().take_while(move |(time, _)| *time <= clock).map(|(_, fact)| *fact)
    }

    /// Those that need the address's history from `earliest` or later, earliest first.
    pub fn needing_history(&self, address: Address, earliest: Timestamp) -> impl Iterator<Item = (Timestamp, Fact)> {
        (self.history.range((address, earliest, Fact::Order(0))..))
            .take_while(move |(other, ..)| *other == address)
            .map(|&(_, since, fact)| (since, fact))
    }

    pub fn all_senders_since(&self) -> Option<Timestamp> {
        self.all_senders.first().map(|(since, _)| *since)
    }
}
