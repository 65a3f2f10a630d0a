//! Counts a record's twins: records between the same parties, for the same amount, open at the same time.

use std::cell::OnceCell;

use foldhash::HashMap;

use crate::domain::{Address, Amount, Asset, Timestamp};
use crate::matching::working_set::{Kind, Slot, WorkingSet};

type Likeness = (bool, Option<Address>, Address, Asset, Amount);

/// Each group's start times, in order. Built only if some alert asks.
#[derive(Default)]
pub struct Twins(OnceCell<HashMap<Likeness, Vec<Timestamp>>>);

impl Twins {
    /// A sentence to end an alert with, or nothing.
    pub fn note(&self, work: &WorkingSet<'_>, slot: Slot) -> String {
        let groups = self.0.get_or_init(|| {
            let mut groups: HashMap<_, Vec<_>> = HashMap::default();
            for slot in work.slots(Kind::Payment).chain(work.slots(Kind::Refund)) {
                groups.entry(likeness(work, slot)).or_default().push(work.obligations[slot].dated_at());
            }
            groups
        });
        let (obligation, policy) = (&work.obligations[slot], work.policy);
        let (records, from, to) = match obligation.refund {
            Some(refund) => ("refunds", refund.dated_at() - policy.refund_lookback, policy.due_at(refund, None)),
            None => {
                ("orders", obligation.order.created_at - policy.payment_window, policy.expires_at(obligation.order))
            }
        };
        let starts = groups.get(&likeness(work, slot)).map_or(&[][..], Vec::as_slice);
        match starts.partition_point(|&start| start <= to) - starts.partition_point(|&start| start < from) {
            0 | 1 => String::new(),
            count => format!(" It is one of {count} equal {records} between these parties, so it may be any of them."),
        }
    }
}

fn likeness(work: &WorkingSet<'_>, slot: Slot) -> Likeness {
    let obligation = &work.obligations[slot];
    let other = if obligation.refund.is_some() { work.destination(slot) } else { obligation.order.payer };
    (obligation.refund.is_some(), other, obligation.order.payee, obligation.order.asset, obligation.amount)
}
