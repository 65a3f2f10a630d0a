//! The `[chain]` section.

use std::borrow::Cow;

use settlewatch_chain::{ChainConfig, Confirmations};
use settlewatch_core::domain::{BASE, Network, Quantity, Secret, quote};
use url::Url;

use super::MAX_ENDPOINTS;
use super::section::Section;
use super::values::{interval, positive, url_with_scheme};

pub fn read(chain: &mut Section) -> anyhow::Result<ChainConfig> {
    let network = chain.value("chain_id", &BASE.chain_id.to_string(), |text| {
        (text.parse().ok().and_then(Network::by_chain_id))
            .ok_or_else(|| format!("{} is neither 8453 (Base) nor 84532 (Base Sepolia)", quote(text)))
    })?;
    let mut rpc_urls = chain.list("rpc_urls", rpc_url)?;
    let index_urls = chain.list("index_urls", |text| index_url(text, network))?;
    for (key, urls) in [("rpc_urls", &rpc_urls), ("index_urls", &index_urls)] {
        if urls.len() > MAX_ENDPOINTS {
            return Err(chain.fault(key, &format!("has a limit of {MAX_ENDPOINTS} entries")));
        }
    }
    let uses_public_nodes = rpc_urls.is_empty();
    if uses_public_nodes {
        rpc_urls = network
            .public_rpc_urls
            .iter()
            .map(|url| rpc_url(url))
            .collect::<Result<_, _>>()
            .map_err(anyhow::Error::msg)?;
    }
    Ok(ChainConfig {
        network,
        rpc_urls,
        uses_public_nodes,
        index_urls,
        start_block: chain.optional("start_block", |text| text.parse().map(|block: Quantity| block.0))?,
        confirmations: chain.value("confirmations", "safe", |text| match &*text.to_ascii_lowercase() {
            "safe" => Ok(Confirmations::Tag("safe")),
            "finalized" => Ok(Confirmations::Tag("finalized")),
            count => (positive(count).map(|count| Confirmations::Count(count.into())))
                .map_err(|_| format!("{} is not \"safe\", \"finalized\" or a count from 1", quote(text))),
        })?,
        chosen_poll_interval: chain.optional("poll_interval", interval)?,
        stall_after: chain.value("stall_after", "2m", interval)?,
        request_timeout: chain.value("request_timeout", "20s", interval)?,
        requests_per_second: chain.value("requests_per_second", "25", positive)?,
        audit_interval: chain.value("audit_interval", "1h", interval)?,
    })
}

pub fn rpc_url(text: &str) -> Result<Secret<Url>, String> {
    url_with_scheme(text, &["https", "http", "wss", "ws"])
}

fn index_url(text: &str, network: &Network) -> Result<Secret<Url>, String> {
    let url = url_with_scheme(text, &["https", "http"])?;
    let names_another_chain = |(name, id): (Cow<'_, str>, Cow<'_, str>)| {
        ["chainid", "chain_id"].contains(&&*name) && id != network.chain_id.to_string()
    };
    match url.0.query_pairs().any(names_another_chain) {
        true => Err(format!("names another chain than {}, which is {}", network.name, network.chain_id)),
        false => Ok(url),
    }
}
