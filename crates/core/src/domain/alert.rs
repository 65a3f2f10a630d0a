use alloy_primitives::{hex, keccak256};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Address, Amount, Asset, Hash, Side, Timestamp, TransferId};

named_enum! {
    Severity { Info = "info", Warning = "warning", Critical = "critical" }
}

named_enum! {
    /// The list may grow.
    AlertKind {
        RefundStaleWallet = "refund_stale_wallet",
        RefundMissing = "refund_missing",
        RefundWrongDestination = "refund_wrong_destination",
        RefundWrongAsset = "refund_wrong_asset",
        RefundShort = "refund_short",
        RefundExcess = "refund_excess",
        RefundUnexpected = "refund_unexpected",
        RefundDestinationStale = "refund_destination_stale",
        RefundUnverifiedDestination = "refund_unverified_destination",
        RefundNeedsAddress = "refund_needs_address",
        RefundExceedsPayment = "refund_exceeds_payment",
        RefundAddressRequested = "refund_address_requested",
        PayoutChanged = "payout_changed",
        PayoutRepeated = "payout_repeated",
        PayoutIncomplete = "payout_incomplete",
        PayoutOutdated = "payout_outdated",
        StaleWalletReceived = "stale_wallet_received",
        PaymentUnderpaid = "payment_underpaid",
        PaymentOverpaid = "payment_overpaid",
        PaymentDuplicate = "payment_duplicate",
        PaymentLate = "payment_late",
        PaymentMissing = "payment_missing",
        PaymentWrongAsset = "payment_wrong_asset",
        ClaimMismatch = "claim_mismatch",
        HoldReclaimable = "hold_reclaimable",
        PaymentUnmatched = "payment_unmatched",
        DeadlineApproaching = "deadline_approaching",
        PaidNotDelivered = "paid_not_delivered",
        PaidRequestRejected = "paid_request_rejected",
        DeliveredNotPaid = "delivered_not_paid",
        RefundClaimsHigh = "refund_claims_high",
        PaymentOverCap = "payment_over_cap",
        RunOverCap = "run_over_cap",
        DayOverCap = "day_over_cap",
        MerchantOverCap = "merchant_over_cap",
        NewMerchant = "new_merchant",
        ResourcePaidTwice = "resource_paid_twice",
        AmbiguousMatch = "ambiguous_match",
        MatchReorged = "match_reorged",
        WatcherStalled = "watcher_stalled",
    }
}

impl AlertKind {
    /// Whether refund fraud looks like this. Nobody silences such an alert without a reason.
    pub fn may_be_fraud(self) -> bool {
        use AlertKind::*;
        matches!(
            self,
            RefundExcess
                | RefundUnverifiedDestination
                | RefundWrongDestination
                | RefundAddressRequested
                | PayoutChanged
                | PayoutRepeated
        )
    }

    /// Whether it says that too little has come, which a transfer through a contract may yet disprove.
    pub fn rests_on_absence(self) -> bool {
        use AlertKind::*;
        matches!(
            self,
            PaymentMissing | DeliveredNotPaid | PaymentUnderpaid | RefundExceedsPayment | RefundExcess | RefundShort
        )
    }
}

named_enum! {
    /// The second proof that a missing refund is not on the chain. The list may grow.
    AbsenceProof { Balance = "balance", SecondReading = "second_reading", BalanceDisagrees = "balance_disagrees" }
}

named_enum! {
    Direction { In = "in", Out = "out" }
}

named_enum! {
    AlertState { Open = "open", Resolved = "resolved" }
}

/// What an alert is about. A subject has at most one alert of each kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, std::hash::Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Order(String),
    Refund(String),
    Transfer(TransferId),
    Unmatched(Address, Direction, Timestamp),
    Group(Group),
    /// A transfer that left the chain.
    Reorged(TransferId),
    Payout(String),
    Watcher,
}

