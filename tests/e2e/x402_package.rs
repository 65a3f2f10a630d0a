//! The programs in `examples/x402` and `examples/python` pay each other through the official x402 packages and ours, on anvil with
//! Circle's token. The tests post no record: the books hold only what the package reported.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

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

#[derive(Clone, Copy)]
enum Language {
    TypeScript,
    Python,
}
use Language::{Python, TypeScript};

impl Language {
    /// The program that runs an example, and the example.
    fn program(self, name: &str) -> [PathBuf; 2] {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        match self {
            TypeScript => ["node".into(), root.join(format!("examples/x402/dist/{name}.js"))],
            Python => [root.join("target/python/bin/python"), root.join(format!("examples/python/{name}.py"))],
        }
    }
}

/// An example that reports to `url`, and has its spool in the install's folder.
fn example(language: Language, name: &str, install: &Install, url: &str) -> Command {
    let [program, script] = language.program(name);
    let mut command = install.command(program.to_str().unwrap());
    // There is none before the first start.
    let key = std::fs::read_to_string(install.database().with_extension("key")).ok();
    command
        .arg(script)
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("SETTLEWATCH_URL", url)
        .envs(key.as_ref().map(|key| ("SETTLEWATCH_KEY", key.trim())))
        .env("PORT", "0");
    command
}

/// Passes requests on to the facilitator. While `loses_answers` is set, a settlement ends in a gateway's timeout.
fn gateway_to(facilitator: String, loses_answers: Arc<AtomicBool>) -> Server {
    let client = settlewatch_chain::http_client::new(&facilitator.parse().unwrap()).unwrap();
    let json = [("content-type", "application/json")];
    let pass_on = async move |method: axum::http::Method, uri: axum::http::Uri, body: axum::body::Bytes| {
        let request = client.request(method, format!("{facilitator}{uri}")).header(json[0].0, json[0].1);
        let answer = request.body(body).send().await.unwrap();
        match uri.path() == "/settle" && loses_answers.load(Relaxed) {
            true => (StatusCode::GATEWAY_TIMEOUT, json, "upstream request timeout".into()),
            false => (answer.status(), json, answer.text().await.unwrap()),
        }
    };
    Server::spawn(|listener| axum::serve(listener, axum::Router::new().fallback(pass_on)).into_future())
}

/// A seller with its facilitator and its own settlewatch.
struct Market {
    url: String,
    _servers: [Process; 2],
    _proxy: Server,
    /// While set, the facilitator settles, and its answer never reaches the seller.
    loses_answers: Arc<AtomicBool>,
    daemon: Daemon,
    install: Install,
    anvil: Anvil,
}

