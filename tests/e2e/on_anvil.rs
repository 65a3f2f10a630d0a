//! The main stories, on a real EVM with Circle's real token.

use serde_json::json;

use crate::support::anvil::Anvil;
use crate::support::install::Install;
use crate::support::receiver::Receiver;
use crate::support::records::*;

#[test]
fn a_refund_to_a_rotated_wallet_is_flagged_everywhere() {
    let (anvil, receiver) = (Anvil::with_usdc(), Receiver::start());
    let install = receiver.subscribe(Install::new(&anvil.url()));
    let daemon = install.start();

    daemon.post("/v1/orders", &order("o1", 25 * DOLLAR, anvil.now()));
    anvil.transfer(ANN, SHOP, 25 * DOLLAR);
    anvil.confirm();
    daemon.wait_for_status("/v1/orders/o1", "paid");

    anvil.pass(HOUR);
    daemon.post("/v1/wallets", &rotation(anvil.now()));
    daemon.post("/v1/refunds", &refund("r1", "o1", 25 * DOLLAR, anvil.now()));
    let sent = anvil.transfer(SHOP, ANN, 25 * DOLLAR);
    daemon.wait_for_final(anvil.confirm());

    let alert = receiver.wait_for("alert.opened", "refund_stale_wallet");
    assert_eq!(alert["severity"], "critical");
    assert_eq!(alert["refund_id"], "r1");
    assert_eq!(alert["tx_hash"], sent["transactionHash"]);
    assert_eq!(daemon.list("/v1/alerts"), [alert]);

    daemon.wait_for_metric(
        "settlewatch_alerts_open",
        &[("kind", "refund_stale_wallet"), ("severity", "critical")],
        1.0,
    );
    daemon.wait_for_metric("settlewatch_refunds", &[("status", "stranded")], 1.0);
    assert_eq!(units(&daemon.get("/v1/refunds/r1")["loss"]), 25 * DOLLAR);

    let answer = daemon.post("/v1/match", &json!({"refund_id": "r1"}));
    assert_eq!(answer["verdict"], "mismatch", "{answer}");
    assert_eq!(answer["transfers"][0]["tx_hash"], sent["transactionHash"], "{answer}");
}

#[test]
fn a_missing_refund_opens_an_alert_that_its_arrival_resolves_over_a_websocket() {
    let (anvil, receiver) = (Anvil::with_usdc(), Receiver::start());
    let install = receiver.subscribe(Install::new(&format!("ws://{}", anvil.address)));
    let daemon = install.start();
    let verdict = || daemon.post("/v1/match", &json!({"refund_id": "r1"}))["verdict"].take();

    daemon.post("/v1/orders", &order("o1", 10 * DOLLAR, anvil.now()));
    anvil.transfer(ANN, SHOP, 10 * DOLLAR);
    daemon.post("/v1/refunds", &refund("r1", "o1", 10 * DOLLAR, anvil.now()));
    anvil.pass(47 * HOUR);
    daemon.wait_for_final(anvil.confirm());
    assert_eq!(daemon.get("/v1/refunds/r1")["status"], "pending");
    assert_eq!(daemon.open_alert_kinds(), [""; 0]);

    anvil.pass(2 * HOUR);
    anvil.confirm();
    let opened = receiver.wait_for("alert.opened", "refund_missing");
    assert_eq!(opened["refund_id"], "r1");
    assert_eq!(opened["proof"], "balance");
    assert_eq!(daemon.get("/v1/refunds/r1")["status"], "overdue");
    assert_eq!(verdict(), "not_found");

    anvil.transfer(SHOP, ANN, 10 * DOLLAR);
    daemon.wait_for_status("/v1/refunds/r1", "confirming");
    assert_eq!(verdict(), "confirming");

    daemon.wait_for_final(anvil.confirm());
    assert_eq!(receiver.wait_for("alert.resolved", "refund_missing")["id"], opened["id"]);
    assert_eq!(daemon.get("/v1/refunds/r1")["status"], "settled");
    assert_eq!(verdict(), "found");
    assert_eq!(daemon.open_alert_kinds(), [""; 0]);
}

#[test]
fn a_reorg_takes_a_settled_refund_back() {
    let (anvil, receiver) = (Anvil::with_usdc(), Receiver::start());
    let install = receiver.subscribe(Install::new(&anvil.url()).set("chain.confirmations", 2));
    let daemon = install.start();

    daemon.post("/v1/orders", &order("o1", 10 * DOLLAR, anvil.now()));
    anvil.transfer(ANN, SHOP, 10 * DOLLAR);
    daemon.post("/v1/refunds", &refund("r1", "o1", 10 * DOLLAR, anvil.now()));
    let sent = anvil.transfer(SHOP, ANN, 10 * DOLLAR);
    anvil.confirm();
    daemon.wait_for_status("/v1/refunds/r1", "settled");

    anvil.reorg_from(quantity(&sent["blockNumber"]));
    let alert = receiver.wait_for("alert.opened", "match_reorged");
    assert_eq!(alert["severity"], "critical");
    assert_eq!(alert["tx_hash"], sent["transactionHash"]);

    daemon.wait_for_final(anvil.confirm());
    let refund = daemon.get("/v1/refunds/r1");
    assert_eq!(refund["status"], "pending");
    assert_eq!(refund["matches"], json!([]));
    let order = daemon.get("/v1/orders/o1");
    assert_eq!(order["status"], "paid");
    assert_eq!(units(&order["refunded"]), 0);
}

#[test]
fn a_signed_authorization_pays_the_twin_with_its_nonce() {
    let anvil = Anvil::with_usdc();
    let install = Install::new(&anvil.url());
    let daemon = install.start();

    let twin = |id, nonce: [u8; 32]| with(order(id, DOLLAR / 100, anvil.now()), "nonce", hex(nonce));
    daemon.post("/v1/orders", &json!([twin("o1", [1; 32]), twin("o2", [2; 32])]));
    let sent = anvil.transfer_with_authorization(ANN, SHOP, DOLLAR / 100, [2; 32]);
    daemon.wait_for_final(anvil.confirm());

    let paid = daemon.get("/v1/orders/o2");
    assert_eq!(paid["status"], "paid");
    assert_eq!(paid["matches"][0]["rule"], "nonce");
    assert_eq!(paid["matches"][0]["tx_hash"], sent["transactionHash"]);
    assert_eq!(daemon.get("/v1/orders/o1")["status"], "pending");
}
