use alloy_primitives::{Bytes, keccak256};
use alloy_sol_types::SolValue;
use reqwest::Method;
use settlewatch_devchain::USDC;

use super::*;
use crate::console::browser::browser_script;
use crate::support::http::{self, Reply};
use crate::support::process::Process;
use crate::support::smart_wallets::SAFE;

/// A link allows ten requests a second, and a test is quicker than a person.
fn patiently(request: impl Fn() -> reqwest::RequestBuilder) -> Reply {
    eventually("the link's turn", || {
        Some(http::send(request())).filter(|reply| reply.status != 429).ok_or(String::new())
    })
}

fn get(url: &str) -> Reply {
    patiently(|| http::request(Method::GET, url))
}

fn post(url: &str, body: &Value) -> Reply {
    patiently(|| http::request(Method::POST, url).json(body))
}

impl Market {
    /// The payer has paid `o1`, and is owed `r1`.
    fn with_link(payer: [u8; 20], configure: impl FnOnce(Install) -> Install) -> (Self, String) {
        let market = Self::open_with(|install| configure(install.set("link.listen", "127.0.0.1:0")));
        if payer == SAFE {
            market.anvil.deploy_safe(ANN);
            market.fund(SAFE, 50);
        }
        market.sell("o1", payer);
        market.daemon.post("/v1/refunds", &refund("r1", "o1", 10 * DOLLAR, market.anvil.now()));
        let link = market.link("r1");
        (market, link)
    }

    fn link(&self, refund_id: &str) -> String {
        self.daemon.post(&format!("/v1/refunds/{refund_id}/link"), &json!({}))["url"].as_str().unwrap().to_owned()
    }

    /// The payer's answer, as this key signs it.
    fn answer(&self, link: &str, signer: [u8; 20], refund_to: [u8; 20]) -> Value {
        let message = get(&format!("{link}/message?refund_to={}", hex(refund_to))).success();
        let signature = self.anvil.call("eth_signTypedData_v4", json!([hex(signer), message["typed_data"]]));
        with(message["answer"].clone(), "signature", signature)
    }

    /// As `answer`, by a payer who builds the message, and so can sign one that the link would not hand out.
    fn own_answer(&self, link: &str, signer: [u8; 20], refund_to: [u8; 20]) -> Value {
        let mut message = get(&format!("{link}/message?refund_to={}", hex(VAULT))).success();
        message["typed_data"]["message"]["refundTo"] = hex(refund_to).into();
        if signer == refund_to {
            message["typed_data"]["message"]["statement"] = "I still hold this wallet.".into();
        }
        let signature = self.anvil.call("eth_signTypedData_v4", json!([hex(signer), message["typed_data"]]));
        with(with(message["answer"].clone(), "signature", signature), "refund_to", hex(refund_to))
    }

    fn expect_r1(&self, verdict: &str, reasons: &[&str]) -> Value {
        self.expect_check(with(of_order("o1"), "refund_id", "r1"), verdict, reasons)
    }

    /// Ann moves all that she has to her new wallet, and so looks to have given up the old one.
    fn sweep_ann(&self) {
        self.anvil.transfer(ANN, ANNS_NEW_WALLET, 999_990 * DOLLAR);
        self.pass(25 * HOUR);
        self.daemon
            .wait_until(&format!("/v1/wallets/{}", hex(ANN)), "a doubt", |wallet| wallet["verdict"] == "at_risk");
    }
}

#[test]
fn in_chromium_a_payer_names_a_new_address_and_the_next_payout_pays_it() {
    let Some((mut node, _turn)) = browser_script("payer") else { return };
    let (market, link) = Market::with_link(ANN, |install| install);
    market.sweep_ann();
    assert_eq!(market.payout_from(SHOP, None)["status"], "empty");

    let wallets = [("WALLET", ANN), ("OTHER_WALLET", BOB), ("NEW_ADDRESS", VAULT)].map(|(name, one)| (name, hex(one)));
    node.envs(wallets).env("LINK", &link).env("NODE_URL", market.anvil.url());
    Process::spawn(node.env("CONSOLE_URL", link.split("/r/").next().unwrap())).wait().expect_code(0);

    let payout = market.payout_from(SHOP, None);
    assert!(is_address(&payout["lines"][0]["destination"], VAULT), "{payout}");
    assert_eq!(get(&link).success()["state"], "being_paid");
    let receipt = market.anvil.transact(SHOP, USDC, &market.calls_in("/v1/payouts/po_2/file")[0]);
    market.settle();
    assert_eq!(market.daemon.post("/v1/match", &json!({"refund_id": "r1"}))["verdict"], "found");
    let shown = get(&link).success();
    assert_eq!((&shown["state"], &shown["transactions"]), (&json!("sent"), &json!([receipt["transactionHash"]])));
    post(&link, &market.answer(&link, ANN, AGENT)).problem(409);
}

