//! The links by which payers answer.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use settlewatch_core::domain::Timestamp;

use super::Connection;
use super::sql::query;

#[derive(Clone, Serialize, Deserialize)]
pub struct PayerLink {
    /// Of its token, which is not kept.
    pub digest: String,
    pub refund_id: String,
    pub expires_at: Timestamp,
    /// How many answers it has taken.
    pub answers: usize,
}

impl Connection {
    /// `None` if it is unknown, revoked or has expired.
    pub async fn payer_link(&mut self, digest: &str, now: Timestamp) -> Result<Option<PayerLink>> {
        let select = query("SELECT record FROM payer_links WHERE digest = $1 AND expires_ms > $2");
        Ok(select.bind(digest).bind(now).records(self).await?.pop())
    }

    /// Some may have expired.
    pub async fn payer_links_of(&mut self, refund_id: &str) -> Result<Vec<PayerLink>> {
        query("SELECT record FROM payer_links WHERE refund_id = $1").bind(refund_id).records(self).await
    }

    pub async fn expired_payer_links(&mut self, now: Timestamp) -> Result<Vec<PayerLink>> {
        query("SELECT record FROM payer_links WHERE expires_ms <= $1").bind(now).records(self).await
    }
}
