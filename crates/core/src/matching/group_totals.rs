//! Alerts that sum over a group of records: a day, a run, a merchant.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::{Finding, Limits, Policy};
use crate::domain::{Alert, AlertKind, Amount, Asset, Group, Severity, Side, Subject, Timestamp, money, quote};

const MOST_CLAIMS_A_DAY: usize = 3;
const MOST_CLAIMS_A_WEEK_WITH_ONE_SELLER: usize = 5;

/// What one record adds to a group.
#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    pub group: Group,
    pub at: Timestamp,
    /// A refund's in a group of claims, and else an order's.
    pub id: String,
    pub amount: Amount,
    pub asset: Asset,
}

#[derive(Default)]
struct GroupTotal {
    members: BTreeMap<(Timestamp, String), (Amount, Asset)>,
    sums: BTreeMap<Asset, Amount>,
}

impl GroupTotal {
    fn total(&self) -> Amount {
        self.sums.values().copied().sum()
    }
}

#[derive(Default)]
pub struct GroupTotals {
    shares: HashMap<Subject, Vec<Share>>,
    groups: BTreeMap<Group, GroupTotal>,
    changed: BTreeSet<Group>,
}

impl GroupTotals {
    /// Makes these the subject's shares.
    pub fn set(&mut self, subject: &Subject, shares: Vec<Share>) {
        if self.shares.get(subject).map_or(&[][..], Vec::as_slice) == shares {
            return;
        }
        for share in self.shares.remove(subject).unwrap_or_default() {
            let group_total = self.groups.entry(share.group.clone()).or_default();
            group_total.members.remove(&(share.at, share.id));
            *group_total.sums.entry(share.asset).or_default() -= share.amount;
            group_total.sums.retain(|_, sum| !sum.is_zero());
            if group_total.members.is_empty() {
                self.groups.remove(&share.group);
            }
            self.changed.insert(share.group);
        }
        for share in &shares {
            let group_total = self.groups.entry(share.group.clone()).or_default();
            group_total.members.insert((share.at, share.id.clone()), (share.amount, share.asset));
            *group_total.sums.entry(share.asset).or_default() += share.amount;
            self.changed.insert(share.group.clone());
        }
        if !shares.is_empty() {
            self.shares.insert(subject.clone(), shares);
        }
    }

    /// Counts these subjects' groups as changed, so that an alert from other settings can resolve.
    pub fn revisit<'s>(&mut self, subjects: impl Iterator<Item = &'s Subject>) {
        for subject in subjects {
            if let Subject::Group(group) = subject {
                self.changed.insert(group.clone());
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.shares.is_empty()
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.keys()
    }

    /// The ids in a group, oldest first.
    pub fn members(&self, group: &Group) -> impl DoubleEndedIterator<Item = (Timestamp, &str)> + use<'_> {
        self.groups
            .get(group)
            .into_iter()
            .flat_map(|group_total| group_total.members.keys())
            .map(|(at, id)| (*at, &**id))
    }

    /// Tokens count at par.
    pub fn total(&self, group: &Group) -> Amount {
        self.groups.get(group).map(GroupTotal::total).unwrap_or_default()
    }

    pub fn groups_of(&self, subject: &Subject) -> impl Iterator<Item = &Group> + use<'_> {
        self.shares.get(subject).into_iter().flatten().map(|share| &share.group)
    }

    /// A finding for each group that has changed since the last call.
    pub fn take_changed(&mut self, policy: &Policy) -> Vec<(Subject, Finding)> {
        (std::mem::take(&mut self.changed).into_iter())
            .map(|group| {
                let alert = self.groups.get(&group).and_then(|group_total| alert(&group, group_total, &policy.limits));
                (Subject::Group(group), Finding { alerts: alert.into_iter().collect(), ..Finding::default() })
            })
            .collect()
    }
}

