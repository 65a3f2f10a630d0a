//! `tx_hash` and `nonce`: a record points at its own transfer.

use foldhash::{HashMap, HashSet};

use super::amount::sent_by_named_payers;
use crate::domain::{Address, Amount, Asset, Hash, Rule, Side, Transfer};
use crate::matching::ledger::{Kind, Ledger, Position, Slot};
use crate::matching::sweep::{Keys, Queues, sweep};

/// The claimed hash, the destination, the asset and, while exact amounts go first, the amount.
type Claim = (Hash, Address, Asset, Option<Amount>);

#[derive(Clone, Copy)]
struct Pointer {
    rule: Rule,
    of_record: fn(&Ledger<'_>, Slot) -> Option<Hash>,
    of_transfer: fn(&Transfer) -> Option<Hash>,
}

const TX_HASH: Pointer = Pointer {
    rule: Rule::TxHash,
    of_record: |ledger, slot| ledger.obligations[slot].claimed_tx(),
    of_transfer: |transfer| Some(transfer.tx_hash),
};

const NONCE: Pointer = Pointer {
    rule: Rule::Nonce,
    of_record: |ledger, slot| ledger.obligations[slot].order.nonce,
    of_transfer: |transfer| transfer.nonce,
};

pub fn by_tx_hash(ledger: &mut Ledger<'_>, kind: Kind) {
    let bundled = if kind == Kind::Payment { in_bundles(ledger) } else { HashSet::default() };
    let [named, named_for_as_much] = [false, true].map(|by_amount| sent_by_named_payers(ledger, &bundled, by_amount));
    let is_choosing = |ledger: &Ledger<'_>, slot: Slot, position| {
        bundled.contains(&position) && ledger.obligations[slot].order.payer.is_none()
    };
    let is_anothers = |ledger: &Ledger<'_>, slot: Slot, position: Position, others: &HashSet<Position>| {
        let nonces = ledger.obligations[slot].order.nonce.zip(ledger.transfers[position].nonce);
        nonces.map_or(others.contains(&position), |(signed, used)| signed != used)
    };
    // An order with no payer takes what another's payer sent, or what carries another nonce, only if it finds nothing else.
    let choosy = [(true, &named), (true, &named_for_as_much), (false, &named)];
    for (exact_only, others) in choosy.into_iter().filter(|_| !bundled.is_empty()) {
        take_claimed(ledger, kind, TX_HASH, exact_only, |ledger, slot, position| {
            is_choosing(ledger, slot, position) && !is_anothers(ledger, slot, position, others)
        });
    }
    for exact_only in [true, false] {
        take_claimed(ledger, kind, TX_HASH, exact_only, |ledger, slot, position| {
            let has_found = is_choosing(ledger, slot, position) && !ledger.obligations[slot].allocations.is_empty();
            !has_found || ledger.obligations[slot].payer == Some(ledger.transfers[position].from)
        });
    }
}

pub fn by_nonce(ledger: &mut Ledger<'_>) {
    [true, false]
        .into_iter()
        .for_each(|exact_only| take_claimed(ledger, Kind::Payment, NONCE, exact_only, |_, _, _| true));
}

/// The free transfers that a refund's claim would take.
pub fn claimed_by_refunds(ledger: &mut Ledger<'_>) -> Vec<Position> {
    let mut claimed = Vec::new();
    visit_claims(ledger, Kind::Refund, TX_HASH, false, |_, _, _| true, |_, position, _| claimed.push(position));
    claimed
}

/// The transfers among which an order with no payer must choose: several to its payee, in the transaction that it claims.
fn in_bundles(ledger: &Ledger<'_>) -> HashSet<Position> {
    let orders = ledger.open_slots(Kind::Payment).map(|slot| ledger.obligations[slot].order);
    let claims = orders.filter(|order| order.payer.is_none()).filter_map(|order| Some((order.tx_hash?, order.payee)));
    let mut counts: HashMap<_, usize> = claims.map(|claim| (claim, 0)).collect();
    if counts.is_empty() {
        return HashSet::default();
    }
    let claim = |position: Position| (ledger.transfers[position].tx_hash, ledger.transfers[position].to);
    ledger.free_positions().for_each(|position| _ = counts.entry(claim(position)).and_modify(|count| *count += 1));
    counts.retain(|_, count| *count > 1);
    ledger.free_positions().filter(|&position| counts.contains_key(&claim(position))).collect()
}

fn take_claimed(
    ledger: &mut Ledger<'_>,
    kind: Kind,
    pointer: Pointer,
    exact_only: bool,
    fits: impl Fn(&Ledger<'_>, Slot, Position) -> bool,
) {
    visit_claims(ledger, kind, pointer, exact_only, fits, |ledger, position, claimants| {
        for slot in claimants {
            ledger.allocate(slot, position, ledger.owed(slot).min(ledger.left[position]), pointer.rule);
        }
    });
}

/// Visits each claimed transfer with as many of its claimants as it has money for.
fn visit_claims(
    ledger: &mut Ledger<'_>,
    kind: Kind,
    pointer: Pointer,
    exact_only: bool,
    fits: impl Fn(&Ledger<'_>, Slot, Position) -> bool,
    mut visit: impl FnMut(&mut Ledger<'_>, Position, Vec<Slot>),
) {
    let windows = (ledger.open_slots(kind).filter(|&slot| (pointer.of_record)(ledger, slot).is_some()))
        .map(|slot| (slot, ledger.claim_window(slot)))
        .collect();
    let keys = |ledger: &Ledger<'_>, slot: Slot| -> Keys<Claim> {
        let (order, owed) = (ledger.obligations[slot].order, ledger.owed(slot));
        let Some(hash) = (pointer.of_record)(ledger, slot).filter(|_| !owed.is_zero()) else { return Keys::new() };
        let claim = |to| (hash, to, order.asset, exact_only.then_some(owed));
        match kind {
            Kind::Payment => Keys::from_slice(&[claim(order.payee)]),
            Kind::Refund => ledger.accepted_destinations(slot).into_iter().map(claim).collect(),
        }
    };
    sweep(ledger, windows, keys, |ledger, queues: &mut Queues<Claim>, position| {
        let transfer = ledger.transfers[position];
        let Some(hash) = (pointer.of_transfer)(transfer) else { return };
        let mut left = ledger.left[position];
        let claimants: Vec<Slot> = (queues.waiting(&(hash, transfer.to, transfer.asset, exact_only.then_some(left))))
            .filter(|&slot| !ledger.is_foreign_to_authorization(slot, position, false) && fits(ledger, slot, position))
            .filter(|&slot| ledger.is_allowed(slot, position) && sender_fits(ledger, slot, transfer.from))
            .take_while(|&slot| {
                let has_money = !left.is_zero();
                left -= ledger.owed(slot);
                has_money
            })
            .collect();
        if !claimants.is_empty() {
            visit(ledger, position, claimants);
        }
    });
}

fn sender_fits(ledger: &Ledger<'_>, slot: Slot, sender: Address) -> bool {
    let obligation = &ledger.obligations[slot];
    match (obligation.refund, obligation.order.side) {
        (None, _) => obligation.order.payer.is_none_or(|payer| payer == sender),
        (Some(refund), _) if refund.sender.is_some() => ledger.accepts_sender(slot, sender),
        (Some(_), Side::Sale) => true,
        // Else a seller could pass off our own top-up, or another seller's refund, as its own.
        (Some(_), Side::Purchase) => {
            ledger.accepts_sender(slot, sender) || !(ledger.parties.is_ours(sender) || ledger.parties.is_seller(sender))
        }
    }
}
