//! Each shared matching case, through the daemon.

use std::cell::LazyCell;
use std::sync::Mutex;

use reqwest::Method;
use serde_json::{Value, json};
use settlewatch_devchain::{Chain, Tx, USDC};

use crate::support::case::{Case, report_of, shared_folder};
use crate::support::daemon::Daemon;
use crate::support::http;
use crate::support::install::Install;
use crate::support::node::Node;
use crate::support::records::{bytes, milliseconds, units};

/// A daemon mostly waits for its next poll, so several share a core well.
const CASES_AT_ONCE: usize = 6;

#[test]
fn records_posted_before_their_transfers() {
    for_each_case(|case, node, daemon| {
        case.post_records(daemon);
        for transaction in transactions(case) {
            mine(node, transaction);
            daemon.wait_for_scanned(node.head());
        }
        mine_to_as_of(node, case);
    });
}

#[test]
fn records_posted_after_their_transfers() {
    for_each_case(|case, node, daemon| {
        transactions(case).for_each(|transaction| mine(node, transaction));
        mine_to_as_of(node, case);
        daemon.wait_for_final(node.head());
        case.post_records(daemon);
    });
}

/// Plays every case on its own daemon and chain, and then names all that failed.
fn for_each_case(play: impl Fn(&Case, &Node, &Daemon) + Sync) {
    let Some(shared) = shared_folder() else { return };
    let folders = ["cases", "failing/cases"].map(|folder| std::fs::read_dir(shared.join(folder)).unwrap());
    let files = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let cases = files.filter(|path| path.extension().is_some_and(|end| end == "json")).map(|path| Case::read(&path));
    // A case whose transfers are a file of receipts has tests of its own.
    let cases: Vec<_> = cases.filter(|case| case.json["transfers"].is_array()).collect();
    assert!(!cases.is_empty());

    let (queue, failed) = (Mutex::new(cases.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..CASES_AT_ONCE {
            scope.spawn(|| {
                while let Some(case) = next() {
                    let thread = std::thread::Builder::new().name(case.name.clone());
                    if thread.spawn_scoped(scope, || check(case, &play)).unwrap().join().is_err() {
                        failed.lock().unwrap().push(&case.name);
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "{} of {} cases fail: {failed:?}", failed.len(), cases.len());
}

fn check(case: &Case, play: impl Fn(&Case, &Node, &Daemon)) {
    let (block, time_ms) = match transfers(case).first() {
        Some(first) => (first["block_number"].as_u64().unwrap(), milliseconds(&first["timestamp"])),
        None => (70_000_000, milliseconds(&case.json["as_of"])),
    };
    let node = Node::serving(Chain::new(block - 300, time_ms - 60_000));
    let install = Install::new(&node.url()).set("chain.start_block", node.head()).set("wallets.infer", false);
    let daemon = install.start();
    play(case, &node, &daemon);
    approve_addresses(case, &install, &daemon);
    daemon.wait_for_final(node.head());
    case.assert_books(&report_of(&daemon));
}

/// A case does not say when its addresses were named, and takes them for the payer's own.
fn approve_addresses(case: &Case, install: &Install, daemon: &Daemon) {
    let key = LazyCell::new(|| install.create_key("second", "operator"));
    for wallet in case.json["wallets"].as_array().unwrap().iter().filter(|wallet| wallet["successor"].is_string()) {
        daemon.approve(
            &key,
            &json!({"wallet": wallet["address"], "address": wallet["successor"], "why": "the case says so"}),
        );
    }
    for order in case.json["orders"].as_array().unwrap().iter().filter(|order| order["refund_to"].is_string()) {
        // One that came in time was never in doubt, and so cannot be approved.
        let approval = json!({"order_id": order["id"], "address": order["refund_to"], "why": "the case says so"});
        let reply = http::send(daemon.request(Method::POST, "/v1/approvals").bearer_auth(&*key).json(&approval));
        assert!(reply.is_success() || reply.text.contains("has not been named"), "{reply:?}");
    }
}

fn transactions(case: &Case) -> impl Iterator<Item = &[Value]> {
    transfers(case).chunk_by(|a, b| a["tx_hash"] == b["tx_hash"])
}

fn transfers(case: &Case) -> &[Value] {
    case.json["transfers"].as_array().unwrap()
}

fn mine(node: &Node, transfers: &[Value]) {
    let (mut tx, mut chain) = (Tx::new(bytes(&transfers[0]["tx_hash"])), node.chain());
    for (place, transfer) in transfers.iter().enumerate() {
        let token = match transfer["asset"].as_str() {
            None | Some("USDC") => USDC,
            Some("USDbC") => alloy_primitives::hex!("d9aAEc86B65D86f6A7B5B1b0c42FFA531710b6CA"),
            Some("EURC") => alloy_primitives::hex!("60a3E35Cc302bFA44Cb288Bc5a4F316Fdb1adb42"),
            Some(_) => bytes(&transfer["asset"]),
        };
        let (from, to) = (bytes(&transfer["from"]), bytes(&transfer["to"]));
        if transfer["nonce"].is_string() {
            tx = tx.authorization(token, from, bytes(&transfer["nonce"]));
        }
        if transfers[..place].iter().any(|earlier| earlier["to"] == transfer["from"]) {
            chain.contracts.insert(from);
        }
        tx = tx.transfer(token, from, to, units(&transfer["amount"]));
    }
    let block = transfers[0]["block_number"].as_u64().unwrap();
    assert!(block > chain.head(), "each transaction needs a later block than the last");
    chain.mine_to(block, milliseconds(&transfers[0]["timestamp"]));
    chain.place(block, tx);
}

fn mine_to_as_of(node: &Node, case: &Case) {
    node.pass(milliseconds(&case.json["as_of"]) / 1000 - node.now());
}
