//! A wallet's signature: by its own key, or by ERC-1271 for a smart wallet.

use std::time::Duration;

use alloy_primitives::{Bytes, Signature, hex};
use alloy_sol_types::SolValue;
use axum::http::StatusCode;
use settlewatch_core::domain::{Address, Confirmation, ConfirmedBy, FieldError, Fields, Hash, Timestamp, required};
use utoipa::ToSchema;

use super::{Answer, Context, Problem};

const USUAL_LIFETIME: Duration = Duration::from_secs(86_400);
const LONGEST_LIFETIME: Duration = Duration::from_secs(30 * 86_400);
/// Room for a passkey's, or a Safe's with many owners.
const MAX_SIGNATURE_BYTES: usize = 4_096;
const ERC_6492_SUFFIX: [u8; 32] = hex!("6492649264926492649264926492649264926492649264926492649264926492");

#[derive(serde::Serialize, ToSchema)]
pub struct Signed {
    pub nonce: Hash,
    pub expires_at: Timestamp,
    /// In hex.
    #[schema(value_type = String)]
    signature: Vec<u8>,
}

/// A nonce and an expiry for a new message. The nonce need only differ from those before it.
pub fn fresh_terms() -> (Hash, Timestamp) {
    (Hash(std::array::from_fn(|_| fastrand::u8(..))), (crate::clock::now() + USUAL_LIFETIME).whole_second())
}

/// A smart wallet's app may wrap its signature with the call that deploys the wallet. One that has paid is deployed.
fn unwrapped(signature: &[u8]) -> Vec<u8> {
    let wrapped = signature.strip_suffix(&ERC_6492_SUFFIX);
    let parts = wrapped.and_then(|parts| <(alloy_primitives::Address, Bytes, Bytes)>::abi_decode_params(parts).ok());
    parts.map_or_else(|| signature.to_vec(), |(.., inner)| inner.into())
}

impl Signed {
    pub fn read(fields: &impl Fields) -> Result<Self, FieldError> {
        let signature = |text: &str| match text.len() <= 2 + 2 * MAX_SIGNATURE_BYTES {
            true => hex::decode(text).map_err(|_| "is not hex".to_owned()),
            false => Err(format!("is over the limit of {MAX_SIGNATURE_BYTES} bytes")),
        };
        Ok(Self {
            nonce: required("nonce", |name| fields.parsed(name))?,
            expires_at: required("expires_at", |name| fields.time(name))?.whole_second(),
            signature: required("signature", |name| fields.read(name, signature))?,
        })
    }

    async fn is_by(&self, context: &Context, wallet: Address, digest: Hash) -> Answer<bool> {
        let signer =
            Signature::from_raw(&self.signature).and_then(|one| one.recover_address_from_prehash(&digest.0.into()));
        if signer.is_ok_and(|signer| signer.0 == wallet.0) {
            return Ok(true);
        }
        context.watcher()?.accepts_signature(wallet, digest, &unwrapped(&self.signature)).await.map_err(|fault| {
            // A payer may read the answer, so what the node said goes to the log.
            tracing::warn!("a signature could not be checked: a node {fault}");
            let detail =
                "the signature is not by the wallet's own key, and no node would say whether it is a contract's";
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
        })
    }

    /// The proof to keep, if this is the wallet's signature of the digest, and is in force.
    pub async fn verify(&self, context: &Context, wallet: Address, digest: Hash) -> Answer<Confirmation> {
        let now = crate::clock::now();
        if self.expires_at <= now {
            return Err(FieldError::new("expires_at", "has passed; have a new message signed").into());
        }
        if self.expires_at > now + LONGEST_LIFETIME {
            return Err(FieldError::new("expires_at", "is over the limit of 30 days from now").into());
        }
        if !self.is_by(context, wallet, digest).await? {
            return Err(FieldError::new("signature", format!("was not made by {wallet} for this message")).into());
        }
        // A proof is dated by the chain, and must come after all that the wallet has done so far.
        context.watcher()?.read_up_to_head().await;
        Ok(Confirmation {
            by: ConfirmedBy::Proof,
            at: now,
            key: None,
            why: None,
            nonce: Some(self.nonce),
            expires_at: Some(self.expires_at),
            signature: Some(hex::encode_prefixed(&self.signature)),
        })
    }
}
