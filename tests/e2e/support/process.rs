//! Child processes that never outlive their test.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use settlewatch_testkit::Scratch;
use tempfile::TempDir;

use super::runtime::eventually;

/// Killed when dropped. If a test is failing, the end of its log is printed.
pub struct Process {
    child: Child,
    pub(super) folder: Option<PathBuf>,
    stdout: Capture,
    stderr: Capture,
    /// Its folder and its database last as long as it does, even if its `Install` does not.
    pub(super) storage: Option<(Arc<TempDir>, Arc<Scratch>)>,
}

#[derive(Debug)]
pub struct Finished {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let stdout = Capture::of(child.stdout.take().unwrap());
        let stderr = Capture::of(child.stderr.take().unwrap());
        Self { child, folder: command.get_current_dir().map(Path::to_owned), stdout, stderr, storage: None }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed so far, on both streams.
    pub fn output(&self) -> String {
        self.stdout.text() + &self.stderr.text()
    }

    /// Waits for `marker` in the output, and returns the socket address that follows it.
    #[track_caller]
    pub fn address_after(&mut self, marker: &str) -> String {
        eventually(marker, || {
            let output = self.output();
            let Some((_, rest)) = output.split_once(marker) else {
                assert!(self.is_running(), "it exited before it printed {marker:?}");
                return Err(output);
            };
            Ok(rest.chars().take_while(|c| c.is_ascii_digit() || ".:".contains(*c)).collect())
        })
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn wait(mut self) -> Finished {
        let status = eventually("its exit", || self.child.try_wait().unwrap().ok_or("still running".to_owned()));
        Finished { code: status.code(), stdout: self.stdout.finish(), stderr: self.stderr.finish() }
    }

    /// `name` is without its `SIG`.
    #[track_caller]
    pub fn signal(&self, name: &str) {
        let kill = Command::new("sh").args(["-c", "kill -$0 $1", name, &self.id().to_string()]).status();
        assert!(kill.unwrap().success());
    }

    /// Sends SIGTERM and waits.
    #[track_caller]
    pub fn terminate(mut self) -> Finished {
        assert!(self.is_running(), "it had already exited");
        self.signal("TERM");
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if it has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
        let log = self.stderr.finish();
        if std::thread::panicking() && !log.is_empty() {
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- the end of a child's log ---\n{}", lines[lines.len().saturating_sub(30)..].join("\n"));
        }
    }
}

impl Finished {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.output());
        self
    }

    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

/// Drains a pipe in whole lines, so that the child never blocks on it.
struct Capture {
    text: Arc<Mutex<String>>,
    reader: Option<JoinHandle<()>>,
}

impl Capture {
    fn of(pipe: impl Read + Send + 'static) -> Self {
        let text = Arc::<Mutex<String>>::default();
        let sink = text.clone();
        let reader = std::thread::spawn(move || {
            for line in BufReader::new(pipe).lines().map_while(Result::ok) {
                sink.lock().unwrap().extend([&line, "\n"]);
            }
        });
        Self { text, reader: Some(reader) }
    }

    fn text(&self) -> String {
        self.text.lock().unwrap().clone()
    }

    fn finish(&mut self) -> String {
        if let Some(reader) = self.reader.take() {
            reader.join().unwrap();
        }
        self.text()
    }
}
