//! A refund's status, and which alerts it raises.

mod alerts;

use super::claims::ClaimStatus;
use super::parts::{Doubts, sum};
use super::surroundings::Surroundings;
use super::verdict::{About, Findings, Verdict};
use crate::domain::{
    AbsenceProof, Amount, Channel, History, Outcome, Refund, RefundBook, RefundStatus, Side, Timestamp,
};
use crate::matching::working_set::{Allocation, Slot, WorkingSet};
use crate::matching::{Need, ProofRequest};

/// `approved` is what the order's refunds come to, up to and with this one.
pub fn judge(
    work: &WorkingSet<'_>,
    around: &Surroundings,
    slot: Slot,
    approved: Amount,
    findings: &mut Findings,
) -> RefundBook {
    let obligation = &work.obligations[slot];
    let refund = obligation.refund.expect("slots past the orders are refunds");
    let parts = &obligation.allocations[..];
    let [received, stranded, misdirected] =
        [Outcome::Received, Outcome::Stranded, Outcome::Misdirected].map(|outcome| work.finals(parts, Some(outcome)));
    let cover = work.cover(slot, stranded.iter().chain(&misdirected).copied());
    let mut book = RefundBook {
        status: refund.void_status().unwrap_or(RefundStatus::Pending),
        asset: obligation.order.asset,
        received: sum(received.iter().copied()),
        loss: sum(stranded.iter().chain(&misdirected).copied()),
        written_off: Amount::ZERO,
        loss_written_off: cover.amount,
        past_due: false,
        reserved: !work.reserved(slot).is_zero(),
        owed_to: work.payable_to(slot),
        settled_elsewhere: refund.settled_elsewhere(),
        batch_ready_at: work.batch_ready_at.get(&slot).copied(),
        taken_over_by: (obligation.order.id != refund.order_id).then(|| obligation.order.id.clone()),
        history: History::Scanned,
        awaits_decision: obligation.awaits_decision && !work.owed(slot).is_zero(),
        matches: work.matches(slot, parts, &Doubts::default()),
    };
    let mut verdict = Verdict::new(work, About::Record(slot));
    verdict.address_requested(refund);
    if book.status.is_void() {
        verdict.case_deadline(refund, book.status);
        verdict.close(History::Scanned, findings);
        return book;
    }

    book.written_off = work.rest_written_off(slot, book.received);

    let (amount, due_at) = (obligation.amount, work.policy.due_at(refund, book.batch_ready_at));
    let mut case = JudgedRefund { verdict, around, slot, refund, amount, due_at };
    book.history = case.history(book.received < amount || !book.loss.is_zero());
    if !work.owed(slot).is_zero() && work.accepted_destinations(slot).iter().any(|to| around.unread_claims.contains(to))
    {
        book.history = History::Scanning;
    }
    let risk = case.verdict.risk(slot, parts);
    let at_risk = risk.amount();
    if !at_risk.is_zero() {
        let mut doubts = Doubts::default();
        doubts.add(&risk);
        book.matches = work.matches(slot, parts, &doubts);
    }
    let claim = case.claim();
    let is_read = book.history == History::Scanned && risk.history != History::Scanning;
    let may_judge_absence = is_read && !obligation.awaits_decision;
    book.history = book.history.max(risk.history);

    book.status = match book.received {
        all if all - at_risk >= amount && risk.history == History::Scanned => RefundStatus::Settled,
        all if all >= amount && all - at_risk < amount && risk.history != History::Scanning => RefundStatus::AtRisk,
        all if all >= amount => RefundStatus::Confirming,
        _ if parts.iter().any(|part| !work.is_final(part)) => RefundStatus::Confirming,
        some if some + book.written_off >= amount => RefundStatus::WrittenOff,
        _ if !stranded.is_empty() => RefundStatus::Stranded,
        _ if !misdirected.is_empty() => RefundStatus::Misdirected,
        some if !some.is_zero() => RefundStatus::Short,
        _ if may_judge_absence && !matches!(claim, ClaimStatus::Unsettled) && case.is_proven_overdue() => {
            RefundStatus::Overdue
        }
        _ => RefundStatus::Pending,
    };

    book.past_due = match book.status {
        RefundStatus::Overdue => true,
        RefundStatus::Short | RefundStatus::Stranded | RefundStatus::Misdirected => {
            may_judge_absence && case.verdict.is_past(due_at)
        }
        _ => false,
    };

    let [stranded, misdirected] =
        [stranded, misdirected].map(|lost| Vec::from_iter(lost.into_iter().filter(|part| !cover.covers(part))));
    case.losses(&stranded, &misdirected, book.status);
    if book.status != RefundStatus::Settled {
        case.verdict.warn_of_risk(slot, &case.name(), &risk);
    }
    if matches!(book.status, RefundStatus::Pending | RefundStatus::Short | RefundStatus::Overdue)
        && !obligation.awaits_decision
        && refund.channel == Channel::Transfer
    {
        case.verdict.guard_destination(slot, book.outstanding(refund.amount), book.status == RefundStatus::Overdue);
    }
    let is_unsent = !work.owed(slot).is_zero() && book.status != RefundStatus::WrittenOff;
    if is_unsent && is_read {
        case.exceeds_payment(approved);
    }
    let needs_address = is_unsent
        && book.owed_to.is_none()
        && work.first_payment(slot).is_some()
        && refund.channel == Channel::Transfer;
    case.excess(&received);
    case.verdict.case_deadline(refund, book.status);
    match (book.status, claim) {
        _ if !may_judge_absence => {}
        (RefundStatus::WrittenOff, _) => {}
        _ if needs_address => case.needs_address(&book),
        (RefundStatus::Short, _) => case.short(&received, book.outstanding(refund.amount)),
        (_, ClaimStatus::Known { reverted }) if parts.is_empty() => case.verdict.claim_mismatch(slot, reverted),
        (RefundStatus::Overdue, _) => case.missing(&book),
        // Giving up on the lost money has ended its alert, but the customer is still owed.
        (RefundStatus::Stranded | RefundStatus::Misdirected, _)
            if stranded.is_empty() && misdirected.is_empty() && case.is_proven_overdue() =>
        {
            case.missing(&book)
        }
        _ => {}
    }
    case.verdict.close(book.history, findings);
    book
}

