//! The wallet at the other end of a refund: before the money leaves, and once it has arrived.

use std::time::Duration;

use super::parts::sum;
use super::verdict::Verdict;
use crate::domain::{
    Address, AlertKind, Amount, History, Outcome, Refund, Rule, Severity, Side, Timestamp, Transfer, money,
};
use crate::health::{Moment, SignalCode, WalletVerdict};
use crate::matching::working_set::{Allocation, Slot, WorkingSet};
use crate::matching::{Need, WalletHealth};

/// The chain clock trails by minutes, and a warning must come before the wallet goes stale.
const NOTICE: Duration = Duration::from_secs(3_600);

/// Refunded money that may not have reached the payer.
pub struct Risk<'p> {
    /// Its wallet looked abandoned.
    pub abandoned: Vec<&'p Allocation>,
    /// Of the last of those wallets.
    health: Option<WalletHealth>,
    /// Its address is not known to be the payer's.
    pub unverified: Vec<&'p Allocation>,
    /// Whether the wallets of the final parts have been read.
    pub history: History,
}

impl Risk<'_> {
    pub fn amount(&self) -> Amount {
        let is_other = |part: &&&Allocation| !self.abandoned.iter().any(|&one| std::ptr::eq(one, **part));
        sum(self.unverified.iter().filter(is_other).chain(&self.abandoned).copied())
    }
}

