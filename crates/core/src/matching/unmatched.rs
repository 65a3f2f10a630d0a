//! Sums unexplained money by address, direction and day, so that a flood of it is one alert.

use serde::{Deserialize, Serialize};

use super::{Policy, Sum};
use crate::domain::{
    Address, Alert, AlertKind, Amount, Asset, Direction, Hash, Severity, Subject, Timestamp, TransferId, money,
};

/// The part of a transfer that nothing accounts for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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
    pub fn subject(&self) -> Subject {
        Subject::Unmatched(self.address, self.direction, self.timestamp.start_of_utc_day())
    }
}

pub(super) fn alert(day_total: &Sum, largest: &Unexplained, policy: &Policy) -> Option<Alert> {
    let (address, direction, start, total) = (largest.address, largest.direction, largest.timestamp, day_total.total());
    if total < policy.unmatched_min {
        return None;
    }
    let sums: Vec<_> = day_total.amounts.iter().map(|(&asset, &sum)| money(sum, asset)).collect();
    let (verb, record) = if direction == Direction::In { ("reached", "order") } else { ("left", "refund or purchase") };
    let transfers = match day_total.count {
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
        counterparty: day_total.is_all_with(largest.counterparty).then_some(largest.counterparty),
        amount: Some(total),
        asset: (sums.len() == 1).then_some(largest.asset),
        ..Alert::new(&largest.subject(), AlertKind::PaymentUnmatched, Severity::Warning, message)
    })
}
