use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::*;
use crate::support::node::{Node, calls};
use crate::support::shop::Shop;

#[test]
fn the_check_follows_the_money_of_an_order() {
    let market = Market::open();
    let Market { anvil, daemon, .. } = &market;
    let amount = |amount: &str| with(of_order("o1"), "amount", amount);
    daemon.post("/v1/orders", &order("o1", 10 * DOLLAR, anvil.now()));
    market.expect_check(of_order("o1"), "stop", &["not_paid"]);
    anvil.transfer(ANN, SHOP, 10 * DOLLAR);
    market.expect_check(of_order("o1"), "review", &["payment_not_final"]);
    market.settle();
    let answer = market.expect_check(of_order("o1"), "send", &[]);
    assert!(is_address(&answer["destination"], ANN) && answer["amount"] == "10", "{answer}");
    market.expect_check(amount("10.000001"), "stop", &["amount_too_large"]);
    market.expect_check(amount("0.004"), "review", &["dust"]);

    daemon.post("/v1/refunds", &refund("r1", "o1", 4 * DOLLAR, anvil.now()));
    assert_eq!(market.expect_check(of_order("o1"), "send", &[])["amount"], "6");
    market.expect_check(amount("7"), "stop", &["refund_under_way"]);
    market.expect_check(amount("4"), "review", &["refund_under_way"]);
    market.expect_check(with(amount("4"), "refund_id", "r1"), "send", &[]);

    // Not final, and yet not to be sent again.
    anvil.transfer(SHOP, ANN, 4 * DOLLAR);
    daemon.wait_for_status("/v1/refunds/r1", "confirming");
    assert_eq!(
        daemon.post("/v1/refunds/check", &with(of_order("o1"), "refund_id", "r1"))["reasons"][0]["code"],
        "already_refunded"
    );
    daemon.try_post("/v1/refunds/check", &of_order("o2")).problem(404);
    assert_eq!(
        daemon.try_post("/v1/refunds/check", &with(of_order("o1"), "refund_id", "r2")).problem(422)["field"],
        "refund_id"
    );
}

#[test]
fn the_check_tells_the_payers_addresses_from_others() {
    let market = Market::open();
    let Market { anvil, daemon, .. } = &market;
    let to = |address| with(of_order("o1"), "destination", hex(address));
    market.settle();
    daemon.post("/v1/wallets", &json!({"address": hex(BOB), "successor": hex(VAULT)}));
    market.sell("o1", ANN);
    market.sell("o2", BOB);
    let mut lookalike = ANN;
    lookalike[10] ^= 1;
    market.expect_check(to(lookalike), "stop", &["lookalike"]);
    market.expect_check(to(BOB), "review", &["unverified_destination"]);

    daemon.post("/v1/wallets", &rotation(anvil.now()));
    market.expect_check(to(ANN), "stop", &["destination_stale"]);
    let answer = market.expect_check(of_order("o1"), "review", &["named_after_payment", "new_address"]);
    assert!(is_address(&answer["destination"], ANNS_NEW_WALLET));

    // Bob named his successor before he paid.
    daemon.patch(&format!("/v1/wallets/{}", hex(BOB)), &json!({"status": "rotated"}));
    assert!(is_address(&market.expect_check(of_order("o2"), "send", &["new_address"])["destination"], VAULT));

    daemon.post("/v1/refunds", &refund("r1", "o1", DOLLAR, anvil.now()));
    assert_eq!(daemon.wait_for_alert("refund_destination_stale")["refund_id"], "r1");
    daemon.post("/v1/refunds", &with(refund("r2", "o1", DOLLAR, anvil.now()), "destination", hex(AGENT)));
    assert_eq!(daemon.wait_for_alert("refund_unverified_destination")["refund_id"], "r2");
}

#[test]
fn of_many_workers_one_is_told_to_send_even_across_a_restart() {
    let mut shop = Shop::open();
    shop.sell("o1");
    shop.settle();
    let (request, daemon) = (json!({"order_id": "o1", "reserve": true}), &shop.daemon);
    let verdicts: Vec<Value> = std::thread::scope(|scope| {
        let workers: Vec<_> =
            (0..12).map(|_| scope.spawn(|| daemon.post("/v1/refunds/check", &request)["verdict"].take())).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).collect()
    });
    assert_eq!(verdicts.iter().filter(|verdict| *verdict == "send").count(), 1, "{verdicts:?}");

    shop.daemon.stop();
    let without_daemon = shop.install.run(&["check-refund", "o1"]).expect_code(1).stdout;
    shop.daemon = shop.install.start();
    shop.settle();
    let through_daemon = shop.install.run(&["check-refund", "o1"]).expect_code(1).stdout;
    assert!(through_daemon.starts_with("stop: 10.00 USDC") && through_daemon.contains("reserved"), "{through_daemon}");
    assert_eq!(through_daemon, without_daemon);
}

#[test]
fn money_that_may_have_gone_back_is_not_sent_again() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    let reasons = |request: Value| codes(&daemon.post("/v1/refunds/check", &request)["reasons"]).join(" ");
    for (payer, returned) in [(ANN, 10), (BOB, 20)] {
        for twin in 1..=2 {
            daemon.post(
                "/v1/orders",
                &with(order(&format!("{returned}-{twin}"), 10 * DOLLAR, node.now()), "payer", hex(payer)),
            );
            node.transfer(payer, SHOP, 10 * DOLLAR);
        }
        node.transfer(SHOP, payer, returned * DOLLAR);
    }
    shop.sell("later");
    shop.settle();
    assert_eq!(
        ["10-1", "10-2", "20-1", "later"].map(|id| reasons(of_order(id))),
        ["refund_under_way", "already_refunded", "refund_under_way", ""]
    );

    let part = |amount: &str| json!({"order_id": "later", "amount": amount, "reserve": true});
    assert_eq!([part("4"), part("4"), part("1")].map(reasons), ["", "reserved", ""]);
    daemon.post("/v1/refunds", &refund("r1", "later", 4 * DOLLAR, node.now()));
    shop.settle();
    assert_eq!(reasons(with(part("4"), "refund_id", "r1")), "reserved");
    assert_eq!(reasons(with(part("0.5"), "destination", hex(SHOP))), "own_address");
    assert_eq!(daemon.try_post("/v1/refunds/check", &part("")).problem(422)["field"], "amount");
}

