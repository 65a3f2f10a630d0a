//! `amount`: an order with no payer is known by its payee and amount alone.
//!
//! Each payment is first paired with its likeliest order. A pair stands unless an order that is left unpaid could just
//! as well have had that payment. So when as many payments as orders have come, all are paid.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::twins::Twins;
use crate::domain::{Address, Amount, Asset, Rule, Transfer};
use crate::matching::reach::{Footprint, Span, Stage, Topic, Uses};
use crate::matching::sweep::{Keys, MAX_LISTED_CANDIDATES, sweep};
use crate::matching::working_set::{Ambiguity, Doubt, Kind, Position, Slot, WorkingSet};

/// A payment that finds no order, this soon after one that did, may be the one that was meant for it.
const CLOSE_BEHIND: Duration = Duration::from_secs(60);

type Price = (Address, Asset, Amount);

struct Pair {
    position: Position,
    slot: Slot,
    /// From the first to the last of the open orders that the payment may be for.
    rivals: Range<Slot>,
    /// A wider span of orders. If another sender pays any of them, or one stays unpaid, the payer is uncertain.
    doubts: Range<Slot>,
    /// Another sender's equal payment came close behind, and found no order.
    has_runner_up: bool,
}

/// The orders of one price, and the payments that they would take, in chain order.
#[derive(Default)]
struct Checkout {
    orders: Vec<Slot>,
    pairs: Vec<Pair>,
}

type Window = fn(&WorkingSet<'_>, Slot) -> Range<Position>;

pub fn apply(work: &mut WorkingSet<'_>) {
    if waiting(work).next().is_none() {
        return;
    }
    let spoken_for = sent_by_named_payers(work, &work.free_positions().collect(), true);
    let rounds: [(Rule, Window); 2] =
        [(Rule::Amount, |work, slot| work.window(slot)), (Rule::Late, |work, slot| work.late_window(slot))];
    let mut first_unclear = HashMap::default();
    for (rule, window) in rounds {
        for (price, checkout) in pair_up(work, window, &spoken_for) {
            let unclear = if work.policy.oldest_first { Vec::new() } else { checkout.unclear(work, window) };
            checkout.mark_uncertain_payers(work);
            for (position, candidates) in unclear {
                hold(work, position, candidates, first_unclear.entry(price).or_insert(position));
            }
            for pair in &checkout.pairs {
                match work.left[pair.position].is_zero() {
                    true => work.obligations[pair.slot].is_payer_uncertain = false,
                    false => {
                        // After its expiry, an order is as likely to have been abandoned.
                        work.obligations[pair.slot].is_payer_uncertain |= rule == Rule::Late;
                        work.allocate_rest(pair.slot, pair.position, rule);
                    }
                }
            }
        }
    }
}

fn waiting<'l>(work: &'l WorkingSet<'_>) -> impl Iterator<Item = Slot> + 'l {
    work.open_slots(Kind::Payment).filter(|&slot| {
        let obligation = &work.obligations[slot];
        obligation.order.payer.is_none() && obligation.allocations.is_empty() && !obligation.awaits_decision
    })
}

fn price_of(work: &WorkingSet<'_>, slot: Slot) -> Price {
    let order = work.obligations[slot].order;
    (order.payee, order.asset, order.amount)
}

fn pair_up(work: &mut WorkingSet<'_>, window: Window, spoken_for: &HashSet<Position>) -> HashMap<Price, Checkout> {
    let windows = Vec::from_iter(waiting(work).map(|slot| (slot, window(work, slot))));
    let mut checkouts: HashMap<Price, Checkout> = HashMap::default();
    windows.iter().for_each(|&(slot, _)| checkouts.entry(price_of(work, slot)).or_default().orders.push(slot));
    // The second part says whether the transfer carries a nonce.
    let keys = |work: &WorkingSet<'_>, slot: Slot| {
        let with_nonce = work.obligations[slot].order.nonce.is_none().then_some(true);
        [false].into_iter().chain(with_nonce).map(|carries_nonce| (price_of(work, slot), carries_nonce)).collect()
    };
    sweep(work, windows, keys, |work, queues, position| {
        let transfer = work.transfers[position];
        let price = (transfer.to, transfer.asset, transfer.amount);
        let Some(Checkout { pairs, .. }) = checkouts.get_mut(&price) else { return };
        // Only a whole transfer: what a claim left of one says nothing about who paid what.
        if work.left[position] != transfer.amount
            || work.parties.is_ours(transfer.from)
            || spoken_for.contains(&position)
        {
            return;
        }
        match pair(&Twins { work, queues, key: (price, transfer.nonce.is_some()), position }) {
            Some(pair) => queues.leave(pairs.push_mut(pair).slot),
            None => {
                let fits = |slot| work.may_take(slot, position) && window(work, slot).contains(&position);
                let Some(last) = pairs.last_mut().filter(|last| fits(last.slot)) else { return };
                let taken = work.transfers[last.position];
                last.has_runner_up |=
                    taken.from != transfer.from && transfer.timestamp.since(taken.timestamp) <= CLOSE_BEHIND;
            }
        }
    });
    checkouts.retain(|_, checkout| !checkout.pairs.is_empty());
    checkouts
}

