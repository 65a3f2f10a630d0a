//! What the books must say after a measure, so that a fast wrong answer cannot pass.

use std::collections::BTreeMap;
use std::fmt;

use crate::node::Sales;

/// How many orders and refunds have each status. A status that is not named must have none.
#[derive(Clone, Default, PartialEq)]
pub struct Counts(BTreeMap<(&'static str, String), u64>);

impl Counts {
    /// Once every payment and refund has been read, and every unpaid order has expired.
    pub fn with(self, sales: &Sales) -> Self {
        let (paid, refunded) = (sales.paid().count() as u64, sales.refunded().count() as u64);
        self.orders("paid", paid).orders("expired", sales.count - paid).refunds("settled", refunded)
    }

    pub fn orders(self, status: &str, count: u64) -> Self {
        self.add("orders", status, count)
    }

    pub fn refunds(self, status: &str, count: u64) -> Self {
        self.add("refunds", status, count)
    }

    pub fn from_metrics(metrics: &str) -> Self {
        let mut counts = Self::default();
        for records in ["orders", "refunds"] {
            let prefix = format!("settlewatch_{records}{{status=\"");
            for (status, count) in metrics.lines().filter_map(|line| line.strip_prefix(&prefix)?.split_once("\"} ")) {
                // A count that cannot be read must not pass for none.
                counts = counts.add(records, status, count.parse().unwrap_or(u64::MAX));
            }
        }
        counts
    }

    fn add(mut self, records: &'static str, status: &str, count: u64) -> Self {
        if count > 0 {
            *self.0.entry((records, status.to_owned())).or_default() += count;
        }
        self
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.0.iter().map(|((records, status), count)| format!("{count} {status} {records}"));
        write!(f, "[{}]", parts.collect::<Vec<_>>().join(", "))
    }
}
