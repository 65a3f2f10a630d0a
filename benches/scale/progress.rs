//! Says on stderr how long work is going, and gives up on work that has stopped.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

const REPORT_EVERY: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

pub struct Progress {
    what: String,
    began: Instant,
    reported: Instant,
}

impl Progress {
    pub fn new(what: impl Into<String>) -> Self {
        Self { what: what.into(), began: Instant::now(), reported: Instant::now() }
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn report(&mut self, state: impl FnOnce() -> String) {
        if self.reported.elapsed() >= REPORT_EVERY {
            self.reported = Instant::now();
            eprintln!("  {}, after {:.0?}: {}", self.what, self.elapsed(), state());
        }
    }
}

/// Asks until `lack` finds nothing lacking. The pause is a hundredth of the wait so far, and 1 ms at least.
pub fn wait_for(what: &str, mut lack: impl FnMut() -> Result<Option<String>>) -> Result<()> {
    let mut progress = Progress::new(format!("waiting for {what}"));
    while let Some(state) = lack()? {
        ensure!(progress.elapsed() < LONGEST_WAIT, "waited {LONGEST_WAIT:?} for {what}: {state}");
        progress.report(|| state);
        std::thread::sleep((progress.elapsed() / 100).max(Duration::from_millis(1)));
    }
    Ok(())
}
