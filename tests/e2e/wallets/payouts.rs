use std::collections::BTreeSet;

use alloy_primitives::hex as hex_text;
use settlewatch_devchain::USDC;

use super::*;
use crate::support::install::Install;
use crate::support::smart_wallets::{SAFE, multi_send};
use crate::support::token::Arg::Static;
use crate::support::token::calldata;

const MULTI_SEND: [u8; 20] = [0xf0; 20];
const THIEF: [u8; 20] = [0xee; 20];

fn payer(number: u8) -> [u8; 20] {
    let mut address = [number; 20];
    address[9] = 0xc0;
    address
}

fn pay(to: [u8; 20], units: u128) -> Vec<u8> {
    calldata("transfer(address,uint256)", &[Static(&to), Static(&units.to_be_bytes())])
}

fn held(payout: &Value) -> Vec<(&str, Vec<&str>)> {
    let all = payout["held"].as_array().unwrap().iter();
    let mut all = Vec::from_iter(all.map(|one| (one["refund_id"].as_str().unwrap(), codes(&one["reasons"]))));
    all.sort();
    all
}

fn refunds_in(payout: &Value) -> BTreeSet<&str> {
    let ids = payout["lines"].as_array().unwrap().iter().flat_map(|line| line["refund_ids"].as_array().unwrap());
    ids.map(|id| id.as_str().unwrap()).collect()
}

fn path(payout: &Value) -> String {
    format!("/v1/payouts/{}", payout["id"].as_str().unwrap())
}

impl Market {
    /// Our Safe holds money. Each sale is a payer's number, a price and a refund, with the ids `o0`, `r0` and so on.
    fn with_refunds(sales: &[(u8, u128, u128)]) -> Self {
        let market = Self::open_with(|install| install.set("matching.grace", "1s").set("refunds.batch_window", "90d"));
        let Self { anvil, daemon, .. } = &market;
        anvil.deploy_safe(ANN);
        anvil.deploy_multi_send(MULTI_SEND);
        anvil.transfer(BOB, SAFE, 100_000 * DOLLAR);
        daemon.post("/v1/wallets", &json!({"address": hex(SAFE), "role": "ours"}));
        BTreeSet::from_iter(sales.iter().map(|sale| sale.0))
            .into_iter()
            .for_each(|number| drop(market.fund(payer(number), 1_000)));
        let (now, numbered) = (anvil.now(), || sales.iter().enumerate());
        let sale = |(n, &(from, price, _)): (usize, &(u8, _, _))| {
            with(order(&format!("o{n}"), price, now), "payer", hex(payer(from)))
        };
        daemon.post("/v1/orders", &numbered().map(sale).collect());
        sales.iter().for_each(|&(from, price, _)| drop(anvil.transfer(payer(from), SHOP, price)));
        let now = anvil.now();
        daemon.post(
            "/v1/refunds",
            &numbered().map(|(n, sale)| refund(&format!("r{n}"), &format!("o{n}"), sale.2, now)).collect(),
        );
        market.settle();
        market
    }

    /// Waits until nothing is held only because it is still being read.
    #[track_caller]
    pub(super) fn payout_from(&self, from: [u8; 20], refund_ids: Option<&[&str]>) -> Value {
        let request = json!({"from": hex(from), "refund_ids": refund_ids});
        eventually("a draft with nothing unread", || {
            let draft = self.daemon.post("/v1/payouts?preview=true", &request).to_string();
            if draft.contains("history_incomplete") { Err(draft) } else { Ok(()) }
        });
        let reply = self.daemon.try_post("/v1/payouts", &request);
        assert_eq!(reply.status, 201, "{}", reply.text);
        reply.success()
    }

    /// The calls of the token that the Transaction Builder's file asks for.
    #[track_caller]
    pub(super) fn calls_in(&self, file: &str) -> Vec<Vec<u8>> {
        let call = |call: &Value| {
            assert!(is_address(&call["to"], USDC) && call["value"] == "0", "{call}");
            hex_text::decode(call["data"].as_str().unwrap()).unwrap()
        };
        self.daemon.get(file)["transactions"].as_array().unwrap().iter().map(call).collect()
    }

    fn calls_of(&self, payout: &Value) -> Vec<Vec<u8>> {
        self.calls_in(&format!("{}/file?format=safe", path(payout)))
    }

