//! What the workers know of their own state. It is kept outside the database, which may be what is failing.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Serialize;
use settlewatch_chain::{FREE_KEY_ADVICE, Fault};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::Watcher;

/// A scan that takes longer than this is worth a free key.
const WORTH_A_KEY: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
pub struct BackfillStatus {
    pub remaining_blocks: u64,
    /// At the pace so far. Null for the first few seconds.
    pub remaining_seconds: Option<u64>,
    /// Whether it lists addresses by an index, or else scans logs.
    pub by_index: bool,
}

#[derive(Default)]
pub struct Vitals(Mutex<Notes>);

#[derive(Clone, Default)]
pub struct Notes {
    /// Why the last poll could read no transfers, though it had the head.
    pub head_fault: Option<Fault>,
    pub backfill: Option<BackfillStatus>,
    /// Since when every step of the backfill has failed, and how the last one did.
    pub backfill_fault: Option<(Instant, Fault)>,
    /// The newest block that is needed, and that no node serves.
    pub cut_off_at: Option<u64>,
    /// The message of `watcher_stalled`.
    pub stall: Option<String>,
}

impl Vitals {
    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_head_fault(&self, fault: Option<Fault>) {
        let before = std::mem::replace(&mut self.notes().head_fault, fault.clone());
        // The chain moves, and backends lag.
        if let Some(fault) = fault.filter(|fault| *fault != Fault::Behind && Some(fault) != before.as_ref()) {
            tracing::warn!("the newest transfers cannot be read, since a node {fault}");
        }
    }
}

pub fn cut_off_advice(block: u64) -> String {
    format!(
        "No node serves eth_getLogs or an index for block {block} or earlier ones, so the records that need them show \
         history \"unknown\". {FREE_KEY_ADVICE}"
    )
}

impl BackfillStatus {
    pub fn advice(self) -> Option<String> {
        let left = Duration::from_secs(self.remaining_seconds?);
        (left > WORTH_A_KEY && !self.by_index).then(|| {
            format!(
                "Reading history takes about {} more, because {} blocks are being scanned with eth_getLogs. An index \
                 lists an address's transfers in seconds. {FREE_KEY_ADVICE}",
                indicatif::HumanDuration(left),
                indicatif::HumanCount(self.remaining_blocks),
            )
        })
    }
}

impl Watcher {
    /// What most needs a person's attention, in whole sentences.
    pub fn trouble(&self) -> Option<String> {
        let notes = self.vitals.notes().clone();
        (notes.stall.or_else(|| self.pool.lack()))
            .or_else(|| notes.cut_off_at.map(cut_off_advice))
            .or_else(|| notes.backfill?.advice())
    }

    pub fn backfill_status(&self) -> Option<BackfillStatus> {
        self.vitals.notes().backfill
    }
}
