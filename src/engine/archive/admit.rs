//! What comes into memory with a fact: its order, its evidence, and whatever at rest it may meet.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{Address, Amount, Hash, Nominator, Timestamp};
use settlewatch_core::matching::near_amounts;

use super::Residence;
use super::recall::FACTS_AT_ONCE;
use crate::engine::State;
use crate::engine::links::{Fact, is_paid_by_its_payer};
use crate::store::{Stored, StoredFacts};

impl State {
    pub(super) fn admit(&mut self, mut found: StoredFacts, residence: Residence) {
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
        let with_alerts = if self.alerts.has_some_at_rest { facts } else { &[] };
        let subjects = Vec::from_iter(with_alerts.iter().filter_map(|&fact| self.stock.subject(fact)));
        let (proofs, cleared, alerts) = self.archive.source.read(async |db| {
            let alerts = db.dealt_with_alerts(&subjects).await?;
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
        let mut awaited: HashMap<Address, (Timestamp, BTreeSet<Amount>, HashSet<Hash>)> = HashMap::default();
        for fact in arrivals {
            match fact {
                Fact::Order(seq) => {
                    let order = &self.stock.orders[seq].record;
                    claims.extend(order.tx_hash.filter(|_| !is_paid_by_its_payer(order)));
                    let opens_at = self.policy.opens_at(order);
                    if order.payer.is_none() && opens_at <= self.archive.newest.1 {
                        let none = || (opens_at, BTreeSet::new(), HashSet::default());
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
                    let nearest = amounts.range(..amount).next_back().into_iter().chain(amounts.range(amount..).next());
                    nearest.into_iter().any(|&price| near_amounts(price).contains(&amount))
                        || nonce.is_some_and(|nonce| nonces.contains(&nonce))
                };
                seqs.extend(db.transfer_seqs_to(*payee, *since, fits).await?);
            }
            Ok(seqs)
        });
        self.recall(seqs.into_iter().map(Fact::Transfer).collect());
    }
}
