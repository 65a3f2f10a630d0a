//! The escrow payments that orders have taken, and how far their events have been read.

pub mod check;
pub mod payments;
pub mod refunds;
mod verdicts;

use crate::domain::{Amount, EscrowStep, EscrowTerms, Followed, History, Scheme, Timestamp, Transfer};
use crate::matching::working_set::{Position, Slot, WorkingSet};

/// An escrow payment, with its transfers in chain order.
pub struct EscrowPayment {
    pub terms: EscrowTerms,
    /// The transfer into the store.
    pub hold: Position,
    pub legs: Vec<Position>,
    /// Whether its terms are known to be ours. Anyone can open a payment to a seller, on any terms.
    pub is_vouched_for: bool,
}

impl WorkingSet<'_> {
    pub fn is_escrowed(&self, slot: Slot) -> bool {
        self.obligations[slot].order.scheme == Scheme::AuthCapture
    }

    pub fn escrow_history(&self, slot: Slot) -> History {
        let order = self.obligations[slot].order;
        match order.followed() {
            Some(followed) => self.facts.evidence.escrow_history(followed, self.policy.opens_at(order)),
            None => History::Scanned,
        }
    }

    /// Whether events that are still being read may show the transfer to be part of an escrow payment.
    pub fn awaits_escrow(&self, transfer: &Transfer) -> bool {
        let is_unread = |address, since: Timestamp| {
            since <= transfer.timestamp
                && self.facts.evidence.escrow_history(Followed::Address(address), since) == History::Scanning
        };
        [transfer.from, transfer.to].into_iter().any(|address| {
            self.parties.escrowed_since(address).is_some_and(|first| is_unread(address, first - self.policy.skew))
        })
    }

    pub fn legs_of(&self, payment: &EscrowPayment, steps: &[EscrowStep]) -> Vec<Position> {
        let is_wanted =
            |position: &Position| self.transfers[*position].escrow_step().is_some_and(|step| steps.contains(&step));
        payment.legs.iter().copied().filter(is_wanted).collect()
    }

    pub fn sum_of(&self, payment: &EscrowPayment, steps: &[EscrowStep]) -> Amount {
        self.legs_of(payment, steps).into_iter().map(|position| self.transfers[position].amount).sum()
    }
}
