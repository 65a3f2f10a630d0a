//! One connection, to either database.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use sqlx::{AssertSqlSafe, Connection as _, PgConnection, SqliteConnection};

use super::{Query, Row, failure, query, value, within};

/// A server that says nothing for this long is taken to be gone.
const SILENCE_LIMIT: Duration = Duration::from_secs(120);

/// 32 MB of pages, where readers keep SQLite's 2 MB: every commit empties their caches anyway. What a statement needs
/// to undo itself stays in memory, where it would otherwise double the bytes written.
const WRITER_SETTINGS: &str = "PRAGMA cache_size = -32768; PRAGMA temp_store = MEMORY";

/// A session keeps one plan for each statement. Lists and commits run in transactions, and may plan for their values.
const PLAN_AS_NEEDED: &str = "SET LOCAL plan_cache_mode = auto";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

pub(super) enum Driver {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

pub struct Connection {
    driver: Driver,
    /// Tells it from the connections that came before it.
    pub session: u64,
    pub(super) is_in_transaction: bool,
    /// It has been used for the books.
    pub(super) is_writer: bool,
    /// A statement was abandoned, or the server did not answer it.
    is_unanswered: bool,
}

/// The two arguments that name one of PostgreSQL's advisory locks. Installations in other schemas have their own.
fn advisory_key(name: &str) -> String {
    format!("hashtext('settlewatch {name}'), hashtext(current_schema())")
}

async fn patiently<T>(answer: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    within(SILENCE_LIMIT, answer).await.ok_or_else(|| std::io::Error::from(std::io::ErrorKind::TimedOut))?
}

fn answered<T>(outcome: sqlx::Result<T>, is_unanswered: &mut bool) -> Result<T> {
    *is_unanswered = outcome.as_ref().is_err_and(|error| {
        // Classes 08 and 57 are how a server says that it is going away.
        let code = error.as_database_error().and_then(|error| error.code());
        code.is_none_or(|code| code.starts_with("08") || code.starts_with("57"))
    });
    outcome.map_err(failure)
}

/// A statement's rows, as they arrive.
pub struct Rows<'c> {
    stream: BoxStream<'c, sqlx::Result<Row>>,
    is_unanswered: &'c mut bool,
}

impl Rows<'_> {
    pub async fn next(&mut self) -> Result<Option<Row>> {
        match patiently(self.stream.try_next()).await {
            Ok(Some(row)) => Ok(Some(row)),
            end => answered(end, self.is_unanswered),
        }
    }
}

impl Connection {
    pub(super) fn new(driver: Driver) -> Self {
        static SESSIONS: AtomicU64 = AtomicU64::new(1);
        Self {
            driver,
            session: SESSIONS.fetch_add(1, Ordering::Relaxed),
            is_in_transaction: false,
            is_writer: false,
            is_unanswered: false,
        }
    }

    pub fn dialect(&self) -> Dialect {
        match self.driver {
            Driver::Sqlite(_) => Dialect::Sqlite,
            Driver::Postgres(_) => Dialect::Postgres,
        }
    }

    pub(super) fn is_broken(&self) -> bool {
        self.is_unanswered && self.dialect() == Dialect::Postgres
    }

    pub(super) async fn execute(&mut self, query: Query) -> Result<u64> {
        let (sql, values) = query.into_parts(self.dialect());
        self.is_unanswered = true;
        let outcome = match &mut self.driver {
            Driver::Sqlite(db) => {
                let statement = sqlx::query_with(AssertSqlSafe(sql), value::for_sqlite(values)?);
                statement.execute(db).await.map(|done| done.rows_affected())
            }
            Driver::Postgres(db) => {
                let statement = sqlx::query_with(AssertSqlSafe(sql), value::for_postgres(values)?);
                patiently(statement.execute(db)).await.map(|done| done.rows_affected())
            }
        };
        answered(outcome, &mut self.is_unanswered)
    }