impl Market {
    /// Outside CI, the test is skipped where the examples are not built.
    fn open(language: Language) -> Option<Self> {
        let has_python = !matches!(language, Python) || Python.program("seller")[0].exists();
        if !(TypeScript.program("facilitator")[1].exists() && has_python) {
            skip_outside_ci("it needs the examples, which scripts/test-package and scripts/test-python build");
            return None;
        }
        let anvil = Anvil::with_usdc();
        // The x402 packages go by the wall clock, and the token by the chain's.
        anvil.call("anvil_removeBlockTimestampInterval", json!([]));
        anvil.pass(jiff::Timestamp::now().as_second().unsigned_abs() - anvil.now());
        anvil.confirm();

        let install =
            Install::new(&anvil.url()).set("x402.refund_undelivered", ["sales"]).set("link.listen", "127.0.0.1:0");
        let daemon = install.start();
        let serve = |language, name, settings: [(&str, &str); 2]| {
            let mut process = Process::spawn(example(language, name, &install, &daemon.url).envs(settings));
            (format!("http://{}", process.address_after("listening on http://")), process)
        };
        let (facilitator_url, facilitator) =
            serve(TypeScript, "facilitator", [("RPC_URL", &anvil.url()), ("FACILITATOR_ADDRESS", &hex(OPERATOR))]);
        let loses_answers = Arc::new(AtomicBool::new(false));
        let proxy = gateway_to(facilitator_url, loses_answers.clone());
        let (url, seller) = serve(language, "seller", [("FACILITATOR_URL", &proxy.url()), ("PAY_TO", &hex(SHOP))]);
        Some(Self { url, _servers: [seller, facilitator], _proxy: proxy, loses_answers, daemon, install, anvil })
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

macro_rules! in_both_languages {
    ($($story:ident),+) => {
        mod typescript {
            $(#[test] fn $story() { super::$story(super::TypeScript) })+
        }
        mod python {
            $(#[test] fn $story() { super::$story(super::Python) })+
        }
    };
}

in_both_languages!(
    real_payments_a_failure_its_refund_and_a_double_payment_reach_both_sides_books,
    a_payment_made_during_an_outage_is_reported_by_the_next_run_and_counts_against_its_cap,
    a_settlement_whose_answer_is_lost_is_paid_and_not_delivered_on_both_sides,
    an_agent_answers_a_refunds_link
);

fn an_agent_answers_a_refunds_link(language: Language) {
    let Some(market) = Market::open(language) else { return };
    let Market { anvil, daemon, install, .. } = &market;
    daemon.post("/v1/orders", &order("o1", DOLLAR, anvil.now()));
    anvil.transfer(ANN, SHOP, DOLLAR);
    daemon.post("/v1/refunds", &refund("r1", "o1", DOLLAR, anvil.now()));
    daemon.wait_for_final(anvil.confirm());
    let link = daemon.post("/v1/refunds/r1/link", &json!({}))["url"].as_str().unwrap().to_owned();
    let answer = |link: &str, refund_to: Option<[u8; 20]>| {
        let name = if matches!(language, Python) { "answer_link" } else { "answer-link" };
        let mut agent = example(language, name, install, &daemon.url);
        Process::spawn(agent.env("BUYER_KEY", hex(ANNS_KEY)).arg(link).args(refund_to.map(hex))).wait()
    };
    for (refund_to, owed_to) in [(Some(ANNS_NEW_WALLET), ANNS_NEW_WALLET), (None, ANN)] {
        let said = answer(&link, refund_to).expect_code(0).output().to_lowercase();
        assert!(said.contains(&format!("1 usdc goes to {}", hex(owed_to))), "{said}");
        assert_eq!(bytes::<20>(&daemon.get("/v1/refunds/r1")["owed_to"]), owed_to);
    }
    assert!(answer(&link[..link.len() - 1], None).expect_code(1).output().contains("this link does not work"));
}

fn real_payments_a_failure_its_refund_and_a_double_payment_reach_both_sides_books(language: Language) {
    let Some(market) = Market::open(language) else { return };
    let (anvil, sales) = (&market.anvil, &market.daemon);
    let buyers = Install::new(&anvil.url()).set("x402.refund_undelivered", ["purchases"]);
    let buyers = buyers.set("limits.repeat_window", "10m");
    let purchases = buyers.start();
    let engine = Process::spawn(example(TypeScript, "case-engine", &market.install, &sales.url).env("POLL_MS", "50"));

    let paths = ["/weather/lisbon", "/forecast/atlantis", "/weather/atlantis", "/weather/oslo", "/weather/oslo"];
    let bought = market.buy(&mut example(language, "buyer", &buyers, &purchases.url), &paths).expect_code(0);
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

fn a_payment_made_during_an_outage_is_reported_by_the_next_run_and_counts_against_its_cap(language: Language) {
    let Some(market) = Market::open(language) else { return };
    let buyers = Install::new(&market.anvil.url()).set("limits.per_run", "0.60");
    let unavailable = axum::Router::new().fallback(async || StatusCode::SERVICE_UNAVAILABLE);
    let outage = Server::spawn(|listener| axum::serve(listener, unavailable).into_future());
    let first =
        market.buy(&mut example(language, "buyer", &buyers, &outage.url()), &["/weather/lisbon"]).expect_code(0);
    assert_eq!(first.stdout, "200 {\"celsius\":16}\n");
    assert!(first.stderr.contains("kept and sent again"), "{}", first.stderr);
    market.anvil.confirm();

    let purchases = buyers.start();
    let mut asking = example(language, "buyer", &buyers, &purchases.url);
    let second = market.buy(asking.env("ASK", "1"), &["/weather/oslo", "/weather/lisbon"]).expect_code(1);
    let (allowed, refused) = second.stdout.split_once('\n').unwrap();
    assert_eq!(allowed, "200 {\"celsius\":-4}");
    assert!(refused.contains("settlewatch refused it: run_over_cap"), "{refused}");

    market.anvil.confirm();
    let books = ["/weather/lisbon", "/weather/oslo"].map(|path| (path, "paid", WEATHER, 0, "delivered"));
    market.expect_orders(&purchases, "purchase", &books);
    market.expect_orders(&market.daemon, "sale", &books);
}

fn a_settlement_whose_answer_is_lost_is_paid_and_not_delivered_on_both_sides(language: Language) {
    let Some(market) = Market::open(language) else { return };
    let buyers = Install::new(&market.anvil.url());
    let purchases = buyers.start();
    for (is_lost, status) in [(true, "402"), (false, "200")] {
        market.loses_answers.store(is_lost, Relaxed);
        let bought = market.buy(&mut example(language, "buyer", &buyers, &purchases.url), &["/weather/lisbon"]);
        assert!(bought.stdout.starts_with(status), "{}", bought.output());
    }
    market.anvil.confirm();

    let books = ["rejected", "delivered"].map(|outcome| ("/weather/lisbon", "paid", WEATHER, 0, outcome));
    for (daemon, side) in [(&market.daemon, "sale"), (&purchases, "purchase")] {
        let lost = &market.expect_orders(daemon, side, &books)[0];
        assert_eq!(lost["response_status"], 402);
        assert_eq!(daemon.wait_for_alert("paid_not_delivered")["order_id"], lost["id"]);
        assert_eq!(daemon.open_alert_kinds(), ["paid_not_delivered"]);
    }
}

#[test]
fn the_python_client_checks_a_refund_matches_its_case_and_reads_its_events() {
    let [python, _] = Python.program("");
    if !python.exists() {
        return skip_outside_ci("it needs the package, which scripts/test-python installs");
    }
    let shop = crate::support::shop::Shop::open();
    shop.sell("o1");
    let in_case = |id, case| with(refund(id, "o1", 4 * DOLLAR, shop.node.now()), "case_id", case);
    shop.daemon.post("/v1/refunds", &json!([in_case("r1", "c1"), in_case("r2", "c2")]));
    shop.daemon.post("/v1/refunds/r2/deny", &json!({}));
    shop.settle();
    let key = std::fs::read_to_string(shop.install.database().with_extension("key")).unwrap();
    let print = |values: &str| {
        let mut command = shop.install.command(python.to_str().unwrap());
        command.args(["-c", &format!("import settlewatch; books = settlewatch.Client(); print({values})")]);
        command.env("SETTLEWATCH_URL", &shop.daemon.url).env("SETTLEWATCH_KEY", key.trim());
        Process::spawn(&mut command).wait().expect_code(0).stdout
    };
    assert_eq!(print("(c := books.check('o1', refund_id='r1')).verdict, repr(c.amount)"), "send Decimal('4')\n");
    shop.node.transfer(SHOP, ANN, 4 * DOLLAR);
    shop.wait(10);
    assert_eq!(print("*(books.match(case_id=case, wait=60).verdict for case in ['c1', 'c2'])"), "found denied\n");
    assert_eq!(print("sum(event.type == 'refund.recorded' for event in books.events(0))"), "2\n");
}
