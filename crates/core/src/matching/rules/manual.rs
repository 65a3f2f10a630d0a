//! `manual`: what a person decided.

use foldhash::HashMap;

use crate::domain::{Action, Decision, Rule, TransferId};
use crate::matching::working_set::{Position, Slot, WorkingSet};

pub fn apply(work: &mut WorkingSet<'_>) {
    let mut matches = Vec::new();
    for (slot, position, decision) in standing_decisions(work) {
        match decision.action {
            Action::Forbid => _ = work.forbidden.insert((slot, position)),
            Action::Match if work.obligations[slot].takes_part => matches.push((slot, position, decision.amount)),
            Action::Match | Action::Clear => {}
        }
    }

    // Stated amounts come first. The rest share a transfer by what they are owed, and the last takes all.
    matches.sort_by_key(|&(_, position, amount)| (position, amount.is_none()));
    for (index, &(slot, position, stated)) in matches.iter().enumerate() {
        let is_last = matches.get(index + 1).is_none_or(|next| next.1 != position);
        let wanted = stated.unwrap_or(if is_last { work.left[position] } else { work.owed(slot) });
        let amount = wanted.min(work.left[position]);
        if !amount.is_zero() {
            work.allocate(slot, position, amount, Rule::Manual);
        }
    }
}

/// The latest decision on each pair whose transfer is on the chain, oldest first.
fn standing_decisions<'a>(work: &WorkingSet<'a>) -> Vec<(Slot, Position, &'a Decision)> {
    if work.facts.decisions.is_empty() {
        return Vec::new();
    }
    let positions: HashMap<TransferId, Position> =
        work.transfers.iter().enumerate().map(|(position, transfer)| (transfer.id, position)).collect();
    let slots: HashMap<(Option<&str>, Option<&str>), Slot> = (work.obligations.iter().enumerate())
        .map(|(slot, obligation)| match obligation.refund {
            Some(refund) => ((None, Some(&*refund.id)), slot),
            None => ((Some(&*obligation.order.id), None), slot),
        })
        .collect();

    let mut latest = HashMap::default();
    for (age, &decision) in work.facts.decisions.iter().enumerate() {
        let slot = slots.get(&(decision.order_id.as_deref(), decision.refund_id.as_deref()));
        if let (Some(&slot), Some(&position)) = (slot, positions.get(&decision.transfer_id)) {
            latest.insert((slot, position), (age, decision));
        }
    }
    let mut standing: Vec<_> = latest.into_iter().collect();
    standing.sort_by_key(|(_, (age, _))| *age);
    standing.into_iter().map(|((slot, position), (_, decision))| (slot, position, decision)).collect()
}
