//! An alert's life: it opens, is acknowledged, resolves, and may open again.

mod handling;

use std::collections::BTreeMap;

use foldhash::HashMap;
use settlewatch_core::domain::{Alert, AlertKind, AlertState, AlertView, Handling, Severity, Subject};

use super::State;
use crate::config::Config;
use crate::metrics::METRICS;
use crate::routing::Routing;
use crate::store::{StoredAlerts, Writes};
pub use handling::AlertAction;

/// Past this many in one commit, the log gives a count instead.
const MAX_LOGGED_AT_ONCE: usize = 50;

/// The open alerts, and those that a person has resolved while their subject is in memory and their condition holds.
pub struct Alerts {
    by_subject: HashMap<Subject, Vec<(i64, AlertView)>>,
    subject_of: HashMap<String, Subject>,
    /// By id, those whose condition has ended and whose owner or notes must outlast that.
    ended: HashMap<String, (i64, AlertView)>,
    open: BTreeMap<(AlertKind, Severity), i64>,
    /// Whether the database has any whose condition holds that memory lacks.
    pub has_some_at_rest: bool,
    pub routing: Routing,
    news: Vec<(&'static str, Alert)>,
}

impl Alerts {
    pub fn restore(config: &Config, StoredAlerts { standing, ended }: StoredAlerts, has_some_at_rest: bool) -> Self {
        let mut alerts = Self {
            by_subject: HashMap::default(),
            subject_of: HashMap::default(),
            ended: ended.into_iter().map(|(seq, view)| (view.alert.id.clone(), (seq, view))).collect(),
            open: AlertKind::ALL
                .iter()
                .flat_map(|&kind| Severity::ALL.iter().map(move |&severity| ((kind, severity), 0)))
                .collect(),
            has_some_at_rest,
            routing: Routing::new(config),
            news: Vec::new(),
        };

        alerts.recall(standing);
        alerts
    }

    pub fn recall(&mut self, stored: Vec<(Subject, i64, AlertView)>) {
        for (subject, seq, view) in stored {
            if !self.subject_of.contains_key(&view.alert.id) {
                self.keep(&subject, seq, view);
            }
        }
    }

    /// Those that a person has resolved rest with their subject.
    pub fn let_go(&mut self, subject: &Subject) {
        for (seq, view) in self.take(subject) {
            match view.state {
                AlertState::Open => self.keep(subject, seq, view),
                AlertState::Resolved => self.has_some_at_rest = true,
            }
        }
    }

    pub fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.by_subject.keys()
    }

    pub fn of(&self, subject: &Subject) -> impl Iterator<Item = &Alert> {
        self.by_subject.get(subject).into_iter().flatten().map(|(_, view)| &view.alert)
    }

    pub fn is_open(&self, subject: &Subject, kind: AlertKind) -> bool {
        let mut views = self.by_subject.get(subject).into_iter().flatten();
        views.any(|(_, view)| view.alert.kind == kind && view.state == AlertState::Open)
    }

    /// Each with its place in lists.
    pub fn open_ones(&self) -> impl Iterator<Item = &(i64, AlertView)> {
        self.by_subject.values().flatten().filter(|(_, view)| view.state == AlertState::Open)
    }

    fn count(&mut self, view: &AlertView, step: i64) {
        if view.state == AlertState::Open {
            *self.open.entry((view.alert.kind, view.alert.severity)).or_default() += step;
        }
    }

    fn keep(&mut self, subject: &Subject, seq: i64, view: AlertView) {
        self.count(&view, 1);
        self.subject_of.insert(view.alert.id.clone(), subject.clone());
        self.by_subject.entry(subject.clone()).or_default().push((seq, view));
    }

    fn take(&mut self, subject: &Subject) -> Vec<(i64, AlertView)> {
        let taken = self.by_subject.remove(subject).unwrap_or_default();
        for (_, view) in &taken {
            self.count(view, -1);
            self.subject_of.remove(&view.alert.id);
        }
        taken
    }

    fn tell(&mut self, kind: &'static str, view: &AlertView, writes: &mut Writes) -> i64 {
        let event = writes.event(kind, &view.alert.id, view);
        self.routing.endpoints(kind, view).for_each(|endpoint| writes.notify(endpoint, event, &view.alert.id));
        self.news.push((kind, view.alert.clone()));
        event
    }