    fn execute(&self, calls: &[Vec<u8>]) -> Value {
        let receipt = self.anvil.safe_multi_send(ANN, MULTI_SEND, calls);
        self.pass(5);
        receipt
    }

    fn settled(&self) -> BTreeSet<String> {
        ids(&self.daemon.list("/v1/refunds?status=settled")).into_iter().map(str::to_owned).collect()
    }

    #[track_caller]
    fn expect_payout_alerts(&self, kinds: &[&str]) {
        eventually(&format!("the alerts {kinds:?}"), || {
            let mut open = self.daemon.open_alert_kinds();
            open.retain(|kind| kind.starts_with("payout_"));
            if open == kinds { Ok(()) } else { Err(format!("{:?}", self.daemon.list("/v1/alerts"))) }
        });
    }
}

const THREE_PAYERS: &[(u8, u128, u128)] = &[
    (1, 10 * DOLLAR, 4 * DOLLAR),
    (1, 11 * DOLLAR, 5 * DOLLAR),
    (2, 12 * DOLLAR, 7 * DOLLAR),
    (3, 13 * DOLLAR, 2 * DOLLAR),
];

#[test]
fn a_safe_pays_200_refunds_to_60_payers_and_two_callers_never_get_the_same_one() {
    // Every seventh is dust, which rides along.
    let sale = |n: u128| ((n % 60) as u8 + 1, DOLLAR + n, if n % 7 == 6 { 3_000 } else { DOLLAR / 2 + n });
    let sales = Vec::from_iter((0..200).map(sale));
    let market = Market::with_refunds(&sales);
    let (daemon, request) = (&market.daemon, json!({"from": hex(SAFE)}));
    eventually("a whole draft", || {
        let draft = daemon.post("/v1/payouts?preview=true", &request);
        if draft["refund_count"] == 200 { Ok(()) } else { Err(draft["held"][0].to_string()) }
    });
    assert!(daemon.list("/v1/payouts").is_empty());

    let mut made = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| daemon.post("/v1/payouts", &request))).map(|one| one.join().unwrap())
    });
    made.sort_by_key(|payout| payout["status"] != "open");
    let [payout, others @ ..] = &made;
    assert_eq!((refunds_in(payout).len(), payout["lines"].as_array().unwrap().len()), (200, 60));
    assert_eq!(units(&payout["amount"]), sales.iter().map(|sale| sale.2).sum::<u128>());
    for other in others {
        assert_eq!(other["status"], "empty");
        assert_eq!(held(other).iter().filter(|(_, codes)| codes[0] == "reserved").count(), 200);
    }
    let first = daemon.get("/v1/refunds/r0");
    assert_eq!((&first["reserved"], &first["payout"]["id"]), (&json!(true), &payout["id"]));
    market.expect_check(with(of_order("o0"), "refund_id", "r0"), "stop", &["reserved"]);

    let receipt = market.execute(&market.calls_of(payout));
    let paid = daemon.wait_for_status(&path(payout), "paid");
    assert!(paid["lines"].as_array().unwrap().iter().all(|line| line["tx_hash"] == receipt["transactionHash"]));
    eventually("all to settle", || {
        Some(market.settled().len()).filter(|&count| count == 200).ok_or("fewer".to_owned())
    });
    assert_eq!(daemon.post("/v1/match", &json!({"refund_id": "r199"}))["verdict"], "found");
    assert_eq!(daemon.list("/v1/alerts?state=all"), [json!(null); 0]);
    daemon.try_get(&format!("{}/file", path(payout))).problem(409);
    market.install.run(&["verify"]).expect_code(0);
}

