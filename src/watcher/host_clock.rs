//! Tells a host's clock that is wrong from a node that has stopped or is syncing.
//!
//! Either makes the newest block look old. Only with a wrong clock do blocks arrive at their usual pace, and always
//! look equally old.

use std::time::Duration;

use indicatif::HumanDuration;
use settlewatch_core::domain::Timestamp;
use tokio::time::Instant;

/// Beyond the default `matching.skew`, orders that this host dates would miss their payments.
const TOLERATED_MS: u64 = 300_000;
/// Blocks' times are whole seconds, and a node may be a few blocks behind.
const JITTER: Duration = Duration::from_secs(2);
const SHORTEST_WATCH: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct HostClock {
    /// How far the host was ahead of the newest block when that last changed much, and when.
    steady: Option<(i64, Instant)>,
    /// How long new blocks have shown about the same since.
    held_for: Duration,
}

impl HostClock {
    /// Takes in a new head, which was made at `made_at` and seen at `now` by the host's clock. Returns whether it
    /// looks as old as those before it did.
    pub fn compare(&mut self, now: Timestamp, made_at: Timestamp) -> bool {
        let lead = now.millis() - made_at.millis();
        let is_as_before = |&(first, since): &(i64, Instant)| {
            Duration::from_millis(lead.abs_diff(first)) <= JITTER + since.elapsed() / 10
        };
        let before = self.steady.filter(is_as_before);
        self.steady = before.or(Some((lead, Instant::now()))).filter(|_| lead.unsigned_abs() > TOLERATED_MS);
        self.held_for = before.map_or(Duration::ZERO, |(_, since)| since.elapsed());
        before.is_some()
    }

    /// Whether the last head looked too old or too new.
    pub fn is_off(&self) -> bool {
        self.steady.is_some()
    }

    pub fn has_been_off_for(&self, span: Duration) -> bool {
        self.is_off() && self.held_for >= span.max(SHORTEST_WATCH)
    }

    /// What is wrong and what to do, if it is off.
    pub fn complaint(&self) -> Option<String> {
        let (lead, _) = self.steady?;
        let span = HumanDuration(Duration::from_millis(lead.unsigned_abs()));
        let (side, other_cause) = match lead > 0 {
            true => ("ahead of", " If it is right, the node is that far behind."),
            false => ("behind", ""),
        };
        Some(format!(
            "This host's clock is about {span} {side} the chain's, so records that it dates will miss their \
             transfers. Set the host's clock.{other_cause}"
        ))
    }
}
