//! One module for each measure. Each checks the books that it timed.

pub mod alerts;
pub mod backfill;
pub mod busy_payer;
pub mod history;
mod serving;

/// A daemon starts this many blocks before the first order, so that the order's window needs no backfill.
const LEAD_IN: u64 = 3_000;
