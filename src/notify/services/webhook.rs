//! Standard Webhooks: one signed event a request, under one id however often it is sent.

use alloy_primitives::hex;
use base64::Engine;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::config::destinations::Webhook;

pub fn request(client: &reqwest::Client, webhook: &Webhook, body: &str) -> reqwest::RequestBuilder {
    // By content, since a database restored from a backup gives out its event numbers again.
    let id = format!("msg_{}", hex::encode(&Sha256::digest(body)[..16]));
    let timestamp = crate::clock::now().seconds();
    (client.post(webhook.url.0.clone()))
        .header("content-type", "application/json")
        .header("webhook-signature", signature(&webhook.key.0, &id, timestamp, body))
        .header("webhook-id", id)
        .header("webhook-timestamp", timestamp)
        .body(body.to_owned())
}

fn signature(key: &[u8], id: &str, timestamp: i64, body: &str) -> String {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.update(format!("{id}.{timestamp}.{body}").as_bytes());
    format!("v1,{}", base64::engine::general_purpose::STANDARD.encode(mac.finalize().into_bytes()))
}
