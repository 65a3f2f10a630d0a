//! Carries JSON-RPC packets to one node.

use alloy_json_rpc::{RequestPacket, ResponsePacket};
use futures_util::future::BoxFuture;
use reqwest::StatusCode;
use url::Url;

use super::Fault;
use crate::http_client;

pub const MAX_ANSWER_BYTES: usize = 64 << 20;

pub trait Transport: Send + Sync {
    fn send(&self, packet: RequestPacket) -> BoxFuture<'_, Result<ResponsePacket, Fault>>;

    /// Called after a timeout, when a kept connection can no longer be trusted.
    fn reset(&self) {}
}

/// alloy's own HTTP transport hides `Retry-After` and reads answers of any size.
pub struct Http {
    pub client: reqwest::Client,
    pub url: Url,
}

impl Transport for Http {
    fn send(&self, packet: RequestPacket) -> BoxFuture<'_, Result<ResponsePacket, Fault>> {
        Box::pin(async move {
            let unreachable = |error| Fault::Unreachable(http_client::cause(error));
            let mut response = self.client.post(self.url.clone()).json(&packet).send().await.map_err(unreachable)?;
            let (status, retry_after) = (response.status(), http_client::retry_after(&response));
            if status == StatusCode::TOO_MANY_REQUESTS || (retry_after.is_some() && !status.is_success()) {
                return Err(Fault::RateLimited { retry_after });
            }
            let mut body = Vec::with_capacity(
                response.content_length().map_or(0, |bytes| bytes.min(MAX_ANSWER_BYTES as u64) as usize),
            );
            while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
                if body.len() + chunk.len() > MAX_ANSWER_BYTES {
                    return Err(Fault::Refused("its answer is over our limit of 64 MiB".into()));
                }
                body.extend_from_slice(&chunk);
            }
            serde_json::from_slice(&body).map_err(|_| match status {
                StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
                    Fault::Unreachable(format!("HTTP {status}, as for a wrong URL or key"))
                }
                _ => Fault::Refused(format!("HTTP {status}, with a body that is not JSON-RPC")),
            })
        })
    }
}