struct JudgedRefund<'l> {
    verdict: Verdict<'l>,
    around: &'l Surroundings,
    slot: Slot,
    refund: &'l Refund,
    /// What was not settled by other means.
    amount: Amount,
    due_at: Timestamp,
}

impl JudgedRefund<'_> {
    fn name(&self) -> String {
        format!("Refund {} of order {}", self.refund.id, self.verdict.work.obligations[self.slot].order.id)
    }

    fn opens_at(&self) -> Timestamp {
        let work = self.verdict.work;
        work.paid_at(self.slot).max(self.refund.dated_at() - work.policy.refund_lookback)
    }

    fn history(&mut self, is_open_or_lost: bool) -> History {
        let obligation = &self.verdict.work.obligations[self.slot];
        let mut history = self.verdict.order_history(self.slot).max(self.verdict.follow(&obligation.allocations));
        // The first payment sets the refund's window and destination, so the refund rests on its block too.
        if self.verdict.work.first_payment(self.slot).is_some_and(|paid| !self.verdict.is_vouched_for(paid)) {
            history = History::Scanning;
        }
        if self.verdict.work.has_untraced_payer(self.slot) {
            history = History::Scanning;
        }
        if is_open_or_lost {
            let since = self.opens_at();
            self.verdict.need(Need::AllSenders { since });
            for sender in [Some(obligation.order.payee), self.refund.sender].into_iter().flatten() {
                history = history.max(self.verdict.history_of(sender, since));
            }
            if history != History::Scanning && self.has_unproven_rival() {
                history = History::Scanning;
            }
        }
        history
    }

    /// Money that went to its destination may be this refund's after all, until the rivals' payments are certain.
    fn has_unproven_rival(&mut self) -> bool {
        let (work, mut is_unproven) = (self.verdict.work, false);
        if !work.facts.evidence.is_complete {
            for rival in self.around.rival_orders(work, self.slot) {
                is_unproven |= self.verdict.order_history(rival) == History::Scanning;
                is_unproven |= work.first_payment(rival).is_some_and(|paid| !self.verdict.is_vouched_for(paid));
            }
        }
        is_unproven
    }

    /// A refund sent through a router touches no watched address, so only its receipt can show it.
    fn claim(&mut self) -> ClaimStatus {
        let work = self.verdict.work;
        let is_used = |part: &Allocation| Some(work.transfers[part.position].tx_hash) == self.refund.tx_hash;
        match work.owed(self.slot).is_zero() && work.obligations[self.slot].allocations.iter().any(is_used) {
            true => ClaimStatus::NotOnChain,
            false => self.verdict.claim(self.slot, self.due_at),
        }
    }

    fn proof(&self) -> Option<AbsenceProof> {
        let proof = self.verdict.work.facts.evidence.proofs.get(&self.refund.id)?;
        (proof.through > self.due_at).then_some(proof.method)
    }

    fn is_proven_overdue(&mut self) -> bool {
        let work = self.verdict.work;
        if !self.verdict.is_past(self.due_at) {
            return false;
        }
        if work.facts.evidence.is_complete || self.proof().is_some() {
            return true;
        }
        let order = work.obligations[self.slot].order;
        let destinations = work.accepted_destinations(self.slot).to_vec();
        let expected_sender = self.refund.sender.unwrap_or(order.payee);
        let witness = match order.side {
            Side::Sale => Some(expected_sender),
            Side::Purchase => destinations.first().copied().filter(|_| destinations.len() == 1),
        };
        let witness = witness.filter(|&address| work.parties.is_ours(address));
        let request = ProofRequest {
            refund_id: self.refund.id.clone(),
            address: witness.unwrap_or(order.our_address()),
            shows_in_balance: witness.is_some(),
            destinations,
            senders: vec![order.payee, expected_sender],
            asset: order.asset,
            since: self.opens_at(),
            approved_at: self.refund.dated_at(),
        };
        self.verdict.finding.needs.push(Need::Proof(Box::new(request)));
        false
    }
}
