//! What an escrow adds to an order's book: its hold, and its two deadlines.

use crate::domain::{
    Alert, AlertKind, Amount, EscrowBook, EscrowStep, OrderStatus, Severity, Side, Timestamp, Transfer, money,
};
use crate::matching::judge::verdict::Verdict;
use crate::matching::working_set::Slot;

impl Verdict<'_> {
    pub fn escrow_book(&mut self, slot: Slot) -> Option<EscrowBook> {
        let work = self.work;
        let payment = work.escrows.get(&slot)?;
        let legs: Vec<&Transfer> = payment.legs.iter().map(|&position| work.transfers[position]).collect();
        let mut book = crate::escrow::book(payment.terms, &legs, |leg| work.facts.evidence.is_final(leg.block_number));
        if !book.refundable.is_zero() && self.has_reached(book.terms.refund_deadline) {
            book.refundable = Amount::ZERO;
        }
        Some(book)
    }

    /// Of an order that has not been paid its amount. `None` leaves it to be judged by what it got.
    pub fn escrow_status(&self, slot: Slot, book: &EscrowBook) -> Option<OrderStatus> {
        let work = self.work;
        let payment = &work.escrows[&slot];
        // A refund on its way unsettles nothing.
        let is_moving = |leg: &Transfer| {
            !work.facts.evidence.is_final(leg.block_number)
                && !matches!(leg.escrow_step(), Some(EscrowStep::Funding | EscrowStep::Refund))
        };
        match book {
            _ if payment.legs.iter().any(|&leg| is_moving(work.transfers[leg])) => Some(OrderStatus::Confirming),
            _ if !book.held.is_zero() => Some(OrderStatus::Held),
            _ if work.obligations[slot].allocations.is_empty() && book.captured.is_zero() => Some(OrderStatus::Voided),
            // The amount was a ceiling, and the operator has taken what it was owed.
            _ => (payment.is_vouched_for && work.order_paid(slot) >= book.captured).then_some(OrderStatus::Paid),
        }
    }

    /// `owed_back` is what the order's recorded refunds still lack.
    pub fn escrow_deadlines(&mut self, slot: Slot, book: &EscrowBook, owed_back: Amount) {
        let (order, hold) = (self.work.obligations[slot].order, self.work.escrows[&slot].hold);
        let (terms, is_sale) = (book.terms, order.side == Side::Sale);
        let held = money(book.held, order.asset);
        if !book.held.is_zero() && self.has_reached(terms.capture_deadline) {
            let advice = match is_sale {
                true => "Void the hold, and if anything was delivered, ask to be paid again",
                false => "Reclaim it from the escrow with the paying wallet",
            };
            let message = format!(
                "{held} of order {} is still in escrow, and the time to capture it ended on {}. {advice}.",
                order.id,
                terms.capture_deadline.minute(),
            );
            let alert = self.alert((AlertKind::HoldReclaimable, Severity::Warning), book.held, Some(hold), message);
            (alert.address, alert.occurred_at) = (Some(terms.contract), Some(terms.capture_deadline));
            alert.due_at = Some(terms.capture_deadline);
        }
        if order.cancelled {
            return;
        }
        // Most holds are captured within seconds.
        if is_sale && !book.held.is_zero() && self.is_near(terms.capture_deadline) && self.grace_is_over(hold) {
            let message = format!(
                "{held} of order {} is held in escrow, and can be captured only before {}. Capture it, or void the \
                 hold.",
                order.id,
                terms.capture_deadline.minute(),
            );
            return self.warn_of_deadline(terms.capture_deadline, book.held, message);
        }
        let at_stake = if is_sale { owed_back.min(book.refundable) } else { book.refundable };
        if !at_stake.is_zero() && self.is_near(terms.refund_deadline) {
            let advice = match is_sale {
                true => "That much is owed: refund it before then, or by a plain transfer afterwards",
                false => "If anything is owed back, ask the seller before then",
            };
            let message = format!(
                "The escrow can refund {} of order {} only before {}. {advice}.",
                money(at_stake, order.asset),
                order.id,
                terms.refund_deadline.minute(),
            );
            // An order has one alert of a kind, and the nearer deadline is the one to hear of.
            let is_warning = |alert: &Alert| alert.kind == AlertKind::DeadlineApproaching;
            self.finding.alerts.retain(|alert| !is_warning(alert) || alert.due_at < Some(terms.refund_deadline));
            if !self.finding.alerts.iter().any(is_warning) {
                self.warn_of_deadline(terms.refund_deadline, at_stake, message);
            }
        }
    }

    /// The contract refuses from the deadline's own second on.
    fn is_near(&mut self, deadline: Timestamp) -> bool {
        self.is_approaching(deadline) && !self.has_reached(deadline)
    }
}
