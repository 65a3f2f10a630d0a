use settlewatch_devchain::USDC;

use super::*;

#[test]
fn a_buyer_is_told_by_label_of_all_money_at_its_old_wallet_and_one_sweep_closes_every_alert() {
    let market = Market::open_with(|install| install.set("matching.grace", "1s"));
    let Market { anvil, daemon, install } = &market;
    market.fund(AGENT, 30);
    let now = anvil.now();
    let purchase = |id| with(with(order(id, 10 * DOLLAR, now), "payer", hex(AGENT)), "side", "purchase");
    daemon.post("/v1/orders", &json!([purchase("o1"), purchase("o2"), purchase("o3")]));
    (0..3).for_each(|_| drop(anvil.transfer(AGENT, SHOP, 10 * DOLLAR)));
    let rotation = json!({"address": hex(AGENT), "status": "rotated", "effective_at": rfc3339(anvil.now() + 1), "successor": hex(VAULT)});
    daemon.post("/v1/wallets", &rotation);
    daemon.post("/v1/refunds", &refund("r1", "o1", 10 * DOLLAR, anvil.now()));
    assert_eq!(daemon.list("/v1/sweeps"), [json!(null); 0]);

    // A recorded refund, one that nobody recorded, and money from a stranger.
    anvil.transfer(SHOP, AGENT, 10 * DOLLAR);
    anvil.transfer(SHOP, AGENT, 4 * DOLLAR);
    anvil.transfer(BOB, AGENT, 25 * DOLLAR);
    anvil.transfer(BOB, AGENT, 1);
    market.pass(5);
    daemon.patch(&format!("/v1/wallets/{}", hex(AGENT)), &json!({"label": "Research agent"}));
    assert_eq!(units(&daemon.wait_for_alert("stale_wallet_received")["amount"]), 25 * DOLLAR);
    assert_eq!(
        daemon.open_alert_kinds(),
        ["refund_stale_wallet", "refund_stale_wallet", "refund_unexpected", "stale_wallet_received"]
    );
    for alert in daemon.list("/v1/alerts").iter().filter(|alert| alert["kind"] != "refund_unexpected") {
        let message = alert["message"].as_str().unwrap();
        assert!(message.contains("our wallet \"Research agent\"") && !message.contains("its owner"), "{message}");
    }
    assert!(install.run(&["sweep"]).expect_code(0).output().contains("holds 39.000001 USDC"));

    let file = format!("/v1/sweeps/{}/file", hex(AGENT));
    assert_eq!(daemon.try_get(&format!("{file}?to={}", hex(BOB))).problem(400)["field"], "to");
    daemon.try_get(&format!("/v1/sweeps/{}/file", hex(VAULT))).problem(404);
    anvil.transact(AGENT, USDC, &market.calls_in(&file)[0]);
    market.pass(5);
    assert_eq!(daemon.open_alert_kinds(), [""; 0]);
    assert_eq!(daemon.list("/v1/sweeps"), [json!(null); 0]);
    assert_eq!(daemon.post("/v1/match", &json!({"refund_id": "r1"}))["verdict"], "found");
    install.run(&["verify"]).expect_code(0);
}
