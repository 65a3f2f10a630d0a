//! Alertmanager's API v2. It knows an alert by its labels, and holds it until `endsAt`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use settlewatch_core::domain::{AlertView, Timestamp};

use crate::notify::letter::{Console, Letter, headline};
use crate::notify::notice::{Change, News, Notice};

/// Long, so that a restart or an upgrade of the daemon is not taken for good news.
const OPEN_ALERTS_LAST: Duration = Duration::from_secs(3_600);
/// Longer than a usual `group_wait`, so that a test or a summary is passed on before it ends by itself.
const MESSAGES_LAST: Duration = Duration::from_secs(600);

pub fn alerts(notices: &[Notice], console: &Console) -> Vec<Value> {
    let now = crate::clock::now();
    let alerts = notices.iter().map(|notice| match notice.alert() {
        Some((change, view)) => alert(change, view, notice.timestamp, console),
        None => {
            let letter = Letter::new(std::slice::from_ref(notice), console);
            let name = if matches!(notice.news, News::Test) { "settlewatch_test" } else { "settlewatch_summary" };
            let id = format!("{name}_{}", notice.timestamp.millis());
            json!({
                "labels": {"alertname": name, "severity": "info", "service": "settlewatch", "alert_id": id},
                "annotations": {"summary": letter.title, "description": letter.plain_text()},
                "startsAt": now,
                "endsAt": now + MESSAGES_LAST,
            })
        }
    });
    // Alerts in one request count as simultaneous, so only the last word on each is sent.
    let by_labels: BTreeMap<_, _> = alerts.map(|alert| (alert["labels"].to_string(), alert)).collect();
    by_labels.into_values().collect()
}

fn alert(change: Change, view: &AlertView, changed_at: Timestamp, console: &Console) -> Value {
    let alert = &view.alert;
    let ends_at = match change {
        Change::Resolved | Change::Replaced => changed_at,
        _ => crate::clock::now() + OPEN_ALERTS_LAST,
    };
    let mut annotations = json!({"summary": headline(Change::Opened, alert), "description": alert.message});
    let fields = json!(alert);
    for name in ["order_id", "refund_id", "tx_hash", "amount", "asset"] {
        if fields[name].is_string() {
            annotations[name] = fields[name].clone();
        }
    }
    let mut posted = json!({
        "labels": {"alertname": alert.kind, "severity": alert.severity, "service": "settlewatch", "alert_id": alert.id},
        "annotations": annotations,
        "startsAt": view.opened_at.min(ends_at),
        "endsAt": ends_at,
    });
    if let Some(link) = console.alert(alert) {
        posted["generatorURL"] = json!(link.as_str());
    }
    posted
}
