//! Payouts: many refunds that are checked and reserved together, and that someone else signs and sends.

mod alerts;
pub mod commands;
pub mod draft;
pub mod files;
mod outflows;
pub mod review;

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use settlewatch_core::domain::{Address, Amount, Asset, Handling, Hash, Timestamp};
use settlewatch_core::matching::check::Reason;
use settlewatch_core::named_enum;
use utoipa::ToSchema;

use crate::store::payouts::PayoutRow;
use crate::store::{Reader, Writes};

/// A transfer to a new holder costs up to about 60,000 gas, and a transaction may use 16,777,216.
pub const LINES_IN_A_PART: usize = 200;
/// How long a payout that is paid or cancelled is watched for a second execution.
const WATCHED_FOR: Duration = Duration::from_secs(30 * 86_400);

pub const CANCEL_WARNING: &str = "Cancelling does not stop a transaction that has been signed: anyone can still send it. \
    Reject it in the wallet, and wait until that is on the chain, before you pay these refunds in another way.";

named_enum! {
    /// `empty`: every refund was held. The list may grow.
    PayoutStatus {
        Open = "open",
        PartlyPaid = "partly_paid",
        Confirming = "confirming",
        Paid = "paid",
        Cancelled = "cancelled",
        Empty = "empty",
    }
}

named_enum! {
    /// `outdated`: it is unsent, and the check would no longer pass it. The list may grow.
    LineStatus { Open = "open", Outdated = "outdated", Confirming = "confirming", Paid = "paid", Cancelled = "cancelled" }
}

/// One transfer.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PayoutLine {
    pub destination: Address,
    pub amount: Amount,
    pub refund_ids: Vec<String>,
    /// The file that holds it, from 1.
    pub part: usize,
    pub status: LineStatus,
    /// The transaction that sent it.
    pub tx_hash: Option<Hash>,
    /// Why it is `outdated`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<Reason>,
}

/// A refund that the payout leaves out.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HeldRefund {
    pub refund_id: String,
    pub order_id: String,
    pub amount: Amount,
    pub asset: Asset,
    /// The gravest first.
    pub reasons: Vec<Reason>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PayoutContents {
    pub lines: Vec<PayoutLine>,
    /// As they stood when it was made.
    pub held: Vec<HeldRefund>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PayoutSummary {
    /// Empty in a preview.
    pub id: String,
    pub status: PayoutStatus,
    pub from: Address,
    pub asset: Asset,
    /// Of all its lines.
    pub amount: Amount,
    /// Of the lines that are `paid`.
    pub paid: Amount,
    pub line_count: usize,
    pub refund_count: usize,
    pub held_count: usize,
    /// How many files, and so transactions, it takes.
    pub parts: usize,
    pub created_at: Timestamp,
    /// The name of the key that made it.
    pub created_by: Option<String>,
    /// The newest block when it was made.
    pub after_block: u64,
    /// When it was seen to be paid, or was cancelled.
    pub closed_at: Option<Timestamp>,
    pub cancelled: Option<Handling>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Payout {
    #[serde(skip)]
    pub seq: i64,
    #[serde(flatten)]
    pub summary: PayoutSummary,
    #[serde(flatten)]
    pub contents: PayoutContents,
}

impl PayoutLine {
    pub fn is_sent(&self) -> bool {
        matches!(self.status, LineStatus::Confirming | LineStatus::Paid)
    }
}

impl Payout {
    pub async fn load(db: &mut Reader, id: &str) -> Result<Option<Self>> {
        Ok(db.payout(id).await?.map(|(seq, summary, contents)| Self { seq, summary, contents }))
    }

    fn save(&self, writes: &mut Writes) {
        let PayoutSummary { ref id, status, closed_at, .. } = self.summary;
        let watched_until = match status {
            PayoutStatus::Empty => Timestamp::MIN,
            _ => closed_at.map_or(Timestamp::MAX, |at| at + WATCHED_FOR),
        };
        writes.payout(
            &PayoutRow { id, seq: self.seq, status: status.name(), watched_until },
            &self.summary,
            &self.contents,
        );
    }

    /// Brings the status into line with the lines.
    fn sum_up(&mut self) {
        let (summary, lines) = (&mut self.summary, &self.contents.lines);
        let is_paid = |line: &&PayoutLine| line.status == LineStatus::Paid;
        summary.paid = lines.iter().filter(is_paid).map(|line| line.amount).sum();
        summary.status = match lines.iter().filter(|line| line.is_sent()).count() {
            _ if lines.is_empty() => PayoutStatus::Empty,
            _ if summary.cancelled.is_some() => PayoutStatus::Cancelled,
            _ if summary.paid == summary.amount => PayoutStatus::Paid,
            0 => PayoutStatus::Open,
            sent if sent == lines.len() => PayoutStatus::Confirming,
            _ => PayoutStatus::PartlyPaid,
        };
        let is_closed = matches!(summary.status, PayoutStatus::Paid | PayoutStatus::Cancelled);
        summary.closed_at = is_closed.then(|| summary.closed_at.unwrap_or_else(crate::clock::now));
    }

    fn refund_ids(&self) -> Vec<&str> {
        self.contents.lines.iter().flat_map(|line| &line.refund_ids).map(String::as_str).collect()
    }
}
