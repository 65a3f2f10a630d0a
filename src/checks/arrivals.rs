//! The money that has reached payers since their payments.

use std::collections::BTreeSet;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{Address, Classes, Hash, History, Match, Order, OrderBook, Timestamp, Transfer};
use settlewatch_core::matching::reach::{Span, Topic};
use settlewatch_core::matching::{Arrival, Evidence, Examiner, Parties, reversed};

use super::family::Family;
use crate::engine::{KnownParties, State};
use crate::queries::{facts_within, members};
use crate::store::{Allocation, FactSeqs, Reader};

/// What has reached one payer's addresses, and may be an order's refund though it is not on its books.
#[derive(Default)]
pub struct Arrivals {
    /// From the seller, newest first, each with whether another order has it.
    pub strays: Vec<(Arrival, bool)>,
    pub strangers: Vec<Arrival>,
    pub orphan: Option<(Arrival, String)>,
    pub reversed: Vec<(Arrival, String)>,
}

/// The same for many payers, each list by the address that was reached.
#[derive(Default)]
pub struct Inflows {
    recorded: HashMap<Address, Vec<(Transfer, Vec<Allocation>)>>,
    /// What was seen of a wallet, and is not among the transfers on record.
    unrecorded: HashMap<Address, Vec<Arrival>>,
    /// What an order took as its payment by amount alone, with that order's id.
    guessed: HashMap<Address, Vec<(Arrival, String)>>,
    /// Who gave money to the contracts that passed it on in each transaction.
    origins: HashMap<Hash, Vec<Address>>,
    classes: Classes,
    /// The orders of recorded refunds that have lost their payments, as when one was cancelled and posted again.
    bereft: HashSet<String>,
}

fn paid_at(Family { order, book, .. }: &Family) -> Option<Timestamp> {
    let without_transfer = book.is_paid_without_transfer().then(|| order.created_at.whole_second());
    book.matches.first().map(|paid| paid.timestamp).or(without_transfer)
}

fn has_lost_payment(order: &Order, book: &OrderBook) -> bool {
    if book.paid.is_zero() { book.history != History::Unknown } else { order.cancelled && book.refunded > book.paid }
}

impl Inflows {
    /// Each order comes with its payer's addresses.
    pub async fn load(
        state: &State,
        db: &mut Reader,
        (parties, evidence): (&mut KnownParties, &Evidence),
        asked: &[(&Family, BTreeSet<Address>)],
    ) -> Result<Self> {
        let (mut since, mut reverse) = (HashMap::<Address, Timestamp>::default(), HashSet::default());
        for (family, kin) in asked {
            let Some(paid_at) = paid_at(family) else { continue };
            for &to in kin {
                since.entry(to).and_modify(|first| *first = paid_at.min(*first)).or_insert(paid_at);
                let (topic, span) = reversed::reach(&family.order, to, paid_at, state.policy());
                reverse.extend(parties.is_payee(to).then(|| (members(topic), span)));
            }
        }
        let topic = |to| if parties.only_sells(to) { Topic::Arrivals(to) } else { Topic::Unrefunded(to) };
        let reads =
            Vec::from_iter(since.iter().map(|(&to, &first)| (members(topic(to)), Span::of(first, Timestamp::MAX))));
        let found = facts_within(db, reads).await?.transfers.into_iter();
        let received = Vec::from_iter(found.map(|(_, sent)| sent).filter(|sent| since.contains_key(&sent.to)));

        let examiner = Examiner::new(parties, evidence, state.policy());
        let seen = Vec::from_iter(since.keys().flat_map(|&to| examiner.arrivals_at(to)));
        let passed_on = received.iter().filter(|sent| sent.was_passed_on()).map(|sent| sent.tx_hash);
        let transfers =
            db.transfer_seqs_in(&Vec::from_iter(seen.iter().map(|one| one.tx_hash).chain(passed_on))).await?;
        let beside = db.facts(&FactSeqs { transfers, ..FactSeqs::default() }).await?.transfers;
        let on_record = HashSet::from_iter(beside.iter().map(|(_, sent)| (sent.tx_hash, sent.to, sent.amount)));

        let classes = Classes::new(db.classifications_of(&received).await?.into_values());
        let mut inflows = Self { classes, ..Self::default() };
        inflows.add_unrecorded(seen.into_iter().filter(|one| !on_record.contains(&(one.tx_hash, one.to, one.amount))));
        for (_, leg) in beside.iter().filter(|(_, leg)| leg.is_passed_on()) {
            inflows.origins.entry(leg.tx_hash).or_default().push(leg.from);
        }
        let senders = received.iter().map(|sent| sent.from).chain(inflows.origins.values().flatten().copied());
        parties.load(db, &state.settings, Vec::from_iter(senders)).await?;
        inflows.add_recorded(db, received).await?;
        inflows.add_guesses(
            facts_within(db, reverse).await?.orders.into_iter().filter_map(|(_, one)| Some((one.record.id, one.book?))),
        );
        Ok(inflows)
    }

