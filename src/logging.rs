//! The log, on stderr, kept clear of any progress bar.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use indicatif::MultiProgress;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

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
    let level = std::env::var("SETTLEWATCH_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(default);
    let lines = tracing_subscriber::fmt::layer().with_writer(|| AboveBars).with_target(false);
    let lines = if as_json { lines.json().boxed() } else { lines.with_ansi(io::stderr().is_terminal()).boxed() };
    let _ =
        tracing_subscriber::registry().with(lines).with(Targets::new().with_target("settlewatch", level)).try_init();
}
