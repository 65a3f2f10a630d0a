//! Running totals, for the metrics and the console. A book's old value is taken out and its new one put in.

mod activity;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use settlewatch_core::domain::{
    Amount, Asset, Match, Order, OrderBook, OrderStatus, Refund, RefundBook, RefundStatus, Timestamp,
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

/// Where the money stands in one token, for sales and purchases together. `docs/books.md` defines each figure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Standing {
    /// What orders have been paid.
    pub paid: Tally,
    /// What refunds, declared or not, have received, with what was paid by credit, processor or card.
    pub refunded: Tally,
    /// Approved, and not yet received.
    pub outstanding: Tally,
    /// The part of `outstanding` that is past its due date.
    pub overdue: Tally,
    /// Stranded or misdirected, and not written off.
    pub lost: Tally,
    pub loss_written_off: Tally,
    /// The part of `refunded` that may not have reached the payer.
    pub at_risk: Tally,
}

impl Standing {
    pub fn figures(&self) -> [(&'static str, Amount); 7] {
        let Self { paid, refunded, outstanding, overdue, lost, loss_written_off, at_risk } = self;
        [
            ("paid", paid.amount),
            ("refunded", refunded.amount),
            ("outstanding", outstanding.amount),
            ("overdue", overdue.amount),
            ("lost", lost.amount),
            ("loss_written_off", loss_written_off.amount),
            ("at_risk", at_risk.amount),
        ]
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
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

/// The transfer that settled a refund, and how long after its approval.
fn settlement<'b>(refund: &Refund, book: &'b RefundBook) -> Option<(&'b Match, Duration)> {
    let last = book.matches.iter().rfind(|part| part.is_received()).filter(|_| book.status == RefundStatus::Settled)?;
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

    pub fn order_changed(&mut self, order: &Order, before: Option<&OrderBook>, after: &OrderBook) {
        self.shift_order(order, before, -1);
        self.shift_order(order, Some(after), 1);
    }

    pub fn refund_changed(&mut self, refund: &Refund, before: Option<&RefundBook>, after: &RefundBook) {
        self.shift_refund(refund, before, -1);
        self.shift_refund(refund, Some(after), 1);
    }

    /// Puts a record in with a `step` of 1, and takes it out with -1.
    pub fn shift_order(&mut self, order: &Order, book: Option<&OrderBook>, step: i64) {
        let Some(book) = book else { return };
        self.is_unsaved = true;
        *self.orders.entry(book.status).or_default() += step;
        if !book.paid.is_zero() {
            self.standing.entry(order.asset).or_default().paid.shift(book.paid, step);
        }
        for payment in book.matches.iter().filter(|part| part.is_final) {
            self.activity.at(payment.asset, payment.timestamp).payments.shift(payment.amount, step);
        }
        self.shift_sent(&book.undeclared_refunds, book.loss_written_off, step);
    }

    pub fn shift_refund(&mut self, refund: &Refund, book: Option<&RefundBook>, step: i64) {
        let Some(book) = book else { return };
        self.is_unsaved = true;
        *self.refunds.entry(book.status).or_default() += step;
        let standing = self.standing.entry(book.asset).or_default();
        standing.outstanding.shift(book.outstanding(refund.amount), step);
        standing.overdue.shift(book.overdue(refund.amount), step);
        refund.settlements.iter().for_each(|paid| self.shift_refunded(book.asset, paid.settled_at, paid.amount, step));
        self.shift_sent(&book.matches, book.loss_written_off, step);
        if let Some((last, took)) = settlement(refund, book) {
            self.activity.refund_settled(last, took, step);
        }
    }

    fn shift_refunded(&mut self, asset: Asset, at: Timestamp, amount: Amount, step: i64) {
        self.standing.entry(asset).or_default().refunded.shift(amount, step);
        self.activity.at(asset, at).refunds.shift(amount, step);
    }

    /// Money that was lost in another token than its order's counts in that token.
    fn shift_sent(&mut self, parts: &[Match], mut written_off: Amount, step: i64) {
        let mut doubtful = BTreeMap::<Asset, [Amount; 2]>::new();
        for part in parts.iter().filter(|part| part.is_final) {
            if part.is_received() {
                self.shift_refunded(part.asset, part.timestamp, part.amount, step);
            }
            if part.is_stuck() {
                doubtful.entry(part.asset).or_default()[usize::from(part.is_lost())] += part.amount;
            }
        }
        for (asset, [at_risk, loss]) in doubtful {
            let (standing, covered) = (self.standing.entry(asset).or_default(), loss.min(written_off));
            written_off -= covered;
            standing.at_risk.shift(at_risk, step);
            standing.lost.shift(loss - covered, step);
            standing.loss_written_off.shift(covered, step);
        }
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
            for (metric, tally) in [
                (&METRICS.refunded, standing.refunded),
                (&METRICS.outstanding, standing.outstanding),
                (&METRICS.overdue, standing.overdue),
                (&METRICS.lost, standing.lost),
                (&METRICS.loss_written_off, standing.loss_written_off),
                (&METRICS.at_risk, standing.at_risk),
            ] {
                metric.with_label_values(&[asset.name()]).set(whole_tokens(tally.amount));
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
