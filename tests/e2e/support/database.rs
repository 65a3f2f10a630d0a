//! Another program's connection to the daemon's SQLite file.

use std::path::Path;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, SqliteConnection};

use super::runtime::{PATIENCE, block_on};

pub struct Database(SqliteConnection);

impl Database {
    pub fn open(file: &Path) -> Self {
        Self(block_on(SqliteConnectOptions::new().filename(file).busy_timeout(PATIENCE).connect()).unwrap())
    }

    /// Returns how many rows changed.
    #[track_caller]
    pub fn execute(&mut self, sql: &'static str) -> u64 {
        block_on(sqlx::raw_sql(sql).execute(&mut self.0)).unwrap().rows_affected()
    }
}
