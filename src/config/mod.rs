//! Settings: a TOML file, then `SETTLEWATCH__SECTION__KEY` variables, then flags.

pub mod accounting;
pub mod alerts;
pub mod api;
pub mod destinations;
mod section;
pub mod stripe;
mod x402;

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use url::Url;

use crate::domain::{Address, BASE, Network, Side, duration, quote};
use crate::matching::{Policy, RefundPolicy, WalletPolicy};
use section::Section;

const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_ENDPOINTS: usize = 32;

#[derive(Clone, Debug)]
pub struct Config {
    pub chain: ChainConfig,
    pub database_url: Secret<String>,
    pub listen: SocketAddr,
    pub api: api::ApiConfig,
    pub watch: Vec<Address>,
    /// `--since`: how far before the first start to read.
    pub since: Option<Duration>,
    pub policy: Policy,
    pub stripe: stripe::StripeConfig,
    pub books: accounting::BooksConfig,
    pub alerts: alerts::AlertsConfig,
}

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

/// A value that must stay out of logs and errors.
#[derive(Clone)]
pub struct Secret<T>(pub T);

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

impl Config {
    /// Reads the file, if any, under the process's environment.
    pub fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let Some(path) = path else { return Self::parse("", variables) };
        read_file(path).and_then(|text| Self::parse(&text, variables)).with_context(|| path.display().to_string())
    }

    pub fn parse(toml: &str, variables: impl IntoIterator<Item = (String, String)>) -> anyhow::Result<Self> {
        // Old editors' line ends, and the no-break spaces of a line pasted from a web page.
        let toml = toml.replace("\r\n", "\n").replace('\r', "\n").replace("\u{a0}=", " =").replace("=\u{a0}", "= ");
        let mut root = Section::root(&toml, variables)?;
        let chain = root.section("chain", read_chain)?;
        let database_url =
            root.section("database", |database| database.value("url", "sqlite://settlewatch.db", text))?;
        let (listen, api) = root.section("api", api::read)?;
        let (watch, adopt) =
            root.section("watch", |watch| Ok((watch.list("addresses", str::parse)?, watch.optional("adopt", side)?)))?;
        let (alerts, unmatched_min) = root.section("alerts", |section| {
            Ok((alerts::read(section)?, section.value("unmatched_min", "0.01", str::parse)?))
        })?;
        let wallets = root.section("wallets", |wallets| {
            Ok(WalletPolicy {
                infer: wallets.value("infer", "true", flag)?,
                dormant_after: wallets.value("dormant_after", "14d", interval)?,
                watch_for: wallets.value("watch_for", "90d", duration)?,
            })
        })?;
        let refunds = root.section("refunds", |refunds| {
            Ok(RefundPolicy {
                minimum: refunds.value("minimum", "0.01", str::parse)?,
                batch_window: refunds.value("batch_window", "7d", duration)?,
                reserve_for: refunds.value("reserve_for", "15m", interval)?,
            })
        })?;
        let (delivery, limits) = (root.section("x402", x402::read)?, root.section("limits", x402::read_limits)?);
        let policy = root.section("matching", |matching| {
            Ok(Policy {
                payment_window: matching.value("payment_window", "24h", duration)?,
                refund_window: matching.value("refund_window", "48h", duration)?,
                refund_lookback: matching.value("refund_lookback", "7d", duration)?,
                late_window: matching.value("late_window", "30d", duration)?,
                skew: matching.value("skew", "5m", duration)?,
                grace: matching.value("grace", "10m", duration)?,
                deadline_notice: matching.value("deadline_notice", "24h", duration)?,
                oldest_first: matching.value("oldest_first", "false", flag)?,
                unmatched_min,
                adopt,
                wallets,
                refunds,
                delivery,
                limits,
            })
        })?;
        let books = root.section("books", accounting::read)?;
        let stripe = root.section("stripe", stripe::read)?;
        root.finish()?;
        if chain.rpc_urls.len() > MAX_ENDPOINTS {
            bail!("chain.rpc_urls: has a limit of {MAX_ENDPOINTS} entries");
        }
        Ok(Self {
            chain,
            database_url: Secret(database_url),
            listen,
            api,
            watch,
            since: None,
            policy,
            stripe,
            books,
            alerts,
        })
    }

    /// Applies `--rpc-url`, which replaces the configured nodes.
    pub fn use_nodes(&mut self, urls: &[String]) -> anyhow::Result<()> {
        if !urls.is_empty() {
            let urls = urls.iter().map(|url| rpc_url(url).map_err(|cause| anyhow!("--rpc-url: {cause}")));
            self.chain.rpc_urls = urls.collect::<Result<_, _>>()?;
        }
        Ok(())
    }
}

