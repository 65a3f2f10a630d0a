//! Which addresses are followed, and whose history still has to be read.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use settlewatch_chain::{Anchor, Watched};
use settlewatch_core::domain::{Address, Scope, Timestamp};
use settlewatch_core::matching::{Coverage, ProofRequest};

use super::State;

#[derive(Default)]
pub struct Watches {
    watched: Arc<Watched>,
    /// Counts additions, so that a reading can say which of them it included.
    pub added: u64,
    /// Not yet part of a proven reading, each with its number.
    unstarted: BTreeMap<Address, u64>,
    /// Not yet read far enough back, each with its number and whether no node serves the rest.
    behind: BTreeMap<Address, (u64, bool)>,
    /// No address of ours that is up to date has its history start later than this.
    shallowest: Option<Timestamp>,
    pub review: Vec<Address>,
}

/// History that an address lacks.
pub struct Gap {
    pub address: Address,
    pub coverage: Coverage,
    /// A record needs it from this time.
    pub since: Option<Timestamp>,
    /// It is ours, and is not yet read from this, the start block.
    pub from_block: Option<u64>,
    /// A record or a caller waits for it.
    pub is_awaited: bool,
}

impl Watches {
    pub fn is_done(&self) -> bool {
        self.unstarted.is_empty() && self.behind.values().all(|(_, is_cut_off)| *is_cut_off)
    }

    pub fn cut_off_count(&self) -> usize {
        self.behind.values().filter(|(_, is_cut_off)| *is_cut_off).count()
    }
}

impl State {
    /// The addresses to follow, and the number to give back with a reading of them.
    pub fn watched(&self) -> (Arc<Watched>, u64) {
        (self.watches.watched.clone(), self.watches.added)
    }

    pub fn has_unstarted_watches(&self) -> bool {
        !self.watches.unstarted.is_empty()
    }

    pub fn coverage(&self) -> &BTreeMap<Address, Coverage> {
        &self.evidence.coverage
    }

    pub fn gaps(&self) -> Vec<Gap> {
        self.watches.behind.keys().filter_map(|&address| self.gap(address)).collect()
    }

    fn is_always_watched(&self, address: Address) -> bool {
        self.parties.is_ours(address) || self.parties.is_guarantor(address)
    }

    fn gap(&self, address: Address) -> Option<Gap> {
        let coverage = *self.evidence.coverage.get(&address)?;
        let is_always = self.is_always_watched(address);
        let own = self.agenda.needing_history(address, Timestamp::MIN).next().map(|(since, _)| since);
        let wanted = [own, self.agenda.all_senders_since().filter(|_| is_always)];
        let since = wanted.into_iter().flatten().find(|&since| !coverage.reaches(since));
        let from_block = self.evidence.start_block.filter(|&start| is_always && coverage.after_block >= start.max(1));
        (since.is_some() || from_block.is_some()).then_some(Gap {
            address,
            coverage,
            since,
            from_block,
            is_awaited: true,
        })
    }

    pub(super) fn restore_watches(&mut self) {
        let covered = self.evidence.coverage.iter().map(|(address, coverage)| (*address, coverage.scope));
        self.watches.watched = Arc::new(covered.collect());
        self.watches.review.extend(self.evidence.coverage.keys().copied().chain(self.parties.always_watched()));
    }

    pub(super) fn review_watches(&mut self) {
        let senders_since = self.agenda.all_senders_since().map(Timestamp::whole_second);
        if senders_since.is_some_and(|since| Some(since) <= self.watches.shallowest) {
            self.watches.shallowest = None;
            self.watches.review.extend(self.parties.always_watched());
        }
        let mut addresses = std::mem::take(&mut self.watches.review);
        addresses.append(&mut self.agenda.changed);
        addresses.sort_unstable();
        addresses.dedup();
        addresses.into_iter().for_each(|address| self.review_watch(address));
    }

