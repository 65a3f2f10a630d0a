use serde_json::{Value, json};

use super::upload;
use crate::support::install::Install;
use crate::support::records::*;
use crate::support::shop::Shop;

fn sheet(rows: &[&str]) -> String {
    let rows = rows.iter().map(|row| format!("{row};{};{}\n", hex(ANN), hex(SHOP)));
    format!("ID;Amount;Created at;Remark;Payer;Payee\n{}", rows.collect::<String>())
}

fn places(answer: &Value) -> Value {
    answer["bad_rows"].as_array().unwrap().iter().map(|row| json!([row["line"], row["field"]])).collect()
}

#[test]
fn a_preview_says_what_was_understood_and_stores_nothing() {
    let shop = Shop::open();
    upload(&shop.daemon, "orders", sheet(&["o1;5;2026-11-20T16:00:00Z;"])).success();
    let file = sheet(&["o1;5,00;20.11.2026 17:00;", "o2;1.250;03.11.2026 09:00;gift"]);
    let preview = upload(&shop.daemon, "orders?preview=true&time_zone=Europe/Berlin", file).success();
    assert_eq!(json!([preview["stored"], preview["new"], preview["known"]]), json!([false, 1, 1]));
    assert_eq!(preview["columns"][2], json!({"name": "Created at", "field": "created_at"}));
    assert_eq!(preview["columns"][3], json!({"name": "Remark", "field": null}));
    let row = &preview["first_rows"][1];
    assert_eq!(
        json!([row["line"], row["record"]["amount"], row["record"]["created_at"]]),
        json!([3, "1250", "2026-11-03T08:00:00Z"])
    );
    assert!(preview["notes"].to_string().contains("as 1250"), "{preview}");
    assert_eq!(ids(&shop.daemon.list("/v1/orders")), ["o1"]);
}

#[test]
fn bad_rows_are_all_listed_and_nothing_is_stored() {
    let shop = Shop::open();
    upload(&shop.daemon, "orders", sheet(&["o1;5;2026-11-20;"])).success();
    let rows = ["o1;6;2026-11-20;", "o2;5;2026-11-20;", "o3;-1;2026-11-20;", "o4;5", "o2;7;2026-11-20;", "o5;5;soon;"];
    let refused = upload(&shop.daemon, "orders", sheet(&rows)).problem(422);
    assert_eq!(places(&refused), json!([[2, "amount"], [4, "amount"], [5, null], [6, "id"], [7, "created_at"]]));
    assert_eq!(refused["bad_rows"][0]["cause"], r#"is "6" here, but "o1" is on record with "5""#);

    let good = |id| refund(id, "o1", DOLLAR, shop.node.now());
    let lines = format!(
        "{}\n{{\"id\": \n{}\n{}\n{{\"id\": \"r\", \"amount\": 1}}\n",
        good("r1"),
        good("r2"),
        with(good("r3"), "order_id", "o9")
    );
    let preview = upload(&shop.daemon, "refunds?preview=true", lines).success();
    assert_eq!(places(&preview), json!([[2, null], [4, "order_id"], [5, "order_id"]]));
    assert_eq!((shop.daemon.list("/v1/orders").len(), shop.daemon.list("/v1/refunds").len()), (1, 0));

    assert_eq!(places(&upload(&shop.daemon, "orders", "").problem(422)), json!([[null, null]]));
    upload(&shop.daemon, "transfers", "").problem(404);
    assert_eq!(upload(&shop.daemon, "orders?previw=true", "").problem(400)["field"], "previw");
}

#[test]
fn a_list_of_labels_does_not_revive_a_rotated_wallet() {
    let shop = Shop::open();
    shop.daemon.post("/v1/wallets", &rotation(shop.node.now()));
    let refused = upload(&shop.daemon, "wallets", format!("address,label\n{},Ann\n", hex(ANN))).problem(422);
    assert_eq!(places(&refused), json!([[2, "status"]]));
    let stored = upload(&shop.daemon, "wallets", format!("address,status\n{},active\n", hex(ANN))).success();
    assert_eq!(json!([stored["stored"], stored["changed"]]), json!([true, 1]));
    assert_eq!(shop.daemon.list("/v1/wallets")[0]["status"], "active");
}

#[test]
fn the_command_lists_bad_rows_and_stores_with_no_daemon() {
    let install = Install::offline();
    install.write("bad.csv", &sheet(&["o1;x;2026-11-20;", "o2;5;2026-11-20;", "o3;5;never;"]));
    let refused = install.run(&["import", "orders", "bad.csv"]).expect_code(2).stderr;
    assert!(
        refused.contains("bad.csv, line 2: amount") && refused.contains("bad.csv, line 4: created_at"),
        "{refused}"
    );
    install.write("good.csv", &sheet(&["o2;5;2026-11-20;"]));
    install.run(&["import", "orders", "good.csv", "--preview"]).expect_code(0);
    for expected in ["1 new, 0 already known", "0 new, 1 already known"] {
        let said = install.run(&["import", "orders", "good.csv"]).expect_code(0).stdout;
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn line_items_must_add_up() {
    let shop = Shop::open();
    let items = json!([{"description": "Tea", "amount": "8"}]);
    let itemised =
        |tax: &str| with(with(order("o1", 10 * DOLLAR, shop.node.now()), "line_items", items.clone()), "tax", tax);
    assert_eq!(shop.daemon.try_post("/v1/orders", &itemised("1")).problem(422)["field"], "line_items");
    shop.daemon.post("/v1/orders", &itemised("2"));
    let amended = shop.daemon.patch("/v1/orders/o1", &json!({"metadata": {"gift": true}}));
    assert_eq!(json!([amended["line_items"], amended["tax"]]), json!([items, "2"]));
}

#[test]
fn the_command_hands_its_records_to_a_running_daemon() {
    let shop = Shop::open();
    shop.node.transfer(ANN, SHOP, 5 * DOLLAR);
    let rows: Vec<_> = (0..2_001).map(|id| format!("o{id};{};2026-11-20T16:00:00Z;", id + 5)).collect();
    shop.install.write("orders.csv", &sheet(&rows.iter().map(String::as_str).collect::<Vec<_>>()));
    assert!(shop.install.run(&["import", "orders", "orders.csv"]).expect_code(0).stdout.contains("2001 new"));
    shop.daemon.get("/v1/orders/o2000");
    shop.settle();
    shop.daemon.wait_for_status("/v1/orders/o0", "paid");
}
