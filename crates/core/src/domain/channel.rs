//! A channel of x402's `batch-settlement`: what its contract has logged, and the vouchers that draw on it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Address, Amount, Asset, Hash, Order, Scheme, Side, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum ChannelStep {
    /// `asset` is `None` for a token that is not followed.
    Open { payer: Address, receiver: Address, asset: Option<Asset> },
    /// `balance` is all that was ever deposited, less what went back.
    Deposit { amount: Amount, balance: Amount },
    /// `total` is all that was ever claimed.
    Claim { total: Amount },
    /// Unclaimed deposit went back to the payer.
    Return { amount: Amount },
}

/// All that one block did to one channel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChannelBlock {
    pub channel: Hash,
    pub number: u64,
    pub time: Timestamp,
    /// In chain order, each with its transaction.
    pub steps: Vec<(Hash, ChannelStep)>,
}

/// The first claim on a channel that reached a voucher's cumulative amount.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct VoucherClaim {
    pub tx_hash: Hash,
    pub timestamp: Timestamp,
    /// The part that pays this order.
    pub amount: Amount,
    #[serde(rename = "final")]
    pub is_final: bool,
}

impl VoucherClaim {
    pub fn paid(self) -> Amount {
        if self.is_final { self.amount } else { Amount::ZERO }
    }
}

#[derive(Clone, Copy)]
pub struct Voucher {
    pub channel: Hash,
    pub payer: Address,
    /// What this request cost.
    pub charge: Amount,
    /// The channel's charges, up to and with this one.
    pub cumulative: Amount,
}

impl Order {
    /// A sale's voucher is only the payer's word until the seller has settled it, and could name anyone's channel.
    pub fn voucher(&self) -> Option<Voucher> {
        let is_vouched_for = self.side == Side::Purchase || self.is_reported_settled();
        let x402 = self.x402.as_ref().filter(|_| self.scheme == Scheme::BatchSettlement && is_vouched_for)?;
        Some(Voucher {
            channel: x402.channel_id?,
            payer: self.payer?,
            charge: x402.charged.unwrap_or(x402.authorized),
            cumulative: x402.cumulative_amount?,
        })
    }

    /// What contracts' events must be read for, to judge it.
    pub fn followed(&self) -> Option<Followed> {
        match self.scheme {
            Scheme::AuthCapture => Some(Followed::Address(self.our_address())),
            _ => self.voucher().map(|voucher| Followed::Channel(voucher.channel)),
        }
    }
}

/// What the events of the contracts that hold money are read for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Followed {
    /// The escrow payments of an address of ours.
    Address(Address),
    Channel(Hash),
}

impl std::fmt::Display for Followed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Address(address) => write!(f, "{address}"),
            Self::Channel(channel) => write!(f, "{channel}"),
        }
    }
}

impl std::str::FromStr for Followed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self::Channel).or_else(|_| text.parse().map(Self::Address))
    }
}
