//! Transfers that fill nothing, but come close enough to a record that a person should hear of it.

use super::{open_windows, with_amount};
use crate::domain::{Amount, Asset, Side};
use crate::matching::ledger::{Doubt, Kind, Ledger, Route, Slot};
use crate::matching::sweep::{Keys, sweep};

/// An open order's amount, between its parties, in another followed token.
pub fn payments_in_wrong_asset(ledger: &mut Ledger<'_>) {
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
pub fn refunds_from_strangers(ledger: &mut Ledger<'_>) {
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
