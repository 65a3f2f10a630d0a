//! Raises `watcher_stalled` when the scan or the chain clock stops.

use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::Watcher;
use crate::config::Confirmations;
use crate::engine::Status;

const CLOCK_PATIENCE: Duration = Duration::from_secs(30 * 60);

pub struct StallMonitor {
    watcher: Watcher,
    seen: Status,
    scan_moved_at: Instant,
    clock_moved_at: Instant,
    /// What was last told to the engine. `None` until then: an alert from before a restart stays until the scan moves.
    told: Option<Option<String>>,
}

impl StallMonitor {
    pub fn new(watcher: Watcher) -> Self {
        let (seen, now) = (watcher.engine.status().borrow().clone(), Instant::now());
        Self { watcher, seen, scan_moved_at: now, clock_moved_at: now, told: None }
    }

    pub async fn check(&mut self) -> Result<()> {
        let status = self.watcher.engine.status().borrow().clone();
        let has_moved = status.scanned_block != self.seen.scanned_block;
        if has_moved {
            self.scan_moved_at = Instant::now();
        }
        if status.as_of != self.seen.as_of {
            self.clock_moved_at = Instant::now();
        }
        self.seen = status;

        let message = self.message();
        if self.told.as_ref().map_or(has_moved || message.is_some(), |told| *told != message) {
            let told = message.clone();
            self.watcher.engine.change(move |state| state.set_stalled(told)).await?;
            self.told = Some(message);
        }
        Ok(())
    }

    fn message(&self) -> Option<String> {
        let block = |block: Option<u64>| block.map_or("the start".to_owned(), |block| format!("block {block}"));
        if self.scan_moved_at.elapsed() >= self.watcher.config.stall_after {
            let trouble = Some(self.watcher.pool.trouble()).filter(|trouble| !trouble.is_empty());
            return Some(format!(
                "No new block has been scanned since {}: {}. Payments and refunds are not being seen, and nothing will \
                 turn overdue meanwhile. Run `settlewatch check`, or add a node.",
                block(self.seen.scanned_block),
                trouble.as_deref().unwrap_or("the nodes answer, but their head has stopped"),
            ));
        }
        let cause = match self.watcher.config.confirmations {
            Confirmations::Tag(tag) => format!("the nodes' \"{tag}\" block has stopped or is not offered"),
            Confirmations::Count(_) => "too few have come".to_owned(),
        };
        (self.clock_moved_at.elapsed() >= CLOCK_PATIENCE).then(|| {
            format!(
                "Blocks are being scanned, but none has become final since {}: {cause}. Nothing will settle or turn \
                 overdue meanwhile. Add a node, or change chain.confirmations.",
                block(self.seen.final_block),
            )
        })
    }
}
