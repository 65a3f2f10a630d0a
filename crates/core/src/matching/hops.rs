//! Follows money through the contracts that pass it on within one transaction, so that the rules see its two ends.

use foldhash::{HashMap, HashSet};

use super::Facts;
use super::reach::{Footprint, Span, Stage, Topic};
use crate::domain::{Action, Address, Amount, Asset, Leg, Timestamp, Transfer, TransferId};
use crate::escrow::channels::DEPOSIT_ADDRESSES;

/// A transaction with more legs is taken transfer by transfer. The work grows with the square of their number.
const MOST_LEGS: usize = 5_000;
/// Money that has come by more transfers than this is not followed further.
const MOST_LEGS_OF_A_WAY: usize = 64;

/// The way by which a transfer's money came.
pub struct Way<'a> {
    /// The last leg, with the sender and the nonce of the first.
    pub ends: Transfer,
    /// Ends with the last leg.
    pub legs: Vec<&'a Transfer>,
}

#[derive(Default)]
pub struct Hops<'a> {
    /// By last leg.
    pub ways: HashMap<TransferId, Way<'a>>,
    /// The part of each transfer that a later leg carries on, or that has only come back to where it started.
    pub passed_on: HashMap<TransferId, Amount>,
}

/// Money that a forwarder has received in this transaction, and still holds.
struct Held<'a> {
    transfer: &'a Transfer,
    origin: Address,
    left: Amount,
}

impl<'a> Hops<'a> {
    pub fn of(facts: &Facts<'a>) -> Self {
        let legs = Vec::from_iter(facts.transfers.iter().copied().filter(|transfer| transfer.is_hop()));
        if legs.is_empty() {
            return Self::default();
        }
        let (named, decided) = (named_at(facts), matched_by_hand(facts));
        let is_forwarder = |address| !(named.contains_key(&address) || facts.parties.is_named(address));
        Self::through(legs, |leg| is_forwarder(leg.to) && !decided.contains(&leg.id))
    }

    fn through(mut legs: Vec<&'a Transfer>, may_pass_on: impl Fn(&Transfer) -> bool) -> Self {
        legs.retain(|leg| leg.escrow.is_none());
        // An explorer's export has no log index, and may list the last leg first.
        legs.sort_unstable_by_key(|leg| (leg.tx_hash, leg.log_index, leg.leg, leg.id));
        let mut hops = Self::default();
        for transaction in legs.chunk_by(|a, b| a.tx_hash == b.tx_hash).filter(|legs| legs.len() <= MOST_LEGS) {
            hops.follow(transaction, |leg| may_pass_on(leg) && !DEPOSIT_ADDRESSES.contains(&leg.to));
        }
        hops
    }

    fn follow(&mut self, legs: &[&'a Transfer], may_pass_on: impl Fn(&Transfer) -> bool) {
        let mut held: HashMap<(Address, Asset), Vec<Held<'a>>> = HashMap::default();
        for &leg in legs {
            let sources = held.get_mut(&(leg.from, leg.asset)).filter(|_| leg.was_passed_on());
            let origin = sources.and_then(|sources| self.draw(sources, leg)).unwrap_or(leg.from);
            if origin == leg.to {
                self.passed_on.insert(leg.id, leg.amount);
            } else if leg.is_passed_on() && may_pass_on(leg) {
                held.entry((leg.to, leg.asset)).or_default().push(Held { transfer: leg, origin, left: leg.amount });
            }
        }
    }

    /// Pays `leg` out of what its sender holds, and returns whose money that was. `None` unless that is certain.
    fn draw(&mut self, held: &mut Vec<Held<'a>>, leg: &'a Transfer) -> Option<Address> {
        let origin = sole_origin(held, leg.amount)?;
        let (mut parts, mut rest) = (Vec::new(), leg.amount);
        let equal = held.iter().position(|one| (one.origin, one.left) == (origin, leg.amount));
        for index in equal.into_iter().chain((0..held.len()).filter(|&index| held[index].origin == origin)) {
            let part = held[index].left.min(rest);
            rest.spend(part);
            parts.extend((!part.is_zero()).then_some((index, part)));
        }
        let mut legs = Vec::new();
        for source in parts.iter().map(|&(index, _)| &held[index].transfer) {
            let earlier = self.ways.get(&source.id).map_or(std::slice::from_ref(source), |way| &way.legs);
            for &one in earlier {
                legs.extend(legs.iter().all(|known: &&Transfer| known.id != one.id).then_some(one));
            }
            if legs.len() >= MOST_LEGS_OF_A_WAY {
                return None;
            }
        }
        for (index, part) in parts {
            held[index].left.spend(part);
            *self.passed_on.entry(held[index].transfer.id).or_default() += part;
        }
        held.retain(|one| !one.left.is_zero());
        let ends = Transfer { from: origin, nonce: legs[0].nonce, ..leg.clone() };
        legs.push(leg);
        self.ways.insert(leg.id, Way { ends, legs });
        Some(origin)
    }

    /// The transfer as the rules see it, and the part of it that they may give out.
    pub fn seen<'s>(&'s self, transfer: &'s Transfer) -> (&'s Transfer, Amount) {
        if !transfer.is_hop() {
            return (transfer, transfer.amount);
        }
        let mut left = transfer.amount;
        left.spend(self.passed_on.get(&transfer.id).copied().unwrap_or_default());
        (self.ways.get(&transfer.id).map_or(transfer, |way| &way.ends), left)
    }
}

