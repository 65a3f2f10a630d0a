//! Giving up on money.

use serde_json::{Value, json};

use super::{column, path, restart};
use crate::support::daemon::Daemon;
use crate::support::records::*;
use crate::support::shop::Shop;

fn request(field: &str, id: &str, what: &str) -> Value {
    json!({field: id, "what": what, "who": "dana", "approver": "eve", "why": "no answer in a month"})
}

/// Ann pays for `o1`, and then moves to a new wallet.
fn sale_before_a_rotation() -> Shop {
    let shop = Shop::open();
    shop.sell("o1");
    shop.node.pass(10);
    shop.daemon.post("/v1/wallets", &rotation(shop.node.now()));
    shop
}

#[test]
fn a_written_off_refund_is_not_missing_and_still_takes_its_money() {
    let shop = Shop::open();
    shop.miss_a_refund();
    let asked = request("refund_id", "r1", "refund");
    let made = shop.daemon.post("/v1/write-offs", &asked);
    assert_eq!([&made["amount"], &made["order_id"]], ["10", "o1"]);
    shop.daemon.try_post("/v1/write-offs", &asked).problem(409);

    let shop = restart(shop);
    let daemon = &shop.daemon;
    let book = || ["status", "received", "written_off"].map(|field| daemon.get("/v1/refunds/r1")[field].take());
    assert_eq!(book(), ["written_off", "0", "10"]);
    assert_eq!(daemon.open_alert_kinds(), [""; 0]);
    assert_eq!(daemon.post("/v1/match", &json!({"refund_id": "r1"}))["verdict"], "not_found");
    daemon.wait_for_metric("settlewatch_refunds_outstanding_tokens", &[], 0.0);

    shop.node.transfer(SHOP, ANN, 4 * DOLLAR);
    shop.wait(HOUR);
    assert_eq!(book(), ["written_off", "4", "6"]);
    assert_eq!(daemon.post("/v1/match", &json!({"refund_id": "r1"}))["verdict"], "mismatch");

    let undone = daemon.post(&path("write-offs", &made, "undo"), &json!({"why": "Ann wrote in"}));
    assert_eq!(daemon.post(&path("write-offs", &made, "undo"), &json!({})), undone);
    assert_eq!(daemon.wait_for_alert("refund_short")["amount"], "6");

    daemon.post("/v1/write-offs", &asked);
    shop.node.transfer(SHOP, ANN, 6 * DOLLAR);
    shop.wait(HOUR);
    assert_eq!(book(), ["settled", "10", "0"]);
    assert_eq!(column(&daemon.list("/v1/write-offs?refund_id=r1"), "amount"), json!(["10", "6"]));
}

#[test]
fn a_written_off_loss_is_quiet_until_it_grows() {
    let shop = sale_before_a_rotation();
    let daemon = &shop.daemon;
    daemon.post("/v1/refunds", &refund("r1", "o1", 10 * DOLLAR, shop.node.now()));
    let strand = |dollars| {
        shop.node.transfer(SHOP, ANN, dollars * DOLLAR);
        shop.wait(HOUR);
        daemon.wait_for_alert("refund_stale_wallet")["amount"].take()
    };
    assert_eq!(strand(4), "4");
    daemon.post("/v1/write-offs", &request("refund_id", "r1", "loss"));
    assert_eq!(daemon.open_alert_kinds(), [""; 0]);

    assert_eq!(strand(6), "6");
    let book = daemon.get("/v1/refunds/r1");
    assert_eq!(["status", "loss", "loss_written_off"].map(|field| &book[field]), ["stranded", "10", "4"]);
    assert_eq!(daemon.post("/v1/write-offs", &request("refund_id", "r1", "loss"))["amount"], "6");
    let shop = restart(shop);
    assert_eq!(shop.daemon.open_alert_kinds(), [""; 0]);
    shop.node.pass(48 * HOUR);
    assert_eq!(shop.daemon.wait_for_alert("refund_missing")["amount"], "10");
}

#[test]
fn what_an_unrecorded_refund_lost_is_written_off_on_its_order() {
    let shop = sale_before_a_rotation();
    shop.node.transfer(SHOP, ANN, 10 * DOLLAR);
    shop.wait(HOUR);
    shop.daemon.wait_for_alert("refund_stale_wallet");
    shop.daemon.post("/v1/write-offs", &request("order_id", "o1", "loss"));
    assert_eq!(shop.daemon.get("/v1/orders/o1")["loss_written_off"], "10");
    assert_eq!(shop.daemon.open_alert_kinds(), [""; 0]);
}

#[test]
fn a_write_off_that_makes_no_sense_is_refused() {
    let shop = Shop::open();
    shop.miss_a_refund();
    let good = || request("refund_id", "r1", "refund");
    for (body, status, field) in [
        (with(good(), "approver", " Dana"), 422, "approver"),
        (with(good(), "approver", " "), 422, "approver"),
        (with(good(), "order_id", "o1"), 422, "refund_id"),
        (request("refund_id", "r2", "refund"), 422, "refund_id"),
        (request("order_id", "o1", "refund"), 422, "what"),
        (request("refund_id", "r1", "loss"), 409, "refund_id"),
    ] {
        assert_eq!(shop.daemon.try_post("/v1/write-offs", &body).problem(status)["field"], field, "{body}");
    }
    // The demo has no key to name.
    assert_eq!(
        Daemon::demo().try_post("/v1/write-offs", &with(good(), "who", Value::Null)).problem(422)["field"],
        "who"
    );
    assert!(shop.daemon.list("/v1/write-offs").is_empty());
    shop.daemon.try_post("/v1/write-offs/wo_1/undo", &json!({})).problem(404);
}
