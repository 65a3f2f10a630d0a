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

#[macro_use]
mod domain;

mod accounting;
mod api;
mod chain;
mod cli;
mod config;
mod console;
mod daemon;
mod demo;
mod devchain;
mod engine;
mod escrow;
mod evidence;
mod files;
#[cfg(test)]
mod fuzz;
mod health;
mod http_client;
mod key_file;
mod logging;
mod matching;
mod metrics;
mod notify;
mod report;
mod retry;
#[cfg(test)]
mod simulation;
mod small_file;
mod store;
mod stripe;
#[cfg(test)]
mod testing;
mod watcher;
mod x402;

/// Runs the command line with the process's arguments.
pub fn run() -> std::process::ExitCode {
    cli::main()
}
