//! API keys. Only a digest of each token is kept.

use alloy_primitives::hex;
use anyhow::{Result, anyhow, ensure};
use sha2::{Digest, Sha256};

use super::Store;
use crate::domain::{Timestamp, quote};

fn digest(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

impl Store {
    /// Returns the token, which cannot be shown again.
    pub async fn create_key(&self, name: &str) -> Result<String> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(|error| anyhow!("the system gave no random numbers: {error}"))?;
        let token = format!("sw_{}", hex::encode(secret));
        let insert =
            sqlx::query("INSERT INTO api_keys (name, digest, created_ms) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        let done = insert.bind(name).bind(digest(&token)).bind(Timestamp::now().millis()).execute(&self.pool).await?;
        ensure!(done.rows_affected() == 1, "a key named {} exists; revoke it, or choose another name", quote(name));
        Ok(token)
    }

    pub async fn revoke_key(&self, name: &str) -> Result<()> {
        let done = sqlx::query("DELETE FROM api_keys WHERE name = $1").bind(name).execute(&self.pool).await?;
        ensure!(done.rows_affected() == 1, "no key is named {}", quote(name));
        Ok(())
    }

    /// Each key's name and time of making.
    pub async fn keys(&self) -> Result<Vec<(String, Timestamp)>> {
        let rows: Vec<(String, i64)> =
            sqlx::query_as("SELECT name, created_ms FROM api_keys ORDER BY name").fetch_all(&self.pool).await?;
        Ok(rows
            .into_iter()
            .map(|(name, millis)| (name, Timestamp::from_millis(millis).unwrap_or(Timestamp::MIN)))
            .collect())
    }

    pub async fn has_keys(&self) -> Result<bool> {
        Ok(sqlx::query("SELECT 1 FROM api_keys LIMIT 1").fetch_optional(&self.pool).await?.is_some())
    }

    /// The look-up is by digest, so its timing says nothing about any token.
    pub async fn key_name(&self, token: &str) -> Result<Option<String>> {
        Ok(sqlx::query_scalar("SELECT name FROM api_keys WHERE digest = $1")
            .bind(digest(token))
            .fetch_optional(&self.pool)
            .await?)
    }
}
