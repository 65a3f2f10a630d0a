//! API keys, and the sessions that they open. Only a digest of each token is kept.

use std::time::Duration;

use alloy_primitives::hex;
use anyhow::{Result, anyhow, ensure};
use settlewatch_core::domain::{Timestamp, quote};
use settlewatch_core::named_enum;
use sha2::{Digest, Sha256};

use super::Store;
use super::sql::query;

pub const TOKEN_PREFIX: &str = "sw_";
/// How long an instance may go by its copy of the keys.
pub const KEYS_KEPT_FOR: Duration = Duration::from_millis(500);
pub const SESSION_LIFETIME: Duration = Duration::from_secs(12 * 3_600);
/// One more ends the key's oldest.
const MAX_SESSIONS_PER_KEY: i64 = 20;

named_enum! {
    /// What a key may do. Each role may do all that those before it may.
    KeyRole { Viewer = "viewer", Ingest = "ingest", Operator = "operator", Admin = "admin" }
}

#[derive(Clone)]
pub struct Key {
    pub name: String,
    pub role: KeyRole,
    pub created_at: Timestamp,
}

type KeyRow = (String, String, i64);

fn key((name, role, millis): KeyRow) -> Result<Key> {
    let created_at = Timestamp::from_millis(millis).unwrap_or(Timestamp::MIN);
    Ok(Key { name, role: role.parse().map_err(anyhow::Error::msg)?, created_at })
}

pub fn digest(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

pub fn secret() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("the system gave no random numbers: {error}"))?;
    Ok(hex::encode(bytes))
}

impl Store {
    /// Returns the token, which cannot be shown again.
    pub async fn create_key(&self, name: &str, role: KeyRole) -> Result<String> {
        ensure!(
            !name.eq_ignore_ascii_case(super::SYSTEM),
            "the event log gives the name {name} to settlewatch itself; choose another"
        );
        let token = format!("{TOKEN_PREFIX}{}", secret()?);
        let insert = query(
            "INSERT INTO api_keys (name, digest, role, created_ms) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        );
        let insert = insert.bind(name).bind(digest(&token)).bind(role.name()).bind(crate::clock::now().millis());
        let done = insert.execute(&self.pool).await?;
        ensure!(done == 1, "a key named {} exists; revoke it, or choose another name", quote(name));
        Ok(token)
    }

    pub async fn revoke_key(&self, name: &str) -> Result<()> {
        let done = query("DELETE FROM api_keys WHERE name = $1").bind(name).execute(&self.pool).await?;
        ensure!(done == 1, "no key is named {}", quote(name));
        Ok(())
    }

    pub async fn keys(&self) -> Result<Vec<Key>> {
        let all = query("SELECT name, role, created_ms FROM api_keys ORDER BY name");
        all.fetch_all(&self.pool).await?.into_iter().map(key).collect()
    }

    pub async fn has_keys(&self) -> Result<bool> {
        query("SELECT 1 FROM api_keys LIMIT 1").exists(&self.pool).await
    }

    pub async fn keys_by_digest(&self) -> Result<Vec<(String, Key)>> {
        let rows = query("SELECT digest, name, role, created_ms FROM api_keys").fetch_all(&self.pool).await?;
        rows.into_iter().map(|(digest, name, role, millis)| Ok((digest, key((name, role, millis))?))).collect()
    }

    /// The look-up is by digest, so its timing says nothing about any token.
    pub async fn key_of_session(&self, session: &str) -> Result<Option<Key>> {
        let select = query(
            "SELECT name, role, created_ms FROM sessions JOIN api_keys ON api_keys.digest = key_digest \
             WHERE sessions.digest = $1 AND expires_ms > $2",
        );
        let query = select.bind(digest(session)).bind(crate::clock::now().millis());
        query.fetch_optional(&self.pool).await?.map(key).transpose()
    }

    /// Returns the session's token.
    pub async fn open_session(&self, key_token: &str) -> Result<String> {
        let (session, key_digest, now) = (secret()?, digest(key_token), crate::clock::now());
        let mut transaction = self.pool.get().await?;
        transaction.begin_in_turn("sessions").await?;
        let prune = query(
            "DELETE FROM sessions WHERE expires_ms <= $1 OR (key_digest = $2 AND digest NOT IN \
             (SELECT digest FROM sessions WHERE key_digest = $2 ORDER BY expires_ms DESC LIMIT $3))",
        );
        prune.bind(now.millis()).bind(&key_digest).bind(MAX_SESSIONS_PER_KEY - 1).execute(&mut transaction).await?;
        let insert = query("INSERT INTO sessions (digest, key_digest, expires_ms) VALUES ($1, $2, $3)");
        let insert = insert.bind(digest(&session)).bind(&key_digest).bind((now + SESSION_LIFETIME).millis());
        insert.execute(&mut transaction).await?;
        transaction.commit().await?;
        Ok(session)
    }

    pub async fn end_session(&self, session: &str) -> Result<()> {
        query("DELETE FROM sessions WHERE digest = $1").bind(digest(session)).execute(&self.pool).await?;
        Ok(())
    }
}
