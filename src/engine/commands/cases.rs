//! Rulings on a refund's case, and refunds that are paid by other means.

use anyhow::Result;
use settlewatch_core::domain::{Amount, CaseOutcome, CaseRuling, Handling, RefundStatus, Settlement};

use super::records::{self, amend_refund};
use crate::engine::{Change, Command, Refusal};

const MAX_SETTLEMENTS: usize = 100;

/// The same ruling again changes nothing.
pub struct RuleOnCase {
    pub refund_id: String,
    pub outcome: CaseOutcome,
    /// An approval's, by default what was asked for.
    pub amount: Option<Amount>,
    pub handling: Handling,
}

impl Command for RuleOnCase {
    type Output = ();
    const READS_BOOKS: bool = true;

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let &Self { outcome, amount, ref handling, .. } = self;
        let stored = records::refund(change, &self.refund_id).await?.ok_or(Refusal::NotFound)?;
        let mut refund = stored.1.record.clone();
        let conflict = |cause: &str| Err(Refusal::conflict("id", cause));
        // A refund that is only requested takes no transfer, so money sent for it stands as undeclared.
        let order = records::order(change, &refund.order_id).await?.and_then(|(_, order)| order.book);
        let has_money = order
            .is_some_and(|book| book.undeclared_refunds.iter().any(|sent| sent.amount == refund.amount))
            || !refund.settlements.is_empty()
            || stored.1.book.as_ref().is_some_and(|book| !book.matches.is_empty());
        match (outcome, refund.void_status()) {
            (CaseOutcome::Approved, None) if amount.is_none_or(|amount| amount == refund.amount) => return Ok(()),
            (CaseOutcome::Denied, Some(RefundStatus::Denied))
            | (CaseOutcome::Withdrawn, Some(RefundStatus::Withdrawn)) => return Ok(()),
            (_, Some(RefundStatus::Cancelled)) => return conflict("names a cancelled refund"),
            (CaseOutcome::Approved, None) => {
                return conflict(&format!("names a refund that is approved already, for {}", refund.amount));
            }
            (CaseOutcome::Denied | CaseOutcome::Withdrawn, _) if has_money => {
                return conflict("names a refund for which money has been sent");
            }
            _ => {}
        }
        let requested_amount = refund.case.ruling.as_ref().map_or(refund.amount, |earlier| earlier.requested_amount);
        if outcome == CaseOutcome::Approved {
            (refund.amount, refund.approved_at, refund.due_at) =
                (amount.unwrap_or(requested_amount), Some(handling.at), None);
            refund.approved_by.clone_from(&handling.key);
        }
        refund.case.ruling = Some(Box::new(CaseRuling { outcome, requested_amount, handling: handling.clone() }));
        amend_refund(change, stored, refund).await
    }
}

/// Closes some of the refund of this id by credit, processor or card. Gives whether that was new.
pub struct Settle(pub String, pub Settlement);

impl Command for Settle {
    type Output = bool;

    async fn run(&self, change: &mut Change<'_>) -> Result<bool> {
        let (stored, new) = (records::refund(change, &self.0).await?.ok_or(Refusal::NotFound)?, &self.1);
        let mut refund = stored.1.record.clone();
        let left = refund.amount - refund.settled_elsewhere();
        let (field, cause) = match refund
            .settlements
            .iter()
            .find(|old| (old.channel, &old.reference) == (new.channel, &new.reference))
        {
            Some(old) if old.amount == new.amount => return Ok(false),
            Some(old) => ("reference", format!("is taken by a settlement of {}", old.amount)),
            None if !refund.is_owed() => ("amount", "cannot be settled, since the refund is not owed".into()),
            None if new.amount > left => ("amount", format!("is more than the {left} that other settlements leave")),
            None if refund.settlements.len() == MAX_SETTLEMENTS => {
                ("reference", format!("is over the limit of {MAX_SETTLEMENTS} settlements"))
            }
            None => {
                refund.settlements.push(Settlement { key: change.actor.clone(), ..new.clone() });
                return amend_refund(change, stored, refund).await.map(|()| true);
            }
        };
        Err(Refusal::conflict(field, cause))
    }
}
