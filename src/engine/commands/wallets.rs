//! Wallets that come from users, and what follows when an address gains or loses a role.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use settlewatch_core::domain::{Address, Nominator, Purpose, Timestamp, Wallet, WalletStatus};
use settlewatch_core::matching::Parties;
use settlewatch_core::matching::reach::{Key, Role, Span, Topic};

use super::nominations::{Named, nominate};
use super::roles::disowned;
use crate::engine::{Change, Command};

/// Stores or replaces wallets, and gives them as stored. One that goes stale with no date does so `now`.
pub struct SetWallets {
    pub wallets: Vec<Wallet>,
    pub now: Timestamp,
}

/// The transfers to an address other than plain payments, and the refunds that are owed there.
fn arrivals(address: Address) -> [Key; 2] {
    [Role::Member, Role::MatchWatcher].map(|role| Topic::Arrivals(address).key(role))
}

fn departures(address: Address) -> Key {
    Topic::Departures(address).key(Role::Member)
}

/// It all goes into this commit, since an order would otherwise be judged without a transfer that now concerns it.
pub async fn roles_changed(change: &mut Change<'_>, addresses: &[Address]) -> Result<()> {
    if addresses.is_empty() {
        return Ok(());
    }
    change.note_roles(addresses).await?;
    if !change.state.is_indexing {
        let keys = addresses.iter().flat_map(|&address| {
            arrivals(address)
                .into_iter()
                .chain([departures(address), departures(address).with_role(Role::VerdictWatcher)])
        });
        let facts = change.db().await?.linked(keys, Span::ALWAYS, usize::MAX).await?;
        change.rematch(facts);
    }
    Ok(())
}

/// A wallet's status or successor decides where its kin's refunds may go. Returns those kin.
pub(super) async fn family_changed(change: &mut Change<'_>, addresses: &[Address]) -> Result<BTreeSet<Address>> {
    let family =
        BTreeSet::from_iter(change.db().await?.kin_of(addresses).await?.into_iter().chain(addresses.iter().copied()));
    let parties = change.parties(family.iter().copied()).await?;
    let (tills, others): (Vec<Address>, Vec<Address>) =
        family.iter().partition(|&&address| parties.only_sells(address));
    let refunds_of_tills = tills.iter().map(|&till| arrivals(till)[1]);
    let facts = change
        .db()
        .await?
        .linked(others.into_iter().flat_map(arrivals).chain(refunds_of_tills), Span::ALWAYS, usize::MAX)
        .await?;
    change.rematch(facts);
    // These may be very many, and no refund's verdict waits for them.
    let later = tills.into_iter().map(|till| arrivals(till)[0]).chain(family.iter().copied().map(departures));
    change.rematch_topics(later.collect()).await.map(|()| family)
}

impl Command for SetWallets {
    type Output = Vec<Wallet>;

    async fn run(&self, change: &mut Change<'_>) -> Result<Vec<Wallet>> {
        change
            .parties(self.wallets.iter().flat_map(|wallet| wallet.successor.into_iter().chain([wallet.address])))
            .await?;
        let (mut stored, mut latest, mut changed, mut named) = (Vec::new(), BTreeMap::new(), Vec::new(), Vec::new());
        for mut wallet in self.wallets.iter().cloned() {
            let before = latest.get(&wallet.address).or(change.known_parties().wallet(wallet.address)).cloned();
            if wallet.lacks_effective_at() {
                // A retry, or a move from rotated to retired, must not make a stale wallet live for the time between.
                let first = before.as_ref().filter(|before| before.status != WalletStatus::Active);
                wallet.effective_at = first.and_then(|before| before.effective_at).or(Some(self.now));
            }
            if before.as_ref() != Some(&wallet) {
                change.writes().wallet(before.as_ref(), &wallet);
                named.extend(
                    wallet.successor.map(|next| Named(Nominator::Wallet(wallet.address), Purpose::Successor, next)),
                );
                // Alerts call a wallet of ours by its label.
                let renamed =
                    |before| Wallet { label: wallet.label.clone(), customer: wallet.customer.clone(), ..before };
                let is_renamed_alone = !change.known_parties().is_ours(wallet.address)
                    && before.is_some_and(|before| wallet == renamed(before));
                changed.extend((!is_renamed_alone).then_some(wallet.address));
                latest.insert(wallet.address, wallet.clone());
            }
            stored.push(wallet);
        }
        nominate(change, named).await?;
        replace_known(change, &changed, |parties| parties.extend([], [], latest.into_values())).await.map(|()| stored)
    }
}

/// Takes these wallets off the record.
pub(super) async fn remove_wallets(change: &mut Change<'_>, wallets: Vec<Wallet>) -> Result<()> {
    let addresses = Vec::from_iter(wallets.iter().map(|wallet| wallet.address));
    change.parties(addresses.iter().copied()).await?;
    wallets.iter().for_each(|wallet| change.writes().remove_wallet(wallet));
    replace_known(change, &addresses, |parties| parties.remove_wallets(addresses.iter().copied())).await
}

/// Has `edit` change what is known of these wallets, and matches again whatever that bears on.
async fn replace_known(change: &mut Change<'_>, changed: &[Address], edit: impl FnOnce(&mut Parties)) -> Result<()> {
    let family = if changed.is_empty() { BTreeSet::new() } else { family_changed(change, changed).await? };
    let parties = change.parties([]).await?;
    let role = |parties: &Parties, address| {
        (parties.is_ours(address), parties.is_guarantor(address), parties.needs_no_order(address))
    };
    let before = Vec::from_iter(family.iter().map(|&address| (address, role(parties, address))));
    let successors = |parties: &Parties| Vec::from_iter(changed.iter().map(|&address| parties.successor(address)));
    let successors_before = successors(parties);
    edit(parties);
    let were_ours = Vec::from_iter(before.iter().filter(|(_, (was_ours, ..))| *was_ours).map(|&(address, _)| address));
    let with_new_roles = Vec::from_iter(
        before.into_iter().filter(|&(address, old)| role(parties, address) != old).map(|(address, _)| address),
    );
    // A purchase needs the history of every successor of the wallet that pays it.
    let has_rotated = successors(parties) != successors_before;
    let buyers = family.into_iter().filter(|&address| has_rotated && parties.is_ours(address));
    let purchases = Vec::from_iter(buyers.flat_map(|buyer| {
        [Topic::Orders(buyer, None), Topic::Adopted(buyer, None)].map(|topic| topic.key(Role::Member))
    }));
    roles_changed(change, &with_new_roles).await?;
    change.rematch_topics(purchases).await?;
    disowned(change, were_ours).await
}
