//! Turns what has been gathered into statements.

use anyhow::Result;

use super::tables::{Layout, Table};
use super::{Change, Rematch, Writes};
use crate::store::format::TypedRow;
use crate::store::format::allocations::AllocationRow;
use crate::store::format::orders::OrderRow;
use crate::store::sql::{Connection, Delete, Insert, Value, columns, query};

impl Writes {
    /// Writes what has been gathered inside the open transaction, which leaves this empty. It may be called again
    /// before the commit. After a failure or a rollback, this value must be dropped: its event numbers are ahead.
    pub async fn flush(&mut self, db: &mut Connection) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let next =
            Self { actor: self.actor.take(), remarks: self.remarks.take(), ..Self::after_event(self.last_event) };
        let mut gathered = std::mem::replace(self, next);
        gathered.link_to_transfers(db).await?;
        let Self { tables, anchors_above, thin_anchors_below, placed, .. } = gathered;
        self.placed = placed;
        if let Some(block) = anchors_above {
            query("DELETE FROM anchors WHERE number > $1").bind(i64::try_from(block)?).execute(&mut *db).await?;
        }
        if let Some(block) = thin_anchors_below {
            query("DELETE FROM anchors WHERE number < $1 AND is_milestone = 0").bind(block).execute(&mut *db).await?;
        }
        let (mut deletes, mut inserts) = (Vec::new(), Vec::new());
        for (table, changes) in tables {
            let layout = table.layout();
            let (mut cleared, mut new, mut rebooked, mut replacing) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
            for (key, change) in changes {
                cleared.extend(change.clears.then_some([key]));
                match change {
                    Change { is_new, rows, .. } if is_new || layout.is_log => new.extend(rows),
                    Change { is_book_only: true, rows, .. } => rebooked.extend(rows),
                    Change { rows, .. } => replacing.extend(rows),
                }
            }
            let column = layout.key.split(',').next().unwrap_or_default();
            deletes.extend(columns(cleared.into_iter()).pop().map(|keys| Delete { table: layout.name, column, keys }));
            let kinds = [(replacing, Some(layout.rest)), (rebooked, Some(OrderRow::BOOK_COLUMNS)), (new, None)];
            inserts.extend(kinds.into_iter().filter_map(|(rows, updated)| insert(&layout, rows, updated)));
        }
        db.delete(deletes).await?;
        db.insert(inserts).await
    }

    /// Makes the rows of matches and events, which name transfers by `seq`.
    async fn link_to_transfers(&mut self, db: &mut Connection) -> Result<()> {
        let (rematches, events) = (std::mem::take(&mut self.rematches), std::mem::take(&mut self.events));
        let in_books = rematches.values().flat_map(|rematch| rematch.matches.iter().flatten());
        let in_events = events.iter().flat_map(|event| event.body.matches());
        let matched = in_books.chain(in_events).map(|part| part.transfer_id).collect();
        let transfers = self.place_transfers(db, matched).await?;

        for (owner, Rematch { had_matches, matches: [own, undeclared] }) in rematches {
            let parts = own.iter().map(|part| (false, part)).chain(undeclared.iter().map(|part| (true, part)));
            let rows = (0..).zip(parts).map(|(place, (is_undeclared, part))| {
                AllocationRow::new(owner, place, is_undeclared, part, &transfers).values()
            });
            *self.change(Table::Allocations, owner.into()) =
                Change { clears: had_matches, rows: rows.collect(), ..Change::default() };
        }
        let rows = events.into_iter().map(|event| Ok(event.into_row(&transfers)?.values()));
        self.change(Table::Events, Value::Integer(None)).rows = rows.collect::<Result<_>>()?;
        self.placed = transfers;
        Ok(())
    }
}

/// `updated` names the columns that change in a row which is there already.
fn insert(
    &Layout { name, key, rest, .. }: &Layout,
    mut rows: Vec<Vec<Value>>,
    updated: Option<&str>,
) -> Option<Insert> {
    if rows.is_empty() {
        return None;
    }
    // Rows that arrive in the order of `seq` fill its pages to the brim.
    if rest.starts_with("seq,") {
        rows.sort_unstable_by(|a, b| a[1].cmp(&b[1]));
    }
    let mut ending = String::new();
    if let Some(updated) = updated {
        let updates: Vec<String> = updated.split(", ").map(|column| format!("{column} = excluded.{column}")).collect();
        ending = format!("ON CONFLICT ({key}) DO UPDATE SET {}", updates.join(", "));
    }
    Some(Insert { into: format!("{name} ({key}, {rest})"), ending, rows })
}
