//! Unpaid orders that wait for their expiry and nothing else. There may be very many, so a start does not match them,
//! and their payers' dossiers and wallets are read only when something touches them.

use settlewatch_core::domain::Timestamp;

use super::Residence;
use crate::engine::State;
use crate::engine::links::{Fact, is_paid_by_its_payer};

impl State {
    /// The time that it waits for, if that is all.
    fn waits_until(&self, fact: Fact) -> Option<Timestamp> {
        let entry = self.stock.order(fact)?;
        let (order, book) = (&entry.record, entry.book.as_ref()?);
        let has_no_past = order.tx_hash.is_none() && order.refund_to.is_none() && entry.first_record.is_none();
        let is_plain = has_no_past && is_paid_by_its_payer(order) && book.matches.is_empty();
        let (until, subject) = (self.agenda.only_wake(fact).filter(|_| is_plain)?, self.stock.subject(fact)?);
        (self.alerts.of(&subject).next().is_none() && self.group_totals.groups_of(&subject).next().is_none())
            .then_some(until)
    }

    /// Stores which of the facts that this turn has touched are open.
    pub(super) fn write_open_facts(&mut self) {
        let (mut touched, retimed) =
            (std::mem::take(&mut self.archive.turn.touched), std::mem::take(&mut self.agenda.retimed));
        touched.sort_unstable();
        touched.dedup();
        for fact in touched {
            let Some(&residence) = self.archive.residences.get(&fact) else { continue };
            if !residence.is_open && residence.is_filed && self.is_closed(fact) {
                continue;
            }
            let until = self.waits_until(fact);
            let is_waiting = until.is_some();
            if !residence.is_open || residence.is_waiting != is_waiting || (is_waiting && retimed.contains(&fact)) {
                self.archive.residences.insert(fact, Residence { is_open: true, is_waiting, ..residence });
                self.writes.open_fact(fact.into(), until);
            }
        }
    }

    /// Reads the open facts, and marks those that must be matched. Under other settings that is all of them.
    pub(in crate::engine) fn read_open_facts(&mut self, stored: Vec<(u64, Option<Timestamp>)>) {
        let open = Residence { is_open: true, ..Residence::default() };
        let facts = |is_waiting| {
            let picked = stored.iter().filter(|(_, until)| until.is_some() == is_waiting);
            Vec::from_iter(picked.map(|&(fact, _)| Fact::from(fact)))
        };
        self.read_facts(facts(true), Residence { is_waiting: true, ..open });
        for &(fact, until) in stored.iter().filter(|(_, until)| until.is_some()) {
            self.agenda.set(fact.into(), Vec::new(), until, 0);
        }
        self.agenda.retimed = Default::default();
        self.dirty.extend(facts(false));
        self.read_facts(facts(false), open);
    }
}