#[test]
fn exactly_its_refunds_settle_through_a_batch_contract_and_a_reorg_reopens_it() {
    // The older refund of the first payer is as large as the payout's line, and is not in it.
    let market =
        Market::with_refunds(&[(1, 20 * DOLLAR, 9 * DOLLAR), THREE_PAYERS[0], THREE_PAYERS[1], THREE_PAYERS[2]]);
    let Market { anvil, daemon, .. } = &market;
    let payout = market.payout_from(SHOP, Some(&["r1", "r2", "r3"]));
    market.expect_check(with(of_order("o0"), "refund_id", "r0"), "review", &["equal_payout_line"]);
    assert_eq!(held(&market.payout_from(SHOP, Some(&["r0"]))), [("r0", vec!["equal_payout_line"])]);

    // As Disperse does: it takes the total, and hands it out.
    let csv = daemon.try_get(&format!("{}/file?format=csv", path(&payout))).text;
    let rows = Vec::from_iter(csv.lines().skip(1).map(|row| Vec::from_iter(row.split(',').map(|cell| json!(cell)))));
    let total = rows.iter().map(|row| units(&row[1])).sum::<u128>().to_be_bytes();
    anvil.transact(SHOP, USDC, &calldata("approve(address,uint256)", &[Static(&MULTI_SEND), Static(&total)]));
    let take = calldata("transferFrom(address,address,uint256)", &[Static(&SHOP), Static(&MULTI_SEND), Static(&total)]);
    let calls = Vec::from_iter([take].into_iter().chain(rows.iter().map(|row| pay(bytes(&row[0]), units(&row[1])))));
    let receipt = anvil.transact(SHOP, MULTI_SEND, &multi_send(&calls));
    // Nobody waits for the daemon to notice.
    daemon.try_get(&format!("{}/file", path(&payout))).problem(409);
    daemon.wait_for_status(&path(&payout), "confirming");

    anvil.reorg_from(quantity(&receipt["blockNumber"]));
    anvil.pass(1);
    daemon.wait_for_status(&path(&payout), "open");
    assert_eq!(daemon.get("/v1/refunds/r1")["reserved"], true);
    anvil.transact(SHOP, MULTI_SEND, &multi_send(&calls));
    market.pass(5);
    daemon.wait_for_status(&path(&payout), "paid");
    assert_eq!(market.settled(), ["r1", "r2", "r3"].map(str::to_owned).into());
    assert_eq!(daemon.get("/v1/refunds/r1")["matches"][0]["rule"], "payout");
    assert_eq!(daemon.open_alert_kinds(), [""; 0]);
    market.expect_check(with(of_order("o0"), "refund_id", "r0"), "send", &[]);
}

#[test]
fn refunds_whose_final_transfer_left_the_chain_wait_until_a_person_says_that_it_is_gone() {
    let market = Market::with_refunds(THREE_PAYERS);
    let Market { anvil, daemon, .. } = &market;
    let sent = anvil.transfer(SHOP, payer(1), 9 * DOLLAR);
    market.settle();
    daemon.wait_for_status("/v1/refunds/r1", "settled");
    anvil.reorg_from(quantity(&sent["blockNumber"]));
    market.pass(5);
    let alert = daemon.wait_for_alert("match_reorged");

    // The alert names only the first of the two refunds that the transfer paid.
    for (order_id, refund_id) in [("o0", "r0"), ("o1", "r1")] {
        market.expect_check(with(of_order(order_id), "refund_id", refund_id), "review", &["match_reorged"]);
    }
    market.expect_check(with(of_order("o0"), "amount", "1"), "review", &["match_reorged"]);
    assert_eq!(refunds_in(&market.payout_from(SAFE, None)), ["r2", "r3"].into());
    let why = json!({"why": "Another transaction has used its nonce."});
    daemon.post(&format!("/v1/alerts/{}/resolve", alert["id"].as_str().unwrap()), &why);
    assert_eq!(refunds_in(&market.payout_from(SAFE, None)), ["r0", "r1"].into());
}

#[test]
fn a_part_left_out_and_a_second_execution_each_raise_an_alert() {
    let market = Market::with_refunds(THREE_PAYERS);
    let (daemon, payout) = (&market.daemon, market.payout_from(SAFE, None));
    let calls = market.calls_of(&payout);
    market.execute(&calls[..2]);
    market.expect_payout_alerts(&["payout_incomplete"]);
    assert_eq!(units(&daemon.wait_for_alert("payout_incomplete")["amount"]), 2 * DOLLAR);
    assert_eq!(units(&daemon.wait_for_status(&path(&payout), "partly_paid")["paid"]), 16 * DOLLAR);
    assert_eq!(market.calls_of(&payout), calls[2..]);
    market.execute(&calls[2..]);
    daemon.wait_for_status(&path(&payout), "paid");
    market.expect_payout_alerts(&[]);

    let receipt = market.execute(&calls);
    let alert = daemon.wait_for_alert("payout_repeated");
    assert_eq!((units(&alert["amount"]), &alert["tx_hash"]), (18 * DOLLAR, &receipt["transactionHash"]));
    assert_eq!((&alert["severity"], &alert["payout_id"]), (&json!("critical"), &payout["id"]));
    daemon.try_post(&format!("{}/cancel", path(&payout)), &json!({})).problem(409);
}

