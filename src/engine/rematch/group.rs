//! The facts that one matching has at hand.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{Match, Order, OrderBook, Refund, RefundBook, Subject, Transfer, TransferId};
use settlewatch_core::matching::reach::{Footprint, Link};

use crate::store::index::Fact;
use crate::store::{FactSeqs, Reader, Ruling, Stored, StoredFacts};

/// Records, by `seq` and by id. Each has its book as it is stored.
pub struct Records<R, B> {
    pub by_seq: BTreeMap<u64, Box<Stored<R, B>>>,
    seqs: HashMap<String, u64>,
}

impl<R, B> Default for Records<R, B> {
    fn default() -> Self {
        Self { by_seq: BTreeMap::new(), seqs: HashMap::default() }
    }
}

impl<R, B> Records<R, B> {
    pub fn seq_of(&self, id: &str) -> Option<u64> {
        self.seqs.get(id).copied()
    }

    pub fn get(&self, id: &str) -> Option<(u64, &Stored<R, B>)> {
        self.seq_of(id).map(|seq| (seq, &*self.by_seq[&seq]))
    }

    fn insert(&mut self, seq: u64, id: String, stored: Stored<R, B>) {
        self.seqs.insert(id, seq);
        self.by_seq.insert(seq, Box::new(stored));
    }
}

#[derive(Default)]
pub struct Group {
    pub orders: Records<Order, OrderBook>,
    pub refunds: Records<Refund, RefundBook>,
    pub transfers: BTreeMap<u64, Box<Transfer>>,
    transfer_seqs: HashMap<TransferId, u64>,
    pub rulings: BTreeMap<u64, Ruling>,
    /// Transfers that have left the chain, or have moved in it and so have a new `seq`.
    pub removed: Vec<(u64, Transfer)>,
    /// What records claimed before they were amended.
    pub released: Vec<Footprint>,
    /// The facts that commands have added or amended, each with whether it is new: with no links and no alerts yet.
    pub edits: HashMap<Fact, bool>,
    /// The facts whose books, links, needs and alerts are written. The others are only context for these.
    pub active: HashSet<Fact>,
    /// The active facts for which the choice among equal orders is made again. Any other keeps the choice that is stored.
    pub doubted: HashSet<Fact>,
    /// Each fact's links as they are stored, in order.
    pub links: HashMap<Fact, Vec<Link>>,
    /// The facts whose links, ties and claims have yet to be loaded.
    pub unexpanded: Vec<Fact>,
}

pub fn matches_of(book: &OrderBook) -> impl Iterator<Item = &Match> {
    book.matches.iter().chain(&book.undeclared_refunds)
}

impl Group {
    pub fn has_edits(&self) -> bool {
        !(self.edits.is_empty() && self.removed.is_empty())
    }

    /// Each round then takes long, so it pays to load more at once and to leave verdicts for a group of their own.
    pub fn is_large(&self) -> bool {
        self.edits.len() > if cfg!(test) { 2 } else { 1_000 }
    }

    pub fn edit(&mut self, fact: Fact, is_new: bool) {
        self.edits.entry(fact).or_insert(is_new);
        self.active.insert(fact);
        self.doubted.insert(fact);
    }

    pub fn is_new(&self, fact: Fact) -> bool {
        self.edits.get(&fact) == Some(&true)
    }

    pub fn has(&self, fact: Fact) -> bool {
        match fact {
            Fact::Order(seq) => self.orders.by_seq.contains_key(&seq),
            Fact::Refund(seq) => self.refunds.by_seq.contains_key(&seq),
            Fact::Transfer(seq) => self.transfers.contains_key(&seq),
            Fact::Ruling(seq) => self.rulings.contains_key(&seq),
        }
    }

    pub fn len(&self) -> usize {
        self.orders.by_seq.len() + self.refunds.by_seq.len() + self.transfers.len() + self.rulings.len()
    }

    pub fn transfer(&self, id: TransferId) -> Option<(u64, &Transfer)> {
        self.transfer_seqs.get(&id).map(|&seq| (seq, &*self.transfers[&seq]))
    }

