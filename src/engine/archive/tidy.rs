//! Drops the wallets and the evidence that no fact in memory needs for now.

use foldhash::HashSet;
use settlewatch_core::domain::{Nominator, Subject};

use crate::engine::State;
use crate::engine::links::{Fact, Key};

/// Evidence is sifted when it has doubled and grown by this, so that sifting costs little for each item.
const EVIDENCE_TO_SPARE: usize = if cfg!(test) { 0 } else { 5_000 };

/// A payer with more unpaid orders is likely to pay one soon, so its dossier stays.
const MOST_WAITING: usize = 8;

impl State {
    pub(super) fn forget_past_of(&mut self, fact: Fact) {
        let Some(subject) = self.stock.subject(fact) else { return };
        match &subject {
            Subject::Order(id) => self.parties.nominations.forget(&Nominator::Order(id.clone())),
            Subject::Refund(id) => {
                self.evidence.proofs.remove(id);
                self.parties.nominations.forget(&Nominator::Refund(id.clone()));
            }
            // A removed transfer's clearance and alerts have been dealt with, and may be its successor's by now.
            Subject::Transfer(id) if self.stock.transfers.seq_of(*id).map(Fact::Transfer) != Some(fact) => return,
            Subject::Transfer(id) => _ = self.evidence.cleared.remove(id),
            _ => {}
        }
        self.alerts.let_go(&subject);
    }

    pub(super) fn tidy(&mut self, keys: Vec<Key>) {
        let mut seen = HashSet::default();
        for key in keys {
            if self.graph.nodes.contains_key(&key) && self.is_idle(key) && !seen.contains(&key) {
                let family = self.graph.reach(key, |node| node.successors().iter().chain(node.predecessors()));
                match family.iter().all(|&key| self.is_idle(key)) {
                    true => family.into_iter().for_each(|key| self.forget_key(key)),
                    false => seen.extend(family),
                }
            }
        }
        self.sift_evidence();
    }

    /// Wallets with a role stay, since they bear on every group.
    fn is_idle(&self, key: Key) -> bool {
        self.graph.nodes.get(&key).is_none_or(|node| {
            let mut wallets = node.dossier.iter().flat_map(|dossier| &dossier.wallets);
            let only_waits = node.facts.len() <= MOST_WAITING
                && node.facts.iter().all(|fact| self.archive.residences[fact].is_waiting);
            only_waits && !wallets.any(|&wallet| self.parties.has_role(wallet))
        })
    }

    fn forget_key(&mut self, key: Key) {
        let dossier = self.graph.forget(key);
        dossier.iter().flat_map(|dossier| &dossier.wallets).for_each(|&wallet| self.parties.forget_wallet(wallet));
    }

    fn sift_evidence(&mut self) {
        let count = |state: &Self| state.evidence.receipts.len() + state.evidence.checked_blocks.len();
        if count(self) <= 2 * self.archive.evidence_kept + EVIDENCE_TO_SPARE {
            return;
        }
        self.evidence.receipts.retain(|&hash, _| !self.graph.facts_at(Key::transaction(hash)).is_empty());
        let transfers = &self.stock.transfers;
        self.evidence.checked_blocks.retain(|_, &mut block| transfers.between(block, block).next().is_some());
        self.archive.evidence_kept = count(self);
    }
}