#[test]
fn a_changed_address_or_amount_raises_an_alert_and_settles_nothing_of_its_line() {
    let market = Market::with_refunds(THREE_PAYERS);
    let (daemon, payout) = (&market.daemon, market.payout_from(SAFE, None));
    market.execute(&[pay(payer(1), 9 * DOLLAR), pay(THIEF, 7 * DOLLAR), pay(payer(3), 20 * DOLLAR)]);
    market.expect_payout_alerts(&["payout_changed"]);
    assert_eq!(units(&daemon.wait_for_alert("payout_changed")["amount"]), 27 * DOLLAR);
    assert_eq!(market.settled(), ["r0", "r1"].map(str::to_owned).into());
    assert_eq!(daemon.get(&path(&payout))["status"], "partly_paid");
    // The third payer has had more than its refund, so the rest of the file must not be signed.
    daemon.try_get(&format!("{}/file", path(&payout))).problem(409);
}

#[test]
fn the_only_line_of_a_payout_is_seen_to_be_changed_too() {
    let market = Market::with_refunds(&THREE_PAYERS[2..]);
    for (id, call) in [("r0", pay(THIEF, 7 * DOLLAR)), ("r1", pay(payer(3), DOLLAR))] {
        let payout = market.payout_from(SAFE, Some(&[id]));
        market.execute(&[call]);
        let is_its =
            |list: &Value| list["data"].as_array().unwrap().iter().any(|alert| alert["payout_id"] == payout["id"]);
        market.daemon.wait_until("/v1/alerts?kind=payout_changed", "its alert", is_its);
    }
}

#[test]
fn what_changes_while_the_signers_wait_outdates_it_and_cancelling_frees_its_refunds() {
    let market = Market::with_refunds(THREE_PAYERS);
    let (daemon, payout) = (&market.daemon, market.payout_from(SAFE, None));
    let signed = market.calls_of(&payout);
    daemon.post(
        "/v1/wallets",
        &json!({"address": hex(payer(2)), "status": "retired", "effective_at": rfc3339(market.anvil.now())}),
    );
    daemon.try_get(&format!("{}/file", path(&payout))).problem(409);
    assert_eq!(units(&daemon.wait_for_alert("payout_outdated")["amount"]), 7 * DOLLAR);

    // Its share may still be sent, so the order has no room for the whole of its payment.
    daemon.patch("/v1/refunds/r3", &json!({"cancelled": true, "why": "a slip"}));
    market.expect_check(with(of_order("o3"), "amount", "13"), "stop", &["reserved"]);
    let outdated =
        daemon.wait_until(&path(&payout), "two outdated lines", |now| now["lines"][2]["status"] == "outdated");
    let reasons =
        Vec::from_iter(outdated["lines"].as_array().unwrap().iter().map(|line| line["reasons"][0]["code"].clone()));
    assert_eq!(reasons, [json!(null), json!("destination_stale"), json!("refund_closed")]);

    let cancelled = daemon.post(&format!("{}/cancel", path(&payout)), &json!({"why": "a wallet went stale"}));
    assert!(cancelled["status"] == "cancelled" && cancelled["warning"].as_str().unwrap().contains("signed"));
    assert_eq!(daemon.post(&format!("{}/cancel", path(&payout)), &json!({}))["cancelled"], cancelled["cancelled"]);
    market.expect_payout_alerts(&[]);
    let next = market.payout_from(SAFE, None);
    assert_eq!((refunds_in(&next), held(&next)), (["r0", "r1"].into(), vec![("r2", vec!["destination_stale"])]));

    // The old transaction is sent after all, and then the new one.
    let calls = market.calls_of(&next);
    market.execute(&signed);
    daemon.wait_for_status(&path(&next), "paid");
    daemon.wait_for_status("/v1/refunds/r2", "stranded");
    market.execute(&calls);
    assert_eq!(daemon.wait_for_alert("payout_repeated")["payout_id"], next["id"]);
}

