//! Where a database is, and how to connect to it. Nothing of a server's URL is ever shown.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, SqliteConnection};
use url::Url;

use super::connection::{Connection, Driver};

const LOCK_WAIT: Duration = Duration::from_secs(5);
const CONNECT_WAIT: Duration = Duration::from_secs(5);
const PREPARED_STATEMENTS: usize = 200;
/// SQLite works on a thread of its own, which would otherwise be stopped and woken every 50 rows.
const ROWS_READ_AHEAD: usize = 1_024;
/// The pool empties SQLite's log behind the commits. Only once it has grown this long does a commit stop to do so.
const LOG_PAGES: u32 = 16_000;

const PARAMETERS: &[&str] = &[
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "options",
    "application_name",
    "connect_timeout",
];

/// Every query here has its index, and every join follows one. With other ways allowed, a plan made while a table was
/// small would go on walking it. Planning takes far longer than answering a match, so plans are kept.
const SESSION_SETTINGS: &str = "SET default_transaction_isolation = 'read committed'; SET client_min_messages = error;
    SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_material = off;
    SET jit = off; SET plan_cache_mode = force_generic_plan;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

#[derive(Clone)]
pub enum Location {
    File(Box<SqliteConnectOptions>),
    /// A database that ends with its one connection.
    Memory,
    Server {
        options: Box<PgConnectOptions>,
        connect_wait: Duration,
    },
}

impl Location {
    pub fn parse(url: &str) -> Result<Self> {
        match url.split_once(':') {
            Some(("sqlite", rest)) if !rest.contains(":memory:") => file(url),
            Some(("postgres" | "postgresql", rest)) if rest.starts_with("//") => server(url),
            _ => bail!(
                "must name an SQLite file, such as sqlite://settlewatch.db, \
                 or a PostgreSQL database, such as postgres://USER:PASSWORD@HOST/NAME"
            ),
        }
    }

    /// A file that counts for nothing until it is whole, and so needs no log.
    pub fn draft(path: &Path) -> Self {
        let options = SqliteConnectOptions::new().filename(path).disable_statement_logging();
        Self::File(Box::new(options.journal_mode(SqliteJournalMode::Off).synchronous(SqliteSynchronous::Off)))
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(options) => Some(options.get_filename()),
            Self::Memory | Self::Server { .. } => None,
        }
    }

    /// Its host and port.
    pub fn server(&self) -> Option<(&str, u16)> {
        match self {
            Self::Server { options, .. } => Some((options.get_host(), options.get_port())),
            Self::File(_) | Self::Memory => None,
        }
    }

    pub fn is_server(&self) -> bool {
        self.server().is_some()
    }

    /// Such as "at settlewatch.db".
    pub fn place(&self) -> String {
        if self.path().is_some() { format!("at {self}") } else { self.to_string() }
    }

    /// The same, but a missing file is made.
    pub fn creating(&self) -> Self {
        match self {
            Self::File(options) => Self::File(Box::new(options.as_ref().clone().create_if_missing(true))),
            other => other.clone(),
        }
    }

    pub async fn connect(&self) -> Result<Connection> {
        match self {
            Self::File(options) => {
                Ok(Connection::new(Driver::Sqlite(open_file(options).await.map_err(super::failure)?)))
            }
            Self::Memory => {
                let options = SqliteConnectOptions::from_str("sqlite::memory:")?.disable_statement_logging();
                Ok(Connection::new(Driver::Sqlite(options.connect().await?)))
            }
            Self::Server { options, connect_wait } => {
                let connect = async {
                    let mut connection =
                        Connection::new(Driver::Postgres(options.connect().await.map_err(super::failure)?));
                    let settings = format!("SET lock_timeout = {}; {SESSION_SETTINGS}", LOCK_WAIT.as_millis());
                    connection.script(settings).await.map(|()| connection)
                };
                let late = || anyhow!("PostgreSQL did not answer within {} s", connect_wait.as_secs());
                super::within(*connect_wait, connect).await.ok_or_else(late)?
            }
        }
    }
}

