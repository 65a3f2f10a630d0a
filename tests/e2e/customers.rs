//! Figures, lists and exports by customer.

use serde_json::{Value, json};

use crate::support::install::Install;
use crate::support::node::Node;
use crate::support::records::*;
use crate::support::runtime::eventually;
use crate::support::shop::Shop;

const AGENT: [u8; 20] = [0xa1; 20];
const FORMULA: &str = "=cmd|'/c calc'!A1, <b>Ltd</b>";

fn figures(list: &Value) -> Vec<[&str; 5]> {
    let rows = list["data"].as_array().unwrap().iter();
    rows.map(|row| ["id", "paid", "refunded", "owed", "lost"].map(|field| row[field].as_str().unwrap())).collect()
}

fn encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

/// Ann pays 50, rotates, and pays 20 from her new wallet a week later. Of her refunds, 5 arrives and 10 is stranded. Bob
/// pays 30 for a named order, and is owed 4. Our agent buys from Bob for 7.
fn shop() -> (Shop, u64) {
    let node = Node::start();
    let install = Install::new(&node.url()).set("matching.grace", "1s");
    let shop = Shop { daemon: install.start(), install, node };
    let Shop { daemon, node, .. } = &shop;
    let sell = |id, payer, dollars: u128| with(order(id, dollars * DOLLAR, node.now()), "payer", hex(payer));
    let purchase = with(with(with(sell("p1", AGENT, 7), "payee", hex(BOB)), "side", "purchase"), "agent", "scout");
    daemon.post("/v1/orders", &json!([sell("o1", ANN, 50), with(sell("o2", BOB, 30), "customer", FORMULA), purchase]));
    shop.wait(5);
    [(ANN, SHOP, 50), (BOB, SHOP, 30), (AGENT, BOB, 7)]
        .into_iter()
        .for_each(|(from, to, dollars)| _ = node.transfer(from, to, dollars * DOLLAR));
    shop.wait(HOUR);
    let owed = [("r1", "o1", 5), ("r2", "o1", 10), ("r3", "o2", 4)]
        .map(|(id, of, dollars)| refund(id, of, dollars * DOLLAR, node.now()));
    daemon.post("/v1/refunds", &json!(owed));
    shop.wait(HOUR);
    let before_refunds = node.now();
    shop.wait(HOUR);
    node.transfer(SHOP, ANN, 5 * DOLLAR);
    shop.wait(HOUR);
    let rotated = json!({"address": hex(ANN), "status": "rotated", "effective_at": rfc3339(node.now()), "successor": hex([0xa2; 20])});
    daemon.post("/v1/wallets", &rotated);
    shop.wait(HOUR);
    node.transfer(SHOP, ANN, 10 * DOLLAR);
    shop.wait(15 * DAY);
    daemon.post("/v1/orders", &sell("o3", [0xa2; 20], 20));
    node.transfer([0xa2; 20], SHOP, 20 * DOLLAR);
    shop.wait(HOUR);
    daemon.wait_for_status("/v1/orders/o3", "paid");
    (shop, before_refunds)
}

