//! The other orders that bear on whether a refund has arrived.
//!
//! Ann has two orders of 5.00, and 5.00 has gone back to her. Which order that counts for depends on when each was
//! paid. So neither refund is missing until both payments are certain.

use foldhash::HashMap;

use crate::domain::{Address, Amount, Timestamp};
use crate::matching::reach::{Span, Topic};
use crate::matching::working_set::{Kind, Position, Slot, WorkingSet};

/// Each rival may cost a header, so a busy payer's are limited to the nearest transfers and equal orders.
const MOST_TRANSFERS: usize = 16;
const EQUAL_ORDERS_ON_EACH_SIDE: usize = 4;

pub struct Rivals {
    /// The transfers to each refund's destinations, in chain order.
    arrivals: HashMap<Address, Vec<Position>>,
    /// The orders that each of those counts for.
    takers: HashMap<Position, Vec<Slot>>,
    /// By payer, payee and amount, oldest first.
    equal_orders: HashMap<(Address, Address, Amount), Vec<Slot>>,
}

fn price(work: &WorkingSet<'_>, order: Slot) -> Option<(Address, Address, Amount)> {
    let record = work.obligations[order].order;
    Some((work.paying_address(order)?, record.payee, record.amount))
}

impl Rivals {
    pub fn of(work: &WorkingSet<'_>) -> Self {
        let destinations = work.slots(Kind::Refund).flat_map(|slot| work.accepted_destinations(slot));
        let mut arrivals = HashMap::from_iter(destinations.map(|to| (to, Vec::new())));
        for (position, sent) in
            work.transfers.iter().enumerate().filter(|&(position, _)| !work.trail.is_plain_payment[position])
        {
            arrivals.entry(sent.to).and_modify(|positions| positions.push(position));
        }
        let (mut takers, mut equal_orders) = (HashMap::<_, Vec<_>>::default(), HashMap::<_, Vec<_>>::default());
        for refund in &work.obligations[work.order_count..] {
            refund.allocations.iter().for_each(|part| takers.entry(part.position).or_default().push(refund.order_slot));
        }
        for order in 0..work.order_count {
            work.undeclared_refunds(order).iter().for_each(|part| takers.entry(part.position).or_default().push(order));
            price(work, order).inspect(|&price| equal_orders.entry(price).or_default().push(order));
        }
        Self { arrivals, takers, equal_orders }
    }

    /// There are none unless money that the refund lacks has reached its destination since its order was made.
    pub fn of_refund(&self, work: &WorkingSet<'_>, slot: Slot) -> Vec<Slot> {
        let refund = &work.obligations[slot];
        let (start, mut others) = (work.first_at(refund.order.created_at), Vec::<Position>::new());
        for to in work.accepted_destinations(slot) {
            let positions = self.arrivals.get(&to).map_or(&[][..], Vec::as_slice);
            let later = positions[positions.partition_point(|&position| position < start)..].iter();
            let is_anothers = |position: &&Position| refund.allocations.iter().all(|part| part.position != **position);
            let first = Vec::from_iter(later.filter(is_anothers).take(MOST_TRANSFERS).copied());
            let until = first.get(MOST_TRANSFERS - 1).map_or(Timestamp::MAX, |&last| work.transfers[last].timestamp);
            let since = refund.order.created_at.whole_second();
            for topic in [Topic::Arrivals(to), Topic::Refunded(to)] {
                work.consult(slot, topic, Span::of(since, until), since);
            }
            others.extend(first);
        }
        let mut rivals = Vec::from_iter(others.iter().filter_map(|other| self.takers.get(other)).flatten().copied());
        if let Some(price @ (payer, payee, _)) = price(work, refund.order_slot).filter(|_| !others.is_empty()) {
            let (equal, made_at) =
                (&self.equal_orders[&price], |&order: &Slot| work.obligations[order].order.created_at);
            let place = equal.partition_point(|&order| order < refund.order_slot);
            // A payment can only move between orders whose windows overlap.
            let (own, window) = (refund.order.created_at, work.policy.payment_window);
            let before = place.checked_sub(EQUAL_ORDERS_ON_EACH_SIDE).map(|first| made_at(&equal[first]));
            let since = before.unwrap_or(Timestamp::MIN).max(own - window);
            let until = equal.get(place + EQUAL_ORDERS_ON_EACH_SIDE).map_or(Timestamp::MAX, made_at).min(own + window);
            let near = [false, true].map(|is_adopted| work.neighbourhood((payer, payee, is_adopted), own));
            let (since, until) =
                near.into_iter().fold((since, until), |span, near| (span.0.max(near.0), span.1.min(near.1)));
            let near = equal[place.saturating_sub(EQUAL_ORDERS_ON_EACH_SIDE)..].iter();
            let near = near.take(place.min(EQUAL_ORDERS_ON_EACH_SIDE) + 1 + EQUAL_ORDERS_ON_EACH_SIDE);
            rivals.extend(near.filter(|order| (since..=until).contains(&made_at(order))));
            for topic in [Topic::Orders, Topic::Adopted] {
                work.consult(slot, topic(payer, Some(payee)), Span::of(since, until), own);
            }
        }
        rivals.retain(|&order| order != refund.order_slot);
        rivals
    }
}
