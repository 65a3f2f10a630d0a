//! The matcher's working set, for one run of the rules: what is owed, what is free, and what went where.

mod routes;
mod tracing;
mod trail;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::hops::{Hops, Way};
use super::parties::Lineage;
use super::rails::escrow::EscrowPayment;
use super::trust::Trust;
use super::{Examiner, Facts, Parties, Policy};
use crate::domain::{Address, Amount, Hash, Order, Outcome, Refund, Rule, Timestamp, Transfer, VoucherClaim};
pub use routes::{Route, Routes, Source};

/// A transfer's place in chain order.
pub type Position = usize;
/// An index into [`WorkingSet::obligations`]. Within a [`Kind`], lower is older.
pub type Slot = usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Payment,
    Refund,
}

#[derive(Clone, Copy)]
pub struct Allocation {
    pub position: Position,
    pub amount: Amount,
    pub rule: Rule,
    pub outcome: Option<Outcome>,
}

/// Money that is owed: an order's payment, or a refund.
pub struct Obligation<'a> {
    /// Its index among the orders or refunds of the facts.
    pub input: usize,
    pub order: &'a Order,
    pub refund: Option<&'a Refund>,
    /// The slot of the order's payment.
    pub order_slot: Slot,
    /// What transfers must bring.
    pub amount: Amount,
    pub filled: Amount,
    /// The order's payer, or whoever first paid it. Kept on payments only.
    pub payer: Option<Address>,
    pub allocations: SmallVec<[Allocation; 1]>,
    /// False for a void refund, a cancelled order that is owed no refund, and an adopted order without its payment.
    pub takes_part: bool,
    /// It is a candidate of an ambiguous transfer.
    pub awaits_decision: bool,
    /// Its payment could be swapped with another sender's.
    pub is_payer_uncertain: bool,
}

pub struct Ambiguity {
    pub candidates: Vec<Slot>,
    pub count: usize,
    pub doubt: Doubt,
    /// How many later transfers are just as unclear. One alert stands for them all.
    pub followers: usize,
}

#[derive(Clone, Copy)]
pub enum Doubt {
    SeveralOpen,
    MoreThanPaid,
    FromStranger,
    NearAmount,
    LongBeforeApproval,
}

pub struct WorkingSet<'a> {
    pub facts: &'a Facts<'a>,
    pub parties: &'a Parties,
    pub policy: &'a Policy,
    hops: &'a Hops<'a>,
    /// Money that contracts passed on stands here as one transfer between its two ends.
    pub transfers: Vec<&'a Transfer>,
    /// Each transfer's index among those of the facts.
    pub transfer_inputs: Vec<usize>,
    /// The part of each transfer that nothing has taken or explained.
    pub left: Vec<Amount>,
    pub obligations: Vec<Obligation<'a>>,
    pub order_count: usize,
    /// By order slot.
    pub undeclared: HashMap<Slot, Vec<Allocation>>,
    /// By order slot.
    pub escrows: HashMap<Slot, EscrowPayment>,
    /// By order slot.
    pub claims: HashMap<Slot, VoucherClaim>,
    /// By order slot.
    pub paid_elsewhere: HashMap<Slot, Amount>,
    pub wrong_asset: HashMap<Slot, Position>,
    pub ambiguous: BTreeMap<Position, Ambiguity>,
    /// Those that wait for a decision behind an ambiguous transfer.
    pub also_ambiguous: Vec<Position>,
    pub forbidden: HashSet<(Slot, Position)>,
    /// What stale wallets passed on or sent back, in blocks that no header has vouched for yet.
    pub unchecked_outflows: HashMap<Address, Vec<Position>>,
    /// Money that reached a stale wallet of ours and that no record has, each with how much is still there.
    pub at_old_wallets: BTreeMap<Position, Amount>,
    /// Obligations changed since a sweep last looked.
    pub touched: Vec<Slot>,
    pub batch_ready_at: HashMap<Slot, Timestamp>,
    /// Payments to make orders of.
    pub adoptable: Vec<Order>,
    pub trail: trail::Trail,
    refunded_orders: OnceCell<HashSet<Slot>>,
    claimed_transfers: OnceCell<HashMap<Hash, Vec<Position>>>,
    has_nonces: bool,
}