    pub fn rows(&mut self, query: Query) -> Result<Rows<'_>> {
        let (sql, values) = query.into_parts(self.dialect());
        self.is_unanswered = true;
        let stream = match &mut self.driver {
            Driver::Sqlite(db) => {
                sqlx::query_with(AssertSqlSafe(sql), value::for_sqlite(values)?).fetch(db).map_ok(Row::Sqlite).boxed()
            }
            Driver::Postgres(db) => {
                let statement = sqlx::query_with(AssertSqlSafe(sql), value::for_postgres(values)?);
                statement.fetch(db).map_ok(Row::Postgres).boxed()
            }
        };
        Ok(Rows { stream, is_unanswered: &mut self.is_unanswered })
    }

    pub(super) async fn each(&mut self, query: Query, mut visit: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let mut rows = self.rows(query)?;
        while let Some(row) = rows.next().await? {
            visit(row)?;
        }
        Ok(())
    }

    /// Runs statements that take no values, in one round trip, for however long they need.
    pub async fn script(&mut self, sql: impl Into<String>) -> Result<()> {
        let script = sqlx::raw_sql(AssertSqlSafe(sql.into()));
        self.is_unanswered = true;
        let outcome = match &mut self.driver {
            Driver::Sqlite(db) => script.execute(db).await.map(drop),
            Driver::Postgres(db) => script.execute(db).await.map(drop),
        };
        answered(outcome, &mut self.is_unanswered)
    }

    async fn begin_with(&mut self, sqlite: &str, postgres: &str) -> Result<()> {
        self.is_in_transaction = true;
        match self.dialect() {
            Dialect::Sqlite => self.brief_script(sqlite).await,
            Dialect::Postgres => self.brief_script(&format!("{postgres}; {PLAN_AS_NEEDED}")).await,
        }
    }

    pub(super) async fn brief_script(&mut self, sql: &str) -> Result<()> {
        within(SILENCE_LIMIT, self.script(sql)).await.context("the database does not answer")?
    }

    /// Every read until the end sees the same moment.
    pub async fn begin_reading(&mut self) -> Result<()> {
        self.begin_with("BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await
    }

    /// SQLite takes its write lock at once, so that a locked database fails before anything has changed.
    pub async fn begin_writing(&mut self) -> Result<()> {
        if !self.is_writer && self.dialect() == Dialect::Sqlite {
            self.script(WRITER_SETTINGS).await?;
        }
        self.is_writer = true;
        self.begin_with("BEGIN IMMEDIATE", "BEGIN").await
    }

    /// For writing that depends on what it reads: transactions of one name take turns.
    pub async fn begin_in_turn(&mut self, name: &'static str) -> Result<()> {
        // An instance that is paused during its turn must not hold up the others.
        let postgres = format!(
            "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '4s'; SELECT pg_advisory_xact_lock({})",
            advisory_key(name)
        );
        self.begin_with("BEGIN IMMEDIATE", &postgres).await
    }

    /// As `begin_in_turn`, for work that takes as long as the data is large: it waits for its turn however long that
    /// takes, and none of its statements is cut short.
    pub async fn begin_long_turn(&mut self, name: &'static str) -> Result<()> {
        if self.dialect() == Dialect::Sqlite {
            return self.begin_writing().await;
        }
        self.is_in_transaction = true;
        self.script(format!(
            "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '2min'; SET LOCAL statement_timeout = 0;
             SET LOCAL lock_timeout = 0; {PLAN_AS_NEEDED}; SELECT pg_advisory_xact_lock({})",
            advisory_key(name)
        ))
        .await
    }

    pub async fn commit(&mut self) -> Result<()> {
        query("COMMIT").execute(&mut *self).await?;
        self.is_in_transaction = false;
        Ok(())
    }

    pub(super) async fn roll_back(&mut self) {
        // SQLite objects if it has rolled back by itself, as on a full disk. Any other failure breaks the connection.
        _ = self.brief_script("ROLLBACK").await;
        self.is_in_transaction = false;
    }

    pub async fn close(self) {
        // Nothing is lost if the goodbye fails.
        _ = match self.driver {
            Driver::Sqlite(db) => db.close().await,
            Driver::Postgres(db) => db.close().await,
        };
    }
}
