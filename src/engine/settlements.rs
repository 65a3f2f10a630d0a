//! Refunds that are not one transfer each: batches of small ones, and those paid by other means.

use std::collections::BTreeMap;

use serde::Serialize;
use settlewatch_core::domain::{
    Address, Amount, Asset, FieldError, Order, Refund, RefundBook, Settlement, Side, Timestamp,
};
use utoipa::ToSchema;

use super::{Refusal, State};

const MAX_SETTLEMENTS: usize = 100;
const MAX_LISTED_REFUNDS: usize = 1_000;

/// Small refunds that one transfer should pay.
#[derive(Serialize, ToSchema)]
pub struct RefundBatch {
    pub destination: Address,
    /// For purchases: who owes it.
    pub seller: Option<Address>,
    pub asset: Asset,
    pub amount: Amount,
    pub count: usize,
    /// The first 1,000.
    pub refund_ids: Vec<String>,
    pub ready: bool,
    pub ready_at: Timestamp,
    pub due_at: Timestamp,
}

impl State {
    /// Returns whether it was new.
    pub fn add_settlement(&mut self, id: &str, settlement: Settlement) -> Result<bool, Refusal> {
        let seq = self.recall_refund(id).ok_or(Refusal::NotFound)?;
        let refund = &self.stock.refunds[seq].record;
        let conflict = |field, cause: String| Err(Refusal::Conflict(0, FieldError::new(field, cause)));
        let left = refund.amount - refund.settled_elsewhere();
        match refund
            .settlements
            .iter()
            .find(|old| (old.channel, &old.reference) == (settlement.channel, &settlement.reference))
        {
            Some(old) if old.amount == settlement.amount => return Ok(false),
            Some(old) => return conflict("reference", format!("is taken by a settlement of {}", old.amount)),
            None if !refund.is_owed() => {
                return conflict("amount", "cannot be settled, since the refund is not owed".into());
            }
            None if settlement.amount > left => {
                return conflict("amount", format!("is more than the {left} that other settlements leave"));
            }
            None if refund.settlements.len() == MAX_SETTLEMENTS => {
                return conflict("reference", format!("is over the limit of {MAX_SETTLEMENTS} settlements"));
            }
            None => {}
        }
        let mut settled = refund.clone();
        settled.settlements.push(Settlement { key: self.caller.clone(), ..settlement });
        self.amend_refund(id, |_| Ok(settled)).map(|()| true)
    }

    fn refunds_with_orders(
        &self,
        keep: fn(&Refund, &RefundBook) -> bool,
    ) -> impl Iterator<Item = (&Refund, &RefundBook, &Order)> {
        let refunds = self.stock.refunds.booked(keep);
        refunds.filter_map(|(refund, book)| Some((refund, book, &self.stock.orders.get(&refund.order_id)?.record)))
    }

    /// The earliest due first. All that is ready for one destination is one batch.
    pub fn refund_batches(&self) -> Vec<RefundBatch> {
        let now = self.present().max(crate::clock::now());
        let mut batches = BTreeMap::new();
        for (refund, book, order) in self.refunds_with_orders(|_, book| book.batch_ready_at.is_some()) {
            let Some((ready_at, destination)) = book.batch_ready_at.zip(book.owed_to) else { continue };
            let (seller, asset, ready) =
                ((order.side == Side::Purchase).then_some(order.payee), order.asset, ready_at <= now);
            let batch = batches.entry((destination, seller, asset, ready)).or_insert_with(|| RefundBatch {
                destination,
                seller,
                asset,
                amount: Amount::ZERO,
                count: 0,
                refund_ids: Vec::new(),
                ready,
                ready_at,
                due_at: Timestamp::MAX,
            });
            batch.amount += book.outstanding(refund.amount);
            batch.count += 1;
            batch.refund_ids.extend((batch.count <= MAX_LISTED_REFUNDS).then(|| refund.id.clone()));
            batch.ready_at = batch.ready_at.min(ready_at);
            batch.due_at = batch.due_at.min(self.policy.due_at(refund, Some(ready_at)));
        }
        let mut batches = Vec::from_iter(batches.into_values());
        batches.sort_by_key(|batch| batch.due_at);
        batches
    }
}
