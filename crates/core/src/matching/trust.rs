//! Whether an address is known to be the payer's. The check before a refund and the alerts after it share this rule.

use smallvec::SmallVec;

use super::Parties;
use crate::domain::{Address, Nomination, Nominator, Order, OrderBook, Purpose, Refund, Side, Timestamp};

pub const CURE: &str = "Have the payer sign for it, or a second key approve it.";

pub struct Trust<'a> {
    pub parties: &'a Parties,
    pub order: &'a Order,
    pub refund: Option<&'a Refund>,
    /// `None` if nobody is known to have paid, or it is uncertain who did.
    pub payer: Option<Address>,
    pub paid_at: Timestamp,
}

/// An address, and whether a proof or an approval stands behind it.
type Trusted = SmallVec<[(Address, bool); 2]>;

impl<'a> Trust<'a> {
    pub fn of(parties: &'a Parties, (order, book): (&'a Order, &OrderBook), refund: Option<&'a Refund>) -> Self {
        let payer = book.paying_address().or(order.payer).filter(|_| !book.payer_uncertain);
        let paid_at = book.matches.first().map_or(order.created_at, |paid| paid.timestamp);
        Self { parties, order, refund, payer, paid_at }
    }

    /// With no nomination, the address came with its order or from a file, and so has no date to doubt.
    fn holds(&self, address: Address, named: Option<&Nomination>) -> Option<(Address, bool)> {
        let is_confirmed = named.is_some_and(|named| named.confirmed.is_some());
        (is_confirmed || named.is_none_or(|named| named.named_at < self.paid_at)).then_some((address, is_confirmed))
    }

    /// The payer, and the addresses that it named before it paid, or that have been proved or approved since.
    fn trusted(&self) -> Trusted {
        let (order, nominations) = (self.order, &self.parties.nominations);
        let agreed =
            order.refund_to.and_then(|to| self.holds(to, nominations.find(&Nominator::Order(order.id.clone()), to)));
        let approved = self.refund.and_then(|refund| {
            refund.destination.filter(|&to| nominations.is_confirmed(&Nominator::Refund(refund.id.clone()), to))
        });
        let roots = [self.payer.map(|payer| (payer, false)), agreed, approved.map(|to| (to, true))];
        let (mut trusted, mut next) = (Trusted::from_iter(roots.into_iter().flatten()), 0);
        while let Some(&(wallet, _)) = trusted.get(next) {
            let named = nominations.of(&Nominator::Wallet(wallet));
            let successor = self.parties.wallet(wallet).and_then(|record| record.successor).and_then(|successor| {
                let is_its = |one: &&Nomination| (one.address, one.purpose) == (successor, Purpose::Successor);
                self.holds(successor, named.iter().find(is_its))
            });
            let signed = named.iter().filter(|one| one.purpose == Purpose::RefundTo);
            for found in successor.into_iter().chain(signed.filter_map(|one| self.holds(one.address, Some(one)))) {
                trusted.extend((!trusted.contains(&found)).then_some(found));
            }
            next += 1;
        }
        trusted
    }

    pub fn addresses(&self) -> impl Iterator<Item = Address> + use<> {
        self.trusted().into_iter().map(|(address, _)| address)
    }

    pub fn allows(&self, address: Address) -> bool {
        Some(address) == self.payer
            || (self.order.side == Side::Purchase && self.parties.is_ours(address))
            || self.addresses().any(|trusted| trusted == address)
    }

    /// What to do in place of sending to a stale wallet, as a clause.
    pub fn instead_of(&self, stale: Address) -> String {
        match self.parties.live_successor(stale) {
            Some(live) if self.allows(live) => format!("use {}", self.parties.name(live)),
            Some(live) => {
                format!("wait until the payer has signed for its successor {live}, or a second key has approved it")
            }
            None if self.parties.is_ours(stale) => "use a wallet of ours that is in use".to_owned(),
            None => "use a new address from its owner".to_owned(),
        }
    }

    /// When the address last signed for itself, was signed for by the payer, or was approved by a second key.
    pub fn last_confirmed_at(&self, address: Address) -> Option<Timestamp> {
        let wallets = self.addresses().chain([address]).map(Nominator::Wallet);
        let refund = self.refund.map(|refund| Nominator::Refund(refund.id.clone()));
        let confirmed_by = |record: Nominator| {
            let named = self.parties.nominations.of(&record).iter().filter(|named| named.address == address);
            named.filter_map(|named| Some(named.confirmed.as_ref()?.at)).max()
        };
        wallets.chain(refund).chain([Nominator::Order(self.order.id.clone())]).filter_map(confirmed_by).max()
    }

    /// Whether the payer has signed for the address, or a second key has approved it.
    pub fn is_confirmed(&self, address: Address) -> bool {
        self.trusted().contains(&(address, true))
    }
}
