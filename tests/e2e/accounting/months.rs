use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Json;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::csv_rows;
use crate::support::daemon::Daemon;
use crate::support::install::Install;
use crate::support::node::{Node, calls};
use crate::support::records::*;
use crate::support::runtime::eventually;
use crate::support::shop::Shop;

const GUARANTOR: [u8; 20] = [7; 20];
const EXCHANGE: [u8; 20] = [8; 20];

/// The chain begins on 20 November, so December is the first month that is read in full.
fn shop_in_december(node: Node, install: Install) -> Shop {
    let shop = Shop::on(node, install.set("watch.addresses", [hex(SHOP)]).set("books.time_zone", "America/New_York"));
    shop.daemon.post("/v1/wallets", &json!({"address": hex(GUARANTOR), "role": "guarantor"}));
    shop.pass_until("2026-12-01T04:59:00Z");
    // Still November in New York.
    shop.node.transfer(BOB, SHOP, 500 * DOLLAR);
    shop.pass_until("2026-12-08T15:00:00Z");
    shop
}

fn december() -> Shop {
    let node = Node::start();
    let install = Install::new(&node.url());
    shop_in_december(node, install)
}

impl Shop {
    fn pass_until(&self, time: &str) {
        self.wait(milliseconds(&json!(time)) / 1000 - self.node.now());
    }

    fn refund(&self, id: &str, order_id: &str, units: u128, reason: &str) {
        self.daemon.post("/v1/refunds", &with(refund(id, order_id, units, self.node.now()), "reason", reason));
    }

    fn journal(&self, query: &str) -> String {
        let reply = self.daemon.try_get(&format!("/v1/journal?{query}"));
        assert_eq!(reply.status, 200, "{}", reply.text);
        reply.text
    }
}

fn flows(totals: &Value) -> Value {
    let flows = totals["flows"].as_array().unwrap().iter();
    Value::Object(flows.map(|total| (total["flow"].as_str().unwrap().to_owned(), total["amount"].clone())).collect())
}

/// Each line's account, debit and credit.
fn postings(journal: &str, about: &str) -> Vec<String> {
    let rows = csv_rows(journal).into_iter().filter(|row| row["description"].contains(about));
    rows.map(|row| format!("{}|{}|{}", row["account"], row["debit"], row["credit"])).collect()
}