/// Reads well after "the database".
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(options) => options.get_filename().display().fmt(f),
            Self::Memory => f.write_str("in memory"),
            Self::Server { .. } => f.write_str("on PostgreSQL"),
        }
    }
}

/// When two programs turn a new file's log on at once, SQLite refuses one of them without waiting.
async fn open_file(options: &SqliteConnectOptions) -> sqlx::Result<SqliteConnection> {
    const BUSY: &str = "5";
    let started = Instant::now();
    loop {
        match options.connect().await {
            Err(sqlx::Error::Database(error))
                if error.code().as_deref() == Some(BUSY) && started.elapsed() < LOCK_WAIT =>
            {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            outcome => return outcome,
        }
    }
}

fn file(url: &str) -> Result<Location> {
    // An acknowledged record must survive a power cut, so every commit is synced.
    let options = SqliteConnectOptions::from_str(url)?
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .pragma("wal_autocheckpoint", LOG_PAGES.to_string())
        .pragma("journal_size_limit", (2 * LOG_PAGES * 4_096).to_string())
        .busy_timeout(LOCK_WAIT)
        .statement_cache_capacity(PREPARED_STATEMENTS)
        .row_buffer_size(ROWS_READ_AHEAD)
        .disable_statement_logging();
    Ok(Location::File(Box::new(options)))
}

fn server(url: &str) -> Result<Location> {
    const MALFORMED: &str = "is not a PostgreSQL URL; write any of / ? # @ % in its password as %2F %3F %23 %40 %25";
    // Otherwise a piece of the password would pass for a host or a database, and be named in an error.
    let is_whole = |url: &Url| !url.path().contains('@') && url.fragment().is_none();
    let mut url = Url::parse(url).ok().filter(is_whole).context(MALFORMED)?;

    let given: Vec<(String, String)> = url.query_pairs().into_owned().collect();
    let value = |name: &str| given.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.as_str());
    // The driver would log an unknown one with its value.
    let is_known = |(key, _): &(String, String)| PARAMETERS.contains(&key.as_str());
    ensure!(given.iter().all(is_known), "has an unknown parameter; those known are {}", PARAMETERS.join(", "));
    ensure!(
        value("sslmode").is_none_or(|mode| mode.parse::<PgSslMode>().is_ok()),
        "sslmode must be disable, allow, prefer, require, verify-ca or verify-full"
    );
    let connect_wait = value("connect_timeout").map_or(Some(CONNECT_WAIT), |seconds| {
        seconds.parse().ok().filter(|seconds| (1..=3_600).contains(seconds)).map(Duration::from_secs)
    });
    let connect_wait = connect_wait.context("connect_timeout must be from 1 to 3600 seconds")?;

    let root = value("sslrootcert");
    for name in ["sslrootcert", "sslcert", "sslkey"] {
        if let Some(path) = value(name).filter(|&path| path != "system") {
            std::fs::File::open(path)
                .map_err(|error| anyhow!("the file in {name} cannot be read: {}", error.kind()))?;
        }
    }
    let is_for_driver = |(key, value): &&(String, String)| match key.as_str() {
        "sslrootcert" => value != "system",
        key => key != "connect_timeout",
    };
    url.query_pairs_mut().clear().extend_pairs(given.iter().filter(is_for_driver));
    let options = PgConnectOptions::from_url(&url).ok().context(MALFORMED)?;

    // As in libpq, naming an authority asks for the check against it.
    let mode = match (options.get_ssl_mode(), root) {
        (_, Some("system")) => PgSslMode::VerifyFull,
        (PgSslMode::Require, Some(_)) => PgSslMode::VerifyCa,
        (PgSslMode::Allow, _) => PgSslMode::Prefer,
        (mode, _) => mode,
    };
    let name = options.get_application_name().unwrap_or("settlewatch").to_owned();
    let options = options.ssl_mode(mode).application_name(&name).statement_cache_capacity(PREPARED_STATEMENTS);
    Ok(Location::Server { options: Box::new(options.disable_statement_logging()), connect_wait })
}
