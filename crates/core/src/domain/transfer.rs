use std::fmt;
use std::str::FromStr;

use alloy_primitives::{Keccak256, hex};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Address, Amount, Asset, EscrowLeg, Hash, Leg, Timestamp, quote};

/// Names a transfer by what it did, not by where it stands.
///
/// Block numbers and log indexes change in a reorg, differ between nodes, and are missing from
/// explorers' exports. This stays the same through all three.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, std::hash::Hash)]
pub struct TransferId(pub [u8; 16]);

json_as_text!(TransferId, "an opaque transfer id");

impl TransferId {
    pub const MIN: Self = Self([0; 16]);
}

impl FromStr for TransferId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        (text.strip_prefix("tr_").and_then(|digits| hex::decode_to_array(digits).ok()))
            .map(Self)
            .ok_or_else(|| format!("{} is not a transfer id", quote(text)))
    }
}

impl fmt::Display for TransferId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tr_{}", hex::Buffer::<16>::new().format(&self.0))
    }
}

/// What a transfer did. A transaction may do the same thing more than once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, std::hash::Hash)]
pub struct Movement {
    pub tx_hash: Hash,
    pub asset: Asset,
    pub from: Address,
    pub to: Address,
    pub amount: Amount,
}

impl Movement {
    /// A zero-value transfer, or one to itself, matches nothing and proves nothing.
    pub fn moves_money(&self) -> bool {
        !self.amount.is_zero() && self.from != self.to
    }

    /// `repeat` counts the equal movements before this one in its transaction.
    pub fn id(&self, repeat: u32) -> TransferId {
        let mut hasher = Keccak256::new();
        hasher.update(self.tx_hash.0);
        hasher.update(self.from.0);
        hasher.update(self.to.0);
        hasher.update(self.amount.units().to_be_bytes());
        hasher.update(repeat.to_be_bytes());
        hasher.update(self.asset.name());
        let mut id = [0; 16];
        id.copy_from_slice(&hasher.finalize()[..16]);
        TransferId(id)
    }

    pub fn at(self, repeat: u32, timestamp: Timestamp) -> Transfer {
        let Self { tx_hash, asset, from, to, amount } = self;
        Transfer {
            id: self.id(repeat),
            tx_hash,
            log_index: None,
            block_number: None,
            block_hash: None,
            timestamp: timestamp.whole_second(),
            from,
            to,
            amount,
            asset,
            nonce: None,
            escrow: None,
            leg: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Transfer {
    pub id: TransferId,
    pub tx_hash: Hash,
    pub log_index: Option<u64>,
    pub block_number: Option<u64>,
    pub block_hash: Option<Hash>,
    pub timestamp: Timestamp,
    pub from: Address,
    pub to: Address,
    pub amount: Amount,
    pub asset: Asset,
    /// The EIP-3009 nonce of the authorization that caused it.
    pub nonce: Option<Hash>,
    /// The escrow payment that it is part of, where an `auth-capture` order has had that read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escrow: Option<Box<EscrowLeg>>,
    /// Its part in its transaction, where that has been read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leg: Option<Leg>,
}

impl Transfer {
    /// Chain order. Time never falls as blocks rise, so leading with it also places transfers
    /// whose file gave no block.
    pub fn chain_order(&self) -> (Timestamp, Option<u64>, Option<u64>) {
        (self.timestamp, self.block_number, self.log_index)
    }
}

/// What is known of a transaction that a record claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Receipt {
    Mined {
        block_number: Option<u64>,
        timestamp: Timestamp,
        reverted: bool,
    },
    /// Looked for in vain, first at the chain time `since` and last at `as_of`.
    Absent {
        since: Timestamp,
        as_of: Timestamp,
    },
}