#[test]
fn a_month_ties_to_the_chain_and_accounts_for_every_unit() {
    let shop = december();
    let items = json!([{"description": "Tea", "amount": "6"}, {"description": "Cup", "amount": "2"}]);
    let itemised =
        with(with(with(order("o1", 10 * DOLLAR, shop.node.now()), "line_items", items), "tax", "1.5"), "fees", "0.5");
    shop.daemon.post("/v1/orders", &itemised);
    shop.node.transfer(ANN, SHOP, 10 * DOLLAR);
    shop.refund("r1", "o1", 3_333_333, "damaged");
    shop.node.transfer(SHOP, ANN, 3_333_333);
    shop.sell("o2");
    shop.refund("r2", "o2", 4 * DOLLAR, "late");
    shop.node.transfer(GUARANTOR, ANN, 4 * DOLLAR);
    shop.node.transfer(BOB, SHOP, 1);
    shop.node.transfer(SHOP, EXCHANGE, 100 * DOLLAR);
    shop.daemon.post("/v1/classifications", &json!({"class": "off_ramp", "counterparty": hex(EXCHANGE), "who": "Mia"}));
    shop.node.pass(7 * DAY);
    shop.daemon.post("/v1/wallets", &rotation(shop.node.now()));
    shop.refund("r3", "o2", 2 * DOLLAR, "late");
    shop.node.transfer(SHOP, ANN, 2 * DOLLAR);
    shop.pass_until("2027-01-02T00:00:00Z");
    shop.node.transfer(SHOP, ANNS_NEW_WALLET, 2 * DOLLAR);
    shop.settle();

    let report = shop.daemon.get("/v1/months/2026-12");
    let usdc = &report["assets"][0];
    assert_eq!(report["tie"]["status"], "tied", "{report}");
    let expected = json!({"payments": "20", "refunds": "-3.333333", "refunds_lost": "-2", "off_ramp": "-100", "unexplained_in": "0.000001", "unexplained_out": "0"});
    assert_eq!(flows(usdc), expected);
    assert_eq!(units(&usdc["opening_balance"]) - units(&usdc["chain_balance"]), 85_333_332);
    assert_eq!((&usdc["closing_balance"], &usdc["paid_by_guarantors"]), (&usdc["chain_balance"], &json!("4")));
    assert_eq!(usdc["refunds_owed"], json!([{"side": "sale", "days": "8-30", "count": 1, "amount": "2"}]));
    assert_eq!(usdc["losses"], json!([{"side": "sale", "lost": "2", "written_off": "0", "open": "2", "at_risk": "0"}]));
    let weeks: Value =
        usdc["by_week"].as_array().unwrap().iter().map(|week| json!([week["week"], week["percent"]])).collect();
    assert_eq!(weeks, json!([["2026-12-07", "36.67"], ["2026-12-14", null]]));
    assert_eq!(usdc["by_counterparty"][0]["reasons"][0], json!({"reason": "late", "count": 1, "amount": "4"}));

    let journal = shop.journal("month=2026-12");
    let spread = [
        "Refunds Given|2.00|",
        "Refunds Given|0.666666|",
        "Sales Tax Payable|0.50|",
        "Fee Income|0.166667|",
        "Refunds Payable||3.333333",
    ];
    assert_eq!(postings(&journal, "Refund r1 of"), spread);
    assert_eq!(postings(&journal, "Refund r2:"), ["Refunds Payable|4.00|", "Due to Guarantors||4.00"]);
    let xero = shop.journal("month=2026-12&layout=xero&by=day");
    assert!(xero.starts_with("*Narration,*Date,Description,*AccountCode,*TaxRate,*Amount\r\n"), "{xero}");
    assert!(xero.contains(",15 Dec 2026,Entries of the day: 2,USDC Wallets,Tax Exempt,-2.00\r\n"), "{xero}");
    assert!(shop.journal("month=2026-12&layout=quickbooks").contains("\nUSDC-2612-1,12/08/2026,USDC Wallets,10.00,,"));

    let Shop { daemon, install, node: _node } = shop;
    daemon.stop();
    let written = |month| install.run(&["journal", "--month", month]).expect_code(0);
    let whole = written("2026-12");
    assert_eq!(whole.stdout.trim_end().replace('\r', ""), journal.trim_end().replace('\r', ""));
    assert_eq!(whole.stderr.trim(), "");
    for (month, why) in [("2026-11", "has been read only from 2026-11-20"), ("2027-01", "The month is not over")] {
        let said = written(month).stderr;
        assert!(said.contains("may lack entries") && said.contains(why), "{said}");
    }
    let printed = install.run(&["report", "--month", "2026-12"]).expect_code(0).stdout;
    assert!(printed.contains("Tied to the chain") && printed.contains("-3.333333"), "{printed}");
}

#[test]
fn a_late_record_leaves_a_closed_month_as_it_was() {
    let shop = december();
    let paid_at = shop.node.now();
    shop.node.transfer(ANN, SHOP, 10 * DOLLAR);
    let close = |month: &str| shop.daemon.try_post(&format!("/v1/months/{month}/close"), &json!({"who": "Mia"}));
    assert!(close("2026-12").problem(409)["detail"].as_str().unwrap().contains("not over"));
    shop.pass_until("2027-01-05T00:00:00Z");
    assert_eq!(shop.daemon.get("/v1/months/2026-12")["earlier_open"], "2026-11");
    assert!(close("2026-12").problem(409)["detail"].as_str().unwrap().contains("Close 2026-11 first"));
    let closed = shop.daemon.post("/v1/months/2026-12/close", &json!({"who": "Mia", "skip_earlier": true}));
    let journal = shop.journal("month=2026-12&layout=quickbooks");
    assert_eq!(
        (&closed["closed"]["who"], &flows(&closed["assets"][0])["unexplained_in"]),
        (&json!("Mia"), &json!("10"))
    );

    shop.daemon.post("/v1/orders", &order("late", 10 * DOLLAR, paid_at));
    shop.daemon.wait_for_status("/v1/orders/late", "paid");
    assert_eq!(shop.daemon.get("/v1/months/2026-12"), closed);
    assert_eq!(shop.journal("month=2026-12&layout=quickbooks"), journal);
    let january = shop.daemon.get("/v1/months/2027-01");
    assert_eq!(flows(&january["assets"][0]["adjustments"]), json!({"payments": "10", "unexplained_in": "-10"}));
    assert_eq!(january["assets"][0]["opening_balance"], closed["assets"][0]["closing_balance"]);
    assert_eq!(json!([january["tie"]["status"], january["tie"]["reasons"]]), json!(["partial", ["month_not_over"]]));
    let mut adjusted = postings(&shop.journal("month=2027-01"), "Adjustment to 2026-12-08");
    adjusted.sort();
    assert_eq!(adjusted, ["Sales||10.00", "Suspense|10.00|", "USDC Wallets|10.00|", "USDC Wallets||10.00"]);

    for (month, why) in [("2026-12", "by Mia"), ("2026-11", "2027-01 is the next")] {
        assert!(close(month).problem(409)["detail"].as_str().unwrap().contains(why));
    }
    shop.pass_until("2027-02-02T00:00:00Z");
    shop.install.run(&["close", "--month", "2027-01", "--who", "Noor"]).expect_code(0);
    assert_eq!(shop.daemon.get("/v1/months/2027-01")["assets"][0]["adjustments"]["count"], 2);
    assert_eq!(shop.daemon.get("/v1/months/2027-02")["assets"][0]["adjustments"]["count"], 0);
    shop.daemon.try_get("/v1/months/2026-13").problem(404);
}