    /// Makes these the subject's alerts.
    pub fn sync(&mut self, subject: &Subject, alerts: Vec<Alert>, writes: &mut Writes) {
        if self.of(subject).eq(&alerts) {
            return;
        }
        let mut before = self.take(subject);
        for alert in alerts {
            let earlier =
                before.iter().position(|(_, view)| view.alert.id == alert.id).map(|place| before.remove(place));
            let (seq, view) = match earlier {
                Some((seq, view)) if !should_reopen(&view, &alert) => (seq, self.update(view, alert, writes)),
                earlier => {
                    let earlier = earlier.or_else(|| self.ended.remove(&alert.id));
                    let (owner, notes) = earlier.map(|(_, view)| (view.owner, view.notes)).unwrap_or_default();
                    let view = AlertView {
                        alert,
                        state: AlertState::Open,
                        opened_at: crate::clock::now(),
                        acknowledged: None,
                        resolved: None,
                        owner,
                        snoozed_until: None,
                        notes,
                    };
                    (self.tell("alert.opened", &view, writes), view)
                }
            };
            writes.alert(seq, Some(subject), &view);
            self.keep(subject, seq, view);
        }
        for (seq, mut view) in before {
            if view.state == AlertState::Open {
                view.state = AlertState::Resolved;
                view.resolved = Some(Handling { at: crate::clock::now(), who: None, key: None, why: None });
                view.snoozed_until = None;
                self.tell("alert.resolved", &view, writes);
            }
            writes.alert(seq, None, &view);
            if view.owner.is_some() || !view.notes.is_empty() {
                self.ended.insert(view.alert.id.clone(), (seq, view));
            }
        }
    }

    /// People are told of a new severity only: a sum may change with every block.
    fn update(&mut self, before: AlertView, alert: Alert, writes: &mut Writes) -> AlertView {
        let (is_changed, is_news) = (alert != before.alert, alert.severity != before.alert.severity);
        let snoozed_until = before.snoozed_until.filter(|_| !has_grown(&before.alert, &alert));
        let view = AlertView { alert, snoozed_until, ..before };
        if is_news && view.state == AlertState::Open {
            self.tell("alert.updated", &view, writes);
        } else if is_changed {
            writes.event("alert.updated", &view.alert.id, &view);
        }
        view
    }

    pub fn announce(&mut self) {
        let news = std::mem::take(&mut self.news);
        for (kind, alert) in news.iter().take(MAX_LOGGED_AT_ONCE) {
            let Alert { id, severity, message, .. } = alert;
            match (*kind, severity) {
                ("alert.opened" | "alert.updated", Severity::Critical) => {
                    tracing::error!(%id, "{kind} {}: {message}", alert.kind)
                }
                ("alert.opened" | "alert.updated", Severity::Warning) => {
                    tracing::warn!(%id, "{kind} {}: {message}", alert.kind)
                }
                ("alert.opened" | "alert.updated", Severity::Info) => {
                    tracing::info!(%id, "{kind} {}: {message}", alert.kind)
                }
                _ => tracing::info!(%id, order = alert.order_id, refund = alert.refund_id, "{kind} {}", alert.kind),
            }
        }
        if news.len() > MAX_LOGGED_AT_ONCE {
            tracing::warn!("{} more alerts changed; see /v1/alerts", news.len() - MAX_LOGGED_AT_ONCE);
        }
        for ((kind, severity), count) in &self.open {
            METRICS.alerts_open.with_label_values(&[kind.name(), severity.name()]).set(*count);
        }
    }
}

/// A person dealt with it as it was, not as it has become.
fn should_reopen(view: &AlertView, now: &Alert) -> bool {
    let was_handled = view.state == AlertState::Resolved || view.acknowledged.is_some();
    was_handled && has_grown(&view.alert, now)
}

fn has_grown(before: &Alert, now: &Alert) -> bool {
    now.amount > before.amount || now.severity > before.severity
}

impl State {
    #[cfg(test)]
    pub fn alerts_of_kind(&self, kind: AlertKind) -> Vec<Alert> {
        self.alerts
            .by_subject
            .values()
            .flatten()
            .map(|(_, view)| view.alert.clone())
            .filter(|alert| alert.kind == kind)
            .collect()
    }

    /// Opens `watcher_stalled` with this message, or resolves it.
    pub fn set_stalled(&mut self, message: Option<String>) {
        self.is_at_head &= message.is_none();
        let alert = message
            .map(|message| Alert::new(&Subject::Watcher, AlertKind::WatcherStalled, Severity::Critical, message));
        self.alerts.sync(&Subject::Watcher, alert.into_iter().collect(), &mut self.writes);
    }
}
