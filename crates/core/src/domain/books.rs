//! What matching concludes about each record.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Address, Alert, Amount, Asset, EscrowBook, Hash, Hop, Order, Refund, Side, Timestamp, TransferId, VoucherClaim,
};

named_enum! {
    /// The rule that made a match. The list may grow.
    Rule {
        Manual = "manual",
        TxHash = "tx_hash",
        Nonce = "nonce",
        Payout = "payout",
        Exact = "exact",
        Batch = "batch",
        Late = "late",
        Amount = "amount",
        Resent = "resent",
        Party = "party",
        Surplus = "surplus",
        Misdirected = "misdirected",
        Undeclared = "undeclared",
        Adopted = "adopted",
        Escrow = "escrow",
    }
}

named_enum! {
    /// What became of refunded money. The list may grow.
    Outcome { Received = "received", Stranded = "stranded", Returned = "returned", Misdirected = "misdirected" }
}

named_enum! {
    /// The list may grow.
    OrderStatus {
        Cancelled = "cancelled",
        Superseded = "superseded",
        Overpaid = "overpaid",
        Paid = "paid",
        SettledElsewhere = "settled_elsewhere",
        Confirming = "confirming",
        Held = "held",
        Voided = "voided",
        Underpaid = "underpaid",
        Expired = "expired",
        Pending = "pending",
    }
}

named_enum! {
    /// The list may grow.
    RefundStatus {
        Cancelled = "cancelled",
        Requested = "requested",
        Denied = "denied",
        Withdrawn = "withdrawn",
        AtRisk = "at_risk",
        Settled = "settled",
        Confirming = "confirming",
        WrittenOff = "written_off",
        Stranded = "stranded",
        Misdirected = "misdirected",
        Short = "short",
        Overdue = "overdue",
        Pending = "pending",
    }
}

named_enum! {
    /// How much of the chain's history that bears on a record has been read.
    History { Scanned = "scanned", Unknown = "unknown", Scanning = "scanning" }
}

named_enum! {
    /// How an order came to be. A `possible_duplicate` was adopted from a quick repeat of another payment.
    Origin { Recorded = "recorded", Adopted = "adopted", PossibleDuplicate = "possible_duplicate" }
}

/// All or part of a transfer, allocated to a record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Match {
    pub transfer_id: TransferId,
    pub tx_hash: Hash,
    pub log_index: Option<u64>,
    pub timestamp: Timestamp,
    /// Where the money started, which is not the sender of `transfer_id` if it has `legs`.
    pub from: Address,
    pub to: Address,
    pub asset: Asset,
    /// The part allocated to this record.
    pub amount: Amount,
    pub rule: Rule,
    #[serde(rename = "final")]
    pub is_final: bool,
    /// On refunds only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// It may have reached nobody, or the wrong person: its wallet looks abandoned, or it is `unverified`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub at_risk: bool,
    /// It went to an address that is not known to be the payer's, and is neither proved nor approved.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unverified: bool,
    /// On a refund: a claim or a decision took it from a sender whom nothing on record names.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unknown_sender: bool,
    /// Where contracts passed the money on: each transfer on its way, ending with `transfer_id`.
    #[serde(default, skip_serializing_if = "<[Hop]>::is_empty")]
    #[schema(value_type = Vec<Hop>)]
    pub legs: Box<[Hop]>,
}

impl Match {
    pub fn is_lost(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Stranded | Outcome::Misdirected))
    }

    /// It is refunded money, and counts as such in every total.
    pub fn is_received(&self) -> bool {
        self.is_final && self.outcome == Some(Outcome::Received)
    }

    pub fn is_at_risk(&self) -> bool {
        self.is_received() && self.at_risk
    }

    /// It reached nobody, or may not have.
    pub fn is_stuck(&self) -> bool {
        self.at_risk || self.is_lost()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OrderBook {
    pub status: OrderStatus,
    pub paid: Amount,
    /// All that its refunds, declared or not, received, with what was paid by credit, processor or card.
    pub refunded: Amount,
    /// What its undeclared refunds left stranded.
    pub undeclared_loss: Amount,
    /// The part of `undeclared_loss` that is written off.
    #[serde(default)]
    pub loss_written_off: Amount,
    pub history: History,
    /// It is a candidate of an `ambiguous_match`.
    pub awaits_decision: bool,
    /// It names no payer, and its payment could as well have been for another order of its price.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub payer_uncertain: bool,
    /// On an adopted order: the same payer paid the same amount for this one just before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub possible_duplicate_of: Option<String>,
    /// On an `auth-capture` order whose payment has been seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escrow: Option<Box<EscrowBook>>,
    /// On a `batch-settlement` order that a claim on its channel has reached. It pays with no transfer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<Box<VoucherClaim>>,
    /// On a `gateway` order: the part of `paid` that rests on the report of its settlement, and on no transfer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paid_elsewhere: Option<Amount>,
    /// When its payer canceled the authorization on the chain, which ended the order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authorization_canceled_at: Option<Timestamp>,
    /// Its payments.
    pub matches: Vec<Match>,
    pub undeclared_refunds: Vec<Match>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RefundBook {
    pub status: RefundStatus,
    pub asset: Asset,
    pub received: Amount,
    /// What was paid by credit, processor or card.
    #[serde(default)]
    pub settled_elsewhere: Amount,
    /// On an unsent refund below `refunds.minimum`: when its batch is, or will be, ready to send.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch_ready_at: Option<Timestamp>,
    /// Its order was adopted, and this recorded order has since taken over that payment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken_over_by: Option<String>,
    /// What is stranded or misdirected.
    pub loss: Amount,
    /// The part of its amount that has not arrived and is written off.
    #[serde(default)]
    pub written_off: Amount,
    /// The part of `loss` that is written off.
    #[serde(default)]
    pub loss_written_off: Amount,
    /// Some of it is still owed, and the chain has been read past its `due_at`. Its status may say something graver.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub past_due: bool,
    /// Its `payout` has yet to send it, and nobody else should.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reserved: bool,
    /// Where it is owed: its `destination` or the default for one, or the verified successor of that wallet.
    pub owed_to: Option<Address>,
    pub history: History,
    /// It is a candidate of an `ambiguous_match`.
    pub awaits_decision: bool,
    pub matches: Vec<Match>,
}

/// An order with its book, as reports and the API show it.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct OrderView {
    #[serde(flatten)]
    pub order: Order,
    #[serde(flatten)]
    pub book: OrderBook,
}

/// A refund with its book, as reports and the API show it.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct RefundView {
    #[serde(flatten)]
    pub refund: Refund,
    #[serde(flatten)]
    pub book: RefundBook,
}

