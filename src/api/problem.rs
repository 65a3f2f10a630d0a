//! Errors, as RFC 9457 problem details.

use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Serialize;
use settlewatch_core::domain::{FieldError, quote};
use utoipa::ToSchema;

use crate::engine::Refusal;

#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    /// Always `about:blank`: branch on `status` and `field`.
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    status: u16,
    detail: String,
    /// The field or parameter at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    /// The place in the array of the record at fault, from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
    #[serde(skip)]
    retry_after: Duration,
    #[serde(skip)]
    is_for_the_leader: bool,
}

/// Marks the answer of a standby that cannot give one itself.
#[derive(Clone)]
pub struct ForTheLeader;

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self {
            kind: "about:blank",
            title,
            status: status.as_u16(),
            detail: detail.into(),
            field: None,
            index: None,
            retry_after: Duration::ZERO,
            is_for_the_leader: false,
        }
    }

    pub fn too_many(detail: String, retry_after: Duration) -> Self {
        Self { retry_after, ..Self::new(StatusCode::TOO_MANY_REQUESTS, detail) }
    }

    pub fn field(status: StatusCode, error: FieldError, index: Option<usize>) -> Self {
        let place = index.map(|index| format!("[{index}].")).unwrap_or_default();
        Self { index, field: Some(error.field.clone()), ..Self::new(status, format!("{place}{error}")) }
    }

    pub fn not_found(what: &str, id: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("no {what} has the id {}", quote(id)))
    }

    pub fn for_the_leader() -> Self {
        Self {
            is_for_the_leader: true,
            ..Self::new(StatusCode::SERVICE_UNAVAILABLE, "only the leader can answer this")
        }
    }

    pub fn is_outage(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE
    }

    pub fn refused(refusal: Refusal, is_array: bool) -> Self {
        match refusal {
            Refusal::Conflict(index, error) => Self::field(StatusCode::CONFLICT, error, is_array.then_some(index)),
            Refusal::Invalid(index, error) => {
                Self::field(StatusCode::UNPROCESSABLE_ENTITY, error, is_array.then_some(index))
            }
            Refusal::NotFound => Self::new(StatusCode::NOT_FOUND, "no record has that id"),
            Refusal::Stale(detail) => Self::new(StatusCode::PRECONDITION_FAILED, detail),
            Refusal::Forbidden(detail) => Self::new(StatusCode::FORBIDDEN, detail),
        }
    }
}

impl From<FieldError> for Problem {
    fn from(error: FieldError) -> Self {
        Self::field(StatusCode::UNPROCESSABLE_ENTITY, error, None)
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        crate::logging::failure("a request failed", &error);
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the database could not serve this request; it is safe to send it again",
        )
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let (seconds, mark) =
            (self.retry_after.as_secs() + 1, self.is_for_the_leader.then_some(Extension(ForTheLeader)));
        let mut response =
            (status, mark, [(header::CONTENT_TYPE, "application/problem+json")], Json(self)).into_response();
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, header::HeaderValue::from_static("Bearer"));
        }
        if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
        }
        response
    }
}
