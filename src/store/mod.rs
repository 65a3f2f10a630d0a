//! All SQL. It keeps to what SQLite and PostgreSQL share; `sql` covers where they differ.

pub mod accounting;
mod answers;
mod common;
pub mod copy;
pub mod events;
mod facts;
mod format;
pub mod import_log;
pub mod index;
pub mod keys;
pub mod lease;
mod listed;
mod observations;
pub mod outbox;
pub mod overview;
mod parties;
mod partitions;
pub mod payer_links;
pub mod payouts;
mod queries;
pub mod queue;
mod rescans;
mod rows;
mod schema;
mod settings;
mod snapshot;
mod sql;
pub mod stripe;
#[cfg(test)]
mod tests;
mod upgrade;
mod writer;
mod writes;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;

pub use answers::{RefundFacts, TransferFacts};
pub use facts::{FactSeqs, StoredFacts};
pub use format::books::Booked;
pub use listed::Listed;
pub use observations::Observed;
pub use queries::{Filter, Listing, Page};
pub use rows::{Allocation, Changes, Event, Position, Remarks, Ruling, SYSTEM, Stored};
pub use settings::Reach;
pub use snapshot::Snapshot;
pub use sql::{Connection, Location};
pub use writer::{InUse, Writer};
pub use writes::Writes;

use crate::config::Config;
use settings::setting_or;
use sql::{Pool, Pooled};

const CONNECTIONS: u32 = 8;

/// Shared access, for reading and for the tables that the engine does not own.
#[derive(Clone)]
pub struct Store {
    pool: Pool,
}

/// A connection that is on loan. A transaction on it that is not committed is rolled back.
pub struct Reader(Pooled);

impl std::ops::Deref for Reader {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl std::ops::DerefMut for Reader {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.0
    }
}

pub fn location(config: &Config) -> Result<Location> {
    Location::parse(&config.database_url.0).map_err(|error| anyhow!("database.url: {error}"))
}

fn cannot_open(location: &Location, error: &anyhow::Error) -> anyhow::Error {
    anyhow!("cannot open the database {location}: {}", error.root_cause())
}

/// Makes a missing file, for its owner alone. SQLite gives its log the same mode.
fn create_private(path: &std::path::Path) {
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // SQLite then reports whatever is in the way.
    _ = options.write(true).create_new(true).open(path);
}

/// Makes whatever is missing of the file and its tables.
async fn connect(location: &Location, config: &Config) -> Result<Connection> {
    let prepare = async {
        location.path().inspect(|path| create_private(path));
        let mut connection = location.creating().connect().await?;
        schema::bring_up_to_date(&mut connection).await?;
        let chain_id = config.chain.network.chain_id.to_string();
        let stored = setting_or(&mut connection, "chain_id", &chain_id).await?;
        if stored != chain_id {
            bail!("it holds chain {stored}, and chain.chain_id is {chain_id}; give each chain its own database");
        }
        Ok(connection)
    };
    prepare.await.map_err(|error| cannot_open(location, &error))
}

/// Asking changes nothing.
pub async fn needs_upgrade(location: &Location) -> Result<bool> {
    Ok((1..schema::NEWEST).contains(&version(location).await?))
}

/// Whether settlewatch has ever used this database. Asking changes nothing.
pub async fn exists(location: &Location) -> Result<bool> {
    if let Some(path) = location.path() {
        return Ok(path.exists());
    }
    Ok(version(location).await? > 0)
}

async fn version(location: &Location) -> Result<usize> {
    let version = async {
        let mut connection = location.connect().await?;
        let version = schema::version(&mut connection).await;
        connection.close().await;
        version
    };
    version.await.map_err(|error| cannot_open(location, &error))
}

async fn existing(config: &Config) -> Result<Location> {
    let location = location(config)?;
    ensure!(
        exists(&location).await?,
        "there is no database {} that settlewatch has set up; check database.url, or start settlewatch once",
        location.place()
    );
    warn_if_migrated(&location);
    Ok(location)
}

fn warn_if_migrated(location: &Location) {
    if let Some(warning) = copy::migration_warning(location) {
        eprintln!("warning: {warning}");
    }
}

fn decode<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).context("the database holds a damaged row")
}

impl Store {
    pub async fn open(config: &Config) -> Result<Self> {
        let location = location(config)?;
        // An upgrade needs the writer's lock, lest it change the tables under a daemon of an older release.
        if location.path().is_some_and(|path| path.exists()) && (1..schema::NEWEST).contains(&version(&location).await?)
        {
            Writer::open(config).await?;
        }
        let first = connect(&location, config).await?;
        Ok(Self { pool: Pool::new(location, CONNECTIONS, first) })
    }

    /// As `open`, for a command: a forgotten `--config` must not pass for success.
    pub async fn open_or_announce(config: &Config) -> Result<Self> {
        let location = location(config)?;
        if !exists(&location).await? {
            eprintln!("note: making a new database {}; pass --config to use another", location.place());
        }
        warn_if_migrated(&location);
        Self::open(config).await
    }

    pub async fn open_existing(config: &Config) -> Result<Self> {
        existing(config).await?;
        Self::open(config).await
    }

    /// All its reads see the same moment.
    pub async fn reader(&self) -> Result<Reader> {
        let mut reader = self.autocommit_reader().await?;
        reader.0.begin_reading().await?;
        Ok(reader)
    }

    /// Two round trips cheaper than `reader`, but each read sees its own moment.
    pub async fn autocommit_reader(&self) -> Result<Reader> {
        Ok(Reader(self.pool.get().await?))
    }

    /// Empties SQLite's log first, since the writer's connection may outlast the process and so never do that.
    pub async fn close(&self) {
        if self.pool.location().path().is_some()
            && let Ok(mut db) = self.pool.get().await
        {
            // If another program is reading, the log stays, and nothing is lost.
            _ = db.script("PRAGMA wal_checkpoint(TRUNCATE)").await;
        }
        self.pool.close().await;
    }
}
