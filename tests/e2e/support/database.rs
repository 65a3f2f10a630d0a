//! Another program's connection to the daemon's database.

use std::str::FromStr;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection, SqliteConnection};

use super::runtime::{PATIENCE, block_on};

pub enum Database {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

impl Database {
    pub fn open(url: &str) -> Self {
        if url.starts_with("sqlite:") {
            let options = SqliteConnectOptions::from_str(url).unwrap().busy_timeout(PATIENCE);
            Self::Sqlite(block_on(options.connect()).unwrap())
        } else {
            Self::Postgres(block_on(PgConnection::connect(url)).unwrap())
        }
    }

    /// Returns how many rows changed.
    #[track_caller]
    pub fn execute(&mut self, sql: &str) -> u64 {
        let sql = AssertSqlSafe(sql);
        match self {
            Self::Sqlite(db) => block_on(sqlx::raw_sql(sql).execute(db)).unwrap().rows_affected(),
            Self::Postgres(db) => block_on(sqlx::raw_sql(sql).execute(db)).unwrap().rows_affected(),
        }
    }

    /// The first column of each row, which must be text.
    #[track_caller]
    pub fn texts(&mut self, sql: &str) -> Vec<String> {
        let sql = AssertSqlSafe(sql);
        match self {
            Self::Sqlite(db) => block_on(sqlx::query_scalar(sql).fetch_all(db)).unwrap(),
            Self::Postgres(db) => block_on(sqlx::query_scalar(sql).fetch_all(db)).unwrap(),
        }
    }

    /// Keeps the daemon from storing orders until `ROLLBACK`.
    pub fn block_writes(&mut self) {
        self.lock("BEGIN; LOCK orders IN EXCLUSIVE MODE");
    }

    /// Keeps it from storing its place in the chain too.
    pub fn block_all_writes(&mut self) {
        self.lock("BEGIN; LOCK orders, settings IN EXCLUSIVE MODE");
    }

    fn lock(&mut self, on_postgres: &'static str) {
        let is_sqlite = matches!(self, Self::Sqlite(_));
        self.execute(if is_sqlite { "BEGIN IMMEDIATE" } else { on_postgres });
    }
}
