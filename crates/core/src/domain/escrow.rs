//! A payment through an `AuthCaptureEscrow`, as its transfers and its order show it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Address, Amount, Asset, Hash, Timestamp, Transfer};

named_enum! {
    /// What a transfer did for its escrow payment. The list may grow.
    EscrowStep {
        /// From the payer to a collector.
        Collect = "collect",
        /// What the collector took beyond the amount, back to the payer.
        Change = "change",
        /// Into the operator's store.
        Hold = "hold",
        Fee = "fee",
        /// To the receiver: what was captured, less the fee.
        Payout = "payout",
        Void = "void",
        Reclaim = "reclaim",
        /// Into the store, to pay for a refund.
        Funding = "funding",
        Refund = "refund",
    }
}

/// What the contract fixed when the payment was opened.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EscrowTerms {
    pub contract: Address,
    /// The contract's hash of the terms.
    pub payment: Hash,
    /// The same hash without the payer, which is what the payer signs as a nonce.
    pub nonce: Hash,
    pub operator: Address,
    pub payer: Address,
    pub receiver: Address,
    pub asset: Asset,
    /// From then on nothing can be captured, and the payer can reclaim what is held.
    pub capture_deadline: Timestamp,
    /// From then on the escrow refunds nothing.
    pub refund_deadline: Timestamp,
}

/// A transfer's place in an escrow payment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EscrowLeg {
    pub step: EscrowStep,
    #[serde(flatten)]
    pub terms: EscrowTerms,
}

/// Where an escrow payment's money is, by every operation that has been seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EscrowBook {
    #[serde(flatten)]
    pub terms: EscrowTerms,
    /// All that went into the escrow.
    pub authorized: Amount,
    pub held: Amount,
    /// With the fees.
    pub captured: Amount,
    pub fees: Amount,
    /// Voided or reclaimed.
    pub released: Amount,
    /// What the escrow can still refund. Zero once the chain clock has reached `refund_deadline`.
    pub refundable: Amount,
    /// Whether all of those operations are final.
    #[serde(rename = "final")]
    pub is_final: bool,
}

impl Transfer {
    pub fn escrow_step(&self) -> Option<EscrowStep> {
        self.escrow.as_ref().map(|leg| leg.step)
    }

    /// Whether it hands a payer back money that was never paid.
    pub fn is_unspent_escrow(&self) -> bool {
        matches!(self.escrow_step(), Some(EscrowStep::Change | EscrowStep::Void | EscrowStep::Reclaim))
    }

    /// Whose money it is: an escrow's store only passes it on.
    pub fn payer(&self) -> Address {
        self.escrow.as_ref().map_or(self.from, |leg| leg.terms.payer)
    }
}
