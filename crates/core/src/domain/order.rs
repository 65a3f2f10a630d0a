use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::invoice::Invoice;
use super::{
    Address, Amount, Asset, Call, FieldError, Fields, Hash, Metadata, Network, Record, Reported, Span, Timestamp,
    Transfer, X402, authorization_id, positive_amount, required,
};

named_enum! {
    /// `sale`: we are paid. `purchase`: we pay.
    #[derive(Default)]
    Side { #[default] Sale = "sale", Purchase = "purchase" }
}

named_enum! {
    /// How an order is paid. `gateway` is a nanopayment through Circle Gateway, which x402 calls `exact`.
    #[derive(Default)]
    Scheme {
        #[default]
        Exact = "exact",
        Upto = "upto",
        AuthCapture = "auth-capture",
        BatchSettlement = "batch-settlement",
        Gateway = "gateway",
    }
}

impl Scheme {
    /// Whether it is paid by a transfer from the payer straight to the payee.
    pub fn is_direct(self) -> bool {
        matches!(self, Self::Exact | Self::Upto)
    }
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
    /// With no `refund_deadline`, refunds may be asked for until this long after `delivered_at`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refund_window: Option<Span>,
    /// Your name for a sale's customer, or a purchase's seller. By default that of the wallet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub customer: Option<String>,
    pub metadata: Option<Metadata>,
    #[serde(default)]
    pub cancelled: bool,
    #[serde(flatten, deserialize_with = "Invoice::deserialize_stated")]
    #[schema(value_type = Invoice)]
    pub invoice: Option<Box<Invoice>>,
    #[serde(flatten, deserialize_with = "Call::deserialize_stated")]
    #[schema(value_type = Call)]
    pub call: Option<Box<Call>>,
    /// What `POST /v1/x402` has been told of its payment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub x402: Option<Box<X402>>,
    /// It was made from a payment that no record took.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schema(read_only)]
    pub adopted: bool,
    /// It was cancelled with the import that made it, so a new order may take its id.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schema(read_only)]
    pub undone: bool,
}

impl Order {
    pub fn adopted_id(payment: &Transfer) -> String {
        format!("adopted-{}", payment.id)
    }

    pub fn adopt(payment: &Transfer, side: Side) -> Self {
        let json = serde_json::json!({
            "id": Self::adopted_id(payment), "side": side, "payer": payment.from, "payee": payment.to,
            "amount": payment.amount, "asset": payment.asset, "created_at": payment.timestamp,
            "tx_hash": payment.tx_hash, "adopted": true,
        });
        serde_json::from_value(json).expect("these are an order's fields")
    }

    pub fn refund_closes_at(&self) -> Option<Timestamp> {
        self.refund_deadline.or_else(|| Some(self.delivered_at()? + self.refund_window?.into()))
    }

    pub fn delivered_at(&self) -> Option<Timestamp> {
        self.call.as_ref()?.delivered_at
    }

    pub fn is_reported_settled(&self) -> bool {
        self.x402.as_ref().is_some_and(|x402| x402.reported == Reported::Settled)
    }

    /// Circle Gateway settles in its own books, so the report is all there is to go by.
    pub fn is_paid_elsewhere(&self) -> bool {
        self.scheme == Scheme::Gateway && self.is_reported_settled()
    }

    pub fn stripe_charge_id(&self) -> Option<&str> {
        self.x402.as_ref()?.stripe_charge_id.as_deref()
    }

    /// Names the EIP-3009 authorization that alone can pay it.
    pub fn authorization_id(&self) -> Option<Hash> {
        let is_the_only_way = self.x402.is_some() && self.scheme == Scheme::Exact;
        Some(authorization_id(self.asset, self.payer?, self.nonce.filter(|_| is_the_only_way)?))
    }

    /// Whether its amount is only the most that may be charged.
    pub fn is_ceiling(&self) -> bool {
        self.scheme == Scheme::Upto && self.x402.as_ref().is_none_or(|x402| x402.charged.is_none())
    }

    /// An x402 payment may be reported long after it was signed. Its word for that is taken up to a day back.
    pub fn payable_from(&self) -> Timestamp {
        let Some(signed_at) = self.x402.as_ref().and_then(|x402| x402.valid_from) else { return self.created_at };
        signed_at.clamp(self.created_at - std::time::Duration::from_secs(86_400), self.created_at)
    }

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
        "refund_window",
        "metadata",
        "cancelled",
        "line_items",
        "tax",
        "fees",
        "agent",
        "run_id",
        "resource",
        "delivery_outcome",
        "response_status",
        "delivered_at",
        "refund_protection",
        "refund_contact",
        "refund_request_url",
        "x402",
        "customer",
    ];
    const REQUIRED: &[&str] = &["id", "payee", "amount", "created_at"];

    fn read(fields: &impl Fields, network: &Network) -> Result<Self, FieldError> {
        let mut order = Self {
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
            refund_window: fields.parsed("refund_window")?,
            customer: fields.id("customer")?,
            metadata: fields.metadata()?,
            cancelled: fields.flag("cancelled")?.unwrap_or_default(),
            invoice: None,
            call: Call::read(fields)?,
            x402: X402::read(fields)?,
            adopted: false,
            undone: false,
        };
        order.invoice = Invoice::read(fields, order.amount)?;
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
