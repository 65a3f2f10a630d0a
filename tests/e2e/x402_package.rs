//! The programs in `examples/x402` pay each other through the official x402 packages and ours, on anvil with
//! Circle's token. The tests post no record: the books hold only what the package reported.

use std::path::{Path, PathBuf};
use std::process::Command;

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::support::anvil::Anvil;
use crate::support::daemon::Daemon;
use crate::support::install::Install;
use crate::support::process::{Finished, Process};
use crate::support::records::*;
use crate::support::runtime::{Server, eventually};
use crate::support::skip_outside_ci;
use crate::support::token::OPERATOR;

const WEATHER: u128 = DOLLAR / 4;
const FORECAST: u128 = 3 * DOLLAR / 4;

fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("examples/x402/dist/{name}.js"))
}

/// An example that reports to `url`, and has its spool in the install's folder.
fn example(name: &str, install: &Install, url: &str) -> Command {
    let mut node = install.command("node");
    // There is none before the first start.
    let key = std::fs::read_to_string(install.database().with_extension("key")).ok();
    node.arg(script(name))
        .env("SETTLEWATCH_URL", url)
        .envs(key.as_ref().map(|key| ("SETTLEWATCH_KEY", key.trim())))
        .env("PORT", "0");
    node
}

/// A seller with its facilitator and its own settlewatch.
struct Market {
    url: String,
    _servers: [Process; 2],
    daemon: Daemon,
    install: Install,
    anvil: Anvil,
}

impl Market {
    /// Outside CI, the test is skipped where the examples are not built.
    fn open() -> Option<Self> {
        if !script("seller").exists() {
            skip_outside_ci("it needs the examples, which scripts/test-package builds");
            return None;
        }
        let anvil = Anvil::with_usdc();
        // The x402 packages go by the wall clock, and the token by the chain's.
        anvil.call("anvil_removeBlockTimestampInterval", json!([]));
        anvil.pass(jiff::Timestamp::now().as_second().unsigned_abs() - anvil.now());
        anvil.confirm();

        let install = Install::new(&anvil.url()).set("x402.refund_undelivered", ["sales"]);
        let daemon = install.start();
        let serve = |name, settings: [(&str, &str); 2]| {
            let mut process = Process::spawn(example(name, &install, &daemon.url).envs(settings));
            (format!("http://{}", process.address_after("listening on http://")), process)
        };
        let (facilitator_url, facilitator) =
            serve("facilitator", [("RPC_URL", &anvil.url()), ("FACILITATOR_ADDRESS", &hex(OPERATOR))]);
        let (url, seller) = serve("seller", [("FACILITATOR_URL", &facilitator_url), ("PAY_TO", &hex(SHOP))]);
        Some(Self { url, _servers: [seller, facilitator], daemon, install, anvil })
    }

    /// Runs the buyer as Ann, to its end.
    fn buy(&self, buyer: &mut Command, paths: &[&str]) -> Finished {
        buyer.env("BUYER_KEY", hex(ANNS_KEY)).env("RUN_ID", "run-1");
        Process::spawn(buyer.args(paths.iter().map(|path| format!("{}{path}", self.url)))).wait()
    }

    /// Waits until the orders, oldest first, are these: path, status, paid, refunded and what came back.
    #[track_caller]
    fn expect_orders(&self, daemon: &Daemon, side: &str, expected: &[(&str, &str, u128, u128, &str)]) -> Vec<Value> {
        eventually(&format!("each {side} to be in the books"), || {
            let mut orders = daemon.list("/v1/orders");
            orders.sort_by_key(|order| milliseconds(&order["created_at"]));
            let rows = orders.iter().map(|order| {
                let text = |field: &str| order[field].as_str().unwrap_or_default();
                assert_eq!(text("side"), side);
                assert_eq!((bytes(&order["payer"]), bytes(&order["payee"])), (ANN, SHOP));
                let path = text("resource").trim_start_matches(&self.url);
                (path, text("status"), units(&order["paid"]), units(&order["refunded"]), text("delivery_outcome"))
            });
            let rows: Vec<_> = rows.collect();
            if rows == expected { Ok(orders) } else { Err(format!("{rows:?}")) }
        })
    }
}

/// Waits for the case engine to give that verdict, and returns all that it has said.
#[track_caller]
fn wait_for_verdict(engine: &Process, verdict: &str) -> Vec<Value> {
    eventually(&format!("a case to be {verdict}"), || {
        let said: Vec<Value> = engine.output().lines().filter_map(|line| line.parse().ok()).collect();
        if said.last().is_some_and(|case| case["verdict"] == verdict) { Ok(said) } else { Err(engine.output()) }
    })
}

