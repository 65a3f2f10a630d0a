use super::*;

fn orders_file(count: usize, payer: [u8; 20], payee: [u8; 20], created_at: u64) -> String {
    let row = |number| format!("o{number},{},{},{},{}\n", hex(payer), hex(payee), 100 + number, rfc3339(created_at));
    format!("Order ID,payer,payee,amount,created_at\n{}", String::from_iter((0..count).map(row)))
}

#[test]
fn a_swapped_file_is_warned_of_undone_whole_and_imported_again_under_the_same_ids() {
    let shop = Shop::open();
    shop.sell("sale");
    let (ingest, now) = (shop.install.create_key("billing", "ingest"), shop.node.now());
    shop.node.transfer(BOB, SHOP, 100 * DOLLAR);
    shop.settle();
    let swapped = orders_file(450, SHOP, BOB, now);
    let preview = shop.import(&ingest, "orders?preview=true", &swapped).success();
    assert_eq!((&preview["warnings"][0]["line"], &preview["warnings"][0]["field"]), (&json!(2), &json!("payer")));
    assert_eq!(shop.import(&ingest, "orders?file=november.csv&who=Sam", &swapped).success()["id"], "imp_1");
    assert_eq!(shop.import(&ingest, "orders", &swapped).success()["id"], Value::Null);
    let listed = || columns(&shop.daemon.get("/v1/imports")["data"], &["id", "file", "records", "who", "key", "state"]);
    assert_eq!(listed(), json!([["imp_1", "november.csv", 450, "Sam", "billing", "stored"]]));

    let (undo, why) = ("POST /v1/imports/imp_1/undo", json!({"why": "the columns were swapped"}));
    shop.ask(&ingest, undo, why.clone()).problem(403);
    shop.ask(&shop.daemon.key, undo, json!({})).problem(422);
    shop.daemon.post("/v1/refunds", &refund("r1", "o449", 1, now));
    assert!(has(&shop.ask(&shop.daemon.key, undo, why.clone()).problem(409)["detail"], "\"r1\""));
    shop.daemon.patch("/v1/refunds/r1", &json!({"cancelled": true}));
    assert_eq!(shop.owner(&format!("{undo}?preview=true"), json!({}))["complete"], false);
    assert_eq!(shop.daemon.list("/v1/orders?status=cancelled").len(), 0);
    assert_eq!(shop.owner(undo, why)["state"], "undone");
    assert_eq!(shop.daemon.list("/v1/orders?status=cancelled").len(), 450);
    assert_eq!(shop.daemon.list("/v1/events?type=order.amended&actor=owner").len(), 450);

    assert_eq!(shop.import(&ingest, "orders", &orders_file(3, BOB, SHOP, now)).success()["new"], 3);
    shop.daemon.wait_for_status("/v1/orders/o0", "paid");
    assert_eq!(shop.total("paid"), "110");
    shop.owner("POST /v1/imports/imp_2/undo", json!({"why": "once more"}));
    assert_eq!(shop.daemon.list("/v1/orders?status=cancelled").len(), 450);
    shop.install.run(&["verify"]).expect_code(0);
}

#[test]
fn an_undoing_that_is_killed_halfway_is_finished_after_the_restart() {
    let shop = Shop::open();
    shop.import(&shop.daemon.key, "orders", &orders_file(6_000, BOB, SHOP, shop.node.now())).success();
    let undo = shop.daemon.request(Method::POST, "/v1/imports/imp_1/undo").json(&json!({"why": "wrong file"}));
    let asked = std::thread::spawn(move || _ = http::try_send(undo));
    shop.daemon.wait_until("/v1/imports", "the undoing", |list| list["data"][0]["state"] == "undoing");
    shop.daemon.post("/v1/orders", &order("meanwhile", DOLLAR, shop.node.now()));
    assert_eq!(
        shop.daemon.get("/v1/imports")["data"][0]["state"],
        "undoing",
        "another writer has waited for all of it"
    );
    let Shop { daemon, install, node } = shop;
    drop(daemon);
    asked.join().unwrap();

    let shop = Shop::on(node, install);
    shop.daemon.wait_until("/v1/imports", "its end", |list| list["data"][0]["state"] == "undone");
    assert_eq!(shop.daemon.get("/v1/totals")["orders"]["cancelled"], 6_000);
    assert_eq!(shop.daemon.get("/v1/orders/meanwhile")["status"], "pending");
}

