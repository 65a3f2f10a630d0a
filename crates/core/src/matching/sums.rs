//! Running totals for the alerts that are about many records or transfers at once.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Finding, Policy, Share, Unexplained, group_totals, unmatched};
use crate::domain::{Address, Amount, Asset, Subject};

/// What one record or transfer adds to a sum.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Part {
    Share(Share),
    Unexplained(Unexplained),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sum {
    pub count: usize,
    pub amounts: BTreeMap<Asset, Amount>,
    pub counts: BTreeMap<Asset, usize>,
    /// How many of its transfers a trace may yet explain.
    untraced: usize,
    /// The sum of a digest of each transfer's counterparty, which shows whether they are all the same.
    counterparties: u64,
}

impl Part {
    pub fn subject(&self) -> Subject {
        match self {
            Self::Share(share) => Subject::Group(share.group.clone()),
            Self::Unexplained(money) => money.subject(),
        }
    }

    /// Text that sorts the parts of one sum: records by time, and transfers by size.
    pub fn rank(&self) -> String {
        match self {
            Self::Share(share) => format!("{:015} {}", share.at.millis(), share.id),
            Self::Unexplained(money) => {
                let digits = money.amount.units().to_string();
                format!("{:02}{digits} {}", digits.len(), money.transfer_id)
            }
        }
    }
}

fn digest(address: Address) -> u64 {
    alloy_primitives::keccak256(address.0)[..8].iter().fold(0, |digest, &byte| digest << 8 | u64::from(byte))
}

impl Sum {
    /// Adds a part, or takes out one that was added.
    pub fn shift(&mut self, part: &Part, is_added: bool) {
        let step =
            |count: usize, by: bool| if is_added { count + usize::from(by) } else { count.saturating_sub(by.into()) };
        let (asset, amount) = match part {
            Part::Share(share) => (share.asset, share.amount),
            Part::Unexplained(money) => {
                let digest = digest(money.counterparty);
                self.counterparties =
                    self.counterparties.wrapping_add(if is_added { digest } else { digest.wrapping_neg() });
                self.untraced = step(self.untraced, money.is_untraced);
                (money.asset, money.amount)
            }
        };
        let (sum, count) = (self.amounts.entry(asset).or_default(), self.counts.entry(asset).or_default());
        (*sum, *count, self.count) =
            (if is_added { *sum + amount } else { *sum - amount }, step(*count, true), step(self.count, true));
        self.amounts.retain(|_, sum| !sum.is_zero());
        self.counts.retain(|_, count| *count > 0);
    }

    /// Tokens count at par.
    pub fn total(&self) -> Amount {
        self.amounts.values().copied().sum()
    }

    pub(super) fn is_all_with(&self, counterparty: Address) -> bool {
        digest(counterparty).wrapping_mul(self.count as u64) == self.counterparties
    }

    /// `ends` are its first and its last part by rank, if it has any.
    pub fn finding(&self, ends: Option<(&Part, &Part)>, policy: &Policy) -> Finding {
        let on_hold = self.untraced > 0;
        let alert = match ends.filter(|_| !on_hold) {
            Some((Part::Share(first), Part::Share(last))) => group_totals::alert(self, first, last, &policy.limits),
            Some((_, Part::Unexplained(largest))) => unmatched::alert(self, largest, policy),
            _ => None,
        };
        Finding { alerts: alert.into_iter().collect(), on_hold, ..Finding::default() }
    }
}

/// A finding for each sum that these parts make up.
pub(super) fn findings(parts: impl Iterator<Item = Part>, policy: &Policy) -> Vec<(Subject, Finding)> {
    let mut sums: BTreeMap<Subject, (Sum, Vec<Part>)> = BTreeMap::new();
    for part in parts {
        let (sum, parts) = sums.entry(part.subject()).or_default();
        sum.shift(&part, true);
        parts.push(part);
    }
    let finding = |(subject, (sum, mut parts)): (Subject, (Sum, Vec<Part>))| {
        parts.sort_by_cached_key(Part::rank);
        (subject, sum.finding(parts.first().zip(parts.last()), policy))
    };
    sums.into_iter().map(finding).collect()
}
