//! Running totals for the metrics.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::domain::{Amount, Asset, OrderBook, OrderStatus, Outcome, Refund, RefundBook, RefundStatus};
use crate::metrics::{METRICS, whole_tokens};
use crate::store::Position;

#[derive(Default)]
pub struct Totals {
    orders: BTreeMap<OrderStatus, i64>,
    refunds: BTreeMap<RefundStatus, i64>,
    outstanding: BTreeMap<Asset, Amount>,
    lost: BTreeMap<Asset, Amount>,
    times_to_refund: Vec<Duration>,
}

fn shift(sums: &mut BTreeMap<Asset, Amount>, asset: Asset, amount: Amount, step: i64) {
    let sum = sums.entry(asset).or_default();
    *sum = if step > 0 { *sum + amount } else { *sum - amount };
}

impl Totals {
    pub fn order_changed(&mut self, before: Option<&OrderBook>, after: Option<&OrderBook>) {
        for (book, step) in [(before, -1), (after, 1)] {
            let Some(book) = book else { continue };
            *self.orders.entry(book.status).or_default() += step;
            book.undeclared_refunds
                .first()
                .inspect(|refund| shift(&mut self.lost, refund.asset, book.undeclared_loss, step));
        }
    }

    pub fn refund_changed(&mut self, refund: &Refund, before: Option<&RefundBook>, after: Option<&RefundBook>) {
        for (book, step) in [(before, -1), (after, 1)] {
            let Some(book) = book else { continue };
            *self.refunds.entry(book.status).or_default() += step;
            shift(&mut self.outstanding, book.asset, book.outstanding(refund.amount), step);
            shift(&mut self.lost, book.asset, book.loss, step);
        }
    }

    pub fn time_refund(&mut self, refund: &Refund, before: Option<&RefundBook>, after: &RefundBook) {
        if after.status == RefundStatus::Settled && before.is_none_or(|before| before.status != RefundStatus::Settled) {
            let last = after.matches.iter().rfind(|part| part.outcome == Some(Outcome::Received));
            self.times_to_refund.extend(last.map(|part| part.timestamp.since(refund.approved_at)));
        }
    }

    pub fn announce(&mut self, position: Option<&Position>, history_unknown: usize) {
        let gauge = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);
        for status in OrderStatus::ALL {
            METRICS.orders.with_label_values(&[status.name()]).set(self.orders.get(status).copied().unwrap_or(0));
        }
        for status in RefundStatus::ALL {
            METRICS.refunds.with_label_values(&[status.name()]).set(self.refunds.get(status).copied().unwrap_or(0));
        }
        for asset in Asset::ALL {
            for (metric, sums) in [(&METRICS.outstanding, &self.outstanding), (&METRICS.lost, &self.lost)] {
                metric
                    .with_label_values(&[asset.name()])
                    .set(whole_tokens(sums.get(asset).copied().unwrap_or_default()));
            }
        }
        self.times_to_refund.drain(..).for_each(|time| METRICS.time_to_refund.observe(time.as_secs_f64()));
        METRICS.history_unknown.set(gauge(history_unknown as u64));
        if let Some(position) = position {
            METRICS.head_block.set(gauge(position.head));
            METRICS.scanned_block.set(gauge(position.proven.number));
            METRICS.final_block.set(gauge(position.finality.map_or(0, |(block, _)| block)));
        }
    }
}
