//! Gathers one subject's finding, noting on the way when to look at it again and what it lacks.

use std::time::Duration;

use crate::domain::{Address, Alert, AlertKind, Amount, History, Outcome, Scope, Severity, Side, Subject, Timestamp};
use crate::matching::working_set::{Allocation, Position, Slot, WorkingSet};
use crate::matching::{Finding, Need};

pub const ONE_SECOND: Duration = Duration::from_secs(1);

pub type Findings = Vec<(Subject, Finding)>;

#[derive(Clone, Copy)]
pub enum About {
    Record(Slot),
    Transfer(Position, Option<Slot>),
}

pub struct Verdict<'l> {
    pub work: &'l WorkingSet<'l>,
    about: About,
    pub finding: Finding,
}

impl<'l> Verdict<'l> {
    pub fn new(work: &'l WorkingSet<'l>, about: About) -> Self {
        Self { work, about, finding: Finding::default() }
    }

    fn subject(&self) -> Subject {
        match self.about {
            About::Transfer(position, _) => Subject::Transfer(self.work.transfers[position].id),
            About::Record(slot) => match self.work.obligations[slot].refund {
                Some(refund) => Subject::Refund(refund.id.clone()),
                None => Subject::Order(self.work.obligations[slot].order.id.clone()),
            },
        }
    }

    pub fn close(mut self, history: History, findings: &mut Findings) {
        if history == History::Scanning {
            self.finding.on_hold = true;
            self.finding.alerts.clear();
        }
        if self.finding != Finding::default() {
            findings.push((self.subject(), self.finding));
        }
    }

    pub fn alert(
        &mut self,
        (kind, severity): (AlertKind, Severity),
        amount: Amount,
        position: Option<Position>,
        message: String,
    ) -> &mut Alert {
        let (About::Transfer(_, Some(slot)) | About::Record(slot)) = self.about else {
            return self.push(kind, severity, amount, position, message);
        };
        let (work, obligation) = (self.work, &self.work.obligations[slot]);
        let alert = self.push(kind, severity, amount, position, message);
        alert.counterparty = work.counterparty(slot).or(alert.counterparty);
        alert.due_at = work.deadline(slot, kind);
        alert.order_id = Some(obligation.order.id.clone());
        alert.refund_id = obligation.refund.map(|refund| refund.id.clone());
        alert.asset = alert.asset.or(Some(obligation.order.asset));
        alert.tx_hash = alert.tx_hash.or(obligation.claimed_tx());
        alert
    }

    fn push(
        &mut self,
        kind: AlertKind,
        severity: Severity,
        amount: Amount,
        at: Option<Position>,
        message: String,
    ) -> &mut Alert {
        let transfer = at.map(|position| self.work.transfers[position]);
        let alert = Alert {
            transfer_id: transfer.map(|transfer| transfer.id),
            tx_hash: transfer.map(|transfer| transfer.tx_hash),
            address: transfer.map(|transfer| transfer.to),
            asset: transfer.map(|transfer| transfer.asset),
            occurred_at: transfer.map(|transfer| transfer.timestamp),
            counterparty: transfer.and_then(|transfer| self.work.parties.other_side(transfer)),
            amount: Some(amount),
            ..Alert::new(&self.subject(), kind, severity, message)
        };
        self.finding.alerts.push_mut(alert)
    }

    pub fn has_reached(&mut self, time: Timestamp) -> bool {
        let is_reached = self.work.facts.evidence.clock.is_some_and(|clock| clock >= time);
        if !is_reached {
            self.finding.wake_at = Some(self.finding.wake_at.map_or(time, |earlier| earlier.min(time)));
        }
        is_reached
    }

    /// Later blocks may share the deadline's second, so only the next second is past it.
    pub fn is_past(&mut self, deadline: Timestamp) -> bool {
        self.has_reached(deadline.whole_second() + ONE_SECOND)
    }

    pub fn grace_is_over(&mut self, position: Position) -> bool {
        self.has_reached(self.work.transfers[position].timestamp + self.work.policy.grace)
    }

    /// Whether a series of part payments has paused for the grace. Once it has, a further part does not hush the alert.
    pub fn has_paused(&mut self, parts: &[&Allocation]) -> bool {
        let time = |part: &Allocation| self.work.transfers[part.position].timestamp;
        parts.windows(2).any(|pair| time(pair[1]).since(time(pair[0])) >= self.work.policy.grace)
            || parts.last().is_some_and(|last| self.grace_is_over(last.position))
    }

    pub fn need(&mut self, need: Need) {
        if !self.work.facts.evidence.is_complete && !self.finding.needs.contains(&need) {
            self.finding.needs.push(need);
        }
    }

    pub fn history_of(&mut self, address: Address, since: Timestamp) -> History {
        let is_ours = self.work.parties.is_ours(address);
        let scope = if is_ours { Scope::All } else { Scope::Outgoing };
        let history = self.work.facts.evidence.history(address, scope, since);
        // Others' addresses stay watched only for as long as some record asks.
        if history != History::Scanned || !is_ours {
            self.need(Need::History { address, since });
        }
        history
    }

    pub fn order_history(&mut self, slot: Slot) -> History {
        let order = self.work.obligations[slot].order;
        let since = self.work.policy.opens_at(order);
        let transfers = match order.side {
            Side::Sale => self.history_of(order.payee, since),
            Side::Purchase => (self.work.parties.lineage(order.our_address()).into_iter())
                .fold(History::Scanned, |worst, address| worst.max(self.history_of(address, since))),
        };
        transfers.max(self.work.escrow_history(slot))
    }

    /// Whether a header has shown the transfer's block to be on the chain. If not, one is asked for.
    pub fn is_vouched_for(&mut self, position: Position) -> bool {
        let transfer = self.work.transfers[position];
        let unchecked = transfer.block_number.filter(|_| !self.work.facts.evidence.is_checked(transfer));
        if let Some(block) = unchecked {
            self.need(Need::Header(block));
        }
        unchecked.is_none()
    }

    /// Asks for what refunded money still needs: its block checked, and a stale wallet's outflows.
    pub fn follow(&mut self, parts: &[Allocation]) -> History {
        let mut history = History::Scanned;
        for part in parts {
            self.is_vouched_for(part.position);
            if part.outcome == Some(Outcome::Stranded) {
                history = history.max(self.follow_stranded(part.position));
            }
        }
        history
    }

    /// Asks for the outflows of the stale wallet that a transfer reached.
    pub fn follow_stranded(&mut self, position: Position) -> History {
        let transfer = self.work.transfers[position];
        let mut history = self.history_of(transfer.to, transfer.timestamp);
        for &outflow in self.work.unchecked_outflows.get(&transfer.to).into_iter().flatten() {
            self.is_vouched_for(outflow);
            history = History::Scanning;
        }
        history
    }
}
