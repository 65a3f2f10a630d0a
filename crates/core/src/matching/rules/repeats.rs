//! Adopted payments that may have been made twice by mistake.

use std::time::Duration;

use foldhash::HashMap;

use super::surplus;
use crate::domain::{Address, Amount, Asset, Order, Timestamp};
use crate::matching::reach::{Span, Topic};
use crate::matching::working_set::{Kind, Position, Slot, WorkingSet};

/// A retry loop pays again within this time.
pub const QUICK_REPEAT: Duration = Duration::from_secs(60);
/// A payer who pays one price this often, within this time before or after, is making calls.
const HABIT: (usize, Duration) = (4, Duration::from_secs(86_400));

type Price = (Option<Address>, Address, Asset, Amount);

fn price(order: &Order) -> Price {
    (order.payer, order.payee, order.asset, order.amount)
}

/// When the adopted orders were made, oldest first.
fn times_by_price(work: &WorkingSet<'_>) -> HashMap<Price, Vec<Timestamp>> {
    let mut times: HashMap<_, Vec<_>> = HashMap::default();
    for order in work.obligations[..work.order_count].iter().map(|one| one.order).filter(|order| order.adopted) {
        times.entry(price(order)).or_default().push(order.created_at);
    }
    times.values_mut().for_each(|times| times.sort_unstable());
    times
}

fn is_habit(work: &WorkingSet<'_>, slot: Slot, times: &HashMap<Price, Vec<Timestamp>>) -> bool {
    let (order, (often, within)) = (work.obligations[slot].order, HABIT);
    let (Some(payer), Some(times), own) = (order.payer, times.get(&price(order)), order.created_at) else {
        return false;
    };
    let (first, last) = work.neighbourhood((payer, order.payee, true), own);
    let (since, until) = (first.max(own - within), last.min(own + within));
    let near = &times[times.partition_point(|&time| time < since)..times.partition_point(|&time| time <= until)];
    // Once a habit shows, later payments cannot undo it, so they need not have this order judged again.
    let enough =
        near.get(near.partition_point(|&time| time <= own).saturating_sub(often)..).and_then(|rest| rest.get(..often));
    let span = enough.map_or(Span::of(since, until), |enough| Span::of(enough[0], enough[often - 1]));
    work.count(slot, Topic::Adopted(payer, Some(order.payee)), span, own);
    enough.is_some()
}

/// For each adopted order that quickly repeats another payment, the order that the one before it paid.
pub fn quick_repeats(work: &WorkingSet<'_>) -> HashMap<Slot, Slot> {
    if !work.obligations.iter().any(|obligation| obligation.order.adopted) {
        return HashMap::default();
    }
    let in_time = |slot| Some((work.first_payment(slot).filter(|paid| work.window(slot).contains(paid))?, slot));
    let mut payments: Vec<(Position, Slot)> = work.slots(Kind::Payment).filter_map(in_time).collect();
    payments.sort_unstable();
    let times = times_by_price(work);
    let (mut latest, mut repeats) = (HashMap::default(), HashMap::default());
    for (position, slot) in payments {
        let paid = work.transfers[position];
        if work.obligations[slot].order.adopted {
            let just_before = Span::of(paid.timestamp - QUICK_REPEAT, paid.timestamp);
            work.consult(slot, Topic::Adopted(paid.from, Some(paid.to)), just_before, paid.timestamp);
            work.consult(slot, Topic::Orders(paid.from, Some(paid.to)), surplus::made_for(work, paid), paid.timestamp);
        }
        let before = latest.insert((paid.from, paid.to, paid.asset, paid.amount), (paid.timestamp, slot));
        let before =
            before.filter(|&(at, _)| work.obligations[slot].order.adopted && paid.timestamp.since(at) <= QUICK_REPEAT);
        repeats.extend(before.filter(|_| !is_habit(work, slot, &times)).map(|(_, earlier)| (slot, earlier)));
    }
    repeats
}
