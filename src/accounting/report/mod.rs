//! A month's report.

mod customers;
mod rates;
mod text;
mod totals;

use alloy_primitives::{hex, keccak256};
use serde::{Deserialize, Serialize};
use settlewatch_core::domain::{Account, Address, Asset, Month, Net, Side, Timestamp};
use utoipa::ToSchema;

use super::entry::Flow;
use super::tie::Tie;
pub use totals::MonthTotals;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct MonthReport {
    pub month: Month,
    pub time_zone: String,
    pub start: Timestamp,
    /// The first instant after it.
    pub end: Timestamp,
    /// The chain clock when the report was made.
    pub as_of: Option<Timestamp>,
    /// Null while it is open.
    pub closed: Option<Closed>,
    /// The first month with entries, if it is before this one and no month is closed. Closing this one leaves it open
    /// for good.
    pub earlier_open: Option<Month>,
    /// Why it cannot be closed yet, whatever is allowed.
    #[serde(default)]
    pub cannot_close: Option<String>,
    pub tie: Tie,
    /// USDC, then any other token that had a balance or an entry.
    pub assets: Vec<AssetReport>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = MonthClosed)]
pub struct Closed {
    pub at: Timestamp,
    pub who: String,
    /// The name of the API key that closed it.
    pub key: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct AssetReport {
    pub asset: Asset,
    /// The month before's `closing_balance`, if that month is closed. With `adjustments.flows` and `opening_difference` it
    /// comes to `opening_balance`.
    #[serde(default)]
    pub previous_closing_balance: Option<Net>,
    /// What nothing explains, as when the month before was closed untied.
    #[serde(default)]
    pub opening_difference: Option<Net>,
    /// Of all our addresses. The four balances are null where no node gave them.
    pub opening_balance: Option<Net>,
    /// Payments, refunds and the two unexplained ones always; the others if there were any.
    pub flows: Vec<FlowTotal>,
    /// `opening_balance` plus `flows`.
    pub closing_balance: Option<Net>,
    /// By `balanceOf`.
    pub chain_balance: Option<Net>,
    /// Refunds that were stranded at our own wallets and are written off. They are no longer cash.
    #[serde(default)]
    pub written_off_on_chain: Net,
    /// `chain_balance` less `closing_balance` and `written_off_on_chain`.
    pub difference: Option<Net>,
    /// Refunds that a guarantor sent for us. They are in no flow.
    pub paid_by_guarantors: Net,
    /// At the month's end, by days since approval. On purchases they are owed to us.
    pub refunds_owed: Vec<OwedByAge>,
    pub losses: Vec<Losses>,
    pub by_week: Vec<WeekRate>,
    /// The 100 with the most refunded. Those with no refund are left out.
    pub by_counterparty: Vec<CounterpartyRate>,
    /// The 100 customers or sellers with the most refunded, owed and lost together. Those with none are left out.
    #[serde(default)]
    pub by_customer: Vec<CustomerTotal>,
    /// The journal's totals, with the adjustments.
    pub accounts: Vec<AccountTotal>,
    /// What has changed in closed months. None of it is in `flows`.
    pub adjustments: Adjustments,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct FlowTotal {
    pub flow: Flow,
    pub count: u64,
    /// Money out is negative.
    pub amount: Net,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct OwedByAge {
    pub side: Side,
    /// `0-2`, `3-7`, `8-30`, `31-90` or `91+`.
    pub days: String,
    pub count: u64,
    pub amount: Net,
}

/// Refunded money that is stranded or misdirected.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Losses {
    pub side: Side,
    /// Sent in the month.
    pub lost: Net,
    /// Written off in the month, whenever it was sent.
    pub written_off: Net,
    /// Sent by the month's end, and not written off by then.
    pub open: Net,
    /// Sent by the month's end and counted as refunded, though it may not have reached the payer.
    #[serde(default)]
    pub at_risk: Net,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct RefundRate {
    pub side: Side,
    pub payments: u64,
    pub paid: Net,
    /// The refunds that were approved, whether or not they have been sent.
    #[serde(default)]
    pub approvals: u64,
    #[serde(default)]
    pub approved: Net,
    /// The transfers that refunds received, declared or not, and the settlements by credit, processor or card.
    pub refunds: u64,
    pub refunded: Net,
    /// `refunded` as a percentage of `paid`, such as `"2.50"`. Null if nothing was paid.
    pub percent: Option<String>,
    /// The ten largest.
    pub reasons: Vec<ReasonTotal>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct ReasonTotal {
    pub reason: Option<String>,
    pub count: u64,
    pub amount: Net,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct WeekRate {
    /// Its Monday, or the first of the month.
    pub week: String,
    #[serde(flatten)]
    pub rate: RefundRate,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct CounterpartyRate {
    /// Null for orders whose payer is not known.
    pub counterparty: Option<Address>,
    #[serde(flatten)]
    pub rate: RefundRate,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct CustomerTotal {
    /// A customer's id, or on purchases a seller's.
    pub id: String,
    pub side: Side,
    pub paid: Net,
    pub refunded: Net,
    /// At the month's end.
    pub owed: Net,
    pub lost: Net,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct AccountTotal {
    pub account: Account,
    /// From `[books.accounts]`.
    pub name: String,
    pub debit: Net,
    pub credit: Net,
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Adjustments {
    pub count: u64,
    /// How the closed months' flows have changed.
    pub flows: Vec<FlowTotal>,
    pub accounts: Vec<AccountTotal>,
    /// The oldest 100. The journal has them all.
    pub entries: Vec<Adjustment>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Adjustment {
    /// The time, in a closed month, of what changed.
    pub corrects: Timestamp,
    pub description: String,
    /// The sum of its debits.
    pub amount: Net,
    /// What it adds to our cash.
    #[serde(default)]
    pub cash: Net,
    #[serde(default)]
    pub lines: Vec<AdjustedAccount>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct AdjustedAccount {
    pub account: Account,
    pub name: String,
    /// A debit is positive.
    pub amount: Net,
}

impl MonthReport {
    /// It changes with every figure that a close would freeze, and not with the time.
    pub fn version(&self) -> String {
        let figures = (self.month, &self.closed, self.earlier_open, self.tie.status, &self.assets);
        let json = serde_json::to_vec(&figures).expect("a report has string keys");
        format!("\"{}\"", hex::encode(&keccak256(json)[..10]))
    }
}
