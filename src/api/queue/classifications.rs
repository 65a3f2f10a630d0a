//! What transfers that belong to no record were for.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use settlewatch_core::domain::{Address, ClassRule, Classification, FieldError, TransferId};
use utoipa::ToSchema;

use super::Reason;
use crate::api::access::Caller;
use crate::api::body::Body;
use crate::api::lists::{Id, List, Params};
use crate::api::transfers::views;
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
    Extension(caller): Extension<Caller>,
    body: Body,
) -> Answer<(StatusCode, Json<Classification>)> {
    let fields = body.object(&[ClassRule::FIELDS, Reason::FIELDS].concat())?;
    let (rule, by) = (ClassRule::read(&fields)?, Reason::read(&fields, caller)?);
    if let Some(id) = rule.transfer_id {
        let mut reader = context.store.reader().await?;
        let transfer = reader.one(Listing::Transfers, id).await?;
        if views(&mut reader, Vec::from_iter(transfer)).await?.iter().any(|view| view.is_all_matched()) {
            let cause = "is all matched to records; forbid that match first";
            return Err(Problem::field(StatusCode::CONFLICT, FieldError::new("transfer_id", cause), None));
        }
    }
    let made = context.engine()?.run(by.key.clone(), Classify(rule, by)).await?;
    Ok((StatusCode::CREATED, Json(made.map_err(|refusal| Problem::refused(refusal, false))?)))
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
    Extension(caller): Extension<Caller>,
    Id(id): Id,
    body: Body,
) -> Answer<Json<Classification>> {
    let by = Reason::read(&body.object(Reason::FIELDS)?, caller)?;
    let unknown = Problem::not_found("classification", &id);
    context.engine()?.run(by.key.clone(), UndoClassification(id, by)).await?.map(Json).or(Err(unknown))
}
