//! Inputs in which money passes through contracts: forwarders, an escrow, a channel and Circle Gateway.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;
use settlewatch_core::domain::*;
use settlewatch_core::testing::*;

use super::inputs::{Input, block_at};

const ENDS: &[&str] = &["shop", "shop", "shop", "ann", "ann", "bob", "ann2"];

fn hops() -> impl Strategy<Value = Input> {
    let (end, amount) = (|| select(ENDS), || 1..4u64);
    let outs = prop::collection::vec((end(), amount()), 1..3);
    // Records often name "cat", and seldom "relay".
    let ways = (end(), select(&["relay", "relay", "cat"][..]), outs, 0..2u64, 0..400u64, prop::bool::weighted(0.1));
    ways.prop_map(|(from, through, mut outs, kept, second, is_gas)| {
        outs.dedup();
        let mut moves = vec![(from, through, kept + outs.iter().map(|(_, amount)| amount).sum::<u64>())];
        moves.extend(outs.into_iter().map(|(to, amount)| (through, to, amount)));
        let mut legs = transaction(&moves, second);
        legs.iter_mut().filter(|_| is_gas).for_each(|leg| leg.leg = Some(Leg::Gas));
        Input::Transaction(legs)
    })
}

fn escrow_nonce(payment: u64) -> Hash {
    hash(format!("escrow nonce {payment}"))
}

fn escrow_leg((payment, step, second): (u64, EscrowStep, u64)) -> Input {
    use EscrowStep::{Hold, Payout};
    let terms = EscrowTerms {
        contract: address("escrow"),
        payment: hash(format!("escrow payment {payment}")),
        nonce: escrow_nonce(payment),
        operator: address("shop"),
        payer: address("ann"),
        receiver: address("shop"),
        asset: Asset::Usdc,
        capture_deadline: at(300),
        refund_deadline: at(600),
    };
    let (from, to, second) = match step {
        Hold => ("collector", "store", 100 + payment),
        Payout => ("store", "shop", 110 + second),
        _ => ("store", "ann", 210 + second),
    };
    Input::Transaction(vec![Transfer {
        escrow: Some(Box::new(EscrowLeg { step, terms })),
        ..transfer(from, to, 2, second)
    }])
}

/// An escrow order whose payment is held and captured.
pub fn captured() -> Vec<Input> {
    let order = Order { scheme: Scheme::AuthCapture, nonce: Some(escrow_nonce(0)), ..order(0, "ann", "shop", 2, 90) };
    let legs = [(0, EscrowStep::Hold, 0), (0, EscrowStep::Payout, 0)].map(escrow_leg);
    [Input::Order(order), Input::Advance(120)]
        .into_iter()
        .chain(legs)
        .chain([Input::Advance(20), Input::Serve, Input::Serve])
        .collect()
}

/// One of two payments by Ann, each of two tokens, is held, captured, voided or refunded.
fn escrow_step() -> impl Strategy<Value = Input> {
    use EscrowStep::{Hold, Payout, Refund, Void};
    (0..2u64, select(&[Hold, Hold, Payout, Payout, Void, Refund][..]), 0..100u64).prop_map(escrow_leg)
}

fn orders() -> impl Strategy<Value = Input> {
    (0..6usize, select(Scheme::ALL), 0..110u64, 0..3u64).prop_map(|(id, scheme, second, place)| {
        let mut order = Order { scheme, ..order(id, "ann", "shop", 2, second) };
        match scheme {
            Scheme::AuthCapture => order.nonce = (place < 2).then(|| escrow_nonce(place)),
            Scheme::BatchSettlement => {
                let x402 = json!({"payment_id": order.id, "reported": "settled", "authorized": order.amount,
                    "channel_id": hash("channel"), "cumulative_amount": tokens(2 * place + 2)});
                order.x402 = serde_json::from_value(x402).unwrap();
            }
            Scheme::Gateway => {
                let reported = if place > 0 { "settled" } else { "failed" };
                let x402 = json!({"payment_id": order.id, "reported": reported, "authorized": order.amount});
                order.x402 = serde_json::from_value(x402).unwrap();
            }
            Scheme::Exact => order.payer = Some(address("relay")),
            Scheme::Upto => order.payer = order.payer.filter(|_| place > 0),
        }
        Input::Order(order)
    })
}

fn claim() -> impl Strategy<Value = Input> {
    (1..4u64).prop_map(|count| {
        let (block, step) = (block_at(70 * count), ChannelStep::Claim { total: tokens(2 * count) });
        let steps = vec![(hash(format!("claim {count}")), step)];
        Input::Channel(ChannelBlock { channel: hash("channel"), number: block.number, time: block.time, steps })
    })
}

pub fn input() -> impl Strategy<Value = Input> {
    prop_oneof![4 => hops(), 4 => escrow_step(), 3 => orders(), 1 => claim()]
}
