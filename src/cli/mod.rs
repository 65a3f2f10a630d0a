//! The command line. Results go to stdout; logs and progress to stderr.

mod accounting;
mod alerts;
mod backtest;
mod check;
mod client;
mod completions;
mod conventions;
mod copy;
mod evidence;
mod installation;
mod keys;
mod payouts;
mod questions;
mod reconcile;
mod rescan;
mod secrets;
mod verify;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, Parser, Subcommand};
use settlewatch_core::domain::{Address, Side, duration};
use tracing::level_filters::LevelFilter;

use crate::config::Config;
use crate::config::values::{side, socket_address};
use crate::daemon::{Daemon, stop_signal};
use crate::{demo, logging};
use secrets::without_typed_urls;

/// Follows USDC on Base, matches payments and refunds to orders, and flags refunds that reached nobody.
#[derive(Parser)]
#[command(name = "settlewatch", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the real daemon on a built-in chain, and tell a short story. Needs no network
    Demo {
        /// Stop after the story
        #[arg(long)]
        exit: bool,
        /// Where the API listens [default: 127.0.0.1:8402, or any free port if that is taken]
        #[arg(long, value_name = "ADDRESS", value_parser = socket_address)]
        listen: Option<SocketAddr>,
    },
    /// Follow the chain, serve the API and send alerts
    Run {
        #[command(flatten)]
        settings: Settings,
        /// An address of ours, in addition to watch.addresses. May be repeated
        #[arg(long, value_name = "ADDRESS")]
        watch: Vec<Address>,
        /// Make an order of each payment of the watched addresses that no record takes
        #[arg(long, value_name = "sales|purchases", value_parser = side)]
        adopt: Option<Side>,
        /// Read history from this long before the first start, such as 7d. What it finds is listed, and pages nobody
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        since: Option<Duration>,
        /// Log one JSON object a line
        #[arg(long)]
        log_json: bool,
    },
    /// Match files of records against transfer files or a node, and print the books. Stores nothing
    Reconcile(reconcile::Reconcile),
    /// Ask whether a refund should be sent. Exits 0 for "send" only
    CheckRefund(questions::CheckRefund),
    /// End the reservation of a check, if its money was not sent and will not be
    Release(questions::ReleaseHold),
    /// Pay many refunds with one file that your wallet signs
    Payout(payouts::Payouts),
    /// Make a link on which a refund's payer signs for where it should go
    Link(payouts::Link),
    /// List our old wallets that still hold money, or print the file that empties one
    Sweep(payouts::Sweep),
    /// Show a wallet's verdict, its signals, its lineage and the money stranded there
    Wallet(questions::ShowWallet),
    /// Replay the payers' history, and say how often a quiet wallet came back
    Backtest(backtest::Backtest),
    /// Test the config, the database and each node, and say what to fix
    Check(Settings),
    /// Read a range of blocks again, whether or not the daemon is running
    Rescan(rescan::Rescan),
    /// Rebuild the books from the stored facts, and compare them and our balances. Exits 1 on a difference
    Verify(verify::Verify),
    /// Check an order's evidence package against a node. Needs no database. Exits 1 if it fails
    VerifyEvidence(evidence::VerifyEvidence),
    /// Copy the whole database into an empty one, such as from SQLite to PostgreSQL. Stop the daemon first
    Migrate(copy::Migrate),
    /// Save the database to a file, whether or not the daemon is running
    Backup(copy::Backup),
    /// Make, list and revoke API keys
    Keys(keys::Keys),
    /// Test the channels that alerts are sent to
    #[command(subcommand)]
    Alerts(alerts::Alerts),
    #[command(flatten)]
    Accounting(accounting::Command),
    /// Print the script that completes commands and flags in a shell
    Completions(completions::Completions),
}

#[derive(Args)]
struct Settings {
    /// A TOML file; config.example.toml explains every key
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A node, http(s) or ws(s), in place of chain.rpc_urls. May be repeated, in order of preference
    #[arg(long = "rpc-url", value_name = "URL")]
    rpc_urls: Vec<String>,
}

impl Settings {
    fn load(&self) -> Result<Config> {
        let mut config = Config::load(self.config.as_deref())?;
        config.use_nodes(&self.rpc_urls)?;
        Ok(config)
    }
}

/// Exit code 1 is for a finding, and 2 for a command that could not be carried out.
pub fn main() -> ExitCode {
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(error) => {
            eprint!("{}", without_typed_urls(&error.to_string()));
            return ExitCode::from(2);
        }
    };
    match &command {
        Command::Run { log_json, .. } => logging::start(LevelFilter::INFO, *log_json),
        _ => logging::start(LevelFilter::OFF, false),
    }
    // Matching a large group holds a thread, and the API must not wait for that.
    let threads = std::thread::available_parallelism().map_or(4, |cores| cores.get().max(4));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(carry_out(command))) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            eprintln!("{}", without_typed_urls(&format!("error: {error:#}")));
            ExitCode::from(2)
        }
    }
}

/// Returns whether all was found to be well.
async fn carry_out(command: Command) -> Result<bool> {
    match command {
        Command::Demo { exit, listen } => demo::run(exit, listen).await.map(|()| true),
        Command::Run { settings, watch, adopt, since, .. } => {
            let (mut config, stop) = (settings.load()?, stop_signal()?);
            config.watch.extend(watch);
            (config.policy.adopt, config.since) = (adopt.or(config.policy.adopt), since);
            ensure!(
                adopt.is_none() || !config.watch.is_empty(),
                "--adopt needs an address: give --watch, or watch.addresses"
            );
            Daemon::start(&config).await?.run_until(stop).await.map(|()| true)
        }
        Command::Reconcile(reconcile) => reconcile.run().await,
        Command::CheckRefund(question) => question.run().await,
        Command::Release(release) => release.run().await.map(|()| true),
        Command::Payout(payouts) => payouts.run().await,
        Command::Link(link) => link.run().await.map(|()| true),
        Command::Sweep(sweep) => sweep.run().await.map(|()| true),
        Command::Wallet(question) => question.run().await.map(|()| true),
        Command::Backtest(backtest) => backtest.run().await.map(|()| true),
        Command::Check(settings) => check::run(&settings).await,
        Command::Rescan(rescan) => rescan.run().await.map(|()| true),
        Command::Verify(verify) => verify.run().await,
        Command::VerifyEvidence(verify) => verify.run().await,
        Command::Accounting(command) => command.run().await,
        Command::Alerts(alerts) => alerts.run().await,
        Command::Completions(completions) => completions.run().map(|()| true),
        Command::Migrate(migrate) => migrate.run().await.map(|()| true),
        Command::Backup(backup) => backup.run().await.map(|()| true),
        Command::Keys(keys) => keys.run().await.map(|()| true),
    }
}
