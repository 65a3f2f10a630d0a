//! The real binary, with a folder and a database of its own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::database_server::DatabaseServer;
use crate::http::{Client, Door, free_address};
use crate::node::{Node, Sales};
use crate::progress::{Progress, wait_for};
use crate::{Database, Run};

/// The most records that the API takes in one array.
pub const BATCH: u64 = 10_000;

pub fn batches(numbers: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    numbers.clone().step_by(BATCH as usize).map(move |first| first..numbers.end.min(first + BATCH))
}

pub struct Install {
    binary: PathBuf,
    /// Dotted keys, with values in TOML.
    settings: BTreeMap<&'static str, String>,
    server: Option<DatabaseServer>,
    folder: tempfile::TempDir,
}

impl Install {
    /// Follows the node with no rate limit, and takes each block as final.
    pub fn new(run: &Run, name: &str, node: &Node) -> Result<Self> {
        let parent = run.options.keep.clone().unwrap_or_else(std::env::temp_dir);
        fs::create_dir_all(&parent)?;
        let is_kept = run.options.keep.is_some();
        let folder = tempfile::Builder::new()
            .prefix(&format!("settlewatch-{name}-{}-{}-", run.database.name(), run.scale))
            .disable_cleanup(is_kept)
            .tempdir_in(parent.canonicalize()?)?;
        let server = (run.database == Database::Postgres).then(|| DatabaseServer::start(is_kept)).transpose()?;
        let url = server.as_ref().map_or("sqlite://settlewatch.db", |server| &server.url).to_owned();
        let mut install =
            Self { binary: run.options.binary.canonicalize()?, settings: BTreeMap::new(), server, folder };
        install.set("database.url", url);
        install.set("chain.rpc_urls", [format!("http://{}", node.server.address)]);
        install.set("chain.requests_per_second", 1_000_000);
        install.set("api.requests_per_second", 1_000_000);
        install.set("chain.confirmations", "1");
        Ok(install)
    }

    /// JSON's strings, numbers and arrays are TOML's too.
    pub fn set(&mut self, key: &'static str, value: impl Into<Value>) {
        self.set_toml(key, value.into().to_string());
    }

    pub fn set_toml(&mut self, key: &'static str, value: String) {
        self.settings.insert(key, value);
    }

    pub fn unset(&mut self, key: &str) {
        self.settings.remove(key);
    }

    /// The shortest interval that the configuration allows.
    pub fn poll_fast(&mut self) {
        self.set("chain.poll_interval", "10ms");
    }

    /// The database, with its write-ahead log.
    pub fn gigabytes(&self) -> f64 {
        bytes_under(self.server.as_ref().map_or(self.folder.path(), |server| &server.data_folder)) as f64 / 1e9
    }

    /// Starts the daemon, and returns once `probe` succeeds.
    pub fn start(&mut self, probe: &str) -> Result<Daemon> {
        let (address, log) = (free_address()?, self.folder.path().join("settlewatch.log"));
        self.set("api.listen", address.to_string());
        let config: String = self.settings.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        fs::write(self.folder.path().join("config.toml"), config)?;
        let child = Command::new(&self.binary)
            .args(["run", "--config", "config.toml"])
            .current_dir(self.folder.path())
            .env_clear()
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::options().create(true).append(true).open(&log)?)
            .spawn()
            .with_context(|| format!("cannot start {}", self.binary.display()))?;
        let mut daemon = Daemon {
            door: Door { address, key_file: Some(self.folder.path().join("settlewatch.key")) },
            child,
            log,
            has_stopped: false,
        };
        wait_for(probe, || {
            if let Some(status) = daemon.child.try_wait()? {
                bail!("the daemon ended with {status}");
            }
            Ok(daemon.client().and_then(|mut client| client.get(probe).map(drop)).err().map(|why| format!("{why:#}")))
        })?;
        Ok(daemon)
    }
}

fn bytes_under(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_under(&entry.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |file| file.len()),
    }
}

/// If it is dropped and not stopped, the measure has failed, so the end of its log is shown.
pub struct Daemon {
    pub door: Door,
    child: Child,
    log: PathBuf,
    has_stopped: bool,
}

impl Daemon {
    /// The daemon closes idle connections, so each piece of work takes a new one.
    pub fn client(&self) -> Result<Client> {
        Client::connect(&self.door)
    }

    pub fn post_orders(&self, sales: &Sales, numbers: Range<u64>) -> Result<()> {
        let (mut client, mut progress) = (self.client()?, Progress::new("posting orders"));
        for batch in batches(numbers.clone()) {
            client.post_all("/v1/orders", batch.clone().map(|sale| sales.order(sale)))?;
            progress.report(|| format!("{} of {}", batch.end, numbers.end));
        }
        Ok(())
    }

    pub fn wait_for_final(&self, block: u64) -> Result<()> {
        self.wait_for_status(block, |_| true)
    }

    /// Also until no backfill or look-up is outstanding.
    pub fn catch_up(&self, block: u64) -> Result<()> {
        self.wait_for_status(block, |status| status["caught_up"] == true)
    }

    fn wait_for_status(&self, block: u64, holds: fn(&Value) -> bool) -> Result<()> {
        let mut client = self.client()?;
        wait_for(&format!("block {block}"), || {
            let status: Value = client.get_json("/v1/status")?;
            Ok((status["final_block"].as_u64() < Some(block) || !holds(&status)).then(|| status.to_string()))
        })
    }

    /// Checks a count of records, such as `orders` that are `paid`, against the metrics.
    pub fn expect_count(&self, records: &str, status: &str, expected: u64) -> Result<()> {
        let metrics = String::from_utf8_lossy(self.client()?.get("/metrics")?).into_owned();
        let series = format!("settlewatch_{records}{{status=\"{status}\"}} ");
        let count = metrics.lines().find_map(|line| line.strip_prefix(&series)?.parse().ok()).unwrap_or(0);
        ensure!(expected == count, "{count} {records} are {status}, not {expected}");
        Ok(())
    }

    /// Resident memory now, and at its highest.
    pub fn megabytes(&self) -> Result<[u64; 2]> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let field = |name| {
            let kibibytes = status.split_once(name).and_then(|(_, rest)| rest.split_whitespace().next());
            anyhow::Ok(kibibytes.context("the daemon has ended")?.parse::<u64>()? * 1_024 / 1_000_000)
        };
        Ok([field("VmRSS:")?, field("VmHWM:")?])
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
