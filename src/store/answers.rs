//! What the match API reads. Each is one statement, which sees one moment and costs one round trip.

use anyhow::Result;
use foldhash::HashMap;

use super::queue::class_subjects;
use super::sql::{Json, Parsed, Row, query};
use super::{Allocation, Position, Reader};
use crate::domain::{Classes, Refund, RefundBook, Transfer, TransferId};

const POSITION: &str = "(SELECT value FROM settings WHERE name = 'position')";

pub struct RefundFacts {
    pub refund: Refund,
    pub book: RefundBook,
    pub position: Option<Position>,
    /// Those of its first matches.
    pub transfers: Vec<Transfer>,
}

/// What the books make of some transfers.
pub struct TransferFacts {
    pub position: Option<Position>,
    pub allocations: HashMap<TransferId, Vec<Allocation>>,
    pub classes: Classes,
}

impl Reader {
    pub async fn refund_facts(&mut self, id: &str, most_transfers: usize) -> Result<Option<RefundFacts>> {
        let select = format!(
            "SELECT -1, record, book, {POSITION} FROM refunds WHERE id = $1 UNION ALL \
             SELECT place, (SELECT record FROM transfers WHERE id = transfer_id), NULL, NULL FROM allocations \
             WHERE owner = $2 AND place < $3 ORDER BY 1"
        );
        let select = query(select).bind(id).bind(format!("refund {id}")).bind(i64::try_from(most_transfers)?);
        let rows: Vec<Row> = select.fetch_all(&mut self.0).await?;
        let Some((first, later)) = rows.split_first() else { return Ok(None) };
        let (Json(refund), Json(book), position): (_, _, Option<Json<_>>) =
            (first.get(1)?, first.get(2)?, first.get(3)?);
        let transfers = later.iter().map(|row| row.get(1).map(|Json(transfer)| transfer)).collect::<Result<_>>()?;
        Ok(Some(RefundFacts { refund, book, position: position.map(|Json(position)| position), transfers }))
    }

    pub async fn transfer_facts(&mut self, transfers: &[Transfer]) -> Result<TransferFacts> {
        let mut select = query("SELECT 0, owner, place, transfer_id, record FROM allocations WHERE transfer_id");
        select.push_among(Vec::from_iter(transfers.iter().map(|transfer| transfer.id.to_string())));
        select.push(" UNION ALL SELECT 1, NULL, seq, NULL, record FROM classifications WHERE subject");
        select.push_among(class_subjects(transfers.iter()));
        select.push(format_args!(" UNION ALL SELECT 2, NULL, NULL, NULL, {POSITION} ORDER BY 1, 2, 3"));
        let (mut position, mut allocations, mut classifications) = (None, HashMap::<_, Vec<_>>::default(), Vec::new());
        for row in select.fetch_all::<Row>(&mut self.0).await? {
            match row.get::<i64>(0)? {
                0 => allocations.entry(row.get::<Parsed<_>>(3)?.0).or_default().push(row.get::<Json<_>>(4)?.0),
                1 => classifications.push(row.get::<Json<_>>(4)?.0),
                _ => position = row.get::<Option<Json<_>>>(4)?.map(|Json(position)| position),
            }
        }
        Ok(TransferFacts { position, allocations, classes: Classes::new(classifications) })
    }
}
