use super::*;
use crate::accounting::csv_rows;

#[test]
fn every_change_names_its_key_its_person_its_reason_and_its_fields() {
    let shop = Shop::open();
    shop.strand_a_refund();
    let dana = shop.install.create_key("dana", "operator");
    let before = jiff::Timestamp::now();
    shop.ask(&dana, "PATCH /v1/refunds/r1", json!({"amount": "12", "who": "Sam", "why": "=with postage"})).success();
    let write_off = json!({"what": "loss", "refund_id": "r1", "approver": "eve", "why": "gone"});
    shop.ask(&dana, "POST /v1/write-offs", write_off).success();
    let credit = json!({"channel": "credit", "amount": "1", "reference": "c1", "accepted_by": "Ann"});
    shop.ask(&dana, "POST /v1/refunds/r1/settlements", credit).success();
    let payment = shop.daemon.get("/v1/orders/o1")["matches"][0]["transfer_id"].clone();
    shop.owner(
        "POST /v1/decisions",
        json!({"action": "forbid", "transfer_id": payment, "order_id": "o1", "why": "not hers"}),
    );

    let events = shop.daemon.list("/v1/events");
    assert!(events.iter().all(|event| ["system", "owner", "dana"].iter().any(|name| event["actor"] == *name)));
    let amended = &shop.daemon.list("/v1/events?type=refund.amended&actor=dana")[0];
    assert_eq!([&amended["who"], &amended["why"]], ["Sam", "=with postage"]);
    let changes = json!({"amount": {"old": "10", "new": "12"}, "approved_by": {"old": "owner", "new": "dana"}});
    assert_eq!(amended["changes"], changes);
    let resolved = &shop.daemon.list("/v1/events?type=alert.resolved&actor=dana")[0];
    assert_eq!([&resolved["cause"], &resolved["data"]["kind"]], ["write_off.recorded", "refund_stale_wallet"]);

    let count = |query: &str| shop.daemon.pages(&format!("/v1/events?limit=2&{query}")).concat().len();
    let expected = |keep: &dyn Fn(&Value) -> bool| events.iter().filter(|event| keep(event)).count();
    assert_eq!(count("actor=system&type=transfer"), expected(&|event| has(&event["type"], "transfer.")));
    assert_eq!(count("sort=newest&type=refund"), expected(&|event| has(&event["type"], "refund.")));
    let is_later = |event: &Value| milliseconds(&event["timestamp"]) >= before.as_millisecond().unsigned_abs();
    let millisecond = jiff::Timestamp::from_millisecond(before.as_millisecond()).unwrap();
    assert_eq!(count(&format!("since={millisecond}")), expected(&is_later));
    assert_eq!(count("until=2020-01-01"), 0);

    let rows = csv_rows(&shop.daemon.try_get("/v1/exports/events?actor=dana&type=refund.amended").text);
    assert_eq!([&rows[0]["subject"], &rows[0]["who"], &rows[0]["why"]], ["r1", "Sam", "'=with postage"]);
    assert_eq!((rows.len(), serde_json::from_str::<Value>(&rows[0]["changes"]).unwrap()), (2, changes));
    assert_eq!(shop.daemon.try_get("/v1/exports/events?format=xlsx").status, 200);

    let story = columns(&shop.daemon.get("/v1/timeline?order_id=o1")["entries"], &["type", "actor"]);
    for entry in [
        ["order.created", "owner"],
        ["refund.approved", "owner"],
        ["refund.settled", "dana"],
        ["decision.recorded", "owner"],
    ] {
        assert!(story.as_array().unwrap().contains(&json!(entry)), "{entry:?} is not in {story}");
    }
    shop.install.run(&["keys", "create", "System"]).expect_code(2);
}
