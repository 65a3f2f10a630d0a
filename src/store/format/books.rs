//! What orders and refunds have in common: a record, a book, and the matches in `allocations`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use settlewatch_core::domain::{Match, Timestamp};

use super::TypedRow;
use super::allocations::{AllocationRow, Identity};
use super::patch::{self, Patch};
use crate::store::Stored;
use crate::store::sql::{Connection, Query, Row, Value, query};

/// An order or a refund.
pub trait Booked: Serialize + DeserializeOwned + Clone + PartialEq + Send {
    type Book: Clone + Serialize + DeserializeOwned + PartialEq + Send;
    type Row: TypedRow;

    const TABLE: &str;
    /// Its `seq` times this is its `owner` in `allocations` and `events`.
    const SIGN: i64;

    /// Its book has no matches yet.
    fn from_row(row: Self::Row) -> Result<Stored<Self, Self::Book>>;

    fn status(book: &Self::Book) -> &'static str;

    /// Its matches, and an order's undeclared refunds.
    fn matches(book: &Self::Book) -> [&[Match]; 2];

    fn without_matches(book: &Self::Book) -> Self::Book;

    fn with_matches(book: Self::Book, matches: [Vec<Match>; 2]) -> Self::Book;

    /// What a book with this status and these matches usually says. The matches themselves are left out.
    fn usual_book(status: &str, matches: &[Match]) -> Option<Self::Book>;

    /// The time that its deadline is counted from.
    fn starts_at(&self) -> Timestamp;

    /// As the API shows it, with the deadline that the settings give it.
    fn view(self, book: Self::Book, deadline: Option<Timestamp>) -> serde_json::Result<Box<RawValue>>;
}

pub fn owner<R: Booked>(seq: u64) -> i64 {
    R::SIGN * i64::try_from(seq).unwrap_or(i64::MAX)
}

/// What the `first_record` column holds.
pub fn first_record<R: Booked>(stored: &Stored<R, R::Book>) -> Option<Patch> {
    stored.first_record.as_deref().map(|first| patch::between(&stored.record, first))
}

pub fn stored<R: Booked>(record: R, first_record: Option<&RawValue>, book: R::Book) -> Result<Stored<R, R::Book>> {
    let first_record = first_record.map(|first| patch::apply(record.clone(), Some(first))).transpose()?;
    Ok(Stored { record, first_record: first_record.map(Box::new), book: Some(book) })
}

/// Gathers records from a statement that has one row for each of their matches.
pub struct Gathering<R: Booked>(BTreeMap<i64, (Stored<R, R::Book>, Matches)>);

/// By place, each with whether it is an undeclared refund.
type Matches = BTreeMap<i64, (bool, Match)>;

impl<R: Booked> Gathering<R> {
    /// How many columns `select` has before any further ones.
    pub const WIDTH: usize = R::Row::COLUMNS.len() + AllocationRow::COLUMNS.len() + Identity::COLUMNS.len();

    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// `rows` selects whole rows of the records' table. Further columns and joins may name the match as `a`, and its
    /// transfer as `t`.
    pub fn select(rows: Query, further_columns: &str, further_joins: &str) -> Query {
        let identity = Vec::from_iter(Identity::COLUMNS.iter().map(|name| format!("COALESCE(t.{name}, past.{name})")));
        let (record, part) = (R::Row::columns_of("r"), AllocationRow::columns_of("a"));
        let sign = if R::SIGN < 0 { "-" } else { "" };
        rows.between(
            &format!("SELECT {record}, {part}, {}{further_columns} FROM (", identity.join(", ")),
            format_args!(
                ") AS r LEFT JOIN allocations AS a ON a.owner = {sign}r.seq \
                 LEFT JOIN transfers AS t ON t.seq = a.transfer_seq \
                 LEFT JOIN past_transfers AS past ON past.seq = a.transfer_seq {further_joins}"
            ),
        )
    }

    /// Returns the place of the row's match, if it has one.
    pub fn add(&mut self, row: &Row) -> Result<Option<i64>> {
        let (_, matches) = match self.0.entry(row.get(0)?) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert((R::from_row(R::Row::read(row, 0)?)?, Matches::new())),
        };
        let (at_match, at_identity) = (R::Row::COLUMNS.len(), Self::WIDTH - Identity::COLUMNS.len());
        if row.integer(at_match)?.is_none() {
            return Ok(None);
        }
        let part = AllocationRow::read(row, at_match)?;
        let identity =
            if row.bytes(at_identity)?.is_some() { Identity::read(row, at_identity)? } else { Identity::UNKNOWN };
        matches.insert(part.place, (part.is_undeclared_refund, part.to_match(identity)?));
        Ok(Some(part.place))
    }

    /// In the order of `seq`.
    pub fn finish(self) -> impl Iterator<Item = (u64, Stored<R, R::Book>)> {
        self.0.into_iter().map(|(seq, (stored, matches))| {
            let mut lists = [Vec::new(), Vec::new()];
            matches.into_values().for_each(|(is_undeclared, part)| lists[usize::from(is_undeclared)].push(part));
            (seq.unsigned_abs(), Stored { book: stored.book.map(|book| R::with_matches(book, lists)), ..stored })
        })
    }
}

/// `rows` selects whole rows of the records' table. One statement reads them with their books, in the order of `seq`.
pub async fn load<R: Booked>(db: &mut Connection, rows: Query) -> Result<Vec<(u64, Stored<R, R::Book>)>> {
    let mut gathering = Gathering::<R>::new();
    Gathering::<R>::select(rows, "", "").each(db, |row: Row| gathering.add(&row).map(drop)).await?;
    Ok(gathering.finish().collect())
}

/// The records in which a column has one of these values, without their books.
pub async fn records<R: Booked>(db: &mut Connection, column: &str, values: Value) -> Result<Vec<(u64, Stored<R, ()>)>> {
    let mut found = Vec::new();
    let keep = |row: Row| {
        let Stored { record, first_record, .. } = R::from_row(R::Row::read(&row, 0)?)?;
        found.push((row.get::<i64>(0)?.unsigned_abs(), Stored { record, first_record, book: None }));
        Ok(())
    };
    query(format!("SELECT * FROM {} WHERE {column}", R::TABLE)).among(values).each(db, keep).await?;
    Ok(found)
}

/// A stored record as lists give it.
pub fn pair<R: Booked>(Stored { record, book, .. }: Stored<R, R::Book>) -> Result<(R, R::Book)> {
    Ok((record, book.context("the database holds a record that lacks its book")?))
}