    fn review_watch(&mut self, address: Address) {
        let is_needed =
            self.is_always_watched(address) || self.agenda.needing_history(address, Timestamp::MIN).next().is_some();
        let wanted = is_needed.then_some(if self.parties.is_ours(address) { Scope::All } else { Scope::Outgoing });
        let present = self.watches.watched.get(&address).copied();
        if wanted != present {
            let watched: &mut HashMap<_, _> = Arc::make_mut(&mut self.watches.watched);
            _ = if let Some(scope) = wanted { watched.insert(address, scope) } else { watched.remove(&address) };
            self.watches.unstarted.remove(&address);
            let narrowed = wanted.filter(|_| wanted < present).zip(self.evidence.coverage.get(&address));
            let coverage = narrowed.map(|(scope, coverage)| Coverage { scope, ..*coverage });
            self.set_coverage(address, coverage);
            if wanted.is_some() && coverage.is_none() {
                self.watches.added += 1;
                self.watches.unstarted.insert(address, self.watches.added);
            }
        }

        match self.gap(address) {
            Some(gap) => self.watches.behind.entry(address).or_default().1 = gap.coverage.is_cut_off,
            None => {
                self.watches.behind.remove(&address);
                let coverage = self.evidence.coverage.get(&address).filter(|coverage| coverage.after_block > 0);
                let after = coverage.filter(|_| self.is_always_watched(address)).map(|coverage| coverage.after_time);
                self.watches.shallowest = self.watches.shallowest.max(after);
            }
        }
    }

    /// Starts the history of the addresses that a proven reading after this block included.
    pub(super) fn start_watches(&mut self, included: u64, after: Anchor) {
        let started: Vec<_> = self.watches.unstarted.extract_if(.., |_, number| *number <= included).collect();
        for (address, number) in started {
            let scope = self.watches.watched[&address];
            self.set_coverage(
                address,
                Some(Coverage { scope, after_block: after.number, after_time: after.time, is_cut_off: false }),
            );
            self.watches.behind.insert(address, (number, false));
        }
    }

    pub(super) fn set_coverage(&mut self, address: Address, coverage: Option<Coverage>) {
        let before = match coverage {
            Some(coverage) => self.evidence.coverage.insert(address, coverage),
            None => self.evidence.coverage.remove(&address),
        };
        if before == coverage {
            return;
        }
        self.writes.watch(address, coverage.as_ref());
        self.watches.review.push(address);
        // A backfill's step matters only to the records whose start it has just passed.
        let earliest = match (before, coverage) {
            (Some(before), Some(now)) if before.is_cut_off == now.is_cut_off && now.after_block > 0 => {
                now.after_time.min(before.after_time)
            }
            _ => Timestamp::MIN,
        };
        self.dirty.extend(self.agenda.needing_history(address, earliest).map(|(_, fact)| fact));
    }

    /// Refunds that await their second look, once every address that might have sent them has been read.
    ///
    /// Addresses added after the look was first asked for do not count, lest a stream of them put it off for ever.
    pub fn proofs_to_make(&self) -> Vec<ProofRequest> {
        if self.agenda.proofs.is_empty() || self.may_hide_a_refund() {
            return Vec::new();
        }
        let behind = self
            .watches
            .behind
            .iter()
            .filter(|(_, (_, is_cut_off))| !is_cut_off)
            .map(|(address, (number, _))| (address, number));
        let unread: Vec<(u64, Option<&Coverage>)> = (self.watches.unstarted.iter().chain(behind))
            .filter(|(address, _)| self.is_always_watched(**address))
            .map(|(address, number)| (*number, self.evidence.coverage.get(address)))
            .collect();
        let is_ready = |(request, first_asked): &&(ProofRequest, u64)| {
            unread.iter().all(|(number, coverage)| {
                number > first_asked || coverage.is_some_and(|read| read.reaches(request.since))
            })
        };
        self.agenda.proofs.values().filter(is_ready).map(|(request, _)| request.clone()).take(10_000).collect()
    }
}
