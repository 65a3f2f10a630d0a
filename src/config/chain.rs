//! The `[chain]` section.

use std::time::Duration;

use url::Url;

use super::section::Section;
use super::values::{interval, positive, url_with_scheme};
use super::{MAX_ENDPOINTS, Secret};
use crate::domain::{BASE, Network, Quantity, quote};

#[derive(Clone, Debug)]
pub struct ChainConfig {
    pub network: &'static Network,
    pub rpc_urls: Vec<Secret<Url>>,
    pub start_block: Option<u64>,
    pub confirmations: Confirmations,
    pub poll_interval: Duration,
    pub stall_after: Duration,
    pub request_timeout: Duration,
    pub requests_per_second: u32,
    pub audit_interval: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confirmations {
    Tag(&'static str),
    /// The transfer's own block is the first.
    Count(u64),
}

pub fn read(chain: &mut Section) -> anyhow::Result<ChainConfig> {
    let network = chain.value("chain_id", &BASE.chain_id.to_string(), |text| {
        (text.parse().ok().and_then(Network::by_chain_id))
            .ok_or_else(|| format!("{} is neither 8453 (Base) nor 84532 (Base Sepolia)", quote(text)))
    })?;
    let mut rpc_urls = chain.list("rpc_urls", rpc_url)?;
    if rpc_urls.len() > MAX_ENDPOINTS {
        return Err(chain.fault("rpc_urls", &format!("has a limit of {MAX_ENDPOINTS} entries")));
    }
    if rpc_urls.is_empty() {
        rpc_urls.push(rpc_url(network.public_rpc_url).map_err(anyhow::Error::msg)?);
    }
    Ok(ChainConfig {
        network,
        rpc_urls,
        start_block: chain.optional("start_block", |text| text.parse().map(|block: Quantity| block.0))?,
        confirmations: chain.value("confirmations", "safe", |text| match &*text.to_ascii_lowercase() {
            "safe" => Ok(Confirmations::Tag("safe")),
            "finalized" => Ok(Confirmations::Tag("finalized")),
            count => (positive(count).map(|count| Confirmations::Count(count.into())))
                .map_err(|_| format!("{} is not \"safe\", \"finalized\" or a count from 1", quote(text))),
        })?,
        poll_interval: chain.value("poll_interval", "1s", interval)?,
        stall_after: chain.value("stall_after", "2m", interval)?,
        request_timeout: chain.value("request_timeout", "20s", interval)?,
        requests_per_second: chain.value("requests_per_second", "25", positive)?,
        audit_interval: chain.value("audit_interval", "1h", interval)?,
    })
}

pub fn rpc_url(text: &str) -> Result<Secret<Url>, String> {
    url_with_scheme(text, &["https", "http", "wss", "ws"])
}
