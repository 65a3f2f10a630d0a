//! Channels that fail, and the list, replay and test of deliveries.

use super::mocks::Mock;
use super::*;
use crate::support::receiver::Receiver;

#[test]
fn a_dead_channel_blocks_no_other_and_catches_up_in_order_under_a_new_url() {
    let (slack, dead, alive) = (Mock::slack(), Receiver::start(), Receiver::start());
    dead.set_failing(true);
    slack.refuse_next(500, "rollup_error");
    slack.refuse_next(429, "rate_limited");
    let shop = Shop::open_with(|install| {
        let install = with_channels(install, "alerts.slack", &[slack.as_slack("")]);
        with_channels(install, "alerts.webhook", &[dead.table(", name = 'cases'")])
    });
    let alert = miss_refund(&shop, "r1", 1);
    slack.messages(1);
    handle(&shop.daemon, &alert, "resolve");
    slack.messages(2);
    shop.daemon.wait_for_metric("settlewatch_deliveries_waiting", &[("channel", "cases")], 2.0);
    shop.daemon.wait_for_metric("settlewatch_deliveries_total", &[("channel", "slack 1"), ("result", "failed")], 2.0);
    let waiting = shop.daemon.list("/v1/deliveries?state=waiting&channel=cases");
    assert_eq!((&waiting[0]["error"], &waiting[1]["attempts"]), (&json!("HTTP 503 Service Unavailable"), &json!(0)));

    drop(shop.daemon);
    let install = with_channels(shop.install, "alerts.webhook", &[alive.table(", name = 'cases'")]);
    let _daemon = install.start();
    let types: Vec<_> =
        at_least(2, || alive.deliveries()).iter().map(|delivery| delivery.body["type"].clone()).collect();
    assert_eq!(types, ["alert.opened", "alert.resolved"]);
}

#[test]
fn a_refused_delivery_is_kept_and_its_replay_leaves_no_incident_open() {
    let (slack, pagerduty) = (Mock::slack(), Mock::pagerduty());
    slack.refuse_next(410, "channel_is_archived");
    pagerduty.refuse_next(400, "Invalid routing key hunter2");
    let shop = Shop::open_with(|install| {
        let install = with_channels(install, "alerts.slack", &[slack.as_slack("")]);
        with_channels(install, "alerts.pagerduty", &[pagerduty.as_pagerduty(", name = 'on-call'")])
    });
    let (daemon, alert) = (&shop.daemon, miss_refund(&shop, "r1", 1));
    let archived = wait_for_deliveries(daemon, "state=failed&channel=slack+1", 1).remove(0);
    assert_eq!((&archived["error"], &archived["attempts"]), (&json!("HTTP 410 Gone (channel_is_archived)"), &json!(1)));
    daemon.wait_for_metric("settlewatch_deliveries_failed", &[], 2.0);
    handle(daemon, &alert, "resolve");
    wait_for_deliveries(daemon, "state=delivered", 2);

    let refused = &daemon.list(&format!("/v1/deliveries?channel=on-call&alert_id={alert}"))[0];
    daemon.post(&format!("/v1/deliveries/{}/replay", refused["id"]), &json!({}));
    assert_eq!(pagerduty.actions(3), ["resolve", "trigger", "resolve"].map(|action| format!("{action} {alert}")));
    daemon.wait_for_metric("settlewatch_deliveries_failed", &[("channel", "on-call")], 0.0);

    assert_eq!(daemon.pages("/v1/deliveries?limit=3").iter().map(Vec::len).collect::<Vec<_>>(), [3, 1]);
    assert_eq!(daemon.try_get("/v1/deliveries?state=lost").problem(400)["field"], "state");
    for id in ["99", "0", "x", "-9223372036854775808"] {
        daemon.try_post(&format!("/v1/deliveries/{id}/replay"), &json!({})).problem(404);
    }
    let shown = daemon.try_get("/v1/deliveries").text + &daemon.try_get("/metrics").text + &daemon.process.output();
    assert!(!shown.contains("hunter2"), "{shown}");

    let shop = restart(shop, |install| with_channels(install, "alerts.slack", &[]));
    shop.daemon.try_post(&format!("/v1/deliveries/{}/replay", archived["id"]), &json!({})).problem(409);
}

#[test]
fn the_test_command_tries_every_channel_and_names_the_broken_one() {
    let (slack, revoked, pagerduty, receiver) = (Mock::slack(), Mock::slack(), Mock::pagerduty(), Receiver::start());
    revoked.refuse_next(404, "no_service");
    let install = Install::offline();
    assert!(install.run(&["alerts", "test"]).expect_code(2).stderr.contains("there is no channel"));

    let install =
        with_channels(receiver.subscribe(install), "alerts.slack", &[slack.as_slack(""), revoked.as_slack("")]);
    let install = with_channels(install, "alerts.pagerduty", &[pagerduty.as_pagerduty(", escalations_only = true")]);
    let report = install.run(&["alerts", "test"]).expect_code(1).stdout;
    assert!(report.contains("FIX   slack 2: HTTP 404 Not Found (no_service)\n"), "{report}");
    assert_eq!(slack.titles(1), ["Test from settlewatch"]);
    assert!(pagerduty.actions(1)[0].starts_with("trigger test_"));
    assert_eq!(receiver.deliveries()[0].body["type"], "alerts.test");

    assert_eq!(
        install.run(&["alerts", "test", "--channel", "slack 2"]).expect_code(0).stdout,
        "ok    slack 2: accepted\n"
    );
    assert!(install.run(&["alerts", "test", "--channel", "fax"]).expect_code(2).stderr.contains("pagerduty 1"));
    assert!(!install.database().exists());
}