impl<'a> WorkingSet<'a> {
    pub fn new(facts: &'a Facts<'a>, hops: &'a Hops<'a>) -> Self {
        let mut transfer_inputs = Vec::from_iter(0..facts.transfers.len());
        transfer_inputs.sort_by_key(|&input| facts.transfers[input].chain_order());
        let (transfers, left): (Vec<_>, Vec<_>) =
            transfer_inputs.iter().map(|&input| hops.seen(facts.transfers[input])).unzip();

        let mut orders: Vec<_> = facts.orders.iter().copied().enumerate().collect();
        orders.sort_unstable_by_key(|(_, order)| (order.created_at, &order.id));
        let mut refunds: Vec<_> = facts.refunds.iter().copied().enumerate().collect();
        refunds.sort_unstable_by_key(|(_, refund)| (refund.dated_at(), &refund.id));

        let mut obligations = Vec::with_capacity(orders.len() + refunds.len());
        let mut order_slots: HashMap<&str, Option<Slot>> = refunds.iter().map(|(_, r)| (&*r.order_id, None)).collect();
        for (slot, &(input, order)) in orders.iter().enumerate() {
            if let Some(known) = order_slots.get_mut(&*order.id) {
                *known = Some(slot);
            }
            obligations.push(Obligation::new(input, order, None, slot));
        }
        for (input, refund) in refunds {
            let order_slot = order_slots[&*refund.order_id].expect("callers give every refund's order");
            obligations.push(Obligation::new(input, orders[order_slot].1, Some(refund), order_slot));
            // Cancelling an order and refunding it is routine: the payment must stay on its books.
            obligations[order_slot].takes_part |= refund.is_owed() && !orders[order_slot].1.adopted;
        }

        Self {
            facts,
            parties: facts.parties,
            policy: facts.policy,
            hops,
            left,
            has_nonces: transfers.iter().any(|transfer| transfer.nonce.is_some()),
            transfers,
            transfer_inputs,
            trail: trail::Trail::default(),
            obligations,
            order_count: orders.len(),
            undeclared: HashMap::default(),
            escrows: HashMap::default(),
            claims: HashMap::default(),
            paid_elsewhere: HashMap::default(),
            wrong_asset: HashMap::default(),
            ambiguous: BTreeMap::new(),
            also_ambiguous: Vec::new(),
            forbidden: HashSet::default(),
            unchecked_outflows: HashMap::default(),
            at_old_wallets: BTreeMap::new(),
            touched: Vec::new(),
            batch_ready_at: HashMap::default(),
            adoptable: Vec::new(),
            refunded_orders: OnceCell::new(),
            claimed_transfers: OnceCell::new(),
        }
    }

    /// The obligations of a kind that take part, oldest first.
    pub fn slots(&self, kind: Kind) -> impl Iterator<Item = Slot> {
        let all = if kind == Kind::Payment { 0..self.order_count } else { self.order_count..self.obligations.len() };
        all.filter(|&slot| self.obligations[slot].takes_part)
    }

    pub fn open_slots(&self, kind: Kind) -> impl Iterator<Item = Slot> {
        self.slots(kind).filter(|&slot| !self.owed(slot).is_zero())
    }

    pub fn free_positions(&self) -> impl Iterator<Item = Position> {
        (0..self.transfers.len()).filter(|&position| !self.left[position].is_zero())
    }

    pub fn owed(&self, slot: Slot) -> Amount {
        self.obligations[slot].amount - self.obligations[slot].filled
    }

    /// What the obligation's order has been paid, final or not.
    pub fn order_paid(&self, slot: Slot) -> Amount {
        self.obligations[self.obligations[slot].order_slot].filled
    }

    pub fn first_at(&self, time: Timestamp) -> Position {
        self.transfers.partition_point(|transfer| transfer.timestamp < time.whole_second())
    }

    pub fn first_after(&self, time: Timestamp) -> Position {
        self.transfers.partition_point(|transfer| transfer.timestamp <= time)
    }

    pub fn slot_of(&self, order: &Order) -> Option<Slot> {
        let orders = &self.obligations[..self.order_count];
        orders.binary_search_by_key(&(order.created_at, &order.id), |one| (one.order.created_at, &one.order.id)).ok()
    }

