//! What the match API reads. Each is one statement, which sees one moment and costs one round trip.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{Address, Amount, Refund, RefundBook, Timestamp, Transfer};

use super::format::TypedRow;
use super::format::allocations::{allocation_in, columns_for_transfer, join_to_transfer};
use super::format::books::{self, Gathering};
use super::format::transfers::{TransferRow, transfer_in};
use super::sql::{Json, Query, Row, Value, query, unindexed};
use super::{Allocation, Position, Reader};

const POSITION: &str = "(SELECT value FROM settings WHERE name = 'position')";

/// What the books make of some transfers.
#[derive(Default)]
pub struct TransferFacts {
    pub position: Option<Position>,
    pub transfers: Vec<(Transfer, Vec<Allocation>)>,
}

pub struct RefundFacts {
    pub refund: Refund,
    pub book: RefundBook,
    /// The transfers of its first matches.
    pub matched: TransferFacts,
}

/// The columns that `Found::add` reads, of `transfers AS t` and `join_to_transfer`.
fn columns() -> String {
    format!("{POSITION}, {}, {}", TransferRow::columns_of("t"), columns_for_transfer())
}

/// Gathers transfers from a statement that has one row for each of their allocations.
#[derive(Default)]
struct Found {
    position: Option<Position>,
    /// Each allocation has its place in its record.
    transfers: BTreeMap<i64, (Transfer, Vec<(i64, Allocation)>)>,
}

impl Found {
    /// `columns` start at `first`. The row's transfer is filed under `key`, and left out if there is none.
    fn add(&mut self, row: &Row, first: usize, key: Option<i64>) -> Result<()> {
        if self.position.is_none() {
            self.position = row.get::<Option<_>>(first)?.map(|Json(position)| position);
        }
        let (Some(key), Some(_)) = (key, row.integer(first + 1)?) else { return Ok(()) };
        let (transfer, parts) = match self.transfers.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert((transfer_in(row, first + 1)?.1, Vec::new())),
        };
        parts.extend(allocation_in(row, first + 1 + TransferRow::COLUMNS.len(), transfer)?);
        Ok(())
    }

    /// Transfers come by their keys. Of their allocations, orders' come before refunds', and each by id.
    fn finish(self) -> TransferFacts {
        let sorted = |(transfer, mut parts): (Transfer, Vec<(i64, Allocation)>)| {
            parts.sort_by(|(i, a), (j, b)| (&a.refund_id, &a.order_id, i).cmp(&(&b.refund_id, &b.order_id, j)));
            (transfer, parts.into_iter().map(|(_, part)| part).collect())
        };
        TransferFacts { position: self.position, transfers: self.transfers.into_values().map(sorted).collect() }
    }
}

impl Reader {
    pub async fn refund_facts(&mut self, id: &str, most_transfers: usize) -> Result<Option<RefundFacts>> {
        let (mut refunds, mut found) = (Gathering::<Refund>::new(), Found::default());
        let refund = query("SELECT * FROM refunds WHERE id = $1").bind(id);
        let joins = join_to_transfer("a.place < $2");
        let most = i64::try_from(most_transfers)?;
        let keep = |row: Row| {
            let place = refunds.add(&row)?;
            found.add(&row, Gathering::<Refund>::WIDTH, place.filter(|&place| place < most))
        };
        Gathering::<Refund>::select(refund, &format!(", {}", columns()), &joins)
            .bind(most)
            .each(&mut self.0, keep)
            .await?;
        let Some((_, stored)) = refunds.finish().next() else { return Ok(None) };
        let (refund, book) = books::pair(stored)?;
        Ok(Some(RefundFacts { refund, book, matched: found.finish() }))
    }

    /// `rows` selects whole rows of `transfers`. They come in the order of `seq`.
    pub(super) async fn with_allocations(&mut self, rows: Query) -> Result<TransferFacts> {
        // The one row on the left brings the position even if there is no transfer.
        let start = format!("SELECT {} FROM (SELECT 1) AS always LEFT JOIN (", columns());
        let (select, mut found) =
            (rows.between(&start, format_args!(") AS t ON TRUE {}", join_to_transfer("TRUE"))), Found::default());
        select.each(&mut self.0, |row: Row| found.add(&row, 0, row.integer(1)?)).await?;
        Ok(found.finish())
    }

    /// Newest first.
    pub async fn transfers_to(
        &mut self,
        to: Address,
        since: Timestamp,
        until: Timestamp,
        amount: Option<Amount>,
        limit: usize,
    ) -> Result<TransferFacts> {
        let rows = query("SELECT * FROM transfers WHERE to_address = $1 AND time_ms BETWEEN $2 AND $3");
        let mut rows = rows.bind(to).bind(since.whole_second()).bind(until);
        amount.map(|amount| rows.push(format_args!(" AND {} = ", unindexed("amount"))).push_bind(amount));
        rows.push(" ORDER BY time_ms DESC, seq DESC LIMIT ").push_bind(i64::try_from(limit)?);
        let mut facts = self.with_allocations(rows).await?;
        facts.transfers.sort_by_key(|(transfer, _)| transfer.timestamp);
        facts.transfers.reverse();
        Ok(facts)
    }

    /// They need not be on record.
    pub async fn transfer_facts(&mut self, transfers: Vec<Transfer>) -> Result<TransferFacts> {
        if transfers.is_empty() {
            return Ok(TransferFacts::default());
        }
        let ids = Value::byte_strings(transfers.iter().map(|transfer| transfer.id.0));
        let stored = self.with_allocations(query("SELECT * FROM transfers WHERE id").among(ids)).await?;
        let parts = HashMap::from_iter(stored.transfers.into_iter().map(|(transfer, parts)| (transfer.id, parts)));
        let with_parts = |transfer: Transfer| {
            let parts = parts.get(&transfer.id).cloned().unwrap_or_default();
            (transfer, parts)
        };
        Ok(TransferFacts { position: stored.position, transfers: transfers.into_iter().map(with_parts).collect() })
    }
}
