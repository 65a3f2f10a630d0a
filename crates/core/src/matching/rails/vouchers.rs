//! A `batch-settlement` order is paid by a claim on its channel. The channel's transfers pay and refund nothing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::domain::{Address, Amount, Asset, ChannelStep, Hash, History, Order, Voucher, VoucherClaim};
use crate::escrow::channels::{CONTRACT, DEPOSIT_ADDRESSES};
use crate::matching::reach::{Footprint, Span, Stage, Topic};
use crate::matching::working_set::{Position, Slot, WorkingSet};

/// The deposits that each transaction holds, by payer, asset and amount. Each is given as a voucher of its channel.
type Deposits = HashMap<(Hash, Address, Asset, Amount), Vec<Slot>>;

pub fn apply(work: &mut WorkingSet<'_>) {
    let mut channels: BTreeMap<Hash, Vec<(Slot, Voucher)>> = BTreeMap::new();
    let mut unread_payers = HashMap::default();
    for slot in 0..work.order_count {
        let Some(voucher) = work.obligations[slot].order.voucher() else { continue };
        channels.entry(voucher.channel).or_default().push((slot, voucher));
        unread_payers.extend((work.escrow_history(slot) == History::Scanning).then_some((voucher.payer, slot)));
    }
    let mut deposits = Deposits::default();
    for (channel, mut vouchers) in channels {
        keep_its_own(work, channel, &mut vouchers);
        let payers =
            vouchers.iter().map(|&(slot, voucher)| ((voucher.payer, work.obligations[slot].order.asset), slot));
        for ((payer, asset), slot) in HashMap::from_iter(payers.rev()) {
            for (_, tx_hash, step) in work.facts.evidence.channel_steps(channel) {
                if let ChannelStep::Deposit { amount, .. } = step {
                    deposits.entry((tx_hash, payer, asset, amount)).or_default().push(slot);
                }
            }
        }
        pay(work, channel, vouchers);
    }
    for (position, transfer) in work.transfers.iter().enumerate() {
        // The contract pays nothing but a receiver's claims and a payer's unclaimed deposit.
        let is_explained = if transfer.from == CONTRACT {
            work.parties.has_channel(transfer.to)
        } else if DEPOSIT_ADDRESSES.contains(&transfer.to) {
            let logged = deposits.get_mut(&(transfer.tx_hash, transfer.from, transfer.asset, transfer.amount));
            let voucher = logged.and_then(Vec::pop).or(unread_payers.get(&transfer.from).copied());
            work.trail.deposits.extend(voucher.map(|slot| (position, slot)));
            voucher.is_some()
        } else {
            false
        };
        if is_explained {
            work.left[position] = Amount::ZERO;
        }
    }
}

/// Drops the vouchers whose parties or asset are not those that the channel was opened with.
fn keep_its_own(work: &WorkingSet<'_>, channel: Hash, vouchers: &mut Vec<(Slot, Voucher)>) {
    for (.., step) in work.facts.evidence.channel_steps(channel) {
        if let ChannelStep::Open { payer, receiver, asset } = step {
            return vouchers.retain(|&(slot, voucher)| {
                let order = work.obligations[slot].order;
                (voucher.payer, order.payee, Some(order.asset)) == (payer, receiver, asset)
            });
        }
    }
}

fn pay(work: &mut WorkingSet<'_>, channel: Hash, mut vouchers: Vec<(Slot, Voucher)>) {
    let evidence = work.facts.evidence;
    let claims: Vec<_> = (evidence.channel_steps(channel))
        .filter_map(|(block, tx_hash, step)| match step {
            ChannelStep::Claim { total } => Some((total, block, tx_hash)),
            _ => None,
        })
        .collect();
    // Each voucher stands for a range of the channel's total, and no unit pays two orders. Ranges overlap where a
    // voucher was never charged, or the seller lost count and began again, so the settled and the newer go first.
    vouchers.sort_by_key(|&(slot, _)| Reverse((work.obligations[slot].order.is_reported_settled(), slot)));
    let mut taken: BTreeMap<Amount, Amount> = BTreeMap::new();
    for (slot, Voucher { charge, cumulative, .. }) in vouchers {
        let start = cumulative - charge;
        let overlaps = taken.range(..cumulative).next_back().is_some_and(|(_, &end)| end > start);
        if charge.is_zero() || charge > cumulative || overlaps {
            continue;
        }
        taken.insert(start, cumulative);
        let first = claims.get(claims.partition_point(|&(total, ..)| total < cumulative));
        let amount = charge.min(work.owed(slot));
        if let Some(&(_, block, tx_hash)) = first.filter(|_| work.obligations[slot].takes_part && !amount.is_zero()) {
            let is_final = evidence.is_final(Some(block.number));
            work.obligations[slot].filled += amount;
            work.claims.insert(slot, VoucherClaim { tx_hash, timestamp: block.time, amount, is_final });
        }
    }
}

/// A voucher competes only with those that stand for some of the same units of its channel's total.
pub fn reach_of_order(order: &Order, footprint: &mut Footprint) {
    let Some(Voucher { channel, charge, cumulative, .. }) = order.voucher() else { return };
    let [start, until] = [cumulative - charge, cumulative].map(|sum| i64::try_from(sum.units()).unwrap_or(i64::MAX));
    let span = Span { since: start.saturating_add(1).min(until), until };
    footprint.join(Topic::Vouchers(channel), span);
    footprint.read(Stage::Claims, Topic::Vouchers(channel), span);
}

/// One voucher is enough to explain a deposit.
pub fn reach_of_deposit(work: &WorkingSet<'_>, position: Position, footprint: &mut Footprint) {
    let transfer = work.transfers[position];
    if DEPOSIT_ADDRESSES.contains(&transfer.to) && work.parties.has_channel(transfer.from) {
        let voucher = work.trail.deposits.get(&position).map(|&slot| work.obligations[slot].order);
        let span = voucher.map_or(Span::ALWAYS, |order| Span::at(order.created_at));
        footprint.watch(Stage::WeakRules, Topic::Orders(transfer.from, None), span);
    }
}
