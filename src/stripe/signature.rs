//! The `Stripe-Signature` header: `t=TIME,v1=HEX`, where HEX is the HMAC-SHA256 of `TIME.BODY`.

use alloy_primitives::hex;
use hmac::{Hmac, KeyInit, Mac};
use settlewatch_core::domain::{Secret, Timestamp};
use sha2::Sha256;

use crate::config::stripe::StripeConfig;

/// Stripe sends one for each secret that is active.
const MAX_SIGNATURES: usize = 16;

pub fn verify(config: &StripeConfig, header: Option<&str>, body: &[u8], now: Timestamp) -> Result<(), String> {
    let header = header.ok_or("is missing")?;
    let values = |scheme: &'static str| header.split(',').filter_map(move |item| item.trim().strip_prefix(scheme));
    let time = values("t=").next().ok_or("has no time")?;
    let signed_at = time.parse().ok().and_then(Timestamp::from_seconds).ok_or("has a time that is not in seconds")?;
    let signatures: Vec<[u8; 32]> =
        values("v1=").take(MAX_SIGNATURES).filter_map(|digits| hex::decode_to_array(digits).ok()).collect();

    let is_signed_with = |Secret(secret): &Secret<String>| {
        let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
        let mac = mac.chain_update(time).chain_update(".").chain_update(body);
        signatures.iter().any(|signature| mac.clone().verify_slice(signature).is_ok())
    };
    if !config.secrets.iter().any(is_signed_with) {
        return Err("has no v1 signature of this body by any of stripe.secrets".into());
    }
    if now.since(signed_at).max(signed_at.since(now)) > config.tolerance {
        return Err(format!("was made at {signed_at}, which is further from now than stripe.tolerance"));
    }
    Ok(())
}
