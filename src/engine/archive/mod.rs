//! Closed books leave memory, and come back when a late fact touches them.
//!
//! A fact that waits for nothing goes to rest: its name is filed in the dossier of each key that could lead to it, and
//! its row stays where it is. A dossier's horizon says which newer facts cannot meet those that it lists. Any other
//! fact recalls them all, so matching always sees whatever could change its result.

mod admit;
mod dossier;
mod horizon;
mod looked_up;
mod recall;
mod rest;
mod review;
mod split;
mod tidy;
mod waiting;

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use settlewatch_chain::Anchor;
use settlewatch_core::domain::{Order, OrderBook, Refund, RefundBook, Timestamp};
use tokio::runtime::Handle;
use tokio::sync::Mutex;

use super::links::{Fact, Key};
use crate::store::{Review, Writer};
pub use dossier::Dossier;
pub use horizon::Horizon;
use horizon::Part;
use looked_up::LookedUp;
pub use review::settings_digest;

/// How the database knows a fact that is in memory.
#[derive(Clone, Copy, Default)]
pub struct Residence {
    /// It is among the open facts, which a start reads.
    pub is_open: bool,
    /// Dossiers list it.
    pub is_listed: bool,
    /// They do so as it now is.
    pub is_filed: bool,
    /// It is stored as an order that waits for a time and nothing else.
    pub is_waiting: bool,
}

/// The database, for code that runs on a blocking thread.
#[derive(Clone)]
pub struct Source {
    pub writer: Arc<Mutex<Writer>>,
    pub runtime: Handle,
}

impl Source {
    /// A failure unwinds to the engine, which drops all of memory. No rule can go on without its facts.
    pub fn read<T>(&self, read: impl AsyncFnOnce(&mut Writer) -> anyhow::Result<T>) -> T {
        let answer = self.runtime.block_on(async { read(&mut *self.writer.lock().await).await });
        answer.unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error)))
    }
}

/// What holds from one commit to the next.
#[derive(Default)]
pub struct Turn {
    orders: LookedUp<Order, OrderBook>,
    refunds: LookedUp<Refund, RefundBook>,
    /// New or amended, and not yet compared with what is at rest.
    pub arrivals: Vec<Fact>,
    /// Parties whose standing has changed.
    pub stirred: Vec<Key>,
    /// They may have to join the open facts.
    pub touched: Vec<Fact>,
    /// Their groups may be able to rest.
    pub closed: Vec<Fact>,
    changed_dossiers: HashSet<Key>,
    /// They may have no facts left.
    pub idle: Vec<Key>,
    /// The database still holds what a reorg has undone above this block.
    pub fork: Option<Anchor>,
}

pub struct Archive {
    pub source: Source,
    pub residences: HashMap<Fact, Residence>,
    pub turn: Turn,
    /// Closed facts that are still too young to rest.
    timers: BTreeSet<(Timestamp, Fact)>,
    /// Large groups stay a while, lest each late fact read them again.
    lingering: HashMap<Key, Timestamp>,
    pub review: Review,
    /// No transfer at rest is in a later block, or has a later time.
    pub newest: (u64, Timestamp),
    /// How many receipts, proofs and the like were in memory when they were last sifted.
    evidence_kept: usize,
}

impl Archive {
    pub fn new(source: Source, review: Review, newest: (u64, Timestamp)) -> Self {
        let (residences, turn, timers, lingering) = Default::default();
        Self { source, residences, turn, timers, lingering, review, newest, evidence_kept: 0 }
    }

    /// Notes that a fact is no longer as its dossiers have it.
    pub fn outdate(&mut self, fact: Fact) {
        self.residences.entry(fact).or_default().is_filed = false;
        self.turn.touched.push(fact);
    }
}
