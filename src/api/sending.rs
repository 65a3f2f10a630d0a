//! Getting a refund paid: the check before it is sent, batches of small ones, and other channels.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json};
use serde::Serialize;
use serde_json::json;
use settlewatch_core::domain::{Address, Record, RefundView, Settlement};
use settlewatch_core::matching::check::{CheckAnswer, CheckRequest};
use utoipa::ToSchema;

use super::access::Caller;
use super::body::Body;
use super::lists::{Id, List, Params};
use super::submission::{Changed, Reason, Submission};
use super::versions::{Tagged, Target};
use super::{Answer, Problem, Routes, Shared, corrections, records};
use crate::accounting::apart;
use crate::accounting::credits::{Credit, credits};
use crate::checks::arrays::MAX_CHECKS;
use crate::checks::holds::{Release, ReleasedHold};
use crate::engine::Refusal;
use crate::engine::commands::cases::Settle;
use crate::queries::batches::{RefundBatch, refund_batches};

#[derive(utoipa::OpenApi)]
#[openapi(paths(check_refund, release_reservation, add_settlement, list_refund_batches, list_credits))]
pub struct Api;

pub fn routes() -> Routes {
    // A refund may have the id "check", too.
    let named_check = || Id("check".to_owned());
    let check = post(check_refund)
        .get(move |context| records::get_refund(context, named_check()))
        .patch(move |context, submission, body| corrections::patch_refund(context, submission, named_check(), body));
    Routes::new()
        .route("/v1/refunds/check", check)
        .route("/v1/reservations/{id}/release", post(release_reservation))
        .route("/v1/refunds/{id}/settlements", post(add_settlement))
        .route("/v1/refund-batches", get(list_refund_batches))
        .route("/v1/credits", get(list_credits))
}

/// Should this refund be sent, and where? Only `send` says so. An array gets an answer for each
#[utoipa::path(post, path = "/v1/refunds/check", request_body = CheckRequest, responses((status = 200, body = CheckAnswer)))]
async fn check_refund(
    State(context): Shared,
    Extension(Caller(key)): Extension<Caller>,
    body: Body,
) -> Answer<Response> {
    let (mut requests, is_array) = body.at_most(MAX_CHECKS).records::<CheckRequest>(context.config.chain.network)?;
    let watcher = context.watcher()?;
    let Some(request) = requests.pop_if(|_| !is_array) else {
        let answers =
            watcher.check_refunds(&requests, key).await?.map_err(|refusal| Problem::refused(refusal, true))?;
        return Ok(Json(json!({"data": answers})).into_response());
    };
    let order_id = request.order_id.clone();
    match watcher.check_refund(request, key).await? {
        Ok(answer) => Ok(Json(answer).into_response()),
        Err(Refusal::NotFound) => Err(Problem::not_found("order", &order_id)),
        Err(refusal) => Err(Problem::refused(refusal, false)),
    }
}

#[derive(Serialize, ToSchema)]
struct Released {
    released: Vec<ReleasedHold>,
}

/// End a check's hold, if its money was not sent and will not be
#[utoipa::path(post, path = "/v1/reservations/{id}/release", params(("id" = String, Path)), responses((status = 200, body = Released)))]
async fn release_reservation(
    State(context): Shared,
    Extension(Caller(key)): Extension<Caller>,
    Id(id): Id,
    body: Body,
) -> Answer<Json<Released>> {
    body.object(&[])?;
    match context.engine()?.run(key, Release(id.clone())).await? {
        Ok(released) => Ok(Json(Released { released })),
        Err(Refusal::NotFound) => Err(Problem::not_found("reservation that is in force", &id)),
        Err(refusal) => Err(Problem::refused(refusal, false)),
    }
}

/// Close a refund, wholly or in part, by credit, processor or card
#[utoipa::path(post, path = "/v1/refunds/{id}/settlements", params(("id" = String, Path)), request_body = Settlement,
    responses((status = 201, body = RefundView), (status = 200, description = "Stored before", body = RefundView)))]
async fn add_settlement(
    context: Shared,
    submission: Submission,
    id: Id,
    body: Body,
) -> Changed<(StatusCode, Tagged<RefundView>)> {
    let fields = body.object(&[Settlement::FIELDS, Reason::FIELDS].concat())?;
    let command = Settle(id.0.clone(), Settlement::read(&fields, context.config.chain.network)?);
    let is_new = submission.because(&fields)?.run(&context, [Target::Refund(id.0.clone())], command).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, records::get_refund(context, id).await?))
}

/// List batches of refunds below `refunds.minimum`, the earliest due first
#[utoipa::path(get, path = "/v1/refund-batches", params(("ready" = Option<String>, Query, description = "true (the default), false or all")),
    responses((status = 200, body = List<RefundBatch>)))]
async fn list_refund_batches(State(context): Shared, params: Params) -> Answer<Json<List<RefundBatch>>> {
    params.allow(&["ready"])?;
    let ready = params.flag_or_all("ready", Some(true))?;
    let present = context.engine()?.view(|state| state.present()).await?;
    let batches = refund_batches(&mut context.store.reader().await?, &context.config.policy, present).await?;
    params.page_of(batches.into_iter().filter(|batch| ready.is_none_or(|ready| ready == batch.ready)))
}

/// List the credit owed to, and held with, each counterparty
#[utoipa::path(get, path = "/v1/credits", params(("counterparty" = Option<Address>, Query)), responses((status = 200, body = List<Credit>)))]
async fn list_credits(State(context): Shared, params: Params) -> Answer<Json<List<Credit>>> {
    params.allow(&["counterparty"])?;
    let wanted: Option<Address> = params.read("counterparty", str::parse)?;
    let mut db = context.store.reader().await?;
    params.page_of(apart(async move || credits(&mut db, wanted).await).await?.into_iter())
}
