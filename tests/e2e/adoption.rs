//! A user with nothing but an address.

use serde_json::{Value, json};

use crate::support::daemon::Daemon;
use crate::support::install::Install;
use crate::support::node::Node;
use crate::support::receiver::Receiver;
use crate::support::records::*;
use crate::support::runtime::eventually;
use crate::support::shop::Shop;

const AGENT: [u8; 20] = [0xa1; 20];

fn adopting(node: Node, install: Install, side: &str) -> Shop {
    let daemon = Daemon::listening(install.spawn(&["run", "--watch", &hex(SHOP), "--adopt", side, "--since", "7d"]));
    let shop = Shop { daemon, install, node };
    shop.settle();
    shop
}

fn amounts(orders: &[Value]) -> Vec<&str> {
    let mut amounts: Vec<_> = orders.iter().map(|order| order["amount"].as_str().unwrap()).collect();
    amounts.sort();
    amounts
}

#[test]
fn a_payer_who_keeps_paying_one_price_is_making_calls() {
    let node = Node::start();
    node.pass(8 * DAY);
    let install = Install::new(&node.url());
    let shop = adopting(node, install, "sales");
    for (paid, duplicates) in (1..).zip([0, 1, 2, 0, 0]) {
        shop.node.transfer(ANN, SHOP, DOLLAR);
        shop.node.pass(10);
        eventually("the payment's order", || {
            let counts =
                ["", "?origin=possible_duplicate"].map(|query| shop.daemon.list(&format!("/v1/orders{query}")).len());
            if counts == [paid, duplicates] { Ok(()) } else { Err(format!("{counts:?} after {paid}")) }
        });
    }
    shop.install.run(&["verify"]).expect_code(0);
}

#[test]
fn last_weeks_refunds_and_dead_payers_are_listed_and_page_nobody() {
    let (node, receiver) = (Node::start(), Receiver::start());
    node.chain().starts_empty.insert(AGENT);
    node.transfer(BOB, SHOP, 99 * DOLLAR);
    node.pass(3 * DAY);
    node.transfer(BOB, AGENT, 30 * DOLLAR);
    node.transfer(AGENT, SHOP, 20 * DOLLAR);
    node.transfer(AGENT, BOB, 10 * DOLLAR);
    for _ in 0..2 {
        node.transfer(ANN, SHOP, 5 * DOLLAR);
    }
    node.transfer(SHOP, ANN, 5 * DOLLAR);
    node.transfer(BOB, SHOP, 1);
    node.pass(3 * DAY);
    node.transfer(SHOP, AGENT, 20 * DOLLAR);
    node.pass(2 * DAY);

    let install = receiver.subscribe(Install::new(&node.url()));
    let mut shop = adopting(node, install, "sales");
    assert_eq!(amounts(&shop.daemon.list("/v1/orders")), ["20", "5", "5"]);
    let [repeat] = &shop.daemon.list("/v1/orders?origin=possible_duplicate")[..] else { panic!("not one repeat") };
    assert_eq!(repeat["refunded"], "5");
    assert_eq!(shop.daemon.open_alert_kinds(), ["refund_stale_wallet"]);
    assert_eq!(bytes::<20>(&shop.daemon.list("/v1/payers?verdict=at_risk")[0]["address"]), AGENT);
    shop.install.run(&["verify"]).expect_code(0);

    // The week stays the one before the first start.
    shop.daemon.stop();
    shop.node.pass(30 * DAY);
    shop.node.transfer(SHOP, [0xcc; 20], 7 * DOLLAR);
    shop.node.pass(HOUR);
    shop = adopting(shop.node, shop.install, "sales");
    assert_eq!(shop.daemon.list("/v1/orders").len(), 3);
    receiver.wait_for("alert.opened", "payment_unmatched");
    assert!(receiver.deliveries().iter().all(|sent| sent.body["data"]["kind"] != "refund_stale_wallet"));
}

