//! What nodes send.

use alloy_primitives::hex;
use serde_json::{Value, json};
use settlewatch_core::domain::{
    AUTHORIZATION_USED_TOPIC, Address, Asset, BASE, Hash, Log, TRANSFER_TOPIC, decode_transfers,
};
use settlewatch_core::escrow::{self, CONTRACTS, SIGNATURES};
use settlewatch_core::testing::{START_BLOCK, address, at, hash};
use settlewatch_testkit::fuzz::{assert_storable, run};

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
