use super::*;

#[test]
fn no_route_lets_an_ingest_key_erase_a_loss_or_an_operator_do_so_without_a_reason() {
    let shop = Shop::open();
    shop.strand_a_refund();
    let [ingest, operator] = ["ingest", "operator"].map(|role| shop.install.create_key(role, role));
    let (wallet, later) = (format!("PATCH /v1/wallets/{}", hex(ANN)), rfc3339(shop.node.now() + DAY));
    for (request, body) in [
        (&*wallet, json!({"status": "active"})),
        (&*wallet, json!({"status": "rotated", "effective_at": later})),
        ("POST /v1/wallets", json!({"address": hex(ANN), "status": "active"})),
    ] {
        let effect = shop.ask(&ingest, &format!("{request}?preview=true"), body.clone()).success();
        assert!(has(&effect["erases"], "10.00 USDC"), "{effect}");
        shop.ask(&ingest, request, with(body.clone(), "why", "trust me")).problem(403);
        assert_eq!(shop.ask(&operator, request, body).problem(422)["field"], "why");
    }
    let file = format!("address,status\n{},active", hex(ANN));
    shop.import(&ingest, "wallets?why=trust", &file).problem(403);
    shop.import(&operator, "wallets", &file).problem(422);
    shop.install.write("wallets.csv", &file);
    assert!(
        shop.install.run(&["import", "wallets", "wallets.csv"]).expect_code(2).stderr.contains("--why is required")
    );
    assert_eq!((shop.total("lost"), shop.daemon.list("/v1/imports")), (json!("10"), vec![]));

    shop.ask(&ingest, &wallet, json!({"label": "Ann"})).success();
    shop.ask(&operator, &wallet, json!({"status": "active", "why": "she still has it"})).success();
    shop.daemon.wait_for_status("/v1/refunds/r1", "settled");
    let event = shop.daemon.list("/v1/events?type=wallet").pop().unwrap();
    assert_eq!(
        [&event["actor"], &event["why"], &event["changes"]["status"]["old"]],
        ["operator", "she still has it", "rotated"]
    );
}

#[test]
fn a_fraud_alert_is_silenced_only_by_an_operator_with_a_reason() {
    let shop = Shop::open();
    shop.sell("o1");
    shop.wait(HOUR);
    let [ingest, operator] = ["ingest", "operator"].map(|role| shop.install.create_key(role, role));
    let diverted = with(refund("r1", "o1", 10 * DOLLAR, shop.node.now()), "destination", hex(THIEF));
    assert_eq!(shop.ask(&ingest, "POST /v1/refunds", diverted.clone()).success()["approved_by"], "ingest");
    assert_eq!(shop.ask(&operator, "POST /v1/refunds", diverted).status, 200);
    let back_to_the_payer = shop.ask(&ingest, "PATCH /v1/refunds/r1?preview=true", json!({"destination": null}));
    assert_eq!(back_to_the_payer.success()["erases"], Value::Null, "nothing has been sent yet");

    shop.node.transfer(SHOP, THIEF, 10 * DOLLAR);
    shop.settle();
    shop.daemon.wait_for_status("/v1/refunds/r1", "at_risk");
    let id = shop.daemon.wait_for_alert("refund_unverified_destination")["id"].clone();
    shop.ask(&ingest, "PATCH /v1/refunds/r1", json!({"cancelled": true})).problem(403);
    for (request, body) in [
        ("POST /v1/alerts/bulk", json!({"ids": [id], "action": "resolve"})),
        ("POST /v1/alerts/bulk", json!({"ids": [id], "action": "snooze", "until": in_an_hour()})),
        ("POST /v1/approvals", json!({"refund_id": "r1", "address": hex(THIEF)})),
    ] {
        assert_eq!(shop.ask(&operator, request, body).problem(422)["field"], "why");
    }
    assert_eq!(shop.total("at_risk"), "10");
}