fn pair(twins: &Twins<'_, (Price, bool)>) -> Option<Pair> {
    let mut all = twins.among(0..Slot::MAX);
    let oldest = all.next()?;
    let (slot, rivals) = match all.next() {
        None => (oldest, oldest..oldest + 1),
        Some(_) if twins.work.policy.oldest_first => (oldest, oldest..twins.first_later().max(oldest + 1)),
        Some(_) => twins.likeliest().map(|slot| (slot, twins.rivals(slot)))?,
    };
    let rivals = twins.among(rivals.clone()).next()?..twins.among(rivals).next_back()? + 1;
    let first_later = twins.first_later();
    let recent = twins.among(twins.first_recent()..first_later).next().unwrap_or(slot);
    let doubts = rivals.start.min(recent)..rivals.end.max(first_later);
    Some(Pair { position: twins.position, slot, rivals, doubts, has_runner_up: false })
}

impl Checkout {
    fn unpaid(&self) -> BTreeSet<Slot> {
        let paid = HashSet::from_iter(self.pairs.iter().map(|pair| pair.slot));
        self.orders.iter().copied().filter(|slot| !paid.contains(slot)).collect()
    }

    /// The payments that an unpaid order could have had, each with its candidates. The order that such a payment was
    /// paired with may then be unpaid too, so this goes back through time.
    fn unclear(&self, work: &mut WorkingSet<'_>, window: Window) -> Vec<(Position, Vec<Slot>)> {
        let (mut maybe_unpaid, mut found) = (self.unpaid(), Vec::new());
        let mut not_held = maybe_unpaid.clone();
        for &Pair { position, slot, ref rivals, .. } in self.pairs.iter().rev().filter(|pair| pair.rivals.len() > 1) {
            let may_take = |other: &Slot| {
                let has_other_nonce =
                    work.obligations[*other].order.nonce.is_some() && work.transfers[position].nonce.is_some();
                !has_other_nonce && work.may_take(*other, position) && window(work, *other).contains(&position)
            };
            if !maybe_unpaid.range(rivals.clone()).any(may_take) {
                continue;
            }
            maybe_unpaid.insert(slot);
            let candidates = maybe_unpaid.range(rivals.clone()).copied().filter(may_take).take(MAX_LISTED_CANDIDATES);
            found.push((position, candidates.collect()));
            for held in Vec::from_iter(not_held.extract_if(rivals.clone(), may_take)).into_iter().chain([slot]) {
                work.obligations[held].awaits_decision = true;
            }
        }
        found.reverse();
        found
    }

    /// Orders that could have had each other's payments have certain payers only if one sender paid them all.
    fn mark_uncertain_payers(&self, work: &mut WorkingSet<'_>) {
        let mut pairs = Vec::from_iter(&self.pairs);
        pairs.sort_unstable_by_key(|pair| pair.doubts.start);
        let (unpaid, mut rest) = (self.unpaid(), &pairs[..]);
        while let [first, ..] = rest {
            let mut span = first.doubts.clone();
            let overlaps = |pair: &&&Pair| {
                let is_within = pair.doubts.start < span.end;
                span.end = span.end.max(if is_within { pair.doubts.end } else { 0 });
                is_within
            };
            let run;
            (run, rest) = rest.split_at(rest.iter().take_while(overlaps).count());
            let made_at = |slot: Slot| work.obligations[slot].order.created_at;
            let made = Span::of(made_at(span.start), made_at(span.end - 1));
            work.trail.rival_orders.extend(run.iter().map(|pair| (pair.position, made)));
            let sender = |pair: &Pair| work.transfers[pair.position].from;
            if run.iter().any(|pair| pair.has_runner_up || sender(pair) != sender(first))
                || unpaid.range(span).next().is_some()
            {
                run.iter().for_each(|pair| work.obligations[pair.slot].is_payer_uncertain = true);
            }
        }
    }
}