impl OrderBook {
    /// The part of `paid` that came by a claim on a channel.
    pub fn claimed(&self) -> Amount {
        self.claim.as_ref().map_or(Amount::ZERO, |claim| claim.paid())
    }

    /// Whether a voucher's claim or Circle Gateway has paid any of it, which no transfer shows.
    pub fn is_paid_without_transfer(&self) -> bool {
        self.claim.is_some() || self.paid_elsewhere.is_some()
    }

    /// The address that really paid. A mint has none.
    pub fn paying_address(&self) -> Option<Address> {
        let first = self.matches.first().map(|payment| payment.from);
        self.escrow.as_ref().map(|escrow| escrow.terms.payer).or(first).filter(|payer| !payer.is_burn())
    }

    /// Its one payment, if that went straight from its payer to its payee and needs no sharing out over an invoice.
    /// Reports take such payments from running totals.
    pub fn simple_payment(&self, order: &Order) -> Option<&Match> {
        let [paid] = &self.matches[..] else { return None };
        let is_direct =
            paid.legs.is_empty() && self.escrow.is_none() && !self.is_paid_without_transfer() && !paid.from.is_burn();
        let is_as_ordered =
            order.payer.is_none_or(|payer| payer == paid.from) && (order.payee, order.asset) == (paid.to, paid.asset);
        let fits = paid.amount == order.amount || (paid.amount < order.amount && order.invoice.is_none());
        // The totals are 64 bits wide, which holds millions of the largest.
        (is_direct && is_as_ordered && fits && paid.amount.units() < 1 << 40).then_some(paid)
    }

    /// A sale's payer, if it is known, or a purchase's payee.
    pub fn counterparty(&self, order: &Order) -> Option<Address> {
        if order.side == Side::Sale { order.payer.or(self.paying_address()) } else { Some(order.payee) }
    }

    pub fn origin(&self, order: &Order) -> Origin {
        match self.possible_duplicate_of {
            Some(_) => Origin::PossibleDuplicate,
            None if order.adopted => Origin::Adopted,
            None => Origin::Recorded,
        }
    }
}

impl RefundStatus {
    /// Whether such a refund was never owed, or no longer is, by its record alone.
    pub fn is_void(self) -> bool {
        matches!(self, Self::Cancelled | Self::Requested | Self::Denied | Self::Withdrawn)
    }
}

impl RefundBook {
    /// The order on whose books the refund stands.
    pub fn order_id<'r>(&'r self, refund: &'r Refund) -> &'r String {
        self.taken_over_by.as_ref().unwrap_or(&refund.order_id)
    }

    /// What the customer is still owed of a refund of `amount`.
    pub fn outstanding(&self, amount: Amount) -> Amount {
        if self.status.is_void() {
            Amount::ZERO
        } else {
            amount - self.received - self.settled_elsewhere - self.written_off
        }
    }

    /// The part of `outstanding` that is past its due date.
    pub fn overdue(&self, amount: Amount) -> Amount {
        if self.past_due || self.status == RefundStatus::Overdue { self.outstanding(amount) } else { Amount::ZERO }
    }

    /// The part of `received` that may not have reached the payer.
    pub fn at_risk(&self) -> Amount {
        self.matches.iter().filter(|part| part.is_at_risk()).map(|part| part.amount).sum()
    }
}

/// The whole books at one time, with the open alerts, most severe first.
#[derive(Debug, PartialEq, Serialize)]
pub struct Report {
    pub as_of: Timestamp,
    /// What a reader should know about how the input was read.
    pub notes: Vec<String>,
    pub orders: Vec<OrderView>,
    pub refunds: Vec<RefundView>,
    pub alerts: Vec<Alert>,
}
