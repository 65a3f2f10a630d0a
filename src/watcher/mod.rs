//! The workers that bring the engine what it needs from the chain. Each moves in steps, so that
//! the daemon, `reconcile` and the simulation can each drive them their own way.

mod arrivals;
mod audits;
mod backfill;
mod departures;
mod escrow;
mod fork;
mod head;
mod host_clock;
mod lookups;
mod observer;
mod one_shot;
mod progress;
mod questions;
mod reach_back;
mod rescan;
mod stall;
mod stranded;
mod traces;
mod vitals;
mod wallet_states;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use settlewatch_chain::{Anchor, ChainConfig, Pool};
use tokio::sync::Semaphore;

use crate::engine::{Engine, State};
pub use audits::Auditor;
pub use backfill::Backfiller;
pub use escrow::EscrowReader;
pub use head::Pace;
pub use host_clock::HostClock;
pub use observer::Observer;
pub use one_shot::read_once;
pub use reach_back::reach_back;
pub use stall::StallMonitor;
pub use vitals::BackfillStatus;

#[derive(Clone)]
pub struct Watcher {
    pub engine: Engine,
    pub pool: Arc<Pool>,
    pub config: ChainConfig,
    head: Arc<head::Head>,
    departures: Arc<departures::Departures>,
    arrivals: Arc<arrivals::Arrivals>,
    snapshots: Arc<Semaphore>,
    tracer: Arc<traces::Tracer>,
    vitals: Arc<vitals::Vitals>,
}

/// The chain as it stood when a piece of background work began.
#[derive(Clone, Copy)]
struct Basis {
    proven: Anchor,
    epoch: u64,
}

impl Watcher {
    pub fn new(engine: Engine, pool: Arc<Pool>, config: ChainConfig) -> Self {
        Self {
            engine,
            pool,
            config,
            head: Arc::default(),
            departures: Arc::default(),
            arrivals: Arc::default(),
            snapshots: Arc::new(Semaphore::new(questions::SNAPSHOTS_AT_ONCE)),
            tracer: Arc::default(),
            vitals: Arc::default(),
        }
    }

    pub fn poll_interval(&self) -> Duration {
        self.config.poll_interval(self.pool.scans_widely())
    }

    /// What to do, and the basis for doing it. `None` before the first contact with the chain.
    async fn plan<T>(&self, plan: impl FnOnce(&State) -> T) -> Result<Option<(Basis, T)>> {
        let planned = self
            .engine
            .view(|state| Some((Basis { proven: state.position()?.proven, epoch: state.epoch() }, plan(state))));
        planned.await
    }

    /// Applies a result, unless a reorg has come since its basis.
    async fn commit<T: Send + 'static>(
        &self,
        basis: Basis,
        apply: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<Option<T>> {
        self.engine.change(move |state| (state.epoch() == basis.epoch).then(|| apply(state))).await
    }
}
