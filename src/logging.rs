//! The log, on stderr, kept clear of any progress bar.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::MultiProgress;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

const REPEAT_FAILURES_AFTER: Duration = Duration::from_secs(60);
/// Past this many different ones, failures are logged every time.
const MOST_RECENT_FAILURES: usize = 256;

struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // A full disk or a closed pipe under the log must not stop the daemon.
        let _ = BARS.suspend(|| io::stderr().write_all(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `SETTLEWATCH_LOG` overrides the level. Libraries never log: at some levels they print URLs.
pub fn start(default: LevelFilter, as_json: bool) {
    let named = std::env::var("SETTLEWATCH_LOG").ok().filter(|level| !level.is_empty());
    let level = named.map_or(Ok(default), |level| level.parse()).unwrap_or_else(|_| {
        eprintln!("warning: SETTLEWATCH_LOG is ignored; the levels are error, warn, info and debug");
        default
    });
    let lines = tracing_subscriber::fmt::layer().with_writer(|| AboveBars).with_target(false);
    let lines = if as_json { lines.json().boxed() } else { lines.with_ansi(io::stderr().is_terminal()).boxed() };
    // Any command may upgrade the database, which takes long and cannot be undone.
    let of_upgrades = ["settlewatch::store::schema", "settlewatch::store::upgrade"]
        .map(|target| (target, level.max(LevelFilter::WARN)));
    let targets = Targets::new().with_target("settlewatch", level).with_targets(of_upgrades);
    _ = tracing_subscriber::registry().with(lines).with(targets).try_init();
}

#[derive(Default)]
struct RecentFailures(Vec<(String, Instant)>);

impl RecentFailures {
    fn is_news(&mut self, line: &str, now: Instant) -> bool {
        self.0.retain(|(_, at)| now.duration_since(*at) < REPEAT_FAILURES_AFTER);
        let is_news = self.0.iter().all(|(logged, _)| logged != line);
        if is_news && self.0.len() < MOST_RECENT_FAILURES {
            self.0.push((line.to_owned(), now));
        }
        is_news
    }
}

/// For work that fails again and again during an outage: the same line is logged once a minute.
pub fn failure(what: impl Display, error: &anyhow::Error) {
    static RECENT: LazyLock<Mutex<RecentFailures>> = LazyLock::new(Mutex::default);
    let line = format!("{what}: {error:#}");
    if RECENT.lock().unwrap_or_else(PoisonError::into_inner).is_news(&line, Instant::now()) {
        tracing::error!("{line}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_news_again_after_a_minute() {
        let (mut recent, start) = (RecentFailures::default(), Instant::now());
        let said = [("a", 0), ("a", 1), ("b", 2), ("a", 59), ("a", 60), ("b", 61)];
        let news = said.map(|(line, second)| recent.is_news(line, start + Duration::from_secs(second)));
        assert_eq!(news, [true, false, true, false, true, false]);
    }
}