/// The first unclear payment of a price carries the alert for all of them.
fn hold(work: &mut WorkingSet<'_>, position: Position, candidates: Vec<Slot>, first: &Position) {
    work.left[position] = Amount::ZERO;
    match work.ambiguous.get_mut(first) {
        Some(ambiguity) => {
            ambiguity.followers += 1;
            work.also_ambiguous.push(position);
        }
        None => {
            let ambiguity = Ambiguity { count: candidates.len(), candidates, doubt: Doubt::SeveralOpen, followers: 0 };
            work.ambiguous.insert(position, ambiguity);
        }
    }
}

/// Those of these transfers whose sender is named by an order, in that order's window. With `by_amount` the order must
/// be for that amount, and without, to that payee.
pub fn sent_by_named_payers(
    work: &mut WorkingSet<'_>,
    positions: &HashSet<Position>,
    by_amount: bool,
) -> HashSet<Position> {
    if positions.is_empty() {
        return HashSet::default();
    }
    let senders: HashSet<_> = positions.iter().map(|&position| work.transfers[position].from).collect();
    let windows = (0..work.order_count)
        .filter(|&slot| work.obligations[slot].order.payer.is_some_and(|payer| senders.contains(&payer)))
        .filter(|&slot| !work.obligations[slot].order.adopted)
        .map(|slot| (slot, work.window(slot)))
        .collect();
    let key =
        |payer, payee: Address, amount: Amount| (payer, (!by_amount).then_some(payee), by_amount.then_some(amount));
    let mut found = HashSet::default();
    sweep(
        work,
        windows,
        |work, slot| {
            let order = work.obligations[slot].order;
            Keys::from_slice(&[key(order.payer, order.payee, order.amount)])
        },
        |work, queues, position| {
            let transfer = work.transfers[position];
            let is_named = queues.waiting(&key(Some(transfer.from), transfer.to, work.left[position])).next().is_some();
            found.extend((is_named && positions.contains(&position)).then_some(position));
        },
    );
    found
}

/// What `sent_by_named_payers` looks through for one transfer.
pub fn reach_of_named_payer(work: &WorkingSet<'_>, transfer: &Transfer, footprint: &mut Footprint) {
    footprint.watch(Stage::WeakRules, Topic::Orders(transfer.from, None), super::surplus::made_for(work, transfer));
    footprint.watch(Stage::WeakRules, Topic::Open(transfer.from, None), Span::at(transfer.timestamp));
}

pub fn reach_of_order(work: &WorkingSet<'_>, slot: Slot, footprint: &mut Footprint) {
    let obligation = &work.obligations[slot];
    let (order, first) = (obligation.order, obligation.allocations.first());
    let is_by_amount = first.is_none_or(|part| matches!(part.rule, Rule::Amount | Rule::Late));
    if order.payer.is_some() || !obligation.takes_part || !is_by_amount {
        return;
    }
    let paid_at = first.filter(|part| part.rule == Rule::Amount).map(|part| work.transfers[part.position].timestamp);
    let end = paid_at.map_or(work.policy.closes_at(order), |paid_at| paid_at + CLOSE_BEHIND).max(order.created_at);
    let (topic, span) = (Topic::Price(order.payee, order.amount), Span::of(work.policy.opens_at(order), end));
    footprint.join(topic, span);
    if obligation.awaits_decision {
        footprint.read_watchers(Stage::WeakRules, topic, span);
    }
}

pub fn reach_of_transfer(
    work: &WorkingSet<'_>,
    uses: &Uses,
    position: Position,
    transfer: &Transfer,
    footprint: &mut Footprint,
) {
    if !work.parties.takes_any_payer(transfer.to) {
        return;
    }
    let (topic, now) = (Topic::Price(transfer.to, transfer.amount), Span::at(transfer.timestamp));
    if uses.prices.contains(&(transfer.to, transfer.amount)) {
        reach_of_named_payer(work, transfer, footprint);
    }
    let Some(rivals) = work.trail.rival_orders.get(&position) else {
        return footprint.watch(Stage::WeakRules, topic, now);
    };
    let span = Span { since: rivals.since.min(now.since), until: rivals.until.max(now.until) };
    footprint.watch(Stage::WeakRules, topic, span);
    let until = span.until.max((transfer.timestamp + CLOSE_BEHIND).millis());
    footprint.read_watchers(Stage::WeakRules, topic, Span { until, ..span });
    // The first unclear payment of a price counts all the others.
    if uses.by_position[position].allocated.is_zero() {
        let unclear = Topic::UnclearPayments(transfer.to, transfer.amount);
        footprint.join(unclear, now);
        footprint.watch(Stage::WeakRules, unclear, Span::ALWAYS);
    }
}