    pub fn links(&self, fact: Fact) -> &[Link] {
        self.links.get(&fact).map_or(&[], Vec::as_slice)
    }

    pub fn subject(&self, fact: Fact) -> Option<Subject> {
        match fact {
            Fact::Order(seq) => Some(Subject::Order(self.orders.by_seq[&seq].record.id.clone())),
            Fact::Refund(seq) => Some(Subject::Refund(self.refunds.by_seq[&seq].record.id.clone())),
            Fact::Transfer(seq) => Some(Subject::Transfer(self.transfers[&seq].id)),
            Fact::Ruling(_) => None,
        }
    }

    fn note(&mut self, fact: Fact) {
        if !self.has(fact) {
            self.unexpanded.push(fact);
        }
    }

    pub fn put_order(&mut self, seq: u64, order: Stored<Order, OrderBook>) {
        self.note(Fact::Order(seq));
        self.orders.insert(seq, order.record.id.clone(), order);
    }

    pub fn put_refund(&mut self, seq: u64, refund: Stored<Refund, RefundBook>) {
        self.note(Fact::Refund(seq));
        self.refunds.insert(seq, refund.record.id.clone(), refund);
    }

    pub fn put_transfer(&mut self, seq: u64, transfer: Transfer) {
        self.note(Fact::Transfer(seq));
        self.transfer_seqs.insert(transfer.id, seq);
        self.transfers.insert(seq, Box::new(transfer));
    }

    pub fn put_ruling(&mut self, seq: u64, ruling: Ruling) {
        self.note(Fact::Ruling(seq));
        self.rulings.insert(seq, ruling);
    }

    pub fn remove_transfer(&mut self, seq: u64, transfer: Transfer) {
        let fact = Fact::Transfer(seq);
        self.transfer_seqs.remove(&transfer.id);
        self.transfers.remove(&seq);
        self.edits.remove(&fact);
        self.active.remove(&fact);
        self.removed.push((seq, transfer));
    }

    /// Adds those that it lacks. What it has may be newer than what is stored.
    pub fn add(&mut self, StoredFacts { orders, refunds, transfers, rulings }: StoredFacts) {
        for (seq, order) in orders.into_iter().filter(|(seq, _)| !self.has(Fact::Order(*seq))).collect::<Vec<_>>() {
            self.put_order(seq, order);
        }
        for (seq, refund) in refunds.into_iter().filter(|(seq, _)| !self.has(Fact::Refund(*seq))).collect::<Vec<_>>() {
            self.put_refund(seq, refund);
        }
        transfers.into_iter().for_each(|(seq, transfer)| self.put_transfer(seq, transfer));
        rulings.into_iter().for_each(|(seq, ruling)| self.put_ruling(seq, ruling));
    }

    pub async fn activate(&mut self, db: &mut Reader, facts: &[Fact]) -> Result<()> {
        self.load(db, facts.iter().copied()).await?;
        let present = Vec::from_iter(facts.iter().filter(|&&fact| self.has(fact)));
        self.active.extend(present);
        Ok(())
    }

    pub async fn doubt(&mut self, db: &mut Reader, facts: &[Fact]) -> Result<()> {
        self.doubted.extend(facts);
        self.activate(db, facts).await
    }

    /// The payments of an order that is in doubt are in doubt too.
    pub fn doubt_payments(&mut self) {
        let orders = self.orders.by_seq.iter().filter(|(seq, _)| self.doubted.contains(&Fact::Order(**seq)));
        let payments = orders.flat_map(|(_, order)| &order.book).flat_map(|book| &book.matches);
        let seqs = Vec::from_iter(payments.filter_map(|paid| self.transfer_seqs.get(&paid.transfer_id)));
        self.doubted.extend(seqs.into_iter().map(|&seq| Fact::Transfer(seq)));
    }

    /// A fact that has no row is passed over.
    pub async fn load(&mut self, db: &mut Reader, facts: impl IntoIterator<Item = Fact>) -> Result<()> {
        let lacking = FactSeqs::from_iter(facts.into_iter().filter(|&fact| !self.has(fact)));
        self.add(db.facts(&lacking).await?);
        Ok(())
    }
}
