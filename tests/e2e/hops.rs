//! Money that passes through real contracts on anvil: a forwarder, a batch sender, a Safe and an ERC-4337 bundle.

use serde_json::{Value, json};
use settlewatch_devchain::USDC;

use crate::support::anvil::Anvil;
use crate::support::daemon::Daemon;
use crate::support::install::{BINARY, Install};
use crate::support::process::Process;
use crate::support::records::*;
use crate::support::runtime::eventually;
use crate::support::smart_wallets::{SAFE, multi_send};
use crate::support::token::Arg::Static;
use crate::support::token::calldata;

const RELAY: [u8; 20] = [0xf0; 20];
const SELLER: [u8; 20] = [0xf1; 20];

struct Market {
    daemon: Daemon,
    install: Install,
    anvil: Anvil,
}

fn pay(to: [u8; 20], dollars: u128) -> Vec<u8> {
    calldata("transfer(address,uint256)", &[Static(&to), Static(&(dollars * DOLLAR).to_be_bytes())])
}

fn codes(answer: &Value) -> Vec<&str> {
    answer["reasons"].as_array().unwrap().iter().map(|reason| reason["code"].as_str().unwrap()).collect()
}

impl Market {
    fn open(anvil: Anvil, configure: impl FnOnce(Install) -> Install) -> Self {
        anvil.deploy_multi_send(RELAY);
        let install = configure(Install::new(&anvil.url()));
        let market = Self { daemon: install.start(), install, anvil };
        market.settle();
        market
    }

    fn new() -> Self {
        Self::open(Anvil::with_usdc(), |install| install)
    }

    #[track_caller]
    fn settle(&self) {
        self.daemon.wait_for_final(self.anvil.confirm());
    }

    /// Lets the grace pass, and returns the kinds of alert that are then open.
    fn alerts(&self) -> Vec<String> {
        self.anvil.pass(HOUR);
        self.settle();
        self.daemon.open_alert_kinds()
    }

    fn order(&self, id: &str, payer: Option<[u8; 20]>, dollars: u128) {
        self.daemon.post("/v1/orders", &with(order(id, dollars * DOLLAR, self.anvil.now()), "payer", payer.map(hex)));
    }

    fn refund(&self, id: &str, order_id: &str, dollars: u128) {
        self.daemon.post("/v1/refunds", &refund(id, order_id, dollars * DOLLAR, self.anvil.now()));
    }

    /// The relay takes `dollars` from the sender, and makes these payments out of them. Returns the receipt.
    fn relay(&self, from: [u8; 20], dollars: u128, payments: &[([u8; 20], u128)]) -> Value {
        let units = (dollars * DOLLAR).to_be_bytes();
        self.anvil.transact(from, USDC, &calldata("approve(address,uint256)", &[Static(&RELAY), Static(&units)]));
        let take = calldata("transferFrom(address,address,uint256)", &[Static(&from), Static(&RELAY), Static(&units)]);
        let calls = Vec::from_iter([take].into_iter().chain(payments.iter().map(|&(to, dollars)| pay(to, dollars))));
        self.anvil.transact(from, RELAY, &multi_send(&calls))
    }

    /// The check's first answer that waits for no reading.
    fn check(&self, order_id: &str, refund_id: &str) -> Value {
        eventually("a check", || {
            let answer = self.daemon.post("/v1/refunds/check", &json!({"order_id": order_id, "refund_id": refund_id}));
            if codes(&answer).contains(&"history_incomplete") { Err(answer.to_string()) } else { Ok(answer) }
        })
    }

    fn verdict(&self, refund_id: &str) -> Value {
        self.daemon.post("/v1/match", &json!({"refund_id": refund_id}))["verdict"].clone()
    }

    /// These flows of cash, in the report of the month that holds the receipt's transaction.
    fn flows<const N: usize>(&self, receipt: &Value, names: [&str; N]) -> [Value; N] {
        let block = self.anvil.call("eth_getBlockByNumber", json!([receipt["blockNumber"], false]));
        let report = self.daemon.get(&format!("/v1/months/{}", &rfc3339(quantity(&block["timestamp"]))[..7]));
        let flows = report["assets"][0]["flows"].as_array().unwrap();
        names.map(|name| flows.iter().find(|total| total["flow"] == name).unwrap()["amount"].clone())
    }
}

