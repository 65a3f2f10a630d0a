//! What has been learnt of one method on one node.

use std::time::Duration;

use settlewatch_core::named_enum;
use tokio::time::Instant;

use super::limits::Limit;
use super::pace::Pace;
use crate::retry;

/// Base's public endpoint takes no more, and larger batches would save little.
const LARGEST_BATCH: u64 = 10;
const LONGEST_REFUSAL: Duration = Duration::from_secs(600);
/// Behind a load balancer, one backend's lack of old blocks may not be the next one's.
const TOO_OLD_FOR: Duration = Duration::from_secs(600);

named_enum! {
    Method {
        ChainId = "eth_chainId",
        Header = "eth_getBlockByNumber",
        Logs = "eth_getLogs",
        Receipt = "eth_getTransactionReceipt",
        BlockReceipts = "eth_getBlockReceipts",
        Call = "eth_call",
        Code = "eth_getCode",
        AssetTransfers = "alchemy_getAssetTransfers",
        TokenTx = "tokentx",
    }
}

#[derive(Clone, PartialEq)]
pub enum Service {
    Unknown,
    Served,
    /// With the node's words. It is not asked again before `until`, or with none, before the next survey.
    Refused {
        words: String,
        until: Option<Instant>,
    },
}

pub struct Ability {
    pub service: Service,
    /// Refusals of the method since it was last served.
    refusals: u32,
    /// Calls in a batch, as the node allows.
    pub batch: Limit,
    /// Calls in a batch, as its rate limit allows: some plans throttle a large batch however long we wait.
    pub burst: Limit,
    pub pace: Pace,
    /// It has refused a block that was this far below the head as too old, and when it last refused one.
    too_old: Option<(u64, Instant)>,
    pub calls: u64,
    pub throttled: u64,
}

impl Ability {
    pub fn new(shortest_gap: Duration) -> Self {
        let limit = Limit::of_a_plan(LARGEST_BATCH);
        Self {
            service: Service::Unknown,
            refusals: 0,
            batch: limit,
            burst: limit,
            pace: Pace::new(shortest_gap),
            too_old: None,
            calls: 0,
            throttled: 0,
        }
    }

    /// The node's words, while its refusal of the method stands.
    pub fn refusal(&self) -> Option<&str> {
        match &self.service {
            Service::Refused { words, until } if until.is_none_or(|until| until > Instant::now()) => Some(words),
            _ => None,
        }
    }

    pub fn record_answer(&mut self) {
        (self.service, self.refusals) = (Service::Served, 0);
    }

    /// A batch that is on trial for its size says nothing of the rate.
    pub fn record_first_try(&mut self, calls: u32, throttled: u32) {
        let (largest, is_limited) = self.burst.known();
        if !is_limited || u64::from(calls) <= largest.max(2) {
            self.pace.record(calls, throttled);
        }
    }

    /// A batch has been throttled whole this many times in a row, for longer than a rate limit takes to refill.
    pub fn record_stuck_batch(&mut self, calls: u64, times: u32) {
        // A size that has passed before is more likely to be out of luck.
        if times < if self.burst.has_accepted(calls) { 10 } else { 3 } {
            return;
        }
        if !self.burst.known().1 {
            // Its refusals have slowed the pace for nothing.
            self.pace.start_over();
        }
        self.burst.refused(calls);
    }

    /// A method that the node calls unknown is left alone for longer each time.
    pub fn record_refusal(&mut self, words: String) {
        if self.refusal().is_none() {
            self.refusals += 1;
            let pause = retry::pause(self.refusals, Duration::from_secs(1), LONGEST_REFUSAL);
            self.service = Service::Refused { words, until: Some(Instant::now() + pause) };
        }
    }

    pub fn refused_depth(&self) -> Option<u64> {
        self.too_old.filter(|(_, at)| at.elapsed() < TOO_OLD_FOR).map(|(depth, _)| depth)
    }

    /// Takes note of whether a block this far below the head was served, or refused as too old.
    pub fn record_depth(&mut self, depth: u64, was_served: bool) {
        match was_served {
            true => _ = self.too_old.take_if(|(refused, _)| *refused <= depth),
            false => {
                self.too_old = Some((self.refused_depth().map_or(depth, |known| known.min(depth)), Instant::now()))
            }
        }
    }

    /// How many calls fit in one batch beside these witnesses. Throttling never parts a call from its witness.
    pub fn room_beside(&self, witnesses: usize) -> usize {
        let size = self.batch.size().min(self.burst.size().max(witnesses as u64 + 1));
        (size as usize).saturating_sub(witnesses)
    }
}
