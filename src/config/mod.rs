//! Settings: a TOML file, then `SETTLEWATCH__SECTION__KEY` variables, then flags.

pub mod accounting;
pub mod alerts;
pub mod api;
mod chain;
pub mod destinations;
pub mod link;
mod policy;
mod section;
pub mod stripe;
pub mod values;

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use settlewatch_chain::ChainConfig;
use settlewatch_core::domain::{Address, Secret};
use settlewatch_core::matching::Policy;
use settlewatch_files::small_file;

use section::Section;
use values::{side, text};

const MAX_FILE_MIB: u64 = 64;
const MAX_ENDPOINTS: usize = 32;

#[derive(Clone, Debug)]
pub struct Config {
    pub chain: ChainConfig,
    pub database_url: Secret<String>,
    pub listen: SocketAddr,
    pub api: api::ApiConfig,
    pub link: link::LinkConfig,
    /// The API serves loopback with no key. Only the demo sets it.
    pub is_open: bool,
    pub watch: Vec<Address>,
    /// `--since`: how far before the first start to read.
    pub since: Option<Duration>,
    pub policy: Policy,
    pub stripe: stripe::StripeConfig,
    pub books: accounting::BooksConfig,
    pub alerts: alerts::AlertsConfig,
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
        let variables = Vec::from_iter(variables);
        let mut root = Section::root(&toml, variables.clone())?;
        let chain = root.section("chain", chain::read)?;
        let database_url =
            root.section("database", |database| database.value("url", "sqlite://settlewatch.db", text))?;
        let (listen, api) = root.section("api", api::read)?;
        let link = root.section("link", link::read)?;
        let (watch, adopt) =
            root.section("watch", |watch| Ok((watch.list("addresses", str::parse)?, watch.optional("adopt", side)?)))?;
        let (alerts, unmatched_min) = root.section("alerts", |section| {
            Ok((alerts::read(section)?, section.optional("unmatched_min", str::parse)?))
        })?;
        let policy = policy::read(&mut root, adopt, unmatched_min)?;
        let books = root.section("books", accounting::read)?;
        let stripe = root.section("stripe", stripe::read)?;
        // No error, since Kubernetes makes such variables for a service named `settlewatch-api`.
        for (name, _) in variables.iter().filter(|(name, _)| root.is_near_miss(name)) {
            eprintln!("warning: {} is ignored; settings are named SETTLEWATCH__SECTION__KEY", name.escape_debug());
        }
        root.finish()?;
        Ok(Self {
            chain,
            database_url: Secret(database_url),
            listen,
            api,
            link,
            is_open: false,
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
            let urls = urls.iter().map(|url| chain::rpc_url(url).map_err(|cause| anyhow!("--rpc-url: {cause}")));
            self.chain.rpc_urls = urls.collect::<Result<_, _>>()?;
            self.chain.uses_public_nodes = false;
        }
        Ok(())
    }
}

fn read_file(path: &Path) -> anyhow::Result<String> {
    settlewatch_files::decode_text(&small_file::read(path, MAX_FILE_MIB)?).map_err(anyhow::Error::msg)
}

#[cfg(test)]
mod tests {
    use settlewatch_chain::Confirmations;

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
        assert_eq!((all.chain.start_block, all.alerts.channels.len()), (Some(70_000_000), 6));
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
    fn keyless_endpoints_are_named_and_a_configured_one_never_is() {
        let mut config = Config::parse("", []).unwrap();
        let notice = config.chain.public_nodes_notice().unwrap();
        assert!(notice.contains("base.gateway.tenderly.co, mainnet.base.org, ") && notice.contains("--rpc-url"));
        config.use_nodes(&["http://127.0.0.1/key".to_owned()]).unwrap();
        assert_eq!(config.chain.public_nodes_notice(), None);
    }

    #[test]
    fn an_index_of_another_chain_is_refused() {
        let error = error("chain.index_urls = ['http://127.0.0.1/api?chainid=1&apikey=hunter2']");
        assert_eq!(error, "chain.index_urls[1]: names another chain than Base, which is 8453");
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
    fn errors_say_when_the_value_is_the_environments() {
        for (key, value, expected) in [
            ("RPC_URLS_FILE", "", "chain.rpc_urls_file (set in the environment): is empty"),
            ("RPC_URLS", "ws://127.0.0.1,nothing", "chain.rpc_urls[2] (set in the environment): is not a URL"),
            ("POLL_INTERVAL", "soon", "chain.poll_interval (set in the environment): \"soon\" is not"),
            ("POL_INTERVAL", "1s", "chain.pol_interval (set in the environment): is not a known key"),
        ] {
            let error = Config::parse("", [(format!("SETTLEWATCH__CHAIN__{key}"), value.to_owned())]).unwrap_err();
            assert!(error.to_string().starts_with(expected), "{error}");
        }
    }

    #[test]
    fn errors_say_when_a_section_or_a_clash_is_the_environments() {
        let error = |names: &[&str]| {
            let variables = names.iter().map(|name| (format!("SETTLEWATCH__{name}"), "x".to_owned()));
            Config::parse("", variables).unwrap_err().to_string()
        };
        assert_eq!(
            error(&["DATABSE__URL"]),
            "databse (set in the environment): is not a known key; did you mean database?"
        );
        assert_eq!(
            error(&["DATABASE__URL", "DATABASE__URL_FILE"]),
            "database.url_file (set in the environment): is given beside database.url; keep one of them"
        );
    }

    #[test]
    fn errors_never_repeat_a_secret() {
        for toml in ["[chain]\nrpc_urls = ['node.test/hunter2']", "[chain]\nrpc_urls = [https://node.test/hunter2]"] {
            assert!(!error(toml).contains("hunter2"), "{}", error(toml));
        }
    }
}
