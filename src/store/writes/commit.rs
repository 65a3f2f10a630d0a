//! Turns what has been gathered into statements.

use anyhow::Result;

use super::tables::Layout;
use super::{Change, Writes};
use crate::store::Transaction;
use crate::store::sql::{Delete, Insert, Value, columns, query};

impl Writes {
    /// Writes and commits what has been gathered, which leaves this empty.
    pub async fn commit(&mut self, mut transaction: Transaction<'_>) -> Result<()> {
        let Self { tables, anchors_above, thin_anchors_below, .. } =
            std::mem::replace(self, Self::after_event(self.last_event));
        let db = &mut *transaction;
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
            let kinds = [(replacing, Some(layout.rest)), (rebooked, Some("status, book")), (new, None)];
            inserts.extend(kinds.into_iter().filter_map(|(rows, updated)| insert(&layout, rows, updated)));
        }
        db.delete(deletes).await?;
        db.insert(inserts).await?;
        db.commit().await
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
