//! The built-in chain, for a shop with a long history.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};
use settlewatch_devchain::USDC;

use crate::support::daemon::Daemon;
use crate::support::node::Node;
use crate::support::records::*;

/// The built-in chain sums its whole history for a balance, so the shop's are kept here. Every payer holds a million.
pub fn answer(node: &Node, takings: &BTreeMap<u64, u128>, request: &Value) -> Value {
    if let Some(calls) = request.as_array() {
        return calls.iter().map(|call| answer(node, takings, call)).collect();
    }
    let (call, block) = (&request["params"][0], request["params"][1].as_str());
    let holder = call["data"].as_str().and_then(|data| data.strip_prefix("0x70a08231"));
    let Some((holder, block)) = holder.zip(block) else { return node.chain().answer(request) };
    let block = u64::from_str_radix(&block[2..], 16).unwrap_or(u64::MAX);
    let balance = match call["to"].as_str().is_some_and(|token| token.eq_ignore_ascii_case(&hex(USDC))) {
        true if holder.ends_with(&hex(SHOP)[2..]) => *takings.range(..=block).next_back().unwrap().1,
        true => 1_000_000 * DOLLAR,
        false => 0,
    };
    json!({"jsonrpc": "2.0", "id": request["id"], "result": format!("0x{balance:064x}")})
}

pub fn catch_up(daemon: &Daemon, node: &Node) {
    let head = node.head();
    node.pass(5);
    let is_done = |status: Value| status["caught_up"] == true && status["final_block"].as_u64() >= Some(head);
    while !is_done(daemon.get("/v1/status")) {
        sleep(Duration::from_millis(200));
    }
}
