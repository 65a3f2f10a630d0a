//! What nodes and Stripe send.

use alloy_primitives::hex;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use super::{assert_storable, run, run_on_text};
use crate::domain::{AUTHORIZATION_USED_TOPIC, Address, Asset, BASE, Hash, Log, TRANSFER_TOPIC, decode_transfers};
use crate::escrow::{self, CONTRACTS, SIGNATURES};
use crate::stripe::event::{self, News};
use crate::stripe::signature;
use crate::testing::{START_BLOCK, address, at, config, hash};

fn log(contract: Address, index: u64, topics: &[Hash], data: &[u8]) -> Value {
    json!({
        "address": contract, "topics": topics, "data": hex::encode_prefixed(data), "blockHash": hash("block"),
        "blockNumber": format!("{START_BLOCK:#x}"), "blockTimestamp": format!("{:#x}", at(0).seconds()),
        "transactionHash": hash("tx"), "logIndex": format!("{index:#x}"), "removed": false,
    })
}

fn word(number: u64) -> [u8; 32] {
    alloy_primitives::U256::from(number).to_be_bytes()
}

pub fn token_logs() -> Value {
    let [ann, shop] = ["ann", "shop"].map(|name| address(name).to_topic());
    json!([
        log(BASE.usdc(), 0, &[AUTHORIZATION_USED_TOPIC, ann, hash("nonce")], &[]),
        log(BASE.usdc(), 1, &[TRANSFER_TOPIC, ann, shop], &word(5_000_000)),
    ])
}

#[test]
fn transfer_logs() {
    run(&[token_logs().to_string()], |bytes| {
        let Ok(logs) = serde_json::from_slice(bytes) else { return false };
        let Ok(transfers) = decode_transfers(logs, &BASE, |_| true, |log| log.time().ok_or_else(String::new)) else {
            return false;
        };
        transfers.iter().for_each(assert_storable);
        transfers.iter().any(|transfer| transfer.asset == Asset::Usdc)
    });
}

#[test]
fn escrow_and_channel_logs() {
    // Small numbers fit every field of every event, but for a payment's token.
    let mut words = [word(7); 17];
    words[3] = BASE.usdc().to_topic().0;
    run(&[words.concat()], |data| {
        let is_read = |contract, signature| {
            let log: Log = serde_json::from_value(log(contract, 0, &[signature, hash("payment")], data)).unwrap();
            escrow::Event::read(&log, &BASE).is_some() || escrow::channels::read(&log, &BASE).is_some()
        };
        let read = SIGNATURES.iter().filter(|&&signature| CONTRACTS.iter().any(|&at| is_read(at, signature)));
        read.count() == SIGNATURES.len()
    });
}

#[test]
fn stripe_events() {
    let event =
        |kind, object| json!({"type": kind, "created": 1_797_000_000, "livemode": true, "data": {"object": object}});
    let paid = json!({"buyer_address": address("ann"), "network": "base", "transaction_hash": hash("tx")});
    let charge = json!({
        "id": "ch_1", "amount": 1999, "currency": "usd", "created": 1_797_000_000, "captured": true,
        "status": "succeeded", "payment_method_details": {"type": "crypto", "crypto": paid},
    });
    let refund = json!({
        "id": "re_1", "amount": 500, "created": 1_797_000_000, "charge": "ch_1", "status": "failed",
        "destination_details": {"type": "crypto", "crypto": {"reference": hash("tx")}},
    });
    run(&[event("charge.succeeded", charge).to_string(), event("refund.failed", refund).to_string()], |bytes| {
        let news = serde_json::from_slice(bytes).ok().and_then(|event| event::read(event, &BASE).ok());
        let Some(News::Of(object)) = news else { return false };
        assert_storable(&object);
        true
    });
}

#[test]
fn stripe_signatures() {
    const SECRET: &str = "whsec_onlyForTheseTests0123456789";
    let (stripe, time) = (config(&format!("stripe.secrets = ['{SECRET}']")).stripe, at(0).seconds());
    let mac = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap().chain_update(format!("{time}.body"));
    let digits = hex::encode(mac.finalize().into_bytes());
    run_on_text(&[format!("t={time},v1={digits},v0=abc")], |header| {
        assert!(signature::verify(&stripe, Some(header), b"other", at(0)).is_err());
        let is_accepted = signature::verify(&stripe, Some(header), b"body", at(0)).is_ok();
        assert!(!is_accepted || (header.to_lowercase().contains(&digits) && header.contains(&format!("t={time}"))));
        is_accepted
    });
}
