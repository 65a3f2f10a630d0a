//! Transfers that fill nothing, but come close enough to a record that a person should hear of it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::{open_windows, route_and_amount, with_amount};
use crate::domain::{Amount, Asset, Side};
use crate::matching::ledger::{Doubt, Kind, Ledger, Route, Slot};
use crate::matching::sweep::{Keys, sweep};

/// How many prices on each side of a transfer's amount are tried.
const NEAREST_PRICES: usize = 20;

pub fn apply(ledger: &mut Ledger<'_>) {
    payments_in_wrong_asset(ledger);
    payments_of_near_amounts(ledger);
    refunds_from_strangers(ledger);
}

/// What may be paid for a price, when an exchange takes its fee or a person rounds: a tenth more or less.
pub fn near_amounts(price: Amount) -> RangeInclusive<Amount> {
    let tenth = Amount::from_units(price.units() / 10).unwrap_or_default();
    price - tenth..=price + tenth
}

/// Nearly the price of an unpaid order that `party` cannot give it to, since that names no payer or has expired.
fn payments_of_near_amounts(ledger: &mut Ledger<'_>) {
    let price = |ledger: &Ledger<'_>, slot: Slot| {
        let order = ledger.obligations[slot].order;
        ((order.payee, order.asset, order.payer), order.amount)
    };
    let is_unpaid = |&slot: &Slot| {
        let obligation = &ledger.obligations[slot];
        obligation.allocations.is_empty() && obligation.order.scheme.is_direct() && !obligation.order.is_ceiling()
    };
    let window = |slot| {
        let (in_time, late) = (ledger.window(slot), ledger.late_window(slot));
        (
            slot,
            if ledger.obligations[slot].order.payer.is_some() {
                late
            } else {
                in_time.start..in_time.end.max(late.end)
            },
        )
    };
    let windows = Vec::from_iter(ledger.open_slots(Kind::Payment).filter(is_unpaid).map(window));
    let prices = BTreeSet::from_iter(windows.iter().map(|&(slot, _)| price(ledger, slot)));
    sweep(
        ledger,
        windows,
        |ledger, slot| Keys::from_slice(&[price(ledger, slot)]),
        |ledger, queues, position| {
            let transfer = ledger.transfers[position];
            if ledger.left[position] != transfer.amount
                || ledger.parties.needs_no_order(transfer.from) && ledger.parties.is_ours(transfer.to)
                || ledger.facts.classes.of(transfer).is_some()
            {
                return;
            }
            let fits = |ledger: &Ledger<'_>, slot: Slot| {
                let has_other_nonce = ledger.obligations[slot].order.nonce.is_some() && transfer.nonce.is_some();
                ledger.may_take(slot, position) && !has_other_nonce
            };
            let mut near = Vec::new();
            for parties in [Some(transfer.from), None].map(|payer| (transfer.to, transfer.asset, payer)) {
                let is_near = |&&(of, price): &&_| of == parties && near_amounts(price).contains(&transfer.amount);
                let paid = (parties, transfer.amount);
                near.extend(prices.range(..paid).rev().take_while(is_near).take(NEAREST_PRICES));
                near.extend(
                    prices.range(paid..).skip_while(|&&price| price == paid).take_while(is_near).take(NEAREST_PRICES),
                );
            }
            near.sort_by_key(|&((.., payer), price): &((_, _, Option<_>), Amount)| {
                (payer.is_none(), price.units().abs_diff(transfer.amount.units()))
            });
            if let Some(price) = near.into_iter().find(|price| queues.waiting(price).any(|slot| fits(ledger, slot))) {
                queues.hold_for_decision(ledger, &price, position, Doubt::NearAmount, fits);
            }
        },
    );
}

/// An open refund's amount between its parties, from so long before its approval that it may have been for something else.
pub fn refunds_long_before_approval(ledger: &mut Ledger<'_>) {
    let window = |slot: Slot| {
        let earliest = ledger.first_at(ledger.obligations[slot].dated_at() - ledger.policy.refund_lookback);
        (slot, ledger.claim_window(slot).start.max(earliest)..ledger.window(slot).start)
    };
    let windows = ledger.open_slots(Kind::Refund).map(window).collect();
    sweep(
        ledger,
        windows,
        |ledger, slot| with_amount(ledger, slot, ledger.owed(slot)),
        |ledger, queues, position| {
            let key = route_and_amount(ledger, Kind::Refund, position);
            if ledger.facts.classes.of(ledger.transfers[position]).is_none() {
                queues.hold_for_decision(ledger, &key, position, Doubt::LongBeforeApproval, |ledger, slot| {
                    ledger.may_take(slot, position)
                });
            }
        },
    );
}

/// An open order's amount, between its parties, in another followed token.
fn payments_in_wrong_asset(ledger: &mut Ledger<'_>) {
    let windows = open_windows(ledger, Kind::Payment);
    let keys = |ledger: &Ledger<'_>, slot: Slot| {
        if ledger.wrong_asset.contains_key(&slot) {
            return Keys::new();
        }
        let obligation = &ledger.obligations[slot];
        let others = Asset::ALL.iter().filter(|&&asset| asset != obligation.order.asset);
        (with_amount(ledger, slot, obligation.amount).into_iter().filter(|(route, _)| !route.carries_nonce))
            .flat_map(|(route, amount)| others.clone().map(move |&asset| (Route { asset, ..route }, amount)))
            .collect()
    };
    sweep(ledger, windows, keys, |ledger, queues, position| {
        let route = Route { carries_nonce: false, ..ledger.route_of(Kind::Payment, position) };
        let oldest = queues.takers(ledger, &(route, ledger.left[position]), position).next();
        if let Some(slot) = oldest {
            ledger.wrong_asset.insert(slot, position);
            ledger.left[position] = Amount::ZERO;
            ledger.touched.push(slot);
        }
    });
}

/// A purchase's open refund, in the exact amount, from someone we do not know.
fn refunds_from_strangers(ledger: &mut Ledger<'_>) {
    let mut windows = open_windows(ledger, Kind::Refund);
    windows.retain(|(slot, _)| ledger.obligations[*slot].order.side == Side::Purchase);
    let keys = |ledger: &Ledger<'_>, slot: Slot| {
        let asset = ledger.obligations[slot].order.asset;
        ledger.accepted_destinations(slot).into_iter().map(|to| (to, asset, ledger.owed(slot))).collect()
    };
    sweep(ledger, windows, keys, |ledger, queues, position| {
        let transfer = ledger.transfers[position];
        if ledger.parties.needs_no_order(transfer.from) || ledger.parties.is_seller(transfer.from) {
            return;
        }
        let key = (transfer.to, transfer.asset, ledger.left[position]);
        queues.hold_for_decision(ledger, &key, position, Doubt::FromStranger, |ledger, slot| {
            // A sweep from the old wallet to its successor is nobody's refund.
            ledger.is_allowed(slot, position) && !ledger.accepted_destinations(slot).contains(&transfer.from)
        });
    });
}
