//! `batch-settlement`: logs in the shape and order of the contract's source. The contract itself is not run.

use settlewatch_devchain::USDC;

use super::*;
use crate::support::records::{BOB, rfc3339, rotation, word};

const CONTRACT: [u8; 20] = alloy_primitives::hex!("4020074e9dF2ce1deE5A9C1b5c3f541D02a10003");
const COLLECTOR: [u8; 20] = alloy_primitives::hex!("4020806089470a89826cB9fB1f4059150b550004");
const CHANNEL: [u8; 32] = [3; 32];
const RELAYER: [u8; 20] = [9; 20];

fn log(mut tx: Tx, signature: &str, indexed: &[[u8; 32]], data: &[[u8; 32]]) -> Tx {
    let topics = [&[keccak256(signature).0], indexed].concat();
    tx.logs.push(Event { address: CONTRACT, topics, data: data.concat() });
    tx
}

fn amounts(tx: Tx, signature: &str, channel: [u8; 32], dollars: &[u128]) -> Tx {
    let data = Vec::from_iter(dollars.iter().map(|dollars| word(&(dollars * DOLLAR).to_be_bytes())));
    log(tx, signature, &[channel, word(&RELAYER)], &data)
}

fn tx(name: &str) -> Tx {
    Tx::new(keccak256(name).0)
}

/// Ann deposits ten dollars by EIP-3009.
fn opening(receiver: [u8; 20]) -> Tx {
    let sent = tx("opening").authorization(USDC, ANN, [1; 32]).transfer(USDC, ANN, COLLECTOR, 10 * DOLLAR);
    let sent = sent.transfer(USDC, COLLECTOR, CONTRACT, 10 * DOLLAR);
    let config = [&ANN[..], &ANN, &receiver, &RELAYER, &USDC, &900_u16.to_be_bytes(), &[0]].map(word);
    let created = "ChannelCreated(bytes32,(address,address,address,address,address,uint40,bytes32))";
    amounts(log(sent, created, &[CHANNEL], &config), "Deposited(bytes32,address,uint128,uint128)", CHANNEL, &[10, 10])
}

fn claim(channel: [u8; 32], dollars: u128, total: u128) -> Tx {
    let tx = tx(&format!("claim {channel:?} {total}"));
    amounts(tx, "Claimed(bytes32,address,uint128,uint128)", channel, &[dollars, total])
}

fn sweep(dollars: u128) -> Tx {
    let sent = tx("sweep").transfer(USDC, CONTRACT, SHOP, dollars * DOLLAR);
    let parties = [SHOP, USDC, RELAYER].map(|address| word(&address));
    log(sent, "Settled(address,address,address,uint128)", &parties, &[word(&(dollars * DOLLAR).to_be_bytes())])
}

fn give_back(event: &str, dollars: u128) -> Tx {
    let logged = amounts(tx(event), &format!("{event}(bytes32,address,uint128)"), CHANNEL, &[dollars]);
    logged.transfer(USDC, CONTRACT, ANN, dollars * DOLLAR)
}

fn signed(shop: &Shop, side: &str, id: &str, dollars: u128, total: u128) -> Value {
    let terms = json!({"scheme": "batch-settlement", "network": "eip155:8453", "amount": (dollars * DOLLAR).to_string(),
        "asset": hex(USDC), "payTo": hex(SHOP)});
    let payload = json!({"type": "voucher", "channelConfig": {"payer": hex(ANN), "receiver": hex(SHOP)},
        "voucher": {"channelId": hex(CHANNEL), "maxClaimableAmount": (total * DOLLAR).to_string()}});
    let payment = json!({"x402Version": 2, "accepted": terms, "payload": payload});
    json!({"id": id, "side": side, "payment": payment, "at": rfc3339(shop.node.now())})
}

fn settled(shop: &Shop, side: &str, id: &str, dollars: u128, total: u128) -> Value {
    let state = json!({"chargedCumulativeAmount": (total * DOLLAR).to_string()});
    let extra = json!({"chargedAmount": (dollars * DOLLAR).to_string(), "channelState": state});
    let report = with(signed(shop, side, id, dollars, total), "response", json!({"status": 200}));
    with(report, "settlement", json!({"success": true, "transaction": "", "extra": extra}))
}

fn mine(shop: &Shop, transactions: impl IntoIterator<Item = Tx>) {
    for tx in transactions {
        shop.node.chain().include(tx);
        shop.node.pass(1);
    }
}

/// A channel with the vouchers `o1` to `o3`, of two dollars each.
fn with_three_vouchers(side: &str) -> Shop {
    let shop = Shop::open();
    mine(&shop, [opening(SHOP)]);
    for number in 1..=3 {
        shop.daemon.post("/v1/x402", &settled(&shop, side, &format!("o{number}"), 2, 2 * number));
    }
    shop.settle();
    shop
}

