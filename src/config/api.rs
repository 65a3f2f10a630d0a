//! The `[api]` section.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use settlewatch_core::domain::quote;
use url::Url;

use super::section::Section;
use super::values::{interval, positive, socket_address, url_with_scheme};

#[derive(Clone, Debug)]
pub struct ApiConfig {
    /// Where other instances reach this one.
    pub advertise_url: Option<Url>,
    pub limits: ApiLimits,
}

#[derive(Clone, Copy, Debug)]
pub struct ApiLimits {
    pub max_body_mib: usize,
    pub max_nesting: usize,
    pub max_batch: usize,
    pub max_connections: usize,
    pub requests_per_second: u32,
    pub failed_sign_ins_per_minute: u32,
    pub client_timeout: Duration,
}

impl ApiLimits {
    pub fn max_body_bytes(&self) -> usize {
        self.max_body_mib << 20
    }
}

pub fn read(api: &mut Section) -> Result<(SocketAddr, ApiConfig)> {
    let listen = api.value("listen", "127.0.0.1:8402", socket_address)?;
    let advertise_url = api.optional("advertise_url", origin)?;
    let limits = ApiLimits {
        max_body_mib: api.value("max_body_mib", "16", count(1, 1_024))?,
        // Below this, a record with the deepest metadata would be refused. Above it, serde_json refuses.
        max_nesting: api.value("max_nesting", "64", count(20, 127))?,
        max_batch: api.value("max_batch", "10000", count(1, 1_000_000))?,
        max_connections: api.value("max_connections", "800", count(1, 1_000_000))?,
        requests_per_second: api.value("requests_per_second", "10000", positive)?,
        failed_sign_ins_per_minute: api.value("failed_sign_ins_per_minute", "10", positive)?,
        client_timeout: api.value("client_timeout", "30s", interval)?,
    };
    Ok((listen, ApiConfig { advertise_url, limits }))
}

pub(super) fn count(least: usize, most: usize) -> impl Fn(&str) -> Result<usize, String> {
    move |text| {
        (text.parse().ok().filter(|count| (least..=most).contains(count)))
            .ok_or_else(|| format!("{} is not a whole number from {least} to {most}", quote(text)))
    }
}

fn origin(text: &str) -> Result<Url, String> {
    let url = url_with_scheme(text, &["http", "https"])?.0;
    let is_bare = url.as_str().trim_end_matches('/') == url.origin().ascii_serialization();
    if is_bare { Ok(url) } else { Err("must be a host and port alone, such as http://10.0.0.5:8402".into()) }
}
