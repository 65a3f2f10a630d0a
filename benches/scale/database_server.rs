//! A PostgreSQL server with ordinary production settings: every commit is flushed to disk.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::postgres::{Postgres, programs};
use crate::process;

const SETTINGS: &str = "shared_buffers = 4GB
effective_cache_size = 12GB
work_mem = 16MB
max_wal_size = 4GB
checkpoint_timeout = 15min
random_page_cost = 1.1";

pub struct DatabaseServer {
    pub url: String,
    data_folder: PathBuf,
    is_kept: bool,
    postgres: Option<Postgres>,
}

impl DatabaseServer {
    pub fn start(is_kept: bool) -> Result<Self> {
        let mut postgres = Postgres::start().context("PostgreSQL is not installed")?;
        postgres.configure(SETTINGS);
        postgres.restart();
        let url = postgres.url();
        let data_folder = ask(&url, "SHOW data_directory")?.into();
        Ok(Self { url, data_folder, is_kept, postgres: Some(postgres) })
    }

    /// Without the write-ahead log, whose size is a setting.
    pub fn bytes(&self) -> Result<u64> {
        Ok(ask(&self.url, "SELECT pg_database_size(current_database())")?.parse()?)
    }

    /// Of all the server's processes so far.
    pub fn processor_time(&self) -> Result<Duration> {
        let pid_file = std::fs::read_to_string(self.data_folder.join("postmaster.pid"))?;
        process::processor_time(pid_file.lines().next().unwrap_or_default().parse()?)
    }
}

fn ask(url: &str, query: &str) -> Result<String> {
    let psql = programs().context("PostgreSQL is not installed")?.join("psql");
    let shown = Command::new(psql).args(["-XAtc", query, url]).output()?;
    ensure!(shown.status.success(), "psql failed: {}", String::from_utf8_lossy(&shown.stderr));
    Ok(String::from_utf8(shown.stdout)?.trim_end().to_owned())
}

impl Drop for DatabaseServer {
    fn drop(&mut self) {
        if let Some(mut postgres) = self.postgres.take_if(|_| self.is_kept) {
            postgres.stop();
            // Dropping it would delete its folder.
            std::mem::forget(postgres);
            eprintln!("  PostgreSQL's data is kept in {}", self.data_folder.display());
        }
    }
}
