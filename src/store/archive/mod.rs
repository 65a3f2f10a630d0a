//! What the engine reads: the open work at a start, and whatever it recalls afterwards.

mod between_commits;
mod dossiers;
mod evidence;
mod facts;
mod opening;
mod transfers;

use anyhow::Result;
use serde::Serialize;

pub use facts::{FactSeqs, StoredFacts};
pub use opening::StoredAlerts;

use super::Writer;
use super::sql::{FromRow, Value, query};

fn texts(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

fn jsons(items: &[impl Serialize]) -> Result<Vec<String>> {
    Ok(items.iter().map(serde_json::to_string).collect::<Result<_, _>>()?)
}

fn integer(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

fn integers(numbers: &[u64]) -> Vec<i64> {
    numbers.iter().copied().map(integer).collect()
}

impl Writer {
    /// `select` ends with the column that must have one of the values.
    async fn among<T: FromRow, V: Ord>(&mut self, select: &str, mut values: Vec<V>) -> Result<Vec<T>>
    where
        Vec<V>: Into<Value>,
    {
        if values.is_empty() {
            return Ok(Vec::new());
        }
        values.sort_unstable();
        query(select).among(values).fetch_all(&mut *self.connection().await?).await
    }
}
