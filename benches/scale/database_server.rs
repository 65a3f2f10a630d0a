//! A PostgreSQL server with ordinary production settings: every commit is flushed to disk.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::postgres::{Postgres, programs};

const SETTINGS: &str = "shared_buffers = 4GB
effective_cache_size = 12GB
work_mem = 16MB
max_wal_size = 4GB
checkpoint_timeout = 15min
random_page_cost = 1.1";

pub struct DatabaseServer {
    pub url: String,
    pub data_folder: PathBuf,
    is_kept: bool,
    postgres: Option<Postgres>,
}

impl DatabaseServer {
    pub fn start(is_kept: bool) -> Result<Self> {
        let (programs, mut postgres) = programs().zip(Postgres::start()).context("PostgreSQL is not installed")?;
        postgres.configure(SETTINGS);
        postgres.restart();
        let url = postgres.url();
        let shown = Command::new(programs.join("psql")).args(["-XAtc", "SHOW data_directory", &url]).output()?;
        ensure!(shown.status.success(), "psql failed: {}", String::from_utf8_lossy(&shown.stderr));
        let data_folder = String::from_utf8(shown.stdout)?.trim_end().into();
        Ok(Self { url, data_folder, is_kept, postgres: Some(postgres) })
    }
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
