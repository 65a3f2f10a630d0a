use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::*;
use crate::accounting::csv_rows;
use crate::support::install::Install;
use crate::support::node::{Node, calls, log_range};

impl Shop {
    pub(super) fn wait_till(&self, time: &str) {
        self.wait(milliseconds(&json!(time)) / 1000 - self.node.now());
    }

    pub(super) fn usdc(&self, month: &str) -> Value {
        self.daemon.get(&format!("/v1/months/{month}"))["assets"][0].clone()
    }

    /// What these months' journals add to an account.
    pub(super) fn posted(&self, months: &[&str], account: &str) -> i128 {
        let rows =
            months.iter().flat_map(|month| csv_rows(&self.daemon.try_get(&format!("/v1/journal?month={month}")).text));
        let side = |text: &str| if text.is_empty() { 0 } else { units(&json!(text)).cast_signed() };
        rows.filter(|row| row["account"] == account).map(|row| side(&row["debit"]) - side(&row["credit"])).sum()
    }
}

/// The chain begins on 20 November.
fn in_december() -> Shop {
    let shop = Shop::open_with(|install| install.set("watch.addresses", [hex(SHOP)]));
    shop.node.transfer(THIEF, CAT, 333 * DOLLAR);
    shop.wait_till("2026-12-08T15:00:00Z");
    shop
}

#[test]
fn a_month_is_closed_only_as_it_was_seen_and_a_correction_in_it_is_an_adjustment() {
    let shop = in_december();
    shop.sell("o1");
    let approved_at = shop.node.now();
    assert!(has(&shop.daemon.get("/v1/months/2026-12")["cannot_close"], "not over"));
    shop.wait_till("2027-01-05T00:00:00Z");
    let close = |tag: &str| {
        shop.ask_with(&shop.daemon.key, "POST /v1/months/2026-12/close", json!({}), Some(("if-match", tag)))
    };
    let seen = shop.etag("/v1/months/2026-12");
    shop.daemon.post("/v1/refunds", &refund("r1", "o1", 9 * DOLLAR, approved_at));
    close(&seen).problem(412);
    let seen = shop.etag("/v1/months/2026-12");
    shop.wait(HOUR);
    close(&seen).success();
    assert!(has(&shop.daemon.get("/v1/months/2026-11")["cannot_close"], "2027-01 is the next"));

    let frozen = shop.usdc("2026-12");
    shop.owner("PATCH /v1/refunds/r1", json!({"amount": "6", "why": "upside down"}));
    assert_eq!(shop.usdc("2026-12"), frozen);
    let lines = columns(&shop.usdc("2027-01")["adjustments"]["entries"][0]["lines"], &["account", "amount"]);
    assert_eq!(lines, json!([["refunds_payable", "3"], ["refunds", "-3"]]));
}

#[test]
fn a_wallet_that_becomes_ours_after_a_close_brings_its_balance_by_a_line_and_an_entry() {
    let shop = in_december();
    shop.sell("o1");
    shop.node.transfer(THIEF, CAT, 7 * DOLLAR);
    shop.wait_till("2027-01-05T00:00:00Z");
    shop.owner("POST /v1/months/2026-12/close", json!({}));
    shop.owner("POST /v1/wallets", json!({"address": hex(CAT), "role": "ours"}));
    shop.wait_till("2027-02-05T00:00:00Z");

    let january = shop.usdc("2027-01");
    let bridge = columns(&january["adjustments"]["flows"], &["flow", "amount"]);
    // The test token gives every address a billion to begin with.
    assert_eq!(bridge, json!([["addresses", "1000000333"], ["unexplained_in", "7"]]));
    let balance = |field: &str| units(&january[field]);
    assert_eq!(
        (balance("opening_balance") - balance("previous_closing_balance"), balance("opening_difference")),
        (1_000_000_340 * DOLLAR, 0)
    );
    let months = ["2026-12", "2027-01", "2027-02"];
    assert_eq!(shop.posted(&months, "USDC Wallets"), 1_000_000_350_000_000);
    shop.owner("POST /v1/months/2027-01/close", json!({}));
    assert_eq!(
        (shop.posted(&months, "USDC Wallets"), &shop.usdc("2027-02")["adjustments"]["count"]),
        (1_000_000_350_000_000, &json!(0))
    );

    shop.owner(&format!("PATCH /v1/wallets/{}", hex(CAT)), json!({"role": "counterparty"}));
    shop.settle();
    assert_eq!([shop.posted(&months, "USDC Wallets"), shop.posted(&months, "Opening Balances")], [10_000_000, 0]);
}

