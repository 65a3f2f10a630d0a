//! What the API reads.

use anyhow::Result;
use serde::de::DeserializeOwned;
use settlewatch_core::domain::{Hash, TransferId};

use super::sql::{Json, Query, query};
use super::{Reader, decode};

#[derive(Clone, Copy)]
pub enum Listing {
    Orders,
    Refunds,
    Wallets,
    Decisions,
    Transfers,
    Alerts,
    Events,
    WriteOffs,
    Classifications,
}

impl Listing {
    fn table(self) -> &'static str {
        match self {
            Self::Orders => "orders",
            Self::Refunds => "refunds",
            Self::Wallets => "wallets",
            Self::Decisions => "decisions",
            Self::Transfers => "transfers",
            Self::Alerts => "alerts",
            Self::Events => "events",
            Self::WriteOffs => "write_offs",
            Self::Classifications => "classifications",
        }
    }

    fn value(self) -> &'static str {
        if matches!(self, Self::Orders | Self::Refunds) { "'[' || record || ',' || book || ']'" } else { "record" }
    }
}

/// Rows in which one of these columns compares so with this value.
pub struct Filter(&'static [&'static str], &'static str, String);

impl Filter {
    pub fn on(columns: &'static [&'static str], value: Option<impl ToString>) -> Option<Self> {
        value.map(|value| Self(columns, " = ", value.to_string()))
    }

    pub fn not(column: &'static [&'static str; 1], value: impl ToString) -> Self {
        Self(column, " <> ", value.to_string())
    }
}

pub struct Page<T> {
    pub rows: Vec<T>,
    /// Where the next page starts, if there is one.
    pub next: Option<i64>,
}

impl Reader {
    /// Orders and refunds come as pairs of record and book. One filter at most may have several columns.
    pub async fn page<T: DeserializeOwned>(
        &mut self,
        listing: Listing,
        filters: &[Option<Filter>],
        after: i64,
        limit: usize,
    ) -> Result<Page<T>> {
        // With OR, the database would sort all of a shop's transfers to find the first page. So each column is asked alone.
        let alternatives = filters.iter().flatten().map(|Filter(columns, ..)| columns.len()).max().unwrap_or(1);
        let mut rows: Vec<(i64, String)> = Vec::new();
        for alternative in 0..alternatives {
            let select = self.select_page(listing, filters, alternative, after, limit).await?;
            rows.extend(select.fetch_all(&mut self.0).await?);
        }
        rows.sort_unstable();
        rows.dedup();
        let has_more = rows.len() > limit;
        rows.truncate(limit);
        let next = rows.last().map(|(seq, _)| *seq).filter(|_| has_more);
        Ok(Page { rows: rows.iter().map(|(_, json)| decode(json)).collect::<Result<_>>()?, next })
    }

    pub(super) async fn select_page(
        &mut self,
        listing: Listing,
        filters: &[Option<Filter>],
        alternative: usize,
        after: i64,
        limit: usize,
    ) -> Result<Query> {
        let mut select = query(format!("SELECT seq, {} FROM {} WHERE seq > ", listing.value(), listing.table()));
        select.push_bind(after);
        let conditions = filters
            .iter()
            .flatten()
            .map(|Filter(columns, comparison, value)| (columns[alternative % columns.len()], comparison, value));
        let conditions = Vec::from_iter(conditions);
        let (mut order, mut indexed) = ("seq".to_owned(), None);
        for &(column, ..) in &conditions {
            if let Some(stretches) = self.stretches(listing.table(), column).await? {
                stretches.push_condition(select.push(" AND "), after, i64::MAX);
                (order, indexed) = (stretches.order("ASC"), Some(column));
            }
        }
        for (column, comparison, value) in conditions {
            // The others stand in expressions, or SQLite would rather use their indexes, which narrow far less.
            let disguise = if indexed.is_some_and(|indexed| indexed != column) { " || ''" } else { "" };
            select.push(format_args!(" AND {column}{disguise}{comparison}")).push_bind(value);
        }
        select.push(format_args!(" ORDER BY {order} LIMIT ")).push_bind(i64::try_from(limit)? + 1);
        Ok(select)
    }

    pub async fn one<T: DeserializeOwned>(&mut self, listing: Listing, id: impl ToString) -> Result<Option<T>> {
        let key = if matches!(listing, Listing::Wallets) { "address" } else { "id" };
        let select = query(format!("SELECT {} FROM {} WHERE {key} = $1", listing.value(), listing.table()));
        Ok(select.bind(id.to_string()).fetch_optional(&mut self.0).await?.map(|Json(record)| record))
    }

    pub async fn is_allocated(&mut self, transfer: TransferId) -> Result<bool> {
        let select = query("SELECT 1 FROM allocations WHERE transfer_id = $1 LIMIT 1").bind(transfer.to_string());
        select.exists(&mut self.0).await
    }

    /// Whether a claimed transaction has yet to be looked up.
    pub async fn lacks_receipt(&mut self, claim: Option<Hash>) -> Result<bool> {
        let Some(hash) = claim else { return Ok(false) };
        Ok(!query("SELECT 1 FROM receipts WHERE tx_hash = $1").bind(hash.to_string()).exists(&mut self.0).await?)
    }

    pub async fn is_checked(&mut self, block: Hash) -> Result<bool> {
        let select = query("SELECT 1 FROM checked_blocks WHERE hash = $1").bind(block.to_string());
        select.exists(&mut self.0).await
    }
}
