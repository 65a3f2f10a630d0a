//! How often, and how fast, each seller refunds.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use settlewatch_core::domain::{
    Address, Amount, Asset, Order, OrderBook, Outcome, Protection, Refund, RefundBook, RefundStatus, Side, Timestamp,
};
use utoipa::ToSchema;

use super::passes::{each_refund_with_order, each_row};
use super::summed::unsummed;
use crate::store::Reader;
use crate::store::accounting::{PaymentRole, Scan, Table};

/// A seller's protection is looked for among this many of its newest orders that state one.
const NEWEST_PROTECTED: usize = 20;

/// One payee's record in one token. Only final transfers count.
#[derive(Serialize, ToSchema)]
pub struct Seller {
    pub address: Address,
    /// On `sale` the seller is us.
    pub side: Side,
    asset: Asset,
    paid_orders: usize,
    paid: Amount,
    /// Paid orders of which any money came back.
    refunded_orders: usize,
    refunded: Amount,
    /// `refunded_orders` over `paid_orders`, from 0 to 1.
    refund_rate: f64,
    overdue_refunds: usize,
    /// From approval to the last transfer, over recorded refunds that settled on chain.
    median_seconds_to_refund: Option<u64>,
    /// That of its newest paid order on which this is known.
    refund_protection: Option<Protection>,
}

/// Every seller, or those with this address, on this side.
pub async fn sellers(db: &mut Reader, address: Option<Address>, side: Option<Side>) -> Result<Vec<Seller>> {
    let key = |order: &Order| (order.payee, order.side, order.asset);
    let mut drafts = BTreeMap::new();
    let is_wanted = |(payee, its_side, _): (Address, Side, Asset)| {
        address.is_none_or(|only| only == payee) && side.is_none_or(|only| only == its_side)
    };
    let (mut orders, rest) = (Scan::of(Table::Orders), unsummed(db).await?);
    let uses_totals = rest.is_some();
    if let Some(mut rest) = rest {
        let mut refunded = Vec::new();
        each_row(db, Scan::of(Table::Refunds), |(refund, book): (Refund, RefundBook)| {
            refunded.push(book.order_id(&refund).clone())
        })
        .await?;
        rest.orders.extend(db.order_seqs_by_id(refunded).await?.into_values());
        orders = orders.only(rest.orders);
        for total in db
            .payments_by_party(
                PaymentRole::Payee,
                address.as_ref().map(std::slice::from_ref),
                Timestamp::MIN..Timestamp::MAX,
            )
            .await?
        {
            let key = (total.party, total.side, total.asset);
            drafts.entry(key).or_insert_with(|| Draft::of(key)).add_paid(total.count, total.amount);
        }
    }
    each_row(db, orders, |(order, book): (Order, OrderBook)| {
        if !book.paid.is_zero() {
            let draft = drafts.entry(key(&order)).or_insert_with(|| Draft::of(key(&order)));
            if !(uses_totals && book.simple_payment(&order).is_some()) {
                draft.add_paid(1, book.paid);
            }
            draft.seller.refunded_orders += usize::from(!book.refunded.is_zero());
            draft.seller.refunded += book.refunded;
        }
    })
    .await?;
    drafts.retain(|&key, _| is_wanted(key));
    for (&(payee, side, asset), draft) in &mut drafts {
        let newest = db.orders_with_protection(payee, NEWEST_PROTECTED).await?.into_iter();
        let paid = newest.filter(|(order, book)| key(order) == (payee, side, asset) && !book.paid.is_zero());
        let known = paid.filter_map(|(order, _)| Some((order.created_at, order.call?.refund_protection?)));
        draft.seller.refund_protection =
            known.filter(|&(_, level)| level != Protection::Unknown).max().map(|(_, level)| level);
    }

    if !drafts.is_empty() {
        let counts =
            |_: &Refund, book: &RefundBook| matches!(book.status, RefundStatus::Overdue | RefundStatus::Settled);
        each_refund_with_order(db, counts, |refund, book, order| {
            drafts.entry(key(order)).and_modify(|draft| draft.add_refund(refund, book));
        })
        .await?;
    }
    Ok(drafts.into_values().map(Draft::finish).collect())
}

struct Draft {
    seller: Seller,
    waits: Waits,
}

impl Draft {
    fn of((address, side, asset): (Address, Side, Asset)) -> Self {
        let seller = Seller {
            address,
            side,
            asset,
            paid_orders: 0,
            paid: Amount::ZERO,
            refunded_orders: 0,
            refunded: Amount::ZERO,
            refund_rate: 0.0,
            overdue_refunds: 0,
            median_seconds_to_refund: None,
            refund_protection: None,
        };
        Self { seller, waits: Waits::default() }
    }

    fn add_paid(&mut self, count: u64, amount: Amount) {
        self.seller.paid_orders += count as usize;
        self.seller.paid += amount;
    }

    fn add_refund(&mut self, refund: &Refund, book: &RefundBook) {
        self.seller.overdue_refunds += usize::from(book.status == RefundStatus::Overdue);
        let last = book.matches.iter().rfind(|part| part.outcome == Some(Outcome::Received));
        if let Some(last) = last.filter(|_| book.status == RefundStatus::Settled) {
            self.waits.add(last.timestamp.since(refund.dated_at()).as_secs());
        }
    }

    fn finish(self) -> Seller {
        Seller {
            refund_rate: self.seller.refunded_orders as f64 / self.seller.paid_orders as f64,
            median_seconds_to_refund: self.waits.median(),
            ..self.seller
        }
    }
}

/// How many refunds took each number of seconds. The longest wait bounds its size, however many refunds there are.
#[derive(Default)]
struct Waits(BTreeMap<u64, usize>);

impl Waits {
    fn add(&mut self, seconds: u64) {
        *self.0.entry(seconds).or_default() += 1;
    }

    fn median(&self) -> Option<u64> {
        let count: usize = self.0.values().sum();
        let ranked = |rank| self.0.iter().flat_map(|(&seconds, &times)| std::iter::repeat_n(seconds, times)).nth(rank);
        Some(ranked(count.checked_sub(1)? / 2)?.midpoint(ranked(count / 2)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_counts_every_repeat() {
        let median = |all: &[u64]| {
            let mut waits = Waits::default();
            all.iter().for_each(|&seconds| waits.add(seconds));
            waits.median()
        };
        assert_eq!(median(&[]), None);
        assert_eq!(median(&[7]), Some(7));
        assert_eq!(median(&[90, 5, 5, 40, 5]), Some(5));
        assert_eq!(median(&[90, 10, 10, 40]), Some(25));
    }
}