#[test]
fn a_signature_counts_once_from_the_payer_and_on_its_own_link() {
    let (market, link) = Market::with_link(ANN, |install| install);
    let first = market.answer(&link, ANN, VAULT);
    assert_eq!(post(&link, &market.answer(&link, BOB, VAULT)).problem(422)["field"], "signature");
    assert_eq!(
        post(&link, &with(market.answer(&link, BOB, VAULT), "wallet", hex(BOB))).problem(422)["field"],
        "wallet"
    );
    assert_eq!(post(&link, &with(first.clone(), "refund_to", hex(AGENT))).problem(422)["field"], "signature");
    assert_eq!(post(&market.link("r1"), &first).problem(422)["field"], "signature");
    for useless in [[0; 20], USDC, SHOP] {
        assert_eq!(get(&format!("{link}/message?refund_to={}", hex(useless))).problem(422)["field"], "refund_to");
        assert_eq!(post(&link, &market.own_answer(&link, ANN, useless)).problem(422)["field"], "refund_to");
    }
    assert!(is_address(&post(&link, &first).success()["destination"], VAULT));

    // A replay would take back the newer choice.
    assert!(is_address(&post(&link, &market.answer(&link, ANN, ANN)).success()["destination"], ANN));
    assert_eq!(post(&link, &first).problem(409)["field"], "nonce");
    assert!(is_address(&market.expect_r1("send", &[])["destination"], ANN));
}

#[test]
fn a_wallet_that_is_still_held_gets_its_refund_unless_it_was_declared_stale() {
    let (market, link) = Market::with_link(ANN, |install| install.set("refunds.confirm_above", "5"));
    market.sweep_ann();
    market.expect_r1("review", &["swept", "single_use", "unconfirmed"]);
    post(&link, &market.answer(&link, ANN, ANN)).success();
    market.expect_r1("send", &["swept", "single_use"]);
    // Only so long ago can a signature speak for the present.
    market.pass(15 * DAY);
    market.daemon.wait_for_alert("refund_destination_stale");

    market.anvil.transfer(SHOP, ANN, 10 * DOLLAR);
    market.settle();
    market.daemon.wait_for_status("/v1/refunds/r1", "at_risk");
    post(&link, &market.answer(&link, ANN, ANN)).success();
    market.daemon.wait_for_status("/v1/refunds/r1", "settled");

    market.sell("o2", BOB);
    market.daemon.post("/v1/refunds", &refund("r2", "o2", DOLLAR, market.anvil.now()));
    market.daemon.post(
        "/v1/wallets",
        &json!({"address": hex(BOB), "status": "retired", "effective_at": rfc3339(market.anvil.now())}),
    );
    let link = market.link("r2");
    assert_eq!(post(&link, &market.own_answer(&link, BOB, BOB)).problem(422)["field"], "wallet");
}

