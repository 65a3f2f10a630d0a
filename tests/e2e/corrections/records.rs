use super::*;

#[test]
fn an_order_that_is_cancelled_and_posted_again_gets_no_second_refund() {
    let shop = Shop::open();
    let made_at = shop.node.now();
    shop.daemon.post("/v1/orders", &order("o1", 100 * DOLLAR, made_at));
    shop.node.transfer(ANN, SHOP, 10 * DOLLAR);
    shop.wait(60);
    shop.daemon.post("/v1/refunds", &refund("r1", "o1", 10 * DOLLAR, shop.node.now()));
    shop.node.transfer(SHOP, ANN, 10 * DOLLAR);
    shop.wait(HOUR);
    shop.daemon.wait_for_status("/v1/refunds/r1", "settled");

    shop.daemon.patch("/v1/orders/o1", &json!({"cancelled": true}));
    assert_eq!(shop.daemon.post("/v1/orders", &order("o2", 10 * DOLLAR, made_at))["status"], "paid");
    let check = |id| shop.daemon.post("/v1/refunds/check", &json!({"order_id": id}));
    let answer = check("o2");
    assert_eq!([&answer["verdict"], &answer["reasons"][0]["code"]], ["review", "refund_under_way"], "{answer}");
    assert!(has(&answer["reasons"][0]["message"], "for order o1, which is cancelled"), "{answer}");

    shop.sell("later");
    shop.wait(HOUR);
    assert_eq!(check("later")["verdict"], "send");
}

#[test]
fn backdating_an_order_does_not_make_its_refund_address_one_that_the_payer_agreed_to() {
    let shop = Shop::open_with(|install| install.set("watch.addresses", [hex(SHOP)]));
    let paid_at = shop.node.now();
    shop.node.transfer(ANN, SHOP, 10 * DOLLAR);
    shop.wait(DAY);
    shop.daemon.post("/v1/orders", &with(order("o1", 10 * DOLLAR, shop.node.now()), "refund_to", hex(THIEF)));
    shop.owner("PATCH /v1/orders/o1", json!({"created_at": rfc3339(paid_at), "why": "the wrong day"}));
    shop.wait(60);
    shop.daemon.wait_for_status("/v1/orders/o1", "paid");
    let answer = shop.daemon.post("/v1/refunds/check", &json!({"order_id": "o1"}));
    assert_eq!([&answer["verdict"], &answer["reasons"][0]["code"]], ["review", "named_after_payment"], "{answer}");
}

#[test]
fn a_mistyped_amount_is_corrected_in_place_and_makes_no_room_for_a_second_refund() {
    let shop = Shop::open();
    shop.daemon.post("/v1/orders", &order("o1", 100 * DOLLAR, shop.node.now()));
    shop.node.transfer(ANN, SHOP, 10 * DOLLAR);
    shop.daemon.post("/v1/refunds", &refund("r1", "o1", DOLLAR, shop.node.now()));
    shop.node.transfer(SHOP, ANN, 8 * DOLLAR);
    shop.wait(2 * DAY);
    shop.daemon.wait_for_alert("payment_underpaid");

    let unexplained = shop.ask(&shop.daemon.key, "PATCH /v1/orders/o1", json!({"amount": "10"})).problem(422);
    assert_eq!(unexplained["field"], "why");
    let (last_event, tag) = (shop.daemon.get("/v1/status")["last_event"].clone(), shop.etag("/v1/orders/o1"));
    let effect = shop.owner("PATCH /v1/orders/o1?preview=true", json!({"amount": "10"}));
    assert_eq!(columns(&effect["statuses"], &["order_id", "from", "to"]), json!([["o1", "underpaid", "paid"]]));
    assert_eq!(columns(&effect["alerts_resolved"], &["kind"]), json!([["payment_underpaid"]]));
    let status = shop.daemon.get("/v1/status");
    assert_eq!((&status["last_event"], &status["caught_up"]), (&last_event, &json!(true)));
    assert_eq!(shop.etag("/v1/orders/o1"), tag);

    assert_eq!(shop.owner("PATCH /v1/orders/o1", json!({"amount": "10", "why": "a zero too many"}))["status"], "paid");
    let corrected = shop.owner("PATCH /v1/refunds/r1", json!({"amount": "8", "why": "misread"}));
    assert_eq!((&corrected["status"], &corrected["order_id"]), (&json!("settled"), &json!("o1")));
    assert_eq!(shop.daemon.open_alert_kinds(), [""; 0]);
    assert_eq!(shop.daemon.post("/v1/refunds/check", &json!({"order_id": "o1", "amount": "8"}))["verdict"], "stop");
    assert_eq!([shop.total("refunded"), shop.total("outstanding")], ["8", "0"]);
}

