//! The body of `POST /v1/x402`, for the OpenAPI document. `x402::PaymentReport` reads it.
#![expect(dead_code, reason = "these types only describe a request")]

use serde_json::Value;
use settlewatch_core::domain::{Side, Timestamp};
use utoipa::ToSchema;

#[derive(ToSchema)]
pub struct X402Report {
    /// The payment payload, as JSON or as its base64 header.
    payment: Value,
    /// The requirements that it answers, or the whole 402 offer, as JSON or base64.
    requirements: Option<Value>,
    /// The settle response, as JSON or base64.
    settlement: Option<Value>,
    /// The `Link` header of the 402.
    offer_link: Option<String>,
    response: Option<X402Response>,
    side: Option<Side>,
    /// By default made from the payer and the nonce.
    id: Option<String>,
    agent: Option<String>,
    run_id: Option<String>,
    /// By default the URL in the payment.
    resource: Option<String>,
    /// Any JSON of your own. The first that is reported stands.
    metadata: Option<Value>,
    /// Your name for the customer, or on a purchase for the seller.
    customer: Option<String>,
    /// When this was seen. By default the time of receipt.
    at: Option<Timestamp>,
}

#[derive(ToSchema)]
pub struct X402Response {
    /// The HTTP status, or 0 if no response came.
    status: u16,
    /// Its `Link` header.
    link: Option<String>,
    /// It had no body.
    empty: Option<bool>,
}
