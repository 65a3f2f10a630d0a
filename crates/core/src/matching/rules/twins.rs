//! Which of several equal open orders a payment is for.
//!
//! People pay at once or not at all, so a payment soon after an order is for that order. Orders that were made
//! together, and invoices that have all waited, go oldest first.

use std::hash::Hash;
use std::ops::Range;
use std::time::Duration;

use crate::matching::sweep::Queues;
use crate::matching::working_set::{Position, Slot, WorkingSet};

/// Orders this close in time were made together. An order may also be written down this long after its payment.
pub const TOGETHER: Duration = Duration::from_secs(10);
/// A payment within this time of an order is surely not for one that is yet to be made.
pub const AT_ONCE: Duration = Duration::from_secs(60);
/// Past this, a checkout has become an invoice.
pub const SOON: Duration = Duration::from_secs(15 * 60);

const MILLISECOND: Duration = Duration::from_millis(1);

/// The orders in one queue that may take one transfer.
pub struct Twins<'q, K> {
    pub work: &'q WorkingSet<'q>,
    pub queues: &'q Queues<K>,
    pub key: K,
    pub position: Position,
}

impl<K: Copy + Eq + Hash> Twins<'_, K> {
    pub fn among(&self, slots: Range<Slot>) -> impl DoubleEndedIterator<Item = Slot> {
        self.queues.takers_among(self.work, &self.key, self.position, slots)
    }

    fn waited(&self, slot: Slot) -> Duration {
        self.work.transfers[self.position].timestamp.since(self.work.obligations[slot].order.created_at)
    }

    /// The first slot of the orders that were made at most this long before that one.
    fn back_from(&self, slot: Slot, span: Duration) -> Slot {
        self.work.first_order_after(self.work.obligations[slot].order.created_at - span - MILLISECOND)
    }

    /// The first slot of the orders that were made after the payment. A block's time is cut to the second.
    pub fn first_later(&self) -> Slot {
        self.work
            .first_order_after(self.work.transfers[self.position].timestamp + (Duration::from_secs(1) - MILLISECOND))
    }

    /// The first slot of the orders that a customer may still have been paying.
    pub fn first_recent(&self) -> Slot {
        self.work.first_order_after(self.work.transfers[self.position].timestamp - SOON - MILLISECOND)
    }

    /// The order nearest in time to the payment, if any is near.
    fn nearest(&self) -> Option<Slot> {
        let (first_later, paid_at) = (self.first_later(), self.work.transfers[self.position].timestamp);
        let before = self.among(0..first_later).next_back();
        let after = || self.among(first_later..self.work.first_order_after(paid_at + TOGETHER)).next();
        let within = |span| before.filter(|&slot| self.waited(slot) <= span);
        within(AT_ONCE).or_else(after).or_else(|| within(SOON))
    }

    pub fn likeliest(&self) -> Option<Slot> {
        let mut all = self.queues.takers(self.work, &self.key, self.position);
        let oldest = all.next()?;
        // A block's time is cut to the second, so the nearest order may be up to a second younger than the payment.
        if self.waited(oldest) <= TOGETHER - Duration::from_secs(1) || all.next().is_none() {
            return Some(oldest);
        }
        self.nearest().map_or(Some(oldest), |nearest| self.among(self.back_from(nearest, TOGETHER)..nearest + 1).next())
    }

    /// The slots of the orders that the payment may well be for, if its sender says nothing. `likeliest` is among them.
    pub fn rivals(&self, likeliest: Slot) -> Range<Slot> {
        let (first_later, made_at) = (self.first_later(), self.work.obligations[likeliest].order.created_at);
        let end = if likeliest < first_later { first_later } else { self.work.first_order_after(made_at + TOGETHER) };
        let start = self.nearest().map_or(0, |nearest| self.back_from(nearest, AT_ONCE.max(2 * self.waited(nearest))));
        start.min(likeliest)..end
    }
}
