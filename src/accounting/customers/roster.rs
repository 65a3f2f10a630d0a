//! Numbers for the parties to orders, and for the customers that they belong to.

use foldhash::HashMap;
use settlewatch_core::domain::{Address, CustomerId, Directory, Grouping, Party, Wallet};

/// The customer that a party belongs to, and its wallet as a customer by itself.
#[derive(Clone, Copy)]
struct Membership {
    customer: u32,
    wallet: u32,
}

#[derive(Default)]
pub struct Roster {
    party_numbers: HashMap<Party, u32>,
    memberships: Vec<Membership>,
    customer_numbers: HashMap<CustomerId, u32>,
    pub customers: Vec<CustomerId>,
    pub wallets: HashMap<Address, Wallet>,
    pub directory: Directory,
}

fn next_number(count: usize) -> u32 {
    u32::try_from(count).expect("memory holds fewer parties")
}

impl Roster {
    fn customer_number(&mut self, id: CustomerId) -> u32 {
        *self.customer_numbers.entry(id).or_insert_with_key(|id| {
            self.customers.push(id.clone());
            next_number(self.customers.len() - 1)
        })
    }

    pub fn party_number(&mut self, party: Party) -> u32 {
        if let Some(&number) = self.party_numbers.get(&party) {
            return number;
        }
        let number = next_number(self.memberships.len());
        let customer = self.customer_number(self.directory.of_party(&party));
        let wallet = self.customer_number(party.address.map_or(CustomerId::Unknown, CustomerId::Wallet));
        self.memberships.push(Membership { customer, wallet });
        self.party_numbers.insert(party, number);
        number
    }

    /// Call it after any change of `wallets`.
    pub fn regroup(&mut self) {
        self.directory = Directory::new(self.wallets.values());
        let parties = std::mem::take(&mut self.party_numbers);
        for (party, &number) in &parties {
            self.memberships[number as usize].customer = self.customer_number(self.directory.of_party(party));
        }
        self.party_numbers = parties;
    }

    /// The party's place in `customers`.
    pub fn group(&self, party: u32, by: Grouping) -> usize {
        let membership = self.memberships[party as usize];
        (if by == Grouping::Wallet { membership.wallet } else { membership.customer }) as usize
    }

    pub fn place_of(&self, id: &CustomerId) -> Option<usize> {
        self.customer_numbers.get(id).map(|&number| number as usize)
    }

    /// Any wallet of a customer stands for that customer.
    pub fn resolve(&self, text: &str, by: Grouping) -> CustomerId {
        match CustomerId::from(text) {
            CustomerId::Wallet(address) if by != Grouping::Wallet => self.directory.of_wallet(address),
            id => id,
        }
    }

    pub fn label(&self, id: &CustomerId) -> Option<&str> {
        let CustomerId::Wallet(address) = id else { return None };
        self.wallets.get(address)?.label.as_deref()
    }
}
