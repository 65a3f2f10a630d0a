//! The question before a refund is sent: should this amount go to this address?

mod amount;
mod destination;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Arrival, Examiner, Need};
use crate::domain::{
    Address, Alert, Amount, Asset, FieldError, Fields, Network, Order, OrderBook, PayoutShare, Record, Refund,
    RefundBook, Timestamp, optional_positive_amount, required,
};
pub use amount::received;

named_enum! {
    /// Only `send` says to send.
    CheckVerdict { Send = "send", Review = "review", Stop = "stop" }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct CheckRequest {
    pub order_id: String,
    /// By default what is left of the refund, or of the order's payment.
    pub amount: Option<Amount>,
    /// By default where the refund is owed, or the live successor of that.
    pub destination: Option<Address>,
    /// The recorded refund that is about to be sent.
    pub refund_id: Option<String>,
    /// With `send`, hold the amount for `refunds.reserve_for`.
    #[serde(default)]
    pub reserve: bool,
}

impl Record for CheckRequest {
    const FIELDS: &[&str] = &["order_id", "amount", "destination", "refund_id", "reserve"];
    const REQUIRED: &[&str] = &["order_id"];

    fn read(fields: &impl Fields, _: &Network) -> Result<Self, FieldError> {
        // An unset variable must not stand for "all of it", or "wherever it is owed".
        if let Some(field) =
            Self::FIELDS.iter().find(|field| matches!(fields.json(field), Ok(Some(json)) if json == "\"\""))
        {
            return Err(FieldError::new(*field, "is empty; leave it out to get its default"));
        }
        Ok(Self {
            order_id: required("order_id", |name| fields.id(name))?,
            amount: optional_positive_amount(fields)?,
            destination: fields.parsed("destination")?,
            refund_id: fields.id("refund_id")?,
            reserve: fields.flag("reserve")?.unwrap_or_default(),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reason {
    /// The list may grow.
    pub code: String,
    pub message: String,
    /// What this reason alone would give.
    pub verdict: CheckVerdict,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CheckAnswer {
    pub verdict: CheckVerdict,
    /// The address that was judged. Null if nobody has paid, and none is named.
    pub destination: Option<Address>,
    /// The amount that was judged.
    pub amount: Amount,
    pub asset: Asset,
    /// The gravest first.
    pub reasons: Vec<Reason>,
    pub reserved_until: Option<Timestamp>,
    /// What to release, should the money not be sent after all.
    pub reservation_id: Option<String>,
}

impl CheckAnswer {
    /// The answer for one transfer that pays both, with the first reason of each code.
    pub fn and(mut self, other: Self) -> Self {
        let is_new = |reason: &Reason| {
            self.reasons.iter().all(|known| (&known.code, known.verdict) != (&reason.code, reason.verdict))
        };
        let new: Vec<Reason> = other.reasons.into_iter().filter(is_new).collect();
        self.reasons.extend(new);
        self.reasons.sort_by_key(|reason| std::cmp::Reverse(reason.verdict));
        Self { verdict: self.verdict.max(other.verdict), amount: self.amount + other.amount, ..self }
    }
}

/// An amount that a caller was told to send.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reservation {
    /// The holds of a batch share one.
    pub id: Option<String>,
    pub amount: Amount,
    pub refund_id: Option<String>,
    /// What that refund had received when the hold was made.
    #[serde(default)]
    pub received_before: Amount,
    pub until: Timestamp,
}

impl Reservation {
    /// A payout holds a refund with no end, whatever becomes of that refund.
    pub fn of_payout(refund: &Refund, book: &RefundBook) -> Option<Self> {
        let share = refund.payout.as_ref().filter(|_| book.reserved)?;
        Some(Self {
            id: Some(share.id.clone()),
            amount: share.amount,
            refund_id: Some(refund.id.clone()),
            received_before: received(&book.matches),
            until: Timestamp::MAX,
        })
    }

    fn payout_id(&self) -> Option<&str> {
        self.id.as_deref().filter(|_| self.until == Timestamp::MAX)
    }
}

/// What is known about the order.
pub struct Case<'a> {
    pub request: &'a CheckRequest,
    pub order: &'a Order,
    pub book: &'a OrderBook,
    /// All of the order's.
    pub refunds: Vec<(&'a Refund, &'a RefundBook)>,
    /// The one asked about.
    pub refund: Option<(&'a Refund, &'a RefundBook)>,
    pub reservations: Vec<&'a Reservation>,
    /// Transfers back to the payer since the payment that neither this order nor a recorded refund has, each with
    /// whether it was put down to another order.
    pub strays: Vec<(Arrival, bool)>,
    /// A refund to the payer since the payment, with the id of its order, which no longer has the money that went back.
    pub orphan: Option<(Arrival, String)>,
    /// Transfers back to the payer since the payment, each with the order in the other direction that has it.
    pub reversed: Vec<(Arrival, String)>,
    /// What has reached the payer since the payment, from anyone, and is on no record's books.
    pub arrivals: Vec<Arrival>,
    /// The open `match_reorged` alerts about this order, or about money that went to the payer.
    pub reorged: Vec<&'a Alert>,
    /// The blocks of its payments that no header has vouched for.
    pub unchecked_blocks: Vec<u64>,
    /// A transfer that bears on the answer may be one leg of a longer way, and has not been traced.
    pub is_untraced: bool,
    /// The whole transfer, where the refund is judged as one of a batch that is ready, or of a payout's line.
    pub batch_total: Option<Amount>,
    /// What payouts have yet to send to the payer's addresses for other refunds.
    pub lines: Vec<&'a PayoutShare>,
    pub examiner: Examiner<'a>,
    pub now: Timestamp,
    /// Whether the chain is being followed, so that a refund sent a minute ago would be known.
    pub is_current: bool,
    /// Why our balances do not show that every transfer has been seen, if they do not.
    pub balance_doubt: Option<&'a str>,
    /// Whether one of its refunds is among those behind `refund_claims_high`.
    pub has_many_claims: bool,
}

#[derive(Default)]
pub(super) struct Reasons(Vec<Reason>);

impl Reasons {
    pub fn add(&mut self, verdict: CheckVerdict, code: &str, message: impl Into<String>) {
        self.0.push(Reason { code: code.to_owned(), message: message.into(), verdict });
    }

    /// One is enough, whatever it is that has not been read.
    fn incomplete(&mut self, message: &str) {
        if self.0.iter().all(|reason| reason.code != "history_incomplete") {
            self.add(CheckVerdict::Review, "history_incomplete", message);
        }
    }
}

/// The answer, and what must be read for a better one.
pub fn check(case: &Case<'_>) -> (CheckAnswer, Vec<Need>) {
    let mut reasons = Reasons::default();
    if !case.is_current {
        reasons.incomplete(
            "The chain has not been read up to now, so a refund sent lately may be unknown. Ask again once the node \
             answers.",
        );
    }
    if !case.unchecked_blocks.is_empty() {
        reasons.incomplete(
            "No header has yet shown the payment's block to be on the chain. Ask again once the node answers.",
        );
    }
    if case.is_untraced {
        reasons
            .incomplete("A transfer may have gone through a contract, and its receipt is unread. Ask again shortly.");
    }
    if let Some(doubt) = case.balance_doubt {
        reasons.add(CheckVerdict::Review, "balance_unproven", doubt);
    }
    if case.has_many_claims {
        let message = "This payer has requested unusually many refunds. Review them, and resolve refund_claims_high.";
        reasons.add(CheckVerdict::Review, "refund_claims_high", message);
    }
    if let Some(book) = &case.book.escrow {
        super::rails::escrow::check::judge(case, book, &mut reasons);
    }
    let amount = amount::judge(case, &mut reasons);
    let (destination, mut needs) = destination::judge(case, amount, &mut reasons);
    needs.extend(case.unchecked_blocks.iter().copied().map(Need::Header));
    let mut reasons = reasons.0;
    reasons.sort_by_key(|reason| std::cmp::Reverse(reason.verdict));
    let verdict = reasons.first().map_or(CheckVerdict::Send, |gravest| gravest.verdict);
    let asset = case.order.asset;
    (CheckAnswer { verdict, destination, amount, asset, reasons, reserved_until: None, reservation_id: None }, needs)
}
