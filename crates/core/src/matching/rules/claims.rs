//! `tx_hash` and `nonce`: a record points at its own transfer.

use foldhash::{HashMap, HashSet};

use super::amount::{reach_of_named_payer, sent_by_named_payers};
use crate::domain::{Address, Amount, Asset, Hash, Rule, Side, Transfer};
use crate::matching::reach::{Footprint, Span, Topic, Uses};
use crate::matching::sweep::{Keys, Queues, sweep};
use crate::matching::working_set::{Kind, Position, Slot, WorkingSet};

/// The claimed hash, the destination, the asset and, while exact amounts go first, the amount.
type ClaimKey = (Hash, Address, Asset, Option<Amount>);

#[derive(Clone, Copy)]
struct Pointer {
    rule: Rule,
    of_record: fn(&WorkingSet<'_>, Slot) -> Option<Hash>,
    of_transfer: fn(&Transfer) -> Option<Hash>,
}

const TX_HASH: Pointer = Pointer {
    rule: Rule::TxHash,
    of_record: |work, slot| work.obligations[slot].claimed_tx(),
    of_transfer: |transfer| Some(transfer.tx_hash),
};

const NONCE: Pointer = Pointer {
    rule: Rule::Nonce,
    of_record: |work, slot| work.obligations[slot].order.nonce,
    of_transfer: |transfer| transfer.nonce,
};

pub fn by_tx_hash(work: &mut WorkingSet<'_>, kind: Kind) {
    let bundled = if kind == Kind::Payment { in_bundles(work) } else { HashSet::default() };
    let [named, named_for_as_much] = [false, true].map(|by_amount| sent_by_named_payers(work, &bundled, by_amount));
    let is_choosing = |work: &WorkingSet<'_>, slot: Slot, position| {
        bundled.contains(&position) && work.obligations[slot].order.payer.is_none()
    };
    let is_anothers = |work: &WorkingSet<'_>, slot: Slot, position: Position, others: &HashSet<Position>| {
        let nonces = work.obligations[slot].order.nonce.zip(work.transfers[position].nonce);
        nonces.map_or(others.contains(&position), |(signed, used)| signed != used)
    };
    // An order with no payer takes what another's payer sent, or what carries another nonce, only if it finds nothing else.
    let choosy = [(true, &named), (true, &named_for_as_much), (false, &named)];
    for (exact_only, others) in choosy.into_iter().filter(|_| !bundled.is_empty()) {
        take_claimed(work, kind, TX_HASH, exact_only, |work, slot, position| {
            is_choosing(work, slot, position) && !is_anothers(work, slot, position, others)
        });
    }
    for exact_only in [true, false] {
        take_claimed(work, kind, TX_HASH, exact_only, |work, slot, position| {
            let has_found = is_choosing(work, slot, position) && !work.obligations[slot].allocations.is_empty();
            !has_found || work.obligations[slot].payer == Some(work.transfers[position].from)
        });
    }
}

pub fn by_nonce(work: &mut WorkingSet<'_>) {
    [true, false]
        .into_iter()
        .for_each(|exact_only| take_claimed(work, Kind::Payment, NONCE, exact_only, |_, _, _| true));
}

/// The free transfers that a refund's claim would take.
pub fn claimed_by_refunds(work: &mut WorkingSet<'_>) -> Vec<Position> {
    let mut claimed = Vec::new();
    visit_claims(work, Kind::Refund, TX_HASH, false, |_, _, _| true, |_, position, _| claimed.push(position));
    claimed
}

/// The transfers among which an order with no payer must choose: several to its payee, in the transaction that it claims.
fn in_bundles(work: &WorkingSet<'_>) -> HashSet<Position> {
    let orders = work.open_slots(Kind::Payment).map(|slot| work.obligations[slot].order);
    let claims = orders.filter(|order| order.payer.is_none()).filter_map(|order| Some((order.tx_hash?, order.payee)));
    let mut counts: HashMap<_, usize> = claims.map(|claim| (claim, 0)).collect();
    if counts.is_empty() {
        return HashSet::default();
    }
    let claim = |position: Position| (work.transfers[position].tx_hash, work.transfers[position].to);
    work.free_positions().for_each(|position| _ = counts.entry(claim(position)).and_modify(|count| *count += 1));
    counts.retain(|_, count| *count > 1);
    work.free_positions().filter(|&position| counts.contains_key(&claim(position))).collect()
}

