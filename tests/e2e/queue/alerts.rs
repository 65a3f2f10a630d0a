//! Sharing out alerts, and finding them again.

use serde_json::{Value, json};

use super::{column, path, restart};
use crate::support::receiver::Receiver;
use crate::support::records::*;
use crate::support::shop::Shop;

fn in_hours(hours: u64) -> String {
    rfc3339(jiff::Timestamp::now().as_second() as u64 + hours * HOUR)
}

/// Ann leaves orders of 9, 100 and 20 unpaid, and Bob one of 110. The later in this list, the sooner it expires.
fn unpaid_orders() -> (Shop, Vec<Value>) {
    let shop = Shop::open();
    let now = shop.node.now();
    let orders = [("a9", ANN, 9, 40), ("a100", ANN, 100, 30), ("b110", BOB, 110, 20), ("a20", ANN, 20, 10)];
    let orders = orders.map(|(id, payer, dollars, seconds)| {
        with(with(order(id, dollars * DOLLAR, now), "payer", hex(payer)), "expires_at", rfc3339(now + seconds))
    });
    shop.daemon.post("/v1/orders", &json!(orders));
    shop.daemon.post("/v1/wallets", &json!({"address": hex(BOB), "label": "Bob"}));
    shop.wait(HOUR);
    let largest_first = shop.daemon.list("/v1/alerts?sort=amount");
    (shop, largest_first)
}

#[test]
fn alerts_are_sorted_filtered_and_grouped_across_pages() {
    let (Shop { daemon, .. }, alerts) = &unpaid_orders();
    let orders = |query: &str| column(&daemon.pages(&format!("/v1/alerts?limit=1&{query}")).concat(), "order_id");
    let totals = |query: &str| column(&daemon.pages(&format!("/v1/queue?limit=1&{query}")).concat(), "total");
    assert_eq!(orders("sort=amount"), json!(["b110", "a100", "a20", "a9"]));
    assert_eq!(orders("sort=due&state=all"), json!(["a20", "b110", "a100", "a9"]));
    assert_eq!(orders(""), json!(["a9", "a100", "b110", "a20"]));
    assert_eq!(orders(&format!("counterparty={}", hex(BOB))), json!(["b110"]));
    assert_eq!(orders("counterparty=none"), json!([]));

    let groups = daemon.list("/v1/queue");
    assert_eq!(bytes(&groups[0]["counterparty"]), ANN);
    assert_eq!([column(&groups, "count"), column(&groups, "label")], [json!([3, 1]), json!([null, "Bob"])]);
    assert_eq!(groups[0]["due_at"], daemon.get("/v1/orders/a20")["expires_at"]);
    assert_eq!([totals(""), totals("severity=critical")], [json!(["129", "110"]), json!([])]);

    daemon.post(&path("alerts", &alerts[1], "snooze"), &json!({"until": in_hours(1)}));
    daemon.post(&path("alerts", &alerts[2], "assign"), &json!({"owner": "dana"}));
    assert_eq!(
        [totals(""), totals("snoozed=true"), totals("owner=dana")],
        [json!(["110", "29"]), json!(["100"]), json!(["20"])]
    );
    assert_eq!([orders("snoozed=true"), orders("owner=dana")], [json!(["a100"]), json!(["a20"])]);
    assert_eq!(orders("snoozed=false"), json!(["a9", "b110", "a20"]));

    for (query, field) in
        [("alerts?sort=size", "sort"), ("alerts?sort=due&cursor=7", "cursor"), ("queue?snoozed=1", "snoozed")]
    {
        assert_eq!(daemon.try_get(&format!("/v1/{query}")).problem(400)["field"], field);
    }
}

