//! Alerts that sum over a group of records: a day, a run, a merchant.

use serde::{Deserialize, Serialize};

use super::{Limits, Sum};
use crate::domain::{Alert, AlertKind, Amount, Asset, Group, Severity, Side, Subject, Timestamp, money, quote};

const MOST_CLAIMS_A_DAY: usize = 3;
const MOST_CLAIMS_A_WEEK_WITH_ONE_SELLER: usize = 5;

/// What one record adds to a group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub group: Group,
    pub at: Timestamp,
    /// A refund's in a group of claims, and else an order's.
    pub id: String,
    pub amount: Amount,
    pub asset: Asset,
}

pub(super) fn alert(group_total: &Sum, first: &Share, last: &Share, limits: &Limits) -> Option<Alert> {
    use AlertKind::*;
    let (group, count, total) = (&last.group, group_total.count, group_total.total());
    let (newest_at, newest) = (&last.at, &last.id);
    let sum = group_total.amounts.iter().map(|(&asset, &sum)| money(sum, asset)).collect::<Vec<_>>().join(" and ");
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
                "{count} refunds of {sum} in all were requested for {when}, where up to {most} is usual. Review them \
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
            let &Share { ref at, ref id, amount, asset, .. } = limits.new_merchant.then_some(first)?;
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
        asset: group_total.amounts.keys().next().copied().filter(|_| group_total.amounts.len() == 1),
        occurred_at: Some(*newest_at),
        ..Alert::new(&Subject::Group(group.clone()), kind, severity, message)
    })
}
