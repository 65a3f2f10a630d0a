//! Where the refund should go, whether that address is the payer's, and whether anyone is there.

use std::time::Duration;

use super::CheckVerdict::{Review, Send, Stop};
use super::{Case, Reasons};
use crate::domain::{Address, Amount, History, Side, Timestamp, money};
use crate::health::{SignalCode, WalletVerdict};
use crate::matching::trust::{CURE, Trust};
use crate::matching::{Need, Parties};

/// A refund that is not on record has no date, so a sign of life counts for this long.
const FRESH_WITHOUT_A_RECORD: Duration = Duration::from_secs(86_400);

struct Payment<'a> {
    amount: Amount,
    case: &'a Case<'a>,
    parties: &'a Parties,
    payer: Option<Address>,
    trust: Trust<'a>,
    /// A wallet that goes stale before the caller can have sent is stale for this purpose.
    sent_by: Timestamp,
}

/// Returns the address that was judged, and what must be read of it.
pub fn judge(case: &Case<'_>, amount: Amount, reasons: &mut Reasons) -> (Option<Address>, Vec<Need>) {
    let first = case.book.matches.first();
    let (parties, payer) = (case.examiner.parties, case.book.paying_address().or(case.order.payer));
    let payment = Payment {
        amount,
        case,
        parties,
        payer,
        trust: Trust::of(parties, (case.order, case.book), case.refund.map(|(refund, _)| refund)),
        sent_by: case.now + case.examiner.policy.refunds.reserve_for,
    };
    let owed_to = case.refund.and_then(|(refund, _)| refund.destination).or(case.order.refund_to).or(payment.payer);
    let escrowed = case.book.escrow.as_ref().map(|escrow| escrow.terms.payer);
    let Some(address) = escrowed.or(case.request.destination).or_else(|| Some(payment.best_of(owed_to?, reasons)))
    else {
        if first.is_some() {
            let message = "The payment was minted, as by a bridge, so no address paid it. Ask the customer for one.";
            reasons.add(Stop, "needs_address", message);
        }
        return (None, Vec::new());
    };
    if address.is_burn() {
        reasons.add(Stop, SignalCode::NotAWallet.name(), format!("{address} is an address that nobody holds."));
        return (Some(address), Vec::new());
    }
    let is_our_own =
        case.order.side == Side::Sale && payment.parties.is_ours(address) && Some(address) != payment.payer;
    if address == case.order.payee || is_our_own {
        reasons.add(Stop, "own_address", format!("{address} is the seller's own, so the money would not go back."));
        return (Some(address), Vec::new());
    }
    payment.judge_ownership(address, owed_to, reasons);
    if let Some(asked) = case.refunds.iter().find_map(|(refund, _)| refund.open_address_request()) {
        let message = format!(
            "Someone with a link says that the wallet's key is lost, and asks for the money at {}. Have two operators \
             approve that address, or turn it down.",
            asked.address
        );
        reasons.add(Review, "address_requested", message);
    }
    let sent = case.batch_total.unwrap_or(amount);
    if let Some(line) = case.lines.iter().find(|line| (line.destination, line.line_amount) == (address, sent)) {
        let message = format!(
            "Payout {} has yet to send the same amount to {address}, and the two transfers could not be told apart. \
             Wait until that payout is paid, or cancel it.",
            line.id
        );
        reasons.add(Review, "equal_payout_line", message);
    }
    let is_paid = first.is_some() || case.book.is_paid_without_transfer();
    (Some(address), if is_paid { payment.judge_health(address, reasons) } else { Vec::new() })
}

