//! Which channels an alert is for.

use settlewatch_core::domain::{Alert, AlertView, Severity, Timestamp};

use crate::config::Config;
use crate::config::alerts::{Channel, Route, Statuses};

/// Says in whose outbox an event goes.
pub struct Routing {
    channels: Vec<Channel>,
    since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    None,
    OnEscalation,
    AtOnce,
}

impl Routing {
    pub fn new(config: &Config) -> Self {
        Self { channels: config.alerts.channels.clone(), since: config.alerts.since }
    }

    pub fn status_endpoints(&self, least: Statuses) -> impl Iterator<Item = &str> {
        let takes = move |channel: &&Channel| channel.routes.iter().any(|route| route.statuses >= least);
        self.channels.iter().filter(takes).map(|channel| channel.id.as_str())
    }

    /// Later news goes to every dispatcher, since only they know whether their channel was told.
    pub fn endpoints(&self, event: &str, view: &AlertView) -> impl Iterator<Item = &str> {
        let (is_opening, alert) = (event == "alert.opened", &view.alert);
        let wants = |channel| !is_before(alert, self.since) && interest(channel, alert) != Interest::None;
        self.channels.iter().filter(move |channel| !is_opening || wants(channel)).map(|channel| channel.id.as_str())
    }
}

pub fn is_before(alert: &Alert, since: Option<Timestamp>) -> bool {
    // Blocks carry whole seconds, and one from the very second of `since` may have come after it.
    alert.occurred_at.zip(since).is_some_and(|(occurred_at, since)| occurred_at < since.whole_second())
}

pub fn interest(channel: &Channel, alert: &Alert) -> Interest {
    channel.routes.iter().map(|route| route_interest(route, alert)).max().unwrap_or(Interest::None)
}

fn route_interest(route: &Route, alert: &Alert) -> Interest {
    // An alert with no amount, such as a stalled watcher, may hide any amount.
    let fits = (route.kinds.is_empty() || route.kinds.contains(&alert.kind))
        && alert.severity >= route.min_severity
        && alert.amount.is_none_or(|amount| amount >= route.min_amount);
    match (fits, route.escalations_only) {
        (true, false) => Interest::AtOnce,
        (true, true) if alert.severity == Severity::Critical => Interest::OnEscalation,
        _ => Interest::None,
    }
}
