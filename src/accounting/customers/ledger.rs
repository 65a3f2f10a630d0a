//! Every order's figures, and how they are kept up to date.

use std::collections::BTreeSet;

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{
    Address, Amount, Asset, CustomerId, Grouping, Order, OrderBook, Party, Side, Timestamp, Wallet,
};

use super::figures::{Figure, Kind};
use super::roster::Roster;
use crate::accounting::passes::all_wallets;
use crate::accounting::posting::{self, RefundFacts, WriteOffs};
use crate::store::{FactSeqs, Reader};

const RECORDS_AT_ONCE: usize = 2_000;

/// One order. It is small, since there may be millions.
#[derive(Clone, Copy)]
struct Slot {
    /// Of an order that has nothing but one payment. Other orders have their figures apart.
    paid_at: Timestamp,
    paid_units: u64,
    across: u32,
    agent: u32,
    side: Side,
    asset: Asset,
}

#[derive(Default)]
pub struct Ledger {
    pub(super) roster: Roster,
    /// By `seq`.
    orders: Vec<Option<Slot>>,
    figures: HashMap<u64, Vec<Figure>>,
    order_of_refund: HashMap<u64, u64>,
    /// Pairs of an order and a refund.
    refunds: BTreeSet<(u64, u64)>,
    /// The newest event whose records have been read, or are among the unread.
    last_event: Option<u64>,
    /// A request may be dropped at any wait, so what is left to read is kept here, and the next one goes on with it.
    unread: FactSeqs,
}

/// The last few, which stay in the list until they have been read.
fn next_page(unread: &[u64]) -> Vec<u64> {
    unread[unread.len().saturating_sub(RECORDS_AT_ONCE)..].to_vec()
}

impl Ledger {
    /// `db` must be no older than any that it was given before.
    pub async fn catch_up(&mut self, db: &mut Reader) -> Result<()> {
        self.note_changes(db).await?;
        while !self.unread.refunds.is_empty() {
            self.read_refunds(db).await?;
        }
        if !self.unread.orders.is_empty() {
            self.unread.orders.sort_unstable();
            self.unread.orders.dedup();
            let write_offs = posting::write_offs(db).await?;
            while !self.unread.orders.is_empty() {
                self.read_orders(db, &write_offs).await?;
            }
            self.unread = FactSeqs::default();
        }
        Ok(())
    }

    async fn note_changes(&mut self, db: &mut Reader) -> Result<()> {
        let [last_order, last_refund, .., last_event] = db.last_numbers().await?;
        let (records, addresses, wallets) = match self.last_event {
            Some(known) if known == last_event => return Ok(()),
            Some(known) => {
                let (records, addresses) = db.changed_after(known).await?;
                let wallets = Vec::from_iter(db.wallets(&addresses).await?.into_values());
                (records, addresses, wallets)
            }
            None => {
                let (orders, refunds) = ((1..=last_order).collect(), (1..=last_refund).collect());
                (FactSeqs { orders, refunds, ..FactSeqs::default() }, Vec::new(), all_wallets(db).await?)
            }
        };
        if !(addresses.is_empty() && wallets.is_empty()) {
            addresses.iter().for_each(|address| _ = self.roster.wallets.remove(address));
            self.roster.wallets.extend(wallets.into_iter().map(|wallet| (wallet.address, wallet)));
            self.roster.regroup();
        }
        self.unread.orders.extend(records.orders);
        self.unread.refunds.extend(records.refunds);
        self.last_event = Some(last_event);
        Ok(())
    }

    /// Finds the order on whose books each refund stands, which has that order read again.
    async fn read_refunds(&mut self, db: &mut Reader) -> Result<()> {
        let asked = FactSeqs { refunds: next_page(&self.unread.refunds), ..FactSeqs::default() };
        let found = db.facts(&asked).await?.refunds.into_iter();
        let homes = Vec::from_iter(found.filter_map(|(seq, one)| Some((seq, one.book?.order_id(&one.record).clone()))));
        let orders = db.order_seqs_by_id(homes.iter().map(|(_, id)| id.clone()).collect()).await?;
        for (refund, &order) in homes.iter().filter_map(|(refund, id)| Some((*refund, orders.get(id)?))) {
            if let Some(former) = self.order_of_refund.insert(refund, order) {
                self.refunds.remove(&(former, refund));
                self.unread.orders.push(former);
            }
            self.refunds.insert((order, refund));
            self.unread.orders.push(order);
        }
        self.unread.refunds.truncate(self.unread.refunds.len() - asked.refunds.len());
        Ok(())
    }

    fn refunds_of_order(&self, order: u64) -> impl Iterator<Item = u64> {
        self.refunds.range((order, 0)..=(order, u64::MAX)).map(|&(_, refund)| refund)
    }

