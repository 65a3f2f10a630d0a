use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use indicatif::ProgressBar;

use super::{Settings, installation};

#[derive(Args)]
pub struct Rescan {
    #[command(flatten)]
    settings: Settings,
    /// The first block
    #[arg(long, value_name = "BLOCK")]
    from: u64,
    /// The last block [default: the newest that has been scanned]
    #[arg(long, value_name = "BLOCK")]
    to: Option<u64>,
}

impl Rescan {
    pub async fn run(self) -> Result<()> {
        let (config, store) = installation::open(&self.settings).await?;
        let scanned = store.reader().await?.position().await?.context("no block has been scanned yet")?.proven.number;
        ensure!(self.to.is_none_or(|to| self.from <= to), "--from is after --to");
        ensure!(self.from <= scanned, "--from is after block {scanned}, the newest that has been scanned");
        let (first, last) = (self.from, self.to.unwrap_or(scanned).min(scanned));

        let id = store.request_rescan(first, last).await?;
        let bar = ProgressBar::new(last - first + 1);
        let mut own_watcher = None;
        loop {
            let rescan = store.rescan(&id).await?;
            bar.set_position(rescan.next_block - first);
            if let Some(error) = rescan.error {
                bail!("the rescan stopped at block {}: {error}", rescan.next_block);
            }
            if rescan.next_block > last {
                bar.finish_and_clear();
                say!("Read blocks {first} to {last} again. Transfers added or removed: {}.", rescan.repaired);
                return Ok(());
            }
            if own_watcher.is_none() {
                own_watcher = installation::take_over(&config).await?;
            }
            match &own_watcher {
                Some(watcher) => {
                    _ = watcher
                        .rescan_step(&store)
                        .await
                        .context("the rescan stopped; the daemon will finish it when it next runs")?
                }
                None => tokio::time::sleep(Duration::from_millis(200)).await,
            }
        }
    }
}
