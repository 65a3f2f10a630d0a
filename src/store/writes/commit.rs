//! Turns what has been gathered into statements.

use anyhow::Result;

use super::Writes;
use super::tables::Layout;
use crate::store::Transaction;
use crate::store::sql::{Insert, Value, columns, query};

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
        let mut inserts = Vec::new();
        for (table, changes) in tables {
            let layout = table.layout();
            let (mut cleared, mut rows) = (Vec::new(), Vec::with_capacity(changes.len()));
            for (key, change) in changes {
                cleared.extend(change.clears.then_some([key]));
                rows.extend(change.rows);
            }
            if let Some(keys) = columns(cleared.into_iter()).pop() {
                let column = layout.key.split(',').next().unwrap_or_default();
                query(format!("DELETE FROM {} WHERE {column}", layout.name)).among(keys).execute(&mut *db).await?;
            }
            inserts.push(insert(&layout, rows));
        }
        db.insert(inserts).await?;
        db.commit().await
    }
}

fn insert(&Layout { name, key, rest, is_log }: &Layout, rows: Vec<Vec<Value>>) -> Insert {
    let updates: Vec<String> = rest.split(", ").map(|column| format!("{column} = excluded.{column}")).collect();
    let ending =
        if is_log { String::new() } else { format!("ON CONFLICT ({key}) DO UPDATE SET {}", updates.join(", ")) };
    Insert { into: format!("{name} ({key}, {rest})"), ending, rows }
}
