//! Stored values that are not records of the domain.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use settlewatch_chain::Anchor;
use settlewatch_core::domain::{Address, Amount, Decision, Hash, Match, Outcome, Rule, Timestamp};
use utoipa::ToSchema;

/// Where the follower stands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The first head that this database saw.
    pub first_block: u64,
    pub head: u64,
    /// The newest block up to which the readings were tied to headers.
    pub proven: Anchor,
    /// The newest final block that is proven, and the chain clock.
    pub finality: Option<(u64, Timestamp)>,
}

/// A record with its book.
#[derive(Clone)]
pub struct Stored<R, B> {
    pub record: R,
    /// The record as first posted, once it has been amended: posting that again is still a success.
    pub first_record: Option<Box<R>>,
    /// `None` only until it is first matched.
    pub book: Option<B>,
}

impl<R, B> Stored<R, B> {
    /// The record as first posted, whether or not it has been amended.
    pub fn first(&self) -> &R {
        self.first_record.as_deref().unwrap_or(&self.record)
    }

    pub fn into_first(self) -> R {
        self.first_record.map_or(self.record, |first| *first)
    }
}

/// A decision, with what ties it to its transfer even while a reorg has taken that away.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ruling {
    pub decision: Decision,
    pub tx_hash: Hash,
    /// The transfer's sender for an order, its receiver for a refund.
    pub counterparty: Address,
    /// Its own, or its refund's.
    pub order_id: String,
}

/// A match, seen from its transfer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Allocation {
    pub order_id: String,
    pub refund_id: Option<String>,
    pub amount: Amount,
    pub rule: Rule,
    pub outcome: Option<Outcome>,
    #[serde(rename = "final")]
    pub is_final: bool,
    /// Where contracts passed the money on: the address at which it started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Address>,
    /// A refund went to an address that is not known to be the payer's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unverified: bool,
}

impl Allocation {
    pub fn of(order_id: &str, refund_id: Option<&str>, part: &Match) -> Self {
        let &Match { amount, rule, outcome, is_final, unverified, .. } = part;
        let (order_id, refund_id) = (order_id.to_owned(), refund_id.map(str::to_owned));
        let origin = (!part.legs.is_empty()).then_some(part.from);
        Self { order_id, refund_id, amount, rule, outcome, is_final, origin, unverified }
    }
}

/// One entry of the event log. It is also a webhook's body.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Event {
    pub id: i64,
    #[serde(rename = "type")]
    pub kind: String,
    pub timestamp: Timestamp,
    /// The name of the API key whose request caused it, or `system`. Null on an event from before actors were recorded.
    pub actor: Option<String>,
    /// The person whom the request named, if that is not the key's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub who: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// The type of the event that set this one off, such as `write_off.recorded`, where a request made both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// On an amendment, and on a wallet's new record: each field that changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    #[schema(value_type = Object)]
    pub data: Box<RawValue>,
}

/// The actor of whatever settlewatch does by itself, or is told at the command line. No key may have this name.
pub const SYSTEM: &str = "system";

pub type Changes = BTreeMap<String, FieldChange>;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FieldChange {
    #[schema(value_type = Value)]
    pub old: Box<RawValue>,
    #[schema(value_type = Value)]
    pub new: Box<RawValue>,
}

/// What a request says of itself, and what an amendment changed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Remarks {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub who: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
}
