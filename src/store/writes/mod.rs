//! Everything that one change writes, gathered so that it commits together.

mod archive;
mod chain;
mod commit;
mod queue;
mod records;
mod tables;

use std::collections::BTreeMap;

use serde::Serialize;
use settlewatch_core::domain::{Address, Timestamp};

use super::Position;
use super::sql::Value;
use tables::Table;

fn text(value: impl ToString) -> Value {
    value.to_string().into()
}

fn optional(value: Option<impl ToString>) -> Value {
    value.map_or(Value::Text(None), text)
}

fn number(value: impl TryInto<i64>) -> Value {
    value.try_into().unwrap_or(i64::MAX).into()
}

fn json(value: &impl Serialize) -> Value {
    serde_json::to_string(value).expect("stored types have string keys").into()
}

fn optional_json(value: Option<&impl Serialize>) -> Value {
    value.map_or(Value::Text(None), json)
}

/// A key's new rows, by the value of its first column. They replace whatever it had if `clears` is set.
#[derive(Default)]
struct Change {
    clears: bool,
    /// The table is known not to have the key, which spares the look for it.
    is_new: bool,
    /// Its row differs from the stored one in `status` and `book` alone, so other indexes can be left as they are.
    is_book_only: bool,
    rows: Vec<Vec<Value>>,
}

/// It is read back as an [`Event`](super::Event).
#[derive(Serialize)]
struct NewEvent<'e, D> {
    id: i64,
    #[serde(rename = "type")]
    kind: &'e str,
    timestamp: Timestamp,
    data: &'e D,
}

#[derive(Default)]
pub struct Writes {
    tables: BTreeMap<Table, BTreeMap<Value, Change>>,
    anchors_above: Option<u64>,
    thin_anchors_below: Option<i64>,
    last_event: i64,
}

impl Writes {
    pub fn after_event(last_event: i64) -> Self {
        Self { last_event, ..Self::default() }
    }

    pub fn last_event(&self) -> i64 {
        self.last_event
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    fn change(&mut self, table: Table, key: Value) -> &mut Change {
        self.tables.entry(table).or_default().entry(key).or_default()
    }

    fn put(&mut self, table: Table, row: Vec<Value>) {
        let change = self.change(table, row[0].clone());
        change.rows = vec![row];
    }

    fn delete(&mut self, table: Table, key: Value) {
        *self.change(table, key) = Change { clears: true, ..Change::default() };
    }

    fn put_or_delete(&mut self, table: Table, key: Value, value: Option<&impl Serialize>) {
        match value {
            Some(value) => self.put(table, vec![key, json(value)]),
            None => self.delete(table, key),
        }
    }

    /// Appends to the event log, and returns the event's number.
    pub fn event(&mut self, kind: &str, subject: impl ToString, data: &impl Serialize) -> i64 {
        self.last_event += 1;
        let event = NewEvent { id: self.last_event, kind, timestamp: crate::clock::now(), data };
        let row = vec![number(event.id), text(subject), json(&event)];
        self.change(Table::Events, number(0)).rows.push(row);
        event.id
    }

    pub fn notify(&mut self, endpoint: &str, event: i64, subject: &str) {
        let row = vec![text(endpoint), number(event), text(subject), number(0), number(0)];
        self.change(Table::Outbox, text(endpoint)).rows.push(row);
    }

    pub fn position(&mut self, position: &Position) {
        self.put(Table::Settings, vec![text("position"), json(position)]);
    }

    pub fn watch_list(&mut self, addresses: &[Address]) {
        self.put(Table::Settings, vec![text("watch"), json(&addresses)]);
    }
}
