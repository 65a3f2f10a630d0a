//! Converts the rows of format 1, which were JSON, to those of format 2.
//!
//! It runs inside the migration's transaction, so a database is always wholly in one format, however the process ends.

use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{Order, Refund, Timestamp, Transfer};

use super::format::books::{self, Booked};
use super::format::events::{self, Body, NewEvent};
use super::sql::{Connection, Dialect, FromRow, Json, query};
use super::{Event, Stored, Writes, decode};

const PAGE_ROWS: i64 = 2_000;
const REPORT_EVERY: Duration = Duration::from_secs(2);

/// A pass over one of the old tables, which tells the log how far it has come.
struct Pass {
    table: &'static str,
    total: i64,
    done: usize,
    after_seq: i64,
    reported_at: Option<Instant>,
}

impl Pass {
    async fn over(db: &mut Connection, table: &'static str) -> Result<Self> {
        let total = query(format!("SELECT COUNT(*) FROM format_1_{table}")).fetch_one(db).await?;
        Ok(Self { table, total, done: 0, after_seq: i64::MIN, reported_at: None })
    }

    /// The columns start with `seq`, which `seq_of` finds again. The table's alias is `old`.
    async fn next<T: FromRow>(
        &mut self,
        db: &mut Connection,
        columns: &str,
        seq_of: fn(&T) -> i64,
    ) -> Result<Option<Vec<T>>> {
        let Self { table, total, done, .. } = *self;
        let select = format!("SELECT {columns} FROM format_1_{table} AS old WHERE seq > $1 ORDER BY seq LIMIT $2");
        let page = query(select).bind(self.after_seq).bind(PAGE_ROWS).fetch_all(db).await?;
        let Some(last) = page.last() else { return Ok(None) };
        if self.reported_at.is_none_or(|last| last.elapsed() >= REPORT_EVERY) {
            tracing::warn!("upgrading the database: {done} of {total} {table}");
            self.reported_at = Some(Instant::now());
        }
        (self.after_seq, self.done) = (seq_of(last), done + page.len());
        Ok(Some(page))
    }
}

/// The migration has set the old tables aside, and made the new ones.
pub async fn from_format_1(db: &mut Connection) -> Result<()> {
    let mut transfers = Pass::over(db, "transfers").await?;
    while let Some(page) = transfers.next(db, "seq, record", |(seq, _): &(i64, Json<_>)| *seq).await? {
        let mut writes = Writes::default();
        page.iter().for_each(|(seq, Json(transfer))| writes.transfer_row(seq.unsigned_abs(), transfer));
        writes.flush(db).await?;
    }
    convert_records::<Order>(db, Writes::order).await?;
    convert_records::<Refund>(db, Writes::refund).await?;

    let mut events = Pass::over(db, "events").await?;
    let columns = "seq, subject, record, (SELECT 1 FROM transfers WHERE seq = old.seq)";
    while let Some(page) = events.next(db, columns, |(seq, ..): &OldEvent| *seq).await? {
        convert_events(db, page).await?;
    }
    db.script(
        "INSERT INTO outbox SELECT * FROM format_1_outbox;
         DROP TABLE format_1_outbox; DROP TABLE format_1_events; DROP TABLE format_1_transfers;
         DROP TABLE format_1_refunds; DROP TABLE format_1_orders",
    )
    .await?;
    if db.dialect() == Dialect::Postgres && events.total > 0 {
        db.script("ANALYZE orders, refunds, transfers, allocations, events").await?;
    }
    Ok(())
}

type OldRecord<R, B> = (i64, Json<R>, Option<Json<Box<R>>>, Json<B>);
type WriteRecord<R, B> = fn(&mut Writes, u64, &Stored<R, B>, &B);

