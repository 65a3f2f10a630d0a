//! Which of a group's facts may rest.

use std::time::Duration;

use foldhash::HashSet;
use settlewatch_core::domain::{Match, Timestamp};

use super::horizon::place;
use super::{Horizon, Part};
use crate::engine::State;
use crate::engine::graph::Group;
use crate::engine::links::Fact;

/// An order may be posted a little after a younger one of its payer.
const TIME_TO_RIPEN: Duration = Duration::from_secs(10);
/// Payments that overtake each other move the cut back. If that does not end soon, the group is tried again later.
const MOST_MOVES_OF_THE_CUT: usize = 8;

impl State {
    /// Whether nothing that memory sums, lists or waits for depends on it.
    pub(in crate::engine) fn is_closed(&self, fact: Fact) -> bool {
        let is_done = || match fact {
            Fact::Order(seq) => {
                let entry = &self.stock.orders[seq];
                entry.record.voucher().is_none()
                    && !self.is_behind_on_escrow(&entry.record)
                    && entry.book.as_ref().is_some_and(|book| !book.undeclared_refunds.iter().any(Match::is_stuck))
            }
            Fact::Refund(seq) => (self.stock.refunds[seq].book.as_ref())
                .is_some_and(|book| book.batch_ready_at.is_none() && !book.matches.iter().any(Match::is_stuck)),
            Fact::Transfer(seq) => self.stock.transfers.current(seq).is_some_and(|transfer| {
                self.evidence.is_final(transfer.block_number) && !self.unmatched.has(transfer.id)
            }),
            Fact::Ruling(_) => true,
        };
        let has_shares =
            || self.stock.subject(fact).is_some_and(|of| self.group_totals.groups_of(&of).next().is_some());
        !self.agenda.has(fact)
            && !self.put_off.contains_key(&fact)
            && is_done()
            && (self.group_totals.is_empty() || !has_shares())
    }

    /// The chain time from which it may rest, if it is closed.
    pub(super) fn ripe_at(&self, fact: Fact) -> Timestamp {
        match fact {
            Fact::Order(seq) => self.stock.orders[seq].record.created_at + TIME_TO_RIPEN,
            Fact::Transfer(seq) => self.stock.transfers.ever(seq).timestamp + TIME_TO_RIPEN,
            Fact::Refund(_) | Fact::Ruling(_) => Timestamp::MIN,
        }
    }

    /// With the books that they have now.
    pub(in crate::engine) fn part(&self, facts: &[Fact]) -> Part<'_> {
        let mut part = Part::default();
        for &fact in facts {
            match fact {
                Fact::Order(seq) => {
                    let entry = &self.stock.orders[seq];
                    part.orders.extend(entry.book.as_ref().map(|book| (&entry.record, book)));
                }
                Fact::Transfer(seq) => match self.stock.transfers.current(seq) {
                    Some(transfer) => part.transfers.push(transfer),
                    None => part.removed.push(self.stock.transfers.ever(seq)),
                },
                Fact::Refund(_) | Fact::Ruling(_) => part.has_refunds_or_rulings = true,
            }
        }
        part
    }

    /// Of the facts at rest that a group's keys lead to. `None` if there are none.
    pub(in crate::engine) fn horizon_of(&self, group: &Group) -> Option<Horizon> {
        let at_rest = group.keys.iter().filter_map(|key| Some((key, self.graph.nodes[key].at_rest()?)));
        // A claim, or an order with no payer, has no bound in time.
        at_rest
            .map(|(key, dossier)| if key.is_party() { dossier.horizon } else { Horizon::ENDLESS })
            .reduce(Horizon::and)
    }

    /// The facts that must stay for `open` to stay, if the rest of the group can do without them.
    pub(super) fn staying_with(&self, open: Vec<Fact>, group: &Group) -> Option<HashSet<Fact>> {
        if open.len() == group.facts.len() || open.iter().any(|&fact| self.stock.parent(fact).is_some()) {
            return None;
        }
        let mut staying = HashSet::from_iter(open);
        (0..MOST_MOVES_OF_THE_CUT).find(|_| !self.move_cut(&mut staying, group))?;
        let (stay, rest): (Vec<Fact>, Vec<Fact>) = group.facts.iter().partition(|fact| staying.contains(fact));
        let mut parents = rest.iter().filter_map(|&fact| self.stock.orders.seq_of(self.stock.parent(fact)?));
        let has_alerts = |&fact: &Fact| self.stock.subject(fact).is_some_and(|of| self.alerts.of(&of).next().is_some());
        if rest.is_empty() || parents.any(|seq| staying.contains(&Fact::Order(seq))) || stay.iter().any(has_alerts) {
            return None;
        }
        let horizon = Horizon::of(&self.part(&rest), &self.policy).and(self.horizon_of(group).unwrap_or_default());
        horizon.is_before(&self.part(&stay), group.keys.len() == 1, &self.policy).then_some(staying)
    }

    /// Adds the facts that are newer than any that stays, or are matched with one. Returns whether there were any.
    fn move_cut(&self, staying: &mut HashSet<Fact>, group: &Group) -> bool {
        let count = staying.len();
        let first_order = staying.iter().filter_map(|&fact| Some(self.stock.order(fact)?.record.created_at)).min();
        let first_transfer = staying.iter().filter_map(|&fact| self.stock.transfer(fact)).map(place).min();
        let is_later =
            |fact: &&Fact| self.stock.transfer(**fact).map(place).zip(first_transfer).is_some_and(|(a, b)| a >= b);
        staying.extend(group.facts.iter().filter(is_later));
        for (fact, entry) in group.facts.iter().filter_map(|&fact| Some((fact, self.stock.order(fact)?))) {
            let matches = entry.book.iter().flat_map(|book| &book.matches);
            let payments = matches.filter_map(|part| self.stock.transfers.seq_of(part.transfer_id)).map(Fact::Transfer);
            if first_order.is_some_and(|first| entry.record.created_at >= first)
                || payments.clone().any(|payment| staying.contains(&payment))
            {
                staying.extend(payments.chain([fact]));
            }
        }
        staying.len() > count
    }
}
