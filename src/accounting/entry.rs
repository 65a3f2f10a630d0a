//! Entries of the double-entry journal.

use serde::{Deserialize, Serialize};
use settlewatch_core::domain::{Account, Address, Amount, Asset, CustomerId, Net, Side, Timestamp};
use settlewatch_core::named_enum;

named_enum! {
    /// Why money entered or left our addresses. The list may grow.
    Flow {
        Payments = "payments",
        Refunds = "refunds",
        RefundsLost = "refunds_lost",
        Returned = "returned",
        Purchases = "purchases",
        PurchaseRefunds = "purchase_refunds",
        PurchaseRefundsLost = "purchase_refunds_lost",
        WrittenOff = "written_off",
        Addresses = "addresses",
        Funding = "funding",
        OffRamp = "off_ramp",
        Fee = "fee",
        Other = "other",
        UnexplainedIn = "unexplained_in",
        UnexplainedOut = "unexplained_out",
    }
}

/// Its lines sum to zero.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The same for the same cause, in every run, and no other entry's.
    pub key: String,
    pub at: Timestamp,
    pub asset: Asset,
    /// `None` if no transfer is behind it.
    pub flow: Option<Flow>,
    pub memo: String,
    pub lines: Vec<Line>,
    /// On an adjustment: the time of the entry that it corrects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub corrects: Option<Timestamp>,
    #[serde(skip)]
    pub trade: Option<Trade>,
    /// It is a simple payment, which the running totals hold too.
    #[serde(skip)]
    pub is_summed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub account: Account,
    /// A debit is positive.
    pub amount: Net,
    /// A line item's description.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
}

/// What an entry adds to the refund rate.
#[derive(Clone, Debug)]
pub struct Trade {
    pub side: Side,
    pub counterparty: Option<Address>,
    pub customer: CustomerId,
    pub amount: Amount,
    pub kind: TradeKind,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub enum TradeKind {
    Payment,
    Approval,
    /// Money that a refund has received.
    Refund,
}

impl Line {
    pub fn debit(account: Account, amount: Amount) -> Self {
        Self { account, amount: amount.into(), item: None }
    }

    pub fn credit(account: Account, amount: Amount) -> Self {
        Self::debit(account, amount).reversed()
    }

    pub fn reversed(self) -> Self {
        Self { amount: -self.amount, ..self }
    }
}

impl Entry {
    pub fn new(key: String, at: Timestamp, asset: Asset, memo: String, mut lines: Vec<Line>) -> Self {
        lines.retain(|line| !line.amount.is_zero());
        lines.sort_by_key(|line| line.amount < Net::ZERO);
        Self { key, at, asset, flow: None, memo, lines, corrects: None, trade: None, is_summed: false }
    }

    /// What it adds to the balance of our addresses.
    pub fn cash(&self) -> Net {
        self.lines.iter().filter(|line| line.account == Account::cash(self.asset)).map(|line| line.amount).sum()
    }
}

/// One line for each account whose lines do not cancel out.
pub fn netted(lines: impl IntoIterator<Item = Line>) -> Vec<Line> {
    let mut sums = std::collections::BTreeMap::<Account, Net>::new();
    lines.into_iter().for_each(|line| *sums.entry(line.account).or_default() += line.amount);
    let lines = sums.into_iter().filter(|(_, amount)| !amount.is_zero());
    lines.map(|(account, amount)| Line { account, amount, item: None }).collect()
}