fn read_file(path: &Path) -> anyhow::Result<String> {
    use std::io::Read;
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        bail!("is over the limit of 64 MiB");
    }
    crate::files::decode_text(&bytes).map_err(anyhow::Error::msg)
}

fn read_chain(chain: &mut Section) -> anyhow::Result<ChainConfig> {
    let network = chain.value("chain_id", &BASE.chain_id.to_string(), |text| {
        (text.parse().ok().and_then(Network::by_chain_id))
            .ok_or_else(|| format!("{} is neither 8453 (Base) nor 84532 (Base Sepolia)", quote(text)))
    })?;
    let mut rpc_urls = chain.list("rpc_urls", rpc_url)?;
    if rpc_urls.is_empty() {
        rpc_urls.push(rpc_url(network.public_rpc_url).map_err(anyhow::Error::msg)?);
    }
    Ok(ChainConfig {
        network,
        rpc_urls,
        start_block: chain
            .optional("start_block", |text| text.parse().map(|block: crate::domain::Quantity| block.0))?,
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

fn text(text: &str) -> Result<String, String> {
    Ok(text.to_owned())
}

fn flag(text: &str) -> Result<bool, String> {
    text.to_ascii_lowercase().parse().map_err(|_| format!("{} is neither true nor false", quote(text)))
}

pub fn side(text: &str) -> Result<Side, String> {
    text.trim_end_matches('s').parse().map_err(|_| format!("{} is neither sales nor purchases", quote(text)))
}

fn positive(text: &str) -> Result<u32, String> {
    u32::from_str(text).ok().filter(|&n| n > 0).ok_or_else(|| format!("{} is not a whole number from 1", quote(text)))
}

fn interval(text: &str) -> Result<Duration, String> {
    let span = duration(text)?;
    if span < Duration::from_millis(10) { Err("must be at least 10ms".into()) } else { Ok(span) }
}

pub fn socket_address(text: &str) -> Result<SocketAddr, String> {
    (text.replace("localhost", "127.0.0.1").parse())
        .map_err(|_| format!("{} is not an IP address and port, such as 127.0.0.1:8402", quote(text)))
}

fn rpc_url(text: &str) -> Result<Secret<Url>, String> {
    url_with_scheme(text, &["https", "http", "wss", "ws"])
}

/// The error never repeats the text, which may hold a key.
fn url_with_scheme(text: &str, schemes: &[&str]) -> Result<Secret<Url>, String> {
    (Url::parse(text).ok().filter(|url| schemes.contains(&url.scheme())).map(Secret))
        .ok_or_else(|| format!("is not a URL that starts with {}://", schemes.join("://, ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(toml: &str) -> String {
        format!("{:#}", Config::parse(toml, []).unwrap_err())
    }

    #[test]
    fn the_example_states_the_defaults_and_its_commented_keys_load() {
        let example = include_str!("../../config.example.toml");
        assert_eq!(
            format!("{:?}", Config::parse(example, []).unwrap()),
            format!("{:?}", Config::parse("", []).unwrap())
        );

        let lines =
            example.lines().map(|line| line.strip_prefix('#').filter(|key| !key.starts_with(' ')).unwrap_or(line));
        let all = Config::parse(&lines.collect::<Vec<_>>().join("\n"), []).unwrap();
        assert_eq!((all.chain.start_block, all.alerts.channels.len()), (Some(70_000_000), 5));
    }

    #[test]
    fn the_environment_beats_the_file() {
        let variables = [
            ("SETTLEWATCH__CHAIN__CONFIRMATIONS", "12"),
            ("SETTLEWATCH__CHAIN__RPC_URLS", "http://127.0.0.1:1, ws://127.0.0.1:2"),
        ];
        let config =
            Config::parse("[chain]\nconfirmations = 'finalized'", variables.map(|(k, v)| (k.into(), v.into())));
        let chain = config.unwrap().chain;
        assert_eq!((chain.confirmations, chain.rpc_urls.len()), (Confirmations::Count(12), 2));
    }

    #[test]
    fn any_value_can_come_from_a_file() {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str, text: &str| {
            std::fs::write(folder.path().join(name), text).unwrap();
            folder.path().join(name).display().to_string()
        };
        let nodes = file("nodes", "\u{feff}http://127.0.0.1:1/a\r\n\r\nws://127.0.0.1:2/b\r\n");
        let variable = ("SETTLEWATCH__ALERTS__SLACK__URL_FILE".into(), file("slack", "http://127.0.0.1:3/c\n"));
        let config = Config::parse(&format!("chain.rpc_urls_file = '{nodes}'"), [variable]).unwrap();
        assert_eq!(config.chain.rpc_urls.iter().map(|url| url.0.path()).collect::<Vec<_>>(), ["/a", "/b"]);
        assert_eq!(config.alerts.channels[0].destination.identity(), "slack http://127.0.0.1:3/c");

        let path = |toml: &str, key: &str, value: &str| {
            let config = Config::parse(toml, [(format!("SETTLEWATCH__CHAIN__{key}"), value.to_owned())]).unwrap();
            config.chain.rpc_urls[0].0.path().to_owned()
        };
        assert_eq!(path(&format!("chain.rpc_urls_file = '{nodes}'"), "RPC_URLS", "http://127.0.0.1/env"), "/env");
        assert_eq!(path("chain.rpc_urls = ['http://127.0.0.1/toml']", "RPC_URLS_FILE", &nodes), "/a");

        for (keys, expected) in [
            (format!("rpc_urls_file = '{}'", file("empty", "\n")), "chain.rpc_urls_file: its file is empty"),
            (format!("rpc_urls_file = '{}'", file("bad", "hunter2")), "chain.rpc_urls[1]: is not a URL"),
            ("rpc_urls_file = 'http://127.0.0.1/hunter2'".into(), "chain.rpc_urls_file: its file cannot be read"),
            (format!("rpc_urls_file = '{nodes}'\nrpc_urls = 'ws://127.0.0.1'"), "chain.rpc_urls_file: is given beside"),
        ] {
            let error = error(&format!("[chain]\n{keys}"));
            assert!(error.starts_with(expected) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_pasted_line_reads_like_a_typed_one() {
        let config = Config::parse("[matching]\rgrace\u{a0}=\u{a0}'5M'\r", []).unwrap();
        assert_eq!(config.policy.grace, Duration::from_secs(300));
    }

    #[test]
    fn errors_name_the_key_and_the_cure() {
        assert!(error("[chain]\npol_interval = '1s'").contains("did you mean chain.poll_interval"));
        assert!(error("[matchng]\ngrace = '1s'").contains("did you mean matching"));
        assert!(error("[matching]\ngrace = 10").starts_with("matching.grace: \"10\" is not a duration"));
        assert!(
            error("[[alerts.webhook]]\nurl = 'http://127.0.0.1'").contains("alerts.webhook[1].secret: is required")
        );
    }

    #[test]
    fn errors_never_repeat_a_secret() {
        for toml in ["[chain]\nrpc_urls = ['node.test/hunter2']", "[chain]\nrpc_urls = [https://node.test/hunter2]"] {
            assert!(!error(toml).contains("hunter2"), "{}", error(toml));
        }
    }
}
