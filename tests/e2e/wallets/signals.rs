use alloy_primitives::keccak256;
use settlewatch_devchain::{Tx, USDC};

use super::*;
use crate::support::shop::Shop;
use crate::support::smart_wallets::SAFE;

#[test]
fn a_holder_who_sleeps_is_dormant_and_gets_no_warning() {
    let market = Market::open();
    let paid = market.sell("o1", ANN);
    market.pass(13 * DAY);
    market.expect_wallet(ANN, "active", &[]);
    market.pass(2 * DAY);
    let wallet = market.expect_wallet(ANN, "active", &["dormant"]);
    assert_eq!(wallet["signals"][0]["transactions"], json!([paid["transactionHash"]]));
    market.expect_check(of_order("o1"), "send", &["dormant"]);

    market.daemon.post("/v1/refunds", &refund("r1", "o1", 10 * DOLLAR, market.anvil.now()));
    market.anvil.transfer(SHOP, ANN, 10 * DOLLAR);
    market.settle();
    assert_eq!(market.daemon.get("/v1/refunds/r1")["status"], "settled");
    assert_eq!(market.daemon.list("/v1/alerts?state=all"), [json!(null); 0]);
}

#[test]
fn a_refund_to_a_swept_wallet_is_at_risk_until_the_wallet_sends() {
    let market = Market::open();
    let Market { anvil, daemon, .. } = &market;
    market.fund(AGENT, 35);
    market.sell("o0", AGENT);
    market.pass(3 * DAY);
    market.sell("o1", AGENT);
    let sweep = anvil.transfer(AGENT, VAULT, 15 * DOLLAR);
    market.pass(23 * HOUR);
    daemon.post("/v1/refunds", &refund("r1", "o1", 10 * DOLLAR, anvil.now()));
    market.expect_wallet(AGENT, "active", &[]);
    assert_eq!(daemon.open_alert_kinds(), [""; 0]);

    market.pass(2 * HOUR);
    let wallet = market.expect_wallet(AGENT, "at_risk", &["swept"]);
    assert_eq!(wallet["signals"][0]["transactions"], json!([sweep["transactionHash"]]));
    assert_eq!(daemon.wait_for_alert("refund_destination_stale")["refund_id"], "r1");
    assert!(is_address(&daemon.list("/v1/payers?verdict=at_risk")[0]["address"], AGENT));
    market.expect_check(with(of_order("o1"), "refund_id", "r1"), "review", &["swept"]);

    let sent = anvil.transfer(SHOP, AGENT, 10 * DOLLAR);
    market.settle();
    assert_eq!(daemon.get("/v1/refunds/r1")["status"], "at_risk");
    assert_eq!(daemon.open_alert_kinds(), ["refund_stale_wallet"]);
    assert_eq!(daemon.wait_for_alert("refund_stale_wallet")["severity"], "warning");
    let described =
        json!({"destination": hex(AGENT), "amount": "10", "order_id": "o1", "tx_hash": sent["transactionHash"]});
    for question in [json!({"refund_id": "r1"}), described] {
        let answer = daemon.post("/v1/match", &question);
        assert_eq!(
            (&answer["verdict"], &answer["checks"]["staleness"]),
            (&json!("mismatch"), &json!(false)),
            "{answer}"
        );
    }
    let shown = market.install.run(&["wallet", &hex(AGENT)]).expect_code(0).stdout;
    assert!(
        shown.contains("is at_risk") && shown.contains("Stranded: 10 USDC") && shown.contains("It has not moved"),
        "{shown}"
    );
    let statuses: Vec<_> = daemon.list("/v1/events").into_iter().map(|event| event["data"]["status"].clone()).collect();
    assert!(!statuses.contains(&json!("settled")), "it was settled for a while");

    anvil.transfer(AGENT, BOB, DOLLAR);
    market.settle();
    daemon.wait_for_status("/v1/refunds/r1", "settled");
    assert_eq!(daemon.open_alert_kinds(), [""; 0]);
    market.install.run(&["verify"]).expect_code(0);
}

#[test]
fn an_old_refund_does_not_sour() {
    let market = Market::open();
    market.fund(AGENT, 25);
    market.sell("o1", AGENT);
    market.anvil.transfer(AGENT, VAULT, 15 * DOLLAR);
    let approved_at = market.anvil.now();
    market.anvil.transfer(SHOP, AGENT, 10 * DOLLAR);
    market.pass(3 * DAY);
    market.daemon.post("/v1/refunds", &refund("r1", "o1", 10 * DOLLAR, approved_at));
    market.daemon.wait_for_status("/v1/refunds/r1", "settled");
}

#[test]
fn a_wallet_made_for_one_task_is_single_use_unless_it_is_declared_active() {
    let market = Market::open();
    let funding = market.fund(AGENT, 10);
    let paid = market.sell("o1", AGENT);
    market.pass(8 * DAY);
    let wallet = market.expect_wallet(AGENT, "at_risk", &["single_use"]);
    assert_eq!(wallet["signals"][0]["transactions"], json!([funding["transactionHash"], paid["transactionHash"]]));

    market.daemon.post("/v1/wallets", &json!({"address": hex(AGENT), "label": "a label declares nothing"}));
    market.expect_wallet(AGENT, "at_risk", &["single_use"]);
    market.daemon.patch(&format!("/v1/wallets/{}", hex(AGENT)), &json!({"status": "active"}));
    market.daemon.patch(&format!("/v1/wallets/{}", hex(AGENT)), &json!({"label": "nor does it take one back"}));
    assert_eq!(market.expect_wallet(AGENT, "active", &["single_use"])["declared"], true);
    market.expect_check(of_order("o1"), "send", &["single_use"]);
}

