//! Raises `watcher_stalled` when the scan, the chain clock or a backfill stops, and names the cause.

use std::time::Duration;

use anyhow::Result;
use indicatif::HumanDuration;
use settlewatch_chain::Confirmations;
use settlewatch_core::domain::Timestamp;
use tokio::time::Instant;

use super::Watcher;
use super::host_clock::HostClock;
use crate::deadline::within;
use crate::engine::Status;
use crate::engine::commands::alerts::SetStalled;

const CLOCK_PATIENCE: Duration = Duration::from_secs(30 * 60);
const DATABASE_PATIENCE: Duration = Duration::from_secs(2);

pub struct StallMonitor {
    watcher: Watcher,
    seen: Status,
    scan_moved_at: Instant,
    clock_moved_at: Instant,
    committed_at: Instant,
    host_clock: HostClock,
    /// What the database was last seen to do wrong since the scan moved.
    database_fault: Option<String>,
    has_logged_a_lack: bool,
    /// What was last told to the engine. `None` until then: an alert from before a restart stays until the scan moves.
    told: Option<Option<String>>,
}

fn block(block: Option<u64>) -> String {
    block.map_or("the start".to_owned(), |block| format!("block {block}"))
}

impl StallMonitor {
    pub fn new(watcher: Watcher) -> Self {
        let (seen, now) = (watcher.engine.status().borrow().clone(), Instant::now());
        Self {
            watcher,
            seen,
            scan_moved_at: now,
            clock_moved_at: now,
            committed_at: now,
            host_clock: HostClock::default(),
            database_fault: None,
            has_logged_a_lack: false,
            told: None,
        }
    }

    /// `now` is the host's time.
    pub async fn check(&mut self, now: Timestamp) -> Result<()> {
        let has_moved = self.look(now);
        self.log_lack();
        if self.scan_moved_at.elapsed() >= self.watcher.config.stall_patience() {
            self.try_database().await;
        }
        let message = self.stopped_scan().or_else(|| self.stopped_clock()).or_else(|| self.stopped_backfill());
        let message = message.or_else(|| self.wrong_host_clock());
        // The alert cannot be stored while the database fails, so the log and the status hear of it first.
        let before = std::mem::replace(&mut self.watcher.vitals.notes().stall, message.clone());
        if let Some(message) = message.as_ref().filter(|_| before != message && self.database_fault.is_some()) {
            tracing::error!("{message}");
        }
        if self.told.as_ref().map_or(has_moved || message.is_some(), |told| *told != message) {
            let told = message.clone();
            self.watcher.engine.apply(SetStalled(told)).await?;
            self.told = Some(message);
        }
        Ok(())
    }

    /// Returns whether the scan has moved.
    fn look(&mut self, now: Timestamp) -> bool {
        let status = self.watcher.engine.status().borrow().clone();
        let has_moved = status.scanned_block != self.seen.scanned_block;
        if has_moved {
            (self.scan_moved_at, self.database_fault) = (Instant::now(), None);
            if let Some(made_at) = status.scanned_at.filter(|_| status.scanned_block >= status.head_block) {
                self.host_clock.compare(now, made_at);
            }
        }
        if status.as_of != self.seen.as_of {
            self.clock_moved_at = Instant::now();
        }
        if status.last_event != self.seen.last_event {
            self.committed_at = Instant::now();
        }
        self.seen = status;
        has_moved
    }

    fn log_lack(&mut self) {
        let lack = self.watcher.pool.lack();
        let was_logged = std::mem::replace(&mut self.has_logged_a_lack, lack.is_some());
        lack.filter(|_| !was_logged).inspect(|lack| tracing::error!("{lack}"));
    }

    async fn try_database(&mut self) {
        // A recent commit shows that the database works. A trial would only wait behind a backfill's long commits.
        let has_committed = self.committed_at.elapsed() < self.watcher.config.stall_after / 2;
        let fault = if has_committed { None } else { self.write_fault().await };
        // Just after the database is back, the scan has yet to move, and the nodes are still not to blame.
        let is_nodes_turn = !self.watcher.pool.trouble().is_empty();
        self.database_fault = fault.or(self.database_fault.take().filter(|_| !is_nodes_turn));
    }

    async fn write_fault(&self) -> Option<String> {
        let engine = self.watcher.engine.clone();
        // On a task of its own, since a connection must not be dropped in the middle of a statement.
        match within(DATABASE_PATIENCE, tokio::spawn(async move { engine.try_writing().await })).await {
            Some(Ok(Ok(()))) => None,
            Some(Ok(Err(_)) | Err(_)) => Some("cannot be written".to_owned()),
            None => Some("does not answer".to_owned()),
        }
    }

    fn stopped_scan(&self) -> Option<String> {
        if self.scan_moved_at.elapsed() < self.watcher.config.stall_patience() {
            return None;
        }
        let (pool, since) = (&self.watcher.pool, block(self.seen.scanned_block));
        let effect = "Payments and refunds are not being seen, and nothing will turn overdue meanwhile.";
        if let Some(fault) = &self.database_fault {
            return Some(format!(
                "No new block has been stored since {since}, because the database {fault}. {effect} Look at the \
                 database's server, its locks and its disk."
            ));
        }
        let head_fault = self.watcher.vitals.notes().head_fault.clone();
        let cause = match (head_fault, pool.lack(), pool.trouble()) {
            (Some(_), Some(lack), _) => return Some(format!("No new block has been scanned since {since}. {lack}")),
            (Some(fault), None, _) => format!("the head is known, but its transfers are not, since a node {fault}"),
            (None, _, trouble) if trouble.is_empty() => "the nodes answer, but their head has stopped".to_owned(),
            (None, _, trouble) => trouble,
        };
        Some(format!(
            "No new block has been scanned since {since}: {cause}. {effect} Run `settlewatch check`, or add a node."
        ))
    }

    fn stopped_clock(&self) -> Option<String> {
        let cause = match self.watcher.config.confirmations {
            Confirmations::Tag(tag) => format!("the nodes' \"{tag}\" block has stopped or is not offered"),
            Confirmations::Count(_) => "too few have come".to_owned(),
        };
        (self.clock_moved_at.elapsed() >= CLOCK_PATIENCE + self.watcher.config.longest_poll_interval()).then(|| {
            format!(
                "Blocks are being scanned, but none has become final since {}: {cause}. Nothing will settle or turn \
                 overdue meanwhile. Add a node, or change chain.confirmations.",
                block(self.seen.final_block),
            )
        })
    }

    fn wrong_host_clock(&self) -> Option<String> {
        self.host_clock.complaint().filter(|_| self.host_clock.has_been_off_for(self.watcher.config.stall_after))
    }

    fn stopped_backfill(&self) -> Option<String> {
        let patience = self.watcher.config.stall_after;
        let (_, fault) =
            self.watcher.vitals.notes().backfill_fault.clone().filter(|(since, _)| since.elapsed() >= patience)?;
        let cause = Some(self.watcher.pool.trouble()).filter(|named| !named.is_empty());
        let cause = cause.unwrap_or_else(|| format!("a node {fault}"));
        Some(format!(
            "The head is being followed, but the backfill has made no progress for over {}: {cause}. Records \
             that need older blocks stay \"scanning\" meanwhile. Run `settlewatch check`, or add a node.",
            HumanDuration(patience),
        ))
    }
}
