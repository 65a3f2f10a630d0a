//! Warnings that come while there is still time.

use super::verdict::Verdict;
use crate::domain::{AlertKind, Amount, Order, Refund, RefundStatus, Severity, Side, Timestamp, money};

impl Verdict<'_> {
    /// Whether the notice before a deadline has begun, and the deadline has not passed.
    pub fn is_approaching(&mut self, deadline: Timestamp) -> bool {
        self.has_reached(deadline - self.work.policy.deadline_notice) && !self.is_past(deadline)
    }

    pub fn warn_of_deadline(&mut self, deadline: Timestamp, amount: Amount, message: String) {
        self.alert((AlertKind::DeadlineApproaching, Severity::Warning), amount, None, message).due_at = Some(deadline);
    }

    /// An open case's warning stays after its deadline: nothing else would say that it was missed.
    pub fn case_deadline(&mut self, refund: &Refund, status: RefundStatus) {
        let is_open = matches!(status, RefundStatus::Requested | RefundStatus::Pending);
        let notice = self.work.policy.deadline_notice;
        let Some(deadline) = refund.case.deadline.filter(|&deadline| is_open && self.has_reached(deadline - notice))
        else {
            return;
        };
        let step = if status == RefundStatus::Requested { "Approve or deny it" } else { "Send it" };
        let message = format!(
            "The case of refund {}, for order {}, has its deadline on {}. {}",
            refund.id,
            refund.order_id,
            deadline.minute(),
            refund.case.next_action.as_ref().map_or_else(|| format!("{step}."), |action| format!("Next: {action}")),
        );
        self.warn_of_deadline(deadline, refund.amount, message);
    }

    /// `unclaimed` is what was paid, and has been neither refunded nor asked back.
    pub fn refund_window(&mut self, order: &Order, unclaimed: Amount) {
        let is_open = order.side == Side::Purchase && !unclaimed.is_zero();
        let Some(deadline) = order.refund_closes_at().filter(|&deadline| is_open && self.is_approaching(deadline))
        else {
            return;
        };
        let message = format!(
            "The refund window of purchase {}, for {}, closes on {}. If anything is wrong with it, ask the seller \
             before then.",
            order.id,
            money(unclaimed, order.asset),
            deadline.minute(),
        );
        self.warn_of_deadline(deadline, unclaimed, message);
    }
}