impl Payment<'_> {
    fn best_of(&self, owed_to: Address, reasons: &mut Reasons) -> Address {
        let named = self.parties.refund_address(owed_to).unwrap_or(owed_to);
        let best = self
            .parties
            .lineage(named)
            .into_iter()
            .find(|&kin| !self.parties.is_stale(kin, self.sent_by))
            .unwrap_or(named);
        if best != owed_to {
            reasons.add(Send, "new_address", format!("{best} has been named in place of {owed_to}."));
        }
        best
    }

    fn judge_ownership(&self, address: Address, owed_to: Option<Address>, reasons: &mut Reasons) {
        let order = self.case.order;
        let is_accepted = owed_to.is_some_and(|owed_to| self.parties.kin(owed_to).contains(&address));

        let signed = self
            .payer
            .filter(|&payer| self.parties.nominations.refund_addresses(payer).any(|signed| signed == address));
        if let Some(newest) =
            signed.and_then(|payer| self.parties.refund_address(payer)).filter(|&newest| newest != address)
        {
            reasons.add(
                Review,
                "replaced_address",
                format!("The payer has since signed for {newest} in place of {address}."),
            );
        }
        if self.trust.allows(address) {
            if let Some(owed_to) = owed_to.filter(|_| !is_accepted) {
                let verdict = if self.case.refund.is_some() { Stop } else { Review };
                reasons.add(
                    verdict,
                    "other_destination",
                    format!("The refund is owed to {owed_to}, so money sent here would not settle it."),
                );
            }
            return;
        }
        let named = || self.payer.into_iter().chain(order.refund_to).flat_map(|root| self.parties.kin(root));
        if let Some(real) = self
            .trust
            .addresses()
            .chain(named())
            .find(|&real| real != address && real.shown_digits() == address.shown_digits())
        {
            reasons.add(
                Stop,
                "lookalike",
                format!(
                    "{address} only looks like {real}. Such addresses are planted in a wallet's history to be copied."
                ),
            );
        } else if self.case.book.payer_uncertain
            && self.payer.is_some_and(|payer| self.parties.kin(payer).contains(&address))
        {
            let message = format!(
                "Only its amount ties the payment from {address} to this order, and it may have been for another. Find \
                 out which payment is this order's, and match it with a decision."
            );
            reasons.add(Review, "payer_uncertain", message);
        } else if named().any(|kin| kin == address) {
            reasons.add(
                Review,
                "named_after_payment",
                format!(
                    "The address {address} was named only after the payment, which is how refund fraud starts. {CURE}"
                ),
            );
        } else {
            reasons.add(
                Review,
                "unverified_destination",
                format!("{address} is not the payer, an agreed refund address or a successor. {CURE}"),
            );
        }
    }

    fn judge_health(&self, address: Address, reasons: &mut Reasons) -> Vec<Need> {
        let examiner = self.case.examiner.paid_in(self.case.order.asset).confirmed(self.trust.is_confirmed(address));
        if let Some((since, why)) = self
            .parties
            .wallet(address)
            .and_then(|wallet| wallet.stale_from())
            .filter(|(since, _)| *since <= self.sent_by)
        {
            let message =
                format!("{address} counts as {why} from {}: {}.", since.minute(), self.trust.instead_of(address));
            reasons.add(Stop, "destination_stale", message);
            return Vec::new();
        }
        let health = examiner.now(address, self.trust.paid_at, self.sent_by);
        for signal in &health.signals {
            let verdict = match (signal.code, health.verdict) {
                // No declaration makes the token pay it.
                (SignalCode::Blacklisted, _) | (_, WalletVerdict::Stale) => Stop,
                (_, WalletVerdict::AtRisk) if health.probable_successor.is_some() => Stop,
                (_, WalletVerdict::AtRisk) => Review,
                _ => Send,
            };
            reasons.add(verdict, signal.code.name(), format!("{address}: {}", signal.message));
        }
        if let Some(successor) = health.probable_successor.filter(|_| health.is_in_doubt()) {
            let message = format!(
                "{successor} is probably its successor. Have the payer confirm that, and record it, before sending \
                 there."
            );
            reasons.add(Review, "probable_successor", message);
        }
        self.judge_sign_of_life(address, health.last_alive_at, reasons);
        match health.history {
            _ if health.verdict != WalletVerdict::Unknown || !examiner.infers() => {}
            History::Scanning => reasons.incomplete("The destination's history is being read. Ask again shortly."),
            History::Unknown => {
                reasons.incomplete("No node serves the destination's history, so it may have been abandoned unseen.")
            }
            History::Scanned => reasons.add(
                Review,
                "wallet_unknown",
                "No node would show the destination's state, so it may be blacklisted or in other hands.",
            ),
        }
        health.needs
    }

    /// A wallet that died today looks alive, so a large refund waits for something that only its owner can do.
    fn judge_sign_of_life(&self, address: Address, last_alive_at: Option<Timestamp>, reasons: &mut Reasons) {
        let refund = self.trust.refund;
        // Sending it in parts must not get a large refund past the limit.
        let amount = refund.map_or(self.amount, |refund| refund.amount.max(self.amount));
        let limit = self.case.examiner.policy.refunds.confirm_above;
        let Some(limit) = limit.filter(|&limit| amount > limit && !self.parties.is_ours(address)) else { return };
        let approved_at = refund.map_or(self.case.now - FRESH_WITHOUT_A_RECORD, |refund| refund.dated_at());
        // A payer often signs while asking, before anyone has approved.
        let asked_at = refund.and_then(|refund| refund.case.requested_at).map_or(approved_at, |at| at.min(approved_at));
        if last_alive_at > Some(approved_at) || self.trust.last_confirmed_at(address) >= Some(asked_at) {
            return;
        }
        let message = format!(
            "The refund is over {}, and {address} has shown no sign of life since {}. Have its owner sign for it, or \
             wait until it next pays someone.",
            money(limit, self.case.order.asset),
            approved_at.minute(),
        );
        reasons.add(Review, "unconfirmed", message);
    }
}
