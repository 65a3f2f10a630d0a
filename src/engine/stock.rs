//! The facts that are in memory.

use std::ops::{Index, IndexMut};

use foldhash::HashMap;
use settlewatch_core::domain::{Order, OrderBook, Refund, RefundBook, Subject, Transfer};

use super::links::{self, Fact, Key, Links};
use super::transfers::Transfers;
use crate::store::{Ruling, Stored};

/// Records, by `seq` and by id.
pub struct Shelf<R, B> {
    entries: HashMap<u64, Box<Stored<R, B>>>,
    by_id: HashMap<Box<str>, u64>,
    /// The newest in the database, whether or not it is in memory.
    last_seq: u64,
}

impl<R, B> Shelf<R, B> {
    pub fn after(last_seq: u64) -> Self {
        Self { entries: HashMap::default(), by_id: HashMap::default(), last_seq }
    }

    pub fn seq_of(&self, id: &str) -> Option<u64> {
        self.by_id.get(id).copied()
    }

    pub fn get(&self, id: &str) -> Option<&Stored<R, B>> {
        self.seq_of(id).map(|seq| &self[seq])
    }

    /// In no order.
    pub fn all(&self) -> impl Iterator<Item = (u64, &Stored<R, B>)> {
        self.entries.iter().map(|(seq, entry)| (*seq, &**entry))
    }

    /// Oldest first.
    pub fn booked(&self, keep: impl Fn(&R, &B) -> bool) -> impl Iterator<Item = (&R, &B)> {
        let booked = self.all().filter_map(|(seq, entry)| Some((seq, &entry.record, entry.book.as_ref()?)));
        let mut kept = Vec::from_iter(booked.filter(|(_, record, book)| keep(record, book)));
        kept.sort_unstable_by_key(|(seq, ..)| *seq);
        kept.into_iter().map(|(_, record, book)| (record, book))
    }

    pub fn next_seq(&mut self) -> u64 {
        self.last_seq += 1;
        self.last_seq
    }

    pub fn insert(&mut self, seq: u64, id: Box<str>, entry: Stored<R, B>) {
        self.by_id.insert(id, seq);
        self.entries.insert(seq, Box::new(entry));
    }

    fn remove(&mut self, seq: u64, id: fn(&R) -> &str) {
        self.entries.remove(&seq).inspect(|entry| _ = self.by_id.remove(id(&entry.record)));
    }
}

impl<R, B> Index<u64> for Shelf<R, B> {
    type Output = Stored<R, B>;

    fn index(&self, seq: u64) -> &Self::Output {
        &self.entries[&seq]
    }
}

impl<R, B> IndexMut<u64> for Shelf<R, B> {
    fn index_mut(&mut self, seq: u64) -> &mut Self::Output {
        self.entries.get_mut(&seq).expect("a fact in the graph is in stock")
    }
}

pub struct Stock {
    pub orders: Shelf<Order, OrderBook>,
    pub refunds: Shelf<Refund, RefundBook>,
    pub rulings: HashMap<u64, Ruling>,
    pub transfers: Transfers,
}

impl Stock {
    pub fn has(&self, fact: Fact) -> bool {
        match fact {
            Fact::Order(seq) => self.orders.entries.contains_key(&seq),
            Fact::Refund(seq) => self.refunds.entries.contains_key(&seq),
            Fact::Transfer(seq) => self.transfers.has(seq),
            Fact::Ruling(seq) => self.rulings.contains_key(&seq),
        }
    }

    pub fn remove(&mut self, fact: Fact) {
        match fact {
            Fact::Order(seq) => self.orders.remove(seq, |order| &order.id),
            Fact::Refund(seq) => self.refunds.remove(seq, |refund| &refund.id),
            Fact::Transfer(seq) => self.transfers.drop_slot(seq),
            Fact::Ruling(seq) => _ = self.rulings.remove(&seq),
        }
    }

    pub fn links(&self, fact: Fact) -> Links {
        match fact {
            Fact::Order(seq) => links::order_links(&self.orders[seq].record),
            Fact::Refund(seq) => links::refund_links(&self.refunds[seq].record),
            Fact::Transfer(seq) => links::transfer_links(self.transfers.ever(seq)),
            Fact::Ruling(seq) => {
                let Ruling { tx_hash, counterparty, order_id, .. } = &self.rulings[&seq];
                let keys = [Key::transaction(*tx_hash), Key::party(*counterparty), Key::order(order_id)];
                keys.into_iter().map(links::joining).collect()
            }
        }
    }

    /// The id of the order that a refund or a ruling belongs to.
    pub fn parent(&self, fact: Fact) -> Option<&str> {
        match fact {
            Fact::Refund(seq) => Some(&self.refunds[seq].record.order_id),
            Fact::Ruling(seq) => Some(&self.rulings[&seq].order_id),
            Fact::Order(_) | Fact::Transfer(_) => None,
        }
    }

    /// Whether or not a reorg has just removed it.
    pub fn transfer(&self, fact: Fact) -> Option<&Transfer> {
        if let Fact::Transfer(seq) = fact { Some(self.transfers.ever(seq)) } else { None }
    }

    pub fn order(&self, fact: Fact) -> Option<&Stored<Order, OrderBook>> {
        if let Fact::Order(seq) = fact { Some(&self.orders[seq]) } else { None }
    }

    pub fn subject(&self, fact: Fact) -> Option<Subject> {
        match fact {
            Fact::Order(seq) => Some(Subject::Order(self.orders[seq].record.id.clone())),
            Fact::Refund(seq) => Some(Subject::Refund(self.refunds[seq].record.id.clone())),
            Fact::Transfer(seq) => Some(Subject::Transfer(self.transfers.ever(seq).id)),
            Fact::Ruling(_) => None,
        }
    }
}
