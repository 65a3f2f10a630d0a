//! Who hears what.

use serde_json::{Value, json};

use super::mocks::Mock;
use super::*;
use crate::support::records::{ANN, SHOP, order};

#[test]
fn an_alert_is_acknowledged_and_resolved_on_exactly_the_channels_that_were_told() {
    let (everything, large, pagerduty) = (Mock::slack(), Mock::slack(), Mock::pagerduty());
    let shop = Shop::open_with(|install| {
        let slacks = [everything.as_slack(""), large.as_slack(", min_amount = '5'")];
        with_channels(
            with_channels(install, "alerts.slack", &slacks),
            "alerts.pagerduty",
            &[pagerduty.as_pagerduty("")],
        )
    });
    let small = miss_refund(&shop, "small", 1);
    assert_eq!(everything.titles(1), ["Critical: refund missing, 1.00 USDC"]);
    assert_eq!(pagerduty.messages(1)[0]["links"][0]["href"], format!("http://127.0.0.1:1/#/alerts/{small}"));
    handle(&shop.daemon, &small, "ack");
    assert_eq!(everything.titles(2)[1], "Acknowledged: refund missing, 1.00 USDC");
    pagerduty.messages(2);

    // The routes change places, and what was told is remembered.
    let slacks = [everything.as_slack(", min_amount = '5'"), large.as_slack("")];
    let shop = restart(shop, |install| with_channels(install, "alerts.slack", &slacks));
    handle(&shop.daemon, &small, "resolve");
    assert!(everything.messages(3)[2].to_string().contains("Resolved by dana: paid by bank"));
    assert_eq!(pagerduty.actions(3), ["trigger", "acknowledge", "resolve"].map(|action| format!("{action} {small}")));

    miss_refund(&shop, "large", 7);
    assert_eq!(large.titles(1), ["Critical: refund missing, 7.00 USDC"]);
}

#[test]
fn an_amount_that_grows_past_a_routes_minimum_is_sent_then() {
    let slack = Mock::slack();
    let shop =
        Shop::open_with(|install| with_channels(install, "alerts.slack", &[slack.as_slack(", min_amount = '15'")]));
    shop.sell("o1");
    for _ in 0..2 {
        shop.node.transfer(ANN, SHOP, 10 * DOLLAR);
        shop.wait(HOUR);
    }
    assert_eq!(slack.titles(1), ["Warning: payment duplicate, 20.00 USDC"]);
}

#[test]
fn a_storm_is_one_message_in_which_markup_stays_text_and_it_pages_nobody() {
    let (slack, pagerduty) = (Mock::slack(), Mock::pagerduty());
    let shop = Shop::open_with(|install| {
        let install = with_channels(install, "alerts.pagerduty", &[pagerduty.as_pagerduty("")]);
        with_channels(install, "alerts.slack", &[slack.as_slack("")]).set("alerts.group_wait", "3s")
    });
    let unpaid = (1..=600).map(|n| order(&format!("<!channel> *{n}*"), n * DOLLAR, shop.node.now()));
    shop.daemon.post("/v1/orders", &Value::from_iter(unpaid));
    shop.node.pass(25 * HOUR);
    wait_for_deliveries(&shop.daemon, "state=delivered", 600);

    assert_eq!(slack.titles(1), ["600 alerts opened"]);
    let message = slack.messages(1)[0].to_string();
    assert!(message.contains("600 info: payment missing, 180,300.00 USDC"), "{message}");
    assert!(message.contains("&lt;!channel&gt; *600*") && !message.contains("<!channel>"), "{message}");
    assert_eq!(json!(pagerduty.messages(0)), json!([]));
}
