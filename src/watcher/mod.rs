//! The workers that bring the engine what it needs from the chain. Each moves in steps, so that
//! the daemon, `reconcile` and the simulation can each drive them their own way.

mod arrivals;
mod auditable;
mod audits;
mod backfill;
mod cancellations;
mod checks;
mod departures;
mod escrow;
mod fork;
mod head;
mod host_clock;
mod lookups;
mod observer;
mod one_shot;
mod payouts;
mod progress;
mod questions;
mod reach_back;
mod rescan;
mod reviewer;
mod stall;
mod stranded;
pub mod sweeps;
mod traces;
mod vitals;
mod wallet_states;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::BoxFuture;
use settlewatch_chain::{Anchor, ChainConfig, Pool};
use settlewatch_core::domain::{Address, Transfer, TransferId};
use tokio::sync::Semaphore;

use crate::engine::commands::InEpoch;
use crate::engine::{Command, Engine, State};
use crate::store::Reader;
#[cfg(test)]
pub use auditable::Crowded;
pub use audits::Auditor;
pub use backfill::Backfiller;
pub use escrow::EscrowReader;
pub use head::Pace;
pub use host_clock::HostClock;
pub use observer::Observer;
pub use one_shot::read_once;
pub use reach_back::reach_back;
pub use reviewer::Reviewer;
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
    cancellations: Arc<cancellations::Cancellations>,
    crowded: Arc<auditable::Crowded>,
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

impl Basis {
    fn of(state: &State) -> Option<Self> {
        Some(Self { proven: state.position?.proven, epoch: state.epoch })
    }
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
            cancellations: Arc::default(),
            crowded: Arc::default(),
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
        self.engine.view(|state| Some((Basis::of(state)?, plan(state)))).await
    }

    /// As `plan`, for what the database must be asked.
    async fn plan_from<T>(
        &self,
        plan: impl for<'s> FnOnce(&'s State, &'s mut Reader) -> BoxFuture<'s, Result<T>>,
    ) -> Result<Option<(Basis, T)>> {
        let mut session = self.engine.read().await?;
        let Some(basis) = Basis::of(&session.state) else { return Ok(None) };
        Ok(Some((basis, plan(&session.state, &mut session.db).await?)))
    }

    /// Applies a result, unless a reorg has come since its basis.
    async fn commit<C: Command>(&self, basis: Basis, command: C) -> Result<Option<C::Output>> {
        self.engine.apply(InEpoch(basis.epoch, command)).await
    }

    /// The transfers on record in these blocks, in block order.
    async fn transfers_between(&self, first: u64, last: u64, most: usize) -> Result<Vec<Transfer>> {
        self.engine.read().await?.db.transfers_between(first, last, most).await
    }

    /// An address's transfers after a block: all of them, or else `most` of the newest.
    async fn transfers_of(&self, address: Address, after: u64, most: usize) -> Result<Vec<Transfer>> {
        self.engine.reader().await?.transfers_of(address, after, most).await
    }

    /// Those of these that are on record.
    async fn transfers_named(&self, ids: &[TransferId]) -> Result<Vec<Transfer>> {
        let found = self.engine.read().await?.db.transfers_named(ids).await?;
        Ok(found.into_iter().map(|(_, transfer)| transfer).collect())
    }
}