#[test]
fn a_successor_that_nobody_holds_that_is_ours_or_that_leads_in_a_circle_is_refused() {
    let shop = Shop::open();
    shop.sell("o1");
    let rotate =
        |from: [u8; 20], to: [u8; 20]| json!({"address": hex(from), "status": "rotated", "successor": hex(to)});
    shop.owner("POST /v1/wallets", json!([rotate(BOB, CAT), rotate(THIEF, CAT)]));
    for (body, cause) in [
        (rotate(ANN, [0; 20]), "nobody holds"),
        (rotate(ANN, SHOP), "of ours"),
        (rotate(CAT, BOB), "circle"),
        (json!([rotate(ANN, ANNS_NEW_WALLET), rotate(ANNS_NEW_WALLET, ANN)]), "circle"),
    ] {
        let refusal = shop.ask(&shop.daemon.key, "POST /v1/wallets", body).problem(422);
        assert!(refusal["field"] == "successor" && has(&refusal["detail"], cause), "{refusal}");
    }
    let file = format!("address,status,effective_at,successor\n{},rotated,2026-11-01,{}", hex(CAT), hex(BOB));
    assert_eq!(shop.import(&shop.daemon.key, "wallets", &file).problem(422)["bad_rows"][0]["field"], "successor");
    assert_eq!(shop.daemon.get(&format!("/v1/wallets/{}", hex(CAT)))["lineage"].as_array().unwrap().len(), 3);

    let mut lookalike = ANN;
    lookalike[10] ^= 1;
    let warns = |effect: Value| has(&effect["warnings"][0], "lookalike");
    assert!(warns(shop.owner("POST /v1/wallets?preview=true", rotate(ANN, lookalike))));
    shop.owner("POST /v1/wallets", rotate(ANN, lookalike));
    let (second, approval) =
        (shop.install.create_key("eve", "operator"), json!({"wallet": hex(ANN), "address": hex(lookalike)}));
    assert!(warns(shop.ask(&second, "POST /v1/approvals?preview=true", approval).success()));
}

#[test]
fn a_refund_is_owed_to_a_successor_only_once_that_is_verified_and_its_alerts_give_one_instruction() {
    let shop = Shop::open();
    shop.sell("o1");
    shop.wait(HOUR);
    shop.daemon.post("/v1/wallets", &rotation(shop.node.now()));
    shop.daemon.post(
        "/v1/refunds",
        &json!([refund("r1", "o1", DOLLAR, shop.node.now()), refund("dust", "o1", 5, shop.node.now())]),
    );
    shop.wait(49 * HOUR);
    shop.daemon.wait_for_alert("refund_missing");
    let messages = || {
        Vec::from_iter(
            shop.daemon.list("/v1/alerts?refund_id=r1").iter().map(|alert| alert["message"].to_string().to_lowercase()),
        )
    };
    let (told, new) = (messages(), hex(ANNS_NEW_WALLET));
    assert!(
        matches!(&told[..], [one] if !one.contains("send it") && one.contains(&format!("signed for its successor {new}"))),
        "{told:?}"
    );
    let owed_to = || {
        [
            bytes(&shop.daemon.get("/v1/refunds/r1")["owed_to"]),
            bytes(&shop.daemon.list("/v1/refund-batches?ready=all")[0]["destination"]),
        ]
    };
    assert_eq!(owed_to(), [ANN; 2]);

    shop.daemon.approve(&shop.install.create_key("eve", "operator"), &json!({"wallet": hex(ANN), "address": new}));
    assert_eq!(owed_to(), [ANNS_NEW_WALLET; 2]);
    assert!(matches!(&messages()[..], [one] if one.contains(&format!("use {new}"))), "{:?}", messages());
}

#[test]
fn naming_the_thief_as_the_payer_needs_an_operator_and_a_bare_preview_changes_nothing() {
    let shop = Shop::open();
    shop.sell("o1");
    shop.wait(60);
    shop.daemon.post("/v1/refunds", &with(refund("r1", "o1", 10 * DOLLAR, shop.node.now()), "destination", hex(THIEF)));
    shop.node.transfer(SHOP, THIEF, 10 * DOLLAR);
    shop.wait(HOUR);
    shop.daemon.wait_for_status("/v1/refunds/r1", "at_risk");
    let change = json!({"payer": hex(THIEF), "why": "a slip"});
    shop.ask(&shop.install.create_key("billing", "ingest"), "PATCH /v1/orders/o1", change.clone()).problem(403);
    for query in ["preview", "preview="] {
        assert!(has(&shop.owner(&format!("PATCH /v1/orders/o1?{query}"), change.clone())["erases"], "fraud"));
    }
    assert_eq!(shop.total("at_risk"), "10");
}

#[test]
fn a_preview_leaves_a_missing_refund_missing_or_says_that_more_will_follow() {
    let shop = Shop::open();
    shop.miss_a_refund();
    let preview = |change| shop.owner("PATCH /v1/orders/o1?preview=true", change);
    assert_eq!(preview(json!({"amount": "11"}))["alerts_resolved"], json!([]));
    let effect = preview(json!({"created_at": rfc3339(shop.node.now() + DAY)}));
    assert!(effect["complete"] == false && has(&effect["warnings"][0], "in the future"), "{effect}");
}
