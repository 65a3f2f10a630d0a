//! WebSocket nodes: calls over one connection, and `newHeads` over another.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use alloy_json_rpc::{Id, Request, RequestPacket, ResponsePacket};
use alloy_primitives::B256;
use alloy_pubsub::{PubSubConnect, PubSubFrontend};
use alloy_transport::TransportError;
use alloy_transport_ws::{WebSocketConfig, WsConnect};
use futures_util::future::BoxFuture;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use url::Url;

use super::Fault;
use super::transport::{MAX_ANSWER_BYTES, Transport};
use crate::retry;

const LONGEST_SILENCE: Duration = Duration::from_secs(15);

pub struct WebSocket {
    url: Url,
    connection: Mutex<Option<PubSubFrontend>>,
}

impl WebSocket {
    pub fn new(url: Url) -> Self {
        Self { url, connection: Mutex::new(None) }
    }

    fn kept(&self) -> std::sync::MutexGuard<'_, Option<PubSubFrontend>> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Transport for WebSocket {
    fn send(&self, packet: RequestPacket) -> BoxFuture<'_, Result<ResponsePacket, Fault>> {
        Box::pin(async move {
            let kept = self.kept().clone();
            let connection = match kept {
                Some(connection) => connection,
                None => {
                    let connection = connect(&self.url).await?;
                    self.kept().insert(connection).clone()
                }
            };
            connection.send_packet(packet).await.map_err(unreachable).inspect_err(|_| self.reset())
        })
    }

    fn reset(&self) {
        *self.kept() = None;
    }
}

/// alloy's own retries end in a transport that is dead for good, so they are cut to one and we redial.
async fn connect(url: &Url) -> Result<PubSubFrontend, Fault> {
    let limits =
        WebSocketConfig::default().max_message_size(Some(MAX_ANSWER_BYTES)).max_frame_size(Some(MAX_ANSWER_BYTES));
    WsConnect::new(url.as_str()).with_config(limits).with_max_retries(1).into_service().await.map_err(unreachable)
}

fn unreachable(error: TransportError) -> Fault {
    Fault::Unreachable(error.to_string())
}

/// Signals `wake` at each new block, for ever. A lost signal costs time only: the cursor decides what is read.
pub async fn wake_on_new_heads(label: &str, url: &Url, wake: &Notify) {
    let mut failures = 0;
    loop {
        if listen(url, wake).await.unwrap_or(false) {
            tracing::warn!("{label}: newHeads went silent or closed; polling until it is back");
            failures = 0;
        }
        failures += 1;
        sleep(retry::pause(failures, Duration::from_millis(500), Duration::from_secs(30))).await;
    }
}

/// Returns when the subscription fails or falls silent, with whether it ever spoke.
async fn listen(url: &Url, wake: &Notify) -> Option<bool> {
    let subscribe = async {
        let connection = connect(url).await.ok()?;
        let answer =
            connection.send(Request::new("eth_subscribe", Id::Number(1), ["newHeads"]).serialize().ok()?).await.ok()?;
        let id: B256 = answer.try_success_as()?.ok()?;
        Some((connection.get_subscription(id).await.ok()?, connection))
    };
    let (mut heads, _connection) = timeout(LONGEST_SILENCE, subscribe).await.ok()??;
    let mut has_spoken = false;
    while let Ok(Ok(_)) = timeout(LONGEST_SILENCE, heads.recv()).await {
        has_spoken = true;
        wake.notify_one();
    }
    Some(has_spoken)
}
