//! Loads who is who, for just the addresses at hand.

use std::ops::{Deref, DerefMut};

use anyhow::Result;
use foldhash::HashSet;
use settlewatch_core::domain::{Address, Nominator};
use settlewatch_core::matching::Parties;

use super::Settings;
use crate::store::Reader;

/// It answers truly for the addresses that it has been asked to load, and for their kin.
#[derive(Default)]
pub struct KnownParties {
    parties: Parties,
    known: HashSet<Address>,
}

impl KnownParties {
    pub async fn of(
        db: &mut Reader,
        settings: &Settings,
        addresses: impl IntoIterator<Item = Address>,
    ) -> Result<Self> {
        let mut parties = Self::default();
        parties.load(db, settings, addresses).await.map(|()| parties)
    }

    pub(super) fn unknown(&self, addresses: impl IntoIterator<Item = Address>) -> Vec<Address> {
        let mut unknown = Vec::from_iter(addresses.into_iter().filter(|address| !self.known.contains(address)));
        unknown.sort_unstable();
        unknown.dedup();
        unknown
    }

    pub async fn load(
        &mut self,
        db: &mut Reader,
        settings: &Settings,
        addresses: impl IntoIterator<Item = Address>,
    ) -> Result<()> {
        let mut addresses = self.unknown(addresses);
        if addresses.is_empty() {
            return Ok(());
        }
        // The rules ask whether there is any guarantor at all.
        let mut stored = db.parties(&addresses, self.known.is_empty()).await?;
        if !stored.leads.is_empty() {
            let kin = self.unknown(db.kin_of(&stored.leads).await?.into_iter().chain(stored.leads));
            let nominations = db.nominations(&Vec::from_iter(kin.iter().copied().map(Nominator::Wallet))).await?;
            nominations.into_iter().for_each(|nomination| self.parties.nominations.insert(nomination));
            let others = Vec::from_iter(kin.into_iter().filter(|address| addresses.binary_search(address).is_err()));
            let more = db.parties(&others, false).await?;
            stored.wallets.extend(more.wallets);
            stored.roles.extend(more.roles);
            addresses.extend(others);
        }
        self.known.extend(&addresses);
        let watched = addresses.into_iter().filter(|address| settings.watched.contains(address));
        self.parties.extend(watched, stored.roles, stored.wallets);
        Ok(())
    }

    /// Adds the addresses that these orders or refunds have named.
    pub async fn load_nominations(&mut self, db: &mut Reader, of: &[Nominator]) -> Result<()> {
        db.nominations(of).await?.into_iter().for_each(|nomination| self.parties.nominations.insert(nomination));
        Ok(())
    }
}

impl Deref for KnownParties {
    type Target = Parties;

    fn deref(&self) -> &Parties {
        &self.parties
    }
}

impl DerefMut for KnownParties {
    fn deref_mut(&mut self) -> &mut Parties {
        &mut self.parties
    }
}
