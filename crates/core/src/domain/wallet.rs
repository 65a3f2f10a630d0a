use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Address, FieldError, Fields, Network, Record, Timestamp, required};

named_enum! {
    #[derive(Default)]
    WalletStatus { #[default] Active = "active", Rotated = "rotated", Retired = "retired" }
}

named_enum! {
    /// `guarantor` pays refunds for sellers. `other` needs no order: an exchange, a payroll.
    #[derive(Default)]
    Role { #[default] Counterparty = "counterparty", Ours = "ours", Guarantor = "guarantor", Other = "other" }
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
    /// Your name for whoever holds it. Its predecessors and successors share that, unless they have their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub customer: Option<String>,
}

impl Wallet {
    /// What stands for a wallet of which nothing is recorded.
    pub fn bare(address: Address) -> Self {
        let (status, role) = Default::default();
        Self {
            address,
            label: None,
            status,
            effective_at: None,
            successor: None,
            expires_at: None,
            role,
            customer: None,
        }
    }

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
    const FIELDS: &[&str] =
        &["address", "label", "status", "effective_at", "successor", "expires_at", "role", "customer"];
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
            customer: fields.id("customer")?,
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
