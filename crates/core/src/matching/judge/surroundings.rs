//! What a record's verdict needs to know of the other records and transfers, worked out once for them all.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use super::rivals::Rivals;
use super::twins::Twins;
use crate::domain::{Address, Amount, Hash, Timestamp};
use crate::matching::Arrival;
use crate::matching::reach::{Span, Topic};
use crate::matching::working_set::{Kind, Position, Slot, WorkingSet};

const NEWEST_WEIGHED: usize = 64;

pub struct Surroundings {
    pub twins: Twins,
    /// Where a refund holds a transfer only because its own claim has not been looked up. It may be another's.
    pub unread_claims: HashSet<Address>,
    /// Built only if some alert asks.
    received: OnceCell<Received>,
    rivals: OnceCell<Rivals>,
}

/// The transfers on record that went to where an open refund is owed.
#[derive(Default)]
struct Received {
    all: HashSet<(Hash, Address, Amount)>,
    /// Those that no record has any of, by recipient.
    free: HashMap<Address, Vec<Position>>,
}

impl Received {
    fn of(work: &WorkingSet<'_>) -> Self {
        let destinations = work.open_slots(Kind::Refund).flat_map(|slot| work.accepted_destinations(slot));
        let (destinations, mut received) = (HashSet::from_iter(destinations), Self::default());
        for (position, sent) in work.transfers.iter().enumerate().filter(|(_, sent)| destinations.contains(&sent.to)) {
            received.all.insert((sent.tx_hash, sent.to, sent.amount));
            if work.left[position] == sent.amount && !work.parties.is_ours(sent.from) {
                received.free.entry(sent.to).or_default().push(position);
            }
        }
        received
    }
}

impl Surroundings {
    pub fn of(work: &WorkingSet<'_>) -> Self {
        let evidence = work.facts.evidence;
        let mut unread_claims = HashSet::default();
        for obligation in work.slots(Kind::Refund).map(|slot| &work.obligations[slot]) {
            if obligation
                .claimed_tx()
                .is_some_and(|hash| !evidence.is_complete && !evidence.receipts.contains_key(&hash))
            {
                let held = obligation.allocations.iter().map(|part| work.transfers[part.position]);
                if held.clone().all(|transfer| Some(transfer.tx_hash) != obligation.claimed_tx()) {
                    unread_claims.extend(held.map(|transfer| transfer.to));
                }
            }
        }
        Self { twins: Twins::default(), unread_claims, received: OnceCell::new(), rivals: OnceCell::new() }
    }

    /// The other orders on whose payments it rests that this refund has not arrived.
    pub fn rival_orders(&self, work: &WorkingSet<'_>, slot: Slot) -> Vec<Slot> {
        self.rivals.get_or_init(|| Rivals::of(work)).of_refund(work, slot)
    }

    /// A transfer of this amount that reached the refund's destination from a stranger, and that no record has.
    pub fn strangers_refund(
        &self,
        work: &WorkingSet<'_>,
        slot: Slot,
        amount: Amount,
        since: Timestamp,
    ) -> Option<Arrival> {
        let received = self.received.get_or_init(|| Received::of(work));
        let (examiner, mut arrivals) = (work.examiner(), Vec::new());
        for to in work.accepted_destinations(slot) {
            let newest = received.free.get(&to).into_iter().flatten().rev().take(NEWEST_WEIGHED);
            let allowed = newest.filter(|&&position| work.is_allowed(slot, position));
            arrivals.extend(allowed.map(|&position| Arrival::from(work.transfers[position])));
            // Only a wallet that the refund keeps observed can wake it with news.
            // All that reaches an address of ours is on record.
            let observed =
                examiner.arrivals_at(to).filter(|_| work.owed_to(slot) == Some(to) && !work.parties.is_ours(to));
            let observed = observed
                .inspect(|seen| work.consult(slot, Topic::Refunded(to), Span::at(seen.timestamp), seen.timestamp));
            arrivals.extend(observed.filter(|seen| !received.all.contains(&(seen.tx_hash, to, seen.amount))));
        }
        let found = examiner.strangers_refund(work.obligations[slot].order, (amount, since), arrivals.into_iter());
        // Its sender may yet be recorded as ours.
        found.inspect(|one| work.consult(slot, Topic::Departures(one.from), Span::at(one.timestamp), one.timestamp))
    }
}
