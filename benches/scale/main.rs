//! The daemon's speed and memory at production size: `cargo bench --bench scale -- --help`.

mod books;
mod daemon;
mod database_server;
mod history;
mod http;
mod install;
mod load;
mod measures;
mod node;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../../tests/e2e/support/postgres.rs"]
mod postgres;
mod process;
mod progress;

use std::fmt::Display;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

use history::Loaded;
use measures::growth::Subject;
use measures::{alerts, backfill, corrections, growth, memory, processor_time, report, serving, successors};
use node::Sales;

/// Measures the real binary against a loopback node. Markdown rows go to stdout, and progress to stderr.
#[derive(Parser)]
struct Options {
    /// By default all. Those from `backfill` to `intake` share one load of the history
    measures: Vec<Measure>,
    #[arg(long, default_values = ["sqlite", "postgres"])]
    database: Vec<Database>,
    /// The share of the full size
    #[arg(long, default_values = ["0.1", "1"])]
    scale: Vec<f64>,
    /// The settlewatch to measure
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_settlewatch"))]
    binary: PathBuf,
    /// Delete nothing, and put each config, log and SQLite file in this folder and not under TMPDIR
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// A measure fails after this long, and so does the load of the shared history
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = humantime::parse_duration)]
    time_limit: Duration,
    /// Measure nothing, and serve the backfill's chain at this port, for another indexer
    #[arg(long, value_name = "PORT")]
    serve: Option<u16>,
    /// `cargo bench` passes it.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

/// They run in this order, so that those which add to the shared history come after the others have used it.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Measure {
    /// The transfers of a history of 1,000,000 orders, stored and matched
    Backfill,
    /// Processor time to take, store and match that history, in times `reconcile`
    Cpu,
    /// Disk for a paid order
    Disk,
    /// Peak memory in `verify`
    Verify,
    /// From the start of the process to ready
    Restart,
    /// An open month's report
    Report,
    /// Previews and corrections of old records
    Corrections,
    /// `POST /v1/match` at 2,000 a second, by id and by description
    Match,
    /// Orders taken singly and in arrays
    Intake,
    /// The same transfers, stored with no orders
    Store,
    /// The undoing of an import of 100,000 rows, and another writer's wait
    Undo,
    /// A check, a refund and an order for a payer with 1,000,000 orders against 1,000, and another writer's wait
    Payer,
    /// The same for purchases from one wallet of ours
    Buyer,
    /// The same for an address that sells and buys
    Trader,
    /// Peak memory with 1,000,000 open orders
    OpenOrders,
    /// Peak memory after 1,000,000 dust transfers
    Dust,
    /// 10,000 linked successors against 1,000
    Successors,
    /// From a final block to its alert at a webhook, with 1,000,000 open orders
    Alerts,
}

enum Method {
    OnHistory(fn(&Run, &mut Loaded) -> Result<()>),
    Alone(fn(&Run) -> Result<()>),
}

impl Measure {
    fn method(self) -> Method {
        match self {
            Self::Backfill => Method::OnHistory(backfill::matched),
            Self::Cpu => Method::OnHistory(processor_time::measure),
            Self::Disk => Method::OnHistory(backfill::disk),
            Self::Verify => Method::OnHistory(memory::verify),
            Self::Restart => Method::OnHistory(serving::restart),
            Self::Report => Method::OnHistory(report::measure),
            Self::Corrections => Method::OnHistory(corrections::measure),
            Self::Match => Method::OnHistory(serving::matches),
            Self::Intake => Method::OnHistory(serving::intake),
            Self::Store => Method::Alone(backfill::with_no_orders),
            Self::Undo => Method::Alone(corrections::undo),
            Self::Payer => Method::Alone(|run| growth::measure(run, Subject::Payer)),
            Self::Buyer => Method::Alone(|run| growth::measure(run, Subject::Buyer)),
            Self::Trader => Method::Alone(|run| growth::measure(run, Subject::Trader)),
            Self::OpenOrders => Method::Alone(memory::open_orders),
            Self::Dust => Method::Alone(memory::dust),
            Self::Successors => Method::Alone(successors::measure),
            Self::Alerts => Method::Alone(alerts::measure),
        }
    }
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

    fn history(&self) -> Sales {
        history::sales(self.sized(history::ORDERS).max(100))
    }

    /// How many samples to take: all of them, unless the run is a mere trial of under a tenth.
    fn samples(&self, full: u64) -> u64 {
        self.sized(10 * full).clamp(full / 10, full)
    }

    fn row(&self, measure: impl Display, figure: impl Display) {
        println!("| {measure} | {} | {} | {figure} |", self.database.name(), self.scale);
    }

    /// Takes the chosen measures, and returns whether all succeeded.
    fn measure(&self) -> bool {
        let chosen = &self.options.measures;
        let (mut history, mut is_sound) = (None, true);
        for measure in Measure::value_variants().iter().filter(|measure| chosen.is_empty() || chosen.contains(measure))
        {
            let name = format!("{measure:?}");
            let outcome = match measure.method() {
                Method::OnHistory(take) => {
                    let load =
                        || self.attempt("The history's load", || history::load(self, "history", &[self.history()]));
                    let loaded = history.get_or_insert_with(load).as_mut();
                    self.attempt(&name, || take(self, loaded.context("the history did not load")?))
                }
                Method::Alone(take) => {
                    // Its disk and its database server are no longer needed.
                    history = None;
                    self.attempt(&name, || take(self))
                }
            };
            is_sound &= outcome.is_some();
        }
        is_sound
    }

    /// Does the work within the time limit. A failure is a row too, and the other measures go on.
    fn attempt<T>(&self, name: &str, work: impl FnOnce() -> Result<T>) -> Option<T> {
        eprintln!("{name} on {} at {}", self.database.name(), self.scale);
        progress::start_time_limit(self.options.time_limit);
        let (began, outcome) = (Instant::now(), work());
        eprintln!("  that took {:.0?}", began.elapsed());
        outcome.inspect_err(|error| self.row(name, format!("FAILED: {error:#}").replace(['\n', '|'], " "))).ok()
    }
}

fn main() -> Result<ExitCode> {
    let options = &Options::parse();
    let runs = |&scale| options.database.iter().map(move |&database| Run { options, database, scale });
    let runs: Vec<Run> = options.scale.iter().flat_map(runs).collect();
    if let Some(port) = options.serve {
        match backfill::serve(&runs[0], port)? {}
    }
    println!("| Measure | Database | Scale | Figure |\n|---|---|--:|---|");
    let mut has_failed = false;
    for run in &runs {
        has_failed |= !run.measure();
    }
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
