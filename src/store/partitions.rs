//! Indexes that begin anew with each partition of rows.
//!
//! A plain index on scattered values, such as payers, has each new row rewrite a page of its own. One that leads with
//! `seq / length` keeps a commit to its few newest pages. A search pays instead, with one look in each partition, so
//! only columns that people search by are indexed so.

use anyhow::Result;

use super::Reader;
use super::sql::{Query, query};

/// Each table, its columns that are indexed so, and the length that the migration gives its partitions.
const PARTITIONED: [(&str, &[&str], i64); 2] =
    [("orders", &["payer", "amount"], 16_384), ("transfers", &["amount"], 65_536)];

/// All that a table has.
pub struct Partitions {
    length: i64,
    last_seq: i64,
}

impl Partitions {
    /// The condition that lets a query use such an index, for rows whose `seq` is between these two.
    pub fn push_condition(&self, select: &mut Query, after: i64, before: i64) {
        let numbers = after.max(0) / self.length..=before.min(self.last_seq) / self.length;
        select.push(format_args!("seq / {}", self.length)).push_among(Vec::from_iter(numbers));
    }

    /// The order of `seq`, in the words in which the index has it. `direction` is `ASC` or `DESC`.
    pub fn order(&self, direction: &str) -> String {
        format!("seq / {} {direction}, seq {direction}", self.length)
    }
}

impl Reader {
    /// `None` unless the column is indexed by partitions.
    pub(super) async fn partitions(&mut self, table: &str, column: &str) -> Result<Option<Partitions>> {
        let found = PARTITIONED.iter().find(|(name, columns, _)| *name == table && columns.contains(&column));
        let Some(&(_, _, length)) = found else { return Ok(None) };
        let last_seq = query(format!("SELECT COALESCE(MAX(seq), 0) FROM {table}")).fetch_one(&mut self.0).await?;
        Ok(Some(Partitions { length, last_seq }))
    }
}