#[test]
fn a_record_that_comes_later_takes_over_with_the_refunds() {
    let node = Node::start();
    let install = Install::new(&node.url());
    let shop = adopting(node, install, "sales");
    let Shop { daemon, node, .. } = &shop;
    let paid_at = node.now();
    node.transfer(ANN, SHOP, 10 * DOLLAR);
    node.transfer(BOB, SHOP, 3 * DOLLAR);
    shop.settle();
    let adopted = daemon.list(&format!("/v1/orders?payer={}", hex(ANN))).remove(0)["id"].as_str().unwrap().to_owned();
    assert_eq!(daemon.post("/v1/refunds/check", &json!({"order_id": adopted}))["verdict"], "send");
    daemon.post("/v1/refunds", &refund("r1", &adopted, 10 * DOLLAR, node.now()));
    node.transfer(SHOP, ANN, 10 * DOLLAR);

    daemon.post("/v1/orders", &order("o1", 10 * DOLLAR, paid_at));
    daemon.post("/v1/wallets", &json!({"address": hex(BOB), "role": "other"}));
    shop.wait(2 * DAY);
    let [order] = &daemon.list("/v1/orders")[..] else { panic!("an adopted order is still listed") };
    assert_eq!([&order["id"], &order["status"], &order["refunded"]], ["o1", "paid", "10"]);
    assert_eq!(daemon.get(&format!("/v1/orders/{adopted}"))["status"], "superseded");
    let refund = daemon.get("/v1/refunds/r1");
    assert_eq!([&refund["status"], &refund["taken_over_by"]], ["settled", "o1"]);
    assert_eq!(daemon.post("/v1/refunds/check", &json!({"order_id": "o1"}))["reasons"][0]["code"], "already_refunded");
    assert_eq!(daemon.list("/v1/alerts?state=all"), [json!(null); 0]);
}

#[test]
fn a_write_off_outlasts_the_takeover_of_its_order() {
    let node = Node::start();
    let paid_at = node.now();
    node.transfer(ANN, SHOP, 10 * DOLLAR);
    let install = Install::new(&node.url());
    let shop = adopting(node, install, "sales");
    let Shop { daemon, node, .. } = &shop;
    let adopted = daemon.list("/v1/orders").remove(0);
    daemon.post("/v1/refunds", &refund("r1", adopted["id"].as_str().unwrap(), 10 * DOLLAR, node.now()));
    daemon.wait_for_history("/v1/refunds/r1");
    let asked = json!({"refund_id": "r1", "what": "refund", "who": "dana", "approver": "eve", "why": "no answer"});
    daemon.post("/v1/write-offs", &asked);

    daemon.post("/v1/orders", &order("o1", 10 * DOLLAR, paid_at));
    shop.settle();
    let refund = daemon.get("/v1/refunds/r1");
    assert_eq!([&refund["status"], &refund["taken_over_by"]], ["written_off", "o1"]);
}

#[test]
fn a_hold_on_an_adopted_order_passes_to_the_record_that_takes_over() {
    let node = Node::start();
    let paid_at = node.now();
    node.transfer(ANN, SHOP, 10 * DOLLAR);
    node.transfer([0; 20], SHOP, 500 * DOLLAR);
    let install = Install::new(&node.url());
    let Shop { daemon, .. } = &adopting(node, install, "sales");
    let [adopted] = &daemon.list("/v1/orders")[..] else { panic!("a mint is no sale") };
    let reserve = |id: &Value| daemon.post("/v1/refunds/check", &json!({"order_id": id, "reserve": true}));
    assert_eq!(reserve(&adopted["id"])["verdict"], "send");
    let recorded = daemon.post("/v1/orders", &order("o1", 10 * DOLLAR, paid_at));
    assert_eq!(reserve(&recorded["id"])["reasons"][0]["code"], "reserved");
    assert_eq!(reserve(&adopted["id"])["reasons"][0]["code"], "superseded");
}

#[test]
fn purchases_are_adopted_with_their_refunds() {
    let node = Node::start();
    node.transfer(SHOP, BOB, 8 * DOLLAR);
    node.transfer(BOB, SHOP, 8 * DOLLAR);
    node.pass(HOUR);
    let install = Install::new(&node.url());
    let shop = adopting(node, install, "purchases");
    let [order] = &shop.daemon.list("/v1/orders")[..] else { panic!("not one order") };
    assert_eq!([&order["side"], &order["paid"], &order["refunded"]], ["purchase", "8", "8"]);
    assert_eq!(shop.daemon.open_alert_kinds(), [""; 0]);
}

#[test]
fn a_fixed_price_seller_has_payerless_twins_paid_in_turn() {
    let shop = Shop::open_with(|install| install.set("matching.oldest_first", true));
    let now = shop.node.now();
    let twin = |id, at| with(order(id, DOLLAR, at), "payer", Value::Null);
    shop.daemon.post("/v1/orders", &json!([twin("later", now), twin("earlier", now - 1)]));
    shop.node.transfer(BOB, SHOP, DOLLAR);
    shop.settle();
    assert_eq!(ids(&shop.daemon.list("/v1/orders?status=paid")), ["earlier"]);
}
