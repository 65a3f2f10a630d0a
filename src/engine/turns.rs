//! Changes that come while one commit is being synced share the next.

use std::sync::{Arc, PoisonError};

use anyhow::{Result, anyhow};
use settlewatch_core::domain::{Address, Order};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, oneshot, watch};

use super::archive::Source;
use super::{State, Status};
use crate::config::Config;
use crate::store::Writer;
use crate::store::lease::Lease;

/// What a change will look up. It only saves queries: a change reads whatever else it needs.
#[derive(Default)]
pub struct Ahead {
    order_ids: Vec<String>,
    addresses: Vec<Address>,
}

impl Ahead {
    pub fn of_wallet(address: Address) -> Self {
        Self { addresses: vec![address], ..Self::default() }
    }

    pub fn of_orders(orders: &[Order]) -> Self {
        let addresses = orders.iter().flat_map(|order| order.payer.into_iter().chain([order.payee]));
        Self { order_ids: orders.iter().map(|order| order.id.clone()).collect(), addresses: addresses.collect() }
    }
}

pub struct Job {
    pub ahead: Ahead,
    /// Whether those who wait for commits are woken, even if nothing is written.
    pub is_news: bool,
    pub work: Box<dyn FnOnce(&mut State) + Send>,
}

type Done = oneshot::Sender<Result<(), String>>;

pub struct Shared {
    pub config: Config,
    pub core: Mutex<Core>,
    pub writer: Arc<Mutex<Writer>>,
    pub lease: Lease,
    pub status: watch::Sender<Status>,
    waiting: std::sync::Mutex<Vec<(Job, Option<Done>)>>,
}

#[derive(Default)]
pub struct Core {
    /// `None` after a failure: memory may then be ahead of the database, and is read from it again.
    pub state: Option<Box<State>>,
    /// How many states there have been, so that work planned on an earlier one is known for it.
    loads: u64,
}

impl Shared {
    pub fn new(config: &Config, writer: Writer) -> Self {
        let (core, status, waiting) = Default::default();
        let lease = writer.lease();
        Self { config: config.clone(), core, writer: Arc::new(Mutex::new(writer)), lease, status, waiting }
    }

    pub fn push(self: &Arc<Self>, job: Job, done: Option<Done>) {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.push((job, done));
        // On a task of its own, so that a caller who hangs up cannot leave it half done.
        if waiting.len() == 1 {
            tokio::spawn(self.clone().take_turn());
        }
    }

    async fn take_turn(self: Arc<Self>) {
        let mut core = self.core.lock().await;
        let waiting = std::mem::take(&mut *self.waiting.lock().unwrap_or_else(PoisonError::into_inner));
        let (jobs, callers): (Vec<Job>, Vec<Option<Done>>) = waiting.into_iter().unzip();
        let outcome = self.run(&mut core, jobs).await.map_err(|error| error.to_string());
        // With no other holder of the engine, the review waits for the next start.
        if core.state.as_ref().is_some_and(|state| state.is_reviewing()) && Arc::strong_count(&self) > 1 {
            self.push(Job { ahead: Ahead::default(), is_news: false, work: Box::new(|_| ()) }, None);
        }
        // A caller that drops the engine next must find the database let go.
        drop(core);
        drop(self);
        callers.into_iter().flatten().for_each(|done| _ = done.send(outcome.clone()));
    }

    async fn run(self: &Arc<Self>, core: &mut Core, jobs: Vec<Job>) -> Result<()> {
        let failed = |error: &anyhow::Error| anyhow!("the database failed: {}", error.root_cause());
        let is_news = core.state.is_none() || jobs.iter().any(|job| job.is_news);
        core.loads += u64::from(core.state.is_none());
        let (state, epoch, shared) = (core.state.take(), core.loads << 32, self.clone());
        let source = Source { writer: self.writer.clone(), runtime: Handle::current() };
        let worked = tokio::task::spawn_blocking(move || {
            let mut state = state.unwrap_or_else(|| {
                let mut state = Box::new(State::restore(&shared.config, source, epoch));
                state.match_changes();
                state
            });
            state.look_up_orders(jobs.iter().flat_map(|job| &job.ahead.order_ids).map(String::as_str));
            state.recall_wallets(jobs.iter().flat_map(|job| &job.ahead.addresses).copied());
            for job in jobs {
                (job.work)(&mut state);
                state.match_changes();
            }
            state.prepare_commit();
            state
        });
        let mut state = worked.await.map_err(|stop| match stop.try_into_panic().map(|cause| cause.downcast()) {
            Ok(Ok(error)) => failed(&error),
            _ => anyhow!("matching failed"),
        })?;
        let has_writes = !state.writes.is_empty();
        if has_writes {
            let commit = async { state.writes.commit(self.writer.lock().await.begin().await?).await };
            commit.await.map_err(|error| failed(&error))?;
        }
        if has_writes || is_news {
            state.announce();
            self.status.send_replace(state.status());
        }
        core.state = Some(state);
        Ok(())
    }
}