fn alert(group: &Group, group_total: &GroupTotal, limits: &Limits) -> Option<Alert> {
    use AlertKind::*;
    let (count, total) = (group_total.members.len(), group_total.total());
    let (newest_at, newest) = group_total.members.keys().next_back()?;
    let sum = group_total.sums.iter().map(|(&asset, &sum)| money(sum, asset)).collect::<Vec<_>>().join(" and ");
    let payments = match count {
        1 => format!("1 payment of {sum} (order {newest})"),
        _ => format!("{count} payments of {sum} in all (the latest is order {newest})"),
    };
    let over = |cap: Option<Amount>, whose: String| {
        let cap = cap.filter(|&cap| total > cap)?.grouped();
        Some(format!("{whose} is over the cap of {cap}, with {payments}. Stop the agent, or raise the cap."))
    };
    let too_many_claims = |most: usize, when: String| {
        (count > most).then(|| {
            format!(
                "{count} refunds of {sum} in all were claimed for {when}, where up to {most} is usual. Review them \
                 before any more is sent; the latest is refund {newest}."
            )
        })
    };
    let parties = |side, party, day: &Timestamp| match side {
        Side::Sale => (format!("On {}, {party} made {payments}", day.date()), "Deliver, or refund the money"),
        Side::Purchase => (format!("On {}, {party} took {payments}", day.date()), "Ask the seller for a refund"),
    };
    let (kind, counterparty, message) = match group {
        &Group::Undelivered(side, party, ref day) => {
            let (what, advice) = parties(side, party, day);
            (PaidNotDelivered, Some(party), format!("{what} for which nothing was delivered. {advice}."))
        }
        &Group::Rejected(side, party, ref day) => {
            let (what, advice) = parties(side, party, day);
            let message = format!("{what} for requests that were refused with a 4xx. {advice}, if the terms allow.");
            (PaidRequestRejected, Some(party), message)
        }
        &Group::Repeats(seller, ref day) => {
            let (what, advice) = parties(Side::Purchase, seller, day);
            let message = format!("{what} for resources that had just been paid for. {advice}, and mend the retries.");
            (ResourcePaidTwice, Some(seller), message)
        }
        Group::Run(run) => (RunOverCap, None, over(limits.per_run, format!("Spending in run {}", quote(run)))?),
        Group::Day(day) => (DayOverCap, None, over(limits.per_day, format!("Spending on {}", day.date()))?),
        &Group::MerchantDay(seller, day) => {
            let whose = format!("Spending with {seller} on {}", day.date());
            (MerchantOverCap, Some(seller), over(limits.per_merchant, whose)?)
        }
        &Group::Merchant(seller) => {
            let ((at, id), &(amount, asset)) = group_total.members.first_key_value().filter(|_| limits.new_merchant)?;
            let message = format!(
                "Order {id}, for {}, is the first with the merchant {seller}. Check that it should be paid.",
                money(amount, asset)
            );
            return Some(Alert {
                order_id: Some(id.clone()),
                counterparty: Some(seller),
                amount: Some(amount),
                asset: Some(asset),
                occurred_at: Some(*at),
                ..Alert::new(&Subject::Group(group.clone()), NewMerchant, Severity::Info, message)
            });
        }
        &Group::Claims(payer, day) => {
            (RefundClaimsHigh, Some(payer), too_many_claims(MOST_CLAIMS_A_DAY, format!("{payer} on {}", day.date()))?)
        }
        &Group::ClaimsWithSeller(payer, seller, monday) => {
            let when = format!("{payer} from {seller} in the week of {}", monday.date());
            (RefundClaimsHigh, Some(payer), too_many_claims(MOST_CLAIMS_A_WEEK_WITH_ONE_SELLER, when)?)
        }
    };
    let severity = if kind == PaidRequestRejected { Severity::Info } else { Severity::Warning };
    Some(Alert {
        order_id: (count == 1).then(|| newest.clone()),
        counterparty,
        amount: Some(total),
        asset: group_total.sums.keys().next().copied().filter(|_| group_total.sums.len() == 1),
        occurred_at: Some(*newest_at),
        ..Alert::new(&Subject::Group(group.clone()), kind, severity, message)
    })
}
