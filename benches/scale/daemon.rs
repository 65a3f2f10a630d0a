//! The running daemon, seen through its API and its metrics.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::books::Counts;
use crate::http::{Client, Door};
use crate::node::Sales;
use crate::process;
use crate::progress::{Progress, wait_for};

/// If it is dropped and not stopped, the measure has failed, so the end of its log is shown.
pub struct Daemon {
    pub door: Door,
    child: Child,
    log: PathBuf,
    has_stopped: bool,
}

impl Daemon {
    pub fn start(mut command: Command, door: Door, log: PathBuf, probe: &str) -> Result<Self> {
        let child = command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let mut daemon = Self { door, child, log, has_stopped: false };
        wait_for(probe, || {
            if let Some(status) = daemon.child.try_wait()? {
                bail!("the daemon ended with {status}");
            }
            Ok(daemon.client().and_then(|mut client| client.get(probe).map(drop)).err().map(|why| format!("{why:#}")))
        })?;
        Ok(daemon)
    }

    pub fn client(&self) -> Result<Client> {
        Client::connect(&self.door)
    }

    pub fn post_orders(&self, sales: &Sales) -> Result<()> {
        self.client()?.post_all("/v1/orders", (0..sales.count).map(|sale| sales.order(sale)))
    }

    /// Waits until the block is final, and no backfill or look-up is outstanding.
    pub fn catch_up(&self, block: u64) -> Result<()> {
        let mut client = self.client()?;
        wait_for(&format!("block {block}"), || {
            let status: Value = client.get_json("/v1/status")?;
            let is_there = status["final_block"].as_u64() >= Some(block) && status["caught_up"] == true;
            Ok((!is_there).then(|| status.to_string()))
        })
    }

    /// Catches up, and waits until the orders and refunds have exactly these statuses.
    pub fn wait_for_books(&self, block: u64, expected: &Counts) -> Result<()> {
        self.catch_up(block)?;
        let mut client = self.client()?;
        wait_for(&format!("books with {expected}"), || {
            let counts = Counts::from_metrics(&String::from_utf8_lossy(client.get("/metrics")?));
            Ok((counts != *expected).then(|| format!("they have {counts}")))
        })
    }

    /// Pages through a list such as `/v1/transfers`, which no metric counts.
    pub fn expect_listed(&self, path: &str, expected: u64) -> Result<()> {
        #[derive(Deserialize)]
        struct Page {
            data: Vec<IgnoredAny>,
            next: Option<String>,
        }

        let (mut client, mut progress) = (self.client()?, Progress::new(format!("counting {path}")));
        let (mut count, mut query) = (0, Some(String::new()));
        while let Some(cursor) = query {
            let page: Page = client.get_json(&format!("{path}?limit=1000&{cursor}"))?;
            count += page.data.len() as u64;
            query = page.next.map(|next| serde_urlencoded::to_string([("cursor", next)])).transpose()?;
            progress.report(|| count.to_string());
        }
        ensure!(count == expected, "{path} lists {count}, not {expected}");
        Ok(())
    }

    pub fn peak_megabytes(&self) -> Result<u64> {
        process::peak_megabytes(self.child.id()).context("the daemon has ended")
    }

    pub fn processor_time(&self) -> Result<Duration> {
        process::processor_time(self.child.id())
    }

    pub fn stop(mut self) -> Result<()> {
        Command::new("sh").args(["-c", r#"kill -TERM "$0""#, &self.child.id().to_string()]).status()?;
        wait_for("the daemon to stop", || Ok(self.child.try_wait()?.is_none().then(|| "it still runs".to_owned())))?;
        self.has_stopped = true;
        Ok(())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if !self.has_stopped {
            let _ = self.child.kill();
            let _ = self.child.wait();
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!("The daemon's log ends:\n{}", lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }
}
