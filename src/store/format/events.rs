//! An event's row. The frequent events hold only what differs from rows that never change, and get their whole body
//! back when they are read:
//!
//! | The event | Points at | `data` |
//! |---|---|---|
//! | `transfer.seen` | The transfer's row with the same `seq` | Its `leg` at the time, if it had one |
//! | `order.amended`, `refund.amended` | The record as first posted, by `owner` | The fields that differ from that |
//! | The other events with an `owner` | The same, and the rows of the matched transfers | A [`BookVersion`] |
//! | Any event with a `subject` | Nothing | The whole body |
//!
//! No event depends on another, so a page costs four statements however long the log is. The `usual` values that a
//! body is rebuilt from are therefore part of the format: a change to one would change what old events say.

use anyhow::{Context, Result};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use settlewatch_core::domain::{Amount, Leg, Match, Order, Refund, Rule, Timestamp, Transfer};

use super::TypedRow;
use super::allocations::Identity;
use super::books::{self, Booked};
use super::patch::{self, Patch};
use super::transfers::{self, ById};
use crate::store::sql::{Connection, Query, Row};
use crate::store::{Event, Remarks, SYSTEM, decode};

/// Format 1 did not record who made a change.
pub const UNKNOWN_ACTOR: &str = "";

const DAMAGED: &str = "the database holds a damaged event";

row! {
    EventRow {
        seq: i64,
        time_ms: Timestamp,
        owner: Option<i64>,
        kind: String,
        subject: Option<String>,
        actor: Option<String>,
        data: Option<String>,
        remarks: Option<String>,
    }
}

