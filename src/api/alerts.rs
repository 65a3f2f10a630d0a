//! Alerts, and what people do with them.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use settlewatch_core::domain::{AlertKind, AlertSort, AlertState, AlertVerb, AlertView, Cursor, Grouping, Severity};
use utoipa::ToSchema;

use super::body::Body;
use super::customers::OfCustomer;
use super::lists::{Id, List, Params};
use super::queue::{FILTERS, alert_filter, handle_one};
use super::submission::{Changed, Reason, Submission};
use super::versions::{Tagged, tag};
use super::{Answer, Shared};
use crate::store::Listing;
use crate::store::queue::AlertQuery;

#[derive(Serialize, ToSchema)]
pub struct AlertList {
    #[serde(flatten)]
    list: List<AlertView>,
    /// Each alert's `ETag`, by its id.
    etags: BTreeMap<String, String>,
}

/// List alerts, by default in the order in which they opened
#[utoipa::path(get, path = "/v1/alerts", operation_id = "list_alerts", params(OfCustomer, ("state" = Option<String>, Query, description = "open (the default), resolved or all"), ("kind" = Option<AlertKind>, Query), ("severity" = Option<Severity>, Query), ("order_id" = Option<String>, Query), ("refund_id" = Option<String>, Query), ("owner" = Option<String>, Query), ("counterparty" = Option<String>, Query, description = "An address, or none"), ("snoozed" = Option<String>, Query, description = "true, false or all (the default)"), ("sort" = Option<String>, Query, description = "amount (the largest first) or due (the nearest deadline first)")), responses((status = 200, body = AlertList)))]
pub async fn list(State(context): Shared, params: Params) -> Answer<Json<AlertList>> {
    params.allow(&[FILTERS, Grouping::FILTERS, &["state", "order_id", "refund_id", "sort"]].concat())?;
    let state = params.read("state", |text| match text {
        "all" => Ok(None),
        state => state.parse().map(Some).map_err(|cause| cause + ", all"),
    });
    let sort: Option<AlertSort> = params.read("sort", str::parse)?;
    let query = AlertQuery {
        filter: alert_filter(&params, None)?,
        state: state?.unwrap_or(Some(AlertState::Open)),
        order_id: params.text("order_id")?,
        refund_id: params.text("refund_id")?,
        of_customer: match context.chosen(&params).await? {
            Some(chosen) => Some(chosen.subjects(&context).await?),
            None => None,
        },
        sort,
        after: match sort {
            Some(_) => params.read("cursor", str::parse)?,
            None => params.position("cursor")?.map(|seq| Cursor(String::new(), seq)),
        },
        limit: params.limit()?,
    };
    let (data, next) = context.store.reader().await?.alerts(&query).await?;
    let next = next.map(|cursor| if sort.is_some() { cursor.to_string() } else { cursor.1.to_string() });
    let etags = data.iter().map(|view| (view.alert.id.clone(), tag(view))).collect();
    Ok(Json(AlertList { list: List { data, next }, etags }))
}

/// One alert, open or resolved
#[utoipa::path(get, path = "/v1/alerts/{id}", operation_id = "get_alert", params(("id" = String, Path)), responses((status = 200, body = AlertView)))]
pub async fn get(State(context): Shared, Id(id): Id) -> Answer<Tagged<AlertView>> {
    let view = context.find(Listing::Alerts, "alert", &id).await?;
    Ok(Tagged(tag(&view), view))
}

/// Say that someone is on it. It stays open
#[utoipa::path(post, path = "/v1/alerts/{id}/ack", params(("id" = String, Path)), request_body = Option<Reason>, responses((status = 200, body = AlertView)))]
pub async fn acknowledge(context: Shared, submission: Submission, id: Id, body: Body) -> Changed<Tagged<AlertView>> {
    handle_one(context, submission, id, body, AlertVerb::Ack).await
}

/// Close it. It opens again if its amount or severity grows
#[utoipa::path(post, path = "/v1/alerts/{id}/resolve", params(("id" = String, Path)), request_body = Option<Reason>, responses((status = 200, body = AlertView)))]
pub async fn resolve(context: Shared, submission: Submission, id: Id, body: Body) -> Changed<Tagged<AlertView>> {
    handle_one(context, submission, id, body, AlertVerb::Resolve).await
}

/// Take back a person's resolution, while its cause stands
#[utoipa::path(post, path = "/v1/alerts/{id}/reopen", params(("id" = String, Path)), request_body = Option<Reason>, responses((status = 200, body = AlertView)))]
pub async fn reopen(context: Shared, submission: Submission, id: Id, body: Body) -> Changed<Tagged<AlertView>> {
    handle_one(context, submission, id, body, AlertVerb::Reopen).await
}
