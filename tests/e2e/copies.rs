//! `migrate` and `backup`, as the manual has them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use serde_json::Value;
use settlewatch_testkit::Scratch;

use crate::support::daemon::Daemon;
use crate::support::install::Install;
use crate::support::node::Node;
use crate::support::private_postgres;
use crate::support::records::{DOLLAR, order};
use crate::support::runtime::eventually;
use crate::support::shop::Shop;

fn everything(daemon: &Daemon) -> [Vec<Value>; 4] {
    ["orders", "refunds", "transfers", "alerts"].map(|list| daemon.list(&format!("/v1/{list}")))
}

#[test]
fn an_installation_moves_to_postgres_and_back_and_carries_on() {
    let Some(server) = private_postgres() else { return };
    let mut shop = Shop::open_with(Install::on_sqlite);
    shop.miss_a_refund();

    for (target, next_order) in [(server.url(), "o2"), ("sqlite://back.db".to_owned(), "o3")] {
        let migrate = ["migrate", "--to", &target];
        let Shop { daemon, install, node } = shop;
        assert!(install.run(&migrate).expect_code(2).stderr.contains("stop it first"));
        let (before, events) = (everything(&daemon), daemon.list("/v1/events"));
        daemon.stop();

        let output = install.run(&migrate).expect_code(0).output();
        assert!(output.contains("1  refunds") && !output.contains(&server.password), "{output}");
        let again = install.run(&migrate).expect_code(2).stderr;
        assert!(again.contains("not empty") || again.contains("it exists"), "{again}");
        for command in [&["keys", "list"][..], &["check"]] {
            let warning = install.run(command).expect_code(0).stderr;
            assert_eq!(warning.contains("has copied to another database"), next_order == "o2", "{warning}");
        }

        shop = Shop::on(node, install.set("database.url", target));
        assert_eq!(everything(&shop.daemon), before);
        assert!(shop.daemon.list("/v1/events").starts_with(&events));
        shop.sell(next_order);
        shop.settle();
        shop.daemon.wait_for_status(&format!("/v1/orders/{next_order}"), "paid");
        shop.install.run(&["verify"]).expect_code(0);
    }
}

#[test]
fn a_backup_made_amid_writes_restores_all_that_was_acknowledged_before_it() {
    let shop = Shop::open();
    let alert = shop.miss_a_refund();
    let (acknowledged, is_done) = (AtomicU64::new(0), AtomicBool::new(false));
    let (before, backup) = std::thread::scope(|scope| {
        scope.spawn(|| {
            for n in (1..=5_000).take_while(|_| !is_done.load(Ordering::SeqCst)) {
                shop.daemon.post("/v1/orders", &order(&format!("busy-{n}"), 99 * DOLLAR, shop.node.now()));
                acknowledged.store(n, Ordering::SeqCst);
            }
        });
        let enough = || Some(acknowledged.load(Ordering::SeqCst)).filter(|&n| n >= 5).ok_or("too few".to_owned());
        let outcome = (eventually("some orders", enough), shop.install.run(&["backup", "backup.db"]));
        is_done.store(true, Ordering::SeqCst);
        outcome
    });
    backup.expect_code(0);
    assert!(shop.install.run(&["backup", "backup.db"]).expect_code(2).stderr.contains("it exists"));
    let Shop { daemon, install, node } = shop;
    daemon.stop();

    let restored = Scratch::new();
    let install = install.set("database.url", "sqlite://backup.db");
    install.run(&["migrate", "--to", &restored.url]).expect_code(0);
    let shop = Shop::on(node, install.set("database.url", restored.url.as_str()));
    shop.daemon.get(&format!("/v1/orders/busy-{before}"));
    assert_eq!(shop.daemon.wait_for_alert("refund_missing")["id"], alert["id"]);
    shop.install.run(&["verify"]).expect_code(0);
}

#[test]
fn nothing_is_copied_from_a_missing_database_or_a_newer_one() {
    let node = Node::start();
    let install = Install::new(&node.url());
    let refuses = |cause: &str| {
        for command in [&["backup", "copy.db"][..], &["migrate", "--to", "sqlite://copy.db"]] {
            let refusal = install.run(command).expect_code(2).stderr;
            assert!(refusal.contains(cause), "{refusal}");
        }
        assert!(!install.database().with_file_name("copy.db").exists());
    };
    refuses("there is no database");
    install.run(&["keys", "create", "ann"]).expect_code(0);
    assert!(install.run(&["backup", "nowhere/copy.db"]).expect_code(2).stderr.contains("no such folder"));
    install.connect().execute("UPDATE settings SET value = '1000' WHERE name = 'schema_version'");
    refuses("newer settlewatch");
    assert!(install.run(&["run"]).expect_code(2).stderr.contains("newer settlewatch"));
}
