//! Small refunds that wait to be sent together.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashMap;
use serde::Serialize;
use settlewatch_core::domain::{Address, Amount, Asset, Order, Refund, RefundBook, RefundStatus, Side, Timestamp};
use settlewatch_core::matching::Policy;
use utoipa::ToSchema;

use crate::store::{Filter, Listing, Reader};

const MAX_LISTED_REFUNDS: usize = 1_000;
const REFUNDS_IN_A_PAGE: usize = 2_000;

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

/// The earliest due first.
pub async fn refund_batches(db: &mut Reader, policy: &Policy, present: Timestamp) -> Result<Vec<RefundBatch>> {
    let mut waiting = Vec::new();
    for status in [RefundStatus::Overdue, RefundStatus::Pending] {
        let (filters, mut next) = ([Filter::on(&["status"], Some(status))], Some(0));
        while let Some(after) = next {
            let page = db.page::<(Refund, RefundBook)>(Listing::Refunds, &filters, after, REFUNDS_IN_A_PAGE).await?;
            waiting.extend(page.rows.into_iter().filter(|(_, book)| book.batch_ready_at.is_some()));
            next = page.next;
        }
    }
    gather(db, policy, &waiting, present).await
}

/// All that is ready for one destination is one batch.
pub async fn gather(
    db: &mut Reader,
    policy: &Policy,
    refunds: &[(Refund, RefundBook)],
    present: Timestamp,
) -> Result<Vec<RefundBatch>> {
    let orders = db.records_named::<Order>(refunds.iter().map(|(refund, _)| refund.order_id.clone()).collect()).await?;
    let orders = HashMap::from_iter(orders.iter().map(|order| (&order.record.id, &order.record)));
    let (now, mut batches) = (present.max(crate::clock::now()), BTreeMap::new());
    for (refund, book) in refunds.iter().filter(|(_, book)| !book.reserved) {
        let Some(((ready_at, destination), order)) =
            book.batch_ready_at.zip(book.owed_to).zip(orders.get(&refund.order_id))
        else {
            continue;
        };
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
        batch.due_at = batch.due_at.min(policy.due_at(refund, Some(ready_at)));
    }
    let mut batches = Vec::from_iter(batches.into_values());
    batches.sort_by_key(|batch| batch.due_at);
    Ok(batches)
}