fn take_claimed(
    work: &mut WorkingSet<'_>,
    kind: Kind,
    pointer: Pointer,
    exact_only: bool,
    fits: impl Fn(&WorkingSet<'_>, Slot, Position) -> bool,
) {
    visit_claims(work, kind, pointer, exact_only, fits, |work, position, claimants| {
        for slot in claimants {
            work.allocate(slot, position, work.owed(slot).min(work.left[position]), pointer.rule);
        }
    });
}

/// Visits each claimed transfer with as many of its claimants as it has money for.
fn visit_claims(
    work: &mut WorkingSet<'_>,
    kind: Kind,
    pointer: Pointer,
    exact_only: bool,
    fits: impl Fn(&WorkingSet<'_>, Slot, Position) -> bool,
    mut visit: impl FnMut(&mut WorkingSet<'_>, Position, Vec<Slot>),
) {
    let windows = (work.open_slots(kind).filter(|&slot| (pointer.of_record)(work, slot).is_some()))
        .map(|slot| (slot, work.claim_window(slot)))
        .collect();
    let keys = |work: &WorkingSet<'_>, slot: Slot| -> Keys<ClaimKey> {
        let (order, owed) = (work.obligations[slot].order, work.owed(slot));
        let Some(hash) = (pointer.of_record)(work, slot).filter(|_| !owed.is_zero()) else { return Keys::new() };
        let claim = |to| (hash, to, order.asset, exact_only.then_some(owed));
        match kind {
            Kind::Payment => Keys::from_slice(&[claim(order.payee)]),
            Kind::Refund => work.accepted_destinations(slot).into_iter().map(claim).collect(),
        }
    };
    sweep(work, windows, keys, |work, queues: &mut Queues<ClaimKey>, position| {
        let transfer = work.transfers[position];
        let Some(hash) = (pointer.of_transfer)(transfer) else { return };
        let mut left = work.left[position];
        let claimants: Vec<Slot> = (queues.waiting(&(hash, transfer.to, transfer.asset, exact_only.then_some(left))))
            .filter(|&slot| !work.is_foreign_to_authorization(slot, position, false) && fits(work, slot, position))
            .filter(|&slot| work.is_allowed(slot, position) && sender_fits(work, slot, transfer.from))
            .take_while(|&slot| {
                let has_money = !left.is_zero();
                left -= work.owed(slot);
                has_money
            })
            .collect();
        if !claimants.is_empty() {
            visit(work, position, claimants);
        }
    });
}

fn sender_fits(work: &WorkingSet<'_>, slot: Slot, sender: Address) -> bool {
    let obligation = &work.obligations[slot];
    match (obligation.refund, obligation.order.side) {
        (None, _) => obligation.order.payer.is_none_or(|payer| payer == sender),
        (Some(refund), _) if refund.sender.is_some() => work.accepts_sender(slot, sender),
        (Some(_), Side::Sale) => true,
        // Else a seller could pass off our own top-up, or another seller's refund, as its own.
        (Some(_), Side::Purchase) => {
            work.accepts_sender(slot, sender) || !(work.parties.is_ours(sender) || work.parties.is_seller(sender))
        }
    }
}

/// An order that its claim has paid is found through that transfer, so only any other order joins the claim's topic.
pub fn reach_of_order(work: &WorkingSet<'_>, uses: &Uses, slot: Slot, footprint: &mut Footprint) {
    let obligation = &work.obligations[slot];
    let (order, parts) = (obligation.order, &obligation.allocations);
    let is_paid_by = |rules: &[Rule]| {
        order.payer.is_some() && work.owed(slot).is_zero() && parts.iter().all(|part| rules.contains(&part.rule))
    };
    let transaction = order.tx_hash.filter(|_| !is_paid_by(&[Rule::TxHash, Rule::Adopted]));
    for claimed in transaction.into_iter().chain(order.nonce.filter(|_| !is_paid_by(&[Rule::TxHash, Rule::Nonce]))) {
        footprint.join(Topic::Claim(claimed), Span::TIMELESS);
    }
    let bundle = order.tx_hash.filter(|_| order.payer.is_none()).and_then(|hash| uses.bundles.get(&hash));
    for &position in bundle.filter(|bundle| bundle.len() > 1).into_iter().flatten() {
        reach_of_named_payer(work, work.transfers[position], footprint);
    }
}
