//! Turns what has been gathered into statements.

use anyhow::Result;

use super::Writes;
use super::tables::Layout;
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
            let (mut cleared, mut new, mut replacing) = (Vec::new(), Vec::new(), Vec::new());
            for (key, change) in changes {
                cleared.extend(change.clears.then_some([key]));
                if layout.is_log || change.is_new { &mut new } else { &mut replacing }.extend(change.rows);
            }
            let column = layout.key.split(',').next().unwrap_or_default();
            deletes.extend(columns(cleared.into_iter()).pop().map(|keys| Delete { table: layout.name, column, keys }));
            inserts.extend(insert(&layout, replacing, true).into_iter().chain(insert(&layout, new, false)));
        }
        db.delete(deletes).await?;
        db.insert(inserts).await?;
        db.commit().await
    }
}

fn insert(&Layout { name, key, rest, .. }: &Layout, mut rows: Vec<Vec<Value>>, replaces: bool) -> Option<Insert> {
    if rows.is_empty() {
        return None;
    }
    // Rows that arrive in the order of `seq` fill its pages to the brim.
    if rest.starts_with("seq,") {
        rows.sort_unstable_by(|a, b| a[1].cmp(&b[1]));
    }
    let mut ending = String::new();
    if replaces {
        let updates: Vec<String> = rest.split(", ").map(|column| format!("{column} = excluded.{column}")).collect();
        ending = format!("ON CONFLICT ({key}) DO UPDATE SET {}", updates.join(", "));
    }
    Some(Insert { into: format!("{name} ({key}, {rest})"), ending, rows })
}