    pub fn add_unrecorded(&mut self, arrivals: impl Iterator<Item = Arrival>) {
        arrivals.for_each(|arrival| self.unrecorded.entry(arrival.to).or_default().push(arrival));
    }

    async fn add_recorded(&mut self, db: &mut Reader, received: Vec<Transfer>) -> Result<()> {
        let received = db.transfer_facts(received).await?.transfers;
        let refunds = received.iter().flat_map(|(_, parts)| parts).filter(|part| part.refund_id.is_some());
        for (_, one) in db.orders_named(&Vec::from_iter(refunds.map(|part| &*part.order_id))).await? {
            if one.book.as_ref().is_some_and(|book| has_lost_payment(&one.record, book)) {
                self.bereft.insert(one.record.id);
            }
        }
        received.into_iter().for_each(|entry| self.recorded.entry(entry.0.to).or_default().push(entry));
        Ok(())
    }

    fn add_guesses(&mut self, orders: impl Iterator<Item = (String, OrderBook)>) {
        for (id, book) in orders {
            for paid in book.matches.iter().filter(|paid| reversed::is_guess(paid.rule)) {
                let &Match { tx_hash, timestamp, from, to, amount, asset, .. } = paid;
                let arrival = Arrival { tx_hash, timestamp, from, to, amount, asset };
                self.guessed.entry(to).or_default().push((arrival, id.clone()));
            }
        }
    }

    pub fn of(&self, parties: &Parties, family: &Family, kin: &BTreeSet<Address>) -> Arrivals {
        let (order, mut found) = (&family.order, Arrivals::default());
        let Some(paid_at) = paid_at(family) else { return found };
        found.strangers.extend(kin.iter().filter_map(|to| self.unrecorded.get(to)).flatten());
        let recorded = kin.iter().filter_map(|to| self.recorded.get(to)).flatten();
        let mut orphans = Vec::new();
        for (sent, parts) in recorded.filter(|(sent, _)| sent.timestamp >= paid_at) {
            let refunded = || parts.iter().filter(|part| part.outcome.is_some());
            let others = refunded().filter(|part| part.refund_id.is_some() && part.order_id != order.id);
            let bereft = others.filter(|part| self.bereft.contains(&part.order_id));
            orphans.extend(bereft.map(|part| (Arrival::from(sent), part.order_id.clone())));
            if self.classes.of(sent).is_some()
                || refunded().any(|part| part.refund_id.is_some() || part.order_id == order.id)
            {
                continue;
            }
            let earlier = self.origins.get(&sent.tx_hash).filter(|_| sent.was_passed_on()).into_iter().flatten();
            match earlier.chain([&sent.from]).any(|&from| parties.may_refund(order, from)) {
                true => found.strays.push((Arrival::from(sent), refunded().next().is_some())),
                false => found.strangers.push(Arrival::from(sent)),
            }
        }
        found.strays.sort_by_key(|(sent, _)| std::cmp::Reverse((sent.timestamp, sent.tx_hash)));
        found.orphan = orphans.into_iter().max_by_key(|(sent, _)| (sent.timestamp, sent.tx_hash));
        let went_back = |(sent, _): &&(Arrival, String)| {
            (sent.from, sent.asset) == (order.payee, order.asset) && sent.timestamp >= paid_at
        };
        found.reversed.extend(kin.iter().filter_map(|to| self.guessed.get(to)).flatten().filter(went_back).cloned());
        found
    }
}
