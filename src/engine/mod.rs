//! The one writer. A command changes facts, the facts that it reaches are matched again, and all of it commits at once.

pub mod alerts;
mod batch;
mod change;
pub mod commands;
mod compare;
pub mod effect;
mod intent;
pub mod observed;
mod parties;
mod reindex;
mod rematch;
mod state;
mod status;
pub mod totals;
mod watches;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use settlewatch_core::domain::FieldError;
use tokio::sync::{OwnedMappedMutexGuard, OwnedMutexGuard, watch};

use crate::config::Config;
use crate::store::lease::Lease;
use crate::store::{Reader, Snapshot, Writer};
use batch::{Core, Shared};
pub use change::Change;
pub use compare::{differences, is_indexed, is_matched_under};
pub use intent::{Intent, Outcome};
pub use parties::KnownParties;
pub use rematch::verify::differences_by_page;
pub use state::{Settings, State};
pub use status::Status;
pub use watches::Gap;

/// A change of the facts, as a value. It is committed whole, or not at all.
pub trait Command: Send + 'static {
    type Output: Send + 'static;

    /// Whether it looks at statuses or matches. If not, it shares one matching with the commands before it.
    const READS_BOOKS: bool = false;

    /// Whether it is often rolled back. What is in memory is then copied first, and need not be read again.
    const IS_TENTATIVE: bool = false;

    /// Whether it is rolled back even though it succeeds.
    fn is_preview(&self) -> bool {
        false
    }

    /// It may be run again, if another command spoils the transaction that they share. It refuses with a [`Refusal`].
    async fn run(&self, change: &mut Change<'_>) -> Result<Self::Output>;
}

/// Why a command changed nothing. The number is the record's place in its request.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{1}")]
    Conflict(usize, FieldError),
    #[error("{1}")]
    Invalid(usize, FieldError),
    #[error("there is no such record")]
    NotFound,
    /// What the caller saw is no longer so.
    #[error("{0}")]
    Stale(String),
    /// It needs an operator.
    #[error("{0}")]
    Forbidden(String),
}

impl Refusal {
    pub fn conflict(field: &'static str, cause: impl Into<String>) -> anyhow::Error {
        Self::Conflict(0, FieldError::new(field, cause.into())).into()
    }

    pub fn invalid(field: &'static str, cause: impl Into<String>) -> anyhow::Error {
        Self::Invalid(0, FieldError::new(field, cause.into())).into()
    }

    /// The same refusal, of the record at this place in its request.
    pub fn at(self, index: usize) -> Self {
        match self {
            Self::Conflict(_, error) => Self::Conflict(index, error),
            Self::Invalid(_, error) => Self::Invalid(index, error),
            other => other,
        }
    }

    /// Tells a refusal from a failure.
    pub fn among<T>(outcome: Result<T>) -> Result<Result<T, Self>> {
        outcome.map(Ok).or_else(|error| error.downcast().map(Err))
    }
}

/// The database and what is in memory, as both stand between two commits.
pub struct Session {
    pub db: Reader,
    pub state: OwnedMappedMutexGuard<Core, State>,
}

#[derive(Clone)]
pub struct Engine(Arc<Shared>);

impl Engine {
    /// After a change of settings or of rules, the books are matched again in the background.
    pub async fn start(config: &Config, writer: Writer) -> Result<Self> {
        let engine = Self(Arc::new(Shared::new(config, writer)));
        engine.prepare().await.map(|()| engine)
    }

    async fn prepare(&self) -> Result<()> {
        self.apply(reindex::Prepare).await?;
        while self.apply(reindex::IndexPage).await? {}
        if self.0.settings.config.policy.wallets.infer {
            // The followed wallets may be very many, and no writer waits yet.
            let Session { state, db } = &mut self.read().await?;
            state.observer.followed(db).await?;
        }
        Ok(())
    }

    /// Runs a command for the holder of an API key.
    pub async fn run<C: Command>(&self, actor: Option<String>, command: C) -> Result<Result<C::Output, Refusal>> {
        let outcome = self.0.submit(actor, command).await.context("matching failed")?;
        Refusal::among(outcome)
    }

    /// Runs a command of settlewatch's own, which has no reason to be refused.
    pub async fn apply<C: Command>(&self, command: C) -> Result<C::Output> {
        Ok(self.run(None, command).await??)
    }

    /// No command runs until the session is dropped.
    pub async fn read(&self) -> Result<Session> {
        let mut core = self.0.core.clone().lock_owned().await;
        let db = core.loaded(&self.0.settings).await?.1.reader().await?;
        let state =
            OwnedMutexGuard::try_map(core, |core| core.state.as_deref_mut()).ok().context("no state is loaded")?;
        Ok(Session { db, state })
    }

    /// The database as of the last commit. Commands go on meanwhile.
    pub async fn reader(&self) -> Result<Reader> {
        self.0.side_store.reader().await
    }

    /// A look at what is in memory.
    pub async fn view<T>(&self, look: impl FnOnce(&State) -> T) -> Result<T> {
        Ok(look(self.0.core.lock().await.loaded(&self.0.settings).await?.0))
    }

    /// An empty commit, between two others.
    pub async fn try_writing(&self) -> Result<()> {
        self.0.core.lock().await.writer.begin().await?.commit().await
    }

    /// All facts and books.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let start_block = self.0.settings.config.chain.start_block;
        self.read().await?.db.snapshot(start_block).await
    }

    /// The right to write, which another instance may take away.
    pub fn lease(&self) -> &Lease {
        &self.0.lease
    }

    /// Signalled at every commit.
    pub fn status(&self) -> watch::Receiver<Status> {
        self.0.status.subscribe()
    }

    /// Drops all that is in memory, as a restart does.
    #[cfg(test)]
    pub async fn forget(&self) {
        self.0.core.lock().await.state = None;
        self.apply(batch::CatchUp).await.unwrap();
    }

    /// Ends the matching in the background, and returns once no commit is queued or under way.
    pub async fn stop(&self) {
        self.0.is_stopping.send_replace(true);
        self.0.is_stopping.closed().await;
    }
}

fn database_failed(error: &anyhow::Error) -> anyhow::Error {
    anyhow!("the database failed: {}", error.root_cause())
}

#[cfg(test)]
#[path = "../../tests/engine/mod.rs"]
mod tests;
