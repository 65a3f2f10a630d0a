//! `POST /v1/stripe`: Stripe's webhooks.

use axum::Json;
use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Serialize;
use settlewatch_core::domain::FieldError;
use settlewatch_core::named_enum;
use utoipa::ToSchema;

use crate::api::access::header_text;
use crate::api::body::Body;
use crate::api::{Answer, Problem, Shared};
use crate::stripe::event::{self, News};
use crate::stripe::objects::Object;
use crate::stripe::{Outcome, signature, take};

/// Lower than other routes', since anyone may send one.
pub const MAX_EVENT_BYTES: usize = 1 << 20;

named_enum! {
    /// `waiting`: a refund is kept until its charge comes.
    StripeResult { Recorded = "recorded", Waiting = "waiting", Ignored = "ignored" }
}

#[derive(Serialize, ToSchema)]
pub struct StripeAnswer {
    result: StripeResult,
    order_id: Option<String>,
    refund_id: Option<String>,
    /// Why it was ignored.
    reason: Option<String>,
}

/// Take one of Stripe's events. Its signature admits it, and no key is needed
#[utoipa::path(post, path = "/v1/stripe", operation_id = "post_stripe_event", security(()), params(("Stripe-Signature" = String, Header)), request_body = std::collections::HashMap<String, serde_json::Value>, responses((status = 200, body = StripeAnswer)))]
pub async fn receive(State(context): Shared, request: Request) -> Answer<Json<StripeAnswer>> {
    if context.config.stripe.secrets.is_empty() {
        return Err(Problem::new(StatusCode::NOT_FOUND, "this route is off until stripe.secrets is set"));
    }
    let header = header_text(request.headers(), "stripe-signature").map(str::to_owned);
    let body = Body::from_request(request, &()).await.map_err(name_our_limit)?.into_bytes();
    signature::verify(&context.config.stripe, header.as_deref(), &body, crate::clock::now())
        .map_err(|cause| Problem::field(StatusCode::BAD_REQUEST, FieldError::new("Stripe-Signature", cause), None))?;
    let event = serde_json::from_slice(&body)
        .map_err(|error| Problem::new(StatusCode::BAD_REQUEST, format!("the body is not JSON: {error}")))?;

    let news = match event::read(event, context.config.chain.network)? {
        News::Of(news) => news,
        News::Ignored(reason) => {
            let result = StripeResult::Ignored;
            return Ok(Json(StripeAnswer { result, order_id: None, refund_id: None, reason: Some(reason) }));
        }
    };
    let order_id = Some(news.charge_id().to_owned());
    let refund_id = matches!(news, Object::Refund(_)).then(|| news.id().to_owned());
    // On a task of its own, so that a caller who hangs up cannot leave it half done.
    let watcher = context.watcher()?.clone();
    let taking = tokio::spawn(async move { take(&watcher, &context.store, news).await });
    let result = match taking.await.map_err(anyhow::Error::from)?? {
        Outcome::Recorded => StripeResult::Recorded,
        Outcome::AwaitsCharge => StripeResult::Waiting,
        Outcome::AwaitsChain => {
            let detail = "no node has shown the charge's transaction yet; send the event again";
            return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail));
        }
        Outcome::Refused(refusal) => return Err(Problem::refused(refusal, false)),
    };
    Ok(Json(StripeAnswer { result, order_id, refund_id, reason: None }))
}

fn name_our_limit(problem: Problem) -> Problem {
    match problem.into_response().status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => Problem::new(status, "an event has a limit of 1 MiB"),
        status => Problem::new(status, "the body did not arrive whole and in time"),
    }
}
