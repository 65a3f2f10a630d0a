//! Which facts can affect each other.
//!
//! A key joins its facts only once some record depends on it, so a shop's own address, which every transfer shares,
//! joins nothing. A key that has joined stays so: a group that is too large costs time, while one that is too small
//! would give wrong books.

use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::Address;
use smallvec::SmallVec;

use super::archive::Dossier;
use super::links::{Fact, Key, Link};
use super::stock::Stock;

#[derive(Default)]
pub struct Node {
    /// Those in memory.
    pub facts: SmallVec<[Fact; 1]>,
    pub joins: bool,
    /// Whether the database has been asked for its dossier.
    pub is_asked: bool,
    /// Whether all that the dossier lists is in memory.
    pub is_whole: bool,
    pub dossier: Option<Box<Dossier>>,
}

impl Node {
    pub fn successors(&self) -> &[Key] {
        self.dossier.as_ref().map_or(&[], |dossier| &dossier.successors)
    }

    pub fn predecessors(&self) -> &[Key] {
        self.dossier.as_ref().map_or(&[], |dossier| &dossier.predecessors)
    }

    /// Its dossier, if that lists facts which are not in memory.
    pub fn at_rest(&self) -> Option<&Dossier> {
        self.dossier.as_deref().filter(|dossier| !self.is_whole && dossier.count > 0)
    }
}

/// Facts in memory that can affect each other, and the keys that join them.
#[derive(Default)]
pub struct Group {
    pub facts: Vec<Fact>,
    pub keys: SmallVec<[Key; 2]>,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: HashMap<Key, Node>,
    /// The payees to which orders with no payer await money at each key. Whoever sends it may become the payer.
    adopting: HashMap<Key, SmallVec<[Address; 1]>>,
}

impl Graph {
    pub fn node(&mut self, key: Key) -> &mut Node {
        self.nodes.entry(key).or_default()
    }

    pub fn add(&mut self, fact: Fact, stock: &Stock) {
        let waiting_payee = stock.order(fact).filter(|order| order.record.payer.is_none()).map(|one| one.record.payee);
        for Link { key, joins } in stock.links(fact) {
            let node = self.node(key);
            if node.facts.last() != Some(&fact) {
                node.facts.push(fact);
            }
            if joins && !node.joins {
                self.join(key);
            }
            if let Some(payee) = waiting_payee.filter(|_| key.may_show_a_payer()) {
                let payees = self.adopting.entry(key).or_default();
                payees.extend((!payees.contains(&payee)).then_some(payee));
            }
        }
    }

    /// Returns the keys that they were at.
    pub fn remove(&mut self, facts: &HashSet<Fact>, stock: &Stock) -> HashSet<Key> {
        let keys: HashSet<Key> = facts.iter().flat_map(|&fact| stock.links(fact)).map(|link| link.key).collect();
        for &key in &keys {
            let node = self.node(key);
            node.facts.retain(|fact| !facts.contains(fact));
            if node.facts.len() < node.facts.capacity() / 4 {
                node.facts.shrink_to_fit();
            }
        }
        keys
    }

    /// Drops a key's dossier, and the key too if it has no facts.
    pub fn forget(&mut self, key: Key) -> Option<Box<Dossier>> {
        let node = self.nodes.get_mut(&key)?;
        if node.facts.is_empty() {
            self.adopting.remove(&key);
            return self.nodes.remove(&key)?.dossier;
        }
        let dossier = node.dossier.take()?;
        (node.is_asked, node.is_whole) = (false, false);
        Some(dossier)
    }

    /// A refund may go to any successor, so those join too.
    pub fn join(&mut self, key: Key) {
        let mut keys: SmallVec<[Key; 2]> = SmallVec::new();
        let node = self.node(key);
        node.joins = true;
        keys.extend_from_slice(node.successors());
        while let Some(key) = keys.pop() {
            let node = self.node(key);
            if !std::mem::replace(&mut node.joins, true) {
                keys.extend_from_slice(node.successors());
            }
        }
    }

