//! The `[chain]` section.

use std::borrow::Cow;
use std::time::Duration;

use url::Url;

use super::section::Section;
use super::values::{interval, positive, url_with_scheme};
use super::{MAX_ENDPOINTS, Secret};
use crate::domain::{BASE, Network, Quantity, quote};

/// A poll of a quiet shop takes six calls, and following its payers takes a few. Together they stay under six a minute.
const USUAL_POLL_INTERVAL: Duration = Duration::from_secs(80);
/// A poll by an index takes nine.
const POLL_INTERVAL_WITHOUT_WIDE_LOGS: Duration = Duration::from_secs(100);
/// Coinbase's CDP counts a header or a log query as 100 of its 10 million free units a month, and then bills a card.
const FRUGAL_HOST: &str = "api.developer.coinbase.com";
const FRUGAL_POLL_INTERVAL: Duration = Duration::from_secs(270);
/// Unless something waits for them, wallets are read once in this many polls of the head.
const POLLS_PER_WALLET_ROUND: u32 = 10;
const LONGEST_WALLET_INTERVAL: Duration = Duration::from_secs(900);

#[derive(Clone, Debug)]
pub struct ChainConfig {
    pub network: &'static Network,
    pub rpc_urls: Vec<Secret<Url>>,
    /// No node is configured, and `rpc_urls` are the network's keyless ones.
    pub uses_public_nodes: bool,
    pub index_urls: Vec<Secret<Url>>,
    pub start_block: Option<u64>,
    pub confirmations: Confirmations,
    pub chosen_poll_interval: Option<Duration>,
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

impl ChainConfig {
    /// Whether the plan of a node calls for a slower pace than the usual one, and no pace has been chosen.
    pub fn is_frugal(&self) -> bool {
        self.chosen_poll_interval.is_none()
            && self.rpc_urls.iter().any(|Secret(url)| url.host_str() == Some(FRUGAL_HOST))
    }

    /// `scans_widely` is whether some node serves logs in wide ranges.
    pub fn poll_interval(&self, scans_widely: bool) -> Duration {
        match self.chosen_poll_interval {
            Some(chosen) => chosen,
            None if self.is_frugal() => FRUGAL_POLL_INTERVAL,
            None if scans_widely => USUAL_POLL_INTERVAL,
            None => POLL_INTERVAL_WITHOUT_WIDE_LOGS,
        }
    }

    pub fn longest_poll_interval(&self) -> Duration {
        self.poll_interval(false)
    }

    /// Whoever polls this often wants speed, and accepts a few more calls for it.
    pub fn polls_often(&self) -> bool {
        self.longest_poll_interval() < Duration::from_secs(30)
    }

    pub fn wallet_interval(&self) -> Duration {
        (self.longest_poll_interval() * POLLS_PER_WALLET_ROUND).min(LONGEST_WALLET_INTERVAL)
    }

    /// How long the scan may stand: until the next poll is due, and `stall_after` more.
    pub fn stall_patience(&self) -> Duration {
        self.longest_poll_interval() + self.stall_after
    }

    /// Says whose servers will learn the watched addresses, where nobody has chosen them.
    pub fn public_nodes_notice(&self) -> Option<String> {
        let hosts = Vec::from_iter(self.rpc_urls.iter().filter_map(|Secret(url)| url.host_str()));
        self.uses_public_nodes.then(|| {
            format!(
                "no node is configured, so these keyless endpoints will be asked: {}; --rpc-url names your own",
                hosts.join(", ")
            )
        })
    }
}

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
