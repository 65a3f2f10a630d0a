//! Making a payout, cancelling it, and recording what has become of it.

use anyhow::Result;
use settlewatch_core::domain::{Alert, Handling, PayoutShare, Refund, Subject, Timestamp};

use super::draft::{Candidates, Vetting, draft};
use super::{CANCEL_WARNING, LineStatus, Payout, PayoutStatus, review};
use crate::engine::commands::records::{self, restate_refund};
use crate::engine::commands::shares::reserve;
use crate::engine::{Change, Command, Refusal, alerts};

/// Checks and reserves in one change, so that two callers never get the same refund.
pub struct MakePayout(pub Candidates, pub Vetting);

impl Command for MakePayout {
    type Output = Payout;
    const READS_BOOKS: bool = true;

    async fn run(&self, change: &mut Change<'_>) -> Result<Payout> {
        let (state, db) = change.state_and_db().await?;
        let (mut payout, shares) = draft(state, db, &self.0, &self.1).await?;
        let since = state.position.map_or(Timestamp::MIN, |position| position.proven.time).whole_second();
        payout.summary.id = format!("po_{}", db.payout_count().await? + 1);
        payout.summary.created_by.clone_from(&change.actor);
        payout.seq = change.writes().event("payout.created", &payout.summary.id, &payout.summary);
        payout.save(change.writes());

        let (summary, mut refunds) = (&payout.summary, records::refunds(change, &payout.refund_ids()).await?);
        let mut reserved = Vec::new();
        for line in &payout.contents.lines {
            for stored in line.refund_ids.iter().filter_map(|id| refunds.remove(id)) {
                let share = PayoutShare {
                    id: summary.id.clone(),
                    destination: line.destination,
                    amount: shares[&stored.1.record.id],
                    line_amount: line.amount,
                    after_block: summary.after_block,
                    since,
                };
                reserved.push((stored, share));
            }
        }
        reserved.sort_unstable_by_key(|((seq, _), _)| *seq);
        reserve(change, reserved).await.map(|()| payout)
    }
}

/// Frees the refunds that the payout has not sent.
async fn release(change: &mut Change<'_>, payout: &Payout) -> Result<()> {
    let mut refunds = Vec::from_iter(records::refunds(change, &payout.refund_ids()).await?.into_values());
    refunds.sort_unstable_by_key(|(seq, _)| *seq);
    for stored in refunds {
        let is_own = stored.1.record.payout.as_ref().is_some_and(|share| share.id == payout.summary.id);
        if is_own && stored.1.book.as_ref().is_some_and(|book| book.reserved) {
            let freed = Refund { payout: None, ..stored.1.record.clone() };
            restate_refund(change, stored, freed);
        }
    }
    Ok(())
}

/// Cancelling again changes nothing.
pub struct CancelPayout(pub String, pub Handling);

impl Command for CancelPayout {
    type Output = Payout;
    const READS_BOOKS: bool = true;

    async fn run(&self, change: &mut Change<'_>) -> Result<Payout> {
        let (state, db) = change.state_and_db().await?;
        let mut payout = Payout::load(db, &self.0).await?.ok_or(Refusal::NotFound)?;
        review::find_sent_lines(state, db, &mut payout).await?;
        match payout.summary.status {
            PayoutStatus::Cancelled => return Ok(payout),
            PayoutStatus::Empty => return Err(Refusal::conflict("id", "names a payout that has no lines")),
            PayoutStatus::Paid | PayoutStatus::Confirming => {
                return Err(Refusal::conflict(
                    "id",
                    "names a payout that has been sent, so it is too late to cancel it",
                ));
            }
            PayoutStatus::Open | PayoutStatus::PartlyPaid => {}
        }
        for line in payout.contents.lines.iter_mut().filter(|line| !line.is_sent()) {
            (line.status, line.reasons) = (LineStatus::Cancelled, Vec::new());
        }
        payout.summary.cancelled = Some(self.1.clone());
        payout.sum_up();
        change.warn(CANCEL_WARNING.to_owned());
        change.writes().event("payout.cancelled", &self.0, &payout.summary);
        payout.save(change.writes());
        release(change, &payout).await.map(|()| payout)
    }
}

/// It is dropped if the payout has changed since it was reviewed. With no alerts given, they stay as they are.
pub struct RecordReview {
    pub before: Payout,
    pub after: Payout,
    pub alerts: Option<Vec<Alert>>,
}

impl Command for RecordReview {
    type Output = ();
    const READS_BOOKS: bool = true;

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let (Self { before, after, .. }, id) = (self, &self.before.summary.id);
        if Payout::load(change.db().await?, id).await?.as_ref() != Some(before) {
            return Ok(());
        }
        if after != before {
            after.save(change.writes());
        }
        if after.summary != before.summary {
            change.writes().event("payout.changed", id, &after.summary);
        }
        // A refund that was cancelled meanwhile takes no transfer, so nothing else would end its hold.
        if after.summary.status == PayoutStatus::Paid && before.summary.status != PayoutStatus::Paid {
            release(change, after).await?;
        }
        alerts::set(change, Vec::from_iter(self.alerts.clone().map(|all| (Subject::Payout(id.clone()), all)))).await
    }
}
