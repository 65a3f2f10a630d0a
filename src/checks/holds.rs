//! The amounts that a check holds for its caller.

use anyhow::Result;
use settlewatch_core::matching::check::{CheckAnswer, CheckRequest, CheckVerdict, Reservation};

use super::{Freshness, check_each};
use crate::engine::{Change, Command, Refusal};

/// Checks and holds in one change, so that two callers are never both told to send the same money.
pub struct CheckAndReserve(pub CheckRequest, pub Freshness);

impl Command for CheckAndReserve {
    type Output = CheckAnswer;
    const READS_BOOKS: bool = true;

    async fn run(&self, change: &mut Change<'_>) -> Result<CheckAnswer> {
        let (state, db) = change.state_and_db().await?;
        let each = check_each(state, db, &self.0, &self.1).await?;
        let whole =
            each.iter().map(|checked| checked.answer.clone()).reduce(CheckAnswer::and).ok_or(Refusal::NotFound)?;
        if whole.verdict != CheckVerdict::Send {
            return Ok(whole);
        }
        let (now, reserve_for) = (crate::clock::now(), state.policy().refunds.reserve_for);
        if now > state.holds_swept_at + reserve_for {
            change.state.holds_swept_at = now;
            for (order_id, holds) in change.db().await?.all_reservations().await? {
                holds.iter().all(|hold| hold.until <= now).then(|| change.writes().reservations(&order_id, None));
            }
        }
        let until = now + reserve_for;
        for checked in each {
            let (CheckRequest { order_id, refund_id, .. }, CheckAnswer { amount, destination, .. }) =
                (checked.request, checked.answer);
            let event = serde_json::json!({
                "order_id": order_id, "refund_id": refund_id, "amount": amount,
                "destination": destination, "reserved_until": until, "key": change.actor,
            });
            change.writes().event("refund.reserved", &order_id, &event);
            let mut holds = change.db().await?.reservations(std::slice::from_ref(&order_id)).await?;
            holds.retain(|hold| hold.until > now);
            holds.push(Reservation { amount, refund_id, until });
            change.writes().reservations(&order_id, Some(&holds));
        }
        Ok(CheckAnswer { reserved_until: Some(until), ..whole })
    }
}
