//! A week of real payments to an x402 seller, read from `../shared` and replayed on the built-in chain.

use std::io::Write;
use std::path::Path;

use alloy_primitives::{hex, keccak256};
use settlewatch_devchain::{Chain, Tx, USDC};

/// Its week has 250 payments from 26 wallets, half of them under a cent.
pub const SELLER: [u8; 20] = hex!("abf4fabd7c416fb67202e5f9002389fc75e2a9d0");
/// Its last payment, in seconds.
const WEEK_ENDS: u64 = 1_785_791_735;
const WEEK: u64 = 7 * 86_400;
/// The newest payment is replayed this long before the head, so that it is final.
const MARGIN: u64 = 600;

pub struct Payment {
    pub tx_hash: [u8; 32],
    payer: [u8; 20],
    units: u128,
    /// Before the end of the week, in seconds.
    age: u64,
}

/// The seller's own payments, and as many of other sellers' from the same week as make up `count`.
/// `None`, after saying so, where there is no `../shared`.
pub fn payments(count: usize) -> Option<Vec<Payment>> {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    if !shared.exists() {
        // Past the harness, which hides what passing tests print.
        writeln!(std::io::stderr().lock(), "SKIPPED: there is no ../shared folder with real payments").unwrap();
        return None;
    }
    let (mut own, mut others) = (Vec::new(), Vec::new());
    for row in csv::Reader::from_path(shared.join("data/x402/transfers.csv")).unwrap().deserialize() {
        let (time, tx_hash, from, to, amount): (String, String, String, String, String) = row.unwrap();
        let second = time.parse::<jiff::Timestamp>().unwrap().as_second().unsigned_abs();
        let Some(age) = WEEK_ENDS.checked_sub(second).filter(|&age| age < WEEK - 2 * MARGIN) else { continue };
        let (whole, fraction) = amount.split_once('.').unwrap_or((&amount, ""));
        let units = format!("{whole}{fraction:0<6}").parse().unwrap();
        let payment = Payment {
            tx_hash: hex::decode_to_array(tx_hash).unwrap(),
            payer: hex::decode_to_array(from).unwrap(),
            units,
            age,
        };
        if hex::decode_to_array(to) == Ok(SELLER) { own.push(payment) } else { others.push(payment) }
    }
    // By hash, which spreads them over the week and its sellers.
    others.sort_by_key(|payment| payment.tx_hash);
    others.dedup_by_key(|payment| payment.tx_hash);
    let missing = count.saturating_sub(own.len());
    own.extend(others.into_iter().filter(|payment| payment.payer != SELLER).take(missing));
    Some(own)
}

/// Puts the payments into the last week of the chain, each with the authorization that x402 pays by.
pub fn replay(chain: &mut Chain, payments: &[Payment]) {
    for &Payment { tx_hash, payer, units, age } in payments {
        let signed = Tx::new(tx_hash).authorization(USDC, payer, keccak256(tx_hash).0);
        chain.place(chain.head() - 5 * (MARGIN + age), signed.transfer(USDC, payer, SELLER, units));
    }
}
