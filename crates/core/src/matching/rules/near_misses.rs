//! Transfers that fill nothing, but come close enough to a record that a person should hear of it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::{open_windows, route_and_amount, with_amount};
use crate::domain::{Amount, Asset, Side, Transfer};
use crate::matching::reach::{Footprint, Span, Stage, Topic};
use crate::matching::sweep::{Keys, sweep};
use crate::matching::working_set::{Doubt, Kind, Route, Slot, WorkingSet};

/// How many prices on each side of a transfer's amount are tried.
const NEAREST_PRICES: usize = 20;

pub fn apply(work: &mut WorkingSet<'_>) {
    payments_in_wrong_asset(work);
    payments_of_near_amounts(work);
    refunds_from_strangers(work);
}

/// What may be paid for a price, when an exchange takes its fee or a person rounds: a tenth more or less.
pub fn near_amounts(price: Amount) -> RangeInclusive<Amount> {
    let tenth = Amount::from_units(price.units() / 10).unwrap_or_default();
    price - tenth..=price + tenth
}

/// Nearly the price of an unpaid order that `party` cannot give it to, since that names no payer or has expired.
fn payments_of_near_amounts(work: &mut WorkingSet<'_>) {
    let price = |work: &WorkingSet<'_>, slot: Slot| {
        let order = work.obligations[slot].order;
        ((order.payee, order.asset, order.payer), order.amount)
    };
    let is_unpaid = |&slot: &Slot| {
        let obligation = &work.obligations[slot];
        obligation.allocations.is_empty() && obligation.order.scheme.is_direct() && !obligation.order.is_ceiling()
    };
    let window = |slot| {
        let (in_time, late) = (work.window(slot), work.late_window(slot));
        (
            slot,
            if work.obligations[slot].order.payer.is_some() { late } else { in_time.start..in_time.end.max(late.end) },
        )
    };
    let windows = Vec::from_iter(work.open_slots(Kind::Payment).filter(is_unpaid).map(window));
    // The prices of the orders whose windows have opened. Those that have closed again are dropped when they are met.
    let prices = RefCell::new(BTreeSet::new());
    sweep(
        work,
        windows,
        |work, slot| {
            prices.borrow_mut().insert(price(work, slot));
            Keys::from_slice(&[price(work, slot)])
        },
        |work, queues, position| {
            let transfer = work.transfers[position];
            if work.left[position] != transfer.amount
                || work.parties.needs_no_order(transfer.from) && work.parties.is_ours(transfer.to)
                || work.facts.classes.of(transfer).is_some()
            {
                return;
            }
            let fits = |work: &WorkingSet<'_>, slot: Slot| {
                let has_other_nonce = work.obligations[slot].order.nonce.is_some() && transfer.nonce.is_some();
                work.may_take(slot, position) && !has_other_nonce
            };
            let (mut prices, mut near, mut closed) = (prices.borrow_mut(), Vec::new(), Vec::new());
            for parties in [Some(transfer.from), None].map(|payer| (transfer.to, transfer.asset, payer)) {
                let is_near = |&&(of, price): &&_| of == parties && near_amounts(price).contains(&transfer.amount);
                let mut is_open = |price: &&_| {
                    let is_open = queues.waiting(price).next().is_some();
                    closed.extend((!is_open).then_some(**price));
                    is_open
                };
                let paid = (parties, transfer.amount);
                near.extend(prices.range(..paid).rev().take_while(is_near).filter(&mut is_open).take(NEAREST_PRICES));
                let higher = prices.range(paid..).skip_while(|&&price| price == paid);
                near.extend(higher.take_while(is_near).filter(&mut is_open).take(NEAREST_PRICES));
            }
            closed.iter().for_each(|price| _ = prices.remove(price));
            near.sort_by_key(|&((.., payer), price): &((_, _, Option<_>), Amount)| {
                (payer.is_none(), price.units().abs_diff(transfer.amount.units()))
            });
            if let Some(price) = near.into_iter().find(|price| queues.waiting(price).any(|slot| fits(work, slot))) {
                queues.hold_for_decision(work, &price, position, Doubt::NearAmount, fits);
            }
        },
    );
}

