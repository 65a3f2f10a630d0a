//! An address that someone has named for refunds, in place of the one that paid.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Address, Hash, Timestamp};

named_enum! {
    Purpose { Successor = "successor", RefundTo = "refund_to", Destination = "destination" }
}

named_enum! {
    /// `proof`: the wallet signed for it. `approval`: a second key did.
    ConfirmedBy { Proof = "proof", Approval = "approval" }
}

/// The record that names the address.
#[derive(Clone, Debug, PartialEq, Eq, std::hash::Hash, Serialize, Deserialize, ToSchema)]
pub enum Nominator {
    #[serde(rename = "wallet")]
    Wallet(Address),
    #[serde(rename = "order_id")]
    Order(String),
    #[serde(rename = "refund_id")]
    Refund(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Confirmation {
    pub by: ConfirmedBy,
    pub at: Timestamp,
    /// The name of the key that sent it.
    pub key: Option<String>,
    pub why: Option<String>,
    /// A proof's, which cannot be used again.
    pub nonce: Option<Hash>,
    pub expires_at: Option<Timestamp>,
    pub signature: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Nomination {
    #[serde(flatten)]
    pub of: Nominator,
    pub purpose: Purpose,
    pub address: Address,
    /// By the chain, so that it can be set beside a payment's time.
    pub named_at: Timestamp,
    /// The name of the key that named it.
    pub named_by: Option<String>,
    pub confirmed: Option<Confirmation>,
}
