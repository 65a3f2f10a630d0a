//! Pauses between attempts. The only user of the `backoff` crate, which is no longer maintained.

use std::time::Duration;

use backoff::ExponentialBackoffBuilder;
use backoff::backoff::Backoff;

/// The pause after `failures` failures in a row: doubling from `first` to `longest`, less up to a fifth.
pub fn pause(failures: u32, first: Duration, longest: Duration) -> Duration {
    let mut schedule = ExponentialBackoffBuilder::new()
        .with_initial_interval(first.min(longest))
        .with_multiplier(2.0)
        .with_max_interval(longest)
        .with_max_elapsed_time(None)
        // The jitter comes from `fastrand`, which the simulation can seed.
        .with_randomization_factor(0.0)
        .build();
    let full = (0..failures.clamp(1, 32)).filter_map(|_| schedule.next_backoff()).last().unwrap_or(longest);
    full * fastrand::u32(800..=1000) / 1000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_the_longest() {
        for (failures, millis) in [(1, 1_000), (3, 4_000), (u32::MAX, 60_000)] {
            let pause = pause(failures, Duration::from_secs(1), Duration::from_secs(60)).as_millis();
            assert!((millis * 4 / 5..=millis).contains(&pause), "{failures}: {pause}");
        }
    }
}
