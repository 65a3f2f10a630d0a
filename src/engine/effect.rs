//! What a change moves: statuses, alerts, totals, and which addresses are ours.

use std::collections::BTreeMap;

use serde::Serialize;
use settlewatch_core::domain::{
    Address, Alert, AlertKind, AlertState, AlertView, Amount, Asset, Match, Net, Order, OrderBook, Refund, RefundBook,
    TransferId, money,
};
use utoipa::ToSchema;

use super::totals::Standing;

/// Of each list.
const MAX_LISTED: usize = 100;

#[derive(Serialize, ToSchema)]
pub struct Effect {
    /// The orders and refunds whose status moves. This and the other lists stop at 100.
    pub statuses: Vec<StatusMove>,
    pub alerts_opened: Vec<Alert>,
    pub alerts_resolved: Vec<Alert>,
    pub totals: Vec<TotalMove>,
    /// Those that become ours, or stop being so.
    pub addresses: Vec<AddressMove>,
    /// What a person should know before going on, in sentences.
    pub warnings: Vec<String>,
    /// The loss or the fraud alert that it takes off the books, in a sentence. It then needs an operator and a `why`.
    pub erases: Option<String>,
    /// False if a list is cut short, or more would follow in the background, as once the chain has been read.
    pub complete: bool,
}

#[derive(Serialize, ToSchema)]
pub struct StatusMove {
    order_id: String,
    refund_id: Option<String>,
    /// Null for a new record.
    from: Option<&'static str>,
    to: &'static str,
}

#[derive(Serialize, ToSchema)]
pub struct TotalMove {
    asset: Asset,
    /// `paid`, `refunded`, `outstanding`, `overdue`, `lost`, `loss_written_off` or `at_risk`, as in `/v1/totals`.
    figure: &'static str,
    from: Amount,
    to: Amount,
}

#[derive(Serialize, ToSchema)]
pub struct AddressMove {
    address: Address,
    ours: bool,
}

type OrderAndRefundId = (String, Option<String>);

/// Keeps the first and the last state of each thing, since one change may match it several times.
pub struct Tracker {
    standing: BTreeMap<Asset, Standing>,
    statuses: BTreeMap<OrderAndRefundId, (Option<&'static str>, &'static str)>,
    alerts: BTreeMap<String, (bool, AlertView)>,
    addresses: BTreeMap<Address, (bool, bool)>,
    /// By how much each transfer's stranded or misdirected part has grown.
    losses: BTreeMap<(Asset, TransferId), Net>,
    /// The same for its part at an unverified address. That alert may end only later, once the wallet has been read.
    unverified: BTreeMap<(Asset, TransferId), Net>,
    warnings: Vec<String>,
    silenced: Option<AlertKind>,
    /// Some verdict must wait until more has been read from the chain.
    pub(super) awaits_chain: bool,
}

impl Tracker {
    pub(super) fn from(standing: BTreeMap<Asset, Standing>) -> Self {
        let (statuses, alerts, addresses, losses, unverified, warnings) = Default::default();
        Self {
            standing,
            statuses,
            alerts,
            addresses,
            losses,
            unverified,
            warnings,
            silenced: None,
            awaits_chain: false,
        }
    }

    pub(super) fn order(&mut self, order: &Order, before: Option<&OrderBook>, after: &OrderBook) {
        let first = (before.map(|book| book.status.name()), "");
        self.statuses.entry((order.id.clone(), None)).or_insert(first).1 = after.status.name();
        self.shift_losses(before.map_or(&[], |book| &book.undeclared_refunds), &after.undeclared_refunds);
    }

    pub(super) fn refund(&mut self, refund: &Refund, before: Option<&RefundBook>, after: &RefundBook) {
        let first = (before.map(|book| book.status.name()), "");
        self.statuses.entry((refund.order_id.clone(), Some(refund.id.clone()))).or_insert(first).1 =
            after.status.name();
        self.shift_losses(before.map_or(&[], |book| &book.matches), &after.matches);
    }

    fn shift_losses(&mut self, before: &[Match], after: &[Match]) {
        let signed = before.iter().map(|part| (part, -Net::from(part.amount)));
        for (part, amount) in signed.chain(after.iter().map(|part| (part, part.amount.into()))) {
            if part.is_lost() {
                *self.losses.entry((part.asset, part.transfer_id)).or_default() += amount;
            } else if part.unverified {
                *self.unverified.entry((part.asset, part.transfer_id)).or_default() += amount;
            }
        }
    }

