//! Counts a record's twins: records between the same parties, for the same amount, open at the same time.

use std::cell::OnceCell;

use foldhash::HashMap;

use crate::domain::{Address, Amount, Asset, Rule, Timestamp};
use crate::matching::reach::{Span, Topic};
use crate::matching::working_set::{Kind, Slot, WorkingSet};

/// A busy payer has thousands, and the exact number would tell a reader nothing more.
const MOST_COUNTED: usize = 10;

type Likeness = (bool, Option<Address>, Address, Asset, Amount);

/// Each group's start times, in order. Built only if some alert asks.
#[derive(Default)]
pub struct Twins(OnceCell<HashMap<Likeness, Vec<Timestamp>>>);

impl Twins {
    /// A sentence to end an alert with, or nothing.
    pub fn note(&self, work: &WorkingSet<'_>, slot: Slot) -> String {
        if names_its_payment(work, slot) {
            return String::new();
        }
        let groups = self.0.get_or_init(|| {
            let mut groups: HashMap<_, Vec<_>> = HashMap::default();
            let orders = work.slots(Kind::Payment).filter(|&slot| !work.obligations[slot].order.cancelled);
            for slot in orders.chain(work.slots(Kind::Refund)).filter(|&slot| !names_its_payment(work, slot)) {
                groups.entry(likeness(work, slot)).or_default().push(work.obligations[slot].dated_at());
            }
            groups
        });
        let (obligation, policy) = (&work.obligations[slot], work.policy);
        let (records, from, to) = match obligation.refund {
            Some(refund) => ("refunds", refund.dated_at() - policy.refund_lookback, policy.due_at(refund, None)),
            None => {
                let order = obligation.order;
                let near = order.payer.map(|payer| work.neighbourhood((payer, order.payee, false), order.created_at));
                let (first, last) = near.unwrap_or((Timestamp::MIN, Timestamp::MAX));
                ("orders", first.max(order.created_at - policy.payment_window), last.min(policy.expires_at(order)))
            }
        };
        let starts = groups.get(&likeness(work, slot)).map_or(&[][..], Vec::as_slice);
        let starts =
            &starts[starts.partition_point(|&start| start < from)..starts.partition_point(|&start| start <= to)];
        let own = starts.partition_point(|&start| start < obligation.dated_at());
        let counted =
            starts.get(own.min(starts.len().saturating_sub(MOST_COUNTED))..).and_then(|rest| rest.get(..MOST_COUNTED));
        let span = counted.map_or(Span::of(from, to), |counted| Span::of(counted[0], counted[MOST_COUNTED - 1]));
        match likeness(work, slot) {
            (true, Some(destination), ..) => {
                work.consult(slot, Topic::Refunds(destination), span, obligation.dated_at())
            }
            (false, Some(payer), payee, ..) => {
                work.count(slot, Topic::Orders(payer, Some(payee)), span, obligation.dated_at())
            }
            (false, None, payee, _, amount) => {
                work.consult(slot, Topic::Price(payee, amount), span, obligation.dated_at())
            }
            (true, None, ..) => return String::new(),
        }
        let count = match starts.len() {
            0 | 1 => return String::new(),
            MOST_COUNTED.. => format!("{MOST_COUNTED} or more"),
            count => count.to_string(),
        };
        format!(" It is one of {count} equal {records} between these parties, so it may be any of them.")
    }
}

/// Such an order is not mistaken for another.
fn names_its_payment(work: &WorkingSet<'_>, slot: Slot) -> bool {
    let obligation = &work.obligations[slot];
    let is_decided = obligation.order.payer.is_none()
        && obligation.allocations.first().is_some_and(|part| !matches!(part.rule, Rule::Amount | Rule::Late));
    obligation.refund.is_none() && (obligation.order.tx_hash.or(obligation.order.nonce).is_some() || is_decided)
}

fn likeness(work: &WorkingSet<'_>, slot: Slot) -> Likeness {
    let obligation = &work.obligations[slot];
    let other = if obligation.refund.is_some() { work.destination(slot) } else { obligation.order.payer };
    (obligation.refund.is_some(), other, obligation.order.payee, obligation.order.asset, obligation.amount)
}
