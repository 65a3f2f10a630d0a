//! All that Stripe has said of a charge or a refund. The same events, in any order and however often, give the same.

use serde::{Deserialize, Serialize};
use settlewatch_core::domain::{Address, Amount, Hash, Timestamp};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Object {
    Charge(Charge),
    Refund(Refund),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    pub id: String,
    pub payment_intent: Option<String>,
    pub amount: Amount,
    pub created: Timestamp,
    pub buyer: Option<Address>,
    pub tx_hash: Option<Hash>,
    /// The time of the event that `tx_hash` came from.
    pub told_at: Timestamp,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Refund {
    pub id: String,
    pub charge_id: String,
    pub amount: Amount,
    pub created: Timestamp,
    pub reason: Option<String>,
    pub progress: Progress,
    /// The time of the first event with this progress.
    pub progress_at: Timestamp,
    pub tx_hash: Option<Hash>,
    /// The time of the event that `tx_hash` came from.
    pub told_at: Timestamp,
}

/// A refund only moves down this list. Events carry whole seconds, so their times could not say which is the later.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Pending,
    Succeeded,
    Failed,
    Canceled,
}

/// The transaction that was named last, and when.
fn newest(claims: [(Option<Hash>, Timestamp); 2]) -> (Option<Hash>, Timestamp) {
    let [a, b] = claims.map(|(hash, at)| (hash.is_some(), at, hash));
    let (_, at, hash) = a.max(b);
    (hash, at)
}

impl Object {
    pub fn id(&self) -> &str {
        match self {
            Self::Charge(Charge { id, .. }) | Self::Refund(Refund { id, .. }) => id,
        }
    }

    pub fn charge_id(&self) -> &str {
        match self {
            Self::Charge(Charge { id, .. }) | Self::Refund(Refund { charge_id: id, .. }) => id,
        }
    }

    pub fn with(self, news: Self) -> Self {
        match (self, news) {
            (Self::Charge(old), Self::Charge(new)) => {
                let (tx_hash, told_at) = newest([(old.tx_hash, old.told_at), (new.tx_hash, new.told_at)]);
                Self::Charge(Charge { buyer: old.buyer.or(new.buyer), tx_hash, told_at, ..old })
            }
            (Self::Refund(old), Self::Refund(new)) => {
                let (tx_hash, told_at) = newest([(old.tx_hash, old.told_at), (new.tx_hash, new.told_at)]);
                let stage = |refund: &Refund| (refund.progress, std::cmp::Reverse(refund.progress_at));
                let (progress, std::cmp::Reverse(progress_at)) = stage(&old).max(stage(&new));
                Self::Refund(Refund { progress, progress_at, tx_hash, told_at, ..old })
            }
            (old, _) => old,
        }
    }

    /// Whether the books would show a difference.
    pub fn differs_from(&self, other: &Self) -> bool {
        let gist = |object: &Self| match object {
            Self::Charge(charge) => (charge.tx_hash, charge.buyer, None),
            Self::Refund(refund) => (refund.tx_hash, None, Some((refund.progress, refund.progress_at))),
        };
        gist(self) != gist(other)
    }
}
