//! The other orders that bear on whether a refund has arrived.
//!
//! Ann has two orders of 5.00, and 5.00 has gone back to her. Which order that counts for depends on when each was
//! paid. So neither refund is missing until both payments are certain.

use foldhash::HashMap;

use crate::domain::{Address, Amount};
use crate::matching::working_set::{Kind, Position, Slot, WorkingSet};

/// Each rival may cost a header, so a busy payer's are limited to the nearest transfers and equal orders.
const MOST_TRANSFERS: usize = 16;
const EQUAL_ORDERS_ON_EACH_SIDE: usize = 4;

pub struct Rivals {
    /// The transfers to each refund's destinations, in chain order.
    arrivals: HashMap<Address, Vec<Position>>,
    /// The orders that each of those counts for.
    takers: HashMap<Position, Vec<Slot>>,
    /// The orders that each address has paid, by their amount, oldest first.
    equal_orders: HashMap<(Address, Amount), Vec<Slot>>,
}

fn price(work: &WorkingSet<'_>, order: Slot) -> Option<(Address, Amount)> {
    Some((work.paying_address(order)?, work.obligations[order].order.amount))
}

impl Rivals {
    pub fn of(work: &WorkingSet<'_>) -> Self {
        let destinations = work.slots(Kind::Refund).flat_map(|slot| work.accepted_destinations(slot));
        let mut arrivals = HashMap::from_iter(destinations.map(|to| (to, Vec::new())));
        for (position, sent) in work.transfers.iter().enumerate() {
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
        for positions in work.accepted_destinations(slot).iter().filter_map(|to| self.arrivals.get(to)) {
            let later = positions[positions.partition_point(|&position| position < start)..].iter();
            let is_anothers = |position: &&Position| refund.allocations.iter().all(|part| part.position != **position);
            others.extend(later.filter(is_anothers).take(MOST_TRANSFERS));
        }
        let mut rivals = Vec::from_iter(others.iter().filter_map(|other| self.takers.get(other)).flatten().copied());
        let equal = price(work, refund.order_slot).and_then(|price| self.equal_orders.get(&price));
        if let Some(equal) = equal.filter(|_| !others.is_empty()) {
            let place = equal.partition_point(|&order| order < refund.order_slot);
            let near = equal[place.saturating_sub(EQUAL_ORDERS_ON_EACH_SIDE)..].iter();
            rivals.extend(near.take(place.min(EQUAL_ORDERS_ON_EACH_SIDE) + 1 + EQUAL_ORDERS_ON_EACH_SIDE));
        }
        rivals.retain(|&order| order != refund.order_slot);
        rivals
    }
}
