//! Reads whole tables a page at a time, and many rows by their keys.

use anyhow::Result;
use foldhash::HashMap;
use serde::de::DeserializeOwned;
use settlewatch_core::domain::Timestamp;
use settlewatch_core::named_enum;

use crate::store::sql::{Json, query};
use crate::store::{Reader, decode};

const PAGE_ROWS: usize = 1_000;

named_enum! {
    Table { Orders = "orders", Refunds = "refunds", Wallets = "wallets", Transfers = "transfers", Alerts = "alerts" }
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
}

impl Scan {
    pub fn of(table: Table) -> Self {
        Self { table, filters: Vec::new(), since: None, before: None, after_seq: 0 }
    }
}

/// A row as JSON. Only orders and refunds have a book; the others have `{}`.
pub struct Scanned {
    pub record: String,
    pub book: String,
}

impl Scanned {
    pub fn record<T: DeserializeOwned>(&self) -> Result<T> {
        decode(&self.record)
    }

    pub fn book<T: DeserializeOwned>(&self) -> Result<T> {
        decode(&self.book)
    }
}

/// What to look up, and by what.
#[derive(Clone, Copy)]
pub enum Keyed {
    /// The record, and the record as first posted or null.
    Order,
    /// Likewise.
    Refund,
    Wallet,
    AllocationsOfTransfer,
}

impl Reader {
    /// Empty once the pass has ended.
    pub async fn next_page(&mut self, scan: &mut Scan) -> Result<Vec<Scanned>> {
        let (book, time) = match scan.table {
            Table::Orders => ("book", Some("created_ms")),
            Table::Refunds => ("book", Some("approved_ms")),
            Table::Transfers => ("'{}'", Some("time_ms")),
            Table::Wallets | Table::Alerts => ("'{}'", None),
        };
        let mut select = query(format!("SELECT seq, record, {book} FROM {} WHERE seq > ", scan.table));
        select.push_bind(scan.after_seq);
        // Columns stand in expressions, lest an index that is not in `seq` order make every page sort the table.
        for (columns, value) in &scan.filters {
            select.push(" AND ").push_bind(value.as_str()).push(format!(" IN ({} || '')", columns.join(" || '', ")));
        }
        for (comparison, limit) in [(">=", scan.since), ("<", scan.before)] {
            if let Some((column, limit)) = time.zip(limit) {
                select.push(format!(" AND {column} + 0 {comparison} ")).push_bind(limit.millis());
            }
        }
        select.push(format!(" ORDER BY seq LIMIT {PAGE_ROWS}"));
        let rows: Vec<(i64, String, String)> = select.fetch_all(&mut self.0).await?;
        scan.after_seq = rows.last().map_or(i64::MAX, |(seq, ..)| *seq);
        Ok(rows.into_iter().map(|(_, record, book)| Scanned { record, book }).collect())
    }

    pub async fn by_keys<T: DeserializeOwned>(
        &mut self,
        what: Keyed,
        keys: &[impl AsRef<str>],
    ) -> Result<HashMap<String, Vec<T>>> {
        const WITH_FIRST: &str = "'[' || record || ',' || COALESCE(first_record, 'null') || ']'";
        let (key, value, table) = match what {
            Keyed::Order => ("id", WITH_FIRST, "orders"),
            Keyed::Refund => ("id", WITH_FIRST, "refunds"),
            Keyed::Wallet => ("address", "record", "wallets"),
            Keyed::AllocationsOfTransfer => ("transfer_id", "record", "allocations"),
        };
        let mut found: HashMap<String, Vec<T>> = HashMap::default();
        let keys: Vec<String> = keys.iter().map(|key| key.as_ref().to_owned()).collect();
        let select = query(format!("SELECT {key}, {value} FROM {table} WHERE {key}")).among(keys);
        for (key, Json(record)) in select.fetch_all(&mut self.0).await? {
            found.entry(key).or_default().push(record);
        }
        Ok(found)
    }
}
