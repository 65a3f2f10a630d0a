//! Money that nobody waits for any longer.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use settlewatch_core::domain::{WriteOff, WriteOffRequest};

use super::Reason;
use crate::api::access::Caller;
use crate::api::body::Body;
use crate::api::lists::{Id, List, Params};
use crate::api::{Answer, Problem, Shared};
use crate::engine::commands::queue::{UndoWriteOff, WriteMoneyOff};
use crate::store::Listing;

/// Write off what a refund still owes, or what was lost
#[utoipa::path(post, path = "/v1/write-offs", operation_id = "write_off", request_body = WriteOffRequest, responses((status = 201, body = WriteOff)))]
pub async fn create(
    State(context): Shared,
    Extension(caller): Extension<Caller>,
    body: Body,
) -> Answer<(StatusCode, Json<WriteOff>)> {
    let request = WriteOffRequest::read(&body.object(WriteOffRequest::FIELDS)?, caller.0.as_deref())?;
    let made = context.engine()?.run(caller.0, WriteMoneyOff(request, crate::clock::now())).await?;
    Ok((StatusCode::CREATED, Json(made.map_err(|refusal| Problem::refused(refusal, false))?)))
}

/// List write-offs, undone ones too, oldest first
#[utoipa::path(get, path = "/v1/write-offs", operation_id = "list_write_offs", params(("order_id" = Option<String>, Query), ("refund_id" = Option<String>, Query)), responses((status = 200, body = List<WriteOff>)))]
pub async fn list(State(context): Shared, params: Params) -> Answer<Json<List<WriteOff>>> {
    params.allow(&["order_id", "refund_id"])?;
    let filters = [params.filter::<String>(&["order_id"])?, params.filter::<String>(&["refund_id"])?];
    Ok(List::of(params.page(&context, Listing::WriteOffs, &filters).await?, |write_off| write_off))
}

/// Take a write-off back. It stays on record
#[utoipa::path(post, path = "/v1/write-offs/{id}/undo", operation_id = "undo_write_off", params(("id" = String, Path)), request_body = Option<Reason>, responses((status = 200, body = WriteOff)))]
pub async fn undo(
    State(context): Shared,
    Extension(caller): Extension<Caller>,
    Id(id): Id,
    body: Body,
) -> Answer<Json<WriteOff>> {
    let (by, unknown) = (Reason::read(&body.object(Reason::FIELDS)?, caller)?, Problem::not_found("write-off", &id));
    context.engine()?.run(by.key.clone(), UndoWriteOff(id, by)).await?.map(Json).or(Err(unknown))
}
