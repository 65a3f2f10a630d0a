//! `migrate` and `backup`.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use clap::Args;

use crate::config::Config;
use crate::daemon::stop_signal;
use crate::store::copy::{self, Counts};
use crate::store::{InUse, Location};

#[derive(Args)]
pub struct Migrate {
    /// A TOML file, whose database.url is the database to copy
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// An empty PostgreSQL database, or a new SQLite file. A password may come from PGPASSWORD
    #[arg(long, value_name = "URL")]
    to: String,
}

#[derive(Args)]
pub struct Backup {
    /// A TOML file, whose database.url is the database to copy
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A new file. It is an SQLite database, whichever kind it was made from
    file: PathBuf,
}

impl Migrate {
    pub async fn run(self) -> Result<()> {
        let config = Config::load(self.config.as_deref())?;
        let target = Location::parse(&self.to).map_err(|error| anyhow!("--to: {error}"))?;
        let counts = match unless_stopped(copy::migrate(&config, &target)).await {
            Err(error) if error.is::<InUse>() => bail!("settlewatch is running on this database; stop it first"),
            counts => counts?,
        };
        for (table, rows) in counts.iter().filter(|(_, rows)| *rows > 0) {
            say!("{rows:>12}  {table}");
        }
        say!("Copied {} rows, and each table's count agrees. Set database.url to the new database.", total(&counts));
        Ok(())
    }
}

impl Backup {
    pub async fn run(self) -> Result<()> {
        let config = Config::load(self.config.as_deref())?;
        let counts = unless_stopped(copy::backup(&config, &self.file)).await?;
        say!("Saved {} rows in {}.", total(&counts), self.file.display());
        Ok(())
    }
}

fn total(counts: &Counts) -> i64 {
    counts.iter().map(|(_, rows)| rows).sum()
}

/// Dropping the copy, unlike dying in it, removes its unfinished file.
async fn unless_stopped(copy: impl Future<Output = Result<Counts>>) -> Result<Counts> {
    let stop = stop_signal()?;
    tokio::select! {
        counts = copy => counts,
        _ = stop => bail!("interrupted before the copy was whole"),
    }
}
