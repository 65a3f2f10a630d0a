//! Cheap at rest, fresh on demand, and no rate that starves a backfill.

use serde_json::json;
use settlewatch_devchain::{Tx, USDC};

use super::*;
use crate::support::daemon::Daemon;
use crate::support::install::Install;

/// A daemon that polls too seldom for any test to see it, with a refund that is approved and not yet sent.
fn owing_a_refund(providers: &Providers) -> (Daemon, Install) {
    let now = {
        let chain = &mut providers.world().chain;
        chain.safe_lag = 0;
        chain.place(chain.head() - 5_000, Tx::new([1; 32]).transfer(USDC, ANN, SHOP, 10 * DOLLAR));
        chain.time_ms(chain.head()) / 1000
    };
    let install = providers.install().set("chain.poll_interval", "1h");
    let daemon = install.start();
    daemon.post("/v1/orders", &order("o1", 10 * DOLLAR, now - 1_010));
    daemon.wait_for_status("/v1/orders/o1", "paid");
    daemon.post("/v1/refunds", &refund("r1", "o1", 10 * DOLLAR, now - 60));
    daemon.wait_until("/v1/status", "its history", |status| status["caught_up"] == true);
    (daemon, install)
}

fn send_the_refund(providers: &Providers) {
    providers.world().chain.include(Tx::new([2; 32]).transfer(USDC, SHOP, ANN, 10 * DOLLAR));
}

#[test]
fn a_check_reads_up_to_the_head_between_polls() {
    for profile in [ALCHEMY_FREE, QUICKNODE_PAID] {
        let providers = Providers::start(&[profile], None, 0);
        let (daemon, _install) = owing_a_refund(&providers);
        let check = || daemon.post("/v1/refunds/check", &json!({"order_id": "o1", "refund_id": "r1"}));
        assert_eq!(check()["verdict"], "send", "{}", check());
        send_the_refund(&providers);
        assert_eq!(check()["reasons"][0]["code"], "already_refunded");
    }
}

#[test]
fn a_match_that_waits_keeps_reading_the_head() {
    let providers = Providers::start(&[ALCHEMY_FREE], None, 0);
    let (daemon, _install) = owing_a_refund(&providers);
    let scanned = daemon.get("/v1/status")["scanned_block"].as_u64().unwrap();
    providers.world().chain.mine(1);
    std::thread::scope(|scope| {
        let answer = scope.spawn(|| daemon.post("/v1/match?wait=60s", &json!({"refund_id": "r1"})));
        daemon.wait_for_scanned(scanned + 1);
        send_the_refund(&providers);
        assert_eq!(answer.join().unwrap()["verdict"], "found");
    });
}

#[test]
fn a_backfill_runs_though_the_head_could_take_every_call() {
    let providers = Providers::start(&[QUICKNODE_PAID], None, 0);
    let first_block = {
        let chain = &mut providers.world().chain;
        chain.place(chain.head() - 1_500, Tx::new([1; 32]).transfer(USDC, ANN, SHOP, DOLLAR));
        chain.head() - 2_000
    };
    let install = (providers.install().set("chain.poll_interval", "1s").set("chain.requests_per_second", 5))
        .set("chain.start_block", first_block)
        .set("watch.addresses", [hex(SHOP)]);
    let daemon = install.start();
    daemon.wait_until("/v1/transfers", "the old payment", |transfers| transfers["data"][0].is_object());
    let head = providers.world().chain.head();
    daemon.wait_for_scanned(head);
}
