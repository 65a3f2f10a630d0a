//! Wallets as requests give them, where a field that is left out may mean something.

use anyhow::Result;
use settlewatch_core::domain::{Address, FieldError, Fields, Network, Record, Wallet, WalletStatus};
use settlewatch_core::matching::{Parties, successors};

use crate::api::body::Object;
use crate::api::submission::Reason;
use crate::engine::commands::wallets::SetWallets;
use crate::engine::{Change, Command, Refusal};
use crate::queries::wallets::{Outlook, wallet_report};

#[derive(Clone)]
pub struct PostedWallet {
    pub wallet: Wallet,
    pub reason: Reason,
    states_status: bool,
}

impl Record for PostedWallet {
    const FIELDS: &[&str] =
        &["address", "label", "status", "effective_at", "successor", "expires_at", "role", "customer", "who", "why"];
    const REQUIRED: &[&str] = Wallet::REQUIRED;

    fn read(fields: &impl Fields, network: &Network) -> Result<Self, FieldError> {
        Ok(Self {
            wallet: Wallet::read(fields, network)?,
            reason: Reason::read(fields)?,
            states_status: fields.text("status")?.is_some(),
        })
    }
}

impl PostedWallet {
    /// A stated `active` gets a date, which sets it apart from a record that says nothing of the status.
    fn dated(self, parties: &Parties) -> Wallet {
        let Self { mut wallet, states_status, .. } = self;
        if states_status && wallet.status == WalletStatus::Active {
            let before = parties.wallet(wallet.address).filter(|before| before.status == WalletStatus::Active);
            wallet.effective_at =
                wallet.effective_at.or(before.and_then(|before| before.effective_at)).or(Some(crate::clock::now()));
        }
        wallet
    }

    /// Posting a new label must not turn a stranded refund into a settled one.
    fn revives_by_omission(&self, parties: &Parties) -> bool {
        let Some(before) = parties.wallet(self.wallet.address).filter(|_| !self.states_status) else {
            return false;
        };
        before.status != WalletStatus::Active || (before.expires_at.is_some() && self.wallet.expires_at.is_none())
    }
}

/// Refuses a successor that makes no sense, and warns of one that only looks right.
async fn store(change: &mut Change<'_>, wallets: Vec<Wallet>) -> Result<Vec<Wallet>> {
    let parties = change.parties(wallets.iter().flat_map(|one| one.successor.into_iter().chain([one.address]))).await?;
    if let Some((place, fault)) = successors::faults(parties, &wallets).into_iter().next() {
        return Err(Refusal::Invalid(place, fault).into());
    }
    wallets
        .iter()
        .filter_map(|one| successors::lookalike(one.successor?, one.address))
        .for_each(|one| change.warn(one));
    SetWallets { wallets, now: crate::clock::now() }.run(change).await
}

pub struct PostWallets {
    pub posted: Vec<PostedWallet>,
    pub must_be_new: bool,
}

impl Command for PostWallets {
    type Output = Vec<Wallet>;

    async fn run(&self, change: &mut Change<'_>) -> Result<Vec<Wallet>> {
        let parties = change.parties(self.posted.iter().map(|new| new.wallet.address)).await?;
        if let Some(known) =
            self.posted.iter().find_map(|new| parties.wallet(new.wallet.address)).filter(|_| self.must_be_new)
        {
            return Err(Refusal::Stale(format!("the wallet {} is on record already", known.address)).into());
        }
        if let Some(index) = self.posted.iter().position(|new| new.revives_by_omission(parties)) {
            let cause =
                "is required, since this wallet is rotated, retired or expiring; PATCH changes other fields alone";
            return Err(Refusal::Conflict(index, FieldError::new("status", cause)).into());
        }
        let wallets = self.posted.iter().map(|new| new.clone().dated(parties)).collect();
        store(change, wallets).await
    }
}

pub struct AmendWallet(pub Address, pub Object);

impl Command for AmendWallet {
    type Output = Vec<Wallet>;
    const READS_BOOKS: bool = true;

    async fn run(&self, change: &mut Change<'_>) -> Result<Vec<Wallet>> {
        let (Self(address, changes), invalid) = (self, |error| Refusal::Invalid(0, error));
        let (state, db) = change.state_and_db().await?;
        let report = wallet_report(db, &state.settings, Outlook::of(state, true), *address).await?;
        let (mut wallet, network) = (report.ok_or(Refusal::NotFound)?.0.wallet, state.settings.config.chain.network);
        let states_status = changes.text("status").map_err(invalid)?.is_some();
        // The date on which it became active is not the date on which it stops being so.
        wallet.effective_at.take_if(|_| states_status && wallet.status == WalletStatus::Active);
        let wallet = changes.clone().amend(&wallet, network).map_err(invalid)?;
        let wallets = vec![
            PostedWallet { wallet, reason: Reason::default(), states_status }.dated(change.parties([*address]).await?),
        ];
        store(change, wallets).await
    }
}
