use anyhow::{Result, anyhow};
use clap::Args;

use super::output::Output;
use crate::accounting::customers::Customers;
use crate::accounting::export::{self, ExportFormat, Selection};
use crate::cli::Settings;
use crate::store::Store;
use crate::store::accounting::Table;

#[derive(Args)]
pub struct Export {
    /// What to export
    #[arg(ignore_case = true)]
    kind: Table,
    /// [default: by the ending of --output, else csv]
    #[arg(long, ignore_case = true)]
    format: Option<ExportFormat>,
    /// Such as status=overdue, since=2026-11-01 or until=2026-11-30. May be repeated
    #[arg(long = "filter", value_name = "NAME=VALUE", value_parser = filter)]
    filters: Vec<(String, String)>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    settings: Settings,
}

fn filter(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it like status=overdue")
}

impl Export {
    pub async fn run(self) -> Result<()> {
        let config = self.settings.load()?;
        let mut selection = Selection::all_of(self.kind);
        for (name, value) in &self.filters {
            selection.narrow(name, value, &config.books.time_zone).map_err(|error| anyhow!("--filter {error}"))?;
        }
        let format = self.format.or(self.output.named_format()).unwrap_or(ExportFormat::Csv);
        self.output.refuse_other_ending(format)?;
        if format == ExportFormat::Xlsx {
            self.output.refuse_terminal()?;
        }
        let store = Store::open_existing(&config).await?;
        let selection = selection.consult(&Customers::default(), &store).await?;
        let mut db = store.reader().await?;
        let written = self.output.write(async |out| {
            let count = export::write(&mut db, &config.policy, selection, format, out).await?;
            eprintln!("Exported {}: {count}.", self.kind);
            Ok(())
        });
        written.await
    }
}