    async fn read_orders(&mut self, db: &mut Reader, write_offs: &WriteOffs) -> Result<()> {
        let orders = next_page(&self.unread.orders);
        let refunds = orders.iter().flat_map(|&order| self.refunds_of_order(order)).collect();
        let asked = FactSeqs { orders, refunds, ..FactSeqs::default() };
        let found = db.facts(&asked).await?;
        let mut refunds = HashMap::from_iter(found.refunds);
        for (seq, order) in found.orders {
            let own = self.refunds_of_order(seq).filter_map(|refund| refunds.remove(&refund));
            let own = Vec::from_iter(own.filter_map(|one| Some(RefundFacts { book: one.book?, refund: one.record })));
            order.book.inspect(|book| self.put(seq, (&order.record, book), &own, write_offs));
        }
        self.unread.orders.truncate(self.unread.orders.len() - asked.orders.len());
        Ok(())
    }

    fn put(&mut self, seq: u64, (order, book): (&Order, &OrderBook), refunds: &[RefundFacts], write_offs: &WriteOffs) {
        let across = self.roster.party_number(Party::across(order, book));
        let agent = if order.side == Side::Purchase { self.roster.party_number(Party::agent(order)) } else { across };
        let only_payment = book
            .simple_payment(order)
            .filter(|paid| paid.is_final && refunds.is_empty() && book.undeclared_refunds.is_empty());
        let only_payment =
            only_payment.and_then(|paid| Some((paid.timestamp, u64::try_from(paid.amount.units()).ok()?)));
        let mut figures = Vec::new();
        if only_payment.is_none() {
            posting::post_trades(order, book, refunds, write_offs, &mut figures);
        }
        _ = if figures.is_empty() { self.figures.remove(&seq) } else { self.figures.insert(seq, figures) };
        let (paid_at, paid_units) = only_payment.unwrap_or((Timestamp::MIN, 0));
        self.orders.resize(self.orders.len().max(seq as usize + 1), None);
        self.orders[seq as usize] =
            Some(Slot { paid_at, paid_units, across, agent, side: order.side, asset: order.asset });
    }

    /// The order's place among the roster's customers, if it is on the grouping's side.
    fn group(&self, slot: &Slot, by: Grouping) -> Option<usize> {
        (slot.side == by.side())
            .then(|| self.roster.group(if by == Grouping::Agent { slot.agent } else { slot.across }, by))
    }

    /// Each comes with its customer's place in the roster.
    pub(super) fn each_figure(&self, by: Grouping, mut visit: impl FnMut(usize, Figure)) {
        for slot in self.orders.iter().flatten().filter(|slot| slot.paid_units > 0) {
            let amount = Amount::from_units(slot.paid_units.into()).unwrap_or_default().into();
            self.group(slot, by).inspect(|&place| {
                visit(place, Figure { at: slot.paid_at, kind: Kind::Paid, asset: slot.asset, amount })
            });
        }
        for (&seq, figures) in &self.figures {
            if let Some(place) = self.orders[seq as usize].and_then(|slot| self.group(&slot, by)) {
                figures.iter().for_each(|&figure| visit(place, figure));
            }
        }
    }

    fn slots_of(&self, id: &CustomerId, by: Grouping) -> impl Iterator<Item = (u64, &Slot)> {
        let place = self.roster.place_of(id);
        let slots = (0..).zip(&self.orders).filter_map(|(seq, slot)| Some((seq, slot.as_ref()?)));
        slots.filter(move |(_, slot)| place.is_some() && self.group(slot, by) == place)
    }

    /// Any wallet of a customer stands for that customer.
    pub fn resolve(&self, text: &str, by: Grouping) -> CustomerId {
        self.roster.resolve(text, by)
    }

    /// Their `seq`s, oldest first.
    pub fn orders_of(&self, id: &CustomerId, by: Grouping) -> Vec<u64> {
        self.slots_of(id, by).map(|(seq, _)| seq).collect()
    }

    /// Their `seq`s, oldest first.
    pub fn refunds_of(&self, id: &CustomerId, by: Grouping) -> Vec<u64> {
        let place = self.roster.place_of(id);
        let is_theirs = |order: u64| {
            let slot = self.orders.get(order as usize).copied().flatten();
            place.is_some() && slot.and_then(|slot| self.group(&slot, by)) == place
        };
        let mut seqs =
            Vec::from_iter(self.refunds.iter().filter(|(order, _)| is_theirs(*order)).map(|&(_, refund)| refund));
        seqs.sort_unstable();
        seqs
    }

    /// Those that their orders name, and those that are theirs by record, in the order of their addresses.
    pub fn wallets_of(&self, id: &CustomerId, by: Grouping) -> Vec<Address> {
        let party = |(_, slot): (_, &Slot)| if by == Grouping::Agent { slot.agent } else { slot.across };
        let parties = foldhash::HashSet::from_iter(self.slots_of(id, by).map(party)).into_iter();
        let named =
            parties.filter_map(|party| match self.roster.customers[self.roster.group(party, Grouping::Wallet)] {
                CustomerId::Wallet(address) => Some(address),
                _ => None,
            });
        let recorded =
            self.roster.directory.wallets_of(std::slice::from_ref(id)).into_iter().filter(|_| by != Grouping::Wallet);
        Vec::from_iter(BTreeSet::from_iter(named.chain(recorded)))
    }

    pub fn wallet(&self, address: Address) -> Option<&Wallet> {
        self.roster.wallets.get(&address)
    }
}
