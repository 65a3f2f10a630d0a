//! The daemon's own state: status, metrics and probes.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use serde::Serialize;
use settlewatch_core::named_enum;
use utoipa::ToSchema;

use super::access::Gated;
use super::standby::FORWARDED;
use super::{Answer, Problem, Shared};
use crate::engine::Status;
use crate::metrics::METRICS;
use crate::watcher::BackfillStatus;

named_enum! {
    /// A standby passes requests on to the leader.
    InstanceRole { Leader = "leader", Standby = "standby" }
}

#[derive(Serialize, ToSchema)]
pub struct InstanceStatus {
    #[serde(flatten)]
    status: Status,
    /// The time between polls of the head, rounded down.
    poll_seconds: u64,
    /// Null unless history is being read.
    backfill: Option<BackfillStatus>,
    /// What keeps the chain from being read, or makes that slow, and what to do about it.
    trouble: Option<String>,
    /// Of the instance that was asked. The other fields are the leader's.
    role: InstanceRole,
}

/// How far the chain has been read
#[utoipa::path(get, path = "/v1/status", responses((status = 200, body = InstanceStatus)))]
pub async fn status(State(context): Shared, headers: HeaderMap) -> Answer<Json<InstanceStatus>> {
    let role = if headers.contains_key(FORWARDED) { InstanceRole::Standby } else { InstanceRole::Leader };
    let watcher = context.watcher()?;
    let (status, poll_seconds) = (watcher.engine.status().borrow().clone(), watcher.poll_interval().as_secs());
    Ok(Json(InstanceStatus {
        status,
        poll_seconds,
        backfill: watcher.backfill_status(),
        trouble: watcher.trouble(),
        role,
    }))
}

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String, content_type = "text/plain")))]
pub async fn metrics(State(context): Shared) -> impl IntoResponse {
    let engine = context.engine().ok();
    if let Some(scanned_at) = engine.map(|engine| engine.status().borrow().scanned_at) {
        METRICS.lag.set(scanned_at.map_or(f64::NAN, |time| crate::clock::now().since(time).as_secs_f64()));
        if let Err(error) = crate::notify::measure(&context.config.alerts, &context.store).await {
            crate::logging::failure("the delivery metrics are out of date", &error);
        }
    }
    (
        [(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)],
        METRICS.render(engine.is_some_and(|engine| engine.lease().is_sure())),
    )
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
