//! Nothing that was acknowledged is lost to `kill -9`, a locked database or a full disk.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::anvil::Anvil;
use crate::support::daemon::Daemon;
use crate::support::http;
use crate::support::install::{BINARY, Install};
use crate::support::node::Node;
use crate::support::process::Process;
use crate::support::receiver::Receiver;
use crate::support::records::*;
use crate::support::runtime::eventually;
use crate::support::shop::Shop;

/// A daemon's URL and its key.
type Door<'a> = (&'a str, &'a str);

/// Whether the daemon acknowledged the records. It may fail or be gone, but not blame the caller.
fn acknowledges((url, key): Door<'_>, kind: &str, records: &Value) -> bool {
    http::try_send(http::request(Method::POST, &format!("{url}/v1/{kind}")).bearer_auth(key).json(records)).is_ok_and(
        |reply| {
            assert!(reply.is_success() || reply.status >= 500, "{reply:?}");
            reply.is_success()
        },
    )
}

fn order_ids(daemon: &Daemon) -> BTreeSet<String> {
    ids(&daemon.list("/v1/orders")).into_iter().map(str::to_owned).collect()
}

#[test]
fn a_locked_database_only_delays() {
    let shop = Shop::open();
    let Shop { daemon, install, node } = &shop;
    daemon.post("/v1/orders", &order("before", DOLLAR, node.now()));
    shop.settle();

    let mut other_program = install.connect();
    other_program.block_writes();
    node.transfer(ANN, SHOP, DOLLAR);
    let during = order("during", 2 * DOLLAR, node.now());
    assert!(!acknowledges((&daemon.url, &daemon.key), "orders", &during), "it acknowledged what it cannot have stored");
    assert_eq!(daemon.get("/v1/orders/before")["status"], "pending");
    other_program.execute("ROLLBACK");

    daemon.post("/v1/orders", &during);
    node.transfer(ANN, SHOP, 2 * DOLLAR);
    shop.settle();
    assert_eq!(daemon.list("/v1/orders?status=paid").len(), 2);
    install.run(&["verify"]).expect_code(0);
}

#[test]
fn a_full_disk_loses_nothing_acknowledged() {
    let node = Node::start();
    let install = Install::new(&node.url()).on_sqlite();
    // With SIGXFSZ ignored, a write past the limit fails, as it does on a full disk.
    let limited = "trap '' XFSZ; ulimit -f 2048; exec \"$0\" run --config config.toml";
    let daemon = Daemon::listening(Process::spawn(install.command("sh").args(["-c", limited, BINARY])));

    let mut acknowledged = BTreeSet::new();
    let is_full = (1..=2000).any(|n| {
        let id = format!("o{n}");
        let record = with(order(&id, n * DOLLAR, node.now()), "metadata", json!({"note": "x".repeat(2000)}));
        if !acknowledges((&daemon.url, &daemon.key), "orders", &record) {
            return true;
        }
        acknowledged.insert(id);
        node.transfer(ANN, SHOP, n * DOLLAR);
        false
    });
    assert!(is_full && !acknowledged.is_empty(), "{} orders went in", acknowledged.len());
    drop(daemon);

    let shop = Shop::on(node, install);
    for id in acknowledged {
        assert_eq!(shop.daemon.get(&format!("/v1/orders/{id}"))["status"], "paid", "{id}");
    }
    shop.install.run(&["verify"]).expect_code(0);
}

/// Sells to Ann and refunds her rotated wallet, again and again. Each sale should open exactly one alert.
struct Trader<'a> {
    anvil: &'a Anvil,
    /// Each sale is two steps: the order with its payment, then the refund with its transfer.
    steps: u128,
    /// The time in a record that was not acknowledged, which must be sent again unchanged.
    unacknowledged_at: Option<u64>,
}

impl Trader<'_> {
    /// Returns whether the daemon acknowledged the step's record.
    fn step(&mut self, door: Door<'_>) -> bool {
        let (sale, now) = (self.steps / 2, *self.unacknowledged_at.get_or_insert_with(|| self.anvil.now()));
        let (order_id, amount) = (format!("sale-{sale}"), DOLLAR + sale);
        let (kind, record, from, to) = match self.steps % 2 {
            0 => ("orders", order(&order_id, amount, now), ANN, SHOP),
            _ => ("refunds", refund(&format!("refund-{sale}"), &order_id, amount, now), SHOP, ANN),
        };
        if !acknowledges(door, kind, &record) {
            return false;
        }
        self.anvil.transfer(from, to, amount);
        self.steps += 1;
        self.unacknowledged_at = None;
        true
    }
}

