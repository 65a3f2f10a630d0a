//! Counts a record's twins: records between the same parties, for the same amount, open at the same time.

use std::cell::OnceCell;

use foldhash::HashMap;

use crate::domain::{Address, Amount, Asset, Timestamp};
use crate::matching::ledger::{Kind, Ledger, Slot};

type Likeness = (bool, Option<Address>, Address, Asset, Amount);

/// Each group's start times, in order. Built only if some alert asks.
#[derive(Default)]
pub struct Twins(OnceCell<HashMap<Likeness, Vec<Timestamp>>>);

impl Twins {
    /// A sentence to end an alert with, or nothing.
    pub fn note(&self, ledger: &Ledger<'_>, slot: Slot) -> String {
        let groups = self.0.get_or_init(|| {
            let mut groups: HashMap<_, Vec<_>> = HashMap::default();
            for slot in ledger.slots(Kind::Payment).chain(ledger.slots(Kind::Refund)) {
                groups.entry(likeness(ledger, slot)).or_default().push(ledger.obligations[slot].dated_at());
            }
            groups
        });
        let (obligation, policy) = (&ledger.obligations[slot], ledger.policy);
        let (records, from, to) = match obligation.refund {
            Some(refund) => ("refunds", refund.dated_at() - policy.refund_lookback, policy.due_at(refund, None)),
            None => {
                ("orders", obligation.order.created_at - policy.payment_window, policy.expires_at(obligation.order))
            }
        };
        let starts = groups.get(&likeness(ledger, slot)).map_or(&[][..], Vec::as_slice);
        match starts.partition_point(|&start| start <= to) - starts.partition_point(|&start| start < from) {
            0 | 1 => String::new(),
            count => format!(" It is one of {count} equal {records} between these parties, so it may be any of them."),
        }
    }
}

fn likeness(ledger: &Ledger<'_>, slot: Slot) -> Likeness {
    let obligation = &ledger.obligations[slot];
    let other = if obligation.refund.is_some() { ledger.destination(slot) } else { obligation.order.payer };
    (obligation.refund.is_some(), other, obligation.order.payee, obligation.order.asset, obligation.amount)
}
