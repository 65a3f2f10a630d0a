//! What the tests share. Tests are plain blocking code; servers run on one runtime behind them.

pub mod anvil;
pub mod case;
pub mod daemon;
pub mod database;
pub mod http;
pub mod install;
pub mod node;
#[allow(dead_code, reason = "the benchmarks share it")]
pub mod postgres;
pub mod process;
pub mod programs;
pub mod receiver;
pub mod recorded;
pub mod records;
pub mod runtime;
pub mod shop;
pub mod smart_wallets;
pub mod token;
pub mod user_operations;
pub mod ws_proxy;

use std::io::Write;

/// A private server. Outside CI, a machine without PostgreSQL skips the test.
pub fn private_postgres() -> Option<postgres::Postgres> {
    let server = postgres::Postgres::start();
    if server.is_none() {
        skip_outside_ci("PostgreSQL is not installed");
    }
    server
}

/// For what CI installs, so that there its lack fails the test.
#[track_caller]
pub fn skip_outside_ci(why: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "{why}");
    skip(why);
}

/// Says that a test did not run. It writes past the harness, which hides what passing tests print.
fn skip(why: &str) {
    let thread = std::thread::current();
    writeln!(std::io::stderr().lock(), "SKIPPED {}: {why}", thread.name().unwrap_or("a test")).unwrap();
}
