//! settlewatch follows USDC on Base, matches payments and refunds to orders, and flags refunds that
//! went to a stale wallet or never arrived.
//!
//! Its stable interfaces are the command line, the configuration, the HTTP API and the metrics.
//! `docs/architecture.md` maps the code.

/// Prints a line of results. Unlike `println!`, it does not panic once the reader has gone.
macro_rules! say {
    ($($line:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stdout(), $($line)*);
    }};
}

mod accounting;
mod api;
mod checks;
mod cli;
mod clock;
mod config;
mod console;
mod daemon;
mod deadline;
mod demo;
mod engine;
mod evidence;
mod key_file;
mod links;
mod logging;
mod metrics;
mod notify;
mod payouts;
mod queries;
mod routing;
// It steps the private workers by hand, so it is built with the unit tests.
#[cfg(test)]
#[path = "../tests/simulation/mod.rs"]
mod simulation;
mod store;
mod stripe;
#[cfg(test)]
mod testing;
mod watcher;

/// Runs the command line with the process's arguments.
pub fn run() -> std::process::ExitCode {
    cli::main()
}
