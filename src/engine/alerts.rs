//! An alert's life: it opens, is acknowledged, resolves, and may open again.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashMap;
use settlewatch_core::domain::{Alert, AlertKind, AlertState, AlertView, Handling, Severity, Subject};

use super::Change;
use crate::metrics::METRICS;
use crate::store::Reader;

/// Past this many in one commit, the log gives a count instead.
const MAX_LOGGED_AT_ONCE: usize = 50;

/// What the log and the metrics are told after a commit.
#[derive(Clone)]
pub struct AlertNews {
    open: BTreeMap<(AlertKind, Severity), i64>,
    told: Vec<(&'static str, Alert)>,
    untold: usize,
    /// Whether a `match_reorged` may be waiting for its transfer to come back.
    pub has_reorged: bool,
}

/// By subject, the alerts whose condition holds, each with its place in lists.
pub type Standing = HashMap<Subject, Vec<(i64, AlertView)>>;

impl AlertNews {
    pub async fn load(db: &mut Reader) -> Result<Self> {
        let counts = db.open_alert_counts().await?;
        let all =
            AlertKind::ALL.iter().flat_map(|&kind| Severity::ALL.iter().map(move |&severity| ((kind, severity), 0)));
        let open = all.chain(counts).collect();
        Ok(Self { open, told: Vec::new(), untold: 0, has_reorged: db.has_reorged_alerts().await? })
    }

    pub fn count(&mut self, view: &AlertView, step: i64) {
        if view.state == AlertState::Open {
            *self.open.entry((view.alert.kind, view.alert.severity)).or_default() += step;
        }
    }

    pub fn announce(&mut self) {
        for (kind, alert) in self.told.drain(..) {
            let Alert { id, severity, message, .. } = &alert;
            match (kind, severity) {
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
        if self.untold > 0 {
            tracing::warn!("{} more alerts changed; see /v1/alerts", std::mem::take(&mut self.untold));
        }
        for ((kind, severity), count) in &self.open {
            METRICS.alerts_open.with_label_values(&[kind.name(), severity.name()]).set(*count);
        }
    }
}

pub async fn standing(db: &mut Reader, subjects: &[Subject]) -> Result<Standing> {
    let mut standing = Standing::default();
    for (subject, seq, view) in db.alerts_of(subjects).await? {
        standing.entry(subject).or_default().push((seq, view));
    }
    Ok(standing)
}

/// Writes the event, and queues it for the channels that take it. Returns its number.
pub fn tell(change: &mut Change<'_>, kind: &'static str, view: &AlertView) -> i64 {
    let (state, writes) = change.state_and_writes();
    let event = writes.event(kind, &view.alert.id, view);
    state.settings.routing.endpoints(kind, view).for_each(|endpoint| writes.notify(endpoint, event, &view.alert.id));
    match state.alerts.told.len() < MAX_LOGGED_AT_ONCE {
        true => state.alerts.told.push((kind, view.alert.clone())),
        false => state.alerts.untold += 1,
    }
    event
}

/// Makes these the alerts of their subjects.
pub async fn set(change: &mut Change<'_>, wanted: Vec<(Subject, Vec<Alert>)>) -> Result<()> {
    let subjects = Vec::from_iter(wanted.iter().map(|(subject, _)| subject.clone()));
    let standing = standing(change.db().await?, &subjects).await?;
    replace(change, standing, wanted).await
}

/// As `set`, where the subjects' alerts have been read already.
pub async fn replace(
    change: &mut Change<'_>,
    mut standing: Standing,
    wanted: Vec<(Subject, Vec<Alert>)>,
) -> Result<()> {
    // An alert that comes back keeps its owner and its notes.
    let new = wanted.iter().flat_map(|(subject, alerts)| {
        let before = standing.get(subject).map_or(&[][..], Vec::as_slice);
        alerts
            .iter()
            .filter(|alert| before.iter().all(|(_, old)| old.alert.id != alert.id))
            .map(|alert| alert.id.clone())
    });
    let new = Vec::from_iter(new);
    let mut ended = if new.is_empty() { HashMap::default() } else { change.db().await?.alerts_by_id(&new).await? };
    for (subject, alerts) in wanted {
        let mut before = standing.remove(&subject).unwrap_or_default();
        for alert in alerts {
            let earlier =
                before.iter().position(|(_, view)| view.alert.id == alert.id).map(|place| before.remove(place));
            if earlier.as_ref().is_some_and(|(_, view)| view.alert == alert) {
                continue;
            }
            earlier.as_ref().inspect(|(_, view)| change.state.alerts.count(view, -1));
            let was_open = earlier.as_ref().is_some_and(|(_, view)| view.state == AlertState::Open);
            let (seq, view) = match earlier {
                Some((seq, view)) if !should_reopen(&view, &alert) => (seq, update(change, view, alert)),
                earlier => {
                    let earlier = earlier.or_else(|| ended.remove(&alert.id));
                    open(change, alert, earlier.map(|(_, view)| view))
                }
            };
            change.state.alerts.count(&view, 1);
            change.track(|tracker| tracker.alert(was_open, &view));
            change.writes().alert(seq, Some(&subject), &view);
        }
        for (seq, mut view) in before {
            change.state.alerts.count(&view, -1);
            if view.state == AlertState::Open {
                let by_itself = Handling { at: crate::clock::now(), who: None, key: None, why: None };
                (view.state, view.resolved, view.snoozed_until) = (AlertState::Resolved, Some(by_itself), None);
                change.track(|tracker| tracker.alert(true, &view));
                tell(change, "alert.resolved", &view);
            }
            change.writes().alert(seq, None, &view);
        }
    }
    Ok(())
}

fn open(change: &mut Change<'_>, alert: Alert, earlier: Option<AlertView>) -> (i64, AlertView) {
    change.state.alerts.has_reorged |= alert.kind == AlertKind::MatchReorged;
    let (owner, notes) = earlier.map(|view| (view.owner, view.notes)).unwrap_or_default();
    let (state, opened_at) = (AlertState::Open, crate::clock::now());
    let view =
        AlertView { alert, state, opened_at, acknowledged: None, resolved: None, owner, snoozed_until: None, notes };
    (tell(change, "alert.opened", &view), view)
}

/// People are told of a new severity only: a sum may change with every block.
fn update(change: &mut Change<'_>, before: AlertView, alert: Alert) -> AlertView {
    let is_news = alert.severity != before.alert.severity && before.state == AlertState::Open;
    let snoozed_until = before.snoozed_until.filter(|_| !has_grown(&before.alert, &alert));
    let view = AlertView { alert, snoozed_until, ..before };
    _ = if is_news {
        tell(change, "alert.updated", &view)
    } else {
        change.writes().event("alert.updated", &view.alert.id, &view)
    };
    view
}

/// A person dealt with it as it was, not as it has become.
fn should_reopen(view: &AlertView, now: &Alert) -> bool {
    let was_handled = view.state == AlertState::Resolved || view.acknowledged.is_some();
    was_handled && has_grown(&view.alert, now)
}

fn has_grown(before: &Alert, now: &Alert) -> bool {
    now.amount > before.amount || now.severity > before.severity
}
