//! The amounts that a check holds for its caller.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use settlewatch_core::domain::{Amount, Timestamp};
use settlewatch_core::matching::check::{CheckAnswer, CheckRequest, CheckVerdict, Reservation};
use utoipa::ToSchema;

use super::{Freshness, check_each};
use crate::engine::{Change, Command, Refusal};

/// Checks and holds in one change, so that two callers are never both told to send the same money, and a failure
/// leaves nothing held. Each request comes with its place in the caller's array.
pub struct CheckAndReserve(pub Vec<(usize, CheckRequest, Freshness)>);

/// Ends the holds that have this id. It is refused if none of them is in force.
pub struct Release(pub String);

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ReleasedHold {
    pub reservation_id: String,
    pub order_id: String,
    pub refund_id: Option<String>,
    pub amount: Amount,
}

impl Command for CheckAndReserve {
    type Output = Vec<(usize, CheckAnswer)>;
    const READS_BOOKS: bool = true;

    async fn run(&self, change: &mut Change<'_>) -> Result<Self::Output> {
        let mut answers = Vec::new();
        for (index, request, freshness) in &self.0 {
            let answer = Refusal::among(check_and_reserve(change, request, freshness).await)?;
            answers.push((*index, answer.map_err(|refusal| refusal.at(*index))?));
        }
        Ok(answers)
    }
}

async fn check_and_reserve(
    change: &mut Change<'_>,
    request: &CheckRequest,
    freshness: &Freshness,
) -> Result<CheckAnswer> {
    let (state, db) = change.state_and_db().await?;
    let each = check_each(state, db, request, freshness).await?;
    let whole = each.iter().map(|checked| checked.answer.clone()).reduce(CheckAnswer::and).ok_or(Refusal::NotFound)?;
    if whole.verdict != CheckVerdict::Send {
        return Ok(whole);
    }
    let now = crate::clock::now();
    let until = now + state.policy().refunds.reserve_for;
    sweep_lapsed(change, now).await?;
    // The number of its first event is one that no other hold has had.
    let id = format!("rs_{}", change.writes().last_event() + 1);
    for checked in each {
        let (CheckRequest { order_id, refund_id, .. }, CheckAnswer { amount, destination, .. }) =
            (checked.request, checked.answer);
        let event = serde_json::json!({
            "reservation_id": id, "order_id": order_id, "refund_id": refund_id, "amount": amount,
            "destination": destination, "reserved_until": until, "key": change.actor,
        });
        change.writes().event("refund.reserved", &order_id, &event);
        let (_, mut holds) =
            change.db().await?.reservations(std::slice::from_ref(&order_id)).await?.pop().unwrap_or_default();
        holds.retain(|hold| hold.until > now);
        holds.push(Reservation { id: Some(id.clone()), amount, refund_id, received_before: checked.received, until });
        change.writes().reservations(&order_id, Some(&holds));
    }
    Ok(CheckAnswer { reserved_until: Some(until), reservation_id: Some(id), ..whole })
}

async fn sweep_lapsed(change: &mut Change<'_>, now: Timestamp) -> Result<()> {
    if now > change.state.holds_swept_at + change.state.policy().refunds.reserve_for {
        change.state.holds_swept_at = now;
        for (order_id, holds) in change.db().await?.all_reservations().await? {
            holds.iter().all(|hold| hold.until <= now).then(|| change.writes().reservations(&order_id, None));
        }
    }
    Ok(())
}

impl Command for Release {
    type Output = Vec<ReleasedHold>;

    async fn run(&self, change: &mut Change<'_>) -> Result<Self::Output> {
        let (now, mut released) = (crate::clock::now(), Vec::new());
        for (order_id, holds) in change.db().await?.all_reservations().await? {
            let (ended, kept): (Vec<_>, Vec<_>) =
                holds.into_iter().partition(|hold| hold.until > now && hold.id.as_ref() == Some(&self.0));
            if ended.is_empty() {
                continue;
            }
            change.writes().reservations(&order_id, Some(&kept).filter(|kept| !kept.is_empty()));
            for Reservation { refund_id, amount, .. } in ended {
                let hold =
                    ReleasedHold { reservation_id: self.0.clone(), order_id: order_id.clone(), refund_id, amount };
                change.writes().event("refund.released", &order_id, &hold);
                released.push(hold);
            }
        }
        if released.is_empty() { Err(Refusal::NotFound.into()) } else { Ok(released) }
    }
}
