use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Address, Amount, CaseOutcome, FieldError, Fields, Hash, Metadata, Network, Record, RefundCase, RefundStatus,
    Timestamp, positive_amount, required,
};

named_enum! {
    /// How a refund is paid.
    #[derive(Default)]
    Channel { #[default] Transfer = "transfer", Credit = "credit", Processor = "processor", Card = "card" }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Refund {
    pub id: String,
    pub order_id: String,
    /// In the order's asset.
    pub amount: Amount,
    /// Without it the refund is only `requested`: it is owed nothing, and has no clock.
    pub approved_at: Option<Timestamp>,
    /// The name of the key that approved it, or that last raised its amount.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(read_only)]
    pub approved_by: Option<String>,
    /// By default `matching.refund_window` after `approved_at`.
    pub due_at: Option<Timestamp>,
    /// By default the order's `refund_to`, else the address that paid it, else its `payer`.
    pub destination: Option<Address>,
    /// Who will send it, if not the order's payee.
    pub sender: Option<Address>,
    /// The transaction that is said to hold it.
    pub tx_hash: Option<Hash>,
    #[serde(default)]
    pub channel: Channel,
    pub reason: Option<String>,
    pub metadata: Option<Metadata>,
    #[serde(default)]
    pub cancelled: bool,
    /// It was cancelled with the import that made it, so a new refund may take its id.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schema(read_only)]
    pub undone: bool,
    /// What was paid by other means than a transfer. Only `/settlements` adds to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(read_only)]
    pub settlements: Vec<Settlement>,
    /// The payout that is to pay it, or that did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(read_only)]
    pub payout: Option<Box<PayoutShare>>,
    /// Asked for through the payer's link, with no signature. It waits for two operators.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(read_only)]
    pub requested_address: Option<Box<RequestedAddress>>,
    #[serde(flatten)]
    pub case: RefundCase,
}

impl Refund {
    /// When it was approved, or else asked for.
    pub fn dated_at(&self) -> Timestamp {
        self.approved_at.or(self.case.requested_at).unwrap_or(Timestamp::MIN)
    }

    /// Why it is owed nothing, if that is so.
    pub fn void_status(&self) -> Option<RefundStatus> {
        match self.case.ruling.as_ref().map(|ruling| ruling.outcome) {
            _ if self.cancelled => Some(RefundStatus::Cancelled),
            Some(CaseOutcome::Denied) => Some(RefundStatus::Denied),
            Some(CaseOutcome::Withdrawn) => Some(RefundStatus::Withdrawn),
            _ => self.approved_at.is_none().then_some(RefundStatus::Requested),
        }
    }

    pub fn is_owed(&self) -> bool {
        self.void_status().is_none()
    }

    /// A denied request was still made.
    pub fn is_asked_for(&self) -> bool {
        !matches!(self.void_status(), Some(RefundStatus::Cancelled | RefundStatus::Withdrawn))
    }

    /// A request about a refund that will never be paid needs no answer.
    pub fn open_address_request(&self) -> Option<&RequestedAddress> {
        self.requested_address.as_deref().filter(|_| matches!(self.void_status(), None | Some(RefundStatus::Requested)))
    }

    /// An amendment, with what only other routes may change put back.
    pub fn amended(&self, mut to: Self) -> Self {
        (to.settlements, to.case.ruling) = (self.settlements.clone(), self.case.ruling.clone());
        (to.approved_by, to.undone) = (self.approved_by.clone(), self.undone && to.cancelled);
        (to.payout, to.requested_address) = (self.payout.clone(), self.requested_address.clone());
        to
    }

    pub fn settled_elsewhere(&self) -> Amount {
        self.settlements.iter().map(|settlement| settlement.amount).sum()
    }
}

/// A refund's part in one line of a payout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PayoutShare {
    /// The payout's.
    pub id: String,
    pub destination: Address,
    pub amount: Amount,
    /// The whole transfer, with the shares of other refunds.
    pub line_amount: Amount,
    /// The newest block when the payout was made. Only a transfer in a later one can be the payout's.
    pub after_block: u64,
    /// That block's time.
    pub since: Timestamp,
}

/// What a payer says whose key is lost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RequestedAddress {
    pub address: Address,
    /// In the payer's words.
    pub note: Option<String>,
    pub requested_at: Timestamp,
    /// The name of the first key to approve it. A second makes it the refund's destination.
    pub approved_by: Option<String>,
}

/// All or part of a refund, paid off the chain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Settlement {
    /// `credit`, `processor` or `card`.
    pub channel: Channel,
    pub amount: Amount,
    /// Its id in that channel. The same one again is the same settlement.
    pub reference: String,
    /// Who agreed to be paid this way.
    pub accepted_by: String,
    /// By default the time of receipt.
    #[schema(required = false)]
    pub settled_at: Timestamp,
    /// The name of the key that recorded it.
    #[schema(read_only)]
    pub key: Option<String>,
}

impl Record for Settlement {
    const FIELDS: &[&str] = &["channel", "amount", "reference", "accepted_by", "settled_at"];
    const REQUIRED: &[&str] = &["channel", "amount", "reference", "accepted_by"];

    fn read(fields: &impl Fields, _: &Network) -> Result<Self, FieldError> {
        let channel = required("channel", |name| fields.parsed(name))?;
        if channel == Channel::Transfer {
            return Err(FieldError::new(
                "channel",
                "must be credit, processor or card; only the chain settles a transfer",
            ));
        }
        Ok(Self {
            channel,
            amount: positive_amount(fields)?,
            reference: required("reference", |name| fields.id(name))?,
            accepted_by: required("accepted_by", |name| fields.id(name))?,
            settled_at: fields.time("settled_at")?.unwrap_or_else(|| fields.received_at()),
            key: None,
        })
    }
}

impl Record for Refund {
    const FIELDS: &[&str] = &[
        "id",
        "order_id",
        "amount",
        "approved_at",
        "due_at",
        "destination",
        "sender",
        "tx_hash",
        "channel",
        "reason",
        "metadata",
        "cancelled",
        "case_id",
        "owner",
        "remedy",
        "deadline",
        "next_action",
        "requested_at",
    ];
    const REQUIRED: &[&str] = &["id", "order_id", "amount", "approved_at"];

    fn read(fields: &impl Fields, _: &Network) -> Result<Self, FieldError> {
        let refund = Self {
            id: required("id", |name| fields.id(name))?,
            order_id: required("order_id", |name| fields.id(name))?,
            amount: positive_amount(fields)?,
            approved_at: fields.time("approved_at")?,
            approved_by: None,
            due_at: fields.time("due_at")?,
            destination: fields.parsed("destination")?,
            sender: fields.parsed("sender")?,
            tx_hash: fields.parsed("tx_hash")?,
            channel: fields.parsed("channel")?.unwrap_or_default(),
            reason: fields.free_text("reason")?,
            metadata: fields.metadata()?,
            cancelled: fields.flag("cancelled")?.unwrap_or_default(),
            undone: false,
            settlements: Vec::new(),
            payout: None,
            requested_address: None,
            case: RefundCase::read(fields)?,
        };
        match (refund.due_at, refund.approved_at) {
            (Some(_), None) => {
                Err(FieldError::new("approved_at", "is required with due_at; a request's own date is its deadline"))
            }
            (Some(due), Some(approved)) if due < approved => Err(FieldError::new("due_at", "is before approved_at")),
            _ => Ok(refund),
        }
    }
}
