//! Alerts about refunds that nobody recorded.

use super::parts::Doubts;
use super::verdict::{About, Findings, Verdict};
use crate::domain::{AlertKind, Amount, History, Outcome, Severity, Side, money};
use crate::matching::working_set::{Allocation, Position, Slot, WorkingSet};
use crate::matching::write_offs::Cover;

/// `given_back` is all that the order's refunds received, in chain order. From `excess_from` on, it is
/// already reported as more than was paid. Returns the parts at risk, and whether their wallets have been read.
pub fn judge(
    work: &WorkingSet<'_>,
    slot: Slot,
    given_back: &[&Allocation],
    excess_from: Option<Position>,
    cover: &Cover,
    order_history: History,
    findings: &mut Findings,
) -> (Doubts, History) {
    let (mut doubts, mut wallets) = (Doubts::default(), History::Scanned);
    let obligation = &work.obligations[slot];
    let order = obligation.order;
    let mut paid = RunningSum::of(obligation.allocations.iter());
    let mut returned = RunningSum::of(given_back.iter().copied());

    for part in work.undeclared_refunds(slot) {
        let mut verdict = Verdict::new(work, About::Transfer(part.position, Some(slot)));
        let risk = verdict.risk(slot, std::slice::from_ref(part));
        doubts.add(&risk);
        // An order's history is that of its own transfers, except while more is being read.
        if risk.history == History::Scanning {
            wallets = History::Scanning;
        }
        let history = order_history.max(verdict.follow(std::slice::from_ref(part))).max(risk.history);
        if work.is_final(part) && !cover.covers(part) {
            let name = format!("An unrecorded refund of order {}", order.id);
            if part.outcome == Some(Outcome::Stranded) {
                verdict.stale_wallet(&name, &[part]);
            }
            verdict.warn_of_risk(slot, &name, &risk);
            let surplus_then = paid.before(part.position) - order.amount - returned.before(part.position);
            // Whoever keeps no orders keeps no refunds either.
            let is_accounted_for = order.adopted
                || part.amount <= surplus_then
                || part.outcome == Some(Outcome::Returned)
                // Whoever has swept it from an old wallet of ours knows of it.
                || (order.side == Side::Purchase && part.outcome == Some(Outcome::Received) && work.reached_our_stale_wallet(part.position))
                || (part.outcome == Some(Outcome::Received) && excess_from.is_some_and(|from| from <= part.position));
            if !is_accounted_for && verdict.grace_is_over(part.position) {
                let message = format!(
                    "{} went back to {} for order {}, with no refund on record. Record the refund, or find out who \
                     sent it.",
                    money(part.amount, order.asset),
                    work.transfers[part.position].to,
                    order.id,
                );
                verdict.alert(
                    (AlertKind::RefundUnexpected, Severity::Warning),
                    part.amount,
                    Some(part.position),
                    message,
                );
            }
        }
        verdict.close(history, findings);
    }
    (doubts, wallets)
}

/// Sums allocations up to a position that only moves forward.
struct RunningSum<I: Iterator> {
    parts: std::iter::Peekable<I>,
    total: Amount,
}

impl<'p, I: Iterator<Item = &'p Allocation>> RunningSum<I> {
    fn of(parts: I) -> Self {
        Self { parts: parts.peekable(), total: Amount::ZERO }
    }

    fn before(&mut self, position: Position) -> Amount {
        while let Some(part) = self.parts.next_if(|part| part.position < position) {
            self.total += part.amount;
        }
        self.total
    }
}
