//! Short ways to make facts in tests. Other crates get them with the `testing` feature.

use std::time::Duration;

use alloy_primitives::keccak256;

use crate::domain::{
    Address, Amount, Asset, Hash, Movement, Order, Refund, Timestamp, Transfer, Wallet, WalletStatus, forwarders,
};

pub const START_BLOCK: u64 = 70_000_000;

/// A name that starts with `~` is a lookalike of the rest of it.
pub fn address(name: &str) -> Address {
    let mut bytes = alloy_primitives::Address::from_word(keccak256(name.trim_start_matches('~'))).into_array();
    bytes[10] ^= u8::from(name.starts_with('~'));
    Address(bytes)
}

pub fn hash(name: impl ToString) -> Hash {
    Hash(keccak256(name.to_string()).0)
}

pub fn tokens(whole: u64) -> Amount {
    Amount::from_units(u128::from(whole) * 1_000_000).unwrap()
}

/// The time this many seconds after `START_BLOCK`.
pub fn at(seconds: u64) -> Timestamp {
    Timestamp::MIN + Duration::from_secs(1_797_000_000 + seconds)
}

pub fn order(id: impl ToString, payer: &str, payee: &str, amount: u64, seconds: u64) -> Order {
    let json = serde_json::json!({
        "id": id.to_string(), "payer": (!payer.is_empty()).then(|| address(payer)), "payee": address(payee),
        "amount": tokens(amount), "created_at": at(seconds),
    });
    serde_json::from_str(&json.to_string()).unwrap()
}

pub fn refund(id: impl ToString, order_id: impl ToString, amount: u64, seconds: u64) -> Refund {
    let json = serde_json::json!({
        "id": id.to_string(), "order_id": order_id.to_string(), "amount": tokens(amount), "approved_at": at(seconds),
    });
    serde_json::from_str(&json.to_string()).unwrap()
}

pub fn wallet(name: &str) -> Wallet {
    serde_json::from_value(serde_json::json!({"address": address(name)})).unwrap()
}

pub fn rotation(name: &str, successor: &str, seconds: u64) -> Wallet {
    Wallet {
        status: WalletStatus::Rotated,
        effective_at: Some(at(seconds)),
        successor: Some(address(successor)),
        ..wallet(name)
    }
}

/// A transfer of USDC in a transaction and a block of its own, both named by its time.
pub fn transfer(from: &str, to: &str, amount: u64, seconds: u64) -> Transfer {
    let movement = Movement {
        tx_hash: hash(seconds),
        asset: Asset::Usdc,
        from: address(from),
        to: address(to),
        amount: tokens(amount),
    };
    let block = START_BLOCK + 5 * seconds;
    Transfer {
        block_number: Some(block),
        block_hash: Some(hash(block)),
        log_index: Some(0),
        ..movement.at(0, at(seconds))
    }
}

/// These transfers in one transaction, each marked as a file's would be.
pub fn transaction(moves: &[(&str, &str, u64)], seconds: u64) -> Vec<Transfer> {
    let at_index =
        |(&(from, to, amount), index)| Transfer { log_index: Some(index), ..transfer(from, to, amount, seconds) };
    let mut transfers = Vec::from_iter(moves.iter().zip(0..).map(at_index));
    let forwarders = forwarders(transfers.iter(), &[]);
    transfers.iter_mut().for_each(|transfer| transfer.leg = Some(transfer.leg_among(&forwarders, &[])));
    transfers
}
