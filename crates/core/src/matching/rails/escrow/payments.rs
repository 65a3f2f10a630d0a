//! `escrow`: an `auth-capture` order takes the captures of its payment.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::EscrowPayment;
use crate::domain::{Address, Amount, Asset, EscrowStep, EscrowTerms, Hash, Order, Rule, Side, Transfer};
use crate::matching::reach::{Footprint, Span, Stage, Topic, Uses};
use crate::matching::rules::twins::{AT_ONCE, SOON};
use crate::matching::working_set::{Position, Slot, WorkingSet};

/// Fees count as paid under terms that the seller has not vouched for, up to one part in this many.
const UNVOUCHED_FEE_PARTS: u128 = 20;

/// What an order can know its payment by.
#[derive(Clone, Copy, PartialEq, Eq, std::hash::Hash)]
enum Clue {
    Nonce(Hash),
    Transaction(Hash),
    Parties(Address, Amount),
}

type ClueOf = fn(&Order) -> Option<Clue>;

fn by_parties(order: &Order) -> Option<Clue> {
    order.payer.filter(|_| order.nonce.is_none()).map(|payer| Clue::Parties(payer, order.amount))
}

/// Strongest first, each with how long after the order its hold may come. Holds that came soon after an order are
/// taken first, so that an abandoned twin gets none.
const CLUES: [(ClueOf, Duration); 5] = [
    (|order| order.nonce.map(Clue::Nonce), Duration::MAX),
    (|order| order.tx_hash.map(Clue::Transaction), Duration::MAX),
    (by_parties, AT_ONCE),
    (by_parties, SOON),
    (by_parties, Duration::MAX),
];

fn payments(work: &mut WorkingSet<'_>) -> Vec<EscrowPayment> {
    let mut legs: HashMap<Hash, Vec<Position>> = HashMap::default();
    let mut holds = Vec::new();
    for (position, transfer) in work.transfers.iter().enumerate() {
        let Some(leg) = &transfer.escrow else { continue };
        legs.entry(leg.terms.payment).or_default().push(position);
        holds.extend((leg.step == EscrowStep::Hold).then_some((position, leg.terms)));
        // With an order or without, it is no payment and no refund.
        if transfer.is_unspent_escrow() {
            work.left[position] = Amount::ZERO;
        }
    }
    let payment = |(hold, terms): (Position, EscrowTerms)| {
        Some(EscrowPayment { terms, hold, legs: legs.remove(&terms.payment)?, is_vouched_for: false })
    };
    holds.into_iter().filter_map(payment).collect()
}

/// A clue, with the receiver and the asset.
type Key = (Clue, Address, Asset);

fn keys(work: &WorkingSet<'_>, payment: &EscrowPayment) -> impl Iterator<Item = Key> {
    let EscrowTerms { nonce, payment: hash, payer, receiver, asset, .. } = payment.terms;
    let transactions = payment.legs.iter().map(|&leg| Clue::Transaction(work.transfers[leg].tx_hash));
    let amounts =
        [EscrowStep::Hold, EscrowStep::Collect].map(|step| Clue::Parties(payer, work.sum_of(payment, &[step])));
    let clues = [Clue::Nonce(nonce), Clue::Nonce(hash)].into_iter().chain(transactions).chain(amounts);
    clues.map(move |clue| (clue, receiver, asset))
}

pub fn apply(work: &mut WorkingSet<'_>) {
    let mut free: HashMap<Position, EscrowPayment> =
        payments(work).into_iter().map(|found| (found.hold, found)).collect();
    let mut holds: HashMap<Key, BTreeSet<Position>> = HashMap::default();
    for payment in free.values() {
        keys(work, payment).for_each(|key| _ = holds.entry(key).or_default().insert(payment.hold));
    }
    let mut orders: Vec<Slot> = (0..work.order_count).filter(|&slot| work.is_escrowed(slot)).collect();
    orders.sort_by_key(|&slot| !work.obligations[slot].takes_part);

    for (clue_of, wait) in CLUES {
        orders.retain(|&slot| {
            let order = work.obligations[slot].order;
            let Some(clue) = clue_of(order) else { return true };
            let window = if let Clue::Parties(..) = clue { work.window(slot) } else { work.claim_window(slot) };
            let later =
                holds.get(&(clue, order.payee, order.asset)).into_iter().flat_map(|all| all.range(window.start..));
            let end = window.end.min(work.first_after(order.created_at + wait));
            let hold = later.take_while(|&&hold| hold < end).find(|hold| fits(work, slot, &free[hold]));
            let Some(payment) = hold.and_then(|hold| free.remove(hold)) else { return true };
            keys(work, &payment).for_each(|key| _ = holds.entry(key).or_default().remove(&payment.hold));
            let is_vouched_for = vouches_for(order, clue, &payment.terms);
            take(work, slot, EscrowPayment { is_vouched_for, ..payment });
            false
        });
    }
}

