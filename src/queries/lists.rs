//! The lists of the exception queue, and of orders that count towards a group's total.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashMap;
use serde::Serialize;
use settlewatch_core::domain::{
    Address, AlertFilter, AlertGroup, AlertView, Amount, Asset, Cursor, Direction, Group, Order, OrderBook,
    RefundStatus, RefundView, Subject, Timestamp, Transfer, TransferId, page_after,
};
use settlewatch_core::matching::Policy;
use settlewatch_core::matching::{Limits, Part, Unexplained};
use settlewatch_core::x402::limits::{LimitsAnswer, LimitsQuestion};
use utoipa::ToSchema;

use crate::store::Reader;
use crate::store::index::SumKind;

/// A purchase is compared with this many of the merchant's newest orders at most.
const MOST_RECENT_ORDERS: usize = 5_000;

pub struct UnexplainedFilter {
    pub address: Option<Address>,
    pub direction: Option<Direction>,
    /// The start of a UTC day.
    pub day: Option<Timestamp>,
}

#[derive(Serialize, ToSchema)]
pub struct UnexplainedTotal {
    pub asset: Asset,
    pub direction: Direction,
    pub count: usize,
    pub total: Amount,
}

pub struct UnexplainedPage {
    pub rows: Vec<(Transfer, Unexplained)>,
    pub next: Option<Cursor<i64, TransferId>>,
    /// Of all pages.
    pub totals: Vec<UnexplainedTotal>,
}

/// Open alerts by counterparty, kind and asset, the largest total first.
pub async fn alert_groups(
    db: &mut Reader,
    filter: &AlertFilter,
    after: Option<Cursor<u128, i64>>,
    limit: usize,
) -> Result<(Vec<AlertGroup>, Option<Cursor<u128, i64>>)> {
    let mut groups: HashMap<_, (i64, AlertGroup)> = HashMap::default();
    let add = |seq: i64, view: AlertView| {
        let alert = &view.alert;
        let (first_seq, group) = groups.entry((alert.counterparty, alert.kind, alert.asset)).or_insert((
            seq,
            AlertGroup {
                counterparty: alert.counterparty,
                label: None,
                kind: alert.kind,
                severity: alert.severity,
                asset: alert.asset,
                count: 0,
                total: Amount::ZERO,
                oldest_at: view.opened_at,
                due_at: None,
            },
        ));
        *first_seq = (*first_seq).min(seq);
        group.severity = group.severity.max(alert.severity);
        group.count += 1;
        group.total += alert.amount.unwrap_or_default();
        group.oldest_at = group.oldest_at.min(view.opened_at);
        group.due_at = group.due_at.into_iter().chain(alert.due_at).min();
    };
    db.each_open_alert(filter, add).await?;
    let ranked = groups.into_values().map(|(seq, group)| (Cursor(u128::MAX - group.total.units(), seq), group));
    let (mut page, next) = page_after(ranked, after, limit);
    let wallets = db.wallets(&Vec::from_iter(page.iter().filter_map(|group| group.counterparty))).await?;
    for group in &mut page {
        group.label = group.counterparty.and_then(|address| wallets.get(&address)?.label.clone());
    }
    Ok((page, next))
}

/// Oldest first.
pub async fn unexplained(
    db: &mut Reader,
    filter: &UnexplainedFilter,
    after: Option<Cursor<i64, TransferId>>,
    limit: usize,
) -> Result<UnexplainedPage> {
    let (mut totals, mut days) = (BTreeMap::new(), Vec::new());
    for (subject, sum) in db.sums_of_kind(SumKind::Unexplained).await? {
        let Subject::Unmatched(address, direction, day) = subject else { continue };
        let is_picked = filter.address.is_none_or(|only| only == address)
            && filter.direction.is_none_or(|only| only == direction)
            && filter.day.is_none_or(|only| only == day);
        for (&asset, &count) in sum.counts.iter().filter(|_| is_picked) {
            let total = totals.entry((asset, direction)).or_insert(UnexplainedTotal {
                asset,
                direction,
                count: 0,
                total: Amount::ZERO,
            });
            total.count += count;
            total.total += sum.amounts.get(&asset).copied().unwrap_or_default();
        }
        days.extend(is_picked.then_some(subject));
    }
    let start = (filter.day.map_or(0, Timestamp::millis), String::new());
    let after = after.map(|Cursor(time, id)| (time, id.to_string())).unwrap_or_default().max(start);
    let parts = db.parts_after(SumKind::Unexplained, &days, after, 0, limit + 1).await?.into_iter();
    let mut money =
        Vec::from_iter(parts.filter_map(|part| if let Part::Unexplained(money) = part { Some(money) } else { None }));
    let has_more = money.drain(limit.min(money.len())..).next().is_some();
    let next = money.last().filter(|_| has_more).map(|last| Cursor(last.timestamp.millis(), last.transfer_id));
    let transfers = db.transfers_named(&Vec::from_iter(money.iter().map(|money| money.transfer_id))).await?;
    let mut transfers = HashMap::from_iter(transfers.into_iter().map(|(_, transfer)| (transfer.id, transfer)));
    let rows = money.into_iter().filter_map(|money| Some((transfers.remove(&money.transfer_id)?, money)));
    Ok(UnexplainedPage { rows: rows.collect(), next, totals: totals.into_values().collect() })
}