#[test]
fn money_sent_where_a_refund_is_no_longer_owed_is_not_found() {
    let market = Market::with_refunds(&THREE_PAYERS[..2]);
    let (daemon, payout) = (&market.daemon, market.payout_from(SAFE, None));
    let signed = market.calls_of(&payout);
    let moved = json!({"destination": hex(VAULT)});
    assert!(daemon.patch("/v1/refunds/r1?preview=true", &moved)["warnings"].to_string().contains("Cancel that payout"));
    daemon.patch("/v1/refunds/r1", &moved);
    market.execute(&signed);
    daemon.wait_for_status("/v1/refunds/r1", "misdirected");
    daemon.wait_for_status("/v1/refunds/r0", "settled");
}

#[test]
fn each_refund_that_must_wait_is_held_with_its_reason() {
    let market = Market::with_refunds(&[
        (1, DOLLAR, 2_000),
        (2, DOLLAR, DOLLAR),
        (3, DOLLAR, DOLLAR),
        (4, 2 * DOLLAR, DOLLAR),
        (4, 3 * DOLLAR, 2 * DOLLAR),
        (5, DOLLAR, DOLLAR),
    ]);
    let Market { anvil, daemon, .. } = &market;
    daemon.patch("/v1/refunds/r1", &json!({"sender": hex(BOB)}));
    market.expect_check(json!({"order_id": "o2", "refund_id": "r2", "reserve": true}), "send", &[]);
    // Someone has paid the line by hand, from a wallet that nobody has recorded.
    anvil.transfer(BOB, payer(4), 3 * DOLLAR);
    let payout = market.payout_from(SAFE, None);
    let under_way = vec!["refund_under_way"];
    let expected = [
        ("r0", vec!["dust"]),
        ("r1", vec!["other_sender"]),
        ("r2", vec!["reserved"]),
        ("r3", under_way.clone()),
        ("r4", under_way),
    ];
    assert_eq!((refunds_in(&payout), held(&payout)), (["r5"].into(), expected.into()));

    for (request, field) in [
        (json!({"from": hex(BOB)}), "from"),
        (json!({"from": hex(SAFE), "refund_ids": []}), "refund_ids"),
        (json!({"from": hex(SAFE), "refund_ids": ["r0", "nothing"]}), "refund_ids"),
        (json!({"from": hex(SAFE), "refund_ids": "r0"}), "refund_ids"),
    ] {
        assert_eq!(daemon.try_post("/v1/payouts", &request).problem(422)["field"], field);
    }
    let euros = daemon.post("/v1/payouts", &json!({"from": hex(SAFE), "refund_ids": ["r0"], "asset": "EURC"}));
    assert_eq!(held(&euros)[0].1[0], "other_asset");
    assert_eq!(daemon.try_get(&format!("{}/file?part=2", path(&payout))).problem(400)["field"], "part");
}

#[test]
fn a_payout_of_over_200_lines_is_split_into_files_that_each_fit_a_transaction() {
    let sales = Vec::from_iter((1..=201).map(|number| (number, 1_000 * DOLLAR, DOLLAR)));
    let market = Market::with_refunds(&sales);
    // A transfer to an empty wallet costs the most gas, and such a wallet looks abandoned.
    let active =
        |sale: &(u8, _, _)| json!({"address": hex(payer(sale.0)), "status": "active", "effective_at": rfc3339(0)});
    market.daemon.post("/v1/wallets", &sales.iter().map(active).collect());
    let (daemon, payout) = (&market.daemon, market.payout_from(SAFE, None));
    assert_eq!(daemon.try_get(&format!("{}/file", path(&payout))).problem(400)["field"], "part");
    for (part, lines, status) in [(1, 200, "partly_paid"), (2, 1, "paid")] {
        let calls = market.calls_in(&format!("{}/file?part={part}", path(&payout)));
        assert_eq!(calls.len(), lines);
        market.execute(&calls);
        daemon.wait_for_status(&path(&payout), status);
    }
    assert_eq!(daemon.list("/v1/alerts?state=all"), [json!(null); 0]);
}

