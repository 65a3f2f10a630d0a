//! Everything that one change writes, gathered so that it commits together.

mod books;
mod chain;
mod commit;
mod queue;
mod records;
mod tables;
mod transfers;

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;
use settlewatch_core::domain::{Address, TransferId};
use settlewatch_core::matching::AddressRoles;

use super::format::events::{Body, NewEvent};
use super::format::transfers::ById;
use super::sql::Value;
use super::{Changes, Remarks};
use books::Rematch;
use tables::Table;
use transfers::TransferChange;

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
    /// Its row differs from the stored one in its book alone, so other indexes can be left as they are.
    is_book_only: bool,
    rows: Vec<Vec<Value>>,
}

#[derive(Default)]
pub struct Writes {
    tables: BTreeMap<Table, BTreeMap<Value, Change>>,
    transfers: HashMap<TransferId, TransferChange>,
    /// The newest row of each transfer that an earlier flush has met, which need not be read again.
    placed: ById,
    /// By `owner`.
    rematches: BTreeMap<i64, Rematch>,
    events: Vec<NewEvent>,
    actor: Option<String>,
    /// Set while a request that has a reason or a preview runs.
    remarks: Option<Remarks>,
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
        self.tables.is_empty() && self.anchors_above.is_none() && self.transfers.is_empty() && self.events.is_empty()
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

    /// Says who causes the events that follow: the name of an API key, or `None` for the system.
    pub fn set_actor(&mut self, actor: Option<String>) {
        self.actor = actor;
    }

    /// The events that follow bear these remarks, and have the first of them as their cause.
    pub fn set_remarks(&mut self, remarks: Option<Remarks>) {
        self.remarks = remarks;
    }

    /// Appends an event with its whole body to the log, and returns the event's number.
    pub fn event(&mut self, kind: &str, subject: impl ToString, data: &impl Serialize) -> i64 {
        self.append(kind, Body::whole(subject, data), None)
    }

    fn append(&mut self, kind: &str, body: Body, changes: Option<Changes>) -> i64 {
        let (seq, actor, mut remarks) = (self.last_event + 1, self.actor.clone(), Remarks::default());
        // A new book always follows an event that has the remarks, and new books are many.
        if let Some(request) = self.remarks.as_mut().filter(|_| !matches!(body, Body::Book(_))) {
            let cause =
                Some(request.cause.get_or_insert_with(|| kind.to_owned()).clone()).filter(|cause| cause != kind);
            remarks = Remarks { cause, ..request.clone() };
        }
        let is_said = remarks.who.is_some() || remarks.why.is_some() || remarks.cause.is_some() || changes.is_some();
        let remarks = is_said.then(|| Box::new(Remarks { changes, ..remarks }));
        self.numbered_event(NewEvent {
            seq,
            timestamp: crate::clock::now(),
            kind: kind.to_owned(),
            actor,
            remarks,
            body,
        });
        seq
    }

    pub(super) fn numbered_event(&mut self, event: NewEvent) {
        self.last_event = event.seq;
        self.events.push(event);
    }

    pub fn notify(&mut self, endpoint: &str, event: i64, subject: &str) {
        let row = vec![text(endpoint), number(event), text(subject), number(0), number(0)];
        self.change(Table::Outbox, text(endpoint)).rows.push(row);
    }

    pub fn setting(&mut self, name: &str, value: &impl Serialize) {
        self.put(Table::Settings, vec![text(name), json(value)]);
    }

    pub fn address_roles(&mut self, address: Address, roles: &AddressRoles) {
        self.put(Table::AddressRoles, vec![text(address), json(roles)]);
    }

    pub fn activity(&mut self, slot: impl ToString, record: &impl Serialize) {
        self.put(Table::Activity, vec![text(slot), json(record)]);
    }
}
