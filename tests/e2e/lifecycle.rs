//! Starting, stopping and starting again.

use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::daemon::Daemon;
use crate::support::install::{BINARY, Install};
use crate::support::node::{Node, calls, log_range};
use crate::support::process::Process;
use crate::support::records::*;
use crate::support::shop::Shop;

#[test]
fn after_sigterm_it_resumes_from_its_cursor() {
    let shop = Shop::open();
    shop.sell("before");
    shop.node.pass(24 * HOUR);
    shop.daemon.post("/v1/orders", &order("during", 3 * DOLLAR, shop.node.now()));
    shop.settle();
    let Shop { daemon, install, node } = shop;
    daemon.stop();

    let stopped_at = node.head();
    node.transfer(ANN, SHOP, 3 * DOLLAR);
    node.pass(72 * HOUR);
    let ranges = Arc::new(Mutex::new(Vec::new()));
    let seen = ranges.clone();
    let observed = node.behind(move |request| {
        seen.lock().unwrap().extend(calls(request).iter().filter_map(log_range));
        None
    });
    let shop = Shop::on(node, install.set("chain.rpc_urls", [observed.url()]));

    assert_eq!(shop.daemon.get("/v1/orders/before")["status"], "paid");
    assert_eq!(shop.daemon.get("/v1/orders/during")["status"], "paid");
    assert_eq!(shop.daemon.open_alert_kinds(), [""; 0]);
    // Blocks that were not yet final may be read again, but not the day before them.
    let oldest_read = ranges.lock().unwrap().iter().map(|range| *range.start()).min().unwrap();
    assert!((stopped_at - 1000..=stopped_at + 1).contains(&oldest_read), "{oldest_read}, after {stopped_at}");
}

#[test]
fn a_reorg_during_downtime_is_undone() {
    let shop = Shop::open();
    shop.sell("o1");
    shop.node.pass(60);
    shop.daemon.wait_for_status("/v1/orders/o1", "paid");
    let Shop { daemon, install, node } = shop;
    daemon.stop();

    assert_eq!(node.chain().reorg(320).len(), 1);
    node.pass(120);
    let shop = Shop::on(node, install);
    assert_eq!(shop.daemon.get("/v1/orders/o1")["status"], "pending");
    assert_eq!(shop.daemon.open_alert_kinds(), ["match_reorged"]);
}

#[test]
fn a_stop_leaves_every_commit_in_the_file_itself() {
    let shop = Shop::open_with(Install::on_sqlite);
    shop.sell("o1");
    shop.daemon.wait_for_status("/v1/orders/o1", "paid");
    shop.daemon.stop();
    assert!(shop.install.database().ends_with("settlewatch.db"));
    assert_eq!(shop.install.database().with_extension("db-wal").metadata().map_or(0, |log| log.len()), 0);
}

#[test]
fn a_second_daemon_on_the_same_file_is_refused() {
    let shop = Shop::open_with(Install::on_sqlite);
    let second = shop.install.run(&["run"]);
    assert_ne!(second.code, Some(0));
    assert!(second.stderr.contains("another") && second.stderr.contains("settlewatch.db"), "{}", second.stderr);

    shop.sell("o1");
    shop.daemon.wait_for_status("/v1/orders/o1", "paid");
}

#[test]
fn watching_an_address_needs_no_config_file() {
    let node = Node::start();
    let install = Install::new(&node.url());
    let daemon = Daemon::listening(Process::spawn(
        (install.command(BINARY).args(["run", "--watch", &hex(SHOP), "--rpc-url", &node.url()]))
            .env("SETTLEWATCH__API__LISTEN", "127.0.0.1:0"),
    ));
    daemon.wait_for_final(node.head());
    node.transfer(BOB, SHOP, 5 * DOLLAR);
    node.pass(HOUR);
    // At the default pace the next poll is over a minute away, unless a question waits.
    daemon.post(
        "/v1/match?wait=5s",
        &json!({"destination": hex(SHOP), "amount": "5", "since": rfc3339(node.now() - 2 * HOUR)}),
    );

    let alert = daemon.wait_for_alert("payment_unmatched");
    assert_eq!(units(&alert["amount"]), 5 * DOLLAR);
    assert!(install.database().exists());
    let log = daemon.stop().stderr;
    assert!(log.contains("payment_unmatched"), "{log}");
}