#[test]
fn each_customer_has_its_figures_for_any_period_and_follows_a_new_name() {
    let (Shop { daemon, install: _install, node: _node }, before_refunds) = shop();
    let ann = daemon.get("/v1/orders/o1")["payer"].as_str().unwrap().to_owned();
    let list = |query: &str| daemon.get(&format!("/v1/customers?{query}"));
    assert_eq!(figures(&list("")), [[&*ann, "70", "5", "10", "10"], [FORMULA, "30", "0", "4", "0"]]);
    assert_eq!(figures(&list(&format!("until={}", rfc3339(before_refunds))))[0], [&*ann, "50", "0", "15", "0"]);
    assert_eq!(figures(&list(&format!("since={}", rfc3339(before_refunds + DAY))))[0], [&*ann, "20", "0", "10", "0"]);
    let first = list("sort=id&limit=1");
    assert_eq!(
        (figures(&first)[0][0], &first["totals"]["paid"], &first["totals"]["returning"]),
        (FORMULA, &json!("100"), &json!(1))
    );
    let second = list(&format!("sort=id&limit=1&cursor={}", first["next"].as_str().unwrap()));
    assert_eq!((figures(&second)[0][0], &second["next"]), (&*ann, &Value::Null));
    assert_eq!(figures(&list("q=LTD")).len(), 1);
    assert_eq!(figures(&list("by=agent")), [["scout", "7", "0", "0", "0"]]);
    assert_eq!(figures(&list("by=seller"))[0][0].to_lowercase(), hex(BOB).to_lowercase());
    assert_eq!(list("by=wallet&quiet=true")["totals"]["paid"], "80");
    assert_eq!(daemon.try_get("/v1/customers?quiet=true").problem(400)["field"], "quiet");
    assert_eq!(daemon.try_get("/v1/customers?since=2026-02-01&until=2026-01-01").problem(400)["field"], "until");
    daemon.try_get("/v1/customers/nobody").problem(404);

    daemon.post("/v1/wallets", &json!({"address": hex([0xa2; 20]), "customer": "Ann & Co"}));
    daemon.patch("/v1/orders/o2", &json!({"customer": "Ann & Co "}));
    assert_eq!(figures(&list("")), [["Ann & Co", "100", "5", "14", "10"]]);
    let found = daemon.get(&format!("/v1/customers/{ann}"));
    assert_eq!(
        (&found["id"], &found["order_count"], &found["wallet_count"]),
        (&json!("Ann & Co"), &json!(3), &json!(3))
    );
}

#[test]
fn a_wallet_that_has_paid_someone_else_is_not_quiet() {
    let (shop, _) = shop();
    shop.node.transfer(BOB, [0xcc; 20], DOLLAR);
    shop.wait(HOUR);
    eventually("Bob's payment to count", || {
        let quiet = shop.daemon.get("/v1/customers?by=wallet&quiet=true");
        if quiet["totals"]["paid"] == "50" { Ok(()) } else { Err(quiet.to_string()) }
    });
}

#[test]
fn lists_and_exports_go_by_customer_and_a_name_stays_text() {
    let (Shop { daemon, install, node: _node }, _) = shop();
    let (ann, bob) = (hex([0xa2; 20]), encoded(FORMULA));
    // A page of one has every cursor used.
    let listed = |path: String| {
        let (mut all, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(from) = cursor {
            let page = daemon.get(&format!("{path}&limit=1&cursor={from}"));
            all.extend(page["data"].as_array().unwrap().clone());
            cursor = page["next"].as_str().map(str::to_owned);
        }
        ids(&all).join(" ")
    };
    assert_eq!(listed(format!("/v1/orders?customer={ann}")), "o1 o3");
    assert_eq!(listed(format!("/v1/search?type=orders&customer={ann}")), "o3 o1");
    assert_eq!(listed(format!("/v1/refunds?customer={ann}&status=stranded")), "r2");
    assert_eq!(listed(format!("/v1/refunds?customer={bob}")), "r3");
    assert_eq!(listed("/v1/orders?agent=scout".into()), "p1");
    assert_eq!(listed("/v1/orders?customer=nobody".into()), "");
    assert_eq!(daemon.list(&format!("/v1/wallets?customer={ann}")).len(), 1);
    let alerts = daemon.list(&format!("/v1/alerts?customer={bob}"));
    assert_eq!(Vec::from_iter(alerts.iter().map(|alert| &alert["refund_id"])), ["r3"]);
    assert_eq!(daemon.try_get("/v1/orders?customer=a&seller=b").problem(400)["field"], "seller");

    let guarded = format!("'{FORMULA}");
    for (path, column, rows) in [
        ("customers?sort=id".to_owned(), "id", 2),
        (format!("orders?customer={bob}"), "customer", 1),
        (format!("orders?customer={bob}"), "customer_id", 1),
        (format!("refunds?customer={bob}"), "customer_id", 1),
    ] {
        let file = daemon.try_get(&format!("/v1/exports/{path}")).text;
        let mut sheet = csv::Reader::from_reader(file.as_bytes());
        let place = sheet.headers().unwrap().iter().position(|name| name == column).unwrap();
        let cells = Vec::from_iter(sheet.records().map(|row| row.unwrap()[place].to_owned()));
        assert_eq!((&cells[0], cells.len()), (&guarded, rows), "{path}");
    }
    let sellers = install.run(&["export", "customers", "--filter", "by=agent"]).expect_code(0).output();
    assert!(sellers.contains("scout,,USDC,1,7,"), "{sellers}");
}
