//! A private PostgreSQL server on loopback. It needs nothing else of the tests, so the benchmarks use it too.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// The server refuses to run as root, which hands it to `nobody`.
const NOBODY: u32 = 65_534;
const START_LIMIT: Duration = Duration::from_secs(90);

/// Stopped and deleted when dropped.
pub struct Postgres {
    pub port: u16,
    pub password: String,
    programs: PathBuf,
    folder: TempDir,
    is_root: bool,
    server: Option<Child>,
}

/// The folder of PostgreSQL's programs: on the path, or where Debian keeps them.
pub fn programs() -> Option<PathBuf> {
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let newest = debian.map(|version| version.path().join("bin")).filter(|bin| bin.join("initdb").exists()).max();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&path).find_map(|folder| folder.join("initdb").canonicalize().ok());
    on_path.and_then(|initdb| initdb.parent().map(Path::to_owned)).or(newest)
}

#[track_caller]
fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

impl Postgres {
    /// With PostgreSQL's default settings. `None` if it is not installed.
    pub fn start() -> Option<Self> {
        let folder = TempDir::new().unwrap();
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let password = format!("{:032x}", fastrand::u128(..));
        let mut this = Self { port, password, programs: programs()?, folder, is_root, server: None };
        this.hand_over(this.folder.path());
        let password_file = this.write("password", this.password.as_bytes());
        // A language's collation, as most servers have, under which text does not sort by its bytes.
        run(this
            .command("initdb")
            .args(["--pgdata=data", "--username=settlewatch", "--auth=scram-sha-256", "--no-sync", "--encoding=UTF8"])
            .args(["--locale=C", "--locale-provider=icu", "--icu-locale=en-US", "--pwfile"])
            .arg(password_file));
        this.configure(&format!("listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = ''"));
        this.resume();
        Some(this)
    }

    pub fn url(&self) -> String {
        format!("postgres://settlewatch:{}@127.0.0.1:{}/postgres", self.password, self.port)
    }

    /// Adds lines to `postgresql.conf`, which count from the next start.
    pub fn configure(&self, lines: &str) {
        let path = self.folder.path().join("data/postgresql.conf");
        fs::write(&path, format!("{}{lines}\n", fs::read_to_string(&path).unwrap())).unwrap();
    }

    /// Writes a file that only the server may read.
    pub fn write(&self, name: &str, content: &[u8]) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        self.hand_over(&path);
        path
    }

    /// Ends every session and shuts down, as `systemctl stop` does.
    pub fn stop(&mut self) {
        self.end("fast");
    }

    /// Stops with no checkpoint, so that the next start must recover.
    pub fn crash(&mut self) {
        self.end("immediate");
    }

    /// Starts again on the same port, and returns once it takes connections.
    pub fn resume(&mut self) {
        assert!(self.server.is_none(), "it is running");
        let log_path = self.folder.path().join("log");
        let mut start = self.command("postgres");
        start.args(["-D", "data"]).stdout(Stdio::null()).stderr(File::create(&log_path).unwrap());
        let mut is_ready = self.command("pg_isready");
        is_ready.args(["-q", "-h", "127.0.0.1", "-U", "settlewatch", "-p", &self.port.to_string()]);
        let (server, started) = (self.server.insert(start.spawn().unwrap()), Instant::now());
        while !is_ready.status().unwrap().success() {
            let may_yet = server.try_wait().unwrap().is_none() && started.elapsed() < START_LIMIT;
            assert!(may_yet, "PostgreSQL did not start: {}", fs::read_to_string(&log_path).unwrap());
            std::thread::sleep(Duration::from_millis(25));
        }
    }

    pub fn restart(&mut self) {
        self.stop();
        self.resume();
    }

    fn end(&mut self, mode: &str) {
        if let Some(mut server) = self.server.take() {
            // It fails only if the server has already gone.
            _ = self.command("pg_ctl").args(["stop", "-D", "data", "--no-wait", "--mode", mode]).output();
            _ = server.wait();
        }
    }

    fn hand_over(&self, path: &Path) {
        if self.is_root {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