#[test]
fn a_buyers_written_off_loss_leaves_its_cash_and_the_month_still_ties() {
    let shop = in_december();
    shop.node.transfer(THIEF, ANN, 50 * DOLLAR);
    let purchase = with(with(order("p1", DOLLAR, shop.node.now()), "side", "purchase"), "payee", hex(BOB));
    shop.daemon.post("/v1/orders", &purchase);
    shop.node.transfer(ANN, BOB, DOLLAR);
    shop.wait(60);
    shop.daemon.post("/v1/wallets", &rotation(shop.node.now()));
    shop.daemon.post("/v1/refunds", &refund("r1", "p1", DOLLAR, shop.node.now()));
    shop.wait(5);
    shop.node.transfer(BOB, ANN, DOLLAR);
    shop.settle();
    shop.daemon.wait_for_status("/v1/refunds/r1", "stranded");
    let made = shop
        .owner("POST /v1/write-offs", json!({"what": "loss", "refund_id": "r1", "approver": "eve", "why": "no key"}));
    // A write-off is dated by the wall clock.
    let after = |months: u32| {
        let number = |range: std::ops::Range<usize>| made["at"].as_str().unwrap()[range].parse::<u32>().unwrap();
        let count = number(0..4) * 12 + number(5..7) - 1 + months;
        format!("{}-{:02}", count / 12, count % 12 + 1)
    };
    let (month, next_month) = (after(0), after(1));
    shop.wait_till(&format!("{}-02T00:00:00Z", after(2)));

    let mut months = vec!["2026-12", &month];
    months.dedup();
    assert_eq!(shop.posted(&months, "USDC Wallets"), 49_000_000);
    let [report, next_report] = [&month, &next_month].map(|month| shop.usdc(month));
    assert_eq!([&report["written_off_on_chain"], &report["difference"], &next_report["difference"]], ["1", "0", "0"]);
    assert_eq!(next_report["opening_balance"], report["closing_balance"]);
    assert_eq!(shop.daemon.get(&format!("/v1/months/{month}"))["tie"]["status"], "tied");
}

#[test]
fn what_is_still_owed_of_a_late_refund_stays_overdue_and_the_soonest_due_comes_first() {
    let shop = Shop::open();
    shop.miss_a_refund();
    shop.node.transfer(SHOP, ANN, 4 * DOLLAR);
    shop.wait(HOUR);
    shop.daemon.wait_for_status("/v1/refunds/r1", "short");
    assert_eq!(shop.total("overdue"), "6");

    let now = shop.node.now();
    let later = (0..150).map(|number| refund(&format!("later {number}"), "o1", DOLLAR, now + number));
    let dust = (0..10).map(|number| refund(&format!("dust {number}"), "o1", 1, now - 60));
    shop.daemon.post(
        "/v1/refunds",
        &dust.chain(later).chain([with(refund("soon", "o1", DOLLAR, now), "due_at", rfc3339(now + HOUR))]).collect(),
    );
    let soonest = shop.daemon.get("/v1/refunds?status=pending&sort=due&limit=2");
    assert_eq!(columns(&soonest["data"], &["id"]), json!([["soon"], ["later 0"]]));
}

#[test]
fn an_export_has_what_the_screen_shows_and_still_imports_as_known() {
    let shop = Shop::open();
    shop.daemon.post("/v1/orders", &with(order("o1", 10 * DOLLAR, shop.node.now()), "payer", Value::Null));
    shop.node.transfer(ANN, SHOP, 10 * DOLLAR);
    shop.wait(HOUR);
    let shown = shop.daemon.post("/v1/refunds", &refund("r1", "o1", DOLLAR, shop.node.now()));
    for (kind, column, value) in [("orders", "payer", &shown["owed_to"]), ("refunds", "due_at", &shown["due_at"])] {
        let file = shop.daemon.try_get(&format!("/v1/exports/{kind}")).text;
        assert_eq!(csv_rows(&file)[0][column], *value);
        assert_eq!(shop.import(&shop.daemon.key, kind, &file).success()["known"], 1);
    }
}

#[test]
fn a_journal_warns_of_its_length_and_of_names_where_xero_needs_codes() {
    let shop = in_december();
    for number in 0..501 {
        shop.node.transfer(BOB, SHOP, DOLLAR + number);
    }
    shop.wait_till("2027-01-05T00:00:00Z");
    let warnings =
        |query: &str| shop.daemon.get(&format!("/v1/journal?month=2026-12&preview=true&{query}"))["warnings"].clone();
    let xero = warnings("layout=xero");
    assert!(has(&xero[0], "300 lines") && has(&xero[1], "cash, unexplained"), "{xero}");
    assert!(has(&warnings("layout=quickbooks")[0], "1000 lines"));
    assert_eq!(warnings("layout=quickbooks&by=day"), json!([]));
}

#[test]
fn abandoned_reports_let_go_of_their_jobs_and_a_first_scan_shows_no_balance() {
    let node = Node::start();
    let first_block = node.head();
    node.transfer(BOB, SHOP, 5 * DOLLAR);
    node.pass(15 * DAY);
    let (stalled, refuses_history) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(true)));
    let (is_stalled, refuses, recent) = (stalled.clone(), refuses_history.clone(), node.head() - 1_000);
    let gate = node.behind(move |request| {
        let is_old = calls(request).iter().any(|call| log_range(call).is_some_and(|range| *range.start() < recent));
        let is_balance = calls(request).iter().any(|call| call["method"] == "eth_call");
        let is_refused = (is_old && refuses.load(Relaxed)) || (is_balance && is_stalled.load(Relaxed));
        is_refused.then(|| (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response())
    });
    let install = Install::new(&gate.url()).set("watch.addresses", [hex(SHOP)]).set("chain.start_block", first_block);
    let shop = Shop { daemon: install.start(), install, node };
    shop.node.pass(5);
    let report = shop
        .daemon
        .wait_until("/v1/months/2026-12", "a scan", |report| has(&report["tie"]["message"], "read only from"));
    assert!(
        has(&report["tie"]["message"], "still being read") && report["assets"][0]["opening_balance"].is_null(),
        "{report}"
    );
    refuses_history.store(false, Relaxed);
    shop.settle();

    stalled.store(true, Relaxed);
    for _ in 0..4 {
        let report = shop.daemon.request(Method::GET, "/v1/months/2026-12").timeout(Duration::from_millis(300));
        assert!(http::try_send(report).is_err());
    }
    assert_eq!(shop.daemon.try_get("/v1/exports/orders").status, 200);
}