/// Where the money of each of these legs started, for those that had it from an earlier one.
pub fn origins(legs: &[Transfer], is_named: impl Fn(Address) -> bool) -> HashMap<TransferId, Address> {
    let hops = Hops::through(legs.iter().collect(), |leg| !is_named(leg.to));
    hops.ways.into_iter().map(|(id, way)| (id, way.ends.from)).collect()
}

/// The one sender who has paid in just this amount, else the one who has paid in enough.
fn sole_origin(held: &[Held<'_>], amount: Amount) -> Option<Address> {
    let mut equal = held.iter().filter(|one| one.left == amount).map(|one| one.origin);
    if let Some(first) = equal.next() {
        return equal.all(|other| other == first).then_some(first);
    }
    let mut sums: HashMap<Address, Amount> = HashMap::default();
    held.iter().for_each(|one| *sums.entry(one.origin).or_default() += one.left);
    let mut enough = sums.into_iter().filter(|(_, sum)| *sum >= amount).map(|(origin, _)| origin);
    enough.next().filter(|_| enough.next().is_none())
}

/// The receivers of legs that some record names, each with the time of such a record. An adopted order only repeats what
/// a transfer says.
pub fn named_at(facts: &Facts<'_>) -> HashMap<Address, Timestamp> {
    let receivers = HashSet::from_iter(facts.transfers.iter().filter(|leg| leg.is_hop()).map(|leg| leg.to));
    let orders = facts.orders.iter().filter(|order| !order.adopted && !receivers.is_empty());
    let by_orders = orders.flat_map(|order| [order.payer, order.refund_to].map(|named| (named, order.created_at)));
    let all = by_orders.chain(facts.refunds.iter().map(|refund| (refund.destination, refund.dated_at())));
    all.filter_map(|(named, time)| Some((named.filter(|named| receivers.contains(named))?, time))).collect()
}

/// One record that names a leg's receiver is enough to end the way there.
pub fn reach(leg: &Transfer, named_at: &HashMap<Address, Timestamp>, footprint: &mut Footprint) {
    if leg.is_passed_on() {
        let span = named_at.get(&leg.to).map_or(Span::ALWAYS, |&time| Span::at(time));
        footprint.watch(Stage::WeakRules, Topic::Orders(leg.to, None), span);
    }
}

/// A person has said whose these are, so their money goes no further.
fn matched_by_hand(facts: &Facts<'_>) -> HashSet<TransferId> {
    let pairs = facts.decisions.iter().map(|made| ((made.transfer_id, &made.order_id, &made.refund_id), made.action));
    let latest: HashMap<_, _> = pairs.collect();
    latest.into_iter().filter(|(_, action)| *action == Action::Match).map(|((id, ..), _)| id).collect()
}

impl Transfer {
    pub fn is_gas(&self) -> bool {
        self.leg == Some(Leg::Gas)
    }
}
