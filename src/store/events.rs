//! Reads the event log by its filters.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::to_raw_value;
use settlewatch_core::domain::Timestamp;

use super::format::{events, patch, spelled};
use super::sql::{Query, query};
use super::{Event, Page, Reader, SYSTEM, decode};

/// Only `subject` has an index, since each more would slow every payment. The others walk the log.
#[derive(Clone, Default)]
pub struct EventFilter {
    /// The id of a record, a transfer, an alert or anything else that has events.
    pub subject: Option<String>,
    /// A type, such as `order.amended`, or its first word.
    pub kind: Option<String>,
    pub actor: Option<String>,
    pub since: Option<Timestamp>,
    pub before: Option<Timestamp>,
    pub is_newest_first: bool,
}

impl EventFilter {
    pub fn about(subject: impl ToString) -> Self {
        Self { subject: Some(subject.to_string()), ..Self::default() }
    }

    /// The events that come after the one numbered `cursor`, in this filter's order.
    pub(super) fn select(&self, cursor: Option<i64>, limit: i64) -> Query {
        let mut select = query("SELECT * FROM events WHERE TRUE");
        if let Some(subject) = &self.subject {
            select.push(" AND seq IN (SELECT seq FROM events WHERE subject = ").push_bind(subject);
            for (table, owner) in [("orders", "seq"), ("refunds", "-seq")] {
                select.push(format_args!(
                    " UNION ALL SELECT seq FROM events WHERE owner = (SELECT {owner} FROM {table} WHERE id = "
                ));
                select.push_bind(subject).push(")");
            }
            for table in ["transfers", "past_transfers"] {
                select.push(format_args!(" UNION ALL SELECT seq FROM {table} WHERE id = "));
                select.push_bind(spelled("transfers", "id", subject));
            }
            select.push(")");
        }
        match &self.kind {
            Some(kind) if kind.contains('.') => _ = select.push(" AND kind = ").push_bind(kind),
            // The slash is the character after the dot.
            Some(noun) => {
                _ = select
                    .push(" AND kind > ")
                    .push_bind(format!("{noun}."))
                    .push(" AND kind < ")
                    .push_bind(format!("{noun}/"))
            }
            None => {}
        }
        if let Some(actor) = &self.actor {
            select.push(format_args!(" AND COALESCE(actor, '{SYSTEM}') = ")).push_bind(actor);
        }
        for (comparison, time) in [(">=", self.since), ("<", self.before)] {
            time.inspect(|&time| _ = select.push(format_args!(" AND time_ms {comparison} ")).push_bind(time));
        }
        // The sum keeps PostgreSQL from walking the whole log in the order of its key.
        let seq = if self.subject.is_some() { "seq + 0" } else { "seq" };
        let (comparison, direction) = if self.is_newest_first { ("<", "DESC") } else { (">", "ASC") };
        cursor.inspect(|&cursor| _ = select.push(format_args!(" AND {seq} {comparison} ")).push_bind(cursor));
        select.push(format_args!(" ORDER BY {seq} {direction} LIMIT ")).push_bind(limit);
        select
    }
}

impl Reader {
    pub async fn events(&mut self, filter: &EventFilter, cursor: Option<i64>, limit: usize) -> Result<Page<Event>> {
        let mut rows = events::load(&mut self.0, filter.select(cursor, i64::try_from(limit)? + 1)).await?;
        let has_more = rows.len() > limit;
        rows.truncate(limit);
        Ok(Page { next: rows.last().map(|event| event.id).filter(|_| has_more), rows })
    }
}

impl Event {
    /// The record that it replaced, if any, and the one that it carries.
    pub fn versions<R: Clone + Serialize + DeserializeOwned>(&self) -> Result<(Option<R>, R)> {
        let now: R = decode(self.data.get())?;
        let Some(changes) = &self.changes else { return Ok((None, now)) };
        let old = to_raw_value(&BTreeMap::from_iter(changes.iter().map(|(name, change)| (name, &change.old))))?;
        Ok((Some(patch::apply(now.clone(), Some(&old))?), now))
    }
}