#[test]
fn an_address_is_ours_only_while_a_live_record_says_so() {
    let shop = Shop::open();
    shop.sell("o1");
    let swapped = |id| with(with(order(id, 5 * DOLLAR, shop.node.now()), "payer", hex(SHOP)), "payee", hex(BOB));
    shop.daemon.post("/v1/orders", &json!([swapped("o2"), swapped("o3")]));
    shop.node.transfer(BOB, SHOP, 5 * DOLLAR);
    shop.node.transfer(CAT, BOB, 255 * DOLLAR);
    shop.wait(HOUR);
    shop.daemon.wait_for_alert("payment_unmatched");

    let cancel = json!({"cancelled": true});
    assert_eq!(shop.owner("PATCH /v1/orders/o3?preview=true", cancel.clone())["addresses"], json!([]));
    shop.owner("PATCH /v1/orders/o3", cancel);
    let right = json!({"payer": hex(BOB), "payee": hex(SHOP), "why": "swapped"});
    let effect = shop.owner("PATCH /v1/orders/o2?preview=true", right.clone());
    assert_eq!(columns(&effect["addresses"], &["ours"]), json!([[false]]));
    assert_eq!(shop.owner("PATCH /v1/orders/o2", right)["status"], "paid");
    assert_eq!((shop.daemon.open_alert_kinds(), shop.daemon.list("/v1/unexplained")), (vec![], vec![]));

    let effect = shop.owner("PATCH /v1/orders/o3?preview=true", json!({"cancelled": false}));
    assert_eq!(columns(&effect["addresses"], &["ours"]), json!([[true]]));
    let effect = shop.owner("POST /v1/refunds?preview=true", refund("r3", "o3", DOLLAR, shop.node.now()));
    assert_eq!(columns(&effect["addresses"], &["ours"]), json!([[true]]), "an owed refund keeps its order live");
    shop.install.run(&["verify"]).expect_code(0);
}

#[test]
fn a_change_on_a_stale_tag_is_refused_and_one_that_cannot_heed_a_tag_or_a_preview_is_not_made() {
    let shop = Shop::open();
    shop.strand_a_refund();
    let key = &shop.daemon.key;
    let alert = format!("/v1/alerts/{}", shop.daemon.wait_for_alert("refund_stale_wallet")["id"].as_str().unwrap());
    let wallet = format!("/v1/wallets/{}", hex(ANN));
    for (path, request, body) in [
        ("/v1/orders/o1", "PATCH /v1/orders/o1".to_owned(), json!({"metadata": 1})),
        ("/v1/orders/o1", "POST /v1/refunds".to_owned(), refund("r2", "o1", 1, shop.node.now())),
        ("/v1/refunds/r1", "PATCH /v1/refunds/r1".to_owned(), json!({"reason": "late"})),
        (&wallet, format!("PATCH {wallet}"), json!({"label": "Ann"})),
        (&alert, format!("POST {alert}/ack"), json!({})),
        (
            "/v1/refunds/r1",
            "POST /v1/write-offs".to_owned(),
            json!({"what": "loss", "refund_id": "r1", "approver": "eve", "why": "gone"}),
        ),
    ] {
        let tag = shop.etag(path);
        shop.ask_with(key, &request, body.clone(), Some(("if-match", "\"other\""))).problem(412);
        assert_eq!(shop.etag(path), tag, "{request}");
        shop.ask_with(key, &request, body.clone(), Some(("if-match", &tag))).success();
        shop.ask_with(key, &request, body, Some(("if-match", &tag))).problem(412);
    }
    let label = json!({"address": hex(ANN), "label": "Another", "status": "rotated"});
    shop.ask_with(key, "POST /v1/wallets", label, Some(("if-none-match", "*"))).problem(412);

    let check = json!({"order_id": "o1", "reserve": true});
    shop.ask_with(key, "POST /v1/refunds/check", check.clone(), Some(("if-match", "*"))).problem(400);
    shop.ask(key, "POST /v1/refunds/check?preview=true", check).problem(400);
    let misspelt = shop.ask(key, "PATCH /v1/orders/o1?preveiw=true", json!({"cancelled": true})).problem(400);
    assert!(has(&misspelt["detail"], "did you mean preview"), "{misspelt}");
}

#[test]
fn of_refunds_that_are_checked_as_they_are_posted_only_one_passes() {
    let shop = Shop::open();
    shop.sell("o1");
    shop.wait(HOUR);
    let post = |id: &str| {
        shop.ask(&shop.daemon.key, "POST /v1/refunds?check=send", refund(id, "o1", 10 * DOLLAR, shop.node.now() - 60))
    };
    let replies = std::thread::scope(|scope| {
        ["a", "b", "c"].map(|id| scope.spawn(move || post(id))).map(|one| one.join().unwrap())
    });
    assert_eq!(replies.iter().filter(|reply| reply.status == 201).count(), 1, "{}", replies[0].text);
    assert_eq!(post("late").problem(409)["field"], "check");
    assert_eq!(shop.total("outstanding"), "10");
}

