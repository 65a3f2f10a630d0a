//! The daemon's own state: status, metrics and probes.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;

use super::access::Gated;
use super::{Answer, Problem, Shared};
use crate::domain::Timestamp;
use crate::engine::Status;
use crate::metrics::METRICS;

/// How far the chain has been read
#[utoipa::path(get, path = "/v1/status", responses((status = 200, body = Status)))]
pub async fn status(State(context): Shared) -> Json<Status> {
    Json(context.watcher.engine.status().borrow().clone())
}

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String, content_type = "text/plain")))]
pub async fn metrics(State(context): Shared) -> impl IntoResponse {
    let scanned_at = context.watcher.engine.status().borrow().scanned_at;
    METRICS.lag.set(scanned_at.map_or(f64::NAN, |time| Timestamp::now().since(time).as_secs_f64()));
    if let Err(error) = crate::notify::measure(&context.config.alerts, &context.store).await {
        tracing::warn!("the delivery metrics are out of date: {error:#}");
    }
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], METRICS.render())
}

/// The process is up
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, body = String, content_type = "text/plain")))]
pub async fn health() -> &'static str {
    "ok\n"
}

/// The database answers, and a node has been reached at least once
#[utoipa::path(get, path = "/readyz", security(()), responses((status = 200, body = String, content_type = "text/plain")))]
pub async fn readiness(State(gate): Gated) -> Answer<&'static str> {
    match gate.store.reader().await?.position().await? {
        Some(_) => Ok("ready\n"),
        None => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "no node has been reached yet")),
    }
}