    /// The slot of the first order that was made after this time.
    pub fn first_order_after(&self, time: Timestamp) -> Slot {
        self.obligations[..self.order_count].partition_point(|obligation| obligation.order.created_at <= time)
    }

    /// A transfer as the payment rules see it: from where its money started.
    pub fn seen(&self, transfer: &'a Transfer) -> &'a Transfer {
        self.hops.seen(transfer).0
    }

    /// `None` unless contracts passed the money on.
    pub fn way(&self, position: Position) -> Option<&'a Way<'a>> {
        let transfer = self.transfers[position];
        transfer.is_hop().then(|| self.hops.ways.get(&transfer.id)).flatten()
    }

    pub fn first_payment(&self, slot: Slot) -> Option<Position> {
        self.obligations[self.obligations[slot].order_slot].allocations.first().map(|first| first.position)
    }

    /// When the obligation's order was first paid, else when it was made.
    pub fn paid_at(&self, slot: Slot) -> Timestamp {
        self.first_payment(slot).map_or(self.obligations[slot].order.created_at, |paid| self.transfers[paid].timestamp)
    }

    pub fn has_refunds(&self, order_slot: Slot) -> bool {
        let refunds = &self.obligations[self.order_count..];
        self.refunded_orders
            .get_or_init(|| refunds.iter().map(|refund| refund.order_slot).collect())
            .contains(&order_slot)
    }

    pub fn undeclared_refunds(&self, order_slot: Slot) -> &[Allocation] {
        self.undeclared.get(&order_slot).map_or(&[], Vec::as_slice)
    }

    /// The transfers that a claim may reach.
    pub fn claim_window(&self, slot: Slot) -> Range<Position> {
        let Obligation { order, refund, .. } = self.obligations[slot];
        let start = match refund {
            None => self.first_at(self.policy.opens_at(order)),
            Some(_) => self.first_payment(slot).map_or_else(|| self.first_at(order.created_at), |paid| paid + 1),
        };
        start..self.transfers.len()
    }

    pub fn window(&self, slot: Slot) -> Range<Position> {
        let Range { start, end } = self.claim_window(slot);
        match self.obligations[slot].refund {
            None => start..self.first_after(self.policy.expires_at(self.obligations[slot].order)),
            Some(refund) => {
                // Money that went back before the approval may have returned an overpayment, and not this refund.
                let surplus = self.order_paid(slot) - self.obligations[self.obligations[slot].order_slot].amount;
                let may_be_either = refund.amount <= surplus.min(self.obligations[slot].order.amount);
                let lead = self.policy.refund_lead().min(if may_be_either { self.policy.grace } else { Duration::MAX });
                start.max(self.first_at(refund.dated_at() - lead))..end
            }
        }
    }

    /// The transfers that may pay an order after it has expired.
    pub fn late_window(&self, slot: Slot) -> Range<Position> {
        let order = self.obligations[slot].order;
        self.first_after(self.policy.expires_at(order))..self.first_after(self.policy.closes_at(order))
    }

    /// The address that really paid the obligation's order, else its named payer. Nobody sends a mint.
    pub fn paying_address(&self, slot: Slot) -> Option<Address> {
        let hold = self.escrows.get(&self.obligations[slot].order_slot).map(|payment| payment.hold);
        let paid = hold.or(self.first_payment(slot));
        let sender = paid.map(|position| self.transfers[position].payer());
        sender.filter(|sender| !sender.is_burn()).or(self.obligations[slot].order.payer)
    }

    pub fn destination(&self, slot: Slot) -> Option<Address> {
        let Obligation { order, refund, .. } = self.obligations[slot];
        refund.and_then(|refund| refund.destination).or(order.refund_to).or_else(|| self.paying_address(slot))
    }

    pub fn accepted_destinations(&self, slot: Slot) -> Lineage {
        self.destination(slot).map(|destination| self.parties.kin(destination)).unwrap_or_default()
    }

    /// The destination, or the refund address that its owner has signed for, unless the money went elsewhere.
    pub fn owed_to(&self, slot: Slot) -> Option<Address> {
        let destination = self.destination(slot)?;
        let parts = &self.obligations[slot].allocations;
        let is_used = |&signed: &Address| parts.last().is_none_or(|last| self.transfers[last.position].to == signed);
        self.parties.refund_address(destination).filter(is_used).or(Some(destination))
    }

    /// Where to send the money: the live successor of `owed_to`, if that is known to be the payer's.
    pub fn payable_to(&self, slot: Slot) -> Option<Address> {
        let owed_to = self.owed_to(slot)?;
        let last = self.obligations[slot].allocations.last().filter(|_| self.owed(slot).is_zero());
        let reached = last.filter(|part| part.outcome == Some(Outcome::Received));
        let heir = match reached.map(|part| self.transfers[part.position].to) {
            Some(to) => Some(to).filter(|to| *to != owed_to && self.parties.lineage(owed_to).contains(to)),
            None => self.parties.live_successor(owed_to).filter(|&live| live != owed_to),
        };
        heir.filter(|&heir| self.trust(slot).allows(heir)).or(Some(owed_to))
    }

    /// The transfers of a transaction that some record claims.
    pub fn in_transaction(&self, tx_hash: Hash) -> &[Position] {
        let claimed = self.claimed_transfers.get_or_init(|| {
            let claims = self.obligations.iter().filter_map(Obligation::claimed_tx);
            let mut claimed = HashMap::from_iter(claims.map(|claim| (claim, Vec::new())));
            for (position, transfer) in self.transfers.iter().enumerate() {
                claimed.entry(transfer.tx_hash).and_modify(|all| all.push(position));
            }
            claimed
        });
        claimed.get(&tx_hash).map_or(&[], Vec::as_slice)
    }

    pub fn trust(&self, slot: Slot) -> Trust<'a> {
        let Obligation { order, refund, order_slot, .. } = self.obligations[slot];
        let payer = self.paying_address(slot).filter(|_| !self.obligations[order_slot].is_payer_uncertain);
        Trust { parties: self.parties, order, refund, payer, paid_at: self.paid_at(slot) }
    }