#[test]
fn a_bulk_action_changes_all_or_nothing() {
    let (Shop { daemon, .. }, alerts) = &unpaid_orders();
    let two = ids(&alerts[..2]);
    let bulk = |body: Value| daemon.try_post("/v1/alerts/bulk", &body);
    bulk(json!({"ids": [two[0], "al_0"], "action": "resolve"})).problem(404);
    for (body, field) in [
        (json!({"ids": [], "action": "ack"}), "ids"),
        (json!({"ids": vec![two[0]; 1001], "action": "ack"}), "ids"),
        (json!({"ids": two, "action": "note"}), "text"),
        (json!({"ids": two, "action": "resolve", "owner": "dana"}), "owner"),
        (json!({"ids": two, "action": "snooze", "until": "2020-01-01T00:00:00Z"}), "until"),
        (json!({"ids": two, "action": "snooze", "until": in_hours(367 * 24)}), "until"),
    ] {
        assert_eq!(bulk(body).problem(422)["field"], field);
    }
    assert_eq!(&daemon.list("/v1/alerts?sort=amount"), alerts);

    let noted = bulk(json!({"ids": [two[0], two[1], two[0]], "action": "note", "text": "chased"})).success();
    assert_eq!(
        Vec::from_iter(
            noted["data"].as_array().unwrap().iter().map(|one| column(one["notes"].as_array().unwrap(), "text"))
        ),
        [json!(["chased"]), json!(["chased"])]
    );
    bulk(json!({"ids": two, "action": "resolve", "why": "abandoned carts"})).success();
    assert_eq!(column(&daemon.list("/v1/alerts"), "order_id"), json!(["a9", "a20"]));
}

#[test]
fn a_snooze_ends_when_the_amount_grows_and_only_the_log_hears_of_it() {
    let receiver = Receiver::start();
    let shop = Shop::open_with(|install| receiver.subscribe(install));
    let pay_again = || {
        shop.node.transfer(ANN, SHOP, 10 * DOLLAR);
        shop.wait(HOUR);
        shop.daemon.wait_for_alert("payment_duplicate")
    };
    shop.sell("o1");
    let alert = pay_again();
    shop.daemon.post(&path("alerts", &alert, "assign"), &json!({"owner": "dana", "who": "eve"}));
    shop.daemon.post(&path("alerts", &alert, "snooze"), &json!({"until": in_hours(1)}));
    (1..=21).for_each(|n| _ = shop.daemon.post(&path("alerts", &alert, "note"), &json!({"text": n.to_string()})));
    assert!(shop.daemon.list("/v1/queue").is_empty());

    let grown = pay_again();
    assert_eq!([&grown["owner"], &grown["snoozed_until"]], [&json!("dana"), &Value::Null]);
    assert_eq!(column(grown["notes"].as_array().unwrap(), "text"), Value::from_iter((2..=21).map(|n| n.to_string())));

    let events = shop.daemon.get("/v1/events?limit=1000")["data"].take();
    let logged = |kind: &str| Vec::from_iter(events.as_array().unwrap().iter().filter(|event| event["type"] == kind));
    assert_eq!(["alert.assigned", "alert.snoozed", "alert.noted"].map(|kind| logged(kind).len()), [1, 1, 21]);
    assert_eq!(logged("alert.assigned")[0]["data"]["by"]["who"], "eve");
    // One alert's deliveries keep their order, so any others would come before this.
    shop.daemon.post(&path("alerts", &alert, "resolve"), &json!({}));
    receiver.wait_for("alert.resolved", "payment_duplicate");
    assert_eq!(receiver.deliveries().len(), 2);
}

#[test]
fn owner_and_notes_outlast_the_end_of_an_alert_and_a_restart() {
    let shop = Shop::open();
    let alert = shop.miss_a_refund();
    assert_eq!(alert["due_at"], shop.daemon.get("/v1/refunds/r1")["due_at"]);
    shop.daemon.post(&path("alerts", &alert, "assign"), &json!({"owner": "dana"}));
    shop.daemon.patch("/v1/refunds/r1", &json!({"cancelled": true}));
    let ended = shop.daemon.post(&path("alerts", &alert, "note"), &json!({"text": "cancelled by mistake"}));
    assert_eq!(ended["state"], "resolved");

    let shop = restart(shop);
    shop.daemon.patch("/v1/refunds/r1", &json!({"cancelled": false}));
    let again = shop.daemon.wait_for_alert("refund_missing");
    assert_eq!([&again["owner"], &again["notes"][0]["text"]], ["dana", "cancelled by mistake"]);
}