#[test]
fn a_transfer_is_matched_by_hand_once_and_its_alert_is_not_resolved_without_a_decision() {
    let shop = Shop::open();
    shop.daemon.post(
        "/v1/orders",
        &json!([order("a", 20 * DOLLAR, shop.node.now()), order("b", 30 * DOLLAR, shop.node.now())]),
    );
    shop.node.transfer(ANN, SHOP, 15 * DOLLAR);
    shop.wait(HOUR);
    let (alert, key) = (shop.daemon.wait_for_alert("ambiguous_match"), &shop.daemon.key);
    shop.ask(key, &format!("POST /v1/alerts/{}/resolve", alert["id"].as_str().unwrap()), json!({"why": "x"}))
        .problem(409);
    let matching = |id| json!({"action": "match", "transfer_id": alert["transfer_id"], "order_id": id, "why": "told"});
    shop.owner("POST /v1/decisions", matching("a"));
    let second = shop.ask(key, "POST /v1/decisions", matching("b")).problem(409);
    assert!(has(&second["detail"], "order \"a\""), "{second}");
    assert_eq!(shop.daemon.list("/v1/decisions").len(), 1);
    shop.owner("POST /v1/decisions", with(matching("b"), "amount", "5"));
    assert_eq!(columns(&shop.daemon.get("/v1/orders")["data"], &["paid"]), json!([["10"], ["5"]]));
}

#[test]
fn a_resolved_alert_is_reopened_while_its_cause_stands_and_is_not_snoozed() {
    let shop = Shop::open();
    let (path, key) = (format!("/v1/alerts/{}", shop.miss_a_refund()["id"].as_str().unwrap()), &shop.daemon.key);
    shop.owner(&format!("POST {path}/resolve"), json!({}));
    let until = json!({"until": in_an_hour()});
    assert!(has(&shop.ask(key, &format!("POST {path}/snooze"), until).problem(409)["detail"], "resolved by owner"));
    assert_eq!(shop.owner(&format!("POST {path}/reopen"), json!({"why": "too soon"}))["state"], "open");
    assert_eq!(shop.daemon.open_alert_kinds(), ["refund_missing"]);
    shop.owner("PATCH /v1/refunds/r1", json!({"cancelled": true}));
    shop.ask(key, &format!("POST {path}/reopen"), json!({})).problem(409);
}

#[test]
fn a_claim_that_misses_a_real_payment_says_why_and_links_it() {
    let shop = Shop::open_with(|install| install.set("watch.addresses", [hex(SHOP)]));
    let early = shop.node.transfer(ANN, SHOP, 7 * DOLLAR);
    shop.wait(HOUR);
    let others = shop.node.transfer(BOB, SHOP, 8 * DOLLAR);
    for (id, dollars, claim) in [("early", 7, early), ("other", 8, others)] {
        shop.daemon.post("/v1/orders", &with(order(id, dollars * DOLLAR, shop.node.now()), "tx_hash", hex(claim)));
    }
    shop.wait(HOUR);
    for (id, cause) in [("early", "before the order was created"), ("other", "and the order's payer is")] {
        let path = format!("/v1/alerts?kind=claim_mismatch&order_id={id}");
        let alert = &shop.daemon.wait_until(&path, "an alert", |list| list["data"][0].is_object())["data"][0];
        assert!(has(&alert["message"], cause) && has(&alert["transfer_id"], "tr_"), "{alert}");
    }
}

#[test]
fn search_finds_a_refund_address_a_claim_a_label_metadata_and_any_case_past_200_ids() {
    let shop = Shop::open();
    let many = (0..2_100).map(|number| order(&format!("Inv-{number}"), DOLLAR + number, shop.node.now()));
    Vec::from_iter(many).chunks(700).for_each(|orders| _ = shop.daemon.post("/v1/orders", &json!(orders)));
    let rare = with(with(order("pi_3NxQ", DOLLAR, shop.node.now()), "refund_to", hex(CAT)), "tx_hash", hex([9; 32]));
    shop.daemon.post("/v1/orders", &with(rare, "metadata", json!({"cart": "Blue 50% Teapot"})));
    shop.daemon.post("/v1/refunds", &with(refund("r1", "pi_3NxQ", 1, shop.node.now()), "tx_hash", hex([8; 32])));
    shop.daemon.post("/v1/wallets", &json!([{"address": hex(ANN), "label": "Acme Travel"}, {"address": hex(BOB)}]));
    let found = |kind: &str, text: &str| shop.daemon.list(&format!("/v1/search?type={kind}&q={text}"));
    for text in [hex(CAT), hex([9; 32]), "50%25+teapot".into(), "PI_3nx".into()] {
        assert_eq!(ids(&found("orders", &text)), ["pi_3NxQ"], "{text}");
    }
    assert_eq!(ids(&found("refunds", &hex([8; 32]))), ["r1"]);
    assert_eq!(["Inv-", "inv-1", "Inv-1", "Blue_50"].map(|text| found("orders", text).len()), [2_100, 1_111, 1_111, 0]);
    assert_eq!(["travel", "active"].map(|text| found("wallets", text).len()), [1, 0]);
}