    pub fn examiner(&self) -> Examiner<'a> {
        Examiner::new(self.parties, self.facts.evidence, self.policy)
    }

    pub fn allocate(&mut self, slot: Slot, position: Position, amount: Amount, rule: Rule) {
        let outcome = (slot >= self.order_count).then(|| self.first_outcome(position, rule));
        self.left[position].spend(amount);
        self.touched.push(slot);

        let obligation = &mut self.obligations[slot];
        if rule != Rule::Misdirected {
            obligation.filled += amount;
        }
        if obligation.refund.is_none() && obligation.allocations.is_empty() && obligation.order.is_ceiling() {
            obligation.amount = obligation.amount.min(amount);
        }
        obligation.payer = obligation.payer.or(Some(self.transfers[position].from).filter(|from| !from.is_burn()));
        let place = obligation.allocations.partition_point(|earlier| earlier.position <= position);
        obligation.allocations.insert(place, Allocation { position, amount, rule, outcome });
    }

    pub fn allocate_rest(&mut self, slot: Slot, position: Position, rule: Rule) {
        self.allocate(slot, position, self.left[position], rule);
    }

    pub fn first_outcome(&self, position: Position, rule: Rule) -> Outcome {
        let transfer = self.transfers[position];
        match rule {
            Rule::Misdirected => Outcome::Misdirected,
            _ if self.parties.is_stale(transfer.to, transfer.timestamp) => Outcome::Stranded,
            _ => Outcome::Received,
        }
    }
}

impl<'a> Obligation<'a> {
    fn new(input: usize, order: &'a Order, refund: Option<&'a Refund>, order_slot: Slot) -> Self {
        Self {
            input,
            order,
            refund,
            order_slot,
            amount: refund.map_or(order.amount, |refund| refund.amount - refund.settled_elsewhere()),
            filled: Amount::ZERO,
            payer: order.payer,
            allocations: SmallVec::new(),
            // An adopted order joins in once it has its payment.
            takes_part: refund.map_or(!(order.cancelled || order.adopted), Refund::is_owed),
            awaits_decision: false,
            is_payer_uncertain: false,
        }
    }

    pub fn dated_at(&self) -> Timestamp {
        self.refund.map_or(self.order.created_at, Refund::dated_at)
    }

    pub fn claimed_tx(&self) -> Option<Hash> {
        self.refund.map_or(self.order.tx_hash, |refund| refund.tx_hash)
    }
}