#[track_caller]
fn expect_statuses(shop: &Shop, statuses: &[&str]) {
    let found = (1..=statuses.len()).map(|number| shop.daemon.get(&format!("/v1/orders/o{number}"))["status"].take());
    assert_eq!(Vec::from_iter(found), statuses);
}

#[track_caller]
fn expect_channel(shop: &Shop, fields: Value) {
    let channels = shop.daemon.list("/v1/x402/channels");
    assert_eq!(channels.len(), 1);
    expect(&channels[0], fields);
}

#[test]
fn a_voucher_is_paid_once_a_claim_reaches_it_and_the_channels_transfers_raise_nothing() {
    for side in SIDES {
        let shop = with_three_vouchers(side);
        mine(&shop, [claim([4; 32], 9, 9)]);
        shop.expect_alerts_after(2 * DAY, &[]);
        expect_statuses(&shop, &["pending"; 3]);

        mine(&shop, [claim(CHANNEL, 5, 5), sweep(5)]);
        shop.expect_alerts_after(HOUR, &[]);
        expect_statuses(&shop, &["paid", "paid", "pending"]);
        expect_channel(&shop, json!({"deposited": "10", "signed": "6", "claimed": "5", "paid": "4", "returned": "0"}));

        let by_permit2 = tx("top-up").transfer(USDC, ANN, CONTRACT, 7 * DOLLAR);
        let top_up = amounts(by_permit2, "Deposited(bytes32,address,uint128,uint128)", CHANNEL, &[7, 15]);
        mine(&shop, [claim(CHANNEL, 1, 6), give_back("Refunded", 2), top_up, give_back("WithdrawFinalized", 9)]);
        shop.expect_alerts_after(HOUR, &[]);
        expect_statuses(&shop, &["paid"; 3]);
        let first_claim = json!({"tx_hash": hex(claim(CHANNEL, 5, 5).hash), "amount": "2", "final": true});
        shop.expect_order(json!({"paid": "2", "refunded": "0", "claim": first_claim}));
        crate::evidence::verify(&shop, &shop.daemon.try_get("/v1/orders/o1/evidence").text).expect_code(0);
        let sums = json!({"vouchers": 3, "deposited": "17", "claimed": "6", "paid": "6", "returned": "11"});
        expect_channel(&shop, with(sums, "final", true));
        assert_eq!(shop.daemon.list("/v1/alerts?state=resolved"), [] as [Value; 0]);
        assert_eq!(shop.daemon.list(&format!("/v1/x402/channels?id={}", hex([4; 32]))), [] as [Value; 0]);
    }
}

#[test]
fn the_journal_posts_a_claimed_voucher_as_a_sale_which_the_sweep_clears() {
    let shop = with_three_vouchers("sale");
    mine(&shop, [claim(CHANNEL, 4, 4), sweep(4)]);
    shop.expect_alerts_after(HOUR, &[]);
    let report = shop.daemon.get(&format!("/v1/months/{}", &rfc3339(shop.node.now())[..7]));
    let accounts = report["assets"][0]["accounts"].as_array().unwrap().iter();
    let totals = Vec::from_iter(accounts.map(|total| json!([total["account"], total["debit"], total["credit"]])));
    assert_eq!(totals, [json!(["cash", "4", "0"]), json!(["sales", "0", "4"]), json!(["clearing", "4", "4"])]);
}

#[test]
fn a_deposit_through_any_collector_raises_nothing() {
    let (shop, collector) = (with_three_vouchers("purchase"), [0xc0; 20]);
    shop.node.chain().contracts.insert(collector);
    let sent = tx("top-up").transfer(USDC, ANN, collector, 7 * DOLLAR).transfer(USDC, collector, CONTRACT, 7 * DOLLAR);
    mine(&shop, [amounts(sent, "Deposited(bytes32,address,uint128,uint128)", CHANNEL, &[7, 17])]);
    shop.expect_alerts_after(HOUR, &[]);
}

#[test]
fn a_claim_pays_only_when_final_and_a_reorg_takes_it_back_and_a_restart_misses_none() {
    let mut shop = with_three_vouchers("sale");
    shop.node.chain().safe_lag = 1_000;
    let fork = shop.node.head();
    mine(&shop, [claim(CHANNEL, 4, 4)]);
    shop.daemon.wait_for_status("/v1/orders/o2", "confirming");
    shop.expect_order(json!({"status": "confirming", "paid": "0", "claim": {"final": false}}));
    expect_channel(&shop, json!({"claimed": "4", "paid": "0", "final": false}));

    shop.daemon.stop();
    {
        let mut chain = shop.node.chain();
        let depth = chain.head() - fork;
        chain.reorg(depth);
        chain.mine(depth);
        chain.include(claim(CHANNEL, 2, 2));
        chain.mine(5);
    }
    shop.daemon = shop.install.start();
    shop.daemon.wait_until("/v1/x402/channels", "the new claim", |list| list["data"][0]["claimed"] == "2");
    expect_statuses(&shop, &["confirming", "pending", "pending"]);

    shop.daemon.stop();
    shop.daemon = shop.install.start();
    shop.node.chain().safe_lag = 0;
    shop.expect_alerts_after(HOUR, &[]);
    expect_statuses(&shop, &["paid", "pending", "pending"]);
}

