//! A person settles what the rules cannot.

use serde_json::{Value, json};

use crate::support::records::*;
use crate::support::shop::Shop;

fn decide(shop: &Shop, action: &str, transfer_id: &Value, order_id: &str) {
    let decision = json!({"action": action, "transfer_id": transfer_id, "order_id": order_id, "who": "dana", "why": "Ann wrote in"});
    shop.daemon.post("/v1/decisions", &decision);
    shop.settle();
}

#[test]
fn a_match_by_hand_ends_an_ambiguity() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    daemon.post("/v1/orders", &json!([order("o1", 10 * DOLLAR, node.now()), order("o2", 20 * DOLLAR, node.now())]));
    node.transfer(ANN, SHOP, 15 * DOLLAR);
    node.pass(HOUR);
    let alert = daemon.wait_for_alert("ambiguous_match");
    assert_eq!(alert["candidates"].as_array().unwrap().len(), 2);

    decide(&shop, "match", &alert["transfer_id"], "o2");
    let chosen = daemon.get("/v1/orders/o2");
    assert_eq!(chosen["matches"][0]["rule"], "manual");
    assert_eq!(units(&chosen["paid"]), 15 * DOLLAR);
    assert_eq!(daemon.get("/v1/orders/o1")["status"], "pending");
    assert_eq!(daemon.open_alert_kinds(), ["payment_underpaid"]);
}

#[test]
fn a_forbidden_match_is_undone_until_the_decision_is_cleared() {
    let shop = Shop::open();
    shop.sell("o1");
    let transfer_id = shop.daemon.wait_for_status("/v1/orders/o1", "paid")["matches"][0]["transfer_id"].take();

    decide(&shop, "forbid", &transfer_id, "o1");
    assert_eq!(shop.daemon.get("/v1/orders/o1")["status"], "pending");
    decide(&shop, "clear", &transfer_id, "o1");
    assert_eq!(shop.daemon.get("/v1/orders/o1")["status"], "paid");
}

#[test]
fn a_refund_that_was_written_off_is_no_candidate_by_its_amount() {
    let shop = Shop::open();
    shop.miss_a_refund();
    shop.node.transfer(SHOP, BOB, 10 * DOLLAR);
    shop.settle();
    let transfer = shop.daemon.list("/v1/transfers").pop().unwrap();
    let candidates = || shop.daemon.list(&format!("/v1/transfers/{}/candidates", transfer["id"].as_str().unwrap()));
    assert_eq!(candidates()[0]["refund_id"], "r1");

    let asked = json!({"refund_id": "r1", "what": "refund", "who": "dana", "approver": "eve", "why": "no answer"});
    shop.daemon.post("/v1/write-offs", &asked);
    assert_eq!(candidates(), [Value::Null; 0]);
}

#[test]
fn candidates_come_best_first_with_their_decisions() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    let bobs = |id, dollars| with(order(id, dollars * DOLLAR, node.now()), "payer", hex(BOB));
    let anns = |id, dollars| order(id, dollars * DOLLAR, node.now());
    daemon.post("/v1/orders", &json!([bobs("same", 15), bobs("unlike", 7), anns("o1", 10), anns("o2", 20)]));
    node.transfer(ANN, SHOP, 15 * DOLLAR);
    node.pass(HOUR);
    let transfer_id = daemon.wait_for_alert("ambiguous_match")["transfer_id"].take();
    let candidates = || daemon.list(&format!("/v1/transfers/{}/candidates", transfer_id.as_str().unwrap()));
    let column = |field: &str| Value::from_iter(candidates().iter().map(|one| one.pointer(field).cloned()));

    assert_eq!(column("/order_id"), json!(["o1", "o2", "same"]));
    assert_eq!(candidates()[1]["why"], "Its payer sent the transfer, and it is owed 5.00 more.");
    assert_eq!(candidates()[2]["why"], "Its payer is another address, and it is owed exactly this amount.");
    daemon.try_post("/v1/classifications", &json!({"transfer_id": transfer_id, "class": "fee"})).problem(409);

    decide(&shop, "forbid", &transfer_id, "o1");
    decide(&shop, "match", &transfer_id, "same");
    assert_eq!(column("/order_id"), json!(["same", "o2", "o1"]));
    assert_eq!(column("/decision/action"), json!(["match", null, "forbid"]));
    decide(&shop, "clear", &transfer_id, "o1");
    assert_eq!(column("/decision/action"), json!(["match", null, null]));
    daemon.try_get("/v1/transfers/tr_1/candidates").problem(404);
}
