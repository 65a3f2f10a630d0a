//! Refunds paid as credit, summed by counterparty.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use settlewatch_core::domain::{Address, Amount, Asset, Channel, Refund, RefundBook, Side};
use utoipa::ToSchema;

use super::passes::each_refund_with_order;
use crate::store::Reader;

#[derive(Serialize, ToSchema)]
pub struct Credit {
    counterparty: Option<Address>,
    asset: Asset,
    /// Credit that we have granted it, for sales.
    owed: Amount,
    /// Credit that it has granted us, for purchases.
    held: Amount,
    /// Refunds by credit that are not granted yet.
    pending: Amount,
}

/// With every counterparty, or `only` with one.
pub async fn credits(db: &mut Reader, only: Option<Address>) -> Result<Vec<Credit>> {
    let mut credits = BTreeMap::new();
    let has_credit = |refund: &Refund, book: &RefundBook| !(granted(refund) + pending(refund, book)).is_zero();
    each_refund_with_order(db, has_credit, |refund, book, order| {
        let counterparty = if order.side == Side::Purchase { Some(order.payee) } else { book.owed_to };
        if only.is_some() && counterparty != only {
            return;
        }
        let credit = credits.entry((counterparty, order.asset)).or_insert(Credit {
            counterparty,
            asset: order.asset,
            owed: Amount::ZERO,
            held: Amount::ZERO,
            pending: Amount::ZERO,
        });
        *(if order.side == Side::Sale { &mut credit.owed } else { &mut credit.held }) += granted(refund);
        credit.pending += pending(refund, book);
    })
    .await?;
    Ok(credits.into_values().collect())
}

fn granted(refund: &Refund) -> Amount {
    refund.settlements.iter().filter(|paid| paid.channel == Channel::Credit).map(|paid| paid.amount).sum()
}

fn pending(refund: &Refund, book: &RefundBook) -> Amount {
    if refund.channel == Channel::Credit { book.outstanding(refund.amount) } else { Amount::ZERO }
}
