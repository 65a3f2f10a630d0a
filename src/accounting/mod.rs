//! Imports, exports, monthly reports and the journal. `docs/books.md` describes them.

mod adjustments;
pub mod credits;
pub mod customers;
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

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use settlewatch_core::domain::{Timestamp, quote};
use tokio_util::sync::CancellationToken;

/// `None` outside the years 1970 to 9998.
fn start_of_day(day: Date, zone: &TimeZone) -> Option<Timestamp> {
    let start = zone.to_ambiguous_timestamp(day.to_datetime(Time::midnight())).compatible().ok()?;
    Timestamp::from_millis(start.as_millisecond())
}

/// A whole day in `zone`, or the millisecond of an instant.
pub fn span(text: &str, zone: &TimeZone) -> Result<Range<Timestamp>, String> {
    let day = text.parse::<Date>().ok().filter(|_| text.len() == "2026-11-30".len());
    let whole_day = day.and_then(|day| Some(start_of_day(day, zone)?..start_of_day(day.tomorrow().ok()?, zone)?));
    let instant = || text.parse::<Timestamp>().ok().map(|time| time..time + Duration::from_millis(1));
    whole_day
        .or_else(instant)
        .ok_or_else(|| format!("{} is neither a date, such as 2026-11-30, nor an RFC 3339 time", quote(text)))
}

/// As [`apart`], for work that only reads. It stops at its next wait once nobody waits for it.
pub async fn apart_while_awaited<T: Send + 'static>(
    work: impl AsyncFnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let abandoned = CancellationToken::new();
    let _cancel_on_drop = abandoned.clone().drop_guard();
    apart(async move || abandoned.run_until_cancelled(work()).await.context("nobody waits for it")?).await
}

/// Runs work that computes or blocks for long on a thread of its own, so that the API goes on answering.
pub async fn apart<T: Send + 'static>(work: impl AsyncFnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let runtime = tokio::runtime::Handle::current();
    tokio::task::spawn_blocking(move || runtime.block_on(work())).await?
}
