//! Money that nobody waits for any longer.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use settlewatch_core::domain::{WriteOff, WriteOffRequest};

use crate::api::body::Body;
use crate::api::lists::{Id, List, Params};
use crate::api::submission::{Changed, Reason, Submission};
use crate::api::versions::Target;
use crate::api::{Answer, Shared};
use crate::engine::commands::queue::{UndoWriteOff, WriteMoneyOff};
use crate::store::Listing;

/// Write off what a refund still owes, or what was lost
#[utoipa::path(post, path = "/v1/write-offs", operation_id = "write_off", request_body = WriteOffRequest, responses((status = 201, body = WriteOff)))]
pub async fn create(
    State(context): Shared,
    submission: Submission,
    body: Body,
) -> Changed<(StatusCode, Json<WriteOff>)> {
    let fields = body.object(WriteOffRequest::FIELDS)?;
    let (request, submission) =
        (WriteOffRequest::read(&fields, submission.key.as_deref())?, submission.because(&fields)?);
    let target = request.refund_id.clone().map(Target::Refund).or(request.order_id.clone().map(Target::Order));
    let made = submission.run(&context, target, WriteMoneyOff(request, crate::clock::now())).await?;
    Ok((StatusCode::CREATED, Json(made)))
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
pub async fn undo(State(context): Shared, submission: Submission, Id(id): Id, body: Body) -> Changed<Json<WriteOff>> {
    let submission = submission.because(&body.object(Reason::FIELDS)?)?;
    let made: WriteOff = context.find(Listing::WriteOffs, "write-off", &id).await?;
    let (target, by) = (made.refund_id.map_or(Target::Order(made.order_id), Target::Refund), submission.handling());
    submission.run(&context, [target], UndoWriteOff(id, by)).await.map(Json)
}
