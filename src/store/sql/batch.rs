//! Many rows for many tables, in as few round trips as each database allows.

use anyhow::Result;

use super::{Connection, Dialect, Value, query};

/// SQLite's statements come in just these numbers of rows, so that the prepared ones are reused.
const SQLITE_ROWS: [usize; 4] = [256, 32, 4, 1];
/// A statement for PostgreSQL is sent once it has this many rows, which bounds its memory at both ends.
const POSTGRES_ROWS: usize = 5_000;

pub struct Insert {
    /// The table and its columns, such as `events (seq, record)`.
    pub into: String,
    /// What follows the rows, such as `ON CONFLICT DO NOTHING`.
    pub ending: String,
    pub rows: Vec<Vec<Value>>,
}

/// The rows whose column is among the keys.
pub struct Delete {
    pub table: &'static str,
    pub column: &'static str,
    pub keys: Value,
}

impl Connection {
    pub async fn delete(&mut self, deletes: Vec<Delete>) -> Result<()> {
        if self.dialect() == Dialect::Sqlite || deletes.is_empty() {
            for Delete { table, column, keys } in deletes {
                query(format!("DELETE FROM {table} WHERE {column}")).among(keys).execute(&mut *self).await?;
            }
            return Ok(());
        }
        let mut statement = query("WITH ");
        for (part, Delete { table, column, keys }) in deletes.into_iter().enumerate() {
            let comma = if part == 0 { "" } else { ", " };
            statement.push(format_args!("{comma}part{part} AS (DELETE FROM {table} WHERE {column}"));
            statement.push_among(keys).push(")");
        }
        statement.push(" SELECT");
        statement.execute(self).await.map(drop)
    }

    /// In their order, as far as foreign keys can tell. Runs within a transaction.
    pub async fn insert(&mut self, inserts: Vec<Insert>) -> Result<()> {
        match self.dialect() {
            Dialect::Sqlite => self.insert_by_rows(inserts).await,
            Dialect::Postgres => self.insert_by_columns(inserts).await,
        }
    }

    async fn insert_by_rows(&mut self, inserts: Vec<Insert>) -> Result<()> {
        for Insert { into, ending, rows } in inserts {
            let row = format!("({})", vec!["?"; rows.first().map_or(0, Vec::len)].join(","));
            let mut rows = rows.into_iter();
            while let Some(count) = SQLITE_ROWS.into_iter().find(|&count| count <= rows.len()) {
                let insert = query(format!("INSERT INTO {into} VALUES {} {ending}", vec![&*row; count].join(",")));
                rows.by_ref().take(count).flatten().fold(insert, super::Query::bind).execute(&mut *self).await?;
            }
        }
        Ok(())
    }

    /// One statement serves several tables, with an array for each column.
    async fn insert_by_columns(&mut self, inserts: Vec<Insert>) -> Result<()> {
        let mut left: usize = inserts.iter().map(|insert| insert.rows.len()).sum();
        let (mut statement, mut gathered, mut parts) = (query("WITH "), 0, 0);
        for Insert { into, ending, rows } in inserts {
            let mut rows = rows.into_iter();
            while rows.len() > 0 {
                let count = rows.len().min(POSTGRES_ROWS - gathered);
                let comma = if parts == 0 { "" } else { ", " };
                statement.push(format_args!("{comma}part{parts} AS (INSERT INTO {into} SELECT "));
                for (index, column) in columns(rows.by_ref().take(count)).into_iter().enumerate() {
                    statement.push(if index == 0 { "unnest(" } else { ", unnest(" }).push_bind(column).push(")");
                }
                statement.push(format_args!(" {ending})"));
                (left, gathered, parts) = (left - count, gathered + count, parts + 1);
                if left == 0 || gathered == POSTGRES_ROWS {
                    statement.push(" SELECT");
                    std::mem::replace(&mut statement, query("WITH ")).execute(&mut *self).await?;
                    (gathered, parts) = (0, 0);
                }
            }
        }
        Ok(())
    }
}

/// The rows' values, as one list for each column.
pub fn columns(rows: impl Iterator<Item = impl IntoIterator<Item = Value>>) -> Vec<Value> {
    let mut columns = Vec::new();
    for row in rows {
        for (index, value) in row.into_iter().enumerate() {
            match (columns.get_mut(index), value) {
                (Some(Value::Integers(column)), Value::Integer(number)) => column.push(number),
                (Some(Value::Texts(column)), Value::Text(text)) => column.push(text),
                (Some(Value::ByteStrings(column)), Value::Bytes(bytes)) => column.push(bytes),
                (None, Value::Bytes(bytes)) => columns.push(Value::ByteStrings(vec![bytes])),
                (None, Value::Integer(number)) => columns.push(Value::Integers(vec![number])),
                (None, Value::Text(text)) => columns.push(Value::Texts(vec![text])),
                _ => unreachable!("a column's values have one type"),
            }
        }
    }
    columns
}