#[test]
fn a_safe_answers_by_erc_1271_even_in_an_erc_6492_wrapper() {
    let (market, link) = Market::with_link(SAFE, |install| install);
    let message = get(&format!("{link}/message?refund_to={}", hex(VAULT))).success();
    let (fields, hash) = (&message["typed_data"]["message"], |parts: &[&[u8]]| keccak256(parts.concat()).0);
    let domain_type = hash(&[b"EIP712Domain(string name,string version,uint256 chainId)"]);
    let domain = hash(&[&domain_type, &hash(&[b"settlewatch"]), &hash(&[b"1"]), &word(&8453u16.to_be_bytes())]);
    let answer = hash(&[
        &hash(&[b"PayerAnswer(string statement,address wallet,address refundTo,bytes32 link,bytes32 nonce,uint256 expiresAt)"]),
        &hash(&[b"Send my refunds to the address in refundTo."]),
        &word(&SAFE),
        &word(&VAULT),
        &bytes::<32>(&fields["link"]),
        &bytes::<32>(&fields["nonce"]),
        &word(&fields["expiresAt"].as_u64().unwrap().to_be_bytes()),
    ]);
    let by = |owner| {
        let inner =
            Bytes::from(bytes::<65>(&market.anvil.sign_for_safe(owner, hash(&[b"\x19\x01", &domain, &answer]))));
        let wrapped = (alloy_primitives::Address::from(AGENT), Bytes::from([1, 2, 3]), inner).abi_encode_params();
        with(message["answer"].clone(), "signature", hex([wrapped, [0x64, 0x92].repeat(16)].concat()))
    };
    assert_eq!(post(&link, &by(BOB)).problem(422)["field"], "signature");
    assert!(is_address(&post(&link, &by(ANN)).success()["destination"], VAULT));
}

#[test]
fn a_lost_key_moves_nothing_until_two_operators_agree() {
    let (market, link) = Market::with_link(ANN, |install| install);
    let (daemon, lost_key) = (&market.daemon, format!("{link}/lost-key"));
    let shown = post(&lost_key, &json!({"address": hex(AGENT)})).success();
    assert!(is_address(&shown["destination"], ANN) && is_address(&shown["requested_address"], AGENT));
    market.expect_r1("review", &["address_requested"]);
    daemon.try_post("/v1/refunds/r1/deny-address", &json!({})).problem(422);
    daemon.post("/v1/refunds/r1/deny-address", &json!({"why": "Ann says that it was not her."}));
    market.expect_r1("send", &[]);

    let approval = |address| json!({"refund_id": "r1", "address": hex(address)});
    post(&lost_key, &json!({"address": hex(AGENT)})).success();
    daemon.post("/v1/approvals", &approval(AGENT));
    // An approval is of one address, and does not pass to the next that is asked for.
    post(&lost_key, &json!({"address": hex(VAULT), "note": "My phone was stolen."})).success();
    let second = market.install.create_key("second", "operator");
    daemon.approve(&second, &approval(VAULT));
    let again = daemon.request(Method::POST, "/v1/approvals").bearer_auth(&second).json(&approval(VAULT));
    assert_eq!(http::send(again).problem(422)["field"], "address");
    daemon.try_post("/v1/approvals", &approval(AGENT)).problem(422);
    assert!(is_address(&daemon.wait_for_alert("refund_address_requested")["address"], VAULT));
    assert_eq!(market.payout_from(SHOP, None)["status"], "empty");

    daemon.post("/v1/approvals", &approval(VAULT));
    assert_eq!(daemon.open_alert_kinds(), [""; 0]);
    assert!(is_address(&market.payout_from(SHOP, None)["lines"][0]["destination"], VAULT));
    // No other refund may go to the wallet whose key is lost, and nobody can sign that it is still held.
    assert_eq!(daemon.get(&format!("/v1/wallets/{}", hex(ANN)))["status"], "retired");
    assert_eq!(get(&format!("{link}/message")).problem(422)["field"], "wallet");
    assert_eq!(get(&format!("{link}/message?refund_to={}", hex(SHOP))).problem(422)["field"], "refund_to");
}

