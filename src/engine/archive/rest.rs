//! Files closed facts and lets them go. It is the last step before a commit, so the database has all that they need.

use foldhash::HashSet;
use settlewatch_core::domain::{Address, Timestamp};
use smallvec::SmallVec;

use super::Horizon;
use super::horizon::is_plainly_paid;
use crate::engine::State;
use crate::engine::graph::Group;
use crate::engine::links::{Fact, Key, home_of};

/// A group's facts that are about to rest.
struct Leaving {
    group: Group,
    facts: Vec<Fact>,
}

impl State {
    pub(in crate::engine) fn rest(&mut self) {
        let removed = HashSet::from_iter(std::mem::take(&mut self.stock.transfers.removed));
        self.let_go(&removed);
        let leaving = self.evidence.clock.map(|clock| self.choose_leaving(clock)).unwrap_or_default();
        let facts: HashSet<Fact> = leaving.iter().flat_map(|leaving| &leaving.facts).copied().collect();
        let claims = Vec::from_iter(facts.iter().flat_map(|&fact| self.standing_claims(fact)));
        self.ask(claims);
        leaving.into_iter().for_each(|leaving| self.file(&leaving, &facts));
        self.let_go(&facts);

        self.write_open_facts();
        self.write_dossiers();
        let ended = std::mem::take(&mut self.archive.turn);
        self.tidy(ended.idle);
    }

    fn choose_leaving(&mut self, clock: Timestamp) -> Vec<Leaving> {
        let mut seeds = std::mem::take(&mut self.archive.turn.closed);
        while let Some(&(_, fact)) = self.archive.timers.first().filter(|(time, _)| *time <= clock) {
            self.archive.timers.pop_first();
            seeds.push(fact);
        }
        self.archive.lingering.retain(|_, until| *until > clock);
        let mut leaving = Vec::new();
        for group in self.groups(&seeds) {
            if let Some(&until) = group.keys.iter().filter_map(|key| self.archive.lingering.get(key)).max() {
                self.archive.timers.insert((until, group.facts[0]));
                continue;
            }
            let (mut open, mut youngest) = (Vec::new(), None);
            for &fact in &group.facts {
                if !self.is_closed(fact) {
                    open.push(fact);
                } else if self.ripe_at(fact) > clock {
                    open.push(fact);
                    youngest = youngest.max(Some((self.ripe_at(fact), fact)));
                }
            }
            self.archive.timers.extend(youngest);
            let staying = if open.is_empty() { Some(HashSet::default()) } else { self.staying_with(open, &group) };
            if let Some(staying) = staying {
                let facts = group.facts.iter().copied().filter(|fact| !staying.contains(fact)).collect();
                leaving.push(Leaving { group, facts });
            }
        }
        leaving
    }

    /// The keys of an order's claims that a later transfer could still meet.
    fn standing_claims(&self, fact: Fact) -> SmallVec<[Key; 2]> {
        let Some(entry) = self.stock.order(fact) else { return SmallVec::new() };
        match entry.book.as_ref().is_some_and(|book| is_plainly_paid(&entry.record, book)) {
            true => SmallVec::new(),
            false => entry
                .record
                .tx_hash
                .map(Key::transaction)
                .into_iter()
                .chain(entry.record.nonce.map(Key::nonce))
                .collect(),
        }
    }

    fn file(&mut self, Leaving { group, facts }: &Leaving, all_leaving: &HashSet<Fact>) {
        let is_news = |fact: &Fact| {
            let residence = self.archive.residences[fact];
            if all_leaving.contains(fact) { !residence.is_filed } else { residence.is_listed }
        };
        let has_news = group.facts.iter().any(is_news);
        for &key in &group.keys {
            if std::mem::take(&mut self.graph.node(key).is_whole) && has_news {
                self.empty_dossier(key);
            }
        }
        if !has_news {
            return;
        }
        for &fact in group.facts.iter().filter(|fact| !all_leaving.contains(fact)) {
            self.archive.outdate(fact);
            self.archive.residences.entry(fact).or_default().is_listed = false;
        }
        let horizon = Horizon::of(&self.part(facts), &self.policy);
        for &fact in facts {
            let is_listed = self.archive.residences[&fact].is_listed;
            let parent = self.stock.parent(fact).and_then(|id| self.stock.orders.get(id));
            let links = self.stock.links(fact);
            let mut keys: SmallVec<[Key; 6]> = links.iter().map(|link| link.key).collect();
            keys.retain(|key| !key.is_order() && self.graph.nodes[key].joins);
            keys.extend(parent.map(|order| home_of(&order.record)).into_iter().chain(self.standing_claims(fact)));
            keys.sort_unstable();
            keys.dedup();
            for &key in &keys {
                self.list(fact, key, horizon).joins = true;
            }
            if let Some(transfer) = self.stock.transfer(fact) {
                let (sides, loose) = ([transfer.from, transfer.to].map(Key::party), Horizon::of_loose(transfer));
                let (block, time) = (transfer.block_number.unwrap_or(0), transfer.timestamp);
                self.archive.newest = (self.archive.newest.0.max(block), self.archive.newest.1.max(time));
                for key in sides.into_iter().filter(|key| !is_listed && !keys.contains(key)) {
                    self.list(fact, key, loose);
                }
            }
        }
    }

    fn list(&mut self, fact: Fact, key: Key, horizon: Horizon) -> &mut super::Dossier {
        let named: [Option<Address>; 2] = match fact {
            Fact::Order(seq) => [self.stock.orders[seq].record.payer, self.stock.orders[seq].record.refund_to],
            Fact::Refund(seq) => [self.stock.refunds[seq].record.destination, None],
            Fact::Transfer(seq) => [self.stock.transfers.ever(seq).from, self.stock.transfers.ever(seq).to].map(Some),
            Fact::Ruling(_) => [None, None],
        };
        let dossier = self.dossier(key);
        dossier.members.push(fact);
        (dossier.count, dossier.horizon) = (dossier.count + 1, dossier.horizon.and(horizon));
        named
            .into_iter()
            .flatten()
            .filter(|&address| Key::party(address) == key)
            .for_each(|one| dossier.note_address(one));
        dossier
    }

    fn let_go(&mut self, facts: &HashSet<Fact>) {
        for key in self.graph.remove(facts, &self.stock) {
            let node = self.graph.node(key);
            let dossier_joins = node.dossier.as_ref().is_some_and(|dossier| dossier.joins);
            // Only a removed transfer leaves a key that joins and is still whole.
            node.is_whole &= node.joins;
            node.joins |= dossier_joins;
            self.archive.turn.idle.push(key);
        }
        for &fact in facts {
            if self.archive.residences.remove(&fact).is_some_and(|residence| residence.is_open) {
                self.writes.close_fact(fact.into());
            }
            self.agenda.set(fact, Vec::new(), None, 0);
            self.forget_past_of(fact);
            self.stock.remove(fact);
        }
    }
}
