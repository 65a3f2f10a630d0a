//! A package that shows what became of an order, and its check against a node.

mod digest;
mod escrow;
mod figures;
mod members;
mod on_chain;
mod our_word;
pub mod page;
mod receipt;
mod sums;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use settlewatch_chain::Pool;
use settlewatch_core::domain::{Amount, Decision, OrderView, RefundView, Timestamp, Transfer, WriteOff};
use settlewatch_files::report::printable;
use utoipa::ToSchema;

use crate::queries::wallets::WalletReport;
use crate::store::Event;
use figures::Figures;
use receipt::RefundReceipt;

pub const VERSION: u32 = 1;
/// Of refunds, of transfers, of decisions and of write-offs.
pub const MAX_OF_EACH: usize = 1_000;

#[derive(Serialize, ToSchema)]
pub struct Evidence {
    /// Of the package's format.
    pub version: u32,
    pub chain_id: u64,
    pub issued_at: Timestamp,
    /// The chain clock.
    pub as_of: Option<Timestamp>,
    /// Null until money has gone back, or the claim has been denied.
    pub receipt: Option<RefundReceipt>,
    /// Its terms, delivery and payments.
    pub order: OrderView,
    pub refunds: Vec<RefundView>,
    /// Each transfer that a match names or that is part of its escrow payment, with its block's hash, in chain order.
    pub transfers: Vec<CitedTransfer>,
    /// The first 20 that paid, were refunded or are owed a refund.
    pub wallets: Vec<WalletHistory>,
    pub decisions: Vec<Decision>,
    pub write_offs: Vec<WriteOff>,
    /// The SHA-256 of all other fields. It is no signature.
    pub digest: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct CitedTransfer {
    #[serde(flatten)]
    pub transfer: Transfer,
    /// The part of it that no match in this package has.
    pub remainder: Amount,
}

#[derive(Serialize, ToSchema)]
pub struct WalletHistory {
    #[serde(flatten)]
    pub report: WalletReport,
    /// The records that it has had, as `wallet.recorded` events.
    pub history: Vec<Event>,
}

impl Evidence {
    /// Adds the receipt and the digest, each worked out from the JSON as a checker will.
    pub fn sealed(mut self) -> Result<Self> {
        self.receipt = RefundReceipt::of(&serde_json::from_str(&serde_json::to_string(&self)?)?);
        self.digest = digest::of(&serde_json::to_string(&self)?)?;
        Ok(self)
    }
}

/// A package as someone else handed it over.
pub struct Received {
    figures: Figures,
    true_digest: String,
}

/// What a check found, in sentences.
#[derive(Default)]
pub struct Findings {
    pub faults: Vec<String>,
    pub confirmed: Vec<String>,
    pub only_our_word: Vec<String>,
}

impl Received {
    pub fn read(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let unreadable = |error: serde_json::Error| {
            let cause = error.to_string().chars().take(300).collect::<String>();
            anyhow!("is not an evidence package in JSON: {}", printable(&cause))
        };
        let Versioned { version } = serde_json::from_str(json).map_err(unreadable)?;
        ensure!(version == VERSION, "has version {version}, and this settlewatch reads version {VERSION}");
        let figures: Figures = serde_json::from_str(json).map_err(unreadable)?;
        ensure!(figures.transfers.len() <= MAX_OF_EACH, "is over the limit of {MAX_OF_EACH} transfers");
        Ok(Self { figures, true_digest: digest::of(json)? })
    }

    pub fn chain_id(&self) -> u64 {
        self.figures.chain_id
    }

    pub fn summary(&self) -> String {
        let Figures { order, receipt, digest, .. } = &self.figures;
        let receipt = receipt.as_ref().map_or("No refund receipt.".to_owned(), RefundReceipt::in_words);
        format!("Order {}. {receipt} Digest {digest}", order.id)
    }

    pub async fn check(&self, pool: &Pool) -> Result<Findings> {
        let mut findings = Findings::default();
        if self.figures.digest != self.true_digest {
            findings.faults.push("digest: does not fit the content, so something was changed after issue".into());
        }
        findings.faults.extend(sums::faults(&self.figures));
        findings.faults.extend(escrow::faults(&self.figures));
        findings.only_our_word = our_word::statements(&self.figures);
        on_chain::check(&self.figures, pool, &mut findings).await?;
        Ok(findings)
    }
}
