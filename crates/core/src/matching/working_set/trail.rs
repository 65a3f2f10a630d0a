//! What the rules note on their way, so that their reach can be told afterwards.

use std::cell::{OnceCell, RefCell};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Obligation, Position, Slot, WorkingSet};
use crate::domain::{Address, Amount, Rule, Timestamp};
use crate::matching::reach::{Role, Span, Topic};
use crate::matching::reversed;

/// A verdict looks for equal orders among this many on each side, since a busy payer may have no equal one for days.
const NEIGHBOURS: usize = 32;

/// A part of a topic, and the time from which it is best read outwards.
type Consulted = (Role, Topic<'static>, Span, Timestamp);

type PartiesAndAmount = (Address, Address, Amount);

#[derive(Default)]
pub struct Trail {
    /// By position: some of it was left when the payment rules began.
    pub was_free: Vec<bool>,
    /// By position: a claim or `exact` gave all of it to orders that name their payer, so no other rule saw it.
    pub is_plain_payment: Vec<bool>,
    /// For a payment that `amount` paired with an order: when the orders that it competes with were made.
    pub rival_orders: HashMap<Position, Span>,
    /// For a deposit into a channel: a voucher that explains it.
    pub deposits: HashMap<Position, Slot>,
    /// For an undeclared refund that has just the amount which an order had kept: that order.
    pub equal_undeclared: HashMap<Position, Slot>,
    pub verdict_reads: RefCell<HashMap<Slot, Vec<Consulted>>>,
    /// When each order was made, by its payer, its payee and whether it is adopted.
    times: OnceCell<HashMap<(Address, Address, bool), Vec<Timestamp>>>,
    /// The payments that were matched by their amount to an order with a payer, by their parties and that amount.
    guesses: OnceCell<HashMap<PartiesAndAmount, Vec<(Position, Slot)>>>,
}

impl WorkingSet<'_> {
    pub fn note_plain_payments(&mut self) {
        let mut unexplained = Vec::from_iter(self.transfers.iter().map(|transfer| transfer.amount));
        for order in self.obligations[..self.order_count].iter().filter(|one| one.order.payer.is_some()) {
            for part in
                order.allocations.iter().filter(|part| matches!(part.rule, Rule::TxHash | Rule::Nonce | Rule::Exact))
            {
                unexplained[part.position].spend(part.amount);
            }
        }
        let parts = self.transfers.iter().zip(unexplained);
        self.trail.is_plain_payment =
            parts.map(|(transfer, rest)| rest.is_zero() && !transfer.is_hop() && transfer.escrow.is_none()).collect();
    }

    /// Every address that stands for an order's payer, each once.
    pub fn payers(&self, slot: Slot) -> SmallVec<[Address; 4]> {
        let Obligation { order, payer, .. } = self.obligations[slot];
        let mut all =
            SmallVec::from_iter([order.payer, payer, self.paying_address(slot), order.refund_to].into_iter().flatten());
        all.sort_unstable();
        all.dedup();
        all
    }

    /// The first and last time of the orders between these parties that are nearest to a time.
    pub fn neighbourhood(&self, parties: (Address, Address, bool), time: Timestamp) -> (Timestamp, Timestamp) {
        let all = self.trail.times.get_or_init(|| {
            let mut all: HashMap<_, Vec<_>> = HashMap::default();
            for (slot, Obligation { order, .. }) in self.obligations[..self.order_count].iter().enumerate() {
                for payer in self.payers(slot) {
                    all.entry((payer, order.payee, order.adopted)).or_default().push(order.created_at);
                }
            }
            all
        });
        let times = all.get(&parties).map_or(&[][..], Vec::as_slice);
        let first = times.partition_point(|&other| other < time).checked_sub(NEIGHBOURS).map(|place| times[place]);
        let last = times.get(times.partition_point(|&other| other <= time) + NEIGHBOURS - 1);
        (first.unwrap_or(Timestamp::MIN), last.copied().unwrap_or(Timestamp::MAX))
    }

    /// The newest transfer of this amount back to a refund's payer that an order in the other direction has taken.
    pub fn taken_in_reverse(&self, slot: Slot, payer: Address, amount: Amount) -> Option<(Position, Slot)> {
        let (order, paid_at) = (self.obligations[slot].order, self.paid_at(slot));
        let (topic, span) = reversed::reach(order, payer, paid_at, self.policy);
        self.consult(slot, topic, span, paid_at);
        let all = self.trail.guesses.get_or_init(|| {
            let mut all: HashMap<_, Vec<_>> = HashMap::default();
            for (slot, Obligation { order, allocations, .. }) in self.obligations[..self.order_count].iter().enumerate()
            {
                let Some(payer) = order.payer.filter(|_| !order.adopted) else { continue };
                for part in allocations.iter().filter(|part| reversed::is_guess(part.rule)) {
                    all.entry((payer, order.payee, part.amount)).or_default().push((part.position, slot));
                }
            }
            all
        });
        let fits = |&(position, other): &(Position, Slot)| {
            let (sent, made_at) = (self.transfers[position], self.obligations[other].order.created_at);
            sent.asset == order.asset && sent.timestamp >= paid_at && span.overlaps(Span::at(made_at))
        };
        all.get(&(order.payee, payer, amount))?.iter().copied().filter(fits).max()
    }

    /// Notes that a record's verdict rests on these facts. Those nearest to `around` may shorten the span.
    pub fn consult(&self, slot: Slot, topic: Topic<'static>, span: Span, around: Timestamp) {
        self.note_read(slot, (Role::VerdictWatcher, topic, span, around));
    }

    /// As `consult`, for a verdict that rests on these records alone, and not on their books.
    pub fn count(&self, slot: Slot, topic: Topic<'static>, span: Span, around: Timestamp) {
        self.note_read(slot, (Role::Counter, topic, span, around));
    }

    fn note_read(&self, slot: Slot, read: Consulted) {
        if !self.facts.evidence.is_complete {
            self.trail.verdict_reads.borrow_mut().entry(slot).or_default().push(read);
        }
    }
}
