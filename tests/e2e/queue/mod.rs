//! The exception queue.

mod alerts;
mod classifications;
mod write_offs;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::daemon::Daemon;
use crate::support::http;
use crate::support::records::*;
use crate::support::shop::Shop;

fn column(rows: &[Value], field: &str) -> Value {
    rows.iter().map(|row| row[field].clone()).collect()
}

fn path(list: &str, item: &Value, action: &str) -> String {
    format!("/v1/{list}/{}/{action}", item["id"].as_str().unwrap())
}

/// Kills the daemon, has `verify` rebuild its books, and starts it again.
fn restart(Shop { daemon, install, node }: Shop) -> Shop {
    drop(daemon);
    install.run(&["verify", "--offline"]).expect_code(0);
    Shop::on(node, install)
}

#[test]
fn every_decision_records_the_key_that_made_it() {
    let shop = Shop::open();
    let alert = shop.miss_a_refund();
    shop.node.transfer(BOB, SHOP, DOLLAR);
    shop.wait(HOUR);
    let transfer_id = shop.daemon.list("/v1/unexplained")[0]["id"].clone();
    let forbid = json!({"action": "forbid", "transfer_id": transfer_id, "order_id": "o1", "why": "not Ann's"});
    // The demo has no key to name.
    assert_eq!(Daemon::demo().try_post("/v1/decisions", &forbid).problem(422)["field"], "who");

    let token = shop.install.run(&["keys", "create", "dana"]).expect_code(0).stdout.trim().to_owned();
    let post =
        |path: &str, body: &Value| http::send(shop.daemon.request(Method::POST, path).bearer_auth(&token).json(body));
    let write_off = json!({"refund_id": "r1", "what": "refund", "approver": "eve", "why": "Ann waived it"});
    let own_approval = with(with(write_off.clone(), "who", "eve"), "approver", "Dana ");
    assert_eq!(post("/v1/write-offs", &own_approval).problem(422)["field"], "approver");

    for (path, body, place) in [
        (&*path("alerts", &alert, "ack"), json!({}), "/acknowledged"),
        (&*path("alerts", &alert, "note"), json!({"text": "called"}), "/notes/0"),
        ("/v1/decisions", forbid.clone(), ""),
        ("/v1/classifications", json!({"transfer_id": transfer_id, "class": "funding"}), ""),
        ("/v1/write-offs", write_off, ""),
        ("/v1/write-offs/wo_1/undo", json!({}), "/undone"),
    ] {
        assert_eq!(post(path, &with(body.clone(), "key", "eve")).problem(422)["field"], "key");
        let answer = post(path, &body).success();
        let made = answer.pointer(place).unwrap();
        assert_eq!([&made["who"], &made["key"]], ["dana", "dana"], "{path}");
    }
    let for_another = post("/v1/decisions", &with(forbid, "who", "fay")).success();
    assert_eq!([&for_another["who"], &for_another["key"]], ["fay", "dana"]);
}
