//! Handling alerts, and delivering them.

use reqwest::Method;
use serde_json::json;

use crate::support::http;
use crate::support::receiver::Receiver;
use crate::support::records::*;
use crate::support::runtime::eventually;
use crate::support::shop::Shop;

#[test]
fn a_person_acknowledges_and_then_resolves_an_alert() {
    let shop = Shop::open();
    let daemon = &shop.daemon;
    let path = format!("/v1/alerts/{}", shop.miss_a_refund()["id"].as_str().unwrap());

    http::send(daemon.request(Method::POST, &format!("{path}/ack"))).success();
    assert!(daemon.wait_for_alert("refund_missing")["acknowledged"]["at"].is_string());

    daemon.post(&format!("{path}/resolve"), &json!({"who": "dana", "why": "repaid by bank transfer"}));
    // Its condition still holds, and must not open it again.
    shop.node.pass(HOUR);
    shop.sell("o2");
    shop.settle();
    assert_eq!(daemon.open_alert_kinds(), [""; 0]);
    let resolved = &daemon.list("/v1/alerts?state=resolved")[0]["resolved"];
    assert_eq!((&resolved["who"], &resolved["why"]), (&json!("dana"), &json!("repaid by bank transfer")));

    daemon.try_post("/v1/alerts/al_000000000000000000000000/ack", &json!({})).problem(404);
}

#[test]
fn a_resolved_alert_opens_again_when_its_amount_grows() {
    let shop = Shop::open();
    let pay_again = || {
        shop.node.transfer(ANN, SHOP, 10 * DOLLAR);
        shop.node.pass(HOUR);
        shop.daemon.wait_for_alert("payment_duplicate")
    };
    shop.sell("o1");
    let first = pay_again();
    shop.daemon.post(&format!("/v1/alerts/{}/resolve", first["id"].as_str().unwrap()), &json!({}));
    assert_eq!(shop.daemon.open_alert_kinds(), [""; 0]);

    let second = pay_again();
    assert_eq!(second["id"], first["id"]);
    assert_eq!(units(&second["amount"]), units(&first["amount"]) + 10 * DOLLAR);
}

#[test]
fn a_webhook_is_retried_across_a_restart_under_one_id() {
    let receiver = Receiver::start();
    receiver.set_failing(true);
    let shop = Shop::open_with(|install| receiver.subscribe(install));
    let alert = shop.miss_a_refund();
    eventually("a second attempt", || match receiver.deliveries().len() {
        2.. => Ok(()),
        attempts => Err(attempts.to_string()),
    });

    drop(shop.daemon);
    receiver.set_failing(false);
    let daemon = shop.install.start();
    assert_eq!(receiver.wait_for("alert.opened", "refund_missing")["id"], alert["id"]);
    daemon.wait_for_metric("settlewatch_deliveries_total", &[], 1.0);

    let attempts = receiver.deliveries();
    assert!(attempts.iter().all(|attempt| attempt.id == attempts[0].id), "{attempts:?}");
    assert!(attempts.iter().all(|attempt| attempt.body == attempts[0].body), "{attempts:?}");
}

#[test]
fn a_chain_that_stands_still_raises_watcher_stalled_until_it_moves() {
    let shop = Shop::open_with(|install| install.set("chain.stall_after", "1s"));
    assert_eq!(shop.daemon.wait_for_alert("watcher_stalled")["severity"], "critical");
    shop.daemon.wait_until("/v1/alerts", "it to resolve", |alerts| {
        shop.node.pass(1);
        alerts["data"] == json!([])
    });
}
