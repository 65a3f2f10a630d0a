//! The `[link]` section.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use url::Url;

use super::api::{ApiLimits, count};
use super::section::Section;
use super::values::{positive, socket_address, url_with_scheme};

/// A person's browser sends a few hundred bytes, and reads a few thousand.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct LinkConfig {
    /// With `None`, there are no links.
    pub listen: Option<SocketAddr>,
    /// Where payers reach that listener.
    pub url: Option<Url>,
    requests_per_second: u32,
    max_connections: usize,
}

impl LinkConfig {
    pub fn limits(&self, api: ApiLimits) -> ApiLimits {
        let Self { requests_per_second, max_connections, .. } = *self;
        ApiLimits { requests_per_second, max_connections, client_timeout: CLIENT_TIMEOUT, ..api }
    }
}

pub fn read(link: &mut Section) -> Result<LinkConfig> {
    let config = LinkConfig {
        listen: link.optional("listen", socket_address)?,
        url: link.optional("url", base_url)?,
        requests_per_second: link.value("requests_per_second", "100", positive)?,
        max_connections: link.value("max_connections", "100", count(1, 1_000_000))?,
    };
    let is_everywhere = config.listen.is_some_and(|address| address.ip().is_unspecified());
    ensure!(config.url.is_some() || !is_everywhere, "link.url: is required, since link.listen names no one address");
    Ok(config)
}

fn base_url(text: &str) -> Result<Url, String> {
    let url = url_with_scheme(text, &["https", "http"])?.0;
    let is_bare = url.query().is_none() && url.fragment().is_none() && url.username().is_empty();
    if is_bare {
        Ok(url)
    } else {
        Err("must be a host, and perhaps a path, such as https://refunds.example.com".into())
    }
}
