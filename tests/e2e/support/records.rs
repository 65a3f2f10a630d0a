//! The people in the tests, and their records.

use alloy_primitives::hex;
use jiff::Timestamp;
use serde_json::{Value, json};

// anvil's development accounts, so that it can sign for them.
pub const SHOP: [u8; 20] = hex!("70997970C51812dc3A010C7d01b50e0d17dc79C8");
pub const ANN: [u8; 20] = hex!("3C44CdDdB6a900fa2b585dd299e03d12FA4293BC");
/// anvil's published key for that account.
pub const ANNS_KEY: [u8; 32] = hex!("5de4111afa1a4b94908f83103eb1f1706367c2e68ca870fc3fb9a804cdab365a");
pub const ANNS_NEW_WALLET: [u8; 20] = hex!("90F79bf6EB2c4f870365E785982E1f101E93b906");
pub const BOB: [u8; 20] = hex!("15d34AAf54267DB7D7c367839AAf71A00a2C6A65");

/// Atomic units in one USDC.
pub const DOLLAR: u128 = 1_000_000;
pub const HOUR: u64 = 3600;
pub const DAY: u64 = 24 * HOUR;

pub fn hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode_prefixed(bytes)
}

pub fn bytes<const N: usize>(text: &Value) -> [u8; N] {
    hex::decode_to_array(text.as_str().unwrap()).unwrap()
}

/// Pads a value on the left, as the ABI does.
pub fn word(bytes: &[u8]) -> [u8; 32] {
    alloy_primitives::B256::left_padding_from(bytes).0
}

/// Reads a JSON-RPC quantity.
pub fn quantity(text: &Value) -> u64 {
    u64::from_str_radix(text.as_str().unwrap().trim_start_matches("0x"), 16).unwrap()
}

/// Reads a decimal amount as atomic units.
pub fn units(amount: &Value) -> u128 {
    let text = amount.as_str().unwrap_or_else(|| panic!("{amount} is no amount"));
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    format!("{whole}{fraction:0<6}").parse().unwrap()
}

pub fn decimal(units: u128) -> String {
    format!("{}.{:06}", units / DOLLAR, units % DOLLAR)
}

pub fn rfc3339(seconds: u64) -> String {
    Timestamp::from_second(seconds as i64).unwrap().to_string()
}

pub fn milliseconds(time: &Value) -> u64 {
    time.as_str().unwrap().parse::<Timestamp>().unwrap().as_millisecond() as u64
}

/// Ann buys from the shop.
pub fn order(id: &str, units: u128, created_at: u64) -> Value {
    json!({"id": id, "payer": hex(ANN), "payee": hex(SHOP), "amount": decimal(units), "created_at": rfc3339(created_at)})
}

pub fn refund(id: &str, order_id: &str, units: u128, approved_at: u64) -> Value {
    json!({"id": id, "order_id": order_id, "amount": decimal(units), "approved_at": rfc3339(approved_at)})
}

/// Ann moves to her new wallet.
pub fn rotation(effective_at: u64) -> Value {
    json!({
        "address": hex(ANN),
        "status": "rotated",
        "effective_at": rfc3339(effective_at),
        "successor": hex(ANNS_NEW_WALLET),
    })
}

/// `record` with one field set.
pub fn with(mut record: Value, field: &str, value: impl Into<Value>) -> Value {
    record[field] = value.into();
    record
}

pub fn ids(records: &[Value]) -> Vec<&str> {
    records.iter().map(|record| record["id"].as_str().unwrap()).collect()
}