/// A book as one event shows it: its status, the milliseconds from the record's start to its deadline, and its
/// matches. A paid order's is `["paid",86400000,[[7,"exact",true]]]`.
#[derive(Serialize, Deserialize)]
struct BookVersion(String, Option<i64>, Vec<Part>, #[serde(default, skip_serializing_if = "Rare::is_empty")] Rare);

/// A match: its transfer's `seq`, its rule, whether it is final, and how it differs from a match of all that transfer.
#[derive(Serialize, Deserialize)]
struct Part(i64, Rule, bool, #[serde(default, skip_serializing_if = "Option::is_none")] Option<Patch>);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Rare {
    /// How the record differs from the one first posted.
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<Patch>,
    /// How the book differs from the usual one.
    #[serde(skip_serializing_if = "Option::is_none")]
    book: Option<Patch>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    undeclared_refunds: Vec<Part>,
}

impl Rare {
    fn is_empty(&self) -> bool {
        self.record.is_none() && self.book.is_none() && self.undeclared_refunds.is_empty()
    }
}

fn usual_match(transfer: Option<&Transfer>, rule: Rule, is_final: bool) -> Match {
    let whole = match transfer {
        Some(known) => Identity::of(known).matched((known.timestamp, known.log_index), known.amount, rule),
        None => Identity::UNKNOWN.matched((Timestamp::MIN, None), Amount::ZERO, rule),
    };
    Match { is_final, ..whole }
}

/// What a new event says.
pub enum Body {
    Whole { subject: String, data: String },
    Transfer(Option<Leg>),
    Amendment { owner: i64, changes: Patch },
    Book(Box<BookDraft>),
}

/// It waits for the flush, which finds the rows of its transfers.
pub struct BookDraft {
    owner: i64,
    version: BookVersion,
    matches: [Vec<Match>; 2],
}

impl Body {
    pub fn whole(subject: impl ToString, data: &impl Serialize) -> Self {
        let data = serde_json::to_string(data).expect("stored types have string keys");
        Self::Whole { subject: subject.to_string(), data }
    }

    pub fn amendment<R: Booked>(seq: u64, first: &R, record: &R) -> Self {
        Self::Amendment { owner: books::owner::<R>(seq), changes: patch::between(first, record) }
    }

    /// `first` is the record as first posted, if it has been amended.
    pub fn book<R: Booked>(
        seq: u64,
        first: Option<&R>,
        record: &R,
        book: &R::Book,
        deadline: Option<Timestamp>,
    ) -> Self {
        let (status, matches) = (R::status(book), R::matches(book));
        let rare = Rare {
            record: first.map(|first| patch::between(first, record)),
            book: R::usual_book(status, matches[0]).and_then(|usual| patch::beyond(&usual, &R::without_matches(book))),
            undeclared_refunds: Vec::new(),
        };
        let window_ms = deadline.map(|deadline| deadline.millis() - record.starts_at().millis());
        let version = BookVersion(status.to_owned(), window_ms, Vec::new(), rare);
        Self::Book(Box::new(BookDraft { owner: books::owner::<R>(seq), version, matches: matches.map(<[_]>::to_vec) }))
    }

    pub fn matches(&self) -> impl Iterator<Item = &Match> {
        let lists = if let Self::Book(draft) = self { &draft.matches[..] } else { &[] };
        lists.iter().flatten()
    }
}

pub struct NewEvent {
    pub seq: i64,
    pub timestamp: Timestamp,
    pub kind: String,
    pub actor: Option<String>,
    pub remarks: Option<Box<Remarks>>,
    pub body: Body,
}

impl NewEvent {
    pub fn into_row(self, transfers: &ById) -> Result<EventRow> {
        let part = |part: &Match| {
            let (seq, transfer) = transfers.get(&part.transfer_id).map(|(seq, known)| (*seq, known)).unzip();
            let usual = usual_match(transfer, part.rule, part.is_final);
            Part(seq.unwrap_or(0), part.rule, part.is_final, patch::beyond(&usual, part))
        };
        let (owner, subject, data) = match self.body {
            Body::Whole { subject, data } => (None, Some(subject), Some(data)),
            Body::Transfer(leg) => (None, None, leg.map(|leg| leg.name().to_owned())),
            Body::Amendment { owner, changes } => (Some(owner), None, Some(changes.get().to_owned())),
            Body::Book(draft) => {
                let BookDraft { owner, mut version, matches } = *draft;
                [version.2, version.3.undeclared_refunds] = matches.map(|list| list.iter().map(part).collect());
                (Some(owner), None, Some(serde_json::to_string(&version)?))
            }
        };
        Ok(EventRow {
            seq: self.seq,
            time_ms: self.timestamp,
            owner,
            kind: self.kind,
            subject,
            actor: self.actor,
            data,
            remarks: self.remarks.map(|remarks| serde_json::to_string(&remarks)).transpose()?,
        })
    }
}

/// The rows that a page of events points at.
struct Sources {
    transfers: HashMap<i64, Transfer>,
    orders: HashMap<i64, Order>,
    refunds: HashMap<i64, Refund>,
}

/// The records as first posted, by `owner`.
async fn first_records<R: Booked>(
    db: &mut Connection,
    events: &[(EventRow, Option<BookVersion>)],
) -> Result<HashMap<i64, R>> {
    let seqs =
        Vec::from_iter(events.iter().filter_map(|(row, _)| row.owner?.checked_mul(R::SIGN).filter(|&seq| seq > 0)));
    let found = if seqs.is_empty() { Vec::new() } else { books::records::<R>(db, "seq", seqs.into()).await? };
    let first = found.into_iter().map(|(seq, stored)| (books::owner::<R>(seq), stored.into_first()));
    Ok(first.collect())
}

impl Sources {
    async fn read(db: &mut Connection, events: &[(EventRow, Option<BookVersion>)]) -> Result<Self> {
        let mut seqs = Vec::new();
        for (row, version) in events {
            seqs.extend((row.owner.is_none() && row.subject.is_none()).then_some(row.seq));
            let parts =
                version.iter().flat_map(|BookVersion(_, _, parts, rare)| parts.iter().chain(&rare.undeclared_refunds));
            seqs.extend(parts.map(|Part(seq, ..)| *seq));
        }
        let versions = if seqs.is_empty() { Vec::new() } else { transfers::versions(db, "seq", seqs.into()).await? };
        Ok(Self {
            transfers: versions.into_iter().map(|version| (version.seq, version.transfer)).collect(),
            orders: first_records(db, events).await?,
            refunds: first_records(db, events).await?,
        })
    }

    fn body(&self, row: &mut EventRow, version: Option<BookVersion>) -> Result<Box<RawValue>> {
        let json = |data: Option<String>| RawValue::from_string(data.unwrap_or_default()).context(DAMAGED);
        match (row.owner, row.data.take()) {
            (None, data) if row.subject.is_some() => json(data),
            (None, leg) => {
                let transfer = self.transfers.get(&row.seq).context("the database lacks an event's transfer")?;
                let leg = leg.map(|leg| leg.parse().ok().context(DAMAGED)).transpose()?;
                Ok(to_raw_value(&Transfer { leg, ..transfer.clone() })?)
            }
            (Some(owner @ 0..), data) => self.of_record(self.orders.get(&owner), version, || json(data)),
            (Some(owner), data) => self.of_record(self.refunds.get(&owner), version, || json(data)),
        }
    }

    fn of_record<R: Booked>(
        &self,
        first: Option<&R>,
        version: Option<BookVersion>,
        amendment: impl FnOnce() -> Result<Patch>,
    ) -> Result<Box<RawValue>> {
        let first = first.context("the database lacks an event's record")?.clone();
        let Some(BookVersion(status, window_ms, parts, rare)) = version else {
            return Ok(to_raw_value(&patch::apply(first, Some(&amendment()?))?)?);
        };
        let matches = |parts: Vec<Part>| -> Result<Vec<Match>> {
            let whole = |Part(seq, rule, is_final, changes)| {
                patch::apply(usual_match(self.transfers.get(&seq), rule, is_final), changes.as_deref())
            };
            parts.into_iter().map(whole).collect()
        };
        let matches = [matches(parts)?, matches(rare.undeclared_refunds)?];
        let book = patch::apply(R::usual_book(&status, &matches[0]).context(DAMAGED)?, rare.book.as_deref())?;
        let record = patch::apply(first, rare.record.as_deref())?;
        let deadline = window_ms.and_then(|ms| Timestamp::from_millis(record.starts_at().millis().checked_add(ms)?));
        Ok(record.view(R::with_matches(book, matches), deadline)?)
    }
}

/// `rows` selects whole rows of `events`. They come in its order.
pub async fn load(db: &mut Connection, rows: Query) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    let keep = |row: Row| {
        let row = EventRow::read(&row, 0)?;
        let has_book = row.owner.is_some() && !row.kind.ends_with(".amended");
        let version = row.data.as_deref().filter(|_| has_book).map(decode).transpose()?;
        events.push((row, version));
        Ok(())
    };
    rows.each(&mut *db, keep).await?;
    let sources = Sources::read(db, &events).await?;
    let whole = |(mut row, version)| {
        let data = sources.body(&mut row, version)?;
        let Remarks { who, why, cause, changes } = row.remarks.as_deref().map(decode).transpose()?.unwrap_or_default();
        let actor = Some(row.actor.unwrap_or_else(|| SYSTEM.to_owned())).filter(|actor| actor != UNKNOWN_ACTOR);
        Ok(Event { id: row.seq, kind: row.kind, timestamp: row.time_ms, actor, who, why, cause, changes, data })
    };
    events.into_iter().map(whole).collect()
}
