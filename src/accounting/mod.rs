//! Imports, exports, monthly reports and the journal. `docs/books.md` describes them.

mod adjustments;
pub mod credits;
mod draft;
pub mod entry;
pub mod export;
pub mod import;
pub mod journal;
pub mod months;
mod passes;
mod posting;
pub mod report;
pub mod sellers;
mod summed;
#[cfg(test)]
mod tests;
pub mod tie;

use anyhow::Result;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use settlewatch_core::domain::Timestamp;

/// `None` outside the years 1970 to 9998.
fn start_of_day(day: Date, zone: &TimeZone) -> Option<Timestamp> {
    let start = zone.to_ambiguous_timestamp(day.to_datetime(Time::midnight())).compatible().ok()?;
    Timestamp::from_millis(start.as_millisecond())
}

/// Runs work that computes or blocks for long on a thread of its own, so that the API goes on answering.
pub async fn apart<T: Send + 'static>(work: impl AsyncFnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let runtime = tokio::runtime::Handle::current();
    tokio::task::spawn_blocking(move || runtime.block_on(work())).await?
}
