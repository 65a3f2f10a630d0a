//! Brings facts back from the database, by name or by key, and the wallets of their parties.

use std::time::Duration;

use settlewatch_core::domain::{Address, Nominator, Order, OrderBook, Refund, RefundBook, TransferId};

use super::{Dossier, Residence};
use crate::engine::State;
use crate::engine::graph::Group;
use crate::engine::links::{Fact, Key};
use crate::store::{FactSeqs, Stored, StoredFacts};

/// Facts are read this many at a time, which bounds the rows held as text.
pub(super) const FACTS_AT_ONCE: usize = 5_000;
/// A recalled group stays for a second of chain time for each this many of its facts.
const FACTS_PER_SECOND_STAYED: usize = 200;
const RECALLED: Residence = Residence { is_open: false, is_listed: true, is_filed: true, is_waiting: false };

impl State {
    /// Reads the wallets of these addresses and of all their kin.
    pub fn recall_wallets(&mut self, addresses: impl IntoIterator<Item = Address>) {
        self.ask(addresses.into_iter().map(Key::party));
    }

    /// Reads the dossiers of these keys, and the wallets that those name.
    pub(in crate::engine) fn ask(&mut self, keys: impl IntoIterator<Item = Key>) {
        let (mut keys, mut wallets, mut nominators) = (Vec::from_iter(keys), Vec::new(), Vec::new());
        let mut joining = Vec::new();
        loop {
            keys.retain(|&key| !key.is_order() && !std::mem::replace(&mut self.graph.node(key).is_asked, true));
            if keys.is_empty() {
                break;
            }
            self.archive.turn.idle.extend(&keys);
            let numbers = Vec::from_iter(keys.drain(..).map(|key| key.0));
            for (key, dossier) in self.archive.source.read(async |db| db.dossiers::<Dossier>(&numbers).await) {
                let node = self.graph.node(Key(key));
                joining.extend((node.joins || dossier.joins).then_some(Key(key)));
                keys.extend(dossier.successors.iter().chain(&dossier.predecessors));
                wallets.extend(&dossier.wallets);
                if !dossier.successors.is_empty() {
                    nominators.extend(dossier.wallets.iter().map(|&wallet| Nominator::Wallet(wallet)));
                }
                node.dossier = Some(Box::new(dossier));
            }
        }
        joining.into_iter().for_each(|key| self.graph.join(key));
        if !wallets.is_empty() {
            let found = self.archive.source.read(async |db| db.wallets(&wallets).await);
            found.into_iter().for_each(|wallet| _ = self.parties.recall_wallet(wallet));
        }
        self.recall_nominations(&nominators);
    }

    pub(super) fn recall_nominations(&mut self, nominators: &[Nominator]) {
        if !nominators.is_empty() {
            let found = self.archive.source.read(async |db| db.nominations(nominators).await);
            found.into_iter().for_each(|nomination| self.parties.nominations.insert(nomination));
        }
    }

