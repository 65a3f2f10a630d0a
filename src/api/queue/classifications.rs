//! What transfers that belong to no record were for.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use settlewatch_core::domain::{Address, ClassRule, Classification, FieldError, TransferId};
use utoipa::ToSchema;

use crate::api::body::Body;
use crate::api::lists::{Id, List, Params};
use crate::api::submission::{Changed, Reason, Submission};
use crate::api::transfers::views;
use crate::api::versions::Target;
use crate::api::{Answer, Problem, Shared};
use crate::engine::commands::queue::{Classify, UndoClassification};
use crate::store::Listing;

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes the body")]
struct ClassificationRequest {
    #[serde(flatten)]
    rule: ClassRule,
    #[serde(flatten)]
    reason: Reason,
}

/// Say what one transfer was for, or all those with a counterparty
#[utoipa::path(post, path = "/v1/classifications", operation_id = "classify", request_body = ClassificationRequest, responses((status = 201, body = Classification)))]
pub async fn create(
    State(context): Shared,
    submission: Submission,
    body: Body,
) -> Changed<(StatusCode, Json<Classification>)> {
    let fields = body.object(&[ClassRule::FIELDS, Reason::FIELDS].concat())?;
    let (rule, submission) = (ClassRule::read(&fields)?, submission.because(&fields)?);
    if let Some(id) = rule.transfer_id {
        let mut reader = context.store.reader().await?;
        let transfer = reader.one(Listing::Transfers, id).await?;
        if views(&mut reader, Vec::from_iter(transfer)).await?.iter().any(|view| view.is_all_matched()) {
            let cause = "is all matched to records; forbid that match first";
            return Err(Problem::field(StatusCode::CONFLICT, FieldError::new("transfer_id", cause), None).into());
        }
    }
    let (target, by) = (rule.transfer_id.map(Target::Transfer), submission.handling());
    Ok((StatusCode::CREATED, Json(submission.run(&context, target, Classify(rule, by)).await?)))
}

/// List classifications, undone ones too, oldest first
#[utoipa::path(get, path = "/v1/classifications", operation_id = "list_classifications", params(("transfer_id" = Option<TransferId>, Query), ("counterparty" = Option<Address>, Query)), responses((status = 200, body = List<Classification>)))]
pub async fn list(State(context): Shared, params: Params) -> Answer<Json<List<Classification>>> {
    params.allow(&["transfer_id", "counterparty"])?;
    let filters = [
        params.filter_on::<TransferId>("transfer_id", &["subject"])?,
        params.filter_on::<Address>("counterparty", &["subject"])?,
    ];
    Ok(List::of(params.page(&context, Listing::Classifications, &filters).await?, |made| made))
}

/// Take a classification back. It stays on record
#[utoipa::path(post, path = "/v1/classifications/{id}/undo", operation_id = "undo_classification", params(("id" = String, Path)), request_body = Option<Reason>, responses((status = 200, body = Classification)))]
pub async fn undo(
    State(context): Shared,
    submission: Submission,
    Id(id): Id,
    body: Body,
) -> Changed<Json<Classification>> {
    let submission = submission.because(&body.object(Reason::FIELDS)?)?;
    let made: Classification = context.find(Listing::Classifications, "classification", &id).await?;
    let (target, by) = (made.rule.transfer_id.map(Target::Transfer), submission.handling());
    submission.run(&context, target, UndoClassification(id, by)).await.map(Json)
}
