//! What people do to alerts, and the one alert that is about the watcher itself.

use anyhow::Result;
use serde::Serialize;
use settlewatch_core::domain::{Alert, AlertKind, AlertState, AlertView, Handling, Note, Severity, Subject, Timestamp};

use crate::engine::{Change, Command, Refusal, alerts};

/// Older notes stay in the event log.
const MAX_NOTES: usize = 20;

#[derive(Clone)]
pub enum AlertAction {
    Acknowledge,
    Resolve,
    Reopen,
    Assign(Option<String>),
    Note(String),
    Snooze(Option<Timestamp>),
}

#[derive(Serialize)]
struct Handled<'a> {
    #[serde(flatten)]
    view: &'a AlertView,
    by: &'a Handling,
}

/// Returns whether that changed it.
fn handle(change: &mut Change<'_>, view: &mut AlertView, action: &AlertAction, by: &Handling) -> bool {
    let is_open = view.state == AlertState::Open;
    let event = match action {
        AlertAction::Acknowledge if is_open && view.acknowledged.is_none() => {
            view.acknowledged = Some(by.clone());
            alerts::tell(change, "alert.acknowledged", view);
            return true;
        }
        AlertAction::Resolve if is_open => {
            (view.state, view.resolved, view.snoozed_until) = (AlertState::Resolved, Some(by.clone()), None);
            alerts::tell(change, "alert.resolved", view);
            return true;
        }
        AlertAction::Reopen if !is_open => {
            (view.state, view.resolved, view.acknowledged) = (AlertState::Open, None, None);
            change.writes().event("alert.reopened", &view.alert.id, &Handled { view, by });
            // Channels know an alert that comes back by this event.
            alerts::tell(change, "alert.opened", view);
            return true;
        }
        AlertAction::Assign(owner) if view.owner != *owner => {
            view.owner.clone_from(owner);
            "alert.assigned"
        }
        AlertAction::Note(text) => {
            let who = by.who.clone().unwrap_or_default();
            view.notes.push(Note { at: by.at, who, key: by.key.clone(), text: text.clone() });
            view.notes.drain(..view.notes.len().saturating_sub(MAX_NOTES));
            "alert.noted"
        }
        AlertAction::Snooze(until) if is_open && view.snoozed_until != *until => {
            view.snoozed_until = *until;
            "alert.snoozed"
        }
        _ => return false,
    };
    change.writes().event(event, &view.alert.id, &Handled { view, by });
    true
}

/// Why the action makes no sense for the alert as it now is. `stands` says whether its cause does.
fn objection(view: &AlertView, action: &AlertAction, stands: bool) -> Option<String> {
    match (action, view.resolved.as_ref()) {
        (AlertAction::Snooze(Some(_)), Some(Handling { who, .. })) => Some(format!(
            "has been resolved{}, so it cannot be snoozed",
            who.as_ref().map_or(String::new(), |who| format!(" by {who}"))
        )),
        (AlertAction::Reopen, Some(_)) if !stands => Some("cannot be reopened, since its cause has ended".to_owned()),
        // Its money would be on no page, and its candidates would wait for ever.
        (AlertAction::Resolve, None) if view.alert.kind == AlertKind::AmbiguousMatch => {
            Some("needs a decision: match its transfer, or forbid the candidates".to_owned())
        }
        _ => None,
    }
}

/// Does one thing to each of these alerts. Doing the same again changes nothing, but for a note.
pub struct HandleAlerts {
    pub ids: Vec<String>,
    pub action: AlertAction,
    pub by: Handling,
}

impl Command for HandleAlerts {
    type Output = ();
    const READS_BOOKS: bool = true;

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let found = change.db().await?.alerts_named(&self.ids).await?;
        for (subject, _, view) in &found {
            if let Some(cause) = objection(view, &self.action, subject.is_some()) {
                return Err(Refusal::conflict("id", format!("the alert {} {cause}", view.alert.id)));
            }
        }
        for (subject, seq, mut view) in found {
            change.state.alerts.count(&view, -1);
            let was_open = view.state == AlertState::Open;
            if handle(change, &mut view, &self.action, &self.by) {
                if matches!(self.action, AlertAction::Resolve | AlertAction::Snooze(Some(_))) {
                    change.track(|tracker| tracker.silence(&view.alert));
                }
                change.track(|tracker| tracker.alert(was_open, &view));
                change.writes().alert(seq, subject.as_ref(), &view);
            }
            change.state.alerts.count(&view, 1);
        }
        Ok(())
    }
}

/// Opens `watcher_stalled` with this message, or resolves it.
pub struct SetStalled(pub Option<String>);

impl Command for SetStalled {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        change.state.is_at_head &= self.0.is_none();
        let alert = self
            .0
            .clone()
            .map(|message| Alert::new(&Subject::Watcher, AlertKind::WatcherStalled, Severity::Critical, message));
        alerts::set(change, vec![(Subject::Watcher, Vec::from_iter(alert))]).await
    }
}