    /// Makes `stored_order` answer for these ids, without bringing their books back.
    pub fn look_up_orders<'i>(&mut self, ids: impl IntoIterator<Item = &'i str>) {
        let read = |ids: &[&str]| self.archive.source.read(async |db| db.orders_named(ids).await);
        self.archive.turn.orders.look_up(ids, &self.stock.orders, read, |order| &order.id);
    }

    pub fn look_up_refunds<'i>(&mut self, ids: impl IntoIterator<Item = &'i str>) {
        let read = |ids: &[&str]| self.archive.source.read(async |db| db.refunds_named(ids).await);
        self.archive.turn.refunds.look_up(ids, &self.stock.refunds, read, |refund| &refund.id);
    }

    /// The id must have been looked up.
    pub(in crate::engine) fn stored_order(&self, id: &str) -> Option<&Stored<Order, OrderBook>> {
        self.stock.orders.get(id).or_else(|| self.archive.turn.orders.get(id))
    }

    pub(in crate::engine) fn stored_refund(&self, id: &str) -> Option<&Stored<Refund, RefundBook>> {
        self.stock.refunds.get(id).or_else(|| self.archive.turn.refunds.get(id))
    }

    /// Brings these orders into memory. Their groups follow once they are matched, or by `recall_groups`.
    pub(in crate::engine) fn recall_orders(&mut self, ids: &[&str]) {
        self.look_up_orders(ids.iter().copied());
        self.admit(StoredFacts { orders: self.archive.turn.orders.at_rest(ids), ..StoredFacts::default() }, RECALLED);
    }

    pub(in crate::engine) fn recall_order(&mut self, id: &str) -> Option<u64> {
        self.recall_orders(&[id]);
        self.stock.orders.seq_of(id)
    }

    pub(in crate::engine) fn recall_refund(&mut self, id: &str) -> Option<u64> {
        self.look_up_refunds([id]);
        self.admit(
            StoredFacts { refunds: self.archive.turn.refunds.at_rest(&[id]), ..StoredFacts::default() },
            RECALLED,
        );
        self.stock.refunds.seq_of(id)
    }

    pub fn recall_transfers(&mut self, ids: impl IntoIterator<Item = TransferId>) {
        let ids = Vec::from_iter(ids.into_iter().filter(|&id| self.stock.transfers.seq_of(id).is_none()));
        if !ids.is_empty() {
            let transfers = self.archive.source.read(async |db| db.transfers_named(&ids).await);
            self.admit(StoredFacts { transfers, ..StoredFacts::default() }, RECALLED);
        }
    }

    pub(in crate::engine) fn recall_blocks(&mut self, first: u64, last: u64) {
        if first <= self.archive.newest.0 {
            let seqs = self.archive.source.read(async |db| db.transfer_seqs_between(first, last).await);
            self.recall(seqs.into_iter().map(Fact::Transfer).collect());
        }
    }

    pub(in crate::engine) fn recall(&mut self, facts: Vec<Fact>) {
        self.read_facts(facts, RECALLED);
    }

    pub(super) fn read_facts(&mut self, mut facts: Vec<Fact>, residence: Residence) {
        facts.sort_unstable();
        facts.dedup();
        facts.retain(|&fact| !self.stock.has(fact));
        for facts in facts.chunks(FACTS_AT_ONCE) {
            let mut seqs = FactSeqs::default();
            for &fact in facts {
                match fact {
                    Fact::Order(seq) => seqs.orders.push(seq),
                    Fact::Refund(seq) => seqs.refunds.push(seq),
                    Fact::Transfer(seq) => seqs.transfers.push(seq),
                    Fact::Ruling(seq) => seqs.rulings.push(seq),
                }
            }
            let found = self.archive.source.read(async |db| db.facts(&seqs).await);
            self.admit(found, residence);
        }
    }

    /// Brings back all that these keys' dossiers list.
    pub(in crate::engine) fn wake(&mut self, keys: impl IntoIterator<Item = Key>) {
        let (mut facts, mut spilled) = (Vec::new(), Vec::new());
        for key in keys {
            let node = self.graph.node(key);
            if let Some(dossier) = node.at_rest() {
                facts.extend(&dossier.members);
                spilled.extend((dossier.later_rows > 0).then_some(key.0));
                let stay = Duration::from_secs((dossier.count / FACTS_PER_SECOND_STAYED) as u64);
                let until = self.evidence.clock.filter(|_| !stay.is_zero()).map(|clock| clock + stay);
                self.archive.lingering.extend(until.map(|until| (key, until)));
            }
            node.is_whole = true;
        }
        if !spilled.is_empty() {
            let rows = self.archive.source.read(async |db| db.later_dossier_rows::<Dossier>(&spilled).await);
            facts.extend(rows.into_iter().flat_map(|row| row.members));
        }
        self.recall(facts);
    }

    /// The groups of the seeds, with the dossiers and wallets of all their keys.
    pub(in crate::engine) fn groups(&mut self, seeds: &[Fact]) -> Vec<Group> {
        loop {
            let groups = self.graph.groups(seeds, &self.stock);
            let keys = groups.iter().flat_map(|group| &group.keys).copied();
            let unasked = Vec::from_iter(keys.filter(|key| !self.graph.nodes[key].is_asked));
            if unasked.is_empty() {
                return groups;
            }
            self.ask(unasked);
        }
    }

    /// Brings back every fact that these can affect or be affected by, and returns them all.
    pub(in crate::engine) fn recall_groups(&mut self, seeds: &[Fact]) -> Vec<Fact> {
        loop {
            self.meet_arrivals();
            let groups = self.groups(seeds);
            let keys = groups.iter().flat_map(|group| &group.keys);
            let at_rest = Vec::from_iter(keys.copied().filter(|key| self.graph.nodes[key].at_rest().is_some()));
            if at_rest.is_empty() {
                return groups.into_iter().flat_map(|group| group.facts).collect();
            }
            self.wake(at_rest);
        }
    }
}
