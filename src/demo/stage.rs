//! What the story can do: move money on the chain, and use the daemon's API as any client would.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use alloy_primitives::{Signature, keccak256};
use anyhow::{Context, Result, anyhow, ensure};
use k256::ecdsa::SigningKey;
use serde_json::Value;
use settlewatch_chain::http_client;
use settlewatch_core::domain::{Address, Amount, Hash, Timestamp};
use settlewatch_devchain::{Chain, Tx, USDC};
use url::Url;

const PATIENCE: Duration = Duration::from_secs(30);

pub fn lock(chain: &Mutex<Chain>) -> MutexGuard<'_, Chain> {
    chain.lock().unwrap_or_else(PoisonError::into_inner)
}

fn key(name: &str) -> SigningKey {
    SigningKey::from_slice(&keccak256(name).0).expect("a hash is a valid key")
}

pub fn wallet(name: &str) -> Address {
    Address(alloy_primitives::Address::from_private_key(&key(name)).into_array())
}

/// As the wallet of this name would, in hex.
pub fn sign(name: &str, digest: Hash) -> Result<String> {
    let signed = key(name).sign_prehash_recoverable(&digest.0).map_err(anyhow::Error::msg)?;
    Ok(Signature::from(signed).to_string())
}

/// The built-in chain, as the shop and its customers use it.
pub struct Scenery {
    chain: Arc<Mutex<Chain>>,
    transactions: u64,
}

pub struct Stage {
    pub chain: Scenery,
    client: reqwest::Client,
    pub api: Url,
}

impl Scenery {
    pub fn new(chain: Arc<Mutex<Chain>>) -> Self {
        Self { chain, transactions: 0 }
    }

    pub fn now(&self) -> Timestamp {
        let chain = lock(&self.chain);
        Timestamp::MIN + Duration::from_secs(chain.time_ms(chain.head()) / 1000)
    }

    pub fn skip(&self, span: Duration) {
        lock(&self.chain).mine(span.as_secs() * 5);
    }

    /// A wallet that has never held anything.
    pub fn new_wallet(&self, name: &str) -> Address {
        lock(&self.chain).starts_empty.insert(wallet(name).0);
        wallet(name)
    }

    /// Returns the block that holds the transfer.
    pub fn send(&mut self, from: Address, to: Address, amount: &str) -> Result<u64> {
        self.transactions += 1;
        let units = amount.parse::<Amount>().map_err(anyhow::Error::msg)?.units();
        let mut chain = lock(&self.chain);
        chain.include(Tx::new(keccak256(self.transactions.to_be_bytes()).0).transfer(USDC, from.0, to.0, units));
        Ok(chain.head())
    }

    /// Replaces this block and all later ones with empty blocks.
    pub fn reorg_from(&self, block: u64) {
        let mut chain = lock(&self.chain);
        let depth = chain.head() + 1 - block;
        chain.reorg(depth);
        chain.mine(depth + 1);
    }
}

impl Stage {
    pub fn new(chain: Scenery, api: SocketAddr) -> Result<Self> {
        let api = Url::parse(&format!("http://{api}"))?;
        Ok(Self { chain, client: http_client::new(&api)?, api })
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<Value> {
        let response = self.client.post(self.api.join(path)?).json(&body).send().await?;
        ensure!(response.status().is_success(), "POST {path} gave {}", response.text().await?);
        Ok(response.json().await?)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(self.client.get(self.api.join(path)?).send().await?.json().await?)
    }

    /// Polls a route until `pick` finds what it looks for.
    pub async fn wait_for(&self, path: &str, pick: impl Fn(Value) -> Option<Value>) -> Result<Value> {
        let poll = async {
            loop {
                if let Some(found) = pick(self.get(path).await?) {
                    return anyhow::Ok(found);
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(PATIENCE, poll)
            .await
            .map_err(|_| anyhow!("it never came"))
            .with_context(|| format!("waiting on {path}"))?
    }
}
