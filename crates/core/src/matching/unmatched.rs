//! Sums unexplained money by address, direction and day, so that a flood of it is one alert.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::{Finding, Policy};
use crate::domain::{
    Address, Alert, AlertKind, Amount, Asset, Direction, Hash, Severity, Subject, Timestamp, TransferId, money,
};

type Day = (Address, Direction, Timestamp);

/// The part of a transfer that nothing accounts for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unexplained {
    pub transfer_id: TransferId,
    pub tx_hash: Hash,
    pub timestamp: Timestamp,
    pub address: Address,
    pub direction: Direction,
    pub counterparty: Address,
    pub amount: Amount,
    pub asset: Asset,
    /// Its trace may yet explain it, so its day is on hold.
    pub is_untraced: bool,
}

impl Unexplained {
    fn day(&self) -> Day {
        (self.address, self.direction, self.timestamp.start_of_utc_day())
    }
}

#[derive(Default)]
struct DayTotal {
    by_size: BTreeSet<(Amount, TransferId)>,
    sums: BTreeMap<Asset, Amount>,
    /// How many of the transfers each has.
    counterparties: BTreeMap<Address, usize>,
    untraced: usize,
}

#[derive(Default)]
pub struct UnmatchedDays {
    transfers: HashMap<TransferId, Unexplained>,
    days: HashMap<Day, DayTotal>,
    changed: BTreeSet<Day>,
}

impl UnmatchedDays {
    pub fn set(&mut self, id: TransferId, part: Option<Unexplained>) {
        if self.transfers.get(&id) != part.as_ref() {
            self.remove(id);
            part.into_iter().for_each(|part| self.insert(part));
        }
    }

    pub fn has(&self, id: TransferId) -> bool {
        self.transfers.contains_key(&id)
    }

    pub fn all(&self) -> impl Iterator<Item = &Unexplained> {
        self.transfers.values()
    }

    /// Counts these subjects' days as changed, so that an alert from other settings can resolve.
    pub fn revisit<'s>(&mut self, subjects: impl Iterator<Item = &'s Subject>) {
        for subject in subjects {
            if let &Subject::Unmatched(address, direction, start) = subject {
                self.changed.insert((address, direction, start));
            }
        }
    }

    pub(super) fn insert(&mut self, part: Unexplained) {
        let day_total = self.days.entry(part.day()).or_default();
        day_total.by_size.insert((part.amount, part.transfer_id));
        *day_total.sums.entry(part.asset).or_default() += part.amount;
        day_total.untraced += usize::from(part.is_untraced);
        *day_total.counterparties.entry(part.counterparty).or_default() += 1;
        self.changed.insert(part.day());
        self.transfers.insert(part.transfer_id, part);
    }

    fn remove(&mut self, id: TransferId) {
        let Some(part) = self.transfers.remove(&id) else { return };
        let day_total = self.days.entry(part.day()).or_default();
        day_total.by_size.remove(&(part.amount, id));
        day_total.untraced -= usize::from(part.is_untraced);
        day_total.sums.entry(part.asset).or_default().spend(part.amount);
        day_total.sums.retain(|_, sum| !sum.is_zero());
        if let Some(count @ 2..) = day_total.counterparties.remove(&part.counterparty) {
            day_total.counterparties.insert(part.counterparty, count - 1);
        }
        if day_total.by_size.is_empty() {
            self.days.remove(&part.day());
        }
        self.changed.insert(part.day());
    }

    /// A finding for each day that has changed since the last call.
    pub fn take_changed(&mut self, policy: &Policy) -> Vec<(Subject, Finding)> {
        (std::mem::take(&mut self.changed).into_iter())
            .map(|day @ (address, direction, start)| {
                let subject = Subject::Unmatched(address, direction, start);
                let on_hold = self.days.get(&day).is_some_and(|day_total| day_total.untraced > 0);
                let alerts = self.alert(&subject, day, policy).into_iter().filter(|_| !on_hold).collect();
                (subject, Finding { alerts, on_hold, ..Finding::default() })
            })
            .collect()
    }

    fn alert(&self, subject: &Subject, day: Day, policy: &Policy) -> Option<Alert> {
        let (address, direction, start) = day;
        let day_total = self.days.get(&day)?;
        let largest = self.transfers.get(&day_total.by_size.last()?.1)?;
        let total: Amount = day_total.sums.values().copied().sum();
        if total < policy.unmatched_min {
            return None;
        }
        let sums: Vec<_> = day_total.sums.iter().map(|(&asset, &sum)| money(sum, asset)).collect();
        let (verb, record) =
            if direction == Direction::In { ("reached", "order") } else { ("left", "refund or purchase") };
        let transfers = match day_total.by_size.len() {
            1 => format!("transaction {}", largest.tx_hash),
            count => format!("{count} transfers, the largest in transaction {}", largest.tx_hash),
        };
        let message = format!(
            "{} {verb} {address} on {} with no record to explain it ({transfers}). Add the missing {record}, or \
             classify the money if it needs none.",
            sums.join(" and "),
            start.date(),
        );
        Some(Alert {
            transfer_id: Some(largest.transfer_id),
            tx_hash: Some(largest.tx_hash),
            address: Some(address),
            occurred_at: Some(largest.timestamp),
            counterparty: (day_total.counterparties.len() == 1).then_some(largest.counterparty),
            amount: Some(total),
            asset: (sums.len() == 1).then_some(largest.asset),
            ..Alert::new(subject, AlertKind::PaymentUnmatched, Severity::Warning, message)
        })
    }
}
