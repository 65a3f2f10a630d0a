//! Notifications, sent and waiting.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};

use super::lists::{Id, List, Params};
use super::{Answer, Context, Problem, Routes, Shared};
use crate::store::outbox::{Delivery, DeliveryFilter, DeliveryState};

#[derive(utoipa::OpenApi)]
#[openapi(paths(list, replay), components(schemas(DeliveryState)))]
pub struct Api;

pub fn routes() -> Routes {
    Routes::new().route("/v1/deliveries", get(list)).route("/v1/deliveries/{id}/replay", post(replay))
}

/// List deliveries to every channel, oldest first
#[utoipa::path(get, path = "/v1/deliveries", operation_id = "list_deliveries", params(("state" = Option<DeliveryState>, Query), ("failing" = Option<bool>, Query, description = "Only those that have failed, or wait after a failed attempt"), ("channel" = Option<String>, Query), ("alert_id" = Option<String>, Query)), responses((status = 200, body = List<Delivery>)))]
async fn list(State(context): Shared, params: Params) -> Answer<Json<List<Delivery>>> {
    params.allow(&["state", "failing", "channel", "alert_id"])?;
    let filter = DeliveryFilter {
        state: params.read("state", str::parse)?,
        is_failing: params.flag("failing")?,
        channel: params.text("channel")?,
        alert_id: params.text("alert_id")?,
    };
    let page = context.store.deliveries(&filter, params.position("cursor")?.unwrap_or(0), params.limit()?).await?;
    Ok(List::of(page, |delivery| delivery))
}

/// Send it again, and after it all later news of its alert on that channel
#[utoipa::path(post, path = "/v1/deliveries/{id}/replay", operation_id = "replay_delivery", params(("id" = i64, Path)), responses((status = 200, body = Delivery)))]
async fn replay(State(context): Shared, Id(id): Id) -> Answer<Json<Delivery>> {
    let delivery = find(&context, &id).await?;
    if !context.config.alerts.channels.iter().any(|channel| channel.id == delivery.endpoint) {
        let detail = format!("its channel, {}, is no longer in the config", delivery.channel);
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    context.store.replay(&delivery).await?;
    Ok(Json(find(&context, &id).await?))
}

async fn find(context: &Context, id: &str) -> Answer<Delivery> {
    let unknown = || Problem::not_found("delivery", id);
    context.store.delivery(id.parse().map_err(|_| unknown())?).await?.ok_or_else(unknown)
}
