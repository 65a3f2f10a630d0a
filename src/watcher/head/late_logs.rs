//! Which blocks can hide no late log any more.
//!
//! A node's log index may run seconds behind its headers, and then answers as if the newest blocks were empty. So
//! each block is read again once it is half a minute old, and is not final before that unless balances agree with it.

use std::collections::VecDeque;
use std::time::Duration;

use settlewatch_chain::{
    Agreement, Anchor, BLOCKS_BETWEEN_REREADINGS, Holding, LATE_LISTING_BLOCKS, LATE_LOG_BLOCKS, Reading,
};
use settlewatch_core::domain::BLOCKS_PER_SECOND;
use tokio::time::Instant;

fn time_for(blocks: u64) -> Duration {
    Duration::from_secs(blocks / BLOCKS_PER_SECOND)
}

#[derive(Clone)]
pub struct LateLogs {
    /// Every block up to this one has been read well after it was made.
    settled: u64,
    /// The head when the blocks after `settled` were last read again, and when that was.
    reread: Option<(u64, Instant)>,
    /// Where a reading that stopped short of the head goes on.
    resume_at: Option<u64>,
    /// Heads above `settled`, and when each was first seen. They tell a block's age on a chain that stands still.
    heads: VecDeque<(u64, Instant)>,
    asked_at: Instant,
    agreement: Option<Agreement>,
    /// The transfers up to this block did not add up to our balances.
    off_through: Option<u64>,
}

impl LateLogs {
    /// For a start or a reorg. A follower never leaves more blocks than these without their second scan.
    pub fn after(proven: u64) -> Self {
        Self {
            settled: proven.saturating_sub(LATE_LOG_BLOCKS + BLOCKS_BETWEEN_REREADINGS),
            reread: None,
            resume_at: None,
            heads: VecDeque::new(),
            asked_at: Instant::now(),
            agreement: None,
            off_through: None,
        }
    }

    /// The block from which to read now.
    pub fn next_block(&mut self, proven: u64, latest: Anchor) -> u64 {
        self.asked_at = Instant::now();
        if self.heads.back().is_none_or(|&(newest, _)| newest < latest.number) {
            self.heads.push_back((latest.number, self.asked_at));
        }
        let is_due = self.reread.is_none_or(|(head, at)| {
            latest.number >= head + BLOCKS_BETWEEN_REREADINGS || at.elapsed() >= time_for(BLOCKS_BETWEEN_REREADINGS)
        });
        self.resume_at.unwrap_or(if is_due { self.settled.min(proven) + 1 } else { proven + 1 })
    }

    pub fn record(&mut self, reading: &Reading, latest: u64) {
        self.resume_at = (reading.last < latest).then_some(reading.last + 1);
        if reading.agreement.is_some() {
            self.agreement.clone_from(&reading.agreement);
        }
        if reading.first > self.settled + 1 {
            return;
        }
        let depth = if reading.agreement.is_some() { LATE_LISTING_BLOCKS } else { LATE_LOG_BLOCKS };
        let aged = self.heads.iter().take_while(|(_, seen_at)| *seen_at + time_for(depth) <= self.asked_at).last();
        let old_enough = latest.saturating_sub(depth).max(aged.map_or(0, |&(head, _)| head));
        self.settle(old_enough.min(reading.last));
        self.reread = Some((reading.last, self.asked_at));
    }

    /// No node serves the blocks up to `proven` a second time.
    pub fn forgo_second_reading(&mut self, proven: u64) {
        self.settle(proven);
    }

    fn settle(&mut self, block: u64) {
        self.settled = self.settled.max(block);
        self.heads.retain(|&(head, _)| head > self.settled);
        self.off_through.take_if(|block| *block <= self.settled);
    }

    /// `None` says that the transfers up to `last` did not add up.
    pub fn record_comparison(&mut self, agreement: Option<Agreement>, last: u64) {
        self.off_through = agreement.is_none().then_some(last);
        self.agreement = agreement;
    }

    pub fn agreement(&self) -> Option<&Agreement> {
        self.agreement.as_ref()
    }

    /// The block after which balances have yet to be compared.
    pub fn start_of_comparison(&self, holdings: &[Holding]) -> u64 {
        let earlier = self.agreement.as_ref().filter(|earlier| earlier.holdings == holdings);
        earlier.map_or(0, |earlier| earlier.through).max(self.settled)
    }

    /// The newest block that may be final.
    pub fn complete_through(&self) -> u64 {
        let joined = self.agreement.as_ref().filter(|agreement| agreement.after <= self.settled);
        joined.map_or(0, |agreement| agreement.through).max(self.settled)
    }

    pub fn is_midway(&self) -> bool {
        self.resume_at.is_some()
    }

    pub fn is_balance_off(&self) -> bool {
        self.off_through.is_some()
    }
}
