//! What comes with time, and only once: escalations, digests and summaries of history.

use super::mocks::Mock;
use super::*;
use crate::support::receiver::Receiver;
use crate::support::records::rfc3339;

#[test]
fn an_unacknowledged_alert_is_escalated_once_across_restarts() {
    let (slack, pagerduty) = (Mock::slack(), Mock::pagerduty());
    let shop = Shop::open_with(|install| {
        let install = with_channels(install, "alerts.slack", &[slack.as_slack("")]);
        with_channels(install, "alerts.pagerduty", &[pagerduty.as_pagerduty(", escalations_only = true")])
    });
    let handled = miss_refund(&shop, "handled", 1);
    handle(&shop.daemon, &handled, "ack");
    let ignored = miss_refund(&shop, "ignored", 2);
    wait_for_deliveries(&shop.daemon, "state=delivered", 3);
    assert!(pagerduty.actions(0).is_empty());

    let shop = restart(shop, |install| install.set("alerts.escalate_after", "10ms"));
    wait_for_deliveries(&shop.daemon, "state=delivered", 5);
    assert_eq!(slack.titles(2).pop().unwrap(), "Still unacknowledged: refund missing, 2.00 USDC");

    let shop = restart(shop, |install| install);
    handle(&shop.daemon, &handled, "resolve");
    handle(&shop.daemon, &ignored, "resolve");
    assert_eq!(pagerduty.actions(2), [format!("trigger {ignored}"), format!("resolve {ignored}")]);
    let deliveries = wait_for_deliveries(&shop.daemon, "channel=slack+1", 6);
    assert_eq!(deliveries.iter().filter(|delivery| delivery["type"] == "alert.escalated").count(), 1);
}

#[test]
fn a_digest_that_fell_due_while_the_daemon_was_down_is_sent_once() {
    let slack = Mock::slack();
    // Half a day away in Tokyo, so that it does not come round during the test.
    let far_off = format!("{}:00", (jiff::Timestamp::now().as_second() / 3_600 + 9 + 12) % 24);
    let shop = Shop::open_with(|install| {
        (with_channels(install, "alerts.slack", &[slack.as_slack("")]))
            .set("alerts.digest_at", far_off)
            .set("alerts.digest_time_zone", "Asia/Tokyo")
    });
    let alert = miss_refund(&shop, "r1", 4);
    slack.messages(1);
    let shop = restart(shop, |install| {
        let long_ago = r#"UPDATE channel_marks SET record = '{"digest": "2020-01-01T00:00:00Z"}'"#;
        assert_eq!(install.connect().execute(long_ago), 1);
        install
    });
    assert!(slack.messages(2)[1].to_string().contains("1 critical: refund missing, 4.00 USDC"));

    let shop = restart(shop, |install| install);
    handle(&shop.daemon, &alert, "resolve");
    assert_eq!(slack.titles(3)[1..], ["Daily digest: 1 alert open", "Resolved: refund missing, 4.00 USDC"]);
}

#[test]
fn history_is_summed_up_once_for_each_load_and_pages_nobody() {
    let (slack, pagerduty, receiver) = (Mock::slack(), Mock::pagerduty(), Receiver::start());
    let shop = Shop::open();
    let old = miss_refund(&shop, "r1", 1);
    miss_refund(&shop, "r2", 2);
    let since = rfc3339(shop.node.now() + 50 * HOUR);
    let shop = restart(shop, |install| {
        let install = with_channels(receiver.subscribe(install), "alerts.slack", &[slack.as_slack("")]);
        (with_channels(install, "alerts.pagerduty", &[pagerduty.as_pagerduty("")]))
            .set("alerts.since", since)
            .set("alerts.escalate_after", "10ms")
    });
    wait_for_deliveries(&shop.daemon, "state=delivered", 3);
    assert!(slack.titles(1)[0].starts_with("2 alerts from before 2026-"));
    let summary = &receiver.deliveries()[0].body;
    assert_eq!((&summary["type"], &summary["data"]["totals"][0]["amount"]), (&json!("alerts.summary"), &json!("3")));

    let shop = restart(shop, |install| install);
    handle(&shop.daemon, &old, "resolve");
    miss_refund(&shop, "r3", 3);
    assert!(slack.titles(2)[1].starts_with("1 alert from before 2026-"));
    pagerduty.messages(2);

    // Without the setting, what was summed up still stays quiet.
    let shop = restart(shop, |install| install.set("alerts.since", "1970-01-01"));
    let new = miss_refund(&shop, "r4", 4);
    assert_eq!(pagerduty.actions(3), ["change".to_owned(), "change".to_owned(), format!("trigger {new}")]);
}
