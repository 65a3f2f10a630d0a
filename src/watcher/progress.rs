//! Tells a person how a long backfill is going: a bar on a terminal, and the log elsewhere.

use std::collections::VecDeque;
use std::time::Duration;

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use tokio::time::Instant;

use super::vitals::BackfillStatus;
use crate::logging::BARS;

/// Steps of less time than this in all say little of the pace: a rate limit lets a first burst through.
const TIME_TO_JUDGE: Duration = Duration::from_secs(3);
/// The pace is that of the steps in about this time, with their waits and failures.
const TIME_JUDGED: Duration = Duration::from_secs(120);
const LOG_EVERY: Duration = Duration::from_secs(60);

struct Mark {
    at: Instant,
    /// How many blocks such a step covers at full stride.
    full_reach: u64,
    was_short: bool,
}

pub struct Progress {
    name: &'static str,
    /// The start, and then each recent step's end.
    marks: VecDeque<Mark>,
    done: u64,
    bar: Option<ProgressBar>,
    logged_at: Option<Instant>,
    has_advised: bool,
}

impl Progress {
    pub fn new(name: &'static str) -> Self {
        Self { name, marks: VecDeque::new(), done: 0, bar: None, logged_at: None, has_advised: false }
    }

    /// A step is about to be taken.
    pub fn begin(&mut self) {
        if self.marks.is_empty() {
            self.marks.push_back(Mark { at: Instant::now(), full_reach: 0, was_short: false });
        }
    }

    /// The first steps are kept small, so the pace goes by the blocks that as many calls will cover later.
    pub fn advance(&mut self, blocks: u64, full_reach: u64, left: u64, by_index: bool) -> BackfillStatus {
        self.done += blocks;
        self.marks.push_back(Mark { at: Instant::now(), full_reach, was_short: full_reach > blocks });
        // A short step's other calls weigh too much in it, so it counts only until there are enough later ones.
        let is_outdated = |mark: &Mark| mark.at.elapsed() > if mark.was_short { TIME_TO_JUDGE } else { TIME_JUDGED };
        while self.marks.get(1).is_some_and(is_outdated) {
            self.marks.pop_front();
        }
        let (took, read) =
            (self.marks[0].at.elapsed(), self.marks.iter().skip(1).map(|mark| mark.full_reach).sum::<u64>());
        let seconds =
            (took >= TIME_TO_JUDGE).then(|| took.as_millis() * u128::from(left) / u128::from(read.max(1)) / 1_000);
        let remaining_seconds = seconds.map(|seconds| u64::try_from(seconds).unwrap_or(u64::MAX));
        let status = BackfillStatus { remaining_blocks: left, remaining_seconds, by_index };
        remaining_seconds.filter(|_| left > 0).inspect(|&seconds| self.show(status, Duration::from_secs(seconds)));
        status
    }

    fn show(&mut self, status: BackfillStatus, estimate: Duration) {
        let (left, estimate) = (status.remaining_blocks, HumanDuration(estimate.max(Duration::from_secs(1))));
        let bar = self.bar.get_or_insert_with(|| {
            let style =
                ProgressStyle::with_template("{prefix} {wide_bar} {human_pos}/{human_len} blocks, about {msg} left");
            BARS.add(ProgressBar::new(0).with_prefix(self.name).with_style(style.expect("the template is valid")))
        });
        bar.set_message(estimate.to_string());
        bar.set_length(self.done + left);
        bar.set_position(self.done);
        if self.logged_at.is_none_or(|at| bar.is_hidden() && at.elapsed() > LOG_EVERY) {
            self.logged_at = Some(Instant::now());
            tracing::info!("{}: {} blocks to go, about {estimate} at this pace", self.name, HumanCount(left));
        }
        if let Some(advice) = status.advice().filter(|_| !self.has_advised) {
            self.has_advised = true;
            tracing::warn!("{}: {advice}", self.name);
        }
    }

    pub fn finish(&mut self) {
        if let Some(bar) = std::mem::replace(self, Self::new(self.name)).bar {
            bar.finish_and_clear();
            tracing::info!("{}: done", self.name);
        }
    }
}
