//! Connections: how many there may be, and how slow.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use axum::http::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutStream;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::Problem;
use crate::config::api::ApiLimits;

const MAX_HEAD_BYTES: usize = 64 << 10;
/// Connections past the limit that are told why. More are simply closed.
const MAX_REFUSALS: usize = 64;
const TIME_TO_READ_A_REFUSAL: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// Serves each request by the router that is current. Once `stopping`, it ends with the last request under way.
pub async fn serve(
    listener: TcpListener,
    limits: ApiLimits,
    router: impl Fn() -> Router + Clone + Send + 'static,
    stopping: CancellationToken,
) {
    let [places, refusals] = [limits.max_connections, MAX_REFUSALS].map(|count| Arc::new(Semaphore::new(count)));
    while let Some(accepted) = stopping.run_until_cancelled(listener.accept()).await {
        let (stream, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!("a connection was not accepted: {error}");
                sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                continue;
            }
        };
        if let Ok(place) = places.clone().try_acquire_owned() {
            let talk = converse(stream, peer, limits, router.clone(), stopping.clone());
            tokio::spawn(async move { (talk.await, drop(place)) });
        } else if let Ok(place) = refusals.clone().try_acquire_owned() {
            tokio::spawn(async move { (refuse(stream, limits.max_connections).await, drop(place)) });
        }
    }
    drop(listener);
    let _ = places.acquire_many(limits.max_connections as u32).await;
}

async fn converse(
    mut stream: TcpStream,
    peer: SocketAddr,
    limits: ApiLimits,
    router: impl Fn() -> Router,
    stopping: CancellationToken,
) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(move |mut request: Request<_>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        request.extensions_mut().insert(limits);
        router().call(request)
    });
    {
        let mut timed = pin!(TimeoutStream::new(&mut stream));
        timed.as_mut().set_write_timeout_pinned(Some(limits.client_timeout));
        let mut http = http1::Builder::new();
        // The wait for a request's headers starts when the one before has been answered, so it ends idleness too.
        http.timer(TokioTimer::new()).header_read_timeout(limits.client_timeout);
        http.max_header_size(MAX_HEAD_BYTES).max_buf_size(MAX_HEAD_BYTES);
        let mut connection = pin!(http.serve_connection(TokioIo::new(timed), service));
        if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
    stopping.run_until_cancelled(close_gently(stream)).await;
}

async fn refuse(mut stream: TcpStream, limit: usize) {
    let detail = format!(
        "there is a limit of {limit} connections; reuse them, or raise api.max_connections (for links, link.max_connections)"
    );
    let body = serde_json::json!(Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)).to_string();
    let response = format!(
        "HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/problem+json\r\ncontent-length: {}\r\n\
         retry-after: 1\r\nconnection: close\r\n\r\n{body}",
        body.len()
    );
    // Clients take an answer that comes before their request for a broken connection.
    if let Ok(Ok(_)) = timeout(TIME_TO_READ_A_REFUSAL, stream.read_u8()).await {
        let _ = stream.write_all(response.as_bytes()).await;
        close_gently(stream).await;
    }
}

/// Closing with bytes unread resets the connection, and a client that is still sending would never see its answer.
async fn close_gently(mut stream: TcpStream) {
    let _ = stream.shutdown().await;
    let _ = timeout(TIME_TO_READ_A_REFUSAL, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}
