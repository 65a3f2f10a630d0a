//! A PostgreSQL server with ordinary production settings: every commit is flushed to disk.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::{Context, Result, ensure};

use crate::daemon::end;
use crate::http::free_address;
use crate::progress::wait_for;

const NOBODY: u32 = 65_534;
const SETTINGS: [&str; 8] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "shared_buffers=4GB",
    "effective_cache_size=12GB",
    "work_mem=16MB",
    "max_wal_size=4GB",
    "checkpoint_timeout=15min",
    "random_page_cost=1.1",
];

pub struct Postgres {
    port: u16,
    child: Child,
}

/// Debian keeps the server's programs off the PATH.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let found = versions.map(|version| version.path().join("bin").join(name)).filter(|path| path.exists());
    found.max().unwrap_or(name.into())
}

impl Postgres {
    pub fn start(folder: &Path) -> Result<Self> {
        let (data, log) = (folder.join("postgres"), folder.join("postgres.log"));
        fs::create_dir(&data)?;
        // The server refuses to run as root.
        let is_root = data.metadata()?.uid() == 0;
        if is_root {
            fs::set_permissions(folder, Permissions::from_mode(0o755))?;
            std::os::unix::fs::chown(&data, Some(NOBODY), Some(NOBODY))?;
        }
        let command = |name| {
            let mut command = Command::new(program(name));
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command.current_dir("/").env("PGDATA", &data);
            command
        };

        let options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"];
        let made = command("initdb").args(options).output().context("cannot run PostgreSQL's initdb")?;
        ensure!(made.status.success(), "initdb failed: {}", String::from_utf8_lossy(&made.stderr));
        let port = free_address()?.port();
        let child = command("postgres")
            .arg(format!("--port={port}"))
            .args(SETTINGS.map(|setting| format!("--{setting}")))
            .stderr(File::create(&log)?)
            .spawn()?;
        let mut server = Self { port, child };
        wait_for("PostgreSQL", || {
            ensure!(server.child.try_wait()?.is_none(), "PostgreSQL ended: {}", fs::read_to_string(&log)?);
            let ready = command("pg_isready").args(["--dbname", &server.url()]).output()?;
            Ok((!ready.status.success()).then(|| String::from_utf8_lossy(&ready.stdout).into_owned()))
        })?;
        Ok(server)
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // With no last checkpoint, which can take minutes. A kept database recovers at its next start.
        let _ = end(&mut self.child, "QUIT");
    }
}
