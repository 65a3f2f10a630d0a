use settlewatch_devchain::Chain;

use super::*;
use crate::support::install::Install;
use crate::support::node::Node;

fn capped(install: Install) -> Install {
    let caps = [
        ("limits.per_payment", "3"),
        ("limits.per_run", "4"),
        ("limits.per_merchant", "5"),
        ("limits.per_day", "8"),
        ("limits.repeat_window", "1m"),
    ];
    caps.into_iter().fold(install.set("limits.new_merchant", true), |install, (key, cap)| install.set(key, cap))
}

fn buy(shop: &Shop, payment: Payment, resource: &str) {
    let report = with(with(payment.bought(), "run_id", "nightly"), "resource", resource);
    shop.pay(payment, &with(report, "response", json!({"status": 200})));
}

#[test]
fn each_cap_raises_one_alert_and_none_is_on_by_default() {
    let mut shop = Shop::open_with(capped);
    buy(&shop, Payment::new(&shop, 1, 2 * DOLLAR), "a");
    buy(&shop, Payment::new(&shop, 2, 2 * DOLLAR), "b");
    assert_eq!(shop.daemon.open_alert_kinds(), ["new_merchant"]);
    buy(&shop, Payment::new(&shop, 3, 2 * DOLLAR), "b");
    shop.settle();
    assert_eq!(
        shop.daemon.open_alert_kinds(),
        ["merchant_over_cap", "new_merchant", "resource_paid_twice", "run_over_cap"]
    );

    // Signed, and never used.
    shop.report(&Payment { payee: BOB, ..Payment::new(&shop, 4, 4 * DOLLAR) }.bought());
    assert_eq!([&shop.alerts("day_over_cap")[0]["amount"], &shop.alerts("payment_over_cap")[0]["amount"]], ["10", "4"]);
    assert_eq!(shop.alerts("new_merchant").len(), 2);
    shop.verify();
    shop.wait(HOUR);
    assert_eq!(
        shop.daemon.open_alert_kinds(),
        ["merchant_over_cap", "new_merchant", "resource_paid_twice", "run_over_cap"]
    );
    buy(&shop, Payment::new(&shop, 5, DOLLAR), "b");
    shop.settle();
    assert_eq!(
        [&shop.alerts("resource_paid_twice")[0]["amount"], &shop.alerts("run_over_cap")[0]["amount"]],
        ["2", "7"]
    );
    shop.verify();

    shop.daemon.stop();
    let install = shop.install.set("limits.per_run", "7").set("limits.per_merchant", "7");
    shop = Shop::on(shop.node, install);
    assert_eq!(shop.daemon.open_alert_kinds(), ["new_merchant", "resource_paid_twice"]);

    let plain = Shop::open();
    (1..=2).for_each(|nonce| buy(&plain, Payment::new(&plain, nonce, 900 * DOLLAR), "a"));
    plain.settle();
    assert_eq!(plain.daemon.open_alert_kinds(), [""; 0]);
}

#[test]
fn the_check_counts_what_is_signed_and_stores_nothing() {
    let today = || jiff::Timestamp::now().as_second() / 86_400;
    let (day, node) = (today(), Node::serving(Chain::new(60_000_000, jiff::Timestamp::now().as_millisecond() as u64)));
    let install = capped(Install::new(&node.url()));
    let shop = Shop::on(node, install);
    let ask = |payee, amount: &str, run_id: &str| {
        let question = json!({"payee": hex(payee), "amount": amount, "run_id": run_id, "resource": RESOURCE});
        let answer = shop.daemon.post("/v1/limits/check", &question);
        let codes = answer["reasons"].as_array().unwrap().iter().map(|reason| reason["code"].as_str().unwrap());
        format!("{} {}", answer["allowed"], codes.collect::<Vec<_>>().join(" "))
    };
    assert_eq!(ask(SHOP, "3", ""), "true new_merchant");
    assert_eq!(ask(SHOP, "3.000001", ""), "false payment_over_cap new_merchant");
    for (nonce, payee) in [(1, SHOP), (2, BOB)] {
        let report = with(Payment { payee, ..Payment::new(&shop, nonce, 3 * DOLLAR) }.bought(), "at", Value::Null);
        shop.report(&with(report, "run_id", format!("run {nonce}")));
    }
    assert_eq!(ask(SHOP, "1", "run 1"), "true resource_paid_twice");
    assert_eq!(ask(SHOP, "2", "run 2"), "false run_over_cap");
    let over_both = ask(SHOP, "2.5", "run 3");
    assert!(over_both == "false day_over_cap merchant_over_cap" || today() != day, "{over_both}");
    assert_eq!(shop.daemon.list("/v1/orders").len(), 2);
}
