//! What people do to alerts, one or many at a time.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use settlewatch_core::domain::{AlertVerb, AlertView, FieldError, Fields, Timestamp, required};
use utoipa::ToSchema;

use crate::api::body::Body;
use crate::api::lists::{Id, List, MAX_LIMIT};
use crate::api::submission::{Changed, Reason, Submission};
use crate::api::versions::{Tagged, Target, tag};
use crate::api::{Answer, Context, Problem, Shared};
use crate::engine::commands::alerts::{AlertAction, HandleAlerts};

const LONGEST_SNOOZE_DAYS: u64 = 366;

#[derive(ToSchema)]
struct Assignment {
    /// Null for nobody.
    owner: Option<String>,
}

#[derive(ToSchema)]
struct NewNote {
    text: String,
}

#[derive(ToSchema)]
struct Snooze {
    /// Within 366 days. Null ends the snooze.
    until: Option<Timestamp>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes the body")]
struct Bulk {
    #[schema(min_items = 1, max_items = 1000)]
    ids: Vec<String>,
    action: AlertVerb,
    /// With `assign`.
    owner: Option<String>,
    /// With `note`.
    text: Option<String>,
    /// With `snooze`.
    until: Option<Timestamp>,
    #[serde(flatten)]
    reason: Reason,
}

/// The fields that go with a verb.
fn fields_of(verb: AlertVerb) -> Vec<&'static str> {
    let own: &[&str] = match verb {
        AlertVerb::Ack | AlertVerb::Resolve | AlertVerb::Reopen => &[],
        AlertVerb::Assign => &["owner"],
        AlertVerb::Note => &["text"],
        AlertVerb::Snooze => &["until"],
    };
    [own, Reason::FIELDS].concat()
}

fn read_action(verb: AlertVerb, fields: &impl Fields) -> Result<AlertAction, FieldError> {
    Ok(match verb {
        AlertVerb::Ack => AlertAction::Acknowledge,
        AlertVerb::Resolve => AlertAction::Resolve,
        AlertVerb::Reopen => AlertAction::Reopen,
        AlertVerb::Assign => AlertAction::Assign(Assignment { owner: fields.id("owner")? }.owner),
        AlertVerb::Note => AlertAction::Note(NewNote { text: required("text", |name| fields.free_text(name))? }.text),
        AlertVerb::Snooze => {
            let (Snooze { until }, now) = (Snooze { until: fields.time("until")? }, crate::clock::now());
            let latest = now + Duration::from_secs(LONGEST_SNOOZE_DAYS * 86_400);
            if until.is_some_and(|until| until <= now || until > latest) {
                return Err(FieldError::new("until", format!("must be in the next {LONGEST_SNOOZE_DAYS} days")));
            }
            AlertAction::Snooze(until)
        }
    })
}

/// In one commit. Returns the alerts as they then are.
async fn handle(
    context: &Context,
    ids: &[String],
    action: AlertAction,
    submission: Submission,
) -> Changed<Vec<AlertView>> {
    let read = async || -> Answer<Vec<(i64, AlertView)>> {
        let mut found = context.store.reader().await?.alerts_by_id(ids).await?;
        ids.iter().map(|id| found.remove(id).ok_or_else(|| Problem::not_found("alert", id))).collect()
    };
    read().await?;
    let command = HandleAlerts { ids: ids.to_vec(), action, by: submission.handling() };
    submission.run(context, ids.iter().cloned().map(Target::Alert), command).await?;
    Ok(read().await?.into_iter().map(|(_, view)| view).collect())
}

pub async fn handle_one(
    State(context): Shared,
    submission: Submission,
    Id(id): Id,
    body: Body,
    verb: AlertVerb,
) -> Changed<Tagged<AlertView>> {
    let fields = body.object(&fields_of(verb))?;
    let (action, submission) = (read_action(verb, &fields)?, submission.because(&fields)?);
    let view = handle(&context, &[id], action, submission).await?.remove(0);
    Ok(Tagged(tag(&view), view))
}

/// Say who is to deal with it
#[utoipa::path(post, path = "/v1/alerts/{id}/assign", params(("id" = String, Path)), request_body = Assignment, responses((status = 200, body = AlertView)))]
pub async fn assign(context: Shared, submission: Submission, id: Id, body: Body) -> Changed<Tagged<AlertView>> {
    handle_one(context, submission, id, body, AlertVerb::Assign).await
}

/// Add a note. An alert shows its newest 20, and the event log keeps them all
#[utoipa::path(post, path = "/v1/alerts/{id}/note", params(("id" = String, Path)), request_body = NewNote, responses((status = 200, body = AlertView)))]
pub async fn note(context: Shared, submission: Submission, id: Id, body: Body) -> Changed<Tagged<AlertView>> {
    handle_one(context, submission, id, body, AlertVerb::Note).await
}

/// Leave it out of the queue until a time, or until its amount or severity grows
#[utoipa::path(post, path = "/v1/alerts/{id}/snooze", params(("id" = String, Path)), request_body = Snooze, responses((status = 200, body = AlertView)))]
pub async fn snooze(context: Shared, submission: Submission, id: Id, body: Body) -> Changed<Tagged<AlertView>> {
    handle_one(context, submission, id, body, AlertVerb::Snooze).await
}

/// Do one thing to many alerts, all or nothing. `If-Match` lists the tag of each
#[utoipa::path(post, path = "/v1/alerts/bulk", operation_id = "handle_alerts", request_body = Bulk, responses((status = 200, body = List<AlertView>)))]
pub async fn bulk(State(context): Shared, submission: Submission, body: Body) -> Changed<Json<List<AlertView>>> {
    let fields = body.object(&["ids", "action", "owner", "text", "until", "who", "why"])?;
    let verb = required("action", |name| fields.parsed(name))?;
    fields.allow_only(&[&["ids", "action"], &fields_of(verb)[..]].concat())?;
    let (action, submission) = (read_action(verb, &fields)?, submission.because(&fields)?);
    Ok(Json(List { data: handle(&context, &read_ids(&fields)?, action, submission).await?, next: None }))
}

/// In the order given, each once.
fn read_ids(fields: &impl Fields) -> Result<Vec<String>, FieldError> {
    let ids = fields
        .json("ids")?
        .and_then(|json| serde_json::from_str::<Vec<String>>(&json).ok())
        .filter(|ids| (1..=MAX_LIMIT).contains(&ids.len()));
    let mut ids =
        ids.ok_or_else(|| FieldError::new("ids", format!("must be an array of 1 to {MAX_LIMIT} alert ids")))?;
    let mut seen = std::collections::BTreeSet::new();
    ids.retain(|id| seen.insert(id.clone()));
    Ok(ids)
}
