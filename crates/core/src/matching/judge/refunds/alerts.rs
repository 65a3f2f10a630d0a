//! What is said of a refund that is lost, too large, short, missing or owed to nobody.

use super::JudgedRefund;
use crate::domain::{
    AbsenceProof, AlertKind, Amount, Channel, RefundBook, RefundStatus, Severity, Side, Timestamp, money,
};
use crate::matching::judge::parts::{first_beyond, sum};
use crate::matching::working_set::Allocation;
use crate::matching::{Arrival, Need, reversed};

impl JudgedRefund<'_> {
    fn elsewhere(&self) -> String {
        let Some(last) = self.refund.settlements.last() else { return String::new() };
        let asset = self.verdict.work.obligations[self.slot].order.asset;
        format!(", beside {} by {}", money(self.refund.settled_elsewhere(), asset), last.channel)
    }

    pub(super) fn losses(&mut self, stranded: &[&Allocation], misdirected: &[&Allocation], status: RefundStatus) {
        let work = self.verdict.work;
        let order = work.obligations[self.slot].order;
        let destinations = work.accepted_destinations(self.slot);
        let (mut stale, mut wrong_asset, mut wrong_address) = (stranded.to_vec(), Vec::new(), Vec::new());
        for &part in misdirected {
            match work.transfers[part.position] {
                sent if work.parties.is_stale(sent.to, sent.timestamp) => stale.push(part),
                sent if destinations.contains(&sent.to) => wrong_asset.push(part),
                _ => wrong_address.push(part),
            }
        }
        let name = self.name();
        self.verdict.stale_wallet(&name, &stale);

        let state = match status {
            RefundStatus::Settled => "It has since been sent again",
            RefundStatus::WrittenOff => "The refund is written off",
            _ => "The refund is still owed",
        };
        for (kind, parts) in
            [(AlertKind::RefundWrongAsset, wrong_asset), (AlertKind::RefundWrongDestination, wrong_address)]
        {
            let Some(last) = parts.last() else { continue };
            let (sent, amount) = (work.transfers[last.position], sum(parts.iter().copied()));
            let fault = match destinations.first() {
                _ if kind == AlertKind::RefundWrongAsset => format!("but it is owed in {}", order.asset),
                Some(right) if right.shown_digits() == sent.to.shown_digits() => {
                    format!("a lookalike of {right} that was probably planted to be copied")
                }
                Some(right) => format!("not to {right}"),
                None => "which is not known to be the payer's".to_owned(),
            };
            let message = format!(
                "{name} sent {} to {}, {fault}. {state}. Try to get this money back; until then it is a loss.",
                money(amount, sent.asset),
                sent.to,
            );
            self.verdict.alert((kind, Severity::Critical), amount, Some(last.position), message);
        }
    }

    pub(super) fn excess(&mut self, received: &[&Allocation]) {
        let Some(first) = first_beyond(received.iter().copied(), self.amount) else { return };
        if !self.verdict.grace_is_over(first.position) {
            return;
        }
        let asset = self.verdict.work.obligations[self.slot].order.asset;
        let total = sum(received.iter().copied());
        let message = format!(
            "Refund {} was approved for {}, but {} arrived{}. Stop any further transfer, and settle the extra {} with \
             the other party.",
            self.refund.id,
            money(self.refund.amount, asset),
            money(total, asset),
            self.elsewhere(),
            money(total - self.amount, asset),
        );
        let kind = (AlertKind::RefundExcess, Severity::Critical);
        self.verdict.alert(kind, total - self.amount, Some(first.position), message);
    }

    pub(super) fn short(&mut self, received: &[&Allocation], owed: Amount) {
        if !self.verdict.has_paused(received) {
            return;
        }
        let order = self.verdict.work.obligations[self.slot].order;
        let total = sum(received.iter().copied());
        let message = format!(
            "Refund {} is short: {} of {} arrived{}. {} the other {}, due {}.",
            self.refund.id,
            money(total, order.asset),
            money(self.refund.amount, order.asset),
            self.elsewhere(),
            if order.side == Side::Sale { "Send" } else { "Ask the seller for" },
            money(owed, order.asset),
            self.due_at.minute(),
        );
        let is_due = self.verdict.is_past(self.due_at);
        let severity = if is_due { Severity::Critical } else { Severity::Warning };
        let last = received.last().map(|part| part.position);
        let alert = self.verdict.alert((AlertKind::RefundShort, severity), owed, last, message);
        alert.occurred_at = alert.occurred_at.max(is_due.then_some(self.due_at));
    }

    /// `approved` is what the order's refunds come to, up to and with this one.
    pub(super) fn exceeds_payment(&mut self, approved: Amount) {
        let work = self.verdict.work;
        let order_slot = work.obligations[self.slot].order_slot;
        let (payment, paid) = (&work.obligations[order_slot], work.order_paid(self.slot));
        if approved <= paid || payment.awaits_decision {
            return;
        }
        // The payment may be on its way. A voucher or a hold is money that the seller has yet to take.
        let is_untaken = payment.order.voucher().is_some() || work.escrows.contains_key(&order_slot);
        // A processor's payment that names no transaction can never be seen, and so never expires.
        let is_unseen = payment.order.expires_at == Some(Timestamp::MAX) && paid.is_zero();
        let grace_ends = self.refund.dated_at() + work.policy.grace;
        if approved <= payment.amount && (is_untaken || is_unseen || !self.verdict.has_reached(grace_ends)) {
            return;
        }
        let show = |amount| money(amount, payment.order.asset);
        let others = if approved > self.refund.amount {
            format!(", {} with the earlier ones", show(approved))
        } else {
            String::new()
        };
        let message = format!(
            "Refund {} is approved for {}{others}, but order {} was paid {}. Correct the refund before any is sent.",
            self.refund.id,
            show(self.refund.amount),
            payment.order.id,
            show(paid),
        );
        let excess = (approved - paid).min(self.refund.amount);
        self.verdict.alert((AlertKind::RefundExceedsPayment, Severity::Critical), excess, None, message).occurred_at =
            Some(self.refund.dated_at());
    }

    pub(super) fn needs_address(&mut self, book: &RefundBook) {
        let (order, owed) = (self.verdict.work.obligations[self.slot].order, book.outstanding(self.refund.amount));
        let message = format!(
            "Refund {} of {} has nowhere to go: the payment of order {} was minted, as by a bridge, so no address paid \
             it. Ask the customer for one, and record it as the refund's destination. It is due on {}.",
            self.refund.id,
            money(owed, order.asset),
            order.id,
            self.due_at.minute(),
        );
        let severity = if book.status == RefundStatus::Overdue { Severity::Critical } else { Severity::Warning };
        self.verdict.alert((AlertKind::RefundNeedsAddress, severity), owed, None, message).occurred_at =
            Some(self.refund.dated_at());
    }

    fn strangers_refund(&mut self, owed: Amount) -> Option<Arrival> {
        let work = self.verdict.work;
        if let Some(address) = work.owed_to(self.slot).filter(|_| work.examiner().infers()) {
            self.verdict.need(Need::Wallet { address, since: work.paid_at(self.slot) });
        }
        self.around.strangers_refund(work, self.slot, owed, self.opens_at())
    }

    pub(super) fn missing(&mut self, book: &RefundBook) {
        let work = self.verdict.work;
        let obligation = &work.obligations[self.slot];
        let (order, destination, proof) = (obligation.order, work.owed_to(self.slot), self.proof());
        let fate = match destination {
            _ if !book.loss.is_zero() => "is still owed, because what was sent for it was lost".to_owned(),
            Some(address) => format!("has not arrived at {address}"),
            None => "has not arrived".to_owned(),
        };
        let mut message = format!(
            "Refund {} of {} for order {} was due on {} and {fate}.",
            self.refund.id,
            money(self.amount, order.asset),
            order.id,
            self.due_at.minute(),
        );
        message += match proof {
            Some(AbsenceProof::Balance) => " Our balance confirms that no transfer was missed.",
            Some(AbsenceProof::BalanceDisagrees) => {
                " But our balance does not agree with the transfers that the nodes give, so one may be hidden."
            }
            Some(AbsenceProof::SecondReading) => " No balance could confirm this, so the chain was read a second time.",
            None => "",
        };
        let is_stale = destination.and_then(|address| work.parties.wallet(address)?.stale_from()).is_some();
        let doubt = self.verdict.finding.alerts.iter().find_map(|alert| match alert.kind {
            AlertKind::RefundExceedsPayment => Some("amount"),
            AlertKind::RefundDestinationStale if !is_stale => Some("address"),
            AlertKind::RefundUnverifiedDestination | AlertKind::RefundAddressRequested => Some("address"),
            _ => None,
        });
        let (undeclared, owed) = (work.undeclared_refunds(obligation.order_slot), book.outstanding(self.refund.amount));
        message += &match undeclared.last() {
            Some(last) => format!(
                " This order has {} of unrecorded refunds, the latest in transaction {}: check that this is not the \
                 same money before any is sent again.",
                money(sum(undeclared), order.asset),
                work.transfers[last.position].tx_hash,
            ),
            None if let Some(arrival) = self.strangers_refund(owed) => format!(" {}", arrival.in_words()),
            None if let Some((sent, other)) = destination.and_then(|to| work.taken_in_reverse(self.slot, to, owed)) => {
                format!(" {}", reversed::in_words(&work.transfers[sent].into(), &work.obligations[other].order.id))
            }
            None if proof == Some(AbsenceProof::BalanceDisagrees) => {
                " Look for it in an explorer before any is sent.".to_owned()
            }
            None if self.refund.amount > work.order_paid(self.slot) => {
                format!(
                    " The order was paid only {}: check the refund before any is sent.",
                    money(work.order_paid(self.slot), order.asset)
                )
            }
            None if self.refund.channel != Channel::Transfer => {
                format!(" It is to be paid by {}: record the settlement once it is.", self.refund.channel)
            }
            None if let Some(what) = doubt => {
                format!(" Do not have it sent until the other alert, about its {what}, is settled.")
            }
            // The next sentence says what to do.
            None if is_stale => String::new(),
            None if let Some(share) = self.refund.payout.as_ref().filter(|_| book.reserved) => {
                format!(" It waits in payout {}: have that signed, or cancel it.", share.id)
            }
            None if order.side == Side::Sale => " Send it, or add the transaction that did.".to_owned(),
            None => " Ask the seller to send it, or to name its transaction.".to_owned(),
        };
        if let Some(wallet) = destination.and_then(|address| work.parties.wallet(address))
            && let Some((since, why)) = wallet.stale_from()
        {
            let instead = work.trust(self.slot).instead_of(wallet.address);
            let (address, since) = (wallet.address, since.minute());
            message +=
                &format!(" The wallet {address} counts as {why} from {since}. Do not have it sent there: {instead}.");
        }
        message.extend(order.call.as_ref().filter(|_| order.side == Side::Purchase).map(|call| call.where_to_ask()));
        if !book.written_off.is_zero() {
            message += &format!(" Of its amount, {} is written off.", money(book.written_off, order.asset));
        }
        message += &self.around.twins.note(work, self.slot);
        let alert = self.verdict.alert((AlertKind::RefundMissing, Severity::Critical), owed, None, message);
        alert.address = destination;
        alert.proof = proof;
        alert.occurred_at = Some(self.due_at);
    }
}