/// In the order of their ids.
async fn orders(db: &mut Reader, ids: &[String]) -> Result<Vec<(Order, OrderBook)>> {
    let found = db.orders_named(&Vec::from_iter(ids.iter().map(String::as_str))).await?;
    let mut found = HashMap::from_iter(found.into_iter().map(|(_, order)| (order.record.id.clone(), order)));
    Ok(ids.iter().filter_map(|id| found.remove(id)).filter_map(|order| Some((order.record, order.book?))).collect())
}

/// The orders that were paid and not delivered, or else those that were rejected, oldest first.
pub async fn undelivered(
    db: &mut Reader,
    is_rejected: bool,
    counterparty: Option<Address>,
    skipped: usize,
    most: usize,
) -> Result<Vec<(Order, OrderBook)>> {
    let kind = if is_rejected { SumKind::Rejected } else { SumKind::Undelivered };
    let is_wanted = |subject: &Subject| match *subject {
        Subject::Group(Group::Undelivered(_, party, _) | Group::Rejected(_, party, _)) => {
            counterparty.is_none_or(|only| only == party)
        }
        _ => false,
    };
    let groups = Vec::from_iter(db.sums_of_kind(kind).await?.into_iter().map(|(subject, _)| subject).filter(is_wanted));
    let parts = db.parts_after(kind, &groups, Default::default(), skipped, most).await?.into_iter();
    orders(
        db,
        &Vec::from_iter(parts.filter_map(|part| if let Part::Share(share) = part { Some(share.id) } else { None })),
    )
    .await
}

pub async fn check_limits(
    db: &mut Reader,
    question: &LimitsQuestion,
    limits: &Limits,
    now: Timestamp,
) -> Result<LimitsAnswer> {
    let sums = db.sums(&question.groups(now).map(Subject::Group)).await?.into_iter();
    let sums = sums
        .filter_map(|(subject, sum)| if let Subject::Group(group) = subject { Some((group, sum)) } else { None })
        .collect();
    let mut recent = Vec::new();
    if let Some(window) = limits.repeat_window.filter(|_| question.resource.is_some()) {
        let ids = db.members_since(Group::Merchant(question.payee), now - window, MOST_RECENT_ORDERS).await?;
        recent.extend(orders(db, &ids).await?.into_iter().map(|(order, _)| order));
    }
    Ok(question.answer(&sums, &recent, limits, now))
}

/// The first `count` approved refunds of a status, the earliest due first.
pub async fn refunds_due_next(
    db: &mut Reader,
    policy: &Policy,
    status: RefundStatus,
    count: usize,
) -> Result<Vec<RefundView>> {
    let mut read = count;
    loop {
        // A small refund is due later than its approval suggests, so more may have to be read.
        let found = db.refunds_by_earliest_due(status, policy.refund_window, read).await?;
        let (is_all, unread_from) = (found.len() < read, found.iter().map(|(one, _)| policy.due_at(one, None)).max());
        let mut views = Vec::from_iter(found.into_iter().map(|(refund, book)| policy.refund_view(refund, book)));
        views.retain(|view| view.refund.due_at.is_some() && (is_all || view.refund.due_at <= unread_from));
        if is_all || views.len() >= count {
            views.sort_by_key(|view| view.refund.due_at);
            views.truncate(count);
            return Ok(views);
        }
        read = read.saturating_mul(4);
    }
}