#[test]
fn a_stranded_refund_is_shown_as_such_and_paid_again_once_its_loss_is_written_off() {
    // The wallet's record may or may not name the address that the payer then asks for.
    for (status, successor) in [("retired", None), ("rotated", Some(hex(VAULT)))] {
        let (market, link) = Market::with_link(ANN, |install| install);
        let Market { anvil, daemon, .. } = &market;
        daemon
        .post("/v1/wallets", &json!({"address": hex(ANN), "status": status, "successor": successor, "effective_at": rfc3339(anvil.now())}));
        market.pass(5);
        anvil.transfer(SHOP, ANN, 10 * DOLLAR);
        market.settle();
        daemon.wait_for_status("/v1/refunds/r1", "stranded");
        let shown = get(&link).success();
        assert_eq!((&shown["state"], &shown["can_confirm"]), (&json!("stranded"), &json!(false)));

        post(&format!("{link}/lost-key"), &json!({"address": hex(VAULT)})).success();
        let approval = json!({"refund_id": "r1", "address": hex(VAULT)});
        daemon.post("/v1/approvals", &approval);
        daemon.approve(&market.install.create_key("second", "operator"), &approval);
        market.expect_r1("review", &["sent_before"]);

        let write_off = json!({"refund_id": "r1", "what": "loss", "approver": "eve", "why": "The key is gone."});
        daemon.post("/v1/write-offs", &write_off);
        market.expect_r1("send", &[]);
        assert!(is_address(&market.payout_from(SHOP, None)["lines"][0]["destination"], VAULT));
        anvil.transfer(SHOP, VAULT, 10 * DOLLAR);
        market.settle();
        daemon.wait_for_status("/v1/refunds/r1", "settled");
        assert_eq!(daemon.post("/v1/match", &json!({"refund_id": "r1"}))["verdict"], "found");
    }
}

#[test]
fn the_listener_serves_nothing_else_and_a_dead_link_reveals_nothing() {
    let (market, link) = Market::with_link(ANN, |install| install.set("link.requests_per_second", 50));
    let (daemon, (site, token)) = (&market.daemon, link.split_once("/r/").unwrap());
    let shown = get(&link);
    assert!(!shown.text.contains("o1") && !shown.text.contains("r1"), "{}", shown.text);
    assert_eq!(shown.headers["referrer-policy"], "no-referrer");
    let wrong = get(&format!("{site}/r/{}", "0".repeat(64)));
    wrong.problem(404);
    let other =
        ["/", "/v1/refunds/r1", "/metrics", "/healthz", "/console/main.js", "/lib/api.js", "/r/short", "/r/..%2Fv1"];
    for path in other.map(str::to_owned).into_iter().chain([format!("/v1/links/r/{token}")]) {
        let reply = patiently(|| http::request(Method::GET, &format!("{site}{path}")).bearer_auth(&daemon.key));
        assert_eq!(reply.text, wrong.text, "{path}");
    }
    post(&link, &json!({"signature": "0".repeat(20_000)})).problem(413);
    let refusals = |url: &str| {
        Vec::from_iter(
            (0..500).map(|_| http::send(http::request(Method::GET, url))).filter(|reply| reply.status == 429),
        )
    };
    assert!(refusals(&link).iter().any(|reply| reply.text.contains("a link has a limit of 10")));
    assert!(refusals(site).iter().any(|reply| reply.text.contains("a limit of 50")));

    let soon = json!({"expires_at": (jiff::Timestamp::now() + std::time::Duration::from_secs(2)).to_string()});
    let brief = daemon.post("/v1/refunds/r1/link", &soon)["url"].as_str().unwrap().to_owned();
    eventually("its expiry", || Some(()).filter(|()| get(&brief).text == wrong.text).ok_or(String::new()));
    let answer = market.answer(&link, ANN, VAULT);
    assert!(market.install.run(&["link", "r1", "--revoke"]).expect_code(0).output().contains("revoked: 1"));
    for reply in [
        get(&link),
        get(&format!("{link}/message")),
        post(&link, &answer),
        post(&format!("{link}/lost-key"), &json!({})),
    ] {
        assert_eq!((reply.status, &reply.text), (404, &wrong.text));
    }
    let traces =
        [daemon.process.output(), daemon.try_get("/metrics").text, daemon.try_get("/v1/events?limit=1000").text];
    assert!(traces.iter().all(|text| !text.contains(token)));
}

#[test]
fn links_are_off_by_default() {
    let install = Install::offline();
    let daemon = install.start();
    daemon.post("/v1/orders", &order("o1", DOLLAR, 1_800_000_000));
    daemon.post("/v1/refunds", &refund("r1", "o1", DOLLAR, 1_800_000_000));
    assert!(
        daemon.try_post("/v1/refunds/r1/link", &json!({})).problem(409)["detail"].to_string().contains("link.listen")
    );
    assert!(!daemon.process.output().contains("links"));
}