/// Records that one alert sums over. A time is the start of a UTC day.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, std::hash::Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    Undelivered(Side, Address, Timestamp),
    Rejected(Side, Address, Timestamp),
    Repeats(Address, Timestamp),
    Run(String),
    Day(Timestamp),
    MerchantDay(Address, Timestamp),
    Merchant(Address),
    /// A payer's refund claims.
    Claims(Address, Timestamp),
    /// A payer's refund claims with a seller, in the week from a Monday.
    ClaimsWithSeller(Address, Address, Timestamp),
}

/// A record that a transfer might belong to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Candidate {
    pub order_id: String,
    pub refund_id: Option<String>,
    pub amount: Amount,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    /// The same for the same cause, in every run.
    pub id: String,
    pub kind: AlertKind,
    pub severity: Severity,
    pub order_id: Option<String>,
    pub refund_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payout_id: Option<String>,
    pub transfer_id: Option<TransferId>,
    pub tx_hash: Option<Hash>,
    pub address: Option<Address>,
    /// The other party, where there is just one.
    pub counterparty: Option<Address>,
    /// The deadline that bears on it.
    pub due_at: Option<Timestamp>,
    pub amount: Option<Amount>,
    /// Null where `amount` sums several tokens.
    pub asset: Option<Asset>,
    pub message: String,
    /// When its cause happened, by the chain. Null if that is now.
    #[serde(default)]
    pub occurred_at: Option<Timestamp>,
    /// On `ambiguous_match`: the oldest 20.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Candidate>,
    /// On `refund_missing` from a node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<AbsenceProof>,
}

impl Alert {
    pub fn new(subject: &Subject, kind: AlertKind, severity: Severity, message: String) -> Self {
        let cause = match subject {
            Subject::Order(id) => format!("{kind} order {id}"),
            Subject::Refund(id) => format!("{kind} refund {id}"),
            Subject::Transfer(id) | Subject::Reorged(id) => format!("{kind} transfer {id}"),
            Subject::Unmatched(address, direction, day) => format!("{kind} {address} {direction} {day}"),
            Subject::Group(group) => format!("{kind} {}", serde_json::json!(group)),
            Subject::Payout(id) => format!("{kind} payout {id}"),
            Subject::Watcher => kind.to_string(),
        };
        Self {
            id: format!("al_{}", hex::encode(&keccak256(cause)[..12])),
            kind,
            severity,
            order_id: None,
            refund_id: None,
            payout_id: None,
            transfer_id: None,
            tx_hash: None,
            address: None,
            counterparty: None,
            due_at: None,
            amount: None,
            asset: None,
            message,
            occurred_at: None,
            candidates: Vec::new(),
            proof: None,
        }
    }

    /// Sorts what needs action first: by severity, then by amount.
    pub fn urgency(&self) -> impl Ord + '_ {
        (std::cmp::Reverse((self.severity, self.amount)), &self.order_id, &self.id)
    }
}

/// Who did something, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Handling {
    pub at: Timestamp,
    /// Null where settlewatch itself resolved it.
    pub who: Option<String>,
    /// The name of the API key that did it.
    pub key: Option<String>,
    pub why: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Note {
    pub at: Timestamp,
    pub who: String,
    /// The name of the API key that wrote it.
    pub key: Option<String>,
    pub text: String,
}

/// An alert as the daemon keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AlertView {
    #[serde(flatten)]
    pub alert: Alert,
    pub state: AlertState,
    pub opened_at: Timestamp,
    pub acknowledged: Option<Handling>,
    pub resolved: Option<Handling>,
    /// Who is to deal with it.
    #[serde(default)]
    pub owner: Option<String>,
    /// Until then it is left out of the queue, and is not escalated.
    #[serde(default)]
    pub snoozed_until: Option<Timestamp>,
    /// The newest 20, oldest first.
    #[serde(default)]
    pub notes: Vec<Note>,
}
