//! What the API reads.

use anyhow::Result;
use serde::de::DeserializeOwned;

use super::sql::query;
use super::{Allocation, Reader, decode};
use crate::domain::{Address, Hash, Timestamp, Transfer, TransferId};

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
    fn select(self) -> &'static str {
        match self {
            Self::Orders => "SELECT seq, '[' || record || ',' || book || ']' FROM orders",
            Self::Refunds => "SELECT seq, '[' || record || ',' || book || ']' FROM refunds",
            Self::Wallets => "SELECT seq, record FROM wallets",
            Self::Decisions => "SELECT seq, record FROM decisions",
            Self::Transfers => "SELECT seq, record FROM transfers",
            Self::Alerts => "SELECT seq, record FROM alerts",
            Self::Events => "SELECT seq, record FROM events",
            Self::WriteOffs => "SELECT seq, record FROM write_offs",
            Self::Classifications => "SELECT seq, record FROM classifications",
        }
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
            let mut select = query(listing.select());
            select.push(" WHERE seq > ").push_bind(after);
            for Filter(columns, comparison, value) in filters.iter().flatten() {
                select
                    .push(" AND ")
                    .push(columns[alternative % columns.len()])
                    .push(comparison)
                    .push_bind(value.as_str());
            }
            select.push(" ORDER BY seq LIMIT ").push_bind(i64::try_from(limit)? + 1);
            rows.extend(select.fetch_all(&mut self.0).await?);
        }
        rows.sort_unstable();
        rows.dedup();
        let has_more = rows.len() > limit;
        rows.truncate(limit);
        let next = rows.last().map(|(seq, _)| *seq).filter(|_| has_more);
        Ok(Page { rows: rows.iter().map(|(_, json)| decode(json)).collect::<Result<_>>()?, next })
    }

    pub async fn one<T: DeserializeOwned>(&mut self, listing: Listing, id: impl ToString) -> Result<Option<T>> {
        let key: &[&str] = if matches!(listing, Listing::Wallets) { &["address"] } else { &["id"] };
        Ok(self.page(listing, &[Filter::on(key, Some(id))], 0, 1).await?.rows.pop())
    }

    pub async fn allocations(&mut self, transfer: TransferId) -> Result<Vec<Allocation>> {
        let select = query("SELECT record FROM allocations WHERE transfer_id = $1 ORDER BY owner, place");
        select.bind(transfer.to_string()).records(&mut self.0).await
    }

    /// Newest first.
    pub async fn transfers_to(
        &mut self,
        to: Address,
        since: Timestamp,
        until: Timestamp,
        limit: usize,
    ) -> Result<Vec<Transfer>> {
        let select = query(
            "SELECT record FROM transfers WHERE to_address = $1 AND time_ms BETWEEN $2 AND $3 ORDER BY time_ms DESC, seq DESC LIMIT $4",
        );
        let select = select
            .bind(to.to_string())
            .bind(since.whole_second().millis())
            .bind(until.millis())
            .bind(i64::try_from(limit)?);
        select.records(&mut self.0).await
    }

    pub async fn is_checked(&mut self, block: Hash) -> Result<bool> {
        let select = query("SELECT 1 FROM checked_blocks WHERE hash = $1").bind(block.to_string());
        select.exists(&mut self.0).await
    }
}
