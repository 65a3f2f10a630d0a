//! Addresses that were named for refunds, with who named each and who has vouched for it since.

use foldhash::{HashMap, HashSet};

use crate::domain::{Address, Hash, Nomination, Nominator, Purpose};

#[derive(Clone, Default)]
pub struct Nominations {
    lists: HashMap<Nominator, Vec<Nomination>>,
    used_nonces: HashMap<Nominator, HashSet<Hash>>,
    /// The wallets that have signed for each refund address.
    signers: HashMap<Address, Vec<Address>>,
}

impl Nominations {
    /// Replaces any nomination of the same address for the same purpose. The newest stands last.
    pub fn insert(&mut self, nomination: Nomination) {
        if let Some(nonce) = nomination.confirmed.as_ref().and_then(|proof| proof.nonce) {
            self.used_nonces.entry(nomination.of.clone()).or_default().insert(nonce);
        }
        if let (&Nominator::Wallet(signer), Purpose::RefundTo) = (&nomination.of, nomination.purpose) {
            self.signers.entry(nomination.address).or_default().push(signer);
        }
        let list = self.lists.entry(nomination.of.clone()).or_default();
        list.retain(|old| (old.address, old.purpose) != (nomination.address, nomination.purpose));
        list.push(nomination);
    }

    pub fn signers_for(&self, address: Address) -> &[Address] {
        self.signers.get(&address).map_or(&[], Vec::as_slice)
    }

    pub fn has_used(&self, nominator: &Nominator, nonce: Hash) -> bool {
        self.used_nonces.get(nominator).is_some_and(|nonces| nonces.contains(&nonce))
    }

    pub fn of(&self, nominator: &Nominator) -> &[Nomination] {
        self.lists.get(nominator).map_or(&[], Vec::as_slice)
    }

    pub fn find(&self, nominator: &Nominator, address: Address) -> Option<&Nomination> {
        self.of(nominator).iter().rfind(|nomination| nomination.address == address)
    }

    pub fn is_confirmed(&self, nominator: &Nominator, address: Address) -> bool {
        self.of(nominator).iter().any(|nomination| nomination.address == address && nomination.confirmed.is_some())
    }

    /// Those that the wallet has signed for, oldest first.
    pub fn refund_addresses(&self, wallet: Address) -> impl Iterator<Item = Address> {
        let signed =
            self.of(&Nominator::Wallet(wallet)).iter().filter(|nomination| nomination.purpose == Purpose::RefundTo);
        signed.map(|nomination| nomination.address)
    }
}
