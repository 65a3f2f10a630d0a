//! Alerts that reach a person: Slack and PagerDuty as mocks, SMTP and Alertmanager as real servers.

mod alertmanager;
mod deliveries;
mod email;
mod mocks;
mod routes;
mod schedules;

use serde_json::{Value, json};

use crate::support::daemon::Daemon;
use crate::support::install::Install;
use crate::support::records::{DOLLAR, HOUR, refund};
use crate::support::runtime::eventually;
use crate::support::shop::Shop;

/// Sets a service's channels, each given as the inside of a TOML table.
fn with_channels(install: Install, key: &'static str, tables: &[String]) -> Install {
    let tables: Vec<_> = tables.iter().map(|table| format!("{{ {table} }}")).collect();
    (install.set_toml(key, format!("[{}]", tables.join(", "))))
        .set("alerts.retry_initial", "100ms")
        .set("alerts.group_wait", "0s")
        .set("alerts.digest_at", "off")
        .set("alerts.console_url", "http://127.0.0.1:1/")
}

/// Sells an order, lets a refund of so many dollars fall overdue, and returns its alert's id.
#[track_caller]
fn miss_refund(shop: &Shop, id: &str, dollars: u128) -> String {
    shop.sell(id);
    shop.daemon.post("/v1/refunds", &refund(id, id, dollars * DOLLAR, shop.node.now()));
    shop.wait(49 * HOUR);
    eventually("its alert", || {
        let alerts = shop.daemon.list("/v1/alerts?kind=refund_missing");
        let found = alerts.iter().find(|alert| alert["refund_id"] == id);
        found.map(|alert| alert["id"].as_str().unwrap().to_owned()).ok_or_else(|| format!("{alerts:?}"))
    })
}

/// `action` is `ack` or `resolve`.
#[track_caller]
fn handle(daemon: &Daemon, alert_id: &str, action: &str) {
    daemon.post(&format!("/v1/alerts/{alert_id}/{action}"), &json!({"who": "dana", "why": "paid by bank"}));
}

/// Waits for the deliveries that a query selects to be so many, and returns them.
#[track_caller]
fn wait_for_deliveries(daemon: &Daemon, query: &str, count: usize) -> Vec<Value> {
    at_least(count, || daemon.list(&format!("/v1/deliveries?{query}")))
}

#[track_caller]
fn at_least<T: std::fmt::Debug>(count: usize, look: impl Fn() -> Vec<T>) -> Vec<T> {
    eventually(&format!("{count} or more"), || {
        let found = look();
        if found.len() >= count { Ok(found) } else { Err(format!("{found:?}")) }
    })
}

/// Kills the daemon once nothing is under way, runs `meanwhile`, and starts another.
#[track_caller]
fn restart(shop: Shop, meanwhile: impl FnOnce(Install) -> Install) -> Shop {
    shop.daemon.wait_for_metric("settlewatch_outbox_pending", &[], 0.0);
    drop(shop.daemon);
    Shop::on(shop.node, meanwhile(shop.install))
}
