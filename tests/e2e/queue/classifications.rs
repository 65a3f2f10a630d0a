//! Explaining money that belongs to no record.

use serde_json::{Value, json};

use super::{column, path, restart};
use crate::support::records::*;
use crate::support::shop::Shop;

fn unexplained(shop: &Shop, query: &str) -> Value {
    column(&shop.daemon.pages(&format!("/v1/unexplained?limit=1&{query}")).concat(), "unexplained")
}

/// After a sale to Ann, Bob sends 500 and 70, and is sent 3.
fn shop_with_strange_money() -> Shop {
    let shop = Shop::open();
    shop.sell("o1");
    for (from, to, dollars) in [(BOB, SHOP, 500), (BOB, SHOP, 70), (SHOP, BOB, 3)] {
        shop.node.pass(2);
        shop.node.transfer(from, to, dollars * DOLLAR);
    }
    shop.wait(HOUR);
    shop
}

#[test]
fn unexplained_money_is_listed_with_totals() {
    let shop = shop_with_strange_money();
    assert_eq!(unexplained(&shop, ""), json!(["500", "70", "3"]));
    assert_eq!(unexplained(&shop, &format!("direction=out&address={}", hex(SHOP))), json!(["3"]));
    assert_eq!(unexplained(&shop, "day=2020-01-01"), json!([]));
    let first = shop.daemon.get("/v1/unexplained?limit=1");
    assert_eq!(
        unexplained(&shop, &format!("day={}", &first["data"][0]["timestamp"].as_str().unwrap()[..10]))[0],
        "500"
    );
    let total =
        |direction, count, total| json!({"asset": "USDC", "direction": direction, "count": count, "total": total});
    assert_eq!(first["totals"], json!([total("in", 2, "570"), total("out", 1, "3")]));
    assert_eq!(bytes(&shop.daemon.wait_for_alert("payment_unmatched")["counterparty"]), BOB);
    assert_eq!(shop.daemon.try_get("/v1/unexplained?day=2026-02-30").problem(400)["field"], "day");
}

#[test]
fn a_class_explains_one_transfer_and_a_rule_those_to_come() {
    let shop = shop_with_strange_money();
    let classify = |body: Value| shop.daemon.post("/v1/classifications", &body);
    let transfers = shop.daemon.list("/v1/transfers");
    classify(json!({"transfer_id": transfers[2]["id"], "class": "other"}));
    assert_eq!(unexplained(&shop, ""), json!(["500", "3"]));

    let rule = classify(json!({"counterparty": hex(BOB), "direction": "in", "class": "funding"}));
    classify(json!({"counterparty": hex(BOB), "address": hex(ANNS_NEW_WALLET), "class": "fee"}));
    classify(json!({"counterparty": hex(ANN), "class": "fee"}));
    shop.node.transfer(BOB, SHOP, 8 * DOLLAR);
    shop.wait(HOUR);

    let shop = restart(shop);
    assert_eq!(column(&shop.daemon.list("/v1/transfers"), "class"), json!([null, "funding", "other", null, "funding"]));
    assert_eq!(column(&shop.daemon.list("/v1/alerts"), "amount"), json!(["3"]));
    shop.daemon.post(&path("classifications", &rule, "undo"), &json!({}));
    assert_eq!(unexplained(&shop, ""), json!(["500", "3", "8"]));
    assert_eq!(shop.daemon.list(&format!("/v1/classifications?counterparty={}", hex(BOB))).len(), 2);

    for (body, status, field) in [
        (json!({"transfer_id": transfers[0]["id"]}), 409, "transfer_id"),
        (json!({"transfer_id": format!("tr_{:032}", 0)}), 422, "transfer_id"),
        (json!({"transfer_id": transfers[1]["id"], "direction": "in"}), 422, "direction"),
        (json!({"counterparty": hex(SHOP)}), 422, "counterparty"),
        (json!({}), 422, "transfer_id"),
    ] {
        assert_eq!(
            shop.daemon.try_post("/v1/classifications", &with(body, "class", "fee")).problem(status)["field"],
            field
        );
    }
}
