//! What the match API reads. Each is one statement, which sees one moment and costs one round trip.

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{Address, Refund, RefundBook, Timestamp, Transfer, TransferId};

use super::sql::{Json, Parsed, Row, query};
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

/// A column that lists the allocations of the transfer whose id is in `column`, for `allocations_in` to read.
fn allocations_of(column: &str) -> String {
    format!(
        "(SELECT '[' || string_agg('[' || part.place || ',' || part.record || ']', ',') || ']' \
         FROM allocations AS part WHERE part.transfer_id = {column})"
    )
}

/// Orders come before refunds, and each by id.
fn allocations_in(row: &Row, index: usize) -> Result<Vec<Allocation>> {
    let mut parts: Vec<(u64, Allocation)> = row.get::<Option<_>>(index)?.map_or_else(Vec::new, |Json(parts)| parts);
    parts.sort_by(|(i, a), (j, b)| (&a.refund_id, &a.order_id, i).cmp(&(&b.refund_id, &b.order_id, j)));
    Ok(parts.into_iter().map(|(_, part)| part).collect())
}

fn position_in(row: &Row, index: usize) -> Result<Option<Position>> {
    Ok(row.get::<Option<_>>(index)?.map(|Json(position)| position))
}

/// Rows that begin with a transfer and its allocations.
fn transfers_in(rows: &[Row]) -> Result<Vec<(Transfer, Vec<Allocation>)>> {
    rows.iter().map(|row| Ok((row.get::<Json<_>>(0)?.0, allocations_in(row, 1)?))).collect()
}

impl Reader {
    pub async fn refund_facts(&mut self, id: &str, most_transfers: usize) -> Result<Option<RefundFacts>> {
        let select = format!(
            "SELECT record, book, {POSITION}, -1 FROM refunds WHERE id = $1 UNION ALL \
             SELECT (SELECT record FROM transfers WHERE id = own.transfer_id), {}, NULL, place \
             FROM allocations AS own WHERE owner = $2 AND place < $3 ORDER BY 4",
            allocations_of("own.transfer_id")
        );
        let select = query(select).bind(id).bind(format!("refund {id}")).bind(i64::try_from(most_transfers)?);
        let rows: Vec<Row> = select.fetch_all(&mut self.0).await?;
        let Some((first, later)) = rows.split_first() else { return Ok(None) };
        let (Json(refund), Json(book)) = (first.get(0)?, first.get(1)?);
        let matched = TransferFacts { position: position_in(first, 2)?, transfers: transfers_in(later)? };
        Ok(Some(RefundFacts { refund, book, matched }))
    }

    /// Newest first.
    pub async fn transfers_to(
        &mut self,
        to: Address,
        since: Timestamp,
        until: Timestamp,
        limit: usize,
    ) -> Result<TransferFacts> {
        let select = query(format!(
            "SELECT record, {}, {POSITION} FROM transfers WHERE to_address = $1 AND time_ms BETWEEN $2 AND $3 \
             ORDER BY time_ms DESC, seq DESC LIMIT $4",
            allocations_of("transfers.id")
        ));
        let select = select.bind(to.to_string()).bind(since.whole_second().millis()).bind(until.millis());
        let rows: Vec<Row> = select.bind(i64::try_from(limit)?).fetch_all(&mut self.0).await?;
        let Some(first) = rows.first() else { return Ok(TransferFacts::default()) };
        Ok(TransferFacts { position: position_in(first, 2)?, transfers: transfers_in(&rows)? })
    }

    /// They need not be on record.
    pub async fn transfer_facts(&mut self, transfers: Vec<Transfer>) -> Result<TransferFacts> {
        if transfers.is_empty() {
            return Ok(TransferFacts::default());
        }
        let mut select = query(format!("SELECT id, {} FROM transfers WHERE id", allocations_of("transfers.id")));
        select.push_among(Vec::from_iter(transfers.iter().map(|transfer| transfer.id.to_string())));
        select.push(format_args!(" UNION ALL SELECT NULL, {POSITION}"));
        let (mut position, mut allocations) = (None, HashMap::<TransferId, _>::default());
        for row in select.fetch_all::<Row>(&mut self.0).await? {
            match row.get(0)? {
                Some(Parsed(id)) => _ = allocations.insert(id, allocations_in(&row, 1)?),
                None => position = position_in(&row, 1)?,
            }
        }
        let with_parts = |transfer: Transfer| {
            let parts = allocations.get(&transfer.id).cloned().unwrap_or_default();
            (transfer, parts)
        };
        Ok(TransferFacts { position, transfers: transfers.into_iter().map(with_parts).collect() })
    }
}
