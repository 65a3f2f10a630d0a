//! Brings facts back from the database, with the wallets and the evidence that they rest on.

use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::{Dossier, Residence};
use crate::domain::{Address, Amount, Hash, Nominator, Order, OrderBook, Refund, RefundBook, Timestamp, TransferId};
use crate::engine::State;
use crate::engine::links::{Fact, Key, is_paid_by_its_payer};
use crate::store::{Stored, StoredFacts};

/// Facts are read this many at a time, which bounds the rows held as text.
const FACTS_AT_ONCE: usize = 5_000;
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

    fn recall_nominations(&mut self, nominators: &[Nominator]) {
        if !nominators.is_empty() {
            let found = self.archive.source.read(async |db| db.nominations(nominators).await);
            found.into_iter().for_each(|nomination| self.parties.nominations.insert(nomination));
        }
    }

    /// Makes `stored_order` answer for these ids, without bringing their books back.
    pub fn look_up_orders<'i>(&mut self, ids: impl IntoIterator<Item = &'i str>) {
        let known = &mut self.archive.turn.orders;
        let is_new = |id: &&str| self.stock.orders.seq_of(id).is_none() && !known.contains_key(*id);
        let ids = Vec::from_iter(ids.into_iter().filter(is_new));
        if !ids.is_empty() {
            known.extend(ids.iter().map(|&id| (id.to_owned(), None)));
            let found = self.archive.source.read(async |db| db.orders_named(&ids).await);
            known.extend(found.into_iter().map(|row| (row.1.record.id.clone(), Some(Box::new(row)))));
        }
    }

    pub fn look_up_refunds<'i>(&mut self, ids: impl IntoIterator<Item = &'i str>) {
        let known = &mut self.archive.turn.refunds;
        let is_new = |id: &&str| self.stock.refunds.seq_of(id).is_none() && !known.contains_key(*id);
        let ids = Vec::from_iter(ids.into_iter().filter(is_new));
        if !ids.is_empty() {
            known.extend(ids.iter().map(|&id| (id.to_owned(), None)));
            let found = self.archive.source.read(async |db| db.refunds_named(&ids).await);
            known.extend(found.into_iter().map(|row| (row.1.record.id.clone(), Some(Box::new(row)))));
        }
    }

    /// The id must have been looked up.
    pub(in crate::engine) fn stored_order(&self, id: &str) -> Option<&Stored<Order, OrderBook>> {
        self.stock.orders.get(id).or_else(|| self.archive.turn.orders[id].as_ref().map(|row| &row.1))
    }

    pub(in crate::engine) fn stored_refund(&self, id: &str) -> Option<&Stored<Refund, RefundBook>> {
        self.stock.refunds.get(id).or_else(|| self.archive.turn.refunds[id].as_ref().map(|row| &row.1))
    }

    /// Brings these orders into memory. Their groups follow once they are matched, or by `recall_groups`.
    pub(in crate::engine) fn recall_orders(&mut self, ids: &[&str]) {
        self.look_up_orders(ids.iter().copied());
        let at_rest = ids.iter().filter_map(|&id| self.archive.turn.orders.get(id)?.as_deref().cloned());
        self.admit(StoredFacts { orders: at_rest.collect(), ..StoredFacts::default() }, RECALLED);
    }

    pub(in crate::engine) fn recall_order(&mut self, id: &str) -> Option<u64> {
        self.recall_orders(&[id]);
        self.stock.orders.seq_of(id)
    }

    pub(in crate::engine) fn recall_refund(&mut self, id: &str) -> Option<u64> {
        self.recall_refunds(&[id]);
        self.stock.refunds.seq_of(id)
    }

    fn recall_refunds(&mut self, ids: &[&str]) {
        self.look_up_refunds(ids.iter().copied());
        let at_rest = ids.iter().filter_map(|&id| self.archive.turn.refunds.get(id)?.as_deref().cloned());
        self.admit(StoredFacts { refunds: at_rest.collect(), ..StoredFacts::default() }, RECALLED);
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
            let mut seqs: [Vec<u64>; 4] = Default::default();
            facts.iter().map(|&fact| u64::from(fact)).for_each(|code| seqs[(code & 3) as usize].push(code >> 2));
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

    fn admit(&mut self, mut found: StoredFacts, residence: Residence) {
        let mut facts = Vec::new();
        for (seq, order) in std::mem::take(&mut found.orders) {
            if !self.stock.has(Fact::Order(seq)) {
                self.stock.orders.insert(seq, order.record.id.as_str().into(), order);
                self.want_escrow(seq);
                facts.push(Fact::Order(seq));
            }
        }
        let StoredFacts { refunds, transfers, rulings, .. } = found;
        for (seq, refund) in refunds {
            if !self.stock.has(Fact::Refund(seq)) {
                self.stock.refunds.insert(seq, refund.record.id.as_str().into(), refund);
                facts.push(Fact::Refund(seq));
            }
        }
        // The database still has the row of one that has been removed since the last commit.
        for (seq, transfer) in transfers {
            if !self.stock.has(Fact::Transfer(seq)) {
                self.stock.transfers.insert(seq, transfer);
                facts.push(Fact::Transfer(seq));
            }
        }
        for (seq, ruling) in rulings {
            self.stock.rulings.insert(seq, ruling);
            facts.push(Fact::Ruling(seq));
        }
        if facts.is_empty() {
            return;
        }
        for &fact in &facts {
            self.graph.add(fact, &self.stock);
            self.archive.residences.insert(fact, residence);
        }
        if residence.is_waiting {
            return;
        }
        let parents = Vec::from_iter(facts.iter().filter_map(|&fact| self.stock.parent(fact)).map(str::to_owned));
        self.recall_orders(&Vec::from_iter(parents.iter().map(String::as_str)));
        self.ask_about(&facts);
        self.recall_past_of(&facts);
        match residence.is_open {
            true => self.archive.turn.arrivals.extend(facts),
            false => self.archive.turn.closed.extend(facts),
        }
    }

    /// What only a fact that was stored before can have.
    fn recall_past_of(&mut self, facts: &[Fact]) {
        let (mut nominators, mut refund_ids, mut transfer_ids) = (Vec::new(), Vec::new(), Vec::new());
        for &fact in facts {
            match fact {
                Fact::Order(seq) => {
                    let Stored { record, first_record, .. } = &self.stock.orders[seq];
                    let has_named = record.refund_to.is_some() || first_record.is_some();
                    nominators.extend(has_named.then(|| Nominator::Order(record.id.clone())));
                }
                Fact::Refund(seq) => refund_ids.push(self.stock.refunds[seq].record.id.clone()),
                Fact::Transfer(seq) => transfer_ids.push(self.stock.transfers.ever(seq).id),
                Fact::Ruling(_) => {}
            }
        }
        nominators.extend(refund_ids.iter().cloned().map(Nominator::Refund));
        self.recall_nominations(&nominators);
        let subjects = Vec::from_iter(facts.iter().filter_map(|&fact| self.stock.subject(fact)));
        let (proofs, cleared, alerts) = self.archive.source.read(async |db| {
            let alerts = db.dealt_with_alerts(if self.alerts.has_some_at_rest { &subjects } else { &[] }).await?;
            Ok((db.proofs(&refund_ids).await?, db.cleared(&transfer_ids).await?, alerts))
        });
        proofs.into_iter().for_each(|(id, proof)| _ = self.evidence.proofs.entry(id).or_insert(proof));
        self.evidence.cleared.extend(cleared);
        self.alerts.recall(alerts);
    }

    /// Reads the dossiers that these facts lead to, and the receipts and headers that bear on them.
    fn ask_about(&mut self, facts: &[Fact]) {
        let (mut keys, mut claims, mut blocks) = (Vec::new(), HashSet::default(), HashSet::default());
        for &fact in facts {
            let is_transfer = matches!(fact, Fact::Transfer(_));
            keys.extend(self.stock.links(fact).iter().filter(|link| link.joins || is_transfer).map(|link| link.key));
            match fact {
                Fact::Order(seq) => claims.extend(self.stock.orders[seq].record.tx_hash),
                Fact::Refund(seq) => claims.extend(self.stock.refunds[seq].record.tx_hash),
                Fact::Transfer(seq) => blocks.extend(self.stock.transfers.ever(seq).block_hash),
                Fact::Ruling(_) => {}
            }
        }
        self.ask(keys);
        let claims = Vec::from_iter(claims.into_iter().filter(|hash| !self.evidence.receipts.contains_key(hash)));
        let blocks = Vec::from_iter(blocks.into_iter().filter(|hash| !self.evidence.checked_blocks.contains_key(hash)));
        if !(claims.is_empty() && blocks.is_empty()) {
            let source = &self.archive.source;
            let (receipts, blocks) =
                source.read(async |db| Ok((db.receipts(&claims).await?, db.checked(&blocks).await?)));
            let fork = self.archive.turn.fork;
            let stands =
                |(_, receipt): &(Hash, _)| fork.is_none_or(|fork| !crate::engine::reorgs::undoes(fork, receipt));
            self.evidence.receipts.extend(receipts.into_iter().filter(stands));
            let blocks = blocks.into_iter().filter(|(_, number)| fork.is_none_or(|fork| *number <= fork.number));
            self.evidence.checked_blocks.extend(blocks);
        }
    }

    /// Finds what new facts may meet. A transfer is filed by its parties alone, so other ways to it need a query.
    pub(in crate::engine) fn meet_arrivals(&mut self) {
        let arrivals = std::mem::take(&mut self.archive.turn.arrivals);
        if arrivals.is_empty() {
            return;
        }
        arrivals.chunks(FACTS_AT_ONCE).for_each(|facts| self.ask_about(facts));
        let mut claims = Vec::new();
        let mut awaited: HashMap<Address, (Timestamp, HashSet<Amount>, HashSet<Hash>)> = HashMap::default();
        for fact in arrivals {
            match fact {
                Fact::Order(seq) => {
                    let order = &self.stock.orders[seq].record;
                    claims.extend(order.tx_hash.filter(|_| !is_paid_by_its_payer(order)));
                    let opens_at = self.policy.opens_at(order);
                    if order.payer.is_none() && opens_at <= self.archive.newest.1 {
                        let none = || (opens_at, HashSet::default(), HashSet::default());
                        let (since, amounts, nonces) = awaited.entry(order.payee).or_insert_with(none);
                        *since = opens_at.min(*since);
                        amounts.insert(order.amount);
                        nonces.extend(order.nonce);
                    }
                }
                Fact::Refund(seq) => claims.extend(self.stock.refunds[seq].record.tx_hash),
                Fact::Ruling(seq) => claims.push(self.stock.rulings[&seq].tx_hash),
                Fact::Transfer(_) => {}
            }
        }
        if claims.is_empty() && awaited.is_empty() {
            return;
        }
        let seqs = self.archive.source.read(async |db| {
            let mut seqs = db.transfer_seqs_in(&claims).await?;
            for (payee, (since, amounts, nonces)) in &awaited {
                let fits = |amount, nonce: Option<Hash>| {
                    amounts.contains(&amount) || nonce.is_some_and(|nonce| nonces.contains(&nonce))
                };
                seqs.extend(db.transfer_seqs_to(*payee, *since, fits).await?);
            }
            Ok(seqs)
        });
        self.recall(seqs.into_iter().map(Fact::Transfer).collect());
    }
}
