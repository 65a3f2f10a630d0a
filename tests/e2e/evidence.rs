//! An order's evidence package, and `verify-evidence`.

use alloy_primitives::hex;
use reqwest::Method;
use serde_json::{Value, json};
use settlewatch_devchain::Tx;
use sha2::{Digest, Sha256};

use crate::support::http;
use crate::support::install::{BINARY, Install};
use crate::support::process::{Finished, Process};
use crate::support::records::*;
use crate::support::shop::Shop;

const MARKUP: &str = "</td><script>alert(1)</script>&amp;\u{202e}";

/// Runs in an empty folder, with no config and no database.
pub fn verify(shop: &Shop, package: &str) -> Finished {
    let outsider = Install::new(&shop.node.url());
    outsider.write("evidence.json", package);
    let arguments = ["verify-evidence", "evidence.json", "--rpc-url", &shop.node.url()];
    let finished = Process::spawn(outsider.command(BINARY).args(arguments)).wait();
    assert!(!outsider.database().exists());
    finished
}

/// The package of `o1`, which must pass.
#[track_caller]
fn package(shop: &Shop) -> Value {
    shop.settle();
    let reply = shop.daemon.try_get("/v1/orders/o1/evidence");
    verify(shop, &reply.text).expect_code(0);
    reply.success()
}

/// As a forger would, who has read how the digest is made.
fn resealed(mut package: Value) -> String {
    package.as_object_mut().unwrap().remove("digest");
    package.sort_all_objects();
    let digest = format!("sha256:{}", hex::encode(Sha256::digest(package.to_string())));
    with(package, "digest", digest).to_string()
}

fn changed(package: &Value, pointer: &str, value: impl Into<Value>) -> Value {
    let mut package = package.clone();
    *package.pointer_mut(pointer).unwrap() = value.into();
    package
}

/// The pointer to every string that reads as an amount.
fn amounts(value: &Value, at: &str) -> Vec<String> {
    match value {
        Value::Object(fields) => {
            fields.iter().flat_map(|(name, field)| amounts(field, &format!("{at}/{name}"))).collect()
        }
        Value::Array(items) => {
            items.iter().zip(0..).flat_map(|(item, n)| amounts(item, &format!("{at}/{n}"))).collect()
        }
        Value::String(text) if text.chars().all(|c| c.is_ascii_digit() || c == '.') => vec![at.to_owned()],
        _ => Vec::new(),
    }
}

/// An order of 100 with an amount in every place that can hold one.
fn eventful() -> Shop {
    let shop = Shop::open();
    let (daemon, node) = (&shop.daemon, &shop.node);
    let mut o1 = with(order("o1", 100 * DOLLAR, node.now()), "metadata", json!({"quoted": "99.5", "note": MARKUP}));
    o1["line_items"] = json!([{"description": MARKUP, "amount": "60"}, {"description": "Thé", "amount": "30"}]);
    daemon.post("/v1/orders", &with(with(o1, "tax", "7.5"), "fees", "2.5"));
    node.transfer(ANN, SHOP, 100 * DOLLAR);
    node.transfer(SHOP, ANN, 3 * DOLLAR);
    node.pass(HOUR);

    daemon.post("/v1/refunds", &with(refund("r1", "o1", 25 * DOLLAR, node.now()), "reason", MARKUP));
    let credit = json!({"channel": "credit", "amount": "5", "reference": "c1", "accepted_by": "Ann"});
    daemon.post("/v1/refunds/r1/settlements", &credit);
    let shared = hex(node.transfer(SHOP, BOB, 32 * DOLLAR));
    shop.settle();
    let transfer_id = &daemon.list(&format!("/v1/transfers?tx_hash={shared}"))[0]["id"];
    let decision = json!({"action": "match", "transfer_id": transfer_id, "refund_id": "r1", "amount": "20", "who": MARKUP, "why": "Bob collects"});
    daemon.post("/v1/decisions", &decision);

    daemon.post("/v1/wallets", &with(rotation(node.now()), "label", MARKUP));
    daemon.post("/v1/refunds", &refund("r2", "o1", 11 * DOLLAR, node.now()));
    node.transfer(SHOP, ANN, 11 * DOLLAR);
    shop.settle();
    daemon.wait_for_status("/v1/refunds/r1", "settled");
    daemon.wait_for_status("/v1/refunds/r2", "stranded");
    daemon.wait_for_history("/v1/refunds/r2");
    daemon.post(
        "/v1/write-offs",
        &json!({"what": "loss", "refund_id": "r2", "who": "dana", "approver": "lee", "why": "gone"}),
    );
    shop
}