#[test]
fn a_voucher_that_is_reported_late_has_its_channel_read_from_its_time() {
    for side in SIDES {
        let shop = Shop::open();
        // The reader is under way, and passes over a channel that no order names.
        shop.daemon.post("/v1/orders", &with(with(plain_order(&shop), "id", "other"), "side", side));
        shop.settle();
        let report = settled(&shop, side, "o1", 2, 2);
        mine(&shop, [opening(SHOP), claim(CHANNEL, 2, 2), sweep(2)]);
        shop.expect_alerts_after(HOUR, &["payment_unmatched"]);
        shop.daemon.post("/v1/x402", &report);
        shop.expect_alerts_after(0, &[]);
        expect_statuses(&shop, &["paid"]);
    }
}

#[test]
fn no_claim_pays_a_voucher_that_was_not_charged() {
    for side in SIDES {
        let shop = Shop::open();
        mine(&shop, [opening(SHOP)]);
        // Its request failed, so the next voucher starts from the same total.
        shop.daemon.post("/v1/x402", &signed(&shop, side, "o1", 1, 1));
        shop.daemon.post("/v1/x402", &signed(&shop, side, "o2", 2, 2));
        shop.daemon.post("/v1/x402", &settled(&shop, side, "o2", 2, 2));
        mine(&shop, [claim(CHANNEL, 2, 2), sweep(2)]);
        shop.expect_alerts_after(2 * DAY, &[]);
        expect_statuses(&shop, &["expired", "paid"]);
    }
}

#[test]
fn a_channel_to_another_receiver_pays_nothing() {
    let shop = Shop::open();
    shop.daemon.post("/v1/x402", &settled(&shop, "sale", "o1", 2, 2));
    mine(&shop, [opening(BOB), claim(CHANNEL, 2, 2)]);
    shop.expect_alerts_after(HOUR, &[]);
    expect_statuses(&shop, &["pending"]);
    expect_channel(&shop, json!({"claimed": "2", "paid": "0"}));
}

#[test]
fn money_sent_to_the_contract_with_no_deposit_is_unmatched() {
    let shop = with_three_vouchers("purchase");
    shop.node.transfer(ANN, CONTRACT, 10 * DOLLAR);
    shop.expect_alerts_after(HOUR, &["payment_unmatched"]);
}

#[test]
fn returned_deposit_settles_no_refund_but_a_plain_transfer_does() {
    for side in SIDES {
        let shop = with_three_vouchers(side);
        let returned = give_back("Refunded", 2);
        mine(&shop, [claim(CHANNEL, 2, 2)]);
        shop.daemon.post("/v1/refunds", &with(shop.approve_refund(2), "tx_hash", hex(returned.hash)));
        mine(&shop, [returned]);
        shop.expect_alerts_after(HOUR, &["claim_mismatch"]);
        expect(&shop.daemon.get("/v1/refunds/r1"), json!({"status": "pending", "received": "0"}));

        shop.node.transfer(SHOP, ANN, 2 * DOLLAR);
        shop.expect_alerts_after(HOUR, &[]);
        expect(&shop.daemon.get("/v1/refunds/r1"), json!({"status": "settled"}));
        shop.expect_order(json!({"status": "paid", "refunded": "2"}));
    }
}

#[test]
fn the_check_before_a_refund_knows_the_claim_and_judges_the_payer() {
    let shop = with_three_vouchers("sale");
    mine(&shop, [claim(CHANNEL, 2, 2)]);
    shop.daemon.post("/v1/wallets", &rotation(shop.node.now()));
    shop.settle();
    let answer = shop.daemon.post("/v1/refunds/check", &json!({"order_id": "o1", "destination": hex(ANN)}));
    expect(&answer, json!({"verdict": "stop", "amount": "2"}));
    assert_eq!(answer["reasons"][0]["code"], "destination_stale", "{answer}");
}

#[test]
fn a_claimed_voucher_whose_request_failed_is_paid_and_not_delivered() {
    let shop = Shop::open();
    shop.daemon.post("/v1/x402", &with(settled(&shop, "purchase", "o1", 2, 2), "response", json!({"status": 500})));
    mine(&shop, [opening(SHOP)]);
    shop.expect_alerts_after(HOUR, &[]);
    mine(&shop, [claim(CHANNEL, 2, 2)]);
    shop.expect_alerts_after(HOUR, &["paid_not_delivered"]);
}
