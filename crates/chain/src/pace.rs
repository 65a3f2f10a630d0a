//! How fast calls are sent: whose turn it is, and the rate that a node has been found to bear.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

const LONGEST_GAP: Duration = Duration::from_secs(2);
/// The rate is judged after this many requests.
const WINDOW: u32 = 20;
/// Fewer do, if none or nearly all of them are throttled.
const SHORT_WINDOW: u32 = 8;
/// A greater percentage of throttled calls is never put up with.
const BEARABLE: u32 = 55;
/// This percentage says that the pace is about right.
const NEGLIGIBLE: u32 = 15;
/// After slowing down has proved useless, it is not tried again for this many windows.
const WINDOWS_OF_TOLERANCE: u32 = 20;
/// The first such trial may have been bad luck, so the next one comes sooner.
const WINDOWS_OF_DOUBT: u32 = 2;

/// Hands out times at which to send. Every caller gets one, so nobody starves at any rate.
pub struct Turns {
    free_at: Mutex<Instant>,
    /// Background work books one turn at a time, so that the head waits for one batch at most.
    background: tokio::sync::Mutex<()>,
}

impl Turns {
    pub fn new() -> Self {
        Self { free_at: Mutex::new(Instant::now()), background: tokio::sync::Mutex::new(()) }
    }

    /// Returns when the turn begins. The next begins `length` later. The head has a `lead`, and may start that early.
    pub async fn take(&self, length: Duration, lead: Option<Duration>) {
        let _place = if lead.is_some() { None } else { Some(self.background.lock().await) };
        let now = Instant::now();
        let start = {
            let mut free_at = self.free_at.lock().unwrap_or_else(PoisonError::into_inner);
            let start = now.max(*free_at);
            *free_at = start + length;
            start
        };
        let lead = lead.unwrap_or_default();
        if start > now + lead {
            sleep_until(start - lead).await;
        }
    }
}

/// The time between calls of one method.
///
/// It grows by the share of calls that are throttled. A shared endpoint may throttle a share of any traffic, however
/// slow, so a slowdown that does not help is taken back.
#[derive(Clone, Copy)]
pub struct Pace {
    gap: Duration,
    /// From `chain.requests_per_second`.
    shortest: Duration,
    requests: u32,
    calls: u32,
    throttled: u32,
    /// The gap and the percentage of throttled calls before the last window's slowdown.
    on_trial: Option<(Duration, u32)>,
    /// The percentage that slowing down did not cure, and for how many more windows that is not tried again.
    tolerated: (u32, u32),
    /// Trials that did not help, less those that did.
    useless_trials: u32,
}

impl Pace {
    pub fn new(shortest: Duration) -> Self {
        Self {
            gap: shortest,
            shortest,
            requests: 0,
            calls: 0,
            throttled: 0,
            on_trial: None,
            tolerated: (0, 0),
            useless_trials: 0,
        }
    }

    pub fn gap(&self) -> Duration {
        self.gap
    }

    pub fn start_over(&mut self) {
        *self = Self::new(self.shortest);
    }

    pub fn is_slowed(&self) -> bool {
        self.gap > self.shortest
    }

    /// Takes first tries only: one batch that is refused again and again says little of the rate.
    pub fn record(&mut self, calls: u32, throttled: u32) {
        (self.requests, self.calls, self.throttled) =
            (self.requests + 1, self.calls + calls, self.throttled + throttled);
        let percent = 100 * self.throttled / self.calls;
        if self.requests < if percent == 0 || percent > 90 { SHORT_WINDOW } else { WINDOW } {
            return;
        }
        (self.requests, self.calls, self.throttled) = (0, 0, 0);
        let (tolerated, windows) = self.tolerated;
        self.tolerated = if windows > 0 { (tolerated, windows - 1) } else { (0, 0) };
        let trial = self.on_trial.take();
        let useless = trial.filter(|&(_, before)| percent <= BEARABLE && 3 * percent > before);
        if trial.is_some() && useless.is_none() {
            self.useless_trials = self.useless_trials.saturating_sub(1);
        }
        self.gap = match useless {
            Some((gap, before)) => {
                let windows = if self.useless_trials == 0 { WINDOWS_OF_DOUBT } else { WINDOWS_OF_TOLERANCE };
                self.tolerated = (before.max(percent), windows);
                self.useless_trials = (self.useless_trials + 1).min(3);
                gap
            }
            _ if percent <= tolerated => self.gap * 9 / 10,
            _ if percent <= if windows > 0 { BEARABLE } else { NEGLIGIBLE } => self.gap,
            // Far enough that a real limit would no longer be met.
            _ => {
                self.on_trial = (percent <= BEARABLE).then_some((self.gap, percent));
                (self.gap * (100 + 3 * percent.min(50)) / 100).min(LONGEST_GAP)
            }
        }
        .max(self.shortest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHORTEST: Duration = Duration::from_millis(40);

    /// The mean gap over 6,000 calls, of which `is_throttled` decides each by the gap before it.
    fn mean_gap(mut is_throttled: impl FnMut(Duration) -> bool) -> Duration {
        let mut pace = Pace::new(SHORTEST);
        let gaps = (0..6_000).map(|_| {
            pace.record(1, is_throttled(pace.gap()).into());
            pace.gap()
        });
        gaps.sum::<Duration>() / 6_000
    }

    #[test]
    fn it_settles_near_a_real_limit() {
        let (mut tokens, mut refused) = (0.0, 0);
        let gap = mean_gap(|gap| {
            tokens = f64::min(tokens + 5.0 * gap.as_secs_f64(), 5.0);
            let is_throttled = tokens < 1.0;
            (tokens, refused) = if is_throttled { (tokens, refused + 1) } else { (tokens - 1.0, refused) };
            is_throttled
        });
        assert!((140..240).contains(&gap.as_millis()) && refused < 1_500, "{gap:?}, and {refused} refused");
    }

    #[test]
    fn throttling_that_no_pace_cures_hardly_slows_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let gap = mean_gap(|_| random.u8(..10) < 3);
        assert!(gap < SHORTEST * 5 / 4, "{gap:?}");
    }
}
