//! Reads whole tables a page at a time, and many rows by their keys.

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{Address, Amount, Order, OrderBook, Timestamp, Wallet};
use settlewatch_core::named_enum;

use crate::store::format::books::{self, Booked};
use crate::store::format::spelled;
use crate::store::sql::{query, unindexed};
use crate::store::{Listed, Reader, Stored};

/// The condition of the index `orders_protected`.
const PROTECTED: &str =
    r#"details LIKE '%"refund_protection":%' AND details NOT LIKE '%"refund_protection":"unknown"%'"#;
const PAGE_ROWS: usize = 1_000;

named_enum! {
    Table { Orders = "orders", Refunds = "refunds", Wallets = "wallets", Transfers = "transfers", Alerts = "alerts", Events = "events", Customers = "customers" }
}

/// A pass over a table, oldest row first.
pub struct Scan {
    table: Table,
    /// Each keeps the rows in which one of these columns has this value.
    pub filters: Vec<(&'static [&'static str], String)>,
    /// Wallets and alerts have no column for a time, and ignore these two.
    pub since: Option<Timestamp>,
    pub before: Option<Timestamp>,
    after_seq: i64,
    /// The only `seq`s that are left to visit, the last first.
    only: Option<Vec<i64>>,
}

impl Scan {
    pub fn of(table: Table) -> Self {
        Self { table, filters: Vec::new(), since: None, before: None, after_seq: 0, only: None }
    }

    pub fn only(self, mut seqs: Vec<u64>) -> Self {
        seqs.sort_unstable_by(|a, b| b.cmp(a));
        seqs.dedup();
        Self { only: Some(seqs.into_iter().map(u64::cast_signed).collect()), ..self }
    }
}

impl Reader {
    /// Empty once the pass has ended.
    pub async fn next_page<T: Listed>(&mut self, scan: &mut Scan) -> Result<Vec<T>> {
        loop {
            let page = self.next_rows(scan).await?;
            if !page.is_empty() || scan.only.as_ref().is_none_or(Vec::is_empty) {
                return Ok(page);
            }
        }
    }

    async fn next_rows<T: Listed>(&mut self, scan: &mut Scan) -> Result<Vec<T>> {
        let time = match scan.table {
            Table::Orders => Some("created_ms"),
            Table::Refunds => Some("approved_ms"),
            Table::Transfers | Table::Events => Some("time_ms"),
            Table::Wallets | Table::Alerts | Table::Customers => None,
        };
        let mut select = query(format!("SELECT * FROM {} WHERE seq", scan.table));
        match &mut scan.only {
            Some(seqs) => select.push_among(seqs.split_off(seqs.len().saturating_sub(PAGE_ROWS))),
            None => select.push(" > ").push_bind(scan.after_seq),
        };
        // An index that is not in `seq` order would make every page sort the table.
        for (columns, value) in &scan.filters {
            let any = Vec::from_iter(columns.iter().map(|column| unindexed(column))).join(", ");
            select.push(" AND ").push_bind(spelled(scan.table.name(), columns[0], value)).push(format!(" IN ({any})"));
        }
        for (comparison, limit) in [(">=", scan.since), ("<", scan.before)] {
            if let Some((column, limit)) = time.zip(limit) {
                select.push(format!(" AND {} {comparison} ", unindexed(column))).push_bind(limit);
            }
        }
        select.push(format!(" ORDER BY seq LIMIT {PAGE_ROWS}"));
        let mut rows = T::load(&mut self.0, select).await?;
        rows.sort_by_key(|(seq, _)| *seq);
        scan.after_seq = rows.last().map_or(i64::MAX, |(seq, _)| *seq);
        Ok(rows.into_iter().map(|(_, row)| row).collect())
    }

    /// The orders or refunds that have these ids, without their books.
    pub async fn records_named<R: Booked>(&mut self, ids: Vec<String>) -> Result<Vec<Stored<R, ()>>> {
        Ok(books::records(&mut self.0, "id", ids.into()).await?.into_iter().map(|(_, stored)| stored).collect())
    }

    /// The newest of a payee's orders that have been paid anything and state a known refund protection.
    pub async fn orders_with_protection(&mut self, payee: Address, most: usize) -> Result<Vec<(Order, OrderBook)>> {
        let select = query(format!(
            "SELECT * FROM orders WHERE payee = $1 AND paid <> $2 AND {PROTECTED} ORDER BY seq DESC LIMIT $3"
        ));
        let found =
            books::load::<Order>(&mut self.0, select.bind(payee).bind(Amount::ZERO).bind(i64::try_from(most)?)).await?;
        found.into_iter().map(|(_, stored)| books::pair(stored)).collect()
    }

    pub async fn wallets(&mut self, addresses: &[Address]) -> Result<HashMap<Address, Wallet>> {
        Ok(self.0.wallets(addresses).await?.into_iter().map(|wallet| (wallet.address, wallet)).collect())
    }
}
