//! Rulings on a refund's case, and the news of every change of status.

use serde::Serialize;
use settlewatch_core::domain::{
    Amount, CaseOutcome, CaseRuling, FieldError, Handling, OrderStatus, OrderView, RefundStatus, RefundView,
};
use settlewatch_core::matching::question::{Verdict, judge_refund};

use super::{Refusal, State};
use crate::config::alerts::Statuses;

#[derive(Serialize)]
struct StatusChange<'a, V, S> {
    #[serde(flatten)]
    view: &'a V,
    /// Null for a new record.
    previous_status: Option<S>,
    /// What the match API would say of a refund.
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<Verdict>,
}

impl State {
    /// The same ruling again changes nothing. `amount` is an approval's, by default what was asked for.
    pub fn rule_on_case(
        &mut self,
        id: &str,
        outcome: CaseOutcome,
        amount: Option<Amount>,
        handling: Handling,
    ) -> Result<(), Refusal> {
        let seq = self.recall_refund(id).ok_or(Refusal::NotFound)?;
        let entry = &self.stock.refunds[seq];
        let mut refund = entry.record.clone();
        let conflict = |cause: String| Err(Refusal::Conflict(0, FieldError::new("id", cause)));
        // A refund that is only requested takes no transfer, so money sent for it stands as undeclared.
        let order = self.stock.orders.get(&refund.order_id).and_then(|order| order.book.as_ref());
        let is_undeclared =
            order.is_some_and(|book| book.undeclared_refunds.iter().any(|sent| sent.amount == refund.amount));
        let has_money = is_undeclared
            || !refund.settlements.is_empty()
            || entry.book.as_ref().is_some_and(|book| !book.matches.is_empty());
        match (outcome, refund.void_status()) {
            (CaseOutcome::Approved, None) if amount.is_none_or(|amount| amount == refund.amount) => return Ok(()),
            (CaseOutcome::Denied, Some(RefundStatus::Denied))
            | (CaseOutcome::Withdrawn, Some(RefundStatus::Withdrawn)) => return Ok(()),
            (_, Some(RefundStatus::Cancelled)) => return conflict("names a cancelled refund".into()),
            (CaseOutcome::Approved, None) => {
                return conflict(format!("names a refund that is approved already, for {}", refund.amount));
            }
            (CaseOutcome::Denied | CaseOutcome::Withdrawn, _) if has_money => {
                return conflict("names a refund for which money has been sent".into());
            }
            _ => {}
        }
        let requested_amount = refund.case.ruling.as_ref().map_or(refund.amount, |earlier| earlier.requested_amount);
        if outcome == CaseOutcome::Approved {
            (refund.amount, refund.approved_at, refund.due_at) =
                (amount.unwrap_or(requested_amount), Some(handling.at), None);
        }
        refund.case.ruling = Some(Box::new(CaseRuling { outcome, requested_amount, handling }));
        self.amend_refund(id, |_| Ok(refund))
    }

    pub(super) fn order_status_changed(&mut self, view: &OrderView, previous_status: OrderStatus) {
        let change = StatusChange { view, previous_status: Some(previous_status), verdict: None };
        self.tell_status("order.status_changed", &view.order.id, Statuses::All, &change);
    }

    pub(super) fn refund_status_changed(&mut self, view: &RefundView, previous_status: Option<RefundStatus>) {
        let change = StatusChange { view, previous_status, verdict: Some(judge_refund(view).0) };
        self.tell_status("refund.status_changed", &view.refund.id, Statuses::Refunds, &change);
    }

    /// The event log has the change already, so this one is written only for webhooks that take it.
    fn tell_status(&mut self, kind: &str, id: &str, least: Statuses, change: &impl Serialize) {
        let mut endpoints = self.alerts.routing.status_endpoints(least).peekable();
        if endpoints.peek().is_some() {
            let event = self.writes.event(kind, id, change);
            endpoints.for_each(|endpoint| self.writes.notify(endpoint, event, &format!("{kind} {id}")));
        }
    }
}
