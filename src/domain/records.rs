//! What users tell settlewatch: orders, refunds, wallets and decisions.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Address, Amount, Asset, FieldError, Fields, Hash, Metadata, Network, Timestamp, TransferId, required};

named_enum! {
    /// `sale`: we are paid. `purchase`: we pay.
    #[derive(Default)]
    Side { #[default] Sale = "sale", Purchase = "purchase" }
}

named_enum! {
    #[derive(Default)]
    WalletStatus { #[default] Active = "active", Rotated = "rotated", Retired = "retired" }
}

named_enum! {
    /// `guarantor` pays refunds for sellers. `other` needs no order: an exchange, a payroll.
    #[derive(Default)]
    Role { #[default] Counterparty = "counterparty", Ours = "ours", Guarantor = "guarantor", Other = "other" }
}

named_enum! {
    /// `clear` withdraws an earlier decision on the same transfer and record.
    Action { Match = "match", Forbid = "forbid", Clear = "clear" }
}

named_enum! {
    /// How an order is paid.
    #[derive(Default)]
    Scheme { #[default] Exact = "exact" }
}

named_enum! {
    /// How a refund is paid.
    #[derive(Default)]
    Channel { #[default] Transfer = "transfer" }
}

/// A kind of record that can be read from a request or a file.
pub trait Record: Sized {
    const FIELDS: &[&str];
    const REQUIRED: &[&str];

    fn read(fields: &impl Fields, network: &Network) -> Result<Self, FieldError>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Order {
    pub id: String,
    #[serde(default)]
    pub side: Side,
    /// Required for a purchase.
    pub payer: Option<Address>,
    pub payee: Address,
    pub amount: Amount,
    /// A symbol or a token address.
    #[serde(default)]
    #[schema(value_type = String)]
    pub asset: Asset,
    pub created_at: Timestamp,
    /// By default `matching.payment_window` after `created_at`.
    pub expires_at: Option<Timestamp>,
    /// The transaction that is said to pay it.
    pub tx_hash: Option<Hash>,
    /// The EIP-3009 nonce of the payer's authorization.
    pub nonce: Option<Hash>,
    /// A refund address agreed in advance.
    pub refund_to: Option<Address>,
    #[serde(default)]
    pub scheme: Scheme,
    pub refund_deadline: Option<Timestamp>,
    pub metadata: Option<Metadata>,
    #[serde(default)]
    pub cancelled: bool,
}

impl Order {
    /// The party that is us.
    pub fn our_address(&self) -> Address {
        match (self.side, self.payer) {
            (Side::Purchase, Some(payer)) => payer,
            _ => self.payee,
        }
    }
}

impl Record for Order {
    const FIELDS: &[&str] = &[
        "id",
        "side",
        "payer",
        "payee",
        "amount",
        "asset",
        "created_at",
        "expires_at",
        "tx_hash",
        "nonce",
        "refund_to",
        "scheme",
        "refund_deadline",
        "metadata",
        "cancelled",
    ];
    const REQUIRED: &[&str] = &["id", "payee", "amount", "created_at"];

    fn read(fields: &impl Fields, network: &Network) -> Result<Self, FieldError> {
        let order = Self {
            id: required("id", |name| fields.id(name))?,
            side: fields.parsed("side")?.unwrap_or_default(),
            payer: fields.parsed("payer")?,
            payee: required("payee", |name| fields.parsed(name))?,
            amount: positive_amount(fields)?,
            asset: fields.read("asset", |text| network.asset(text))?.unwrap_or_default(),
            created_at: required("created_at", |name| fields.time(name))?,
            expires_at: fields.time("expires_at")?,
            tx_hash: fields.parsed("tx_hash")?,
            nonce: fields.parsed("nonce")?,
            refund_to: fields.parsed("refund_to")?,
            scheme: fields.parsed("scheme")?.unwrap_or_default(),
            refund_deadline: fields.time("refund_deadline")?,
            metadata: fields.metadata()?,
            cancelled: fields.flag("cancelled")?.unwrap_or_default(),
        };
        if order.side == Side::Purchase && order.payer.is_none() {
            return Err(FieldError::new("payer", "is required for a purchase"));
        }
        if order.payer == Some(order.payee) {
            return Err(FieldError::new("payer", "is the payee too; a transfer to itself pays nothing"));
        }
        if order.expires_at.is_some_and(|expiry| expiry < order.created_at) {
            return Err(FieldError::new("expires_at", "is before created_at"));
        }
        Ok(order)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Refund {
    pub id: String,
    pub order_id: String,
    /// In the order's asset.
    pub amount: Amount,
    pub approved_at: Timestamp,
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
    ];
    const REQUIRED: &[&str] = &["id", "order_id", "amount", "approved_at"];

    fn read(fields: &impl Fields, _: &Network) -> Result<Self, FieldError> {
        let refund = Self {
            id: required("id", |name| fields.id(name))?,
            order_id: required("order_id", |name| fields.id(name))?,
            amount: positive_amount(fields)?,
            approved_at: required("approved_at", |name| fields.time(name))?,
            due_at: fields.time("due_at")?,
            destination: fields.parsed("destination")?,
            sender: fields.parsed("sender")?,
            tx_hash: fields.parsed("tx_hash")?,
            channel: fields.parsed("channel")?.unwrap_or_default(),
            reason: fields.free_text("reason")?,
            metadata: fields.metadata()?,
            cancelled: fields.flag("cancelled")?.unwrap_or_default(),
        };
        if refund.due_at.is_some_and(|due| due < refund.approved_at) {
            return Err(FieldError::new("due_at", "is before approved_at"));
        }
        Ok(refund)
    }
}

pub fn positive_amount(fields: &impl Fields) -> Result<Amount, FieldError> {
    let amount = required("amount", |name| fields.amount(name))?;
    if amount.is_zero() { Err(FieldError::new("amount", "must be more than zero")) } else { Ok(amount) }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Wallet {
    pub address: Address,
    pub label: Option<String>,
    #[serde(default)]
    pub status: WalletStatus,
    /// When the status began. By default the time of receipt.
    pub effective_at: Option<Timestamp>,
    /// The wallet that replaces it.
    pub successor: Option<Address>,
    /// When its key lapses.
    pub expires_at: Option<Timestamp>,
    #[serde(default)]
    pub role: Role,
}

impl Wallet {
    /// Whether it is rotated or retired with no date, which each source of records settles its own way.
    pub fn lacks_effective_at(&self) -> bool {
        self.status != WalletStatus::Active && self.effective_at.is_none()
    }

    /// From when it is stale, and the word for why.
    pub fn stale_from(&self) -> Option<(Timestamp, &'static str)> {
        let left = self.effective_at.filter(|_| self.status != WalletStatus::Active);
        let reasons = [left.map(|at| (at, self.status.name())), self.expires_at.map(|at| (at, "expired"))];
        reasons.into_iter().flatten().min().map(|(at, why)| (at.whole_second(), why))
    }
}

impl Record for Wallet {
    const FIELDS: &[&str] = &["address", "label", "status", "effective_at", "successor", "expires_at", "role"];
    const REQUIRED: &[&str] = &["address"];

    fn read(fields: &impl Fields, _: &Network) -> Result<Self, FieldError> {
        let wallet = Self {
            address: required("address", |name| fields.parsed(name))?,
            label: fields.free_text("label")?,
            status: fields.parsed("status")?.unwrap_or_default(),
            effective_at: fields.time("effective_at")?,
            successor: fields.parsed("successor")?,
            expires_at: fields.time("expires_at")?,
            role: fields.parsed("role")?.unwrap_or_default(),
        };
        // Taking it as active would settle the refunds that it strands.
        if wallet.effective_at.is_some() && fields.text("status")?.is_none() {
            return Err(FieldError::new("status", "is required with effective_at: active, rotated or retired"));
        }
        if wallet.successor == Some(wallet.address) {
            return Err(FieldError::new("successor", "is the wallet itself"));
        }
        Ok(wallet)
    }
}

/// A person's ruling on one transfer and one record. The latest on a pair stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Decision {
    pub action: Action,
    pub transfer_id: TransferId,
    /// Give this or `refund_id`.
    pub order_id: Option<String>,
    pub refund_id: Option<String>,
    /// How much of the transfer to match. By default all that other decisions leave of it.
    pub amount: Option<Amount>,
    pub who: String,
    pub why: String,
}

impl Record for Decision {
    const FIELDS: &[&str] = &["action", "transfer_id", "order_id", "refund_id", "amount", "who", "why"];
    const REQUIRED: &[&str] = &["action", "transfer_id", "who", "why"];

    fn read(fields: &impl Fields, _: &Network) -> Result<Self, FieldError> {
        let decision = Self {
            action: required("action", |name| fields.parsed(name))?,
            transfer_id: required("transfer_id", |name| fields.parsed(name))?,
            order_id: fields.id("order_id")?,
            refund_id: fields.id("refund_id")?,
            amount: fields.text("amount")?.map(|_| positive_amount(fields)).transpose()?,
            who: required("who", |name| fields.id(name))?,
            why: required("why", |name| fields.free_text(name))?,
        };
        if decision.order_id.is_some() == decision.refund_id.is_some() {
            return Err(FieldError::new("order_id", "give either order_id or refund_id"));
        }
        Ok(decision)
    }
}
