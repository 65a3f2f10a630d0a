//! The measures. Each checks the books that it timed before it prints a row.

pub mod alerts;
pub mod backfill;
pub mod corrections;
pub mod growth;
pub mod memory;
pub mod processor_time;
pub mod report;
pub mod serving;
pub mod successors;

/// A daemon starts this many blocks before the first order, so that the order's window needs no backfill.
const LEAD_IN: u64 = 3_000;
