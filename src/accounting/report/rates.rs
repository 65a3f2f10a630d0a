//! Refund rates and reasons, for any way of grouping.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use settlewatch_core::domain::{Amount, Net, Side};

use super::{ReasonTotal, RefundRate};
use crate::accounting::entry::{Trade, TradeKind};

const MAX_REASONS: usize = 10;

/// How many, and how much.
#[derive(Clone, Copy, Default)]
pub struct Sum(pub u64, pub Net);

impl Sum {
    pub fn add(&mut self, amount: impl Into<Net>) {
        self.add_many(1, amount.into());
    }

    pub fn add_many(&mut self, count: u64, amount: Net) {
        *self = Self(self.0 + count, self.1 + amount);
    }
}

#[derive(Default)]
struct Group {
    paid: Sum,
    approved: Sum,
    refunded: Sum,
    reasons: BTreeMap<Option<String>, Sum>,
}

pub struct Rates<K>(BTreeMap<(Side, K), Group>);

impl<K> Default for Rates<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Copy + Ord> Rates<K> {
    pub fn add(&mut self, key: K, trade: &Trade) {
        let group = self.0.entry((trade.side, key)).or_default();
        match trade.kind {
            TradeKind::Payment => group.paid.add(trade.amount),
            TradeKind::Approval => group.approved.add(trade.amount),
            TradeKind::Refund => {
                group.refunded.add(trade.amount);
                group.reasons.entry(trade.reason.clone()).or_default().add(trade.amount);
            }
        }
    }

    pub fn add_paid(&mut self, side: Side, key: K, count: u64, amount: Amount) {
        self.0.entry((side, key)).or_default().paid.add_many(count, amount.into());
    }

    pub fn most_refunded(&self, most: usize) -> Vec<K> {
        let mut refunded = Vec::from_iter(self.0.iter().filter(|(_, group)| group.refunded.0 + group.approved.0 > 0));
        refunded.sort_by_key(|(_, group)| Reverse((group.refunded.1, group.approved.1)));
        refunded.into_iter().take(most).map(|(&(_, key), _)| key).collect()
    }

    /// Sales first, then by key.
    pub fn into_rates(self) -> impl Iterator<Item = (K, RefundRate)> {
        self.0.into_iter().map(
            |(
                (side, key),
                Group {
                    paid: Sum(payments, paid),
                    approved: Sum(approvals, approved),
                    refunded: Sum(refunds, refunded),
                    reasons,
                },
            )| {
                let mut reasons: Vec<_> = reasons
                    .into_iter()
                    .map(|(reason, Sum(count, amount))| ReasonTotal { reason, count, amount })
                    .collect();
                reasons.sort_by_key(|total| Reverse(total.amount));
                reasons.truncate(MAX_REASONS);
                let hundredths = (refunded.units().saturating_mul(10_000).saturating_add(paid.units() / 2))
                    .checked_div(paid.units());
                let percent = hundredths.map(|hundredths| format!("{}.{:02}", hundredths / 100, hundredths % 100));
                (key, RefundRate { side, payments, paid, approvals, approved, refunds, refunded, percent, reasons })
            },
        )
    }
}
