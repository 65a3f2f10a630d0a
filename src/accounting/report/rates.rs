//! Refund rates and reasons, for any way of grouping.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use settlewatch_core::domain::{Net, Side};

use super::{ReasonTotal, RefundRate};
use crate::accounting::entry::Trade;

const MAX_REASONS: usize = 10;

/// How many, and how much.
#[derive(Clone, Copy, Default)]
pub struct Sum(pub u64, pub Net);

impl Sum {
    pub fn add(&mut self, amount: impl Into<Net>) {
        *self = Self(self.0 + 1, self.1 + amount.into());
    }
}

#[derive(Default)]
struct Group {
    paid: Sum,
    refunded: Sum,
    reasons: BTreeMap<Option<String>, Sum>,
}

pub struct Rates<K>(BTreeMap<(Side, K), Group>);

impl<K> Default for Rates<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Rates<K> {
    pub fn add(&mut self, key: K, trade: &Trade) {
        let group = self.0.entry((trade.side, key)).or_default();
        if trade.is_refund {
            group.refunded.add(trade.amount);
            group.reasons.entry(trade.reason.clone()).or_default().add(trade.amount);
        } else {
            group.paid.add(trade.amount);
        }
    }

    /// Sales first, then by key.
    pub fn into_rates(self) -> impl Iterator<Item = (K, RefundRate)> {
        self.0.into_iter().map(
            |((side, key), Group { paid: Sum(payments, paid), refunded: Sum(refunds, refunded), reasons })| {
                let mut reasons: Vec<_> = reasons
                    .into_iter()
                    .map(|(reason, Sum(count, amount))| ReasonTotal { reason, count, amount })
                    .collect();
                reasons.sort_by_key(|total| Reverse(total.amount));
                reasons.truncate(MAX_REASONS);
                let hundredths = (refunded.units().saturating_mul(10_000).saturating_add(paid.units() / 2))
                    .checked_div(paid.units());
                let percent = hundredths.map(|hundredths| format!("{}.{:02}", hundredths / 100, hundredths % 100));
                (key, RefundRate { side, payments, paid, refunds, refunded, percent, reasons })
            },
        )
    }
}
