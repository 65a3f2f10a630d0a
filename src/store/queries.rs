//! What the API reads.

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{Hash, Rule, TransferId};

use super::events::EventFilter;
use super::format::spelled;
use super::format::transfers::TX_PREFIX;
use super::partitions::{Walk, partition_length};
use super::sql::{Query, query, unindexed};
use super::{Listed, Reader};

const SEQS_AT_ONCE: usize = 200;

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
    Imports,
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
            Self::Imports => "import_log",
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
    pub async fn page<T: Listed>(
        &mut self,
        listing: Listing,
        filters: &[Option<Filter>],
        after: i64,
        limit: usize,
    ) -> Result<Page<T>> {
        // With OR, the database would sort all of a shop's transfers to find the first page. So each column is asked alone.
        let alternatives = filters.iter().flatten().map(|Filter(columns, ..)| columns.len()).max().unwrap_or(1);
        let mut rows: Vec<(i64, T)> = Vec::new();
        for alternative in 0..alternatives {
            let select = self.select_page(listing, filters, alternative, after, limit).await?;
            rows.extend(T::load(&mut self.0, select).await?);
        }
        rows.sort_by_key(|(seq, _)| *seq);
        rows.dedup_by_key(|(seq, _)| *seq);
        let has_more = rows.len() > limit;
        rows.truncate(limit);
        let next = rows.last().map(|(seq, _)| *seq).filter(|_| has_more);
        Ok(Page { rows: rows.into_iter().map(|(_, row)| row).collect(), next })
    }

    /// As `page`, of the rows that have these `seq`s, in their order. Each filter has one column.
    pub async fn page_among<T: Listed>(
        &mut self,
        listing: Listing,
        filters: &[Option<Filter>],
        seqs: &[u64],
        limit: usize,
    ) -> Result<Page<T>> {
        let (table, mut rows) = (listing.table(), Vec::<(i64, T)>::new());
        let mut chunks = seqs.chunks((limit + 1).max(SEQS_AT_ONCE));
        while let Some(chunk) = chunks.next().filter(|_| rows.len() <= limit) {
            let mut select = query(format!("SELECT * FROM {table} WHERE seq"))
                .among(Vec::from_iter(chunk.iter().map(|seq| seq.cast_signed())));
            for Filter(columns, comparison, value) in filters.iter().flatten() {
                select
                    .push(format_args!(" AND {}{comparison}", unindexed(columns[0])))
                    .push_bind(spelled(table, columns[0], value));
            }
            let mut found = HashMap::from_iter(T::load(&mut self.0, select).await?);
            rows.extend(chunk.iter().filter_map(|seq| found.remove_entry(&seq.cast_signed())));
        }
        let next = rows.get(limit).map(|_| rows[limit - 1].0);
        Ok(Page { rows: rows.into_iter().take(limit).map(|(_, row)| row).collect(), next })
    }

    pub(super) async fn select_page(
        &mut self,
        listing: Listing,
        filters: &[Option<Filter>],
        alternative: usize,
        after: i64,
        limit: usize,
    ) -> Result<Query> {
        let (table, limit) = (listing.table(), i64::try_from(limit)? + 1);
        let conditions = filters
            .iter()
            .flatten()
            .map(|Filter(columns, comparison, value)| (columns[alternative % columns.len()], comparison, value));
        let conditions = Vec::from_iter(conditions);
        if let (Listing::Events, [("subject", _, subject)]) = (listing, &conditions[..]) {
            return Ok(EventFilter::about(subject).select(Some(after), limit));
        }
        let equal = || conditions.iter().filter(|(_, comparison, _)| **comparison == " = ").map(|(column, ..)| *column);
        let narrowest = equal().find(|&column| column == "tx_hash" || partition_length(table, column).is_some());
        let mut select = query(format!("SELECT * FROM {table} WHERE TRUE"));
        for &(column, comparison, value) in &conditions {
            let value = spelled(table, column, value);
            if column == "tx_hash" {
                select.push(format_args!(" AND {TX_PREFIX} = substr(")).push_bind(value.clone()).push(", 1, 7)");
            }
            // SQLite would rather use the other columns' indexes, which narrow far less.
            let is_aside = narrowest.is_some_and(|narrowest| narrowest != column);
            let operand = if is_aside { unindexed(column) } else { column.to_owned() };
            select.push(format_args!(" AND {operand}{comparison}")).push_bind(value);
        }
        let walk = Walk { table, column: narrowest.or(equal().next()), start: after, is_newest_first: false, limit };
        walk.complete(&mut self.0, select).await
    }

    pub async fn one<T: Listed>(&mut self, listing: Listing, id: impl ToString) -> Result<Option<T>> {
        let (table, key) = (listing.table(), if matches!(listing, Listing::Wallets) { "address" } else { "id" });
        let select =
            query(format!("SELECT * FROM {table} WHERE {key} = $1")).bind(spelled(table, key, &id.to_string()));
        Ok(T::load(&mut self.0, select).await?.pop().map(|(_, found)| found))
    }

    pub async fn is_needed_by_a_record(&mut self, transfer: TransferId) -> Result<bool> {
        let select = query(
            "SELECT 1 FROM allocations WHERE transfer_seq = (SELECT seq FROM transfers WHERE id = $1) AND rule <> $2 \
             LIMIT 1",
        );
        select.bind(transfer).bind(Rule::Surplus.name()).exists(&mut self.0).await
    }

    /// Whether a transfer that may be one leg of a refund has yet to be traced, or this claim to be looked up.
    pub async fn may_hide_a_refund(&mut self, claim: Option<Hash>) -> Result<bool> {
        let select = query(
            "SELECT 1 WHERE EXISTS (SELECT 1 FROM needs WHERE kind = $1) \
             OR ($2 <> '' AND NOT EXISTS (SELECT 1 FROM receipts WHERE tx_hash = $2))",
        );
        let claim = claim.map(|hash| hash.to_string()).unwrap_or_default();
        select.bind(super::index::NeedKind::RefundTrace as i64).bind(claim).exists(&mut self.0).await
    }

    pub async fn is_checked(&mut self, block: Hash) -> Result<bool> {
        let select = query("SELECT 1 FROM checked_blocks WHERE hash = $1").bind(block.to_string());
        select.exists(&mut self.0).await
    }
}
