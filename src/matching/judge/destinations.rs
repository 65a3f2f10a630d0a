//! The wallet at the other end of a refund: before the money leaves, and once it has arrived.

use std::time::Duration;

use super::parts::sum;
use super::verdict::Verdict;
use crate::domain::{AlertKind, Amount, History, Outcome, Severity, Side, Timestamp, money};
use crate::health::{Moment, SignalCode};
use crate::matching::ledger::{Allocation, Position, Slot};
use crate::matching::{Need, WalletHealth};

/// The chain clock trails by minutes, and a warning must come before the wallet goes stale.
const NOTICE: Duration = Duration::from_secs(3_600);

/// Refunded money that reached wallets which looked abandoned.
pub struct Risk<'p> {
    pub parts: Vec<&'p Allocation>,
    /// Of the last part's wallet.
    health: Option<WalletHealth>,
    /// Whether the wallets of the final parts have been read.
    pub history: History,
}

impl Risk<'_> {
    pub fn positions(&self) -> Vec<Position> {
        self.parts.iter().map(|part| part.position).collect()
    }
}

impl Verdict<'_> {
    fn take_needs(&mut self, health: &mut WalletHealth) {
        std::mem::take(&mut health.needs).into_iter().for_each(|need| self.need(need));
    }

    pub fn risk<'p>(&mut self, slot: Slot, parts: &'p [Allocation]) -> Risk<'p> {
        let mut risk = Risk { parts: Vec::new(), health: None, history: History::Scanned };
        for part in parts.iter().filter(|part| part.outcome == Some(Outcome::Received)) {
            let transfer = self.ledger.transfers[part.position];
            let at = Moment { block: transfer.block_number.unwrap_or(0), time: transfer.timestamp };
            if self.ledger.facts.evidence.cleared.contains(&transfer.id) {
                continue;
            }
            let paid_at = self.ledger.paid_at(slot).min(at.time);
            let Some(mut health) = self.ledger.examiner().on_arrival(transfer.to, paid_at, at) else { continue };
            self.take_needs(&mut health);
            if !self.ledger.is_final(part) {
                continue;
            }
            if health.is_in_doubt() {
                risk.parts.push(part);
                risk.health = Some(health);
            } else if health.history == History::Scanning {
                risk.history = History::Scanning;
            } else if health.history == History::Scanned && self.has_reached(at.time + self.ledger.policy.refund_window)
            {
                self.finding.cleared.push(transfer.id);
            }
        }
        risk
    }

    /// The alert for refunded money at stale wallets. `what` names the refund.
    pub fn stale_wallet(&mut self, what: &str, parts: &[&Allocation]) {
        let Some(last) = parts.last() else { return };
        let (parties, transfer) = (self.ledger.parties, self.ledger.transfers[last.position]);
        let Some((since, why)) = parties.wallet(transfer.to).and_then(|wallet| wallet.stale_from()) else { return };
        let state = if why == "expired" { "whose key expired" } else { &format!("which was {why}") };
        let advice = match parties.live_successor(transfer.to) {
            Some(successor) => format!("Ask its owner to move the money on to {successor} or to send it back"),
            None => "Ask its owner whether they still hold the key, and to send the money back".to_owned(),
        };
        let amount = sum(parts.iter().copied());
        let message = format!(
            "{what} sent {} to {}, {state} on {}, so the money may have reached nobody. {advice}; until then it is a \
             loss.",
            money(amount, transfer.asset),
            transfer.to,
            since.minute(),
        );
        self.alert((AlertKind::RefundStaleWallet, Severity::Critical), amount, Some(last.position), message);
    }

    /// `what` names the refund. Stranded money has this alert already, as critical.
    pub fn warn_of_risk(&mut self, what: &str, risk: &Risk<'_>) {
        let (Some(last), Some(health)) = (risk.parts.last(), &risk.health) else { return };
        if self.finding.alerts.iter().any(|alert| alert.kind == AlertKind::RefundStaleWallet) {
            return;
        }
        let (transfer, amount) = (self.ledger.transfers[last.position], sum(risk.parts.iter().copied()));
        let (doubt, advice) = match health.has(SignalCode::NotAWallet) {
            true => ("is not a customer's wallet", "Ask whoever runs it to pass the money on"),
            false => {
                ("looks abandoned", "Ask its owner whether they still use it; this clears when the wallet next sends")
            }
        };
        let message = format!(
            "{what} sent {} to {}, which {doubt}. {} {advice}.",
            money(amount, transfer.asset),
            transfer.to,
            health.reasons()
        );
        self.alert((AlertKind::RefundStaleWallet, Severity::Warning), amount, Some(last.position), message);
    }

    /// Warns of an open refund's destination, while the money can still be held back.
    pub fn guard_destination(&mut self, slot: Slot, owed: Amount, is_overdue: bool) {
        let ledger = self.ledger;
        let obligation = &ledger.obligations[slot];
        let (Some(refund), Some(address)) = (obligation.refund, ledger.owed_to(slot)) else { return };
        let order = obligation.order;
        let name =
            format!("Refund {} of {} for order {} is owed to {address}", refund.id, money(owed, order.asset), order.id);
        let act =
            if order.side == Side::Sale { "Do not send it there" } else { "Tell the seller not to send it there" };

        let stale_from = ledger.parties.wallet(address).and_then(|wallet| wallet.stale_from());
        let message = match stale_from.filter(|&(since, _)| self.has_reached(since - NOTICE)) {
            // `refund_missing` says so.
            Some(_) if is_overdue => None,
            Some((since, why)) => Some(format!(
                "{name}, which counts as {why} from {}. {act}: use {}.",
                since.minute(),
                ledger.parties.instead_of(address)
            )),
            None => {
                let mut health = ledger.examiner().now(address, ledger.paid_at(slot), Timestamp::MIN);
                self.take_needs(&mut health);
                if ledger.examiner().infers() {
                    self.need(Need::Vigil(address));
                }
                health.is_in_doubt().then(|| {
                    format!(
                        "{name}, where it may reach nobody. {} {act} until the payer has named an address that works.",
                        health.reasons()
                    )
                })
            }
        };
        if let Some(message) = message {
            self.alert((AlertKind::RefundDestinationStale, Severity::Warning), owed, None, message).address =
                Some(address);
        }

        if let Some(payer) = ledger.paying_address(slot).filter(|_| !ledger.is_verified(slot, address)) {
            let message = format!(
                "{name}, which is not the payer ({payer}), an agreed refund address or a successor. A request to \
                 refund somewhere else is the usual fraud. {act} until the payer has signed for it, or a second key \
                 has approved it."
            );
            let alert = self.alert((AlertKind::RefundUnverifiedDestination, Severity::Warning), owed, None, message);
            (alert.address, alert.occurred_at) = (Some(address), Some(refund.dated_at()));
        }
    }
}