#[test]
fn it_says_when_it_cannot_tie() {
    let (node, lacks_state) = (Node::start(), Arc::new(AtomicBool::new(false)));
    let is_pruned = lacks_state.clone();
    let door = node.behind(move |request| {
        let call =
            calls(request).iter().find(|call| call["method"] == "eth_call" && is_pruned.load(Ordering::Relaxed))?;
        let error = json!({"code": -32000, "message": "missing trie node"});
        Some(Json(json!({"jsonrpc": "2.0", "id": call["id"], "error": error})).into_response())
    });
    let shop = shop_in_december(node, Install::new(&door.url()));
    let tie = |month: &str| {
        let report = shop.daemon.get(&format!("/v1/months/{month}"));
        json!([report["tie"]["status"], report["tie"]["reasons"], report["assets"][0]["difference"]])
    };
    assert_eq!(tie("2026-10"), json!(["unchecked", ["history_not_scanned"], null]));
    assert_eq!(tie("2026-11"), json!(["partial", ["history_not_scanned"], "0"]));
    assert_eq!(tie("2027-01"), json!(["unchecked", ["month_not_over"], null]));
    shop.daemon.try_post("/v1/months/2026-11/close", &json!({"who": "Mia"})).problem(409);

    lacks_state.store(true, Ordering::Relaxed);
    assert_eq!(tie("2026-12"), json!(["unchecked", ["month_not_over", "no_old_state"], null]));
    let closed = shop.daemon.post("/v1/months/2026-11/close", &json!({"who": "Mia", "allow_untied": true}));
    assert_eq!(
        (&closed["tie"]["status"], &flows(&closed["assets"][0])["unexplained_in"]),
        (&json!("unchecked"), &json!("500"))
    );
    assert!(shop.install.run(&["journal", "--month", "2026-11"]).expect_code(0).stderr.contains("closed untied"));
}

#[test]
fn a_missed_unit_shows_as_a_difference() {
    let shop = december();
    shop.node.transfer(BOB, SHOP, 1);
    shop.pass_until("2027-01-02T00:00:00Z");
    let Shop { daemon, install, node: _node } = shop;
    daemon.stop();
    assert_eq!(
        install
            .connect()
            .execute("DELETE FROM transfers WHERE amount = (SELECT amount FROM transfers ORDER BY amount LIMIT 1)"),
        1
    );
    let report = install.run(&["report", "--month", "2026-12", "--format", "json"]).expect_code(1).stdout;
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(json!([report["tie"]["status"], report["assets"][0]["difference"]]), json!(["differs", "0.000001"]));
    assert!(
        install.run(&["close", "--month", "2026-12", "--who", "Mia"]).expect_code(2).stderr.contains("Does not tie")
    );
}

#[test]
fn the_demos_month_ties_out() {
    let daemon = Daemon::demo();
    let paid = &daemon.list("/v1/orders?status=paid")[0]["matches"][0]["timestamp"];
    let report = eventually("the balances", || {
        let report = daemon.get(&format!("/v1/months/{}", &paid.as_str().unwrap()[..7]));
        if report["tie"]["status"] == "unchecked" { Err(report.to_string()) } else { Ok(report) }
    });
    assert_ne!(report["tie"]["status"], "differs", "{report}");
    assert_eq!(report["assets"][0]["difference"], "0");
    assert!(units(&flows(&report["assets"][0])["payments"]) > 0);
    daemon.stop();
}
