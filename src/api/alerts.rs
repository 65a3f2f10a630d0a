//! Alerts, and what people do with them.

use axum::extract::State;
use axum::{Extension, Json};
use utoipa::ToSchema;

use super::access::Caller;
use super::body::Body;
use super::lists::{Id, List, Params};
use super::{Answer, Shared};
use crate::domain::{AlertKind, AlertState, AlertView, Fields, Handling, Severity, Timestamp};
use crate::engine::AlertAction;
use crate::store::{Filter, Listing};

#[derive(ToSchema)]
pub struct Note {
    /// By default the name of the key.
    who: Option<String>,
    why: Option<String>,
}

/// List alerts, in the order in which they opened
#[utoipa::path(get, path = "/v1/alerts", operation_id = "list_alerts", params(("state" = Option<String>, Query, description = "open (the default), resolved or all"), ("kind" = Option<AlertKind>, Query), ("severity" = Option<Severity>, Query), ("order_id" = Option<String>, Query), ("refund_id" = Option<String>, Query)), responses((status = 200, body = List<AlertView>)))]
pub async fn list(State(context): Shared, params: Params) -> Answer<Json<List<AlertView>>> {
    params.allow(&["state", "kind", "severity", "order_id", "refund_id"])?;
    let state = params.read("state", |text| match text {
        "all" => Ok(None),
        state => state.parse().map(Some).map_err(|cause| cause + ", all"),
    });
    let filters = [
        Filter::on(&["state"], state?.unwrap_or(Some(AlertState::Open))),
        params.filter::<AlertKind>(&["kind"])?,
        params.filter::<Severity>(&["severity"])?,
        params.filter::<String>(&["order_id"])?,
        params.filter::<String>(&["refund_id"])?,
    ];
    Ok(List::of(params.page(&context, Listing::Alerts, &filters).await?, |alert| alert))
}

/// One alert, open or resolved
#[utoipa::path(get, path = "/v1/alerts/{id}", operation_id = "get_alert", params(("id" = String, Path)), responses((status = 200, body = AlertView)))]
pub async fn get(State(context): Shared, Id(id): Id) -> Answer<Json<AlertView>> {
    Ok(Json(context.find(Listing::Alerts, "alert", &id).await?))
}

/// Say that someone is on it. It stays open
#[utoipa::path(post, path = "/v1/alerts/{id}/ack", params(("id" = String, Path)), request_body = Option<Note>, responses((status = 200, body = AlertView)))]
pub async fn acknowledge(
    context: Shared,
    Extension(caller): Extension<Caller>,
    id: Id,
    body: Body,
) -> Answer<Json<AlertView>> {
    handle(context, caller, id, body, AlertAction::Acknowledge).await
}

/// Close it. It opens again if its amount or severity grows
#[utoipa::path(post, path = "/v1/alerts/{id}/resolve", params(("id" = String, Path)), request_body = Option<Note>, responses((status = 200, body = AlertView)))]
pub async fn resolve(
    context: Shared,
    Extension(caller): Extension<Caller>,
    id: Id,
    body: Body,
) -> Answer<Json<AlertView>> {
    handle(context, caller, id, body, AlertAction::Resolve).await
}

async fn handle(
    context: Shared,
    Caller(key): Caller,
    id: Id,
    body: Body,
    action: AlertAction,
) -> Answer<Json<AlertView>> {
    let fields = body.object(&["who", "why"])?;
    let Note { who, why } = Note { who: fields.id("who")?, why: fields.free_text("why")? };
    let handling = Handling { at: Timestamp::now(), who: Some(who.or(key).unwrap_or_else(|| "api".to_owned())), why };
    let target = id.0.clone();
    context.watcher.engine.change(move |books| books.handle_alert(&target, action, handling)).await?;
    get(context, id).await
}
