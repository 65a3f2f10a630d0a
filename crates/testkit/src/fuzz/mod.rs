//! Feeds a parser seeded mutations of its input. It may not panic, and what it accepts must survive being stored.
//!
//! `SETTLEWATCH_FUZZ=0..1000000 cargo test --test fuzz` runs more rounds. A failure names its round.

mod mutation;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Serialize;
use serde::de::DeserializeOwned;

const QUICK_ROUNDS: Range<u64> = 0..300;

fn rounds() -> Range<u64> {
    let Ok(range) = std::env::var("SETTLEWATCH_FUZZ") else { return QUICK_ROUNDS };
    let (first, end) = range.split_once("..").expect("SETTLEWATCH_FUZZ is a range, such as 0..1000");
    first.parse().unwrap()..end.parse().unwrap()
}

/// Feeds `accepts` mutations of samples that it accepts.
pub fn run(samples: &[impl AsRef<[u8]>], accepts: impl Fn(&[u8]) -> bool) {
    let samples: Vec<&[u8]> = samples.iter().map(AsRef::as_ref).collect();
    for sample in &samples {
        assert!(accepts(sample), "a sample is refused: {}", sample.escape_ascii());
    }
    let accepted = rounds().filter(|&round| {
        let input = mutation::of(&samples, &mut fastrand::Rng::with_seed(round));
        catch_unwind(AssertUnwindSafe(|| accepts(&input)))
            .unwrap_or_else(|_| panic!("round {round} failed on: {}", input.escape_ascii()))
    });
    let (accepted, all) = (accepted.count(), rounds().count());
    assert!(all < QUICK_ROUNDS.count() || (1..all).contains(&accepted), "{accepted} of {all} mutations were accepted");
}

pub fn run_on_text(samples: &[impl AsRef<[u8]>], accepts: impl Fn(&str) -> bool) {
    run(samples, |bytes| accepts(&String::from_utf8_lossy(bytes)));
}

/// A record that the store could not read back would stop every later start.
pub fn assert_storable<T: Serialize + DeserializeOwned>(record: &T) {
    let json = serde_json::to_string(record).unwrap();
    let read: T = serde_json::from_str(&json).unwrap_or_else(|error| panic!("{error}: {json}"));
    assert_eq!(serde_json::to_string(&read).unwrap(), json);
}
