//! The binary to measure, with a folder, settings and a database of its own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use crate::daemon::Daemon;
use crate::database_server::DatabaseServer;
use crate::http::{Door, free_address};
use crate::node::Node;
use crate::{Database, Run};

pub struct Install {
    binary: PathBuf,
    /// Dotted keys, with values in TOML.
    settings: BTreeMap<&'static str, String>,
    server: Option<DatabaseServer>,
    folder: tempfile::TempDir,
}

impl Install {
    /// Polls the node as often as is allowed, with no rate limit, and takes each block as final.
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
        install.set("api.client_timeout", "24h");
        install.set("chain.poll_interval", "10ms");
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

    /// For measures that wait for no block, where polls would only take the processor from the load.
    pub fn poll_once_a_block(&mut self) {
        self.set("chain.poll_interval", "200ms");
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Stop the daemon first, so that SQLite has folded its log into the file.
    pub fn database_bytes(&self) -> Result<u64> {
        let size = |name| fs::metadata(self.path(name)).map(|file| file.len());
        match &self.server {
            Some(server) => server.bytes(),
            None => Ok(size("settlewatch.db")? + size("settlewatch.db-wal").unwrap_or(0)),
        }
    }

    /// SQLite has no server: its time is the daemon's.
    pub fn server_processor_time(&self) -> Result<Duration> {
        self.server.as_ref().map_or(Ok(Duration::ZERO), DatabaseServer::processor_time)
    }

    /// One of the binary's commands, under these settings and no others.
    pub fn command(&self, name: &str) -> Result<Command> {
        let config: String = self.settings.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        fs::write(self.path("config.toml"), config)?;
        let mut command = Command::new(&self.binary);
        command.args([name, "--config", "config.toml"]).current_dir(self.folder.path()).env_clear();
        command.stdin(Stdio::null());
        Ok(command)
    }

    /// Starts the daemon, and returns once `probe` succeeds.
    pub fn start(&mut self, probe: &str) -> Result<Daemon> {
        let (address, log) = (free_address()?, self.path("settlewatch.log"));
        self.set("api.listen", address.to_string());
        let mut command = self.command("run")?;
        command.stdout(Stdio::null()).stderr(File::options().create(true).append(true).open(&log)?);
        Daemon::start(command, Door { address, key_file: self.path("settlewatch.key") }, log, probe)
    }
}
