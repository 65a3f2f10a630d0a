//! Sums and views of a record's allocations.

use super::destinations::Risk;
use crate::domain::{Amount, Match, Outcome, Rule, Transfer};
use crate::matching::working_set::{Allocation, Position, Slot, WorkingSet};

pub fn sum<'p>(parts: impl IntoIterator<Item = &'p Allocation>) -> Amount {
    parts.into_iter().map(|part| part.amount).sum()
}

/// The part at which the running sum first passes `limit`.
pub fn first_beyond<'p>(parts: impl IntoIterator<Item = &'p Allocation>, limit: Amount) -> Option<&'p Allocation> {
    let mut total = Amount::ZERO;
    parts.into_iter().find(|part| {
        total += part.amount;
        total > limit
    })
}

/// The refunded transfers that may not have reached the payer.
#[derive(Default)]
pub struct Doubts {
    abandoned: Vec<Position>,
    unverified: Vec<Position>,
}

impl Doubts {
    pub fn add(&mut self, risk: &Risk<'_>) {
        self.abandoned.extend(risk.abandoned.iter().map(|part| part.position));
        self.unverified.extend(risk.unverified.iter().map(|part| part.position));
    }
}

impl WorkingSet<'_> {
    /// A refund counts only once a header vouches for its block: a wrong "settled" is the worst error.
    pub(super) fn is_final(&self, part: &Allocation) -> bool {
        let (evidence, transfer) = (self.facts.evidence, self.transfers[part.position]);
        evidence.is_final(transfer.block_number) && (part.outcome.is_none() || evidence.is_checked(transfer))
    }

    pub(super) fn finals<'p>(&self, parts: &'p [Allocation], outcome: Option<Outcome>) -> Vec<&'p Allocation> {
        parts.iter().filter(|part| part.outcome == outcome && self.is_final(part)).collect()
    }

    pub(super) fn matches(&self, slot: Slot, parts: &[Allocation], doubts: &Doubts) -> Vec<Match> {
        (parts.iter())
            .map(|part| {
                let &Transfer { id, tx_hash, log_index, timestamp, from, to, asset, .. } =
                    self.transfers[part.position];
                let &Allocation { amount, rule, outcome, .. } = part;
                let (is_final, unverified) = (self.is_final(part), doubts.unverified.contains(&part.position));
                Match {
                    transfer_id: id,
                    tx_hash,
                    log_index,
                    timestamp,
                    from,
                    to,
                    asset,
                    amount,
                    rule,
                    is_final,
                    outcome,
                    at_risk: unverified || doubts.abandoned.contains(&part.position),
                    unverified,
                    unknown_sender: outcome.is_some() && rule != Rule::Escrow && !self.accepts_sender(slot, from),
                    legs: self.way(part.position).iter().flat_map(|way| &way.legs).map(|leg| leg.as_hop()).collect(),
                }
            })
            .collect()
    }
}
