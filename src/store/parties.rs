//! What is stored of addresses: their wallets, the roles that orders give them, and which were named for which.

use anyhow::Result;
use settlewatch_core::domain::{Address, Nomination, Nominator, Refund, Role, Side, Timestamp, Wallet};
use settlewatch_core::matching::{AddressRoles, OrderRole};

use super::format::books;
use super::partitions::Walk;
use super::sql::{Insert, Json, Parsed, query, unindexed};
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

    /// The ids of the newest orders that gave the address this role when they were last matched.
    pub async fn orders_giving(&mut self, address: Address, role: OrderRole, most: usize) -> Result<Vec<String>> {
        let (column, side) = match role {
            OrderRole::Till => ("payee", Side::Sale),
            OrderRole::Buyer => ("payer", Side::Purchase),
            OrderRole::Seller => ("payee", Side::Purchase),
        };
        let mut select = query(format!(
            "SELECT seq, id FROM orders WHERE {column} = $1 AND side = '{side}' AND {} = 'recorded' AND ({} <> 'cancelled' \
             OR EXISTS (SELECT 1 FROM refunds WHERE order_id = orders.id \
             AND {} NOT IN ('cancelled', 'requested', 'denied', 'withdrawn')))",
            unindexed("origin"),
            unindexed("status"),
            unindexed("refunds.status"),
        ))
        .bind(address);
        let walk = Walk {
            table: "orders",
            column: Some(column),
            start: i64::MAX,
            is_newest_first: true,
            limit: i64::try_from(most)?,
        };
        select = walk.complete(&mut self.0, select).await?;
        Ok(select.fetch_all::<(i64, String)>(&mut self.0).await?.into_iter().map(|(_, id)| id).collect())
    }

    /// When the first `auth-capture` order of this address of ours was made. It reads every order.
    pub async fn first_escrow_order(&mut self, ours: Address) -> Result<Option<Timestamp>> {
        let select = "SELECT MIN(created_ms) FROM orders WHERE scheme = 'auth-capture' \
                      AND CASE side WHEN 'sale' THEN payee ELSE payer END = $1";
        let first: Option<i64> = query(select).bind(ours).fetch_one(&mut self.0).await?;
        Ok(first.and_then(Timestamp::from_millis))
    }

    /// The `seq` of each refund that names one of these as its sender.
    pub async fn refunds_sent_by(&mut self, senders: &[Address]) -> Result<Vec<u64>> {
        let select = query(r#"SELECT * FROM refunds WHERE details LIKE '%"sender":%'"#);
        let named = books::load::<Refund>(&mut self.0, select).await?.into_iter();
        Ok(named
            .filter(|(_, one)| one.record.sender.is_some_and(|from| senders.contains(&from)))
            .map(|(seq, _)| seq)
            .collect())
    }

    pub async fn wallets_with_role(&mut self, role: Role) -> Result<Vec<Address>> {
        let select = query("SELECT address FROM wallets WHERE role = $1").bind(role.name());
        Ok(addresses(select.fetch_all(&mut self.0).await?))
    }
}