#[test]
fn a_payment_through_a_forwarder_is_refunded_to_the_wallet_behind_it() {
    let market = Market::new();
    market.order("o1", None, 10);
    market.relay(ANN, 11, &[(BOB, 1), (SHOP, 10)]);
    market.refund("r1", "o1", 10);
    market.settle();
    let payment = &market.daemon.get("/v1/orders/o1")["matches"][0];
    assert_eq!(
        (bytes(&payment["from"]), &payment["amount"], bytes(&payment["legs"][0]["to"])),
        (ANN, &json!("10"), RELAY)
    );
    let answer = market.check("o1", "r1");
    assert_eq!((&answer["verdict"], bytes(&answer["destination"])), (&json!("send"), ANN));
    assert_eq!(Vec::from_iter(market.daemon.list("/v1/payers").iter().map(|payer| bytes(&payer["address"]))), [ANN]);

    market.anvil.transfer(SHOP, RELAY, 10 * DOLLAR);
    assert_eq!((market.alerts(), market.verdict("r1")), (vec!["payment_unmatched".to_owned()], json!("not_found")));
    market.anvil.transfer(SHOP, ANN, 10 * DOLLAR);
    market.settle();
    assert_eq!(market.verdict("r1"), "found");

    market.install.write("evidence.json", &market.daemon.try_get("/v1/orders/o1/evidence").text);
    let arguments = ["verify-evidence", "evidence.json", "--rpc-url", &market.anvil.url()];
    Process::spawn(market.install.command(BINARY).args(arguments)).wait().expect_code(0);
    market.install.run(&["verify"]).expect_code(0);
}

#[test]
fn refunds_through_a_batch_sender_are_found_and_not_sent_again() {
    let market = Market::new();
    for (order_id, refund_id, payer, dollars) in [("o1", "r1", ANN, 5), ("o2", "r2", BOB, 6)] {
        market.order(order_id, Some(payer), dollars);
        market.anvil.transfer(payer, SHOP, dollars * DOLLAR);
        market.refund(refund_id, order_id, dollars);
    }
    market.settle();
    let receipt = market.relay(SHOP, 14, &[(ANN, 5), (BOB, 6), (SHOP, 3)]);
    // At once, before the batch is final.
    assert_eq!(codes(&market.check("o2", "r2")), ["already_refunded"]);

    assert_eq!((market.alerts(), market.verdict("r1"), market.verdict("r2")), (vec![], json!("found"), json!("found")));
    let described = json!({"destination": hex(ANN), "amount": "5", "sender": hex(SHOP), "order_id": "o1", "tx_hash": receipt["transactionHash"]});
    assert_eq!(market.daemon.post("/v1/match", &described)["verdict"], "found");
    assert_eq!(market.flows(&receipt, ["refunds", "unexplained_out"]), ["-11", "0"]);
    market.install.run(&["verify"]).expect_code(0);
}

#[test]
fn money_left_in_a_contract_is_not_found_until_a_second_key_approves_it() {
    let market = Market::new();
    market.order("o1", Some(RELAY), 10);
    market.relay(ANN, 10, &[(SHOP, 10)]);
    market.refund("r1", "o1", 10);
    market.settle();
    let answer = market.check("o1", "r1");
    assert_eq!((&answer["verdict"], codes(&answer)), (&json!("review"), vec!["unknown_contract"]));

    market.daemon.post("/v1/wallets", &json!({"address": hex(RELAY), "status": "active"}));
    assert_eq!(codes(&market.check("o1", "r1")), ["unknown_contract"]);

    market.anvil.transfer(SHOP, RELAY, 10 * DOLLAR);
    // That it goes on forwarding for others shows nobody to be there.
    market.relay(BOB, 1, &[(ANN, 1)]);
    assert_eq!((market.alerts(), market.verdict("r1")), (vec!["refund_stale_wallet".to_owned()], json!("mismatch")));

    market.daemon.patch("/v1/refunds/r1", &json!({"destination": hex(RELAY)}));
    market
        .daemon
        .approve(&market.install.create_key("second", "operator"), &json!({"refund_id": "r1", "address": hex(RELAY)}));
    assert_eq!((market.alerts(), market.verdict("r1")), (vec![], json!("found")));
}