#[test]
fn a_package_with_any_one_amount_changed_fails() {
    let shop = eventful();
    let package = package(&shop);
    assert_eq!(package["order"], shop.daemon.get("/v1/orders/o1"));
    assert_eq!(package["refunds"], json!(shop.daemon.list("/v1/refunds")));
    let receipt = json!({"kind": "partial", "asset": "USDC", "paid": "100", "received": "23", "settled_elsewhere": "5", "outstanding": "11", "denied": "0"});
    assert_eq!(package["receipt"], receipt);
    assert!(amounts(&package, "").len() >= 40);
    let only_our_word = ["/decisions/0/amount", "/order/metadata/quoted", "/write_offs/0/amount"];
    assert_eq!(change_each_amount(&shop, &package), only_our_word);
}

/// Expects each change to fail. Returns those that pass once the digest is made anew.
fn change_each_amount(shop: &Shop, package: &Value) -> Vec<String> {
    verify(shop, &resealed(package.clone())).expect_code(0);
    let mut pointers = amounts(package, "");
    pointers.retain(|pointer| {
        let forged = changed(package, pointer, decimal(units(package.pointer(pointer).unwrap()) + 1));
        assert!(verify(shop, &forged.to_string()).expect_code(1).stdout.contains("digest"), "{pointer}");
        verify(shop, &resealed(forged)).code != Some(1)
    });
    pointers.sort();
    pointers
}

#[test]
fn an_escrow_payment_is_checked_against_the_contracts_events() {
    let (shop, recorded): (_, Value) =
        (Shop::open(), serde_json::from_str(include_str!("escrow/recorded.json")).unwrap());
    let o1 = with(order("o1", 10 * DOLLAR, shop.node.now()), "nonce", recorded["captured"]["nonce"].clone());
    shop.daemon.post("/v1/orders", &with(o1, "scheme", "auth-capture"));
    for (step, number) in recorded["captured"]["steps"].as_array().unwrap().iter().zip(1..) {
        let logs = step["logs"].as_array().unwrap().iter().map(crate::escrow::event).collect();
        shop.node.chain().include(Tx { logs, ..Tx::new([number; 32]) });
        shop.settle();
    }
    shop.daemon.wait_until("/v1/orders/o1", "the refund", |order| order["refunded"] == "3");
    let package = package(&shop);
    assert_eq!(
        (&package["receipt"]["kind"], &package["order"]["escrow"]["refundable"]),
        (&json!("partial"), &json!("7"))
    );
    // An escrow's price is only a ceiling.
    assert_eq!(change_each_amount(&shop, &package), ["/order/amount"]);

    let deadline = package["order"]["escrow"]["capture_deadline"].to_string();
    let later = package.to_string().replace(&deadline, "\"2030-01-01T00:00:00Z\"");
    for forged in [serde_json::from_str(&later).unwrap(), changed(&package, "/transfers/0/escrow/step", "funding")] {
        assert!(verify(&shop, &resealed(forged)).expect_code(1).stdout.contains("the contract's events"));
    }
}

#[test]
fn a_forgery_that_adds_up_still_fails_against_the_chain() {
    let shop = Shop::open();
    shop.sell("o1");
    let package = package(&shop);
    let text = package.to_string();
    let everywhere =
        |old: &Value, new: Value| serde_json::from_str(&text.replace(&old.to_string(), &new.to_string())).unwrap();
    let transfer = &package["transfers"][0];
    for (forged, fault) in [
        (everywhere(&transfer["amount"], json!("11")), "transfers[0].amount: is 11, but the chain says 10"),
        (everywhere(&transfer["to"], json!(hex(BOB))), "transfers[0].to"),
        (everywhere(&transfer["from"], json!(hex(BOB))), "transfers[0].from"),
        (everywhere(&transfer["asset"], json!("EURC")), "transfers[0].asset"),
        (everywhere(&transfer["timestamp"], json!(rfc3339(1))), "transfers[0].timestamp"),
        (everywhere(&transfer["tx_hash"], json!(hex([9; 32]))), "knows no transaction"),
        (changed(&package, "/transfers/0/block_hash", hex([9; 32])), "transfers[0].block_hash"),
        (changed(&package, "/transfers/0/block_number", 7), "transfers[0].block_number"),
        (changed(&package, "/transfers/0/nonce", hex([9; 32])), "transfers[0].nonce"),
        (changed(&package, "/transfers", json!([])), "agrees with none"),
        (changed(&package, "/transfers", json!([transfer, transfer])), "listed twice"),
        (changed(&package, "/order/payee", hex(BOB)), "not from the payer to the payee"),
        (changed(&package, "/order/amount", "9"), "order.status"),
    ] {
        let output = verify(&shop, &resealed(forged)).expect_code(1).stdout;
        assert!(output.contains(fault), "{fault} is not in {output}");
    }

    for (file, cause) in [
        (String::new(), "not an evidence package"),
        (text[..text.len() / 2].to_owned(), "line 1 column"),
        (changed(&package, "/version", 2).to_string(), "has version 2"),
        (changed(&package, "/chain_id", 84532).to_string(), "is on chain 8453"),
        (changed(&package, "/transfers/0/block_number", 99_000_000).to_string(), "the node is at block"),
        (text.replacen('{', &format!("{{\"deep\":{}{},", "[".repeat(5000), "]".repeat(5000)), 1), "nested deeper"),
    ] {
        let error = verify(&shop, &file).expect_code(2).stderr;
        assert!(error.contains(cause), "{cause} is not in {error}");
    }
    verify(&shop, &format!("\u{feff}{package:#}").replace('\n', "\r\n")).expect_code(0);
    verify(&shop, &text.replacen('{', "{\"issued_at\":null,", 1)).expect_code(1);

    shop.node.chain().reorg(200);
    shop.node.pass(60);
    verify(&shop, &text).expect_code(1);
}

