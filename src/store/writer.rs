//! The one connection that writes facts and books.

use std::fs::{File, TryLockError};
use std::path::Path;

use anyhow::{Context, Result};

use super::lease::Lease;
use super::sql::{Location, Pool};
use super::{Reader, Store, connect, location};
use crate::config::Config;

/// Holding it keeps other daemons off the database. It connects again by itself when its connection is lost.
pub struct Writer {
    /// Of one connection.
    pool: Pool,
    /// SQLite's lock.
    _lock_file: Option<File>,
    lease: Lease,
    /// The connection that has made sure that no earlier one's transaction can still commit.
    cleared_session: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
#[error("another settlewatch is already running on the database {0}; stop it, or give this one its own database.url")]
pub struct InUse(String);

impl Writer {
    pub async fn open(config: &Config) -> Result<Self> {
        Self::at(location(config)?, config).await
    }

    /// A database that ends with this value.
    pub async fn in_memory(config: &Config) -> Result<Self> {
        Self::at(Location::Memory, config).await
    }

    async fn at(location: Location, config: &Config) -> Result<Self> {
        let lock_file = location.path().map(lock_beside).transpose()?;
        let connection = connect(&location, config).await?;
        let pool = Pool::new(location, 1, connection);
        let lease = match pool.location().is_server() {
            true => Lease::to_lead(&pool).await?.ok_or_else(|| InUse(pool.location().to_string()))?,
            false => Lease::default(),
        };
        let mut writer = Self { pool, _lock_file: lock_file, lease, cleared_session: None };
        writer.reader().await?;
        Ok(writer)
    }

    pub fn lease(&self) -> Lease {
        self.lease.clone()
    }

    /// A connection for long reads, which then hold up no commit. A database in memory has only the writer's own.
    pub fn side_store(&self) -> Store {
        let pool = match self.pool.location() {
            Location::Memory => self.pool.clone(),
            location => Pool::empty(location.clone(), 1),
        };
        Store { pool }
    }

    /// For reads outside a transaction: nobody else changes what the writer owns.
    pub async fn reader(&mut self) -> Result<Reader> {
        let mut db = self.pool.get().await?;
        if self.cleared_session != Some(db.session) {
            self.lease.evict(&mut db).await?;
            self.cleared_session = Some(db.session);
        }
        Ok(Reader(db))
    }

    pub async fn begin(&mut self) -> Result<Reader> {
        let lease = self.lease();
        let mut db = self.reader().await?;
        db.begin_writing().await?;
        lease.fence(&mut db).await?;
        Ok(db)
    }
}

/// Not the database itself: closing a second handle on it would drop SQLite's own locks.
fn lock_beside(path: &Path) -> Result<File> {
    let mut lock_path = path.canonicalize().unwrap_or_else(|_| path.to_owned()).into_os_string();
    lock_path.push(".lock");
    let cannot_open = || format!("cannot open the database {}", path.display());
    let lock = File::create(lock_path).with_context(cannot_open)?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(InUse(path.display().to_string()).into()),
        Err(TryLockError::Error(error)) => Err(error).with_context(cannot_open),
    }
}
