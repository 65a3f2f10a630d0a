//! A folder with a config file and a database, in which to run the binary.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use serde_json::Value;
use settlewatch_testkit::Scratch;
use tempfile::TempDir;

use super::daemon::Daemon;
use super::database::Database;
use super::process::{Finished, Process};
use super::runtime::eventually;

pub const BINARY: &str = env!("CARGO_BIN_EXE_settlewatch");

pub struct Install {
    folder: Arc<TempDir>,
    /// Dotted keys, with values in TOML.
    settings: BTreeMap<&'static str, String>,
    scratch: Arc<Scratch>,
}

impl Install {
    /// Takes the node's URL first of all, since the defaults are public endpoints.
    pub fn new(rpc_url: &str) -> Self {
        let install =
            Self { folder: TempDir::new().unwrap().into(), settings: BTreeMap::new(), scratch: Scratch::new().into() };
        let schema = install.scratch.is_postgres().then(|| install.scratch.url.clone());
        let install = install
            .set("chain.rpc_urls", [rpc_url])
            .set("chain.poll_interval", "50ms")
            .set("chain.requests_per_second", 10_000)
            .set("api.listen", "127.0.0.1:0");
        match schema {
            Some(url) => install.set("database.url", url),
            None => install.on_sqlite(),
        }
    }

    /// For commands that need no node.
    pub fn offline() -> Self {
        Self::new("http://127.0.0.1:1")
    }

    /// Keeps to the file at `database()`, even when the other tests run on PostgreSQL.
    pub fn on_sqlite(self) -> Self {
        let url = format!("sqlite://{}", self.database().display());
        self.set("database.url", url)
    }

    fn database_url(&self) -> String {
        serde_json::from_str(&self.settings["database.url"]).unwrap()
    }

    pub fn connect(&self) -> Database {
        Database::open(&self.database_url())
    }

    pub fn set(self, key: &'static str, value: impl Into<Value>) -> Self {
        // JSON's strings, numbers and arrays are TOML's too.
        self.set_toml(key, value.into().to_string())
    }

    pub fn with_webhook(self, table: &str) -> Self {
        self.set("alerts.retry_initial", "100ms").set_toml("alerts.webhook", format!("[{{ {table} }}]"))
    }

    pub fn set_toml(mut self, key: &'static str, value: String) -> Self {
        self.settings.insert(key, value);
        self.save()
    }

    /// Leaves a key at its default.
    pub fn unset(mut self, key: &str) -> Self {
        self.settings.remove(key);
        self.save()
    }

    fn save(self) -> Self {
        let config: String = self.settings.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        self.write("config.toml", &config);
        self
    }

    pub fn database(&self) -> PathBuf {
        self.folder.path().join("settlewatch.db")
    }

    /// Writes a file that commands can name by `name` alone.
    pub fn write(&self, name: &str, content: &str) {
        std::fs::write(self.folder.path().join(name), content).unwrap();
    }

    /// A program to run in the folder, free of the developer's own settings and proxy.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).env("NO_PROXY", "127.0.0.1").env_remove("RUST_LOG");
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("SETTLEWATCH_")) {
            command.env_remove(name);
        }
        command
    }

    /// Starts a subcommand with the config file.
    pub fn spawn(&self, args: &[&str]) -> Process {
        let mut process = Process::spawn(self.command(BINARY).args(args).args(["--config", "config.toml"]));
        process.storage = Some((self.folder.clone(), self.scratch.clone()));
        process
    }

    /// Runs a subcommand with the config file, to its end.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Finished {
        self.spawn(args).wait()
    }

    /// Returns the token.
    #[track_caller]
    pub fn create_key(&self, name: &str, role: &str) -> String {
        self.run(&["keys", "create", name, "--role", role]).expect_code(0).stdout.trim().to_owned()
    }

    #[track_caller]
    pub fn start(&self) -> Daemon {
        Daemon::listening(self.spawn(&["run"]))
    }

    /// Also returns the code of the sign-in link. The daemon ends when its terminal closes.
    #[track_caller]
    pub fn start_on_a_terminal(&self) -> (Daemon, String) {
        let on_a_terminal = "import pty, sys; pty.spawn(sys.argv[1:])";
        let arguments = ["-c", on_a_terminal, BINARY, "run", "--config", "config.toml"];
        let daemon = Daemon::listening(Process::spawn(self.command("python3").args(arguments)));
        let code = eventually("a sign-in link", || {
            let output = daemon.process.output();
            let rest = output.split_once(&format!("{}/#sign-in=", daemon.url)).ok_or_else(|| output.clone())?.1;
            Ok(rest.chars().take_while(char::is_ascii_hexdigit).collect())
        });
        (daemon, code)
    }
}
