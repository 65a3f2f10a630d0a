//! Any number of alerts, in a bounded size.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use settlewatch_core::domain::{Alert, AlertKind, AlertView, Amount, Asset, Severity, Timestamp};

/// How many alerts one message spells out.
pub const MAX_LISTED: usize = 10;

#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub count: usize,
    /// The most severe first.
    pub totals: Vec<Total>,
    pub most_urgent: Vec<AlertView>,
    /// On a summary of history: what it all came before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
pub struct Total {
    pub kind: AlertKind,
    pub severity: Severity,
    pub asset: Option<Asset>,
    pub count: usize,
    pub amount: Amount,
}

impl Summary {
    pub fn add(&mut self, view: &AlertView) {
        let &Alert { kind, severity, asset, amount, .. } = &view.alert;
        self.count += 1;
        let key = |total: &Total| (Reverse(total.severity), total.kind, total.asset);
        let place = self.totals.binary_search_by_key(&(Reverse(severity), kind, asset), key).unwrap_or_else(|place| {
            self.totals.insert(place, Total { kind, severity, asset, count: 0, amount: Amount::ZERO });
            place
        });
        self.totals[place].count += 1;
        self.totals[place].amount += amount.unwrap_or_default();

        let rank = self.most_urgent.partition_point(|other| other.alert.urgency() < view.alert.urgency());
        if rank < MAX_LISTED {
            self.most_urgent.insert(rank, view.clone());
            self.most_urgent.truncate(MAX_LISTED);
        }
    }
}
