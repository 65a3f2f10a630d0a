//! A new record may take the id of an undone one. It must not inherit what people did about another debt.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{Action, FieldError, Order, Refund, quote};
use settlewatch_core::matching::reach::{Role, Span, Topic};

use super::records::{StoredOrder, StoredRefund};
use crate::engine::{Change, Refusal};
use crate::store::FactSeqs;

/// The orders and the refunds of these orders that have a match by hand or a write-off, as an order's id and a refund's.
async fn handled(change: &mut Change<'_>, order_ids: Vec<String>) -> Result<HashSet<(String, Option<String>)>> {
    if order_ids.is_empty() {
        return Ok(HashSet::default());
    }
    let (db, keys) = (change.db().await?, order_ids.iter().map(|id| Topic::Family(id).key(Role::Member)));
    let rulings = FactSeqs::from_iter(db.linked(keys, Span::TIMELESS, usize::MAX).await?).rulings;
    let mut rulings = db.facts(&FactSeqs { rulings, ..FactSeqs::default() }).await?.rulings;
    rulings.sort_unstable_by_key(|(seq, _)| *seq);
    let latest = HashMap::from_iter(rulings.into_iter().map(|(_, ruling)| {
        (((ruling.order_id, ruling.decision.refund_id), ruling.decision.transfer_id), ruling.decision.action)
    }));
    let matched = latest.into_iter().filter(|(_, action)| *action == Action::Match).map(|((record, _), _)| record);
    let written_off = db.write_offs_of(&order_ids).await?.into_iter().filter(|made| made.undone.is_none());
    Ok(matched.chain(written_off.map(|made| (made.order_id, made.refund_id))).collect())
}

fn refuse(place: usize, id: &str, what: &str) -> Result<()> {
    let cause = format!("{} belongs to an undone record with other terms, which has {what}; use another id", quote(id));
    Err(Refusal::Conflict(place, FieldError::new("id", cause)).into())
}

pub async fn check_orders(change: &mut Change<'_>, stored: &HashMap<String, StoredOrder>, new: &[Order]) -> Result<()> {
    let terms = |order: &Order| (order.payer, order.payee, order.asset);
    let differs =
        |new: &Order| stored.get(&new.id).is_some_and(|(_, old)| old.record.undone && terms(&old.record) != terms(new));
    let handled = handled(change, new.iter().filter(|new| differs(new)).map(|new| new.id.clone()).collect()).await?;
    match new.iter().position(|new| differs(new) && handled.contains(&(new.id.clone(), None))) {
        Some(place) => refuse(place, &new[place].id, "a match by hand or a write-off"),
        None => Ok(()),
    }
}

pub async fn check_refunds(
    change: &mut Change<'_>,
    stored: &HashMap<String, StoredRefund>,
    new: &[Refund],
) -> Result<()> {
    let undone = |new: &Refund| stored.get(&new.id).map(|(_, old)| &old.record).filter(|old| old.undone);
    let moved = |new: &Refund| undone(new).filter(|old| old.order_id != new.order_id);
    let handled = handled(change, new.iter().filter_map(moved).map(|old| old.order_id.clone()).collect()).await?;
    for (place, new) in new.iter().enumerate() {
        let settled = undone(new).map(Refund::settled_elsewhere).unwrap_or_default();
        if settled > new.amount || (moved(new).is_some() && !settled.is_zero()) {
            return refuse(place, &new.id, "been paid another way");
        }
        if moved(new).is_some_and(|old| handled.contains(&(old.order_id.clone(), Some(old.id.clone())))) {
            return refuse(place, &new.id, "a match by hand or a write-off");
        }
    }
    Ok(())
}
