//! JSON-RPC over HTTP.

use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::Value;
use tokio::net::TcpListener;

/// Room for a filter of some hundred thousand addresses.
const MAX_REQUEST_BYTES: usize = 64 << 20;

/// Passes the body of each POST, on any path, to `answer`. Runs until it is dropped.
pub async fn serve(
    listener: TcpListener,
    answer: impl Fn(&Value) -> Value + Clone + Send + Sync + 'static,
) -> std::io::Result<()> {
    let handler = post(move |Json(request): Json<Value>| async move { Json(answer(&request)) });
    axum::serve(listener, Router::new().fallback(handler).layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))).await
}
