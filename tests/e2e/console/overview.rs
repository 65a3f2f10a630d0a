//! Totals, search, timelines and the preview of a rotation.

use reqwest::Method;
use serde_json::{Value, json};

use super::busy_month;
use crate::support::daemon::Daemon;
use crate::support::http;
use crate::support::records::*;
use crate::support::shop::Shop;

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// Checks the running sums against sums of the records themselves.
#[track_caller]
fn assert_totals_add_up(daemon: &Daemon) {
    let totals = daemon.get("/v1/totals?days=40&time_zone=Asia/Kathmandu");
    let (orders, refunds) = (daemon.list("/v1/orders"), daemon.list("/v1/refunds"));
    let sum = |records: &[Value], field: &str| records.iter().map(|record| units(&record[field])).sum::<u128>();
    let by_day = |series: &str| items(&totals["days"]).iter().map(|day| units(&day[series]["amount"])).sum::<u128>();
    let with_status =
        |status: &str| refunds.iter().filter(|refund| refund["status"] == status).cloned().collect::<Vec<_>>();

    assert_eq!(by_day("payments"), sum(&orders, "paid"));
    assert_eq!(by_day("refunds"), sum(&orders, "refunded"));
    let owed = refunds.iter().map(|refund| units(&refund["amount"]).saturating_sub(units(&refund["received"])));
    assert_eq!(units(&totals["outstanding"]["amount"]), owed.sum::<u128>() - sum(&refunds, "written_off"));
    let late = Vec::from_iter(refunds.iter().filter(|refund| refund["past_due"] == true).cloned());
    assert!(with_status("overdue").iter().all(|refund| late.contains(refund)));
    assert_eq!(units(&totals["overdue"]["amount"]), sum(&late, "amount") - sum(&late, "received"));
    assert_eq!(units(&totals["lost"]["amount"]), sum(&refunds, "loss") - sum(&refunds, "loss_written_off"));
    let timed: u64 = items(&totals["time_to_refund"]).iter().map(|class| class["count"].as_u64().unwrap()).sum();
    assert_eq!(timed, with_status("settled").len() as u64);
}

#[test]
fn totals_follow_write_offs_rotations_and_a_restart() {
    let Shop { daemon, install, node } = busy_month::shop();
    assert_totals_add_up(&daemon);
    let before = daemon.get("/v1/totals");
    assert!(units(&before["lost"]["amount"]) > 0 && units(&before["overdue"]["amount"]) > 0, "{before}");

    for (status, what) in [("stranded", "loss"), ("overdue", "refund")] {
        let id = &daemon.list(&format!("/v1/refunds?status={status}"))[0]["id"];
        daemon.post("/v1/write-offs", &json!({"refund_id": id, "what": what, "who": "a", "approver": "b", "why": "c"}));
    }
    let settled = &daemon.list("/v1/refunds?status=settled")[0];
    let retired = json!({"address": settled["owed_to"], "status": "retired", "effective_at": settled["approved_at"]});
    daemon.post("/v1/wallets", &retired);
    daemon.wait_for_final(node.head() - 5);
    assert_totals_add_up(&daemon);

    daemon.stop();
    assert_totals_add_up(&install.start());
}

