//! Making and revoking a refund's link, and turning down an address that was asked for through it.

mod listener;
pub mod payer;

use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Extension, Json};
use serde::Serialize;
use settlewatch_core::domain::{FieldError, Fields, RefundView, Timestamp};
use utoipa::ToSchema;

use super::access::Caller;
use super::body::Body;
use super::lists::Id;
use super::submission::{Changed, Reason, Submission};
use super::versions::{Tagged, Target};
use super::{Answer, Problem, Routes, Shared, records};
use crate::engine::Refusal;
use crate::links::LONGEST_LIFETIME;
use crate::links::commands::{CreateLink, DenyAddress, RevokeLinks};
use crate::store::keys::{digest, secret};
use crate::store::payer_links::PayerLink;
pub use listener::link_router;

const USUAL_LIFETIME: Duration = Duration::from_secs(14 * 86_400);

#[derive(utoipa::OpenApi)]
#[openapi(paths(create_link, revoke_links, deny_address))]
pub struct Api;

pub fn routes() -> Routes {
    Routes::new()
        .route("/v1/refunds/{id}/link", post(create_link).delete(revoke_links))
        .route("/v1/refunds/{id}/deny-address", post(deny_address))
}

#[derive(ToSchema)]
struct LinkRequest {
    /// By default in 14 days, and at most in 90.
    expires_at: Option<Timestamp>,
}

#[derive(Serialize, ToSchema)]
struct NewLink {
    /// It cannot be shown again.
    url: String,
    expires_at: Timestamp,
}

#[derive(Serialize, ToSchema)]
struct Revoked {
    /// How many links were in force.
    revoked: usize,
}

fn refused(refusal: Refusal, id: &str) -> Problem {
    match refusal {
        Refusal::NotFound => Problem::not_found("refund", id),
        refusal => Problem::refused(refusal, false),
    }
}

/// Make a link on which the payer sees this refund, and signs for where it should go
#[utoipa::path(post, path = "/v1/refunds/{id}/link", params(("id" = String, Path)), request_body = Option<LinkRequest>, responses((status = 201, body = NewLink)))]
async fn create_link(
    State(context): Shared,
    Extension(Caller(key)): Extension<Caller>,
    Id(id): Id,
    body: Body,
) -> Answer<(StatusCode, Json<NewLink>)> {
    let (request, now) =
        (LinkRequest { expires_at: body.object(&["expires_at"])?.time("expires_at")? }, crate::clock::now());
    let expires_at = request.expires_at.unwrap_or((now + USUAL_LIFETIME).whole_second());
    if expires_at <= now || expires_at > now + LONGEST_LIFETIME {
        return Err(FieldError::new("expires_at", "must be in the next 90 days").into());
    }
    let Some(listen) = context.config.link.listen else {
        return Err(Problem::new(StatusCode::CONFLICT, "links are off until link.listen is set"));
    };
    let base = context.config.link.url.as_ref().map_or(format!("http://{listen}"), |url| url.to_string());
    let token = secret()?;
    let link = PayerLink { digest: digest(&token), refund_id: id.clone(), expires_at, answers: 0 };
    context.engine()?.run(key, CreateLink(link)).await?.map_err(|refusal| refused(refusal, &id))?;
    Ok((StatusCode::CREATED, Json(NewLink { url: format!("{}/r/{token}", base.trim_end_matches('/')), expires_at })))
}

/// Revoke every link of this refund
#[utoipa::path(delete, path = "/v1/refunds/{id}/link", params(("id" = String, Path)), responses((status = 200, body = Revoked)))]
async fn revoke_links(
    State(context): Shared,
    Extension(Caller(key)): Extension<Caller>,
    Id(id): Id,
) -> Answer<Json<Revoked>> {
    let revoked =
        context.engine()?.run(key, RevokeLinks(id.clone())).await?.map_err(|refusal| refused(refusal, &id))?;
    Ok(Json(Revoked { revoked }))
}

/// Turn down the refund's `requested_address`
#[utoipa::path(post, path = "/v1/refunds/{id}/deny-address", params(("id" = String, Path)), request_body = Option<Reason>, responses((status = 200, body = RefundView)))]
async fn deny_address(context: Shared, submission: Submission, id: Id, body: Body) -> Changed<Tagged<RefundView>> {
    let submission = submission.because(&body.object(Reason::FIELDS)?)?;
    submission.require_why("to turn an address down")?;
    submission.run(&context, [Target::Refund(id.0.clone())], DenyAddress(id.0.clone())).await?;
    Ok(records::get_refund(context, id).await?)
}
