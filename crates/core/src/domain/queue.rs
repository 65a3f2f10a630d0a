//! How people pick and order the alerts that they work on.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Address, Alert, AlertKind, AlertView, Amount, Asset, Severity, Timestamp};

named_enum! {
    /// `amount` puts the largest first, and `due` the nearest deadline.
    AlertSort { Amount = "amount", Due = "due" }
}

named_enum! {
    /// What a person can do to an alert.
    AlertVerb {
        Ack = "ack",
        Resolve = "resolve",
        Reopen = "reopen",
        Assign = "assign",
        Note = "note",
        Snooze = "snooze",
    }
}

impl AlertSort {
    /// Digits that sort as text in this order, since no column type holds every amount. Alerts with none come last.
    pub fn rank(self, alert: &Alert) -> String {
        match self {
            Self::Amount => format!("{:039}", u128::MAX - alert.amount.unwrap_or_default().units()),
            Self::Due => format!("{:015}", alert.due_at.unwrap_or(Timestamp::MAX).millis()),
        }
    }
}

pub struct AlertFilter {
    pub kind: Option<AlertKind>,
    pub severity: Option<Severity>,
    pub owner: Option<String>,
    /// `Some(None)` picks the alerts that have none.
    pub counterparty: Option<Option<Address>>,
    pub snoozed: Option<bool>,
    pub now: Timestamp,
}

impl AlertFilter {
    pub fn admits(&self, view: &AlertView) -> bool {
        self.kind.is_none_or(|kind| kind == view.alert.kind)
            && self.severity.is_none_or(|severity| severity == view.alert.severity)
            && (self.owner.is_none() || self.owner == view.owner)
            && self.counterparty.is_none_or(|counterparty| counterparty == view.alert.counterparty)
            && self.snoozed.is_none_or(|snoozed| snoozed == (view.snoozed_until > Some(self.now)))
    }
}

/// The open alerts of one counterparty, kind and asset.
#[derive(Debug, Serialize, ToSchema)]
pub struct AlertGroup {
    pub counterparty: Option<Address>,
    /// That of the counterparty's wallet.
    pub label: Option<String>,
    pub kind: AlertKind,
    /// The highest among them.
    pub severity: Severity,
    pub asset: Option<Asset>,
    pub count: usize,
    pub total: Amount,
    /// When the first of them opened.
    pub oldest_at: Timestamp,
    /// The nearest of their deadlines.
    pub due_at: Option<Timestamp>,
}
