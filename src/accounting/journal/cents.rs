//! Rounds entries to cents without letting the error grow.
//!
//! What is rounded is each account's running total, not each line. So however many payments of a tenth of a cent
//! there are, every account stays within half a cent of the truth, from one month to the next.

use std::collections::BTreeMap;

use settlewatch_core::domain::{Account, Net};

use crate::accounting::entry::Line;

pub struct Rounder(BTreeMap<Account, Net>);

impl Rounder {
    pub fn after(balances: BTreeMap<Account, Net>) -> Self {
        Self(balances)
    }

    /// The lines that come to a cent or more, each with its amount in cents, and one more if they do not balance.
    pub fn round(&mut self, lines: &[Line]) -> Vec<(Line, Net)> {
        let mut rounded = Vec::with_capacity(lines.len() + 1);
        for line in lines {
            let total = self.0.entry(line.account).or_default();
            let before = total.to_nearest_cent();
            *total += line.amount;
            rounded.push((line.clone(), total.to_nearest_cent() - before));
        }
        let odd = -rounded.iter().map(|(_, cents)| *cents).sum::<Net>();
        rounded.push((Line { account: Account::Rounding, amount: odd, item: None }, odd));
        rounded.retain(|(_, cents)| !cents.is_zero());
        rounded
    }
}
