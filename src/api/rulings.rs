//! Approving, denying and withdrawing a requested refund.

use axum::routing::post;
use settlewatch_core::domain::{
    Amount, CaseOutcome, FieldError, Fields, Handling, RefundView, Timestamp, optional_positive_amount,
};
use utoipa::ToSchema;

use super::body::Body;
use super::lists::Id;
use super::submission::{Changed, Submission};
use super::versions::{Tagged, Target};
use super::{Routes, Shared, records};
use crate::engine::commands::cases::RuleOnCase;

const CLOCK_SKEW: std::time::Duration = std::time::Duration::from_secs(300);

#[derive(utoipa::OpenApi)]
#[openapi(paths(approve_refund, deny_refund, withdraw_refund))]
pub struct Api;

pub fn routes() -> Routes {
    Routes::new()
        .route("/v1/refunds/{id}/approve", post(approve_refund))
        .route("/v1/refunds/{id}/deny", post(deny_refund))
        .route("/v1/refunds/{id}/withdraw", post(withdraw_refund))
}

#[derive(ToSchema)]
struct RulingRequest {
    /// For an approval only. By default what was asked for.
    amount: Option<Amount>,
    /// By default the time of receipt. An approval's becomes `approved_at`.
    at: Option<Timestamp>,
    /// By default the name of the key.
    who: Option<String>,
    why: Option<String>,
}

async fn rule(
    context: Shared,
    submission: Submission,
    id: Id,
    body: Body,
    outcome: CaseOutcome,
) -> Changed<Tagged<RefundView>> {
    let known: &[&str] = match outcome {
        CaseOutcome::Approved => &["amount", "at", "who", "why"],
        _ => &["at", "who", "why"],
    };
    let fields = body.object(known)?;
    let RulingRequest { amount, at, who, why } = RulingRequest {
        amount: optional_positive_amount(&fields)?,
        at: fields.time("at")?,
        who: fields.id("who")?,
        why: fields.free_text("why")?,
    };
    if at.is_some_and(|at| at > crate::clock::now() + CLOCK_SKEW) {
        return Err(FieldError::new("at", "is in the future").into());
    }
    let key = submission.key.clone();
    let handling = Handling { at: at.unwrap_or_else(crate::clock::now), who: who.or(key.clone()), key, why };
    let command = RuleOnCase { refund_id: id.0.clone(), outcome, amount, handling };
    submission.because(&fields)?.run(&context, [Target::Refund(id.0.clone())], command).await?;
    Ok(records::get_refund(context, id).await?)
}

/// Approve a requested, denied or withdrawn refund, perhaps for another amount. Its clock starts
#[utoipa::path(post, path = "/v1/refunds/{id}/approve", params(("id" = String, Path)), request_body = Option<RulingRequest>, responses((status = 200, body = RefundView)))]
async fn approve_refund(context: Shared, submission: Submission, id: Id, body: Body) -> Changed<Tagged<RefundView>> {
    rule(context, submission, id, body, CaseOutcome::Approved).await
}

/// Deny a refund for which nothing has been sent
#[utoipa::path(post, path = "/v1/refunds/{id}/deny", params(("id" = String, Path)), request_body = Option<RulingRequest>, responses((status = 200, body = RefundView)))]
async fn deny_refund(context: Shared, submission: Submission, id: Id, body: Body) -> Changed<Tagged<RefundView>> {
    rule(context, submission, id, body, CaseOutcome::Denied).await
}

/// Record that the customer has withdrawn a refund for which nothing has been sent
#[utoipa::path(post, path = "/v1/refunds/{id}/withdraw", params(("id" = String, Path)), request_body = Option<RulingRequest>, responses((status = 200, body = RefundView)))]
async fn withdraw_refund(context: Shared, submission: Submission, id: Id, body: Body) -> Changed<Tagged<RefundView>> {
    rule(context, submission, id, body, CaseOutcome::Withdrawn).await
}
