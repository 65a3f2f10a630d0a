//! Connections for reuse. sqlx's own pool spends a round trip on each that it takes back, which doubles a point read.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Connection, Dialect, Location, within};

const WAIT_LIMIT: Duration = Duration::from_secs(30);
/// A server may have restarted under a connection that has lain idle for longer.
const TRUSTED_FOR: Duration = Duration::from_millis(250);
const PING_LIMIT: Duration = Duration::from_secs(2);
const CHECKPOINT_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    location: Location,
    size: u32,
    turns: Arc<Semaphore>,
    /// The last to be used comes first, since its caches are warm.
    idle: Mutex<Vec<(Connection, Instant)>>,
    checkpointed_at: Mutex<Instant>,
}

/// Goes back to its pool when dropped. A transaction that is still open is rolled back.
pub struct Pooled {
    pool: Pool,
    held: Option<(Connection, OwnedSemaphorePermit)>,
}

impl Pool {
    /// Starts with one connection, and makes the others as they are needed.
    pub fn new(location: Location, size: u32, first: Connection) -> Self {
        let pool = Self::empty(location, size);
        pool.take_back(first);
        pool
    }

    pub fn empty(location: Location, size: u32) -> Self {
        let turns = Arc::new(Semaphore::new(size as usize));
        let checkpointed_at = Mutex::new(Instant::now());
        Self(Arc::new(Shared { location, size, turns, idle: Mutex::default(), checkpointed_at }))
    }

    pub fn location(&self) -> &Location {
        &self.0.location
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Connection, Instant)>> {
        self.0.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn get(&self) -> Result<Pooled> {
        let turn = within(WAIT_LIMIT, self.0.turns.clone().acquire_owned()).await;
        let turn = turn.context("every connection to the database is busy")?.context("the database is closed")?;
        let connection = match self.reusable().await {
            Some(connection) => connection,
            None => Box::pin(self.0.location.connect()).await?,
        };
        Ok(Pooled { pool: self.clone(), held: Some((connection, turn)) })
    }

    async fn reusable(&self) -> Option<Connection> {
        let (mut connection, since) = self.idle().pop()?;
        let is_trusted = connection.dialect() == Dialect::Sqlite || since.elapsed() < TRUSTED_FOR;
        if is_trusted || matches!(within(PING_LIMIT, connection.script("")).await, Some(Ok(()))) {
            return Some(connection);
        }
        // The others are older still.
        self.idle().clear();
        None
    }

    fn take_back(&self, connection: Connection) {
        if connection.is_writer && self.0.location.path().is_some() {
            self.checkpoint_if_due();
        }
        if !connection.is_broken() {
            self.idle().push((connection, Instant::now()));
        }
    }

    /// Moves SQLite's log into its file on another connection, so that no commit waits for that.
    fn checkpoint_if_due(&self) {
        let mut last = self.0.checkpointed_at.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(runtime) = Handle::try_current().ok().filter(|_| last.elapsed() >= CHECKPOINT_EVERY) else { return };
        *last = Instant::now();
        let location = self.0.location.clone();
        runtime.spawn(async move {
            // A failure only lets the log grow, until a commit does this itself or fails in its turn.
            if let Ok(mut connection) = location.connect().await {
                _ = connection.script("PRAGMA wal_checkpoint(PASSIVE)").await;
                connection.close().await;
            }
        });
    }

    /// Waits for those in use.
    pub async fn close(&self) {
        let _all = self.0.turns.acquire_many(self.0.size).await;
        self.0.turns.close();
        let idle = std::mem::take(&mut *self.idle());
        for (connection, _) in idle {
            connection.close().await;
        }
    }
}

impl Deref for Pooled {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.held.as_ref().expect("it is held until the drop").0
    }
}

impl DerefMut for Pooled {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.held.as_mut().expect("it is held until the drop").0
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        let Some((mut connection, turn)) = self.held.take() else { return };
        if !connection.is_in_transaction || connection.is_broken() {
            self.pool.take_back(connection);
        } else if let Ok(runtime) = Handle::try_current() {
            let pool = self.pool.clone();
            runtime.spawn(async move {
                connection.roll_back().await;
                pool.take_back(connection);
                drop(turn);
            });
        }
    }
}
