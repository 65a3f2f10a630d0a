//! Payouts, and their files.

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json};
use serde::Serialize;
use settlewatch_core::domain::{FieldError, Network};
use utoipa::ToSchema;

use super::access::Caller;
use super::body::Body;
use super::lists::{Id, List, Params, bad_parameter};
use super::submission::{Changed, Reason, Submission};
use super::{Answer, Context, Problem, Routes, Shared};
use crate::payouts::commands::CancelPayout;
use crate::payouts::draft::PayoutRequest;
use crate::payouts::files::{Batch, FileFormat};
use crate::payouts::{CANCEL_WARNING, Payout, PayoutStatus, PayoutSummary};

#[derive(utoipa::OpenApi)]
#[openapi(
    paths(make_payout, list_payouts, get_payout, get_payout_file, cancel_payout),
    components(schemas(FileFormat))
)]
pub struct Api;

pub fn routes() -> Routes {
    Routes::new()
        .route("/v1/payouts", post(make_payout).get(list_payouts))
        .route("/v1/payouts/{id}", get(get_payout))
        .route("/v1/payouts/{id}/file", get(get_payout_file))
        .route("/v1/payouts/{id}/cancel", post(cancel_payout))
}

async fn find(context: &Context, id: &str) -> Answer<Payout> {
    Payout::load(&mut context.store.reader().await?, id).await?.ok_or_else(|| Problem::not_found("payout", id))
}

/// Check open refunds, and reserve those that pass for one transfer to each destination
#[utoipa::path(post, path = "/v1/payouts", params(("preview" = Option<bool>, Query, description = "Reserve nothing, and answer 200")),
    request_body = PayoutRequest, responses((status = 201, body = Payout), (status = 200, description = "A preview", body = Payout)))]
async fn make_payout(
    State(context): Shared,
    Extension(Caller(key)): Extension<Caller>,
    params: Params,
    body: Body,
) -> Answer<(StatusCode, Json<Payout>)> {
    params.allow_only(&["preview"])?;
    let (request, is_preview) = (body.record(context.config.chain.network)?, params.is_preview()?);
    let payout = context.watcher()?.make_payout(&request, key, is_preview).await?;
    let payout = payout.map_err(|refusal| Problem::refused(refusal, false))?;
    Ok((if is_preview { StatusCode::OK } else { StatusCode::CREATED }, Json(payout)))
}

/// List payouts, newest first, without their lines
#[utoipa::path(get, path = "/v1/payouts", params(("status" = Option<PayoutStatus>, Query)), responses((status = 200, body = List<PayoutSummary>)))]
async fn list_payouts(State(context): Shared, params: Params) -> Answer<Json<List<PayoutSummary>>> {
    params.allow(&["status"])?;
    let (status, limit) = (params.read("status", str::parse)?.map(PayoutStatus::name), params.limit()?);
    let before = params.position("cursor")?.unwrap_or(i64::MAX);
    let mut rows = context.store.reader().await?.payouts::<PayoutSummary>(status, before, limit + 1).await?;
    let next = (rows.len() > limit).then(|| rows[limit - 1].0.to_string());
    rows.truncate(limit);
    Ok(Json(List { data: rows.into_iter().map(|(_, summary)| summary).collect(), next }))
}

/// A payout with its lines, and the refunds that it held
#[utoipa::path(get, path = "/v1/payouts/{id}", params(("id" = String, Path)), responses((status = 200, body = Payout)))]
async fn get_payout(State(context): Shared, Id(id): Id) -> Answer<Json<Payout>> {
    find(&context, &id).await.map(Json)
}

pub fn attachment(batch: &Batch, format: Option<FileFormat>, network: &Network) -> Response {
    let (media_type, name, text) = batch.file(format.unwrap_or_default(), network);
    let disposition = format!("attachment; filename=\"{name}\"");
    ([(header::CONTENT_TYPE, media_type.to_owned()), (header::CONTENT_DISPOSITION, disposition)], text).into_response()
}

/// The file to sign, with the lines that have not been sent. The answer is 409 if it must not be signed
#[utoipa::path(get, path = "/v1/payouts/{id}/file",
    params(("id" = String, Path), ("format" = Option<FileFormat>, Query), ("part" = Option<usize>, Query, description = "From 1. Required if the payout has several")),
    responses((status = 200, description = "The file", content((Object = "application/json"), (String = "text/csv")))))]
async fn get_payout_file(State(context): Shared, Id(id): Id, params: Params) -> Answer<Response> {
    params.allow_only(&["format", "part"])?;
    let (format, stored) = (params.read("format", str::parse)?, find(&context, &id).await?);
    let parts = stored.summary.parts.max(1);
    let in_range = |text: &str| text.parse().ok().filter(|part| (1..=parts).contains(part));
    let part = params.read("part", |text| in_range(text).ok_or(format!("must be from 1 to {parts}")))?;
    // The first part must not pass for the whole.
    let missing =
        || bad_parameter(FieldError::new("part", format!("is required, since this payout has {parts} parts")));
    let part = part.or((parts == 1).then_some(1)).ok_or_else(missing)?;
    let payout = match stored.summary.status {
        PayoutStatus::Cancelled | PayoutStatus::Empty | PayoutStatus::Paid => stored,
        _ => (context.watcher()?.payout_at_head(stored).await?)
            .map_err(|doubt| Problem::new(StatusCode::SERVICE_UNAVAILABLE, doubt))?,
    };
    let batch = payout.batch(part).map_err(|why| Problem::new(StatusCode::CONFLICT, why))?;
    Ok(attachment(&batch, format, context.config.chain.network))
}

#[derive(Serialize, ToSchema)]
struct CancelledPayout {
    #[serde(flatten)]
    payout: Payout,
    warning: &'static str,
}

/// Free the refunds that the payout has not sent. A signed transaction can still be sent
#[utoipa::path(post, path = "/v1/payouts/{id}/cancel", params(("id" = String, Path)), request_body = Option<Reason>, responses((status = 200, body = CancelledPayout)))]
async fn cancel_payout(
    State(context): Shared,
    submission: Submission,
    Id(id): Id,
    body: Body,
) -> Changed<Json<CancelledPayout>> {
    let submission = submission.because(&body.object(Reason::FIELDS)?)?;
    find(&context, &id).await?;
    // A line that has just been sent must keep its refunds.
    context.watcher()?.read_up_to_head().await;
    let command = CancelPayout(id, submission.handling());
    Ok(Json(CancelledPayout { payout: submission.run(&context, [], command).await?, warning: CANCEL_WARNING }))
}
