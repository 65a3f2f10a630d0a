use super::*;

const CONTACT: &str = r#"<mailto:refunds@shop.test>; rel="https://x402refunds.com/rel/refund-contact""#;
const REQUEST: &str = r#"<https://shop.test/refunds>; rel="https://x402refunds.com/rel/refund-request""#;

#[test]
fn protection_follows_the_links_of_both_responses() {
    let shop = Shop::open();
    let both = format!("{CONTACT}, {REQUEST}; type=\"application/json\"");
    let decoy = format!(r#"<https://shop.test/a,b;c>; title="x, {}"; rel=next"#, CONTACT.replace('"', "\\\""));
    let cases = [
        ("", 200, &*both, "full"),
        (CONTACT, 200, REQUEST, "full"),
        (CONTACT, 200, "", "partial"),
        (CONTACT, 500, "", "partial"),
        ("", 200, "", "none"),
        ("", 500, "", "unknown"),
        ("", 0, "", "unknown"),
        ("", 200, &decoy, "none"),
        ("", 200, &format!("junk, {decoy},{}", CONTACT.to_uppercase()), "partial"),
        ("", 200, &format!("{CONTACT}; anchor=\"/other\""), "none"),
        ("", 200, &CONTACT.replace("mailto:", "javascript:"), "none"),
        ("", 200, &CONTACT.replace("refunds@shop.test", ""), "none"),
        ("", 200, &CONTACT.replace("refunds@shop.test", "?subject=a@b"), "none"),
        ("", 200, &CONTACT.replace("refunds@", "@"), "none"),
        ("", 200, "<é; rel=\"", "none"),
    ];
    for (nonce, (offer, status, link, expected)) in cases.into_iter().enumerate() {
        let report = Payment::new(&shop, nonce as u8, DOLLAR).bought();
        shop.report(&with(report.clone(), "response", json!({"status": status, "link": link})));
        assert_eq!(
            shop.report(&with(report, "offer_link", offer))["refund_protection"],
            expected,
            "{offer} {status} {link}"
        );
    }
    let posted = with(order("posted", DOLLAR, shop.node.now()), "refund_contact", "mailto:");
    assert_eq!(shop.daemon.post("/v1/orders", &posted)["refund_protection"], Value::Null);
    let relative = REQUEST.replace("https://shop.test", "");
    let order = shop.report(&with(Payment::new(&shop, 99, DOLLAR).bought(), "offer_link", relative));
    assert_eq!(order["refund_request_url"], "https://shop.test/refunds");
}

#[test]
fn an_overdue_refund_gives_the_contact_and_counts_against_the_seller() {
    let shop = Shop::open();
    shop.daemon.post("/v1/wallets", &json!({"address": hex(BOB), "role": "guarantor"}));
    for nonce in 1..=4 {
        let payment = Payment::new(&shop, nonce, u128::from(nonce) * DOLLAR);
        let report = with(with(payment.bought(), "id", format!("o{nonce}")), "offer_link", CONTACT);
        shop.pay(payment, &with(report, "response", json!({"status": 200})));
    }
    let approved_at = shop.node.now();
    shop.daemon.post(
        "/v1/refunds",
        &json!([refund("r1", "o1", DOLLAR, approved_at), refund("r2", "o2", 2 * DOLLAR, approved_at)]),
    );
    shop.node.pass(HOUR);
    shop.node.transfer(BOB, ANN, DOLLAR);
    shop.wait(49 * HOUR);
    let alert = shop.daemon.wait_for_alert("refund_missing");
    assert!(alert["message"].as_str().unwrap().contains("refund contact is refunds@shop.test."), "{alert}");

    let [seller] = &shop.daemon.list("/v1/sellers?side=purchase")[..] else { panic!("not one seller") };
    assert_eq!([&seller["paid"], &seller["refunded"], &seller["refund_protection"]], ["10", "1", "partial"]);
    assert_eq!((seller["refund_rate"].as_f64(), seller["overdue_refunds"].as_u64()), (Some(0.25), Some(1)));
    assert!((HOUR..HOUR + 3).contains(&seller["median_seconds_to_refund"].as_u64().unwrap()), "{seller}");
}

#[test]
fn many_claims_ask_for_review_until_a_person_has_looked() {
    let shop = Shop::open_with(|install| install.set("x402.review_claims", true));
    shop.sell("o1");
    shop.settle();
    // The chain starts on a Friday.
    let claim = |id: u64, days: u64| {
        shop.daemon.post("/v1/refunds", &refund(&format!("r{id}"), "o1", DOLLAR, shop.node.now() + days * 24 * HOUR));
        shop.alerts("refund_claims_high")
    };
    let asks_for_review = || {
        shop.daemon
            .post("/v1/refunds/check", &json!({"order_id": "o1", "refund_id": "r1"}))
            .to_string()
            .contains("refund_claims_high")
    };
    assert_eq!([1, 2, 3].map(|id| claim(id, 0).len()), [0, 0, 0]);
    assert!(!asks_for_review());
    let [alert] = &claim(4, 0)[..] else { panic!("not one alert") };
    assert!(asks_for_review());
    shop.daemon.post(
        &format!("/v1/alerts/{}/resolve", alert["id"].as_str().unwrap()),
        &json!({"who": "me", "why": "an outage"}),
    );
    assert!(!asks_for_review());
    assert_eq!([claim(5, 1).len(), claim(6, 3).len(), claim(7, 2).len()], [0, 0, 1]);
    shop.verify();
}