fn vouches_for(order: &Order, clue: Clue, terms: &EscrowTerms) -> bool {
    // An x402 order's nonce is only the payer's word until the seller has settled it.
    let is_agreed = matches!(clue, Clue::Nonce(_)) && (order.x402.is_none() || order.is_reported_settled());
    is_agreed || order.side == Side::Purchase || terms.operator == order.payee
}

fn fits(work: &WorkingSet<'_>, slot: Slot, payment: &EscrowPayment) -> bool {
    let obligation = &work.obligations[slot];
    obligation.order.payer.is_none_or(|payer| payer == payment.terms.payer)
        && payment.legs.iter().all(|&leg| work.is_allowed(slot, leg))
        // A cancelled order is owed nothing, so it explains a hold but no capture.
        && (obligation.takes_part || work.legs_of(payment, &[EscrowStep::Fee, EscrowStep::Payout]).is_empty())
}

fn take(work: &mut WorkingSet<'_>, slot: Slot, payment: EscrowPayment) {
    use EscrowStep::{Collect, Fee, Funding, Hold, Payout};
    work.obligations[slot].payer = Some(payment.terms.payer);
    let (fees, captured) = (work.sum_of(&payment, &[Fee]), work.sum_of(&payment, &[Fee, Payout]));
    let counts_fees = payment.is_vouched_for || fees.units() <= captured.units() / UNVOUCHED_FEE_PARTS;
    for position in work.legs_of(&payment, if counts_fees { &[Fee, Payout] } else { &[Payout] }) {
        if !work.left[position].is_zero() {
            work.allocate_rest(slot, position, Rule::Escrow);
        }
    }
    for position in work.legs_of(&payment, &[Collect, Hold, Funding]) {
        work.left[position] = Amount::ZERO;
    }
    work.escrows.insert(slot, payment);
}

pub fn taken_by_nonce(work: &WorkingSet<'_>) -> HashSet<Hash> {
    let named = work.escrows.iter().filter(|&(&slot, EscrowPayment { terms, .. })| {
        work.obligations[slot].order.nonce.is_some_and(|nonce| [terms.nonce, terms.payment].contains(&nonce))
    });
    named.map(|(_, payment)| payment.terms.payment).collect()
}

pub fn reach_of_order(work: &WorkingSet<'_>, slot: Slot, footprint: &mut Footprint) {
    let order = work.obligations[slot].order;
    if let Some(payer) = order.payer.filter(|_| work.is_escrowed(slot) && order.nonce.is_none()) {
        let (topic, span) =
            (Topic::Escrow(payer, order.payee), Span::of(work.policy.opens_at(order), work.policy.expires_at(order)));
        footprint.join(topic, span);
        footprint.read_watchers(Stage::WeakRules, topic, span);
    }
}

/// A payment that no nonce has settled may go to any order of its parties that was open at its hold.
pub fn reach_of_leg(transfer: &Transfer, uses: &Uses, footprint: &mut Footprint) {
    let hold = transfer.escrow.as_ref().filter(|leg| leg.step == EscrowStep::Hold);
    if let Some(terms) = hold.map(|leg| leg.terms).filter(|terms| !uses.escrows_by_nonce.contains(&terms.payment)) {
        footprint.watch(Stage::WeakRules, Topic::Escrow(terms.payer, terms.receiver), Span::at(transfer.timestamp));
    }
}
