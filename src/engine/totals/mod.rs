//! Running totals, for the metrics and the console. A book's old value is taken out and its new one put in.

mod activity;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use settlewatch_core::domain::{
    Amount, Asset, Match, OrderBook, OrderStatus, Outcome, Refund, RefundBook, RefundStatus,
};
use utoipa::ToSchema;

use crate::metrics::{METRICS, whole_tokens};
use crate::store::{Position, Writes};
use activity::Activity;
pub use activity::REFUND_TIME_CLASSES;

/// A sum, and how many records or transfers make it up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Tally {
    pub amount: Amount,
    pub count: i64,
}

impl Tally {
    pub fn shift(&mut self, amount: Amount, step: i64) {
        if !amount.is_zero() {
            self.amount = if step > 0 { self.amount + amount } else { self.amount - amount };
            self.count += step;
        }
    }

    fn add(&mut self, other: Self) {
        self.amount += other.amount;
        self.count += other.count;
    }
}

/// Where refunds stand, in one token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Standing {
    /// Approved, and not yet received.
    pub outstanding: Tally,
    /// The part of `outstanding` whose refunds are `overdue`.
    pub overdue: Tally,
    /// Stranded or misdirected, and not written off.
    pub lost: Tally,
    pub loss_written_off: Tally,
}

impl Standing {
    fn shift_loss(&mut self, loss: Amount, written_off: Amount, step: i64) {
        self.lost.shift(loss - written_off, step);
        self.loss_written_off.shift(written_off, step);
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Totals {
    pub orders: BTreeMap<OrderStatus, i64>,
    pub refunds: BTreeMap<RefundStatus, i64>,
    /// It has each token that has been paid or is owed.
    pub standing: BTreeMap<Asset, Standing>,
    #[serde(skip)]
    pub activity: Activity,
    #[serde(skip)]
    times_to_refund: Vec<Duration>,
    #[serde(skip)]
    is_unsaved: bool,
}

fn is_received(part: &&Match) -> bool {
    part.is_final && part.outcome == Some(Outcome::Received)
}

/// The transfer that settled a refund, and how long after its approval.
fn settlement<'b>(refund: &Refund, book: &'b RefundBook) -> Option<(&'b Match, Duration)> {
    let last = book.matches.iter().rfind(is_received).filter(|_| book.status == RefundStatus::Settled)?;
    Some((last, last.timestamp.since(refund.dated_at())))
}

impl Totals {
    pub(super) fn restore(stored: Self, slots: Vec<activity::Slot>) -> Self {
        Self { activity: Activity::of(slots), ..stored }
    }

    pub(super) fn save(&mut self, writes: &mut Writes) {
        if std::mem::take(&mut self.is_unsaved) {
            writes.setting("totals", self);
            self.activity.save(writes);
        }
    }

    pub fn order_changed(&mut self, before: Option<&OrderBook>, after: &OrderBook) {
        self.is_unsaved = true;
        for (book, step) in [(before, -1), (Some(after), 1)] {
            let Some(book) = book else { continue };
            *self.orders.entry(book.status).or_default() += step;
            for payment in book.matches.iter().filter(|part| part.is_final) {
                self.standing.entry(payment.asset).or_default();
                self.activity.at(payment).payments.shift(payment.amount, step);
            }
            self.count_refunded(&book.undeclared_refunds, step);
            if let Some(refund) = book.undeclared_refunds.first() {
                self.standing.entry(refund.asset).or_default().shift_loss(
                    book.undeclared_loss,
                    book.loss_written_off,
                    step,
                );
            }
        }
    }

    pub fn refund_changed(&mut self, refund: &Refund, before: Option<&RefundBook>, after: &RefundBook) {
        self.is_unsaved = true;
        for (book, step) in [(before, -1), (Some(after), 1)] {
            let Some(book) = book else { continue };
            *self.refunds.entry(book.status).or_default() += step;
            let (standing, outstanding) =
                (self.standing.entry(book.asset).or_default(), book.outstanding(refund.amount));
            standing.outstanding.shift(outstanding, step);
            standing.shift_loss(book.loss, book.loss_written_off, step);
            if book.status == RefundStatus::Overdue {
                standing.overdue.shift(outstanding, step);
            }
            self.count_refunded(&book.matches, step);
            if let Some((last, took)) = settlement(refund, book) {
                self.activity.refund_settled(last, took, step);
            }
        }
    }

    fn count_refunded(&mut self, parts: &[Match], step: i64) {
        parts.iter().filter(is_received).for_each(|part| self.activity.at(part).refunds.shift(part.amount, step));
    }

    pub fn time_refund(&mut self, refund: &Refund, before: Option<&RefundBook>, after: &RefundBook) {
        if before.is_none_or(|before| before.status != RefundStatus::Settled) {
            self.times_to_refund.extend(settlement(refund, after).map(|(_, took)| took));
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
            let standing = self.standing.get(asset).copied().unwrap_or_default();
            METRICS.outstanding.with_label_values(&[asset.name()]).set(whole_tokens(standing.outstanding.amount));
            METRICS
                .lost
                .with_label_values(&[asset.name()])
                .set(whole_tokens(standing.lost.amount + standing.loss_written_off.amount));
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