#[test]
fn undoing_an_import_of_wallets_puts_back_what_nobody_has_changed_since() {
    let shop = Shop::open();
    shop.daemon.post("/v1/wallets", &json!({"address": hex(ANN), "label": "Ann"}));
    let rows = [ANN, BOB, CAT].map(|wallet| format!("{},Wrong,ours", hex(wallet))).join("\n");
    shop.install.write("wallets.csv", &format!("address,label,role\n{rows}"));
    shop.install.run(&["import", "wallets", "wallets.csv", "--who", "Sam"]).expect_code(0);
    assert_eq!(
        columns(&shop.daemon.get("/v1/imports")["data"], &["file", "who", "key"]),
        json!([["wallets.csv", "Sam", null]])
    );
    shop.daemon.patch(&format!("/v1/wallets/{}", hex(CAT)), &json!({"label": "Our vault"}));
    shop.owner("POST /v1/imports/imp_1/undo", json!({"why": "wrong file"}));
    let wallets = columns(&shop.daemon.get("/v1/wallets")["data"], &["label", "role"]);
    assert_eq!(wallets, json!([["Our vault", "ours"], ["Ann", "counterparty"]]));
}

#[test]
fn a_file_is_read_in_the_books_zone_by_the_chosen_order_and_with_its_statuses() {
    let shop = Shop::open_with(|install| install.set("books.time_zone", "America/New_York"));
    let import = |query: &str, file: &str| shop.import(&shop.daemon.key, query, &file.replace("SHOP", &hex(SHOP)));
    let orders =
        "Order ID,payee,amount,created_at,Status,tax\na,SHOP,5,12/01/2026,Paid,$-\nb,SHOP,5,12/02/2026,Failed,";
    let asked = import("orders", orders).problem(422);
    assert!(has(&asked["bad_rows"][0]["cause"], "Choose Day first or Month first"), "{asked}");
    let stray = import("orders?date_order=mdy", &format!("{orders}\nc,SHOP,5,13/05/2026,,")).problem(422);
    assert_eq!(columns(&stray["bad_rows"], &["line", "field"]), json!([[4, "created_at"]]));
    import("orders?date_order=mdy", orders).success();
    let stored = columns(&shop.daemon.get("/v1/orders")["data"], &["id", "created_at", "status"]);
    assert_eq!(stored, json!([["a", "2026-12-01T05:00:00Z", "pending"], ["b", "2026-12-02T05:00:00Z", "cancelled"]]));

    let refunds = "Refund ID,Order ID,amount,approved_at,Status\nr1,a,5,2026-12-03,Denied\nr2,a,5,2026-12-03,Rejected\n\
        r3,a,6,2026-12-03,Approved\nr4,a,1,2026-11-03,";
    assert_eq!(
        import("refunds", &format!("{refunds}\nr5,a,1,2026-12-03,Draft")).problem(422)["bad_rows"][0]["line"],
        6
    );
    let summary = import("refunds", refunds).success();
    assert_eq!(columns(&summary["warnings"], &["line", "field"]), json!([[4, "amount"], [5, "approved_at"]]));
    assert_eq!(ids(&shop.daemon.list("/v1/refunds?status=denied")), ["r1", "r2"]);
    assert_eq!(import("refunds", refunds).success()["known"], 4);
}

fn undo(shop: &Shop, id: &str) -> Reply {
    shop.ask(&shop.daemon.key, &format!("POST /v1/imports/{id}/undo"), json!({"why": "the wrong file"}))
}

