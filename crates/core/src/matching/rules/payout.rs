//! `payout`: a transfer of a line's amount to its destination pays exactly the refunds of that line.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;

use crate::domain::{Address, Amount, Asset, PayoutShare, Rule, Timestamp, Transfer};
use crate::matching::reach::{Footprint, Span, Stage, Topic};
use crate::matching::working_set::{Allocation, Kind, Position, Slot, WorkingSet};

/// The lines that wait for each destination, token and amount, oldest first, each as its refunds.
type Lines = HashMap<(Address, Asset, Amount), VecDeque<Vec<Slot>>>;

impl PayoutShare {
    fn may_be_in(&self, transfer: &Transfer) -> bool {
        transfer.to == self.destination
            && transfer.timestamp >= self.since
            && transfer.block_number > Some(self.after_block)
    }
}

impl<'a> WorkingSet<'a> {
    fn share(&self, slot: Slot) -> Option<&'a PayoutShare> {
        self.obligations[slot].refund?.payout.as_deref()
    }

    /// A claim or a decision may have given the refund its share before this rule could.
    fn sent_for_payout(&self, slot: Slot) -> impl Iterator<Item = &Allocation> {
        let obligation = &self.obligations[slot];
        obligation.allocations.iter().filter(move |part| {
            let transfer = self.transfers[part.position];
            matches!(part.rule, Rule::Payout | Rule::TxHash | Rule::Manual | Rule::Misdirected)
                && transfer.asset == obligation.order.asset
                && self.share(slot).is_some_and(|share| share.may_be_in(transfer))
        })
    }

    /// What the refund's payout has yet to send for it.
    pub fn reserved(&self, slot: Slot) -> Amount {
        let sent = self.sent_for_payout(slot).map(|part| part.amount);
        self.share(slot).map_or(Amount::ZERO, |share| share.amount - sent.sum())
    }
}

fn waiting_lines(work: &WorkingSet<'_>) -> Lines {
    let mut by_age: BTreeMap<_, Vec<Slot>> = BTreeMap::new();
    for slot in work.slots(Kind::Refund).filter(|&slot| !work.reserved(slot).is_zero()) {
        let Some(share) = work.share(slot) else { continue };
        let key = (share.destination, work.obligations[slot].order.asset, share.line_amount);
        by_age.entry((share.after_block, &share.id, key)).or_default().push(slot);
    }
    let mut lines = Lines::default();
    by_age.into_iter().for_each(|((.., key), refunds)| lines.entry(key).or_default().push_back(refunds));
    lines
}

/// Each free transfer that is a line's, with the refunds of that line that may take it.
fn pair_off(work: &WorkingSet<'_>) -> Vec<(Position, Vec<Slot>)> {
    let mut lines = waiting_lines(work);
    if lines.is_empty() {
        return Vec::new();
    }
    let pair = |position: Position| {
        let transfer = work.transfers[position];
        let may_take = |&slot: &Slot| {
            work.share(slot).is_some_and(|share| share.may_be_in(transfer)) && work.may_take(slot, position)
        };
        let equal = lines.get_mut(&(transfer.to, transfer.asset, transfer.amount))?;
        let oldest = equal.iter().position(|refunds| refunds.iter().any(may_take))?;
        Some((position, equal.remove(oldest)?.into_iter().filter(may_take).collect()))
    };
    work.free_positions().filter_map(pair).collect()
}

/// The free transfers that this rule would take.
pub fn shaped_like_lines(work: &WorkingSet<'_>) -> impl Iterator<Item = Position> + use<> {
    pair_off(work).into_iter().map(|(position, _)| position)
}

pub fn apply(work: &mut WorkingSet<'_>) {
    for (position, refunds) in pair_off(work) {
        for slot in refunds {
            let amount = work.reserved(slot).min(work.left[position]);
            // The refund may have been given another destination while the signers waited.
            let is_owed_there = work.accepted_destinations(slot).contains(&work.transfers[position].to);
            if !amount.is_zero() {
                work.allocate(slot, position, amount, if is_owed_there { Rule::Payout } else { Rule::Misdirected });
            }
        }
    }
}

/// A line goes before `exact`, so it must see the transfers that other refunds have as well.
pub fn reach_of_refund(work: &WorkingSet<'_>, slot: Slot, footprint: &mut Footprint) {
    let Some(&PayoutShare { destination: to, line_amount, since, .. }) = work.share(slot) else { return };
    let is_reserved = !work.reserved(slot).is_zero();
    let sent_at = work.sent_for_payout(slot).last().filter(|part| !is_reserved && part.rule == Rule::Payout);
    let span = Span::of(since, sent_at.map_or(Timestamp::MAX, |part| work.transfers[part.position].timestamp));
    footprint.join(Topic::Awaited(to, line_amount), span);
    footprint.join(Topic::Refunds(to), Span::at(work.obligations[slot].dated_at()));
    footprint.watch(Stage::WeakRules, Topic::Arrivals(to), span);
    footprint.read(Stage::WeakRules, Topic::Refunded(to), span);
    footprint.read(Stage::WeakRules, Topic::Awaited(to, line_amount), span);
    if is_reserved {
        footprint.join(Topic::Reserved(to), Span::TIMELESS);
    }
}
