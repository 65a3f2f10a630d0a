//! Facts by their numbers and names, and what has been read from the chain about them.

mod decisions;
mod evidence;
mod records;
mod transfers;

use anyhow::Result;
use serde::Serialize;

pub use records::{FactSeqs, StoredFacts};

fn texts(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

pub(super) fn jsons(items: &[impl Serialize]) -> Result<Vec<String>> {
    Ok(items.iter().map(serde_json::to_string).collect::<Result<_, _>>()?)
}

fn integer(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

fn integers(numbers: &[u64]) -> Vec<i64> {
    numbers.iter().copied().map(integer).collect()
}