#[test]
fn a_probable_successor_is_shown_and_not_accepted() {
    let market = Market::open();
    market.fund(AGENT, 50);
    market.pass(3 * DAY);
    market.sell("o1", AGENT);
    market.anvil.transfer(AGENT, ANNS_NEW_WALLET, 40 * DOLLAR);
    market.sell("o2", ANNS_NEW_WALLET);
    let wallet = market.expect_wallet(AGENT, "at_risk", &["forwarded"]);
    assert!(is_address(&wallet["probable_successor"], ANNS_NEW_WALLET));

    let answer = market.expect_check(of_order("o1"), "stop", &["forwarded", "probable_successor"]);
    assert!(is_address(&answer["destination"], AGENT));
    market.expect_check(
        with(of_order("o1"), "destination", hex(ANNS_NEW_WALLET)),
        "review",
        &["unverified_destination"],
    );
}

#[test]
fn a_change_of_owners_or_of_delegate_since_the_payment_is_found() {
    let market = Market::open();
    let anvil = &market.anvil;
    anvil.deploy_safe(ANN);
    market.fund(SAFE, 50);
    anvil.swap_safe_owner(ANN, BOB);
    market.sell("o1", SAFE);
    market.sell("o2", ANN);
    market.expect_wallet(SAFE, "active", &[]);

    let (swapped, delegated) =
        (anvil.swap_safe_owner(BOB, VAULT)["transactionHash"].take(), anvil.delegate_ann_to(VAULT));
    market.pass(HOUR);
    for (wallet, order, transaction) in [(SAFE, "o1", swapped), (ANN, "o2", delegated)] {
        market.expect_check(of_order(order), "review", &["owners_changed"]);
        assert_eq!(
            market.expect_wallet(wallet, "at_risk", &["owners_changed"])["signals"][0]["transactions"],
            json!([transaction])
        );
    }
}

#[test]
fn a_blacklisted_wallet_and_addresses_that_are_no_wallets_are_stale() {
    let market = Market::open();
    market.sell("o1", ANN);
    market.anvil.blacklist(ANN);
    market.pass(HOUR);
    assert_ne!(market.daemon.post("/v1/refunds/check", &of_order("o1"))["verdict"], "send");
    market.expect_wallet(ANN, "stale", &["blacklisted"]);
    market.daemon.post("/v1/wallets", &json!({"address": hex(ANN), "status": "active"}));
    market.expect_check(of_order("o1"), "stop", &["blacklisted"]);

    let mut contracts = Vec::new();
    for (byte, getter, word) in [
        (1, "token0()", "pool"),
        (2, "WETH9()", "router"),
        (3, "authCaptureEscrow()", "escrow"),
        (4, "decimals()", "token"),
    ] {
        // Returns a word for this one function, and reverts for any other.
        let code = format!("0x5f3560e01c63{}146011575f5ffd5b60205ff3", &hex(&keccak256(getter)[..4])[2..]);
        market.anvil.call("anvil_setCode", json!([hex([byte; 20]), code]));
        contracts.push(([byte; 20], word));
    }
    market.settle();
    market.expect_check(with(of_order("o1"), "destination", hex([0; 20])), "stop", &["not_a_wallet"]);
    // The token blacklists itself.
    market.expect_check(
        with(of_order("o1"), "destination", hex(USDC)),
        "stop",
        &["blacklisted", "not_a_wallet", "unverified_destination"],
    );
    for (address, word) in contracts {
        let answer = market.expect_check(
            with(of_order("o1"), "destination", hex(address)),
            "stop",
            &["not_a_wallet", "unverified_destination"],
        );
        assert!(answer["reasons"][0]["message"].as_str().unwrap().contains(word), "{answer}");
    }
}

#[test]
fn a_refund_to_an_exchanges_hot_wallet_stays_at_risk_however_much_it_sends() {
    let shop = Shop::open();
    let pay_out = |batch: u32| {
        let customers =
            (0..1_200u32).map(|customer| keccak256([batch.to_be_bytes(), customer.to_be_bytes()].as_flattened()).0);
        shop.node.chain().include(customers.fold(Tx::new(keccak256(batch.to_be_bytes()).0), |tx, seed| {
            tx.transfer(USDC, ANN, seed[..20].try_into().unwrap(), DOLLAR)
        }));
        shop.settle();
    };
    shop.sell("o1");
    pay_out(1);
    shop.daemon.post("/v1/refunds", &refund("r1", "o1", 10 * DOLLAR, shop.node.now()));
    shop.daemon.wait_for_alert("refund_destination_stale");
    shop.node.transfer(SHOP, ANN, 10 * DOLLAR);
    pay_out(2);
    assert_eq!(shop.daemon.get("/v1/refunds/r1")["status"], "at_risk");
    assert_eq!(shop.daemon.list("/v1/transfers").len(), 2, "a payer's other transfers are not stored");
}