#[test]
fn a_payout_that_is_too_large_to_match_at_once_holds_its_refunds_from_its_answer_on() {
    let sales = Vec::from_iter((0..510u16).map(|n| (1 + (n % 51) as u8, 20 * DOLLAR + u128::from(n), DOLLAR)));
    // The last refund is as large as the line of its payer's others.
    let market = Market::with_refunds(&[&sales[..], &[(1, 30 * DOLLAR, 10 * DOLLAR)]].concat());
    let (daemon, ids) = (&market.daemon, Vec::from_iter((0..510).map(|n| format!("r{n}"))));
    let payout = market.payout_from(SAFE, Some(&Vec::from_iter(ids.iter().map(String::as_str))));
    let request = json!({"from": hex(SAFE), "refund_ids": ["r509", "r510"]});
    let second = daemon.post("/v1/payouts", &request);
    let [("r509", taken), ("r510", equal)] = &held(&second)[..] else { panic!("{second}") };
    // While the daemon is busy with the first payout, it may also run out of time to compare balances.
    let expected = [("r509", vec!["reserved"]), ("r510", vec!["equal_payout_line"])];
    let lasting = Vec::from_iter(equal.iter().copied().filter(|&code| code != "balance_unproven"));
    assert_eq!([taken, &lasting], [&expected[0].1, &expected[1].1], "{second}");
    eventually("no other reason to be left", || {
        let draft = daemon.post("/v1/payouts?preview=true", &request);
        if held(&draft) == expected { Ok(()) } else { Err(draft.to_string()) }
    });

    market.execute(&market.calls_of(&payout));
    daemon.wait_for_status(&path(&payout), "paid");
    assert_eq!(market.settled(), BTreeSet::from_iter(ids));
}

#[test]
fn a_payout_takes_the_oldest_1000_refunds_of_one_order() {
    let market = Market::with_refunds(&[(1, 20 * DOLLAR, DOLLAR)]);
    let now = market.anvil.now();
    let more = (1..=1_000).map(|n| refund(&format!("s{n:04}"), "o0", DOLLAR / 100, now));
    market.daemon.post("/v1/refunds", &more.collect());
    market.settle();
    eventually("only the newest to be held back", || {
        let draft = market.daemon.post("/v1/payouts?preview=true", &json!({"from": hex(SAFE)}));
        if held(&draft) != [("s1000", vec!["too_many_refunds"])] {
            return Err(draft["held"][0].to_string());
        }
        assert_eq!((units(&draft["amount"]), units(&draft["held"][0]["amount"])), (10_990_000, 10_000));
        Ok(())
    });
}

#[test]
fn the_command_line_makes_prints_and_cancels_a_payout() {
    let market = Market::with_refunds(THREE_PAYERS);
    market.daemon.post(&format!("{}/cancel", path(&market.payout_from(SAFE, None))), &json!({}));
    let run = |args: &[&str], code| market.install.run(&[&["payout"], args].concat()).expect_code(code).output();
    let safe = hex(SAFE);
    assert!(run(&["create", "--from", &safe, "--preview"], 0).starts_with("A preview: 18.00 USDC"));
    assert!(run(&["create", "--from", &safe, "r0", "r1"], 0).contains("po_2 is open: 9.00 USDC"));
    let other = Install::offline();
    let mut elsewhere = other.command(env!("CARGO_BIN_EXE_settlewatch"));
    elsewhere.args(["payout", "list"]);
    let listed =
        elsewhere.env("SETTLEWATCH_URL", &market.daemon.url).env("SETTLEWATCH_KEY", &market.daemon.key).output();
    assert!(String::from_utf8(listed.unwrap().stdout).unwrap().contains("po_2 is open"));
    assert!(run(&["create", "--from", &safe, "r0"], 1).contains("Payout po_2 has reserved this money"));
    let calls: Value = serde_json::from_str(&run(&["file", "po_2", "--format", "calls"], 0)).unwrap();
    assert_eq!(
        (&calls["chainId"], &calls["calls"][0]["data"]),
        (&json!("0x2105"), &json!(hex(pay(payer(1), 9 * DOLLAR))))
    );
    assert!(run(&["cancel", "po_2"], 0).contains("anyone can still send it"));
    assert!(run(&["file", "po_2"], 2).contains("is cancelled"));
    assert_eq!(run(&["list"], 0).lines().count(), 3);
    let Market { daemon, install, .. } = market;
    daemon.stop();
    assert!(install.run(&["payout", "list"]).expect_code(2).output().contains("needs the daemon"));
}
