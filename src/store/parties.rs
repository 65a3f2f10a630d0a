//! What is stored of addresses: their wallets, the roles that orders give them, and which were named for which.

use anyhow::Result;
use settlewatch_core::domain::{Address, Nomination, Nominator, Role, Wallet};
use settlewatch_core::matching::AddressRoles;

use super::sql::{Insert, Json, Parsed, query};
use super::{Reader, decode};

#[derive(Default)]
pub struct StoredParties {
    pub wallets: Vec<Wallet>,
    pub roles: Vec<(Address, AddressRoles)>,
    /// The addresses that have kin, and the guarantor.
    pub leads: Vec<Address>,
}

fn addresses(rows: Vec<Parsed<Address>>) -> Vec<Address> {
    rows.into_iter().map(|Parsed(address)| address).collect()
}

fn texts(addresses: &[Address]) -> Vec<String> {
    addresses.iter().map(Address::to_string).collect()
}

impl Reader {
    /// Every address that a chain of nominations joins to any of these, in either direction.
    pub async fn kin_of(&mut self, of: &[Address]) -> Result<Vec<Address>> {
        let mut select =
            query("WITH RECURSIVE family (address) AS (SELECT other FROM kin WHERE address").among(texts(of));
        select.push(
            " UNION SELECT other FROM family JOIN kin ON kin.address = family.address) SELECT address FROM family",
        );
        Ok(addresses(select.fetch_all(&mut self.0).await?))
    }

    /// Each pair is a wallet, and an address that was named in its place.
    pub async fn add_kin(&mut self, pairs: &[(Address, Address)]) -> Result<()> {
        let both_ways = pairs.iter().flat_map(|&(wallet, named)| [[wallet, named], [named, wallet]]);
        let rows = both_ways.map(|pair| pair.map(|address| address.to_string().into()).into()).collect();
        let insert = Insert { into: "kin (address, other)".into(), ending: "ON CONFLICT DO NOTHING".into(), rows };
        self.0.insert(Vec::from_iter((!pairs.is_empty()).then_some(insert))).await
    }

    /// Those that any wallet has made.
    pub async fn nominated_pairs(&mut self) -> Result<Vec<(Address, Address)>> {
        let mut pairs = Vec::new();
        let keep = |Json(Nomination { of, address, .. })| {
            pairs.extend(if let Nominator::Wallet(wallet) = of { Some((wallet, address)) } else { None });
            Ok(())
        };
        query("SELECT record FROM nominations").each(&mut self.0, keep).await.map(|()| pairs)
    }

    /// It is one statement, since nearly every change and question starts with it.
    pub async fn parties(&mut self, of: &[Address], with_a_guarantor: bool) -> Result<StoredParties> {
        let mut select = query("SELECT 0, address, record FROM wallets WHERE address").among(texts(of));
        select.push(" UNION ALL SELECT 1, address, record FROM address_roles WHERE address").push_among_same();
        select.push(" UNION ALL SELECT 2, address, '' FROM kin WHERE address").push_among_same();
        if with_a_guarantor {
            select.push(
                " UNION ALL SELECT * FROM (SELECT 2, address, '' FROM wallets WHERE role = 'guarantor' LIMIT 1) AS one",
            );
        }
        let mut found = StoredParties::default();
        let keep = |(kind, Parsed(address), record): (i64, _, String)| {
            match kind {
                0 => found.wallets.push(decode(&record)?),
                1 => found.roles.push((address, decode(&record)?)),
                _ => found.leads.push(address),
            }
            Ok(())
        };
        select.each(&mut self.0, keep).await.map(|()| found)
    }

    /// Of every address to which an order has given any.
    pub async fn all_address_roles(&mut self) -> Result<Vec<(Address, AddressRoles)>> {
        super::common::keyed(&mut self.0, "SELECT address, record FROM address_roles").await
    }

    pub async fn wallets_with_role(&mut self, role: Role) -> Result<Vec<Address>> {
        let select = query("SELECT address FROM wallets WHERE role = $1").bind(role.name());
        Ok(addresses(select.fetch_all(&mut self.0).await?))
    }
}
