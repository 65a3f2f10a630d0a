//! Small refunds that add up, and refunds paid by other means.

use serde_json::{Value, json};

use crate::support::records::*;
use crate::support::shop::Shop;

fn by(channel: &str, amount: &str, reference: &str) -> Value {
    json!({"channel": channel, "amount": amount, "reference": reference, "accepted_by": "the customer"})
}

#[test]
fn small_refunds_fall_due_as_a_batch_that_one_transfer_settles() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    // The chain's present must be the later one, for "ready" to go by it.
    node.pass(jiff::Timestamp::now().as_second() as u64 - node.now());
    shop.sell("o1");
    let approve = |id, units| daemon.post("/v1/refunds", &refund(id, "o1", units, node.now()));
    approve("r1", 4_000);
    approve("r2", 4_000);
    shop.wait(3 * 24 * HOUR);
    assert_eq!(daemon.open_alert_kinds(), [""; 0]);
    assert_eq!(daemon.list("/v1/refund-batches"), [json!(null); 0]);
    assert_eq!(daemon.list("/v1/refund-batches?ready=false")[0]["amount"], "0.008");

    approve("large", DOLLAR);
    let last = approve("r3", 4_000);
    let [batch] = &daemon.list("/v1/refund-batches")[..] else { panic!("not one batch") };
    assert_eq!((&batch["amount"], &batch["refund_ids"]), (&json!("0.012"), &json!(["r1", "r2", "r3"])));
    assert_eq!(milliseconds(&batch["due_at"]), milliseconds(&last["approved_at"]) + 48 * HOUR * 1000);
    assert_eq!(daemon.get("/v1/refunds/r1")["due_at"], batch["due_at"]);
    let check = |id: &str, amount: &str| {
        daemon.post("/v1/refunds/check", &json!({"order_id": "o1", "refund_id": id, "amount": amount, "reserve": true}))
    };
    shop.settle();
    assert_eq!(check("r1", "0.004")["reasons"][0]["code"], "dust");
    let whole = check("r1", "0.012");
    assert_eq!([&whole["verdict"], &whole["amount"]], ["send", "0.012"], "{whole}");
    assert_eq!(check("r3", "0.012")["reasons"][0]["code"], "reserved");
    node.transfer(SHOP, ANN, 12_000);
    shop.settle();
    assert_eq!(ids(&daemon.list("/v1/refunds?status=settled")), ["r1", "r2", "r3"]);

    daemon.patch("/v1/refunds/large", &json!({"cancelled": true}));
    approve("alone", 4_000);
    shop.wait(8 * 24 * HOUR);
    assert_eq!(daemon.list("/v1/refund-batches")[0]["refund_ids"], json!(["alone"]));
    assert_eq!(daemon.open_alert_kinds(), [""; 0]);
    node.pass(25 * HOUR);
    assert_eq!(daemon.wait_for_alert("refund_missing")["refund_id"], "alone");
}

#[test]
fn credit_closes_a_refund_and_a_transfer_on_top_is_an_excess() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    let route = "/v1/refunds/r1/settlements";
    shop.sell("o1");
    shop.sell("o2");
    daemon.post("/v1/refunds", &with(refund("r1", "o1", 10 * DOLLAR, node.now()), "channel", "credit"));
    assert_eq!(daemon.try_post(route, &by("credit", "4", "c1")).status, 201);
    assert_eq!(daemon.try_post(route, &by("credit", "4", "c1")).status, 200);
    assert_eq!(daemon.try_post(route, &by("credit", "5", "c1")).problem(409)["field"], "reference");
    assert_eq!(daemon.try_post(route, &by("card", "7", "c2")).problem(409)["field"], "amount");
    assert_eq!(daemon.try_post(route, &by("transfer", "6", "c2")).problem(422)["field"], "channel");
    let credit = daemon.list("/v1/credits").remove(0);
    assert_eq!([&credit["owed"], &credit["held"], &credit["pending"]], ["4", "0", "6"]);

    daemon.post(route, &by("card", "6", "c2"));
    daemon.patch("/v1/refunds/r1", &json!({"reason": "an amendment keeps its settlements"}));
    shop.wait(49 * HOUR);
    assert_eq!(daemon.get("/v1/refunds/r1")["status"], "settled");
    assert_eq!(daemon.get("/v1/orders/o1")["refunded"], "10");
    assert_eq!(daemon.post("/v1/match", &json!({"refund_id": "r1"}))["verdict"], "settled_elsewhere");
    assert_eq!(daemon.post("/v1/refunds/check", &json!({"order_id": "o1"}))["reasons"][0]["code"], "already_refunded");
    assert_eq!(daemon.open_alert_kinds(), [""; 0]);

    node.transfer(SHOP, ANN, 10 * DOLLAR);
    node.pass(HOUR);
    let alert = daemon.wait_for_alert("refund_excess");
    assert_eq!((&alert["refund_id"], &alert["amount"]), (&json!("r1"), &json!("10")));
    shop.install.run(&["verify"]).expect_code(0);
}

#[test]
fn a_transfer_pays_what_a_settlement_leaves() {
    let shop = Shop::open();
    shop.sell("o1");
    // Its id is also a route.
    shop.daemon.post("/v1/refunds", &refund("check", "o1", 10 * DOLLAR, shop.node.now()));
    shop.daemon.post("/v1/refunds/check/settlements", &by("processor", "3", "p1"));
    shop.node.pass(49 * HOUR);
    assert_eq!(shop.daemon.wait_for_alert("refund_missing")["amount"], "7");
    shop.node.transfer(SHOP, ANN, 7 * DOLLAR);
    shop.settle();
    assert_eq!(shop.daemon.get("/v1/refunds/check")["status"], "settled");
    assert_eq!(shop.daemon.open_alert_kinds(), [""; 0]);
}

#[test]
fn sellers_and_credits_sum_more_records_than_one_page_holds() {
    let shop = Shop::open();
    let now = shop.node.now();
    let sale = |n: u32| with(order(&format!("o{n}"), DOLLAR, now), "payer", hex(if n < 1_100 { ANN } else { BOB }));
    let credit = |n: u32| with(refund(&format!("r{n}"), &format!("o{n}"), DOLLAR, now), "channel", "credit");
    for part in [0..600, 600..1_200] {
        shop.daemon.post("/v1/orders", &part.clone().map(sale).collect());
        shop.daemon.post("/v1/refunds", &part.map(credit).collect());
    }
    shop.node.transfer(ANN, SHOP, 1_100 * DOLLAR);
    shop.daemon.post("/v1/refunds/r1199/settlements", &by("credit", "0.25", "c1"));
    shop.wait(49 * HOUR);

    let figures = |path: String, fields: [&str; 2]| {
        Vec::from_iter(shop.daemon.list(&path).iter().map(|row| json!(fields.map(|field| &row[field]))))
    };
    let credits = |query: &str| figures(format!("/v1/credits{query}"), ["owed", "pending"]);
    assert_eq!(credits(""), [json!(["0.25", "99.75"]), json!(["0", "1100"])]);
    assert_eq!(credits(&format!("?counterparty={}", hex(BOB))), [json!(["0.25", "99.75"])]);
    let sellers = |query: &str| figures(format!("/v1/sellers?{query}"), ["paid_orders", "overdue_refunds"]);
    assert_eq!(sellers(&format!("address={}", hex(SHOP))), [json!([1_100, 1_200])]);
    assert_eq!(sellers(&format!("address={}", hex(ANN))), [json!(null); 0]);
    assert_eq!(sellers("side=purchase"), [json!(null); 0]);
}
