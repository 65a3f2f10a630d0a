//! Writing and reading records, and the errors that a caller gets.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::http;
use crate::support::records::*;
use crate::support::shop::Shop;

#[test]
fn the_same_record_again_succeeds_and_another_under_its_id_conflicts() {
    let Shop { daemon, node, .. } = &Shop::open();
    let original = order("o1", DOLLAR, node.now());
    assert_eq!(daemon.post("/v1/orders", &original)["status"], "pending");
    assert_eq!(daemon.post("/v1/orders", &original)["id"], "o1");

    let problem = daemon.try_post("/v1/orders", &with(original, "amount", "2")).problem(409);
    assert!(problem["detail"].as_str().unwrap().contains("o1"), "{problem}");
    assert_eq!(ids(&daemon.list("/v1/orders")), ["o1"]);
    assert_eq!(units(&daemon.get("/v1/orders/o1")["amount"]), DOLLAR);
}

#[test]
fn an_array_is_stored_whole_or_not_at_all() {
    let Shop { daemon, node, .. } = &Shop::open();
    let good = |id| order(id, DOLLAR, node.now());
    let stored = daemon.post("/v1/orders", &json!([good("o1"), good("o2")]));
    assert_eq!(ids(stored["data"].as_array().unwrap()), ["o1", "o2"]);

    assert_names_field(
        &daemon.try_post("/v1/orders", &json!([good("o3"), with(good("o4"), "amount", "-1")])),
        "amount",
    );
    daemon.try_post("/v1/orders", &json!([good("o3"), with(good("o1"), "amount", "2")])).problem(409);
    daemon.try_post("/v1/orders", &json!([good("o3"), with(good("o3"), "amount", "2")])).problem(409);
    assert_eq!(daemon.list("/v1/orders").len(), 2);
    daemon.try_get("/v1/orders/o3").problem(404);
}

#[test]
fn an_error_names_the_field() {
    let Shop { daemon, node, .. } = &Shop::open();
    let bad_checksum = "0x70997970c51812dc3A010C7d01b50e0d17dc79C8";
    for (field, value) in [
        ("amount", json!("1.0000001")),
        ("amount", json!("0")),
        ("payee", json!(bad_checksum)),
        ("payee", Value::Null),
        ("created_at", json!("yesterday")),
        ("asset", json!("DOGE")),
        ("expires_at", json!(rfc3339(node.now() - 1))),
        ("expires", json!(rfc3339(node.now() + 1))),
    ] {
        assert_names_field(&daemon.try_post("/v1/orders", &with(order("o1", DOLLAR, node.now()), field, value)), field);
    }
    assert_names_field(&daemon.try_post("/v1/refunds", &refund("r1", "none", DOLLAR, node.now())), "order_id");
    assert_names_field(&daemon.try_post("/v1/match", &json!({"destination": hex(ANN), "amount": "1"})), "since");
    assert_names_field(&daemon.try_get("/v1/orders?limit=1001"), "limit");
    assert_names_field(&daemon.try_get("/v1/orders?status=lost"), "status");
    assert!(daemon.list("/v1/orders").is_empty());
}

#[test]
fn broken_json_and_unknown_routes_are_problems_too() {
    let Shop { daemon, .. } = &Shop::open();
    let broken = daemon.request(Method::POST, "/v1/orders").header("content-type", "application/json").body("{");
    http::send(broken).problem(400);
    daemon.try_get("/v1/invoices").problem(404);
}

#[test]
fn pages_hold_each_record_once_and_filters_apply() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    let orders: Vec<_> = (1..=25).map(|n| order(&format!("o{n:02}"), n * DOLLAR, node.now())).collect();
    daemon.post("/v1/orders", &json!(orders));
    node.transfer(ANN, SHOP, 7 * DOLLAR);
    shop.settle();

    let pages = daemon.pages("/v1/orders?limit=10");
    assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), [10, 10, 5]);
    let mut listed = pages.concat();
    listed.sort_by_key(|order| order["id"].to_string());
    assert_eq!(ids(&listed), ids(&orders));
    assert_eq!(ids(&daemon.list("/v1/orders?status=paid")), ["o07"]);
}

#[test]
fn a_patch_adds_a_claim_moves_a_date_or_cancels() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    let status_after = |change: Value| {
        daemon.patch("/v1/refunds/r1", &change);
        shop.settle();
        daemon.get("/v1/refunds/r1")["status"].take()
    };
    shop.miss_a_refund();

    assert_eq!(status_after(json!({"due_at": rfc3339(node.now() + HOUR)})), "pending");
    assert_eq!(daemon.open_alert_kinds(), [""; 0]);
    // Only the claim ties a stranger's transfer to the refund.
    let through_an_exchange = node.transfer(BOB, ANN, 10 * DOLLAR);
    status_after(json!({"tx_hash": hex(through_an_exchange)}));
    // A receipt that was asked for before its block was read is asked for again a second later.
    daemon.wait_for_status("/v1/refunds/r1", "settled");
    assert_eq!(status_after(json!({"cancelled": true})), "cancelled");
}

#[test]
fn a_match_question_needs_no_record() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    let since = rfc3339(node.now());
    shop.sell("o1");
    let sent = node.transfer(SHOP, ANN, 4 * DOLLAR);
    shop.settle();

    let ask = |to, amount| {
        let question = json!({"destination": hex(to), "sender": hex(SHOP), "amount": amount, "since": since});
        daemon.post("/v1/match", &question)
    };
    let answer = ask(ANN, "4");
    assert_eq!(answer["verdict"], "found", "{answer}");
    assert_eq!(answer["transfers"][0]["tx_hash"], hex(sent));
    assert_eq!(ask(ANN, "5")["verdict"], "mismatch");
    assert_eq!(ask(BOB, "9")["verdict"], "not_found");
    assert!(daemon.list("/v1/refunds").is_empty());
}

#[test]
fn it_reports_its_health_and_describes_its_routes() {
    let Shop { daemon, .. } = &Shop::open();
    assert_eq!(daemon.try_get("/healthz").status, 200);
    assert_eq!(daemon.try_get("/readyz").status, 200);
    let paths = daemon.get("/openapi.json")["paths"].take();
    for route in ["orders", "refunds", "wallets", "match", "decisions", "transfers", "alerts", "events", "status"] {
        assert!(paths[format!("/v1/{route}")].is_object(), "/v1/{route} is not described");
    }
}

#[track_caller]
fn assert_names_field(reply: &http::Reply, field: &str) {
    assert!([400, 422].contains(&reply.status), "{field}: {} {}", reply.status, reply.text);
    let problem = reply.problem(reply.status);
    assert!(problem["detail"].as_str().unwrap().contains(field), "{field} is not named in {problem}");
}

#[test]
fn the_transfers_of_an_address_come_in_order_across_pages_whichever_way_they_went() {
    let shop = Shop::open_with(|install| install.set("watch.addresses", [hex(SHOP)]));
    for (from, to, units) in
        [(ANN, SHOP, 1), (SHOP, ANN, 2), (BOB, SHOP, 9), (SHOP, ANN, 3), (ANN, SHOP, 4), (ANN, SHOP, 5)]
    {
        shop.node.transfer(from, to, units);
        shop.settle();
    }
    let pages = shop.daemon.pages(&format!("/v1/transfers?address={}&limit=2", hex(ANN)));
    let amounts: Vec<Vec<u128>> =
        pages.iter().map(|page| page.iter().map(|sent| units(&sent["amount"])).collect()).collect();
    assert_eq!(amounts, [vec![1, 2], vec![3, 4], vec![5]]);
}