#[test]
fn real_payments_a_failure_its_refund_and_a_double_payment_reach_both_sides_books() {
    let Some(market) = Market::open() else { return };
    let (anvil, sales) = (&market.anvil, &market.daemon);
    let buyers = Install::new(&anvil.url()).set("x402.refund_undelivered", ["purchases"]);
    let buyers = buyers.set("limits.repeat_window", "10m");
    let purchases = buyers.start();
    let engine = Process::spawn(example("case-engine", &market.install, &sales.url).env("POLL_MS", "50"));

    let paths = ["/weather/lisbon", "/forecast/atlantis", "/weather/atlantis", "/weather/oslo", "/weather/oslo"];
    let bought = market.buy(&mut example("buyer", &buyers, &purchases.url), &paths).expect_code(0);
    let statuses: Vec<_> = bought.stdout.lines().map(|line| &line[..3]).collect();
    assert_eq!(statuses, ["200", "503", "503", "200", "200"], "{}", bought.output());
    anvil.confirm();

    let mut books = [
        (paths[0], "paid", WEATHER, 0, "delivered"),
        (paths[1], "paid", FORECAST, 0, "failed"),
        // Its handler ran before the charge, so it cost nothing.
        (paths[2], "pending", 0, 0, "failed"),
        (paths[3], "paid", WEATHER, 0, "delivered"),
        (paths[4], "paid", WEATHER, 0, "delivered"),
    ];
    let sold = market.expect_orders(sales, "sale", &books);
    let purchased = market.expect_orders(&purchases, "purchase", &books);
    for (sale, purchase) in sold.iter().zip(&purchased) {
        assert_eq!((&sale["id"], &sale["nonce"]), (&purchase["id"], &purchase["nonce"]));
        assert_eq!(sale["matches"][0]["tx_hash"], purchase["matches"][0]["tx_hash"]);
        assert_eq!((&purchase["agent"], &purchase["run_id"]), (&json!("weather-agent"), &json!("run-1")));
        assert_eq!(purchase["refund_contact"], "mailto:refunds@example.com");
    }
    assert_eq!(units(&purchases.wait_for_alert("resource_paid_twice")["amount"]), WEATHER);
    for daemon in [sales, &purchases] {
        assert_eq!(units(&daemon.wait_for_alert("paid_not_delivered")["amount"]), FORECAST);
    }

    wait_for_verdict(&engine, "not_found");
    let sent = anvil.transfer(SHOP, ANN, FORECAST);
    wait_for_verdict(&engine, "confirming");
    anvil.confirm();
    let said = wait_for_verdict(&engine, "found");
    let (closed, before) = said.split_last().unwrap();
    assert!(before.iter().all(|case| case["state"] == "open" && case["case"] == closed["case"]), "{said:?}");
    assert_eq!(closed["state"], "closed");

    // Past the unused authorization's expiry, and every wait before an alert.
    anvil.pass(2 * HOUR);
    let block = anvil.confirm();
    (books[1].3, books[2].1) = (FORECAST, "expired");
    for (daemon, side, alerts) in [(sales, "sale", vec![]), (&purchases, "purchase", vec!["resource_paid_twice"])] {
        daemon.wait_for_final(block);
        market.expect_orders(daemon, side, &books);
        let [refund] = &daemon.list("/v1/refunds")[..] else { panic!("the {side} should have one refund") };
        assert_eq!((&refund["id"], &refund["order_id"]), (&closed["case"], &sold[1]["id"]));
        assert_eq!(refund["status"], "settled");
        assert_eq!(refund["matches"][0]["tx_hash"], sent["transactionHash"]);
        assert_eq!(daemon.open_alert_kinds(), alerts);
    }
}

#[test]
fn a_payment_made_during_an_outage_is_reported_by_the_next_run_and_counts_against_its_cap() {
    let Some(market) = Market::open() else { return };
    let buyers = Install::new(&market.anvil.url()).set("limits.per_run", "0.60");
    let unavailable = axum::Router::new().fallback(async || StatusCode::SERVICE_UNAVAILABLE);
    let outage = Server::spawn(|listener| axum::serve(listener, unavailable).into_future());
    let first = market.buy(&mut example("buyer", &buyers, &outage.url()), &["/weather/lisbon"]).expect_code(0);
    assert_eq!(first.stdout, "200 {\"celsius\":16}\n");
    assert!(first.stderr.contains("kept and sent again"), "{}", first.stderr);
    market.anvil.confirm();

    let purchases = buyers.start();
    let mut asking = example("buyer", &buyers, &purchases.url);
    let second = market.buy(asking.env("ASK", "1"), &["/weather/oslo", "/weather/lisbon"]).expect_code(1);
    let (allowed, refused) = second.stdout.split_once('\n').unwrap();
    assert_eq!(allowed, "200 {\"celsius\":-4}");
    assert!(refused.contains("settlewatch refused it: run_over_cap"), "{refused}");

    market.anvil.confirm();
    let books = ["/weather/lisbon", "/weather/oslo"].map(|path| (path, "paid", WEATHER, 0, "delivered"));
    market.expect_orders(&purchases, "purchase", &books);
    market.expect_orders(&market.daemon, "sale", &books);
}
