//! Which nodes are asked, and at what pace.

use std::time::Duration;

use settlewatch_core::domain::{Network, Secret};
use url::Url;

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