async fn convert_records<R: Booked>(db: &mut Connection, write: WriteRecord<R, R::Book>) -> Result<()> {
    let (mut pass, columns) = (Pass::over(db, R::TABLE).await?, "seq, record, first_record, book");
    while let Some(page) = pass.next(db, columns, |(seq, ..): &OldRecord<R, R::Book>| *seq).await? {
        let mut writes = Writes::default();
        for (seq, Json(record), first, Json(book)) in page {
            let stored = Stored { record, first_record: first.map(|Json(first)| first), book: None };
            write(&mut writes, seq.unsigned_abs(), &stored, &book);
        }
        writes.flush(db).await?;
    }
    Ok(())
}

/// `seq`, `subject`, the event, and a 1 if a transfer on record has that `seq`.
type OldEvent = (i64, String, Json<Event>, Option<i64>);

/// Each with its `seq`, by id.
type FirstRecords<R> = HashMap<String, (u64, R)>;

async fn first_records<R: Booked>(
    db: &mut Connection,
    page: &[OldEvent],
    noun: &str,
    id: fn(&R) -> &String,
) -> Result<FirstRecords<R>> {
    let named = page.iter().filter(|(_, _, Json(event), _)| event.kind.starts_with(noun));
    let found = books::records::<R>(db, "id", Vec::from_iter(named.map(|(_, id, ..)| id.clone())).into()).await?;
    Ok(found.into_iter().map(|(seq, stored)| (id(&stored.record).clone(), (seq, stored.into_first()))).collect())
}

/// `take_deadline` swaps the deadline that the settings gave a record for that of the first, and returns it.
fn record_body<R: Booked>(
    event: &Event,
    known: Option<&(u64, R)>,
    take_deadline: fn(&mut R, &R) -> Option<Timestamp>,
) -> Option<Body> {
    let ((seq, first), json) = (known?, event.data.get());
    let mut record: R = decode(json).ok()?;
    if event.kind.ends_with(".amended") {
        return Some(Body::amendment(*seq, first, &record));
    }
    let deadline = take_deadline(&mut record, first);
    Some(Body::book(*seq, Some(first).filter(|&first| *first != record), &record, &decode(json).ok()?, deadline))
}

/// Each event is written in its short form and read back. One that does not come back the same keeps its whole body.
async fn convert_events(db: &mut Connection, page: Vec<OldEvent>) -> Result<()> {
    let orders = first_records::<Order>(db, &page, "order", |order| &order.id).await?;
    let refunds = first_records::<Refund>(db, &page, "refund", |refund| &refund.id).await?;
    let mut writes = Writes::default();
    for (seq, subject, Json(event), has_row) in &page {
        let short = match &*event.kind {
            "order.recorded" | "order.changed" | "order.amended" => {
                record_body(event, orders.get(subject), |order, first| {
                    std::mem::replace(&mut order.expires_at, first.expires_at)
                })
            }
            "refund.recorded" | "refund.changed" | "refund.amended" => {
                record_body(event, refunds.get(subject), |refund, first| {
                    std::mem::replace(&mut refund.due_at, first.due_at)
                })
            }
            "transfer.seen" if has_row.is_some() => {
                decode(event.data.get()).ok().map(|transfer: Transfer| Body::Transfer(transfer.leg))
            }
            _ => None,
        };
        let body = short.unwrap_or_else(|| Body::Whole { subject: subject.clone(), data: event.data.get().to_owned() });
        writes.numbered_event(NewEvent {
            seq: *seq,
            timestamp: event.timestamp,
            kind: event.kind.clone(),
            actor: Some(events::UNKNOWN_ACTOR.to_owned()),
            remarks: None,
            body,
        });
    }
    writes.flush(db).await?;

    let (Some((first, ..)), Some((last, ..))) = (page.first(), page.last()) else { return Ok(()) };
    let written = query("SELECT * FROM events WHERE seq BETWEEN $1 AND $2 ORDER BY seq").bind(*first).bind(*last);
    for (new, (seq, subject, Json(old), _)) in events::load(db, written).await?.iter().zip(&page) {
        if new.data.get() != old.data.get() {
            let keep = query("UPDATE events SET owner = NULL, subject = $1, data = $2 WHERE seq = $3");
            keep.bind(subject).bind(old.data.get()).bind(*seq).execute(&mut *db).await?;
        }
    }
    Ok(())
}