    pub fn awaits_a_payer(&self, key: Key) -> bool {
        self.adopting.contains_key(&key)
    }

    pub fn facts_at(&self, key: Key) -> &[Fact] {
        self.nodes.get(&key).map_or(&[], |node| &node.facts)
    }

    /// The key, and those that `next` leads to, however many steps on.
    pub fn reach<'g, N: Iterator<Item = &'g Key>>(&'g self, key: Key, next: impl Fn(&'g Node) -> N) -> Vec<Key> {
        let (mut keys, mut seen, mut place) = (vec![key], HashSet::default(), 0);
        while let Some(node) = keys.get(place).map(|key| self.nodes.get(key)) {
            keys.extend(node.into_iter().flat_map(&next).filter(|&&other| other != key && seen.insert(other)));
            place += 1;
        }
        keys
    }

    /// The group of each seed that is still in memory. Facts are in order.
    pub fn groups(&mut self, seeds: &[Fact], stock: &Stock) -> Vec<Group> {
        loop {
            let (mut seen_facts, mut seen_keys) = (HashSet::default(), HashSet::default());
            let (mut groups, mut senders) = (Vec::new(), Vec::new());
            for &seed in seeds {
                if !seen_facts.contains(&seed) && stock.has(seed) {
                    groups.push(self.group(seed, stock, (&mut seen_facts, &mut seen_keys), &mut senders));
                }
            }
            if senders.is_empty() {
                return groups;
            }
            senders.into_iter().for_each(|sender| self.join(sender));
        }
    }

    /// Adds to `senders` the keys that must now join, since they may become payers.
    fn group(
        &self,
        seed: Fact,
        stock: &Stock,
        (seen_facts, seen_keys): (&mut HashSet<Fact>, &mut HashSet<Key>),
        senders: &mut Vec<Key>,
    ) -> Group {
        let joins = |key: &Key| self.nodes.get(key).is_some_and(|node| node.joins);
        seen_facts.insert(seed);
        let (mut group, mut place) = (Group { facts: vec![seed], keys: SmallVec::new() }, 0);
        let mut new_keys: SmallVec<[Key; 8]> = SmallVec::new();
        while let Some(&fact) = group.facts.get(place) {
            place += 1;
            new_keys.extend(stock.links(fact).iter().map(|link| link.key));
            if let Some(transfer) = stock.transfer(fact) {
                let legs = if transfer.is_hop() { self.facts_at(Key::transaction(transfer.tx_hash)) } else { &[] };
                let is_awaited = |key| self.adopting.get(key).is_some_and(|payees| payees.contains(&transfer.to));
                // A ruling joins the sender of its transfer, which for a last leg is not the payer.
                let makes_it_a_payment = |fact: &Fact| {
                    let decision =
                        if let Fact::Ruling(seq) = fact { &stock.rulings[seq].decision } else { return false };
                    decision.transfer_id == transfer.id && decision.order_id.is_some()
                };
                if (!self.adopting.is_empty() && new_keys.iter().any(is_awaited)) || legs.iter().any(makes_it_a_payment)
                {
                    let earlier = legs.iter().filter_map(|&leg| stock.transfer(leg)).filter(|leg| leg.is_passed_on());
                    senders
                        .extend(earlier.chain([transfer]).map(|sent| Key::party(sent.from)).filter(|key| !joins(key)));
                }
            }
            while let Some(key) = new_keys.pop() {
                let Some(node) = self.nodes.get(&key).filter(|node| node.joins) else { continue };
                // Most orders have no refund, and their keys lead nowhere.
                if (key.is_order() && node.facts.len() == 1) || !seen_keys.insert(key) {
                    continue;
                }
                group.keys.extend((!key.is_order()).then_some(key));
                group.facts.extend(node.facts.iter().filter(|&&other| seen_facts.insert(other)));
                new_keys.extend(node.successors().iter().chain(node.predecessors()).copied());
            }
        }
        group.facts.sort_unstable();
        group
    }
}
