//! The daemon's speed and memory at production size: `cargo bench --bench scale -- --help`.

mod daemon;
mod database_server;
mod http;
mod load;
mod measures;
mod node;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../../tests/e2e/support/postgres.rs"]
mod postgres;
mod progress;

use std::fmt::Display;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Parser, ValueEnum};

/// Measures the real binary against a loopback node. Markdown rows go to stdout, and progress to stderr.
#[derive(Parser)]
struct Options {
    #[arg(default_values = ["backfill", "busy-payer", "alerts", "history"])]
    measures: Vec<Measure>,
    #[arg(long, default_values = ["sqlite", "postgres"])]
    database: Vec<Database>,
    /// The share of the full size
    #[arg(long, default_values = ["0.1", "1"])]
    scale: Vec<f64>,
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_settlewatch"))]
    binary: PathBuf,
    /// Delete nothing, and put each config, log and SQLite file in this folder and not under TMPDIR
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// How many of the history's orders are paid. The others are posted as cancelled
    #[arg(long, value_name = "PERCENT", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=100))]
    paid: u64,
    /// Stop loading the history's orders after this long, and measure on those that are in
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    load_for: Option<Duration>,
    /// Stop loading them at a database of this size
    #[arg(long, value_name = "GB", default_value_t = 35.0)]
    most_disk: f64,
    /// Once the history is loaded, stop the daemon and wait for a line on stdin, so that the machine can be made quiet
    #[arg(long)]
    hold: bool,
    /// Measure nothing, and serve the backfill's chain at this port, for another indexer
    #[arg(long, value_name = "PORT")]
    serve: Option<u16>,
    /// `cargo bench` passes it.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Measure {
    /// 400,000 transfers stored, with their orders and without, against only fetching and parsing them
    Backfill,
    /// One payer's 101st and 100,001st equal payment
    BusyPayer,
    /// From a final block to its alert at a webhook, with 1,000,000 open orders
    Alerts,
    /// Memory, restart, the match API and intake, with 10,000,000 orders stored
    History,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Database {
    Sqlite,
    Postgres,
}

impl Database {
    fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "SQLite",
            Self::Postgres => "PostgreSQL",
        }
    }
}

/// One database at one size.
struct Run<'o> {
    options: &'o Options,
    database: Database,
    scale: f64,
}

impl Run<'_> {
    fn sized(&self, full: u64) -> u64 {
        ((full as f64 * self.scale).round() as u64).max(1)
    }

    /// How many samples to take: all of them, unless the run is a mere trial of under a tenth.
    fn samples(&self, full: u64) -> u64 {
        self.sized(10 * full).clamp(full / 10, full)
    }

    fn row(&self, measure: impl Display, figure: impl Display) {
        println!("| {measure} | {} | {} | {figure} |", self.database.name(), self.scale);
    }

    /// A failure is a row too, and the other measures go on. Returns whether it succeeded.
    fn measure(&self, measure: Measure) -> bool {
        eprintln!("{measure:?} on {} at {}", self.database.name(), self.scale);
        let began = Instant::now();
        let outcome = match measure {
            Measure::Backfill => measures::backfill::measure(self),
            Measure::BusyPayer => measures::busy_payer::measure(self),
            Measure::Alerts => measures::alerts::measure(self),
            Measure::History => measures::history::measure(self),
        };
        eprintln!("  that took {:.0?}", began.elapsed());
        outcome.inspect_err(|error| self.row(format!("{measure:?}"), format!("FAILED: {error:#}"))).is_ok()
    }
}

fn main() -> Result<ExitCode> {
    let options = &Options::parse();
    let runs = |&scale| options.database.iter().map(move |&database| Run { options, database, scale });
    let runs: Vec<Run> = options.scale.iter().flat_map(runs).collect();
    if let Some(port) = options.serve {
        match measures::backfill::serve(&runs[0], port)? {}
    }
    println!("| Measure | Database | Scale | Figure |\n|---|---|--:|---|");
    let mut has_failed = false;
    for run in &runs {
        for &measure in &options.measures {
            has_failed |= !run.measure(measure);
        }
    }
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
