//! The indexes that give the rows with one value in the order of `seq`, and how a query must speak to use them.
//!
//! **Partitions.** A plain index on scattered values, such as payers, has each new row rewrite a page of its own. One
//! that leads with `seq / length` keeps a commit to its few newest pages. A search pays instead, with one look in each
//! partition, so only columns that people search by are indexed so.
//!
//! **Buckets.** PostgreSQL stores a repeated index key once, but a key that ends with `seq` never repeats. Its indexes
//! therefore end with `seq / 512`, which makes them about a fifth of the size. A query reads whole buckets until it has
//! enough rows, and sorts those.

use anyhow::Result;

use super::sql::{Connection, Dialect, Query, query};

/// Each table, its columns that are indexed by partitions, and the length that the migration gives those.
const PARTITIONED: [(&str, &[&str], i64); 2] =
    [("orders", &["payer", "amount"], 16_384), ("transfers", &["amount"], 65_536)];

const BUCKETED: [(&str, &[&str]); 2] = [
    ("orders", &["origin", "payee", "payer", "amount", "status"]),
    ("transfers", &["from_address", "to_address", "amount"]),
];
const BUCKET_LENGTH: i64 = 512;

pub fn partition_length(table: &str, column: &str) -> Option<i64> {
    let found = PARTITIONED.iter().find(|(name, columns, _)| *name == table && columns.contains(&column));
    found.map(|&(.., length)| length)
}

/// The part of a table that a query reads, from one end.
pub struct Walk<'w> {
    pub table: &'w str,
    /// A column that the query compares with one value, and whose index it should use.
    pub column: Option<&'w str>,
    /// It starts just past this `seq`.
    pub start: i64,
    pub is_newest_first: bool,
    pub limit: i64,
}

impl Walk<'_> {
    /// Completes a `SELECT` that gives `seq` among its columns, and ends with its conditions.
    pub async fn complete(self, db: &mut Connection, mut select: Query) -> Result<Query> {
        let Self { table, start, limit, .. } = self;
        let (column, direction) = (self.column.unwrap_or("seq"), if self.is_newest_first { "DESC" } else { "ASC" });
        let comparison = if self.is_newest_first { "<" } else { ">" };
        select.push(format_args!(" AND seq {comparison} ")).push_bind(start);
        let mut order = String::new();
        if let Some(length) = partition_length(table, column) {
            let last: i64 = query(format!("SELECT COALESCE(MAX(seq), 0) FROM {table}")).fetch_one(&mut *db).await?;
            let (low, high) = if self.is_newest_first { (0, start.min(last)) } else { (start.max(0), last) };
            let partitions = Vec::from_iter(low / length..=high / length);
            select.push(format_args!(" AND seq / {length}")).push_among(partitions);
            order = format!("seq / {length} {direction}, ");
        }
        let is_bucketed = BUCKETED.iter().any(|(name, columns)| *name == table && columns.contains(&column));
        if is_bucketed && db.dialect() == Dialect::Postgres {
            select.push(format_args!(" AND seq / {BUCKET_LENGTH} {comparison}= ")).push_bind(start / BUCKET_LENGTH);
            select.push(format_args!(" ORDER BY {order}seq / {BUCKET_LENGTH} {direction} FETCH FIRST ("));
            select.push_bind(limit);
            select = select.between("SELECT * FROM (", ") ROWS WITH TIES) AS buckets");
            order.clear();
        }
        select.push(format_args!(" ORDER BY {order}seq {direction} LIMIT ")).push_bind(limit);
        Ok(select)
    }
}
