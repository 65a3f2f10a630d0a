//! Money moved over time, in quarter hours, so that it can be summed by the days of any time zone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use settlewatch_core::domain::{Asset, Match, Timestamp};

use super::Tally;
use crate::store::Writes;

const SLOT_SECONDS: i64 = 15 * 60;

/// The upper ends, in seconds, of the classes of time to refund. One more class holds the rest.
pub const REFUND_TIME_CLASSES: [u64; 6] = [60, 600, 3_600, 6 * 3_600, 24 * 3_600, 48 * 3_600];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Period {
    pub payments: Tally,
    pub refunds: Tally,
    /// Refunds that settled, by class of time taken.
    pub refund_times: [i64; REFUND_TIME_CLASSES.len() + 1],
}

#[derive(Clone, Default)]
pub struct Activity {
    slots: BTreeMap<(Asset, i64), Period>,
    unsaved: BTreeSet<(Asset, i64)>,
}

pub type Slot = ((Asset, i64), Period);

impl Activity {
    pub(super) fn of(slots: Vec<Slot>) -> Self {
        Self { slots: slots.into_iter().collect(), unsaved: BTreeSet::new() }
    }

    pub(super) fn save(&mut self, writes: &mut Writes) {
        for slot @ (asset, number) in std::mem::take(&mut self.unsaved) {
            writes.activity(format_args!("{asset} {number}"), &(slot, self.slots[&slot]));
        }
    }

    pub(super) fn at(&mut self, asset: Asset, time: Timestamp) -> &mut Period {
        let slot = (asset, time.seconds() / SLOT_SECONDS);
        self.unsaved.insert(slot);
        self.slots.entry(slot).or_default()
    }

    pub(super) fn refund_settled(&mut self, last: &Match, took: Duration, step: i64) {
        let class = REFUND_TIME_CLASSES.partition_point(|&end| end < took.as_secs());
        self.at(last.asset, last.timestamp).refund_times[class] += step;
    }

    pub fn during(&self, asset: Asset, time: Range<Timestamp>) -> Period {
        let [first, end] = [time.start, time.end].map(|time| (asset, time.seconds() / SLOT_SECONDS));
        self.slots.range(first..end).fold(Period::default(), |mut sum, (_, slot)| {
            sum.payments.add(slot.payments);
            sum.refunds.add(slot.refunds);
            sum.refund_times.iter_mut().zip(slot.refund_times).for_each(|(count, more)| *count += more);
            sum
        })
    }
}
