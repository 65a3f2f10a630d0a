//! Whom an order belongs to.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde::{Serialize, Serializer};

use super::{Address, Order, OrderBook, Side, Timestamp, Wallet};

named_enum! {
    /// Sales go by `customer` or by paying `wallet`, and purchases by `seller` or by `agent`.
    #[derive(Default)]
    Grouping { #[default] Customer = "customer", Wallet = "wallet", Seller = "seller", Agent = "agent" }
}

impl Grouping {
    /// The filters that keep a list or an export to one party. Each has its grouping's name.
    pub const FILTERS: &[&str] = &[Self::Customer.name(), Self::Seller.name(), Self::Agent.name()];

    pub fn side(self) -> Side {
        match self {
            Self::Customer | Self::Wallet => Side::Sale,
            Self::Seller | Self::Agent => Side::Purchase,
        }
    }
}

/// Payments within one day are a single visit.
pub fn is_returning(first_paid_at: Timestamp, last_paid_at: Timestamp) -> bool {
    last_paid_at.since(first_paid_at) >= Duration::from_secs(86_400)
}

/// A customer, a seller or an agent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CustomerId {
    Named(Arc<str>),
    /// The first of a wallet and its successors.
    Wallet(Address),
    /// Of the sales that have neither a name nor a known payer.
    Unknown,
}

impl From<&str> for CustomerId {
    fn from(text: &str) -> Self {
        let text = text.trim();
        match text.parse() {
            Ok(address) => Self::Wallet(address),
            Err(_) if text == "unknown" => Self::Unknown,
            Err(_) => Self::Named(text.into()),
        }
    }
}

impl fmt::Display for CustomerId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Named(name) => f.write_str(name),
            Self::Wallet(address) => address.fmt(f),
            Self::Unknown => f.write_str("unknown"),
        }
    }
}

impl Serialize for CustomerId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// What an order says of one of its parties.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Party {
    pub name: Option<CustomerId>,
    pub address: Option<Address>,
}

impl Party {
    /// A sale's customer, or a purchase's seller.
    pub fn across(order: &Order, book: &OrderBook) -> Self {
        Self { name: order.customer.as_deref().map(CustomerId::from), address: book.counterparty(order) }
    }

    /// Who made a purchase for us.
    pub fn agent(order: &Order) -> Self {
        let name = order.call.as_ref().and_then(|call| call.agent.as_deref());
        Self { name: name.map(CustomerId::from), address: order.payer }
    }
}

/// The customer of each wallet that is on record, or is the successor of one that is.
#[derive(Default)]
pub struct Directory(HashMap<Address, CustomerId>);

impl Directory {
    pub fn new<'w>(wallets: impl IntoIterator<Item = &'w Wallet>) -> Self {
        let wallets = BTreeMap::from_iter(wallets.into_iter().map(|wallet| (wallet.address, wallet)));
        let name = |address| Some(CustomerId::from(wallets.get(&address)?.customer.as_deref()?));
        let successor = |address| wallets.get(&address)?.successor;
        let mut predecessors: HashMap<Address, Vec<Address>> = HashMap::default();
        for wallet in wallets.values() {
            wallet.successor.inspect(|&next| predecessors.entry(next).or_default().push(wallet.address));
        }

        let mut customers: HashMap<Address, CustomerId> = HashMap::default();
        for &start in wallets.keys() {
            if customers.contains_key(&start) {
                continue;
            }
            let (mut newest, mut passed) = (start, HashSet::from_iter([start]));
            while let Some(next) = successor(newest).filter(|&next| passed.insert(next)) {
                newest = next;
            }
            // Each wallet comes after its successor.
            let (mut family, mut place) = (vec![newest], 0);
            while let Some(later) = family.get(place) {
                family.extend(predecessors.get(later).into_iter().flatten().filter(|&&earlier| earlier != newest));
                place += 1;
            }
            let nearest_name = family.iter().find_map(|&address| name(address));
            customers.insert(newest, nearest_name.unwrap_or(CustomerId::Wallet(family[family.len() - 1])));
            for &address in &family[1..] {
                let customer = name(address).or_else(|| customers.get(&successor(address)?).cloned());
                customers.extend(customer.map(|customer| (address, customer)));
            }
        }
        Self(customers)
    }

    pub fn of_wallet(&self, address: Address) -> CustomerId {
        self.0.get(&address).cloned().unwrap_or(CustomerId::Wallet(address))
    }

    /// The order's own word comes before its wallet's.
    pub fn of_party(&self, party: &Party) -> CustomerId {
        party.name.clone().or_else(|| Some(self.of_wallet(party.address?))).unwrap_or(CustomerId::Unknown)
    }

    /// The wallets whose orders are these customers', unless an order names another.
    pub fn wallets_of(&self, customers: &[CustomerId]) -> Vec<Address> {
        let wanted = HashSet::from_iter(customers);
        let recorded = self.0.iter().filter(|(_, customer)| wanted.contains(customer)).map(|(&address, _)| address);
        let alone = customers.iter().filter_map(|customer| match customer {
            CustomerId::Wallet(address) if !self.0.contains_key(address) => Some(*address),
            _ => None,
        });
        let mut all = Vec::from_iter(recorded.chain(alone));
        all.sort_unstable();
        all.dedup();
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{address, rotation, wallet};

    fn named(wallet: Wallet, customer: &str) -> Wallet {
        Wallet { customer: Some(customer.to_owned()), ..wallet }
    }

    fn customers(wallets: &[Wallet], of: &[&str]) -> Vec<CustomerId> {
        of.iter().map(|name| Directory::new(wallets).of_wallet(address(name))).collect()
    }

    #[test]
    fn a_wallet_and_its_successors_go_by_the_first_of_them() {
        let (wallets, first) = ([rotation("b", "c", 2), rotation("a", "b", 1)], CustomerId::Wallet(address("a")));
        assert_eq!(customers(&wallets, &["a", "b", "c"]), [first.clone(), first.clone(), first.clone()]);
        assert_eq!(customers(&wallets, &["z"]), [CustomerId::Wallet(address("z"))]);
        assert_eq!(Directory::new(&wallets).wallets_of(&[first]).len(), 3);
    }

    #[test]
    fn a_name_reaches_both_ways_until_it_meets_another() {
        let wallets = [rotation("a", "b", 1), named(rotation("b", "c", 2), "Acme"), rotation("c", "d", 3)];
        assert_eq!(customers(&wallets, &["a", "b", "c", "d"]), ["Acme"; 4].map(CustomerId::from));
        let sold = [&wallets[..], &[named(wallet("d"), "Zenith")]].concat();
        assert_eq!(customers(&sold, &["a", "b", "c", "d"]), ["Acme", "Acme", "Zenith", "Zenith"].map(CustomerId::from));
    }

    #[test]
    fn a_ring_of_successors_is_one_customer() {
        let wallets = [rotation("a", "b", 1), rotation("b", "c", 2), rotation("c", "a", 3), rotation("x", "b", 1)];
        assert_eq!(HashSet::from_iter(customers(&wallets, &["a", "b", "c", "x"])).len(), 1);
    }
}