#[test]
fn a_safe_is_a_wallet_even_when_it_is_topped_up_in_the_same_multisend() {
    let market = Market::new();
    let anvil = &market.anvil;
    anvil.deploy_safe(ANN);
    let units = (12 * DOLLAR).to_be_bytes();
    anvil.transact(BOB, USDC, &calldata("approve(address,uint256)", &[Static(&SAFE), Static(&units)]));
    let top_up = calldata("transferFrom(address,address,uint256)", &[Static(&BOB), Static(&SAFE), Static(&units)]);
    market.order("o1", None, 5);
    market.order("o2", None, 7);
    anvil.safe_multi_send(ANN, RELAY, &[top_up, pay(SHOP, 5), pay(SHOP, 7)]);
    market.refund("r2", "o2", 7);
    assert_eq!(market.alerts(), [""; 0]);
    assert_eq!(ids(&market.daemon.list("/v1/orders?status=paid")), ["o1", "o2"]);
    let answer = market.check("o2", "r2");
    assert_eq!((&answer["verdict"], bytes(&answer["destination"])), (&json!("send"), SAFE));
}

#[test]
fn a_bundle_pays_two_orders_from_accounts_that_are_wallets() {
    let market = Market::new();
    let bundler = market.anvil.bundler();
    let [anns, bobs] = [ANN, BOB].map(|owner| (owner, bundler.account_of(owner)));
    [anns, bobs].into_iter().for_each(|(owner, account)| _ = market.anvil.transfer(owner, account, 100 * DOLLAR));
    market.order("bobs", Some(bobs.1), 10);
    // Only its receipt shows Ann's account to be a wallet, since its nonce has a key of its own.
    let receipt = bundler
        .bundle(vec![bundler.transfer(bobs, 0, SHOP, 10 * DOLLAR), bundler.transfer(anns, 7, SHOP, 10 * DOLLAR)]);
    let claiming = with(order("anns", 10 * DOLLAR, market.anvil.now() - 60), "payer", Value::Null);
    market.daemon.post("/v1/orders", &with(claiming, "tx_hash", receipt["transactionHash"].clone()));
    for (id, (_, account)) in [("anns", anns), ("bobs", bobs)] {
        market.refund(id, id, 10);
        market.settle();
        let answer = market.check(id, id);
        assert_eq!((&answer["verdict"], bytes(&answer["destination"])), (&json!("send"), account), "{answer}");
    }
    assert_eq!(market.alerts(), [""; 0]);
}

#[test]
fn a_paymasters_prefund_and_change_are_one_fee_and_no_purchase() {
    let anvil = Anvil::with_usdc();
    let bundler = anvil.bundler();
    let account = bundler.account_of(ANN);
    anvil.transfer(ANN, account, 100 * DOLLAR);
    let install = Install::new(&anvil.url()).set("watch.addresses", [hex(account)]).set("watch.adopt", "purchases");
    anvil.confirm();
    let daemon = install.start();
    daemon.wait_for_final(anvil.confirm());
    let receipt = bundler.bundle(vec![bundler.transfer((ANN, account), 0, SELLER, 10 * DOLLAR)]);
    let paymaster = bundler.paymaster;
    let market = Market { daemon, install, anvil };

    assert_eq!(market.alerts(), [""; 0]);
    let orders = market.daemon.list("/v1/orders");
    assert_eq!(Vec::from_iter(orders.iter().map(|order| bytes(&order["payee"]))), [SELLER]);
    let gas = market.daemon.list(&format!("/v1/transfers?address={}", hex(paymaster)));
    let [prefund, change] = &gas[..] else { panic!("{gas:?}") };
    assert_eq!([&prefund["leg"], &prefund["class"], &change["leg"], &change["class"]], ["gas", "fee", "gas", "fee"]);
    let fee = decimal(units(&prefund["amount"]) - units(&change["amount"]));
    assert_eq!(market.flows(&receipt, ["purchases", "fee", "unexplained_out"]), ["-10", &format!("-{fee}"), "0"]);

    // The same from the receipt as a file.
    let purchase = with(
        with(with(order("p", 10 * DOLLAR, market.anvil.now() - 2 * HOUR), "side", "purchase"), "payer", hex(account)),
        "payee",
        hex(SELLER),
    );
    market.install.write("orders.json", &json!([purchase]).to_string());
    market.install.write("receipt.json", &receipt.to_string());
    let files = ["reconcile", "--orders", "orders.json", "--transfers", "receipt.json", "--fail-on", "info"];
    market.install.run(&files).expect_code(0);
}
