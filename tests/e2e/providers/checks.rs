//! What `check` and `/v1/nodes` say of each node, and what `watcher_stalled` says of the database.

use axum::Json;
use axum::response::IntoResponse;
use serde_json::json;

use super::*;
use crate::support::install::Install;
use crate::support::node::{Node, calls};
use crate::support::shop::Shop;

#[track_caller]
fn assert_says(output: &str, lines: &[&str]) {
    assert!(lines.iter().all(|line| output.contains(line)) && !output.contains(KEY), "{output}");
}

#[test]
fn check_gives_each_nodes_abilities_the_calls_a_month_and_a_backfills_time() {
    let providers = Providers::start(&[BASE_PUBLIC, ALCHEMY_FREE, DRPC, BLOCKSCOUT_FREE], None, 0);
    let output = providers.install().run(&["check"]).expect_code(0).output();
    assert_says(
        &output,
        &[
            "note  node 1: does not serve eth_getLogs",
            "ok    node 2: serves eth_getLogs in ranges of 10 blocks",
            "ok    node 2: lists an address's transfers with alchemy_getAssetTransfers",
            "note  node 3: refuses a batch of ten calls",
            "ok    index 1: lists an address's transfers with tokentx",
            "calls a month",
            "by an index",
        ],
    );
}

#[test]
fn check_fails_where_nothing_serves_logs_or_an_index() {
    let providers = Providers::start(&[BASE_PUBLIC, BLOCKSCOUT_FREE], None, 0);
    let wrong_key = providers.urls(true)[0].replace(KEY, "wrong");
    let output = providers.install().set("chain.index_urls", [wrong_key]).run(&["check"]).expect_code(1).output();
    assert_says(
        &output,
        &["FIX   index 1: refused: Invalid API Key", "FIX   nodes: No node serves eth_getLogs", "--rpc-url"],
    );
}

#[test]
fn check_calls_a_spent_allowance_by_its_name() {
    let providers = Providers::start(&[INFURA_FREE], None, 0);
    providers.world().providers[0].units = 3_000_000;
    assert_says(
        &providers.install().run(&["check"]).expect_code(1).output(),
        &["FIX   node 1: has spent its plan's allowance", "use a larger plan"],
    );
}

#[test]
fn check_blames_a_wrong_clock_and_not_the_node() {
    for (days, side) in [(-3, "ahead of"), (3, "behind")] {
        let providers = Providers::start(&[ALCHEMY_PAID], None, days * DAY as i64);
        let output = providers.install().run(&["check"]).expect_code(1).output();
        assert_says(&output, &[&format!("FIX   clock: This host's clock is about 3 days {side} the chain's")]);
        assert!(!output.contains("FIX   node") && !output.contains("note  node"), "{output}");
    }
}

#[test]
fn a_database_that_hangs_is_named_as_the_cause_of_the_stall() {
    let providers = Providers::start(&[ALCHEMY_PAID], None, 0);
    let install = providers.install().set("chain.poll_interval", "200ms").set("chain.stall_after", "1s");
    let daemon = install.start();
    daemon.wait_until("/v1/status", "the head", |status| status["caught_up"] == true);
    let mut other_program = install.connect();
    other_program.block_all_writes();
    let blames_the_database = |text: &str| text.contains("because the database") && !text.contains("node");
    daemon.wait_until("/v1/status", "the cause", |status| status["trouble"].as_str().is_some_and(blames_the_database));
    assert!(daemon.process.output().contains("because the database"));

    other_program.execute("ROLLBACK");
    daemon
        .wait_until("/v1/status", "the end of it", |status| status["trouble"].is_null() && status["caught_up"] == true);
    eventually("no open alert", || {
        Some(daemon.open_alert_kinds()).filter(Vec::is_empty).ok_or("one is open".to_owned())
    });
}

#[test]
fn the_nodes_route_shows_what_was_learnt() {
    let shop = Shop::open();
    shop.sell("o1");
    shop.settle();
    let nodes = shop.daemon.get("/v1/nodes");
    let method =
        |name: &str| nodes["nodes"][0]["methods"].as_array().unwrap().iter().find(|one| one["method"] == name).unwrap();
    assert_eq!([&method("eth_getLogs")["served"], &method("alchemy_getAssetTransfers")["served"]], [true, false]);
    assert!(
        method("eth_getLogs")["max_blocks"].as_u64() >= Some(50_000) && nodes["calls_per_month"].is_u64(),
        "{nodes}"
    );
}

#[test]
fn check_fails_where_no_balance_is_served_and_hides_a_key_that_comes_back_decoded() {
    let node = Node::start();
    let gate = node.behind(|request| {
        let error = json!({"code": -32000, "message": "the key secret+key/1 may not use eth_call"});
        let is_refused = calls(request).iter().any(|call| call["method"] == "eth_call");
        is_refused.then(|| Json(json!({"jsonrpc": "2.0", "id": null, "error": error})).into_response())
    });
    let install = Install::new(&format!("{}?apikey=secret%2Bkey%2F1", gate.url()));
    let output = install.run(&["check"]).expect_code(1).output();
    assert_says(&output, &["FIX   nodes: no balance can be read with eth_call", "the key … may not use"]);
    assert!(!output.contains("secret"), "{output}");
}