impl Verdict<'_> {
    fn take_needs(&mut self, health: &mut WalletHealth) {
        std::mem::take(&mut health.needs).into_iter().for_each(|need| self.need(need));
    }

    pub fn risk<'p>(&mut self, slot: Slot, parts: &'p [Allocation]) -> Risk<'p> {
        let mut risk = Risk { abandoned: Vec::new(), health: None, unverified: Vec::new(), history: History::Scanned };
        let (work, trust) = (self.work, self.work.trust(slot));
        for part in parts.iter().filter(|part| part.outcome == Some(Outcome::Received)) {
            let transfer = work.transfers[part.position];
            if work.is_final(part) && !trust.allows(transfer.to) && work.needs_trust(slot, part) {
                risk.unverified.push(part);
            }
            if work.facts.evidence.cleared.contains(&transfer.id) {
                continue;
            }
            let at = Moment { block: transfer.block_number.unwrap_or(0), time: transfer.timestamp };
            let examiner = work.examiner().confirmed(work.examiner().infers() && trust.is_confirmed(transfer.to));
            let Some(mut health) =
                examiner.paid_in(transfer.asset).on_arrival(transfer.to, trust.paid_at.min(at.time), at)
            else {
                continue;
            };
            self.take_needs(&mut health);
            if !work.is_final(part) {
                continue;
            }
            // A blacklisting can be lifted, and a node mended.
            if health.is_unreadable() || health.has(SignalCode::Blacklisted) {
                self.need(Need::PeriodicCheck(transfer.to));
            }
            if health.is_in_doubt() {
                risk.abandoned.push(part);
                risk.health = Some(health);
            } else if health.verdict == WalletVerdict::Unknown {
                risk.history = risk.history.max(health.history).max(History::Unknown);
            } else if !health.is_declared {
                self.clear(transfer);
            }
        }
        risk
    }

    /// A wallet is no longer watched once a snapshot from after the refund window leaves no doubt about it.
    fn clear(&mut self, transfer: &Transfer) {
        let (work, end) = (self.work, transfer.timestamp + self.work.policy.refund_window);
        match self.has_reached(end).then(|| work.examiner().has_snapshot_since(transfer.to, end)) {
            Some(true) => self.finding.cleared.push(transfer.id),
            Some(false) => {
                self.need(Need::Snapshot { address: transfer.to, block: work.facts.evidence.final_block.unwrap_or(0) })
            }
            None => {}
        }
    }

    /// The alert for refunded money at stale wallets. `what` names the refund.
    pub fn stale_wallet(&mut self, what: &str, parts: &[&Allocation]) {
        let Some(last) = parts.last() else { return };
        let (parties, transfer) = (self.work.parties, self.work.transfers[last.position]);
        let Some(place) = parties.stale_wallet_in_words(transfer.to) else { return };
        let advice = match parties.live_successor(transfer.to) {
            _ if parties.is_ours(transfer.to) => parties.how_to_recover(transfer.to),
            Some(successor) => format!("Ask its owner to move the money on to {successor} or to send it back"),
            None => "Ask its owner whether they still hold the key, and to send the money back".to_owned(),
        };
        let amount = sum(parts.iter().copied());
        let message = format!(
            "{what} sent {} to {place}, so the money may have reached nobody. {advice}; until then it is a loss.",
            money(amount, transfer.asset),
        );
        self.alert((AlertKind::RefundStaleWallet, Severity::Critical), amount, Some(last.position), message);
    }

    /// `what` names the refund. Stranded money has this alert already, as critical.
    pub fn warn_of_risk(&mut self, slot: Slot, what: &str, risk: &Risk<'_>) {
        if let Some(last) = risk.unverified.last() {
            let (transfer, amount) = (self.work.transfers[last.position], sum(risk.unverified.iter().copied()));
            let (doubt, cure) = self.work.why_unverified(slot, transfer.to);
            let message = format!(
                "{what} sent {} to {}, {doubt}. It does not count as found until {cure}.",
                money(amount, transfer.asset),
                transfer.to
            );
            let kind = (AlertKind::RefundUnverifiedDestination, Severity::Critical);
            self.alert(kind, amount, Some(last.position), message);
        }
        let (Some(last), Some(health)) = (risk.abandoned.last(), &risk.health) else { return };
        if self.finding.alerts.iter().any(|alert| alert.kind == AlertKind::RefundStaleWallet) {
            return;
        }
        let (transfer, amount) = (self.work.transfers[last.position], sum(risk.abandoned.iter().copied()));
        let (doubt, advice) = if self.work.parties.is_ours(transfer.to) {
            match health.has(SignalCode::Blacklisted) {
                true => ("is frozen", "Take that up with the token's issuer"),
                false => {
                    ("looks abandoned", "Find its key, and move the money; this clears when the wallet next sends")
                }
            }
        } else if health.has(SignalCode::Blacklisted) {
            ("is frozen", "Its owner must take that up with the token's issuer")
        } else if health.has(SignalCode::NotAWallet) {
            ("is not a customer's wallet", "Ask whoever runs it to pass the money on")
        } else if health.has(SignalCode::UnknownContract) {
            ("may not be a wallet", "Have the payer sign with it, or a second key approve it")
        } else {
            (
                "looks abandoned",
                "Ask its owner whether they still use it; this clears when the wallet next sends or signs",
            )
        };
        let message = format!(
            "{what} sent {} to {}, which {doubt}. {} {advice}.",
            money(amount, transfer.asset),
            self.work.parties.name(transfer.to),
            health.reasons()
        );
        self.alert((AlertKind::RefundStaleWallet, Severity::Warning), amount, Some(last.position), message);
    }

    /// Anyone who has seen a link can say that a key is lost, so people must decide.
    pub fn address_requested(&mut self, refund: &Refund) {
        let Some(asked) = refund.open_address_request() else { return };
        let next = match asked.approved_by.is_some() {
            true => "One operator has approved it. A second must check it too, and approve it or turn it down",
            false => {
                "Reach the customer in a way that you already know. Then have two operators approve the address, \
                      or turn it down"
            }
        };
        let message = format!(
            "Someone with the link of refund {} says that the wallet's key is lost, and asks for the money at {}. No \
             signature shows that this is the payer, and refund fraud starts that way. {next}.",
            refund.id, asked.address,
        );
        let alert = self.alert((AlertKind::RefundAddressRequested, Severity::Warning), refund.amount, None, message);
        alert.address = Some(asked.address);
    }

    /// Warns of an open refund's destination, while the money can still be held back.
    pub fn guard_destination(&mut self, slot: Slot, owed: Amount, is_overdue: bool) {
        let work = self.work;
        let obligation = &work.obligations[slot];
        let (Some(refund), Some(address)) = (obligation.refund, work.owed_to(slot)) else { return };
        let (order, trust) = (obligation.order, work.trust(slot));
        let name = format!(
            "Refund {} of {} for order {} would go to {}",
            refund.id,
            money(owed, order.asset),
            order.id,
            work.parties.name(address),
        );
        let act =
            if order.side == Side::Sale { "Do not send it there" } else { "Tell the seller not to send it there" };

        let stale_from = work.parties.wallet(address).and_then(|wallet| wallet.stale_from());
        let message = match stale_from.filter(|&(since, _)| self.has_reached(since - NOTICE)) {
            // `refund_missing` says so.
            Some(_) if is_overdue => None,
            Some((since, why)) => Some(format!(
                "{name}, which counts as {why} from {}. {act}: {}.",
                since.minute(),
                trust.instead_of(address)
            )),
            None => {
                let examiner = work.examiner().paid_in(order.asset).confirmed(trust.is_confirmed(address));
                let mut health = examiner.now(address, trust.paid_at, Timestamp::MIN);
                self.take_needs(&mut health);
                if work.examiner().infers() {
                    self.need(Need::PeriodicCheck(address));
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

        let is_raised = self.finding.alerts.iter().any(|alert| alert.kind == AlertKind::RefundUnverifiedDestination);
        if !trust.allows(address) && !is_raised {
            let (doubt, cure) = work.why_unverified(slot, address);
            let message = format!("{name}, {doubt}. {act} until {cure}.");
            let alert = self.alert((AlertKind::RefundUnverifiedDestination, Severity::Warning), owed, None, message);
            (alert.address, alert.occurred_at) = (Some(address), Some(refund.dated_at()));
        }
    }
}

impl WorkingSet<'_> {
    /// A person who matches money that went to an address which no record names has vouched for that address. An
    /// unrecorded refund that went back to its sender is theirs, whichever order that was.
    fn needs_trust(&self, slot: Slot, part: &Allocation) -> bool {
        let to = self.transfers[part.position].to;
        match part.rule {
            Rule::Manual => self.accepted_destinations(slot).contains(&to),
            Rule::Undeclared => Some(to) != self.paying_address(slot),
            _ => true,
        }
    }

    /// Why the address is in doubt, and what would end that, each as a clause.
    fn why_unverified(&self, slot: Slot, address: Address) -> (String, &'static str) {
        const CURE: &str = "the payer has signed for that address, or a second key has approved it";
        let order = &self.obligations[self.obligations[slot].order_slot];
        let Some(payer) = self.paying_address(slot) else {
            return ("which no payment shows to be the payer's".to_owned(), "a second key has approved that address");
        };
        let mut named = [payer].into_iter().chain(order.order.refund_to).flat_map(|root| self.parties.kin(root));
        if order.is_payer_uncertain && self.parties.kin(payer).contains(&address) {
            (
                "which may have paid another order of the same price".to_owned(),
                "a person has matched this order's payment",
            )
        } else if named.any(|kin| kin == address) {
            ("which was named after the payment. Refund fraud starts that way".to_owned(), CURE)
        } else {
            (format!("which is not the payer ({payer}) or an agreed address. Refund fraud starts that way"), CURE)
        }
    }
}
