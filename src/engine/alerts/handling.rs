//! What people do to alerts.

use serde::Serialize;
use settlewatch_core::domain::{AlertState, AlertView, FieldError, Handling, Note, Timestamp};

use super::{Alerts, State};
use crate::engine::Refusal;
use crate::store::Writes;

/// Older notes stay in the event log.
const MAX_NOTES: usize = 20;

#[derive(Clone)]
pub enum AlertAction {
    Acknowledge,
    Resolve,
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

impl Alerts {
    /// Returns whether that changed it.
    fn handle(&mut self, view: &mut AlertView, action: &AlertAction, by: &Handling, writes: &mut Writes) -> bool {
        let is_open = view.state == AlertState::Open;
        let event = match action {
            AlertAction::Acknowledge if is_open && view.acknowledged.is_none() => {
                view.acknowledged = Some(by.clone());
                self.tell("alert.acknowledged", view, writes);
                return true;
            }
            AlertAction::Resolve if is_open => {
                (view.state, view.resolved, view.snoozed_until) = (AlertState::Resolved, Some(by.clone()), None);
                self.tell("alert.resolved", view, writes);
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
        writes.event(event, &view.alert.id, &Handled { view, by });
        true
    }
}

impl State {
    /// Does one thing to all of these alerts, or to none. Doing the same again changes nothing, but for a note.
    ///
    /// `stored` has them as the database did a moment ago, since memory drops an alert whose condition has ended.
    pub fn handle_alerts(
        &mut self,
        stored: Vec<(i64, AlertView)>,
        action: &AlertAction,
        by: &Handling,
    ) -> Result<(), Refusal> {
        // A resolved alert rests with its subject.
        let may_rest = |view: &AlertView| view.state == AlertState::Resolved || matches!(action, AlertAction::Resolve);
        for (_, AlertView { alert, .. }) in stored.iter().filter(|(_, view)| may_rest(view)) {
            alert.order_id.as_ref().inspect(|id| _ = self.recall_order(id));
            alert.refund_id.as_ref().inspect(|id| _ = self.recall_refund(id));
            self.recall_transfers(alert.transfer_id);
        }
        let Self { alerts, writes, .. } = self;
        let outlasts_alert = matches!(action, AlertAction::Assign(_) | AlertAction::Note(_));
        let is_out_of_date = |AlertView { alert, state, .. }: &AlertView| {
            *state == AlertState::Open
                && !alerts.subject_of.contains_key(&alert.id)
                && !alerts.ended.contains_key(&alert.id)
        };
        if let Some((_, view)) = stored.iter().find(|(_, view)| outlasts_alert && is_out_of_date(view)) {
            let cause = format!("{} has just resolved itself; send this again", view.alert.id);
            return Err(Refusal::Conflict(0, FieldError::new("id", cause)));
        }
        for (seq, view) in stored {
            let id = view.alert.id.clone();
            if let Some(subject) = alerts.subject_of.get(&id).cloned() {
                for (seq, mut view) in alerts.take(&subject) {
                    if view.alert.id == id && alerts.handle(&mut view, action, by, writes) {
                        writes.alert(seq, Some(&subject), &view);
                    }
                    alerts.keep(&subject, seq, view);
                }
            } else if outlasts_alert {
                let (seq, mut view) = alerts.ended.remove(&id).unwrap_or((seq, view));
                if alerts.handle(&mut view, action, by, writes) {
                    writes.alert(seq, None, &view);
                }
                alerts.ended.insert(id, (seq, view));
            }
        }
        Ok(())
    }
}