#[test]
fn a_refund_address_counts_as_agreed_only_if_its_order_came_in_time() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    let sale = |id, payer| with(with(order(id, 10 * DOLLAR, node.now()), "payer", hex(payer)), "refund_to", hex(VAULT));
    let (prompt, late) = (sale("prompt", ANN), sale("late", BOB));
    [ANN, BOB].into_iter().for_each(|payer| _ = node.transfer(payer, SHOP, 10 * DOLLAR));
    for (order, reasons) in [(prompt, vec![]), (late, vec!["named_after_payment"])] {
        shop.settle();
        daemon.post("/v1/orders", &order);
        shop.settle();
        eventually("the check", || {
            let answer = daemon.post("/v1/refunds/check", &json!({"order_id": order["id"]}));
            (codes(&answer["reasons"]) == reasons).then_some(()).ok_or(answer.to_string())
        });
        node.pass(HOUR);
    }
}

#[test]
fn a_hold_lapses() {
    let shop = Shop::open_with(|install| install.set("refunds.reserve_for", "50ms"));
    shop.sell("o1");
    shop.settle();
    for _ in 0..2 {
        eventually("a hold", || {
            let answer = shop.daemon.post("/v1/refunds/check", &json!({"order_id": "o1", "reserve": true}));
            answer["reserved_until"].as_str().map(drop).ok_or(answer.to_string())
        });
    }
}

#[test]
fn an_old_payer_is_scanned_when_it_is_asked_about() {
    let shop = Shop::open_with(|install| install.set("wallets.watch_for", "1d"));
    shop.sell("o1");
    shop.settle();
    assert_eq!(shop.daemon.list("/v1/payers").len(), 1);
    shop.wait(3 * DAY);
    assert_eq!(shop.daemon.list("/v1/payers").len(), 0);
    let first = shop.daemon.post("/v1/refunds/check", &of_order("o1"));
    assert_eq!((&first["verdict"], codes(&first["reasons"])), (&json!("review"), vec!["history_incomplete"]));
    shop.settle();
    assert_eq!(shop.daemon.post("/v1/refunds/check", &of_order("o1"))["verdict"], "send");
}

#[test]
fn a_wallet_whose_state_was_refused_is_looked_at_again_when_asked_about() {
    let (node, is_refusing) = (Node::start(), Arc::new(AtomicBool::new(true)));
    let switch = is_refusing.clone();
    let door = node.behind(move |request| {
        let refusal = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32601, "message": "not on this plan"}});
        let refuses = switch.load(Relaxed) && calls(request).iter().any(|call| call["method"] == "eth_getCode");
        refuses.then(|| axum::Json(refusal).into_response())
    });
    let shop = Shop::on(node, Install::new(&door.url()));
    shop.sell("o1");
    shop.settle();
    assert_eq!(codes(&shop.daemon.post("/v1/refunds/check", &of_order("o1"))["reasons"]), ["wallet_unknown"]);
    is_refusing.store(false, Relaxed);
    shop.daemon.wait_until(&format!("/v1/wallets/{}", hex(ANN)), "a verdict", |wallet| wallet["verdict"] == "active");
}

#[test]
fn a_node_that_fails_makes_the_verdict_unknown() {
    for failing_method in ["eth_getCode", "eth_getBlockByNumber"] {
        let (node, is_failing) = (Node::start(), Arc::new(AtomicBool::new(false)));
        let switch = is_failing.clone();
        let door = node.behind(move |request| {
            let fails = switch.load(Relaxed) && calls(request).iter().any(|call| call["method"] == failing_method);
            fails.then(|| StatusCode::BAD_GATEWAY.into_response())
        });
        let shop = Shop::on(node, Install::new(&door.url()));
        let expect = |wallet_verdict: &str, check_verdict: &str| {
            shop.daemon.wait_until(&format!("/v1/wallets/{}", hex(ANN)), wallet_verdict, |wallet| {
                wallet["verdict"] == wallet_verdict
            });
            eventually(check_verdict, || {
                let answer = shop.daemon.post("/v1/refunds/check", &of_order("o1"));
                (answer["verdict"] == check_verdict).then_some(()).ok_or(answer.to_string())
            });
        };
        shop.sell("o1");
        shop.settle();
        expect("active", "send");
        is_failing.store(true, Relaxed);
        shop.node.pass(HOUR);
        expect("unknown", "review");
        is_failing.store(false, Relaxed);
        shop.node.pass(1);
        expect("active", "send");
    }
}

#[test]
fn an_unrecorded_refund_of_an_order_with_no_payer_is_found_at_its_wallet() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    daemon.post("/v1/orders", &with(order("o1", 10 * DOLLAR, node.now()), "payer", Value::Null));
    node.transfer(ANN, SHOP, 10 * DOLLAR);
    shop.wait(10);
    daemon.post("/v1/wallets", &rotation(node.now()));
    node.transfer(SHOP, ANN, 10 * DOLLAR);
    shop.wait(HOUR);
    let stranded = &daemon.get(&format!("/v1/wallets/{}", hex(ANN)))["stranded"][0];
    assert_eq!([&stranded["order_id"], &stranded["amount"]], ["o1", "10"]);
}
