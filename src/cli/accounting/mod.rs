//! `import`, `export`, `report`, `close` and `journal`.

mod export;
mod import;
mod months;
mod output;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Store a file of orders, refunds or wallets, all or nothing, whether or not the daemon is running
    Import(import::Import),
    /// Write orders, refunds, customers, wallets, transfers or alerts as CSV, JSON Lines or xlsx
    Export(export::Export),
    /// Print a month's report, tied to the chain's balances. Exits 1 if they differ
    Report(months::Report),
    /// Freeze a month's report and journal, for good. Later changes become adjustments in the open month
    Close(months::Close),
    /// Write a month's double-entry journal as CSV, for QuickBooks, for Xero, or to the last unit
    Journal(months::Journal),
}

impl Command {
    pub async fn run(self) -> Result<bool> {
        match self {
            Self::Import(import) => import.run().await.map(|()| true),
            Self::Report(report) => report.run().await,
            Self::Close(close) => close.run().await.map(|()| true),
            Self::Journal(journal) => journal.run().await.map(|()| true),
            Self::Export(export) => export.run().await.map(|()| true),
        }
    }
}

fn short_text(text: &str) -> Result<String, &'static str> {
    let is_fit = (1..=256).contains(&text.trim().len()) && !text.contains(char::is_control);
    is_fit.then(|| text.trim().to_owned()).ok_or("must be one line of at most 256 bytes")
}