#[test]
fn search_finds_each_kind_of_record_by_each_kind_of_text() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    shop.sell("inv-1");
    daemon.post("/v1/orders", &with(order("inv-10", 1_250 * DOLLAR, node.now()), "payer", hex(BOB)));
    daemon.post("/v1/orders", &order("50%_'x", DOLLAR, node.now()));
    daemon.post("/v1/refunds", &refund("r1", "inv-1", 4 * DOLLAR, node.now()));
    let refunded_in = hex(node.transfer(SHOP, ANN, 4 * DOLLAR));
    shop.settle();
    let paid_in = daemon.get("/v1/orders/inv-1")["matches"][0]["tx_hash"].take();
    let found = |kind: &str, text: &str| {
        let query = serde_urlencoded::to_string([("type", kind), ("q", text), ("limit", "1")]).unwrap();
        daemon.pages(&format!("/v1/search?{query}")).concat()
    };

    for (kind, text, expected) in [
        ("orders", "", &["50%_'x", "inv-10", "inv-1"][..]),
        ("orders", " inv-1 ", &["inv-10", "inv-1"]),
        ("orders", "50%_'", &["50%_'x"]),
        ("orders", "%", &[]),
        ("orders", "$1,250.00", &["inv-10"]),
        ("orders", &hex(BOB), &["inv-10"]),
        ("orders", &hex(SHOP), &["50%_'x", "inv-10", "inv-1"]),
        ("orders", paid_in.as_str().unwrap(), &["inv-1"]),
        ("refunds", "inv-1", &["r1"]),
        ("refunds", "4", &["r1"]),
        ("refunds", &hex(ANN), &["r1"]),
        ("refunds", &refunded_in, &["r1"]),
    ] {
        assert_eq!(ids(&found(kind, text)), expected, "{kind} {text}");
    }
    assert_eq!(found("transfers", &hex(ANN)).len(), 2);
    assert_eq!(found("transfers", "4.00")[0]["tx_hash"], refunded_in);
    assert_eq!(ids(&daemon.list("/v1/search?type=orders&status=paid")), ["inv-1"]);

    for (path, field) in [
        ("search?q=1", "type"),
        ("search?type=orders&status=settled", "status"),
        (&format!("search?type=orders&q={}", "x".repeat(4_401)), "q"),
        ("totals?days=367", "days"),
        ("totals?time_zone=Mars", "time_zone"),
        ("wallets/0x12/would-strand", "id"),
    ] {
        assert_eq!(daemon.try_get(&format!("/v1/{path}")).problem(400)["field"], field);
    }
}

#[test]
fn a_timeline_holds_its_own_orders_story_and_no_other() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    let alert = shop.miss_a_refund();
    daemon.post(&format!("/v1/alerts/{}/note", alert["id"].as_str().unwrap()), &json!({"text": "asked Ann"}));
    // Another order, and its refund, take the ids that this one's refund and order have.
    daemon.post("/v1/orders", &with(order("r1", DOLLAR, node.now()), "payer", hex(BOB)));
    daemon.post("/v1/refunds", &refund("o1", "r1", DOLLAR, node.now()));
    daemon.patch("/v1/orders/r1", &json!({"cancelled": true}));
    daemon.patch("/v1/refunds/o1", &json!({"reason": "other"}));

    let timeline = daemon.get("/v1/timeline?order_id=o1");
    let kinds: Vec<_> = items(&timeline["entries"]).iter().map(|entry| entry["type"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["order.created", "payment.matched", "refund.approved", "alert.opened", "alert.noted"]);
    daemon.try_get("/v1/timeline?order_id=o2").problem(404);
}

#[test]
fn a_rotation_strands_what_its_preview_said() {
    let shop = Shop::open();
    let Shop { daemon, node, .. } = &shop;
    for (id, dollars) in [("1", 3), ("2", 4)] {
        shop.sell(id);
        daemon.post("/v1/refunds", &refund(id, id, dollars * DOLLAR, node.now()));
        node.transfer(SHOP, ANN, dollars * DOLLAR);
    }
    shop.settle();
    let second = milliseconds(&daemon.get("/v1/refunds/2")["matches"][0]["timestamp"]) / 1000;
    let preview = |at| daemon.get(&format!("/v1/wallets/{}/would-strand?effective_at={}", hex(ANN), rfc3339(at)));
    assert_eq!(preview(second + 1)["totals"], json!({}));
    let foreseen = preview(second);
    assert_eq!(foreseen["totals"]["USDC"], json!({"amount": "4", "count": 1}));

    daemon.post("/v1/wallets", &rotation(second));
    shop.settle();
    assert_eq!(daemon.get("/v1/totals")["lost"], foreseen["totals"]["USDC"]);
}

#[test]
fn the_page_needs_no_key_and_comes_under_a_strict_policy() {
    let Shop { daemon, install, .. } = &Shop::open();
    install.create_key("finance", "viewer");
    let page = daemon.try_get("/");
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    let again = daemon.request(Method::GET, "/console/main.js").header("if-none-match", &page.headers["etag"]);
    assert_eq!([page.status, http::send(again).status, daemon.try_get("/console/mod.rs").status], [200, 304, 404]);
}

#[test]
fn every_payer_of_a_busy_month_has_a_verdict() {
    let payers = busy_month::shop().daemon.list("/v1/payers");
    assert!(payers.len() > 6 && payers.iter().all(|payer| payer["verdict"] != "unknown"), "{payers:?}");
}
