use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::Args;
use settlewatch_core::domain::quote;
use settlewatch_files::Fault;

use crate::accounting::import::{self, Batch, ImportKind, Summary};
use crate::cli::Settings;
use crate::cli::conventions::Conventions;
use crate::cli::installation::take_over_books;
use crate::config::Config;
use crate::store::Store;

#[derive(Args)]
pub struct Import {
    /// What the file holds
    #[arg(ignore_case = true)]
    kind: ImportKind,
    /// CSV, JSON, JSON Lines or xlsx
    file: PathBuf,
    /// Say how the file is understood, and store nothing
    #[arg(long)]
    preview: bool,
    #[command(flatten)]
    conventions: Conventions,
    #[command(flatten)]
    settings: Settings,
}

impl Import {
    pub async fn run(self) -> Result<()> {
        let mut config = self.settings.load()?;
        let bytes = settlewatch_files::load(&self.file).map_err(|cause| Fault::in_file(cause).of(&self.file))?;
        let files = self.conventions.reader(&config);
        let store = Store::open_or_announce(&config).await?;
        let (mut summary, batch) = import::check(&mut store.reader().await?, &files, self.kind, bytes).await?;
        summary.notes.iter().for_each(|note| eprintln!("note: {note}"));
        if self.preview {
            show(&summary);
        }
        let Some(batch) = batch else {
            let count = summary.bad_rows.len();
            summary.bad_rows.drain(..).for_each(|fault| eprintln!("{}", fault.of(&self.file)));
            bail!("nothing was stored; bad rows: {count}");
        };
        if !self.preview {
            // `run --watch` may have named addresses that the config does not, and their history must stay.
            let watched = store.reader().await?.watch_list().await?;
            if !watched.is_empty() {
                config.watch = watched;
            }
            store_or_hand_over(batch, &config, &store)
                .await?
                .map_err(|cause| anyhow!("nothing was stored: {cause}"))?;
        }
        let Summary { new, known, changed, .. } = summary;
        let changed = if self.kind == ImportKind::Wallets { format!(", {changed} changed") } else { String::new() };
        let done = if self.preview { "Would import" } else { "Imported" };
        say!("{done} {}: {new} new{changed}, {known} already known.", self.kind);
        Ok(())
    }
}

/// A running daemon stores the batch. With none, this process does. The inner error says why nothing was stored.
async fn store_or_hand_over(batch: Batch, config: &Config, store: &Store) -> Result<Result<(), String>> {
    if batch.is_empty() {
        return Ok(Ok(()));
    }
    if let Some(engine) = take_over_books(config).await? {
        return batch.store(&engine, None).await;
    }
    let id = store.request_import(batch.into_chunks()).await?;
    eprintln!("Handed to the running daemon, which stores it even if this command is stopped.");
    loop {
        if let Some(outcome) = store.import_outcome(&id).await? {
            return Ok(outcome);
        }
        match take_over_books(config).await? {
            Some(engine) => while engine.import_step(store).await? {},
            None => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

fn show(summary: &Summary) {
    for column in &summary.columns {
        say!("column {}: {}", quote(&column.name), column.field.unwrap_or("ignored"));
    }
    for row in &summary.first_rows {
        say!("line {}, {}: {}", row.line, row.state, row.record);
    }
}