#[test]
fn an_id_that_is_used_again_keeps_its_settlement_and_inherits_no_match_of_another_debt() {
    let shop = Shop::open();
    let (key, now) = (&shop.daemon.key, shop.node.now());
    shop.sell("o1");
    shop.wait(60);
    let refunds = |amount| json!([refund("r1", "o1", amount, now)]).to_string();
    shop.import(key, "refunds", &refunds(10 * DOLLAR)).success();
    let credit = json!({"channel": "credit", "amount": "10", "reference": "c1", "accepted_by": "Ann"});
    shop.owner("POST /v1/refunds/r1/settlements", credit);
    undo(&shop, "imp_1").success();
    assert!(has(&shop.import(key, "refunds", &refunds(DOLLAR)).problem(409)["detail"], "paid another way"));
    shop.import(key, "refunds", &refunds(10 * DOLLAR)).success();
    let check = shop.daemon.post("/v1/refunds/check", &json!({"order_id": "o1", "refund_id": "r1"}));
    assert_eq!([&check["verdict"], &shop.total("refunded")], ["stop", "10"]);

    let orders = |payer| json!([with(order("j1", 7 * DOLLAR, now), "payer", hex(payer))]).to_string();
    shop.import(key, "orders", &orders(ANN)).success();
    let transfer = &shop.daemon.get("/v1/orders/o1")["matches"][0]["transfer_id"];
    let decision = |action| json!({"action": action, "transfer_id": transfer, "order_id": "j1", "why": "she said so"});
    shop.owner("POST /v1/decisions", decision("match"));
    undo(&shop, "imp_3").success();
    assert!(has(&shop.import(key, "orders", &orders(BOB)).problem(409)["detail"], "a match by hand"));
    shop.owner("POST /v1/decisions", decision("clear"));
    shop.import(key, "orders", &orders(BOB)).success();
    assert_eq!([&shop.daemon.get("/v1/orders/j1")["paid"], &shop.daemon.get("/v1/orders/o1")["paid"]], ["0", "10"]);
}

#[test]
fn a_refund_that_a_swapped_order_has_taken_is_not_to_be_sent_again() {
    let shop = Shop::open();
    shop.sell("o1");
    shop.wait(60);
    let sent_at = shop.node.now();
    shop.daemon.post("/v1/refunds", &refund("r1", "o1", 10 * DOLLAR, sent_at));
    shop.node.transfer(SHOP, ANN, 10 * DOLLAR);
    shop.wait(49 * HOUR);
    shop.daemon.wait_for_status("/v1/refunds/r1", "settled");
    let swapped = json!([with(with(order("sw", 10 * DOLLAR, sent_at), "payer", hex(SHOP)), "payee", hex(ANN))]);
    let preview = shop.import(&shop.daemon.key, "orders?preview", &swapped.to_string()).success();
    assert_eq!([&preview["stored"], &preview["effect"]["statuses"][0]["from"]], [&json!(false), &json!("settled")]);

    shop.daemon.post("/v1/orders", &swapped);
    let told = "counts as the payment of order sw";
    assert!(has(&shop.daemon.wait_for_alert("refund_missing")["message"], told));
    let answer = shop.daemon.post("/v1/refunds/check", &json!({"order_id": "o1", "refund_id": "r1"}));
    assert!(answer["verdict"] == "review" && has(&answer["reasons"][0]["message"], told), "{answer}");
    shop.install.run(&["verify"]).expect_code(0);
}

#[test]
fn a_file_of_wallets_shows_the_loss_that_it_erases_and_two_are_undone_newest_first() {
    let shop = Shop::open();
    shop.strand_a_refund();
    let import = |query, label| {
        shop.import(&shop.daemon.key, query, &format!("address,status,label\n{},active,{label}", hex(ANN))).success()
    };
    assert!(has(&import("wallets?preview=true", "A")["effect"]["erases"], "10.00 USDC"));
    import("wallets?why=slip", "A");
    import("wallets", "B");
    assert!(has(&undo(&shop, "imp_1").problem(409)["detail"], "imp_2"));
    ["imp_2", "imp_1"].into_iter().for_each(|id| _ = undo(&shop, id).success());
    assert_eq!(shop.total("lost"), "10");
}