/// Arrays of Bob's orders, which are never paid and do not expire.
struct Importer {
    created_at: u64,
    /// For each array that was sent, whether it was acknowledged.
    sent: Vec<bool>,
}

impl Importer {
    const ARRAY: usize = 10;

    fn ids(array: usize) -> impl Iterator<Item = String> {
        (0..Self::ARRAY).map(move |n| format!("import-{array}-{n}"))
    }

    fn step(&mut self, door: Door<'_>) -> bool {
        let expiry = rfc3339(self.created_at + 1000 * HOUR);
        let bobs =
            |id: String| with(with(order(&id, DOLLAR, self.created_at), "payer", hex(BOB)), "expires_at", &*expiry);
        let acknowledged = acknowledges(door, "orders", &Self::ids(self.sent.len()).map(bobs).collect());
        self.sent.push(acknowledged);
        acknowledged
    }
}

/// Repeats `step`, with short pauses, until it fails.
fn keep_up(mut step: impl FnMut() -> bool) {
    while step() {
        std::thread::sleep(Duration::from_millis(fastrand::u64(0..60)));
    }
}

#[test]
fn kill_9_under_load_loses_nothing_and_sends_no_alert_under_two_ids() {
    let rounds: u32 = std::env::var("SETTLEWATCH_KILL_ROUNDS").map_or(3, |rounds| rounds.parse().unwrap());
    let (anvil, receiver) = (Anvil::with_usdc(), Receiver::start());
    let install = receiver.subscribe(Install::new(&anvil.url()));
    let rotated = rotation(anvil.now());
    // On PostgreSQL it takes no record until its predecessor's lease has run out.
    let start = || {
        let daemon = install.start();
        eventually("it to lead", || {
            acknowledges((&daemon.url, &daemon.key), "wallets", &rotated).then_some(()).ok_or(String::new())
        });
        daemon
    };
    drop(start());

    let mut trader = Trader { anvil: &anvil, steps: 0, unacknowledged_at: None };
    let mut importer = Importer { created_at: anvil.now(), sent: Vec::new() };
    for _ in 0..rounds {
        // One more victim dies while it is starting.
        let starting = install.spawn(&["run"]);
        std::thread::sleep(Duration::from_millis(fastrand::u64(0..100)));
        drop(starting);

        let Daemon { mut process, url, key } = start();
        std::thread::scope(|scope| {
            scope.spawn(|| keep_up(|| trader.step((&url, &key))));
            scope.spawn(|| keep_up(|| importer.step((&url, &key))));
            std::thread::sleep(Duration::from_millis(fastrand::u64(300..1500)));
            assert!(process.is_running(), "it died by itself");
            drop(process);
        });
    }
    assert!(trader.steps > 0 && importer.sent.contains(&true), "there was no load");

    let daemon = start();
    let stored = order_ids(&daemon);
    for (array, acknowledged) in importer.sent.iter().enumerate() {
        let present = Importer::ids(array).filter(|id| stored.contains(id)).count();
        assert!(present == Importer::ARRAY || (present == 0 && !acknowledged), "{present} orders of array {array}");
    }
    while trader.unacknowledged_at.is_some() || trader.steps % 2 == 1 {
        assert!(trader.step((&daemon.url, &daemon.key)));
    }
    daemon.wait_for_final(anvil.confirm());
    let sales = (trader.steps / 2) as usize;
    assert_eq!(daemon.list("/v1/orders?status=paid").len(), sales);
    assert_eq!(daemon.list("/v1/refunds?status=stranded").len(), sales);
    assert_eq!(daemon.open_alert_kinds(), vec!["refund_stale_wallet"; sales]);

    let webhook_ids = eventually("every alert to be delivered", || {
        let mut webhook_ids = BTreeMap::<_, BTreeSet<_>>::new();
        for delivery in
            receiver.deliveries().into_iter().filter(|sent| sent.body["data"]["kind"] == "refund_stale_wallet")
        {
            assert_eq!(delivery.body["type"], "alert.opened", "{delivery:?}");
            webhook_ids.entry(delivery.body["data"]["refund_id"].to_string()).or_default().insert(delivery.id);
        }
        if webhook_ids.len() == sales { Ok(webhook_ids) } else { Err(format!("{} of {sales}", webhook_ids.len())) }
    });
    for (refund, ids) in webhook_ids {
        assert_eq!(ids.len(), 1, "the alert on {refund} was sent under {ids:?}");
    }
    daemon.stop();
    install.run(&["verify"]).expect_code(0);
    println!("{rounds} rounds: {sales} sales and {} other orders", importer.sent.len() * Importer::ARRAY);
}