#[test]
fn a_receipt_counts_only_money_that_has_arrived() {
    let shop = Shop::open();
    shop.sell("o1");
    let kind = || package(&shop)["receipt"]["kind"].take();
    for (id, dollars, before, after) in [("r1", 4, Value::Null, "partial"), ("r2", 6, json!("partial"), "full")] {
        shop.daemon.post("/v1/refunds", &refund(id, "o1", dollars * DOLLAR, shop.node.now()));
        assert_eq!(kind(), before);
        shop.node.transfer(SHOP, ANN, dollars * DOLLAR);
        shop.settle();
        shop.daemon.wait_for_status(&format!("/v1/refunds/{id}"), "settled");
        assert_eq!(kind(), after);
    }
    shop.daemon.post("/v1/wallets", &rotation(shop.node.now() - HOUR));
    assert_eq!(kind(), Value::Null, "stranded money is no refund");
    shop.daemon.try_get("/v1/orders/o2/evidence").problem(404);
}

#[test]
fn a_denied_case_has_a_rejected_receipt() {
    let shop = Shop::open();
    shop.sell("o1");
    shop.daemon.post("/v1/refunds", &json!({"id": "r1", "order_id": "o1", "amount": "8", "case_id": "case-7"}));
    assert_eq!(package(&shop)["receipt"], Value::Null);
    shop.daemon.post("/v1/refunds/r1/deny", &json!({"why": "delivered as described"}));
    let package = package(&shop);
    assert_eq!((&package["receipt"]["kind"], &package["receipt"]["denied"]), (&json!("rejected"), &json!("8")));
    verify(&shop, &resealed(changed(&package, "/receipt/kind", "full"))).expect_code(1);
    let page = shop.daemon.try_get("/v1/orders/o1/evidence?format=html").text;
    assert!(["Refund rejected", "case-7", "delivered as described"].iter().all(|shown| page.contains(shown)), "{page}");
}

#[test]
fn the_refunds_of_an_adopted_order_are_in_the_package_of_the_one_that_took_over() {
    let shop = Shop::open_with(|install| install.set("watch.addresses", [hex(SHOP)]).set("watch.adopt", "sales"));
    let created_at = shop.node.now();
    shop.node.transfer(ANN, SHOP, 10 * DOLLAR);
    shop.wait(HOUR);
    let adopted = shop.daemon.wait_until("/v1/orders", "an adopted order", |list| list["data"][0].is_object());
    let adopted = adopted["data"][0]["id"].as_str().unwrap();
    shop.daemon.post("/v1/refunds", &refund("r1", adopted, 10 * DOLLAR, shop.node.now()));
    shop.node.transfer(SHOP, ANN, 10 * DOLLAR);
    shop.daemon.post("/v1/orders", &order("o1", 10 * DOLLAR, created_at));
    shop.settle();
    shop.daemon.wait_for_status("/v1/refunds/r1", "settled");
    assert_eq!(package(&shop)["receipt"]["kind"], "full");
    verify(&shop, &shop.daemon.try_get(&format!("/v1/orders/{adopted}/evidence")).text).expect_code(0);
}

#[test]
fn the_page_shows_the_receipt_and_keeps_text_as_text() {
    let shop = eventful();
    let package = package(&shop);
    let page = http::send(shop.daemon.request(Method::GET, "/v1/orders/o1/evidence").header("accept", "text/html,*/*"));
    assert_eq!(page.headers["content-type"], "text/html; charset=utf-8");
    assert!(!page.headers["content-security-policy"].to_str().unwrap().contains("script-src"));
    assert!(!page.text.contains("<script") && !page.text.contains('\u{202e}'));
    let escaped = "&lt;/td&gt;&lt;script&gt;alert(1)&lt;/script&gt;&amp;amp;\\u{202e}";
    assert_eq!(page.text.matches(escaped).count(), package.to_string().matches(MARKUP).count());
    for shown in ["Refunded in part", "23.00 USDC", package["transfers"][0]["block_hash"].as_str().unwrap()] {
        assert!(page.text.contains(shown), "{shown}");
    }
    assert!(shop.daemon.try_get("/v1/orders/o1/evidence?format=html").text.starts_with("<!doctype html>"));
    assert_eq!(shop.daemon.try_get("/v1/orders/o1/evidence?format=pdf").problem(400)["field"], "format");
}
