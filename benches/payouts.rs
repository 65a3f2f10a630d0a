//! How long a payout of 10,000 refunds takes: `cargo bench --bench payouts -- PAYERS`.

#[path = "nodes/large_shop.rs"]
mod large_shop;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::time::Instant;

use alloy_primitives::keccak256;
use axum::Json;
use axum::response::IntoResponse;
use serde_json::json;
use settlewatch_devchain::{Tx, USDC};

use large_shop::{answer, catch_up};
use support::install::Install;
use support::node::Node;
use support::records::*;

const REFUNDS: u64 = 10_000;
const ROUNDS: usize = 3;

fn main() {
    let payers = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(REFUNDS);
    let payer = |n: u64| -> [u8; 20] { keccak256((n % payers).to_be_bytes())[..20].try_into().unwrap() };
    let price = |n: u64| DOLLAR + u128::from(n);
    let node: &Node = Box::leak(Box::new(Node::start()));
    let (first_block, start) = (node.head(), node.now());
    node.pass(REFUNDS + 60);
    let (mut held, mut takings) = (0, BTreeMap::from([(0, 0)]));
    for n in 0..REFUNDS {
        let block = first_block + 5 * n + 1;
        node.chain().place(block, Tx::new(keccak256(n.to_le_bytes()).0).transfer(USDC, payer(n), SHOP, price(n)));
        held += price(n);
        takings.insert(block, held);
    }
    let door = node.behind(move |request| Some(Json(answer(node, &takings, request)).into_response()));
    let install = Install::new(&door.url()).set("chain.start_block", first_block).set("chain.poll_interval", "1s");
    let daemon = install.start();
    let sale = |n| with(order(&format!("o{n}"), price(n), start + n), "payer", hex(payer(n)));
    daemon.post("/v1/orders", &(0..REFUNDS).map(sale).collect());
    catch_up(&daemon, node);
    let now = node.now();
    daemon.post(
        "/v1/refunds",
        &(0..REFUNDS).map(|n| refund(&format!("r{n}"), &format!("o{n}"), price(n), now)).collect(),
    );

    println!("{REFUNDS} refunds to {payers} payers\n\n| Making it | Its first file | Cancelling it |\n|--:|--:|--:|");
    for _ in 0..ROUNDS {
        catch_up(&daemon, node);
        let began = Instant::now();
        let payout = daemon.post("/v1/payouts", &json!({"from": hex(SHOP)}));
        let (made, path) = (began.elapsed(), format!("/v1/payouts/{}", payout["id"].as_str().unwrap()));
        assert_eq!(payout["refund_count"], REFUNDS, "{}", payout["held"][0]);
        daemon.get(&format!("{path}/file?part=1"));
        let fetched = began.elapsed();
        daemon.post(&format!("{path}/cancel"), &json!({}));
        println!("| {made:.2?} | {:.2?} | {:.2?} |", fetched - made, began.elapsed() - fetched);
    }
}