    pub(super) fn alert(&mut self, was_open: bool, view: &AlertView) {
        let was_open = self.alerts.get(&view.alert.id).map_or(was_open, |(first, _)| *first);
        self.alerts.insert(view.alert.id.clone(), (was_open, view.clone()));
    }

    /// A person resolves or snoozes it while its cause stands.
    pub(super) fn silence(&mut self, alert: &Alert) {
        if alert.kind.may_be_fraud() {
            self.silenced = Some(alert.kind);
        }
    }

    pub(super) fn address(&mut self, address: Address, was_ours: bool, is_ours: bool) {
        self.addresses.entry(address).or_insert((was_ours, is_ours)).1 = is_ours;
    }

    pub(super) fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    /// An alert about money that has not left yet is cured, not silenced, by a change of the refund.
    fn erases(&self, opened: &[Alert], resolved: &[Alert]) -> Option<String> {
        let mut revived = BTreeMap::<Asset, Amount>::new();
        for (&(asset, _), growth) in self.losses.iter().filter(|(_, growth)| **growth < Net::ZERO) {
            *revived.entry(asset).or_default() += Amount::from_total(growth.units().unsigned_abs());
        }
        if !revived.is_empty() {
            let sums = Vec::from_iter(revived.into_iter().map(|(asset, amount)| money(amount, asset)));
            return Some(format!("This takes {} of stranded or misdirected money off the losses.", sums.join(" and ")));
        }
        // Money that now counts as lost, or has the same alert on another record, is no less in sight.
        let has_moved = |old: &Alert| {
            opened.iter().any(|new| (new.kind, new.transfer_id) == (old.kind, old.transfer_id))
                || self.losses.iter().any(|(&(_, id), growth)| Some(id) == old.transfer_id && *growth > Net::ZERO)
        };
        let ended = resolved.iter().find(|old| old.kind.may_be_fraud() && old.transfer_id.is_some() && !has_moved(old));
        let is_trusted =
            |(key, growth): (&_, &Net)| *growth + self.losses.get(key).copied().unwrap_or_default() < Net::ZERO;
        let trusted = self.unverified.iter().any(is_trusted).then_some(AlertKind::RefundUnverifiedDestination);
        self.silenced.or(ended.map(|alert| alert.kind)).or(trusted).map(silences)
    }

    pub(super) fn into_effect(self, now: &BTreeMap<Asset, Standing>, is_all_matched: bool) -> Effect {
        let turned = |to_open| {
            let moved = self
                .alerts
                .values()
                .filter(|(was_open, view)| *was_open != to_open && (view.state == AlertState::Open) == to_open);
            Vec::from_iter(moved.map(|(_, view)| view.alert.clone()))
        };
        let (opened, resolved) = (turned(true), turned(false));
        let erases = self.erases(&opened, &resolved);
        let totals = now.iter().flat_map(|(&asset, now)| {
            let pairs = self.standing.get(&asset).copied().unwrap_or_default().figures().into_iter().zip(now.figures());
            pairs.map(move |((figure, from), (_, to))| TotalMove { asset, figure, from, to })
        });
        let totals = totals.filter(|total| total.from != total.to).collect();
        let statuses = self.statuses.into_iter().filter(|(_, (from, to))| *from != Some(to));
        let statuses = statuses.map(|((order_id, refund_id), (from, to))| StatusMove { order_id, refund_id, from, to });
        let addresses = self.addresses.into_iter().filter(|(_, (before, now))| before != now);
        let addresses = addresses.map(|(address, (_, ours))| AddressMove { address, ours });
        let mut complete = is_all_matched && !self.awaits_chain;
        Effect {
            statuses: listed(statuses.collect(), &mut complete),
            alerts_opened: listed(opened, &mut complete),
            alerts_resolved: listed(resolved, &mut complete),
            totals,
            addresses: listed(addresses.collect(), &mut complete),
            warnings: listed(self.warnings, &mut complete),
            erases,
            complete,
        }
    }
}

fn silences(kind: AlertKind) -> String {
    format!("This silences an alert of possible fraud, {}.", kind.name().replace('_', " "))
}

fn listed<T>(mut all: Vec<T>, complete: &mut bool) -> Vec<T> {
    *complete &= all.len() <= MAX_LISTED;
    all.truncate(MAX_LISTED);
    all
}
