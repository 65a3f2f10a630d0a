//! A statement with its values.

use std::fmt::{Display, Write};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use super::row::FromRow;
use super::{Connection, Dialect, Json, Pool, Pooled, Row, Value};

/// Where `among` stands in a statement, until the dialect is known.
const AMONG: &str = " AMONG (";

#[must_use]
pub struct Query {
    sql: String,
    values: Vec<Value>,
}

/// The text is always our own. Whatever comes from outside is bound.
pub fn query(sql: impl Into<String>) -> Query {
    Query { sql: sql.into(), values: Vec::new() }
}

/// A column in a form that no index serves, for a condition that must not decide how the table is walked.
pub fn unindexed(column: &str) -> String {
    format!("COALESCE({column}, NULL)")
}

/// What a statement runs on: any connection of a pool, or one in particular.
pub enum Target<'c> {
    Any(&'c Pool),
    This(&'c mut Connection),
}

impl<'c> From<&'c Pool> for Target<'c> {
    fn from(pool: &'c Pool) -> Self {
        Self::Any(pool)
    }
}

impl<'c> From<&'c mut Connection> for Target<'c> {
    fn from(connection: &'c mut Connection) -> Self {
        Self::This(connection)
    }
}

impl<'c> From<&'c mut Pooled> for Target<'c> {
    fn from(connection: &'c mut Pooled) -> Self {
        Self::This(connection)
    }
}

impl Query {
    /// Gives the next of `$1`, `$2` and so on its value.
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    pub fn push(&mut self, sql: impl Display) -> &mut Self {
        _ = write!(self.sql, "{sql}");
        self
    }

    pub fn push_bind(&mut self, value: impl Into<Value>) -> &mut Self {
        self.values.push(value.into());
        let number = self.values.len();
        self.push(format_args!("${number}"))
    }

    /// Follows a column's name, and keeps the rows in which it has one of a list of values.
    /// The statement is the same for a list of any length, so it is prepared once.
    pub fn among(mut self, list: impl Into<Value>) -> Self {
        self.push_among(list);
        self
    }

    pub fn push_among(&mut self, list: impl Into<Value>) -> &mut Self {
        self.push(AMONG).push_bind(list).push(")")
    }

    /// As `push_among`, with the list that was bound last.
    pub fn push_among_same(&mut self) -> &mut Self {
        let number = self.values.len();
        self.push(format_args!("{AMONG}${number})"))
    }

    /// Makes it a part of a larger statement.
    pub fn between(mut self, start: &str, end: impl Display) -> Self {
        self.sql.insert_str(0, start);
        self.push(end);
        self
    }

    pub(super) fn into_parts(self, dialect: Dialect) -> (String, Vec<Value>) {
        let Some((start, rest)) = self.sql.split_once(AMONG) else { return (self.sql, self.values) };
        let (list, end) = rest.split_once(')').unwrap_or((rest, ""));
        let bound =
            list.trim_start_matches('$').parse().ok().and_then(|number: usize| self.values.get(number.checked_sub(1)?));
        let sql = match dialect {
            Dialect::Sqlite if matches!(bound, Some(Value::ByteStrings(_))) => {
                format!("{start} IN (SELECT unhex(value) FROM json_each({list})){end}")
            }
            Dialect::Sqlite => format!("{start} IN (SELECT value FROM json_each({list})){end}"),
            Dialect::Postgres => format!("{start} = ANY({list}){end}"),
        };
        Self { sql, values: self.values }.into_parts(dialect)
    }

    /// Returns how many rows it changed.
    pub async fn execute<'c>(self, target: impl Into<Target<'c>>) -> Result<u64> {
        match target.into() {
            Target::Any(pool) => pool.get().await?.execute(self).await,
            Target::This(connection) => connection.execute(self).await,
        }
    }

    /// Hands over each row as it arrives, so that none need be kept.
    pub async fn each<'c, T: FromRow>(
        self,
        target: impl Into<Target<'c>>,
        mut visit: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let visit = |row| visit(T::from_row(row)?);
        match target.into() {
            Target::Any(pool) => pool.get().await?.each(self, visit).await,
            Target::This(connection) => connection.each(self, visit).await,
        }
    }

    pub async fn fetch_all<'c, T: FromRow>(self, target: impl Into<Target<'c>>) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        let keep = |row| {
            rows.push(row);
            Ok(())
        };
        self.each(target, keep).await?;
        Ok(rows)
    }

    /// Each row's first column, which holds JSON.
    pub async fn records<'c, T: DeserializeOwned>(self, target: impl Into<Target<'c>>) -> Result<Vec<T>> {
        Ok(self.fetch_all(target).await?.into_iter().map(|Json(record)| record).collect())
    }

    /// For a statement that gives one row at most.
    pub async fn fetch_optional<'c, T: FromRow>(self, target: impl Into<Target<'c>>) -> Result<Option<T>> {
        Ok(self.fetch_all(target).await?.pop())
    }

    pub async fn fetch_one<'c, T: FromRow>(self, target: impl Into<Target<'c>>) -> Result<T> {
        self.fetch_optional(target).await?.context("the database lacks a row")
    }

    /// The steps that the database would take.
    #[cfg(test)]
    pub async fn plan(mut self, db: &mut Connection) -> Vec<String> {
        let (explain, column) =
            if db.dialect() == Dialect::Sqlite { ("EXPLAIN QUERY PLAN ", 3) } else { ("EXPLAIN ", 0) };
        self.sql.insert_str(0, explain);
        self.fetch_all::<Row>(db).await.unwrap().iter().map(|row| row.get(column).unwrap()).collect()
    }

    pub async fn exists<'c>(self, target: impl Into<Target<'c>>) -> Result<bool> {
        Ok(self.fetch_optional::<Row>(target).await?.is_some())
    }
}
