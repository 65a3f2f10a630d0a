//! A summary of a wallet's flows over a period. It is kept when the flows are dropped, so that a busy wallet's funding
//! and pauses are still known.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{DAY, Flow};
use crate::domain::{Amount, Timestamp};

const MAX_RESTS: usize = 8;

/// What went in and out since the start of the period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub received: Amount,
    pub sent: Amount,
}

/// A send, and the totals just after it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub send: Flow,
    pub totals: Totals,
}

/// A silence of a day or more, which another send ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rest {
    pub after: Mark,
    pub until: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Course {
    pub totals: Totals,
    pub sends: u64,
    /// The largest receipt before the first send.
    pub funding: Option<Flow>,
    pub first_send_at: Option<Timestamp>,
    pub last_send: Option<Mark>,
    /// The latest, oldest first.
    pub rests: Vec<Rest>,
}

impl Totals {
    fn plus(self, other: Self) -> Self {
        Self { received: self.received + other.received, sent: self.sent + other.sent }
    }
}

impl Rest {
    pub fn length(&self) -> Duration {
        self.until.since(self.after.send.at.time)
    }
}

impl Course {
    pub fn extend(&mut self, flows: &[Flow]) {
        for flow in flows {
            if flow.is_send() {
                self.wake(flow.at.time);
                self.totals.sent += flow.amount;
                self.sends += 1;
                self.last_send = Some(Mark { send: flow.clone(), totals: self.totals });
            } else {
                self.totals.received += flow.amount;
                self.fund(flow);
            }
        }
    }

    /// Makes the period start earlier, with these flows.
    pub fn prepend(&mut self, flows: &[Flow]) {
        let later = std::mem::take(self);
        self.extend(flows);
        let before = self.totals;
        let shift = |mark: Mark| Mark { totals: mark.totals.plus(before), ..mark };
        if let Some(funding) = &later.funding {
            self.fund(funding);
        }
        if let Some(time) = later.first_send_at {
            self.wake(time);
        }
        for rest in later.rests {
            self.add_rest(Rest { after: shift(rest.after), ..rest });
        }
        self.totals = before.plus(later.totals);
        self.sends += later.sends;
        self.last_send = later.last_send.map(shift).or(self.last_send.take());
    }

    fn fund(&mut self, receipt: &Flow) {
        if self.sends == 0 && self.funding.as_ref().is_none_or(|funding| funding.amount < receipt.amount) {
            self.funding = Some(receipt.clone());
        }
    }

    fn wake(&mut self, time: Timestamp) {
        self.first_send_at.get_or_insert(time);
        if let Some(after) = self.last_send.take_if(|last| time.since(last.send.at.time) >= DAY) {
            self.add_rest(Rest { after, until: time });
        }
    }

    fn add_rest(&mut self, rest: Rest) {
        self.rests.push(rest);
        self.rests.drain(..self.rests.len().saturating_sub(MAX_RESTS));
    }
}
