//! Lists that are summed in memory, since no column type holds every amount exactly.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;
use settlewatch_core::domain::{
    Address, AlertFilter, AlertGroup, Amount, Asset, Cursor, Direction, Timestamp, Transfer, TransferId, page_after,
};
use settlewatch_core::matching::Unexplained;
use utoipa::ToSchema;

use crate::engine::State;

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

impl State {
    /// Open alerts by counterparty, kind and asset, the largest total first.
    pub fn alert_groups(
        &mut self,
        filter: &AlertFilter,
        after: Option<Cursor<u128, i64>>,
        limit: usize,
    ) -> (Vec<AlertGroup>, Option<Cursor<u128, i64>>) {
        let mut groups: HashMap<_, (i64, AlertGroup)> = HashMap::default();
        for (seq, view) in self.alerts.open_ones().filter(|(_, view)| filter.admits(view)) {
            let alert = &view.alert;
            let (first_seq, group) = groups.entry((alert.counterparty, alert.kind, alert.asset)).or_insert((
                *seq,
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
            *first_seq = (*first_seq).min(*seq);
            group.severity = group.severity.max(alert.severity);
            group.count += 1;
            group.total += alert.amount.unwrap_or_default();
            group.oldest_at = group.oldest_at.min(view.opened_at);
            group.due_at = group.due_at.into_iter().chain(alert.due_at).min();
        }
        let ranked = groups.into_values().map(|(seq, group)| (Cursor(u128::MAX - group.total.units(), seq), group));
        let (mut page, next) = page_after(ranked, after, limit);
        self.recall_wallets(page.iter().filter_map(|group| group.counterparty));
        for group in &mut page {
            group.label = group.counterparty.and_then(|address| self.parties.wallet(address)?.label.clone());
        }
        (page, next)
    }

    /// Oldest first.
    pub fn unexplained(
        &self,
        filter: &UnexplainedFilter,
        after: Option<Cursor<i64, TransferId>>,
        limit: usize,
    ) -> UnexplainedPage {
        let mut totals = BTreeMap::new();
        let picked = self.unmatched.all().filter(|money| {
            filter.address.is_none_or(|address| address == money.address)
                && filter.direction.is_none_or(|direction| direction == money.direction)
                && filter.day.is_none_or(|day| day == money.timestamp.start_of_utc_day())
        });
        let ranked = picked.map(|money @ &Unexplained { asset, direction, .. }| {
            let empty = UnexplainedTotal { asset, direction, count: 0, total: Amount::ZERO };
            let sum = totals.entry((asset, direction)).or_insert(empty);
            sum.count += 1;
            sum.total += money.amount;
            (Cursor(money.timestamp.millis(), money.transfer_id), money)
        });
        let (page, next) = page_after(ranked, after, limit);
        let rows = page.into_iter().filter_map(|money| Some((self.transfer(money.transfer_id)?.clone(), *money)));
        UnexplainedPage { rows: rows.collect(), next, totals: totals.into_values().collect() }
    }
}
