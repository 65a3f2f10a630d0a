//! Says on stderr how long work is going, and gives up on work that has stopped or run out of time.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

const REPORT_EVERY: Duration = Duration::from_secs(10);
/// Books that have come out wrong stay so, and need not use up the whole time limit.
const LONGEST_STALL: Duration = Duration::from_secs(600);

/// When the current measure began, and how long it may take. Every request and every wait looks here.
static LIMIT: Mutex<Option<(Instant, Duration)>> = Mutex::new(None);

pub fn start_time_limit(limit: Duration) {
    *LIMIT.lock().unwrap() = Some((Instant::now(), limit));
}

pub fn time_left() -> Result<Duration> {
    let (began, limit) = LIMIT.lock().unwrap().context("no measure has begun")?;
    let left = limit.saturating_sub(began.elapsed());
    ensure!(!left.is_zero(), "the time limit of {} has passed", humantime::format_duration(limit));
    Ok(left)
}

pub struct Progress {
    what: String,
    began: Instant,
    reported: Instant,
}

impl Progress {
    pub fn new(what: impl Into<String>) -> Self {
        Self { what: what.into(), began: Instant::now(), reported: Instant::now() }
    }

    fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn report(&mut self, state: impl FnOnce() -> String) {
        if self.reported.elapsed() >= REPORT_EVERY {
            self.reported = Instant::now();
            eprintln!("  {}, after {:.0?}: {}", self.what, self.elapsed(), state());
        }
    }
}

/// Asks until `lack` finds nothing lacking. The pause is a hundredth of the wait so far, from 1 to 250 ms.
pub fn wait_for(what: &str, mut lack: impl FnMut() -> Result<Option<String>>) -> Result<()> {
    let mut progress = Progress::new(format!("waiting for {what}"));
    let (mut last, mut changed) = (String::new(), Instant::now());
    loop {
        let state = time_left().and_then(|_| lack()).with_context(|| format!("waiting for {what} ({last})"))?;
        let Some(state) = state else { return Ok(()) };
        if state != last {
            (last, changed) = (state, Instant::now());
        }
        ensure!(changed.elapsed() < LONGEST_STALL, "waiting for {what}, nothing changed in {LONGEST_STALL:?}: {last}");
        progress.report(|| last.clone());
        std::thread::sleep((progress.elapsed() / 100).clamp(Duration::from_millis(1), Duration::from_millis(250)));
    }
}
