//! Commands that come while one commit is being synced share the next.

use std::pin::Pin;
use std::sync::{Arc, PoisonError};

use anyhow::{Result, anyhow};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, oneshot, watch};

use super::{Change, Command, Refusal, Settings, State, Status, database_failed};
use crate::config::Config;
use crate::store::lease::Lease;
use crate::store::{Store, Writer};

/// Changes nothing itself. Every commit also matches a page of whatever is due.
pub struct CatchUp;

impl Command for CatchUp {
    type Output = ();

    async fn run(&self, _: &mut Change<'_>) -> Result<()> {
        Ok(())
    }
}

/// A command of any type, with the caller who waits for it.
trait Job: Send {
    /// Returns false if it has changed something that must not be committed. It is then never run again.
    fn run<'j>(&'j mut self, change: &'j mut Change<'_>) -> Pin<Box<dyn Future<Output = Result<bool>> + 'j>>;

    fn is_tentative(&self) -> bool;

    fn answer(self: Box<Self>, commit: &Result<()>);
}

struct Submitted<C: Command> {
    actor: Option<String>,
    command: C,
    outcome: Option<Result<C::Output>>,
    is_dropped: bool,
    caller: oneshot::Sender<Result<C::Output>>,
}

impl<C: Command> Job for Submitted<C> {
    fn run<'j>(&'j mut self, change: &'j mut Change<'_>) -> Pin<Box<dyn Future<Output = Result<bool>> + 'j>> {
        Box::pin(async move {
            if self.is_dropped {
                return Ok(true);
            }
            change.begin_command(self.actor.clone()).await?;
            if C::READS_BOOKS {
                change.match_changes().await?;
            }
            change.take_has_changed();
            let outcome = Refusal::among(self.command.run(change).await)?;
            self.is_dropped = change.take_has_changed() && (outcome.is_err() || self.command.is_preview());
            self.outcome = Some(outcome.map_err(Into::into));
            Ok(!self.is_dropped)
        })
    }

    fn is_tentative(&self) -> bool {
        C::IS_TENTATIVE && !self.is_dropped
    }

    fn answer(mut self: Box<Self>, commit: &Result<()>) {
        if let Some(outcome) =
            commit.as_ref().map_or_else(|error| Some(Err(anyhow!("{error}"))), |()| self.outcome.take())
        {
            _ = self.caller.send(outcome);
        }
    }
}

pub struct Core {
    pub writer: Writer,
    /// `None` after a rollback that has no copy to go back to: memory may then be ahead of the database, and is read from it again.
    pub state: Option<Box<State>>,
    /// How many states there have been, so that work planned on an earlier one is known for it.
    loads: u64,
}

impl Core {
    pub async fn loaded(&mut self, settings: &Arc<Settings>) -> Result<(&mut State, &mut Writer)> {
        let state = match &mut self.state {
            Some(state) => state,
            none => {
                self.loads += 1;
                let load =
                    async { State::load(settings.clone(), &mut self.writer.reader().await?, self.loads << 32).await };
                none.insert(Box::new(load.await.map_err(|error| database_failed(&error))?))
            }
        };
        Ok((state, &mut self.writer))
    }

    /// Returns false, and commits nothing, if a refusal or a preview has spoilt the transaction.
    async fn try_commit(&mut self, settings: &Arc<Settings>, jobs: &mut [Box<dyn Job>]) -> Result<bool> {
        self.loaded(settings).await?;
        let Some(mut state) = self.state.take() else { return Ok(false) };
        let saved = jobs.iter().any(|job| job.is_tentative()).then(|| state.clone());
        let mut change = Change::new(&mut state, self.writer.begin().await?);
        for job in jobs {
            if !job.run(&mut change).await? {
                self.state = saved;
                return Ok(false);
            }
        }
        change.commit().await?;
        self.state = Some(state);
        Ok(true)
    }
}

pub struct Shared {
    pub settings: Arc<Settings>,
    pub core: Arc<Mutex<Core>>,
    pub lease: Lease,
    pub side_store: Store,
    pub status: watch::Sender<Status>,
    /// Each batch, queued or running, holds a receiver until it has let go of the database.
    pub is_stopping: watch::Sender<bool>,
    waiting: std::sync::Mutex<Vec<Box<dyn Job>>>,
}

impl Shared {
    pub fn new(config: &Config, writer: Writer) -> Self {
        let (status, waiting, lease) = (Default::default(), Default::default(), writer.lease());
        let side_store = writer.side_store();
        let core = Arc::new(Mutex::new(Core { writer, state: None, loads: 0 }));
        let (settings, is_stopping) = (Arc::new(Settings::new(config)), watch::Sender::new(false));
        Self { settings, core, lease, side_store, status, is_stopping, waiting }
    }

    pub fn submit<C: Command>(
        self: &Arc<Self>,
        actor: Option<String>,
        command: C,
    ) -> oneshot::Receiver<Result<C::Output>> {
        let (caller, answer) = oneshot::channel();
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.push(Box::new(Submitted { actor, command, outcome: None, is_dropped: false, caller }));
        // On a task of its own, so that a caller who hangs up cannot leave it half done.
        if waiting.len() == 1 {
            tokio::spawn(self.clone().run_batch(self.is_stopping.subscribe()));
        }
        answer
    }

    async fn run_batch(self: Arc<Self>, is_stopping: watch::Receiver<bool>) {
        let (mut core, runtime) = (self.core.clone().lock_owned().await, Handle::current());
        let mut jobs = std::mem::take(&mut *self.waiting.lock().unwrap_or_else(PoisonError::into_inner));
        // Matching may keep a thread busy for long, so it has one of its own.
        tokio::task::spawn_blocking(move || {
            let commit = runtime.block_on(async {
                while !core.try_commit(&self.settings, &mut jobs).await.map_err(|error| database_failed(&error))? {}
                Ok(())
            });
            if let Some(state) = core.state.as_deref_mut().filter(|_| commit.is_ok()) {
                state.announce();
                self.status.send_replace(Status::of(state));
                // Once the engine is stopped or dropped, what is due waits for the next start.
                if state.has_matching_due() && Arc::strong_count(&self) > 1 && !*is_stopping.borrow() {
                    drop(self.submit(None, CatchUp));
                }
            }
            // A caller that drops the engine next must find the database let go.
            drop((core, self, is_stopping));
            jobs.into_iter().for_each(|job| job.answer(&commit));
        });
    }
}