/// An open refund's amount between its parties, from so long before its approval that it may have been for something else.
pub fn refunds_long_before_approval(work: &mut WorkingSet<'_>) {
    let window = |slot: Slot| {
        let earliest = work.first_at(work.obligations[slot].dated_at() - work.policy.refund_lookback);
        (slot, work.claim_window(slot).start.max(earliest)..work.window(slot).start)
    };
    let windows = work.open_slots(Kind::Refund).map(window).collect();
    sweep(
        work,
        windows,
        |work, slot| with_amount(work, slot, work.owed(slot)),
        |work, queues, position| {
            let key = route_and_amount(work, Kind::Refund, position);
            if work.facts.classes.of(work.transfers[position]).is_none() {
                queues.hold_for_decision(work, &key, position, Doubt::LongBeforeApproval, |work, slot| {
                    work.may_take(slot, position)
                });
            }
        },
    );
}

/// An open order's amount, between its parties, in another followed token.
fn payments_in_wrong_asset(work: &mut WorkingSet<'_>) {
    let windows = open_windows(work, Kind::Payment);
    let keys = |work: &WorkingSet<'_>, slot: Slot| {
        if work.wrong_asset.contains_key(&slot) {
            return Keys::new();
        }
        let obligation = &work.obligations[slot];
        let others = Asset::ALL.iter().filter(|&&asset| asset != obligation.order.asset);
        (with_amount(work, slot, obligation.amount).into_iter().filter(|(route, _)| !route.carries_nonce))
            .flat_map(|(route, amount)| others.clone().map(move |&asset| (Route { asset, ..route }, amount)))
            .collect()
    };
    sweep(work, windows, keys, |work, queues, position| {
        let route = Route { carries_nonce: false, ..work.route_of(Kind::Payment, position) };
        let oldest = queues.takers(work, &(route, work.left[position]), position).next();
        if let Some(slot) = oldest {
            work.wrong_asset.insert(slot, position);
            work.left[position] = Amount::ZERO;
            work.touched.push(slot);
        }
    });
}

/// A purchase's open refund, in the exact amount, from someone we do not know.
fn refunds_from_strangers(work: &mut WorkingSet<'_>) {
    let mut windows = open_windows(work, Kind::Refund);
    windows.retain(|(slot, _)| work.obligations[*slot].order.side == Side::Purchase);
    let keys = |work: &WorkingSet<'_>, slot: Slot| {
        let asset = work.obligations[slot].order.asset;
        work.accepted_destinations(slot).into_iter().map(|to| (to, asset, work.owed(slot))).collect()
    };
    sweep(work, windows, keys, |work, queues, position| {
        let transfer = work.transfers[position];
        if work.parties.needs_no_order(transfer.from) || work.parties.is_seller(transfer.from) {
            return;
        }
        let key = (transfer.to, transfer.asset, work.left[position]);
        queues.hold_for_decision(work, &key, position, Doubt::FromStranger, |work, slot| {
            // A sweep from the old wallet to its successor is nobody's refund.
            work.is_allowed(slot, position) && !work.accepted_destinations(slot).contains(&transfer.from)
        });
    });
}

pub fn reach_of_order(work: &WorkingSet<'_>, slot: Slot, footprint: &mut Footprint) {
    let obligation = &work.obligations[slot];
    let order = obligation.order;
    // Its book does not show this, so a link must.
    if let Some(&position) = work.wrong_asset.get(&slot) {
        let paid_at = Span::at(work.transfers[position].timestamp);
        footprint.join(Topic::WrongAsset(order.payee), paid_at);
        footprint.watch(Stage::Verdict, Topic::Arrivals(order.payee), paid_at);
    }
    if order.payer.is_none() && obligation.takes_part && obligation.allocations.is_empty() {
        let (least, most) = near_amounts(order.amount).into_inner();
        let span = Span::of(work.policy.opens_at(order), work.policy.closes_at(order));
        for topic in [least, most].map(|amount| Topic::NearPrice(order.payee, amount)) {
            footprint.join(topic, span);
            if obligation.awaits_decision {
                footprint.read_watchers(Stage::WeakRules, topic, span);
            }
        }
    }
}

pub fn reach_of_transfer(work: &WorkingSet<'_>, transfer: &Transfer, footprint: &mut Footprint) {
    if work.parties.takes_any_payer(transfer.to) {
        footprint.watch(Stage::WeakRules, Topic::NearPrice(transfer.to, transfer.amount), Span::at(transfer.timestamp));
    }
}
