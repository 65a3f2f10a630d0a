//! Reads the kinds of value that several sections take.

use std::net::SocketAddr;
use std::str::FromStr;
use std::time::Duration;

use settlewatch_core::domain::{Secret, Side, duration, quote};
use url::Url;

pub(super) fn text(text: &str) -> Result<String, String> {
    Ok(text.to_owned())
}

pub(super) fn flag(text: &str) -> Result<bool, String> {
    text.to_ascii_lowercase().parse().map_err(|_| format!("{} is neither true nor false", quote(text)))
}

pub fn side(text: &str) -> Result<Side, String> {
    text.trim_end_matches('s').parse().map_err(|_| format!("{} is neither sales nor purchases", quote(text)))
}

pub(super) fn positive(text: &str) -> Result<u32, String> {
    u32::from_str(text).ok().filter(|&n| n > 0).ok_or_else(|| format!("{} is not a whole number from 1", quote(text)))
}

pub(super) fn interval(text: &str) -> Result<Duration, String> {
    let span = duration(text)?;
    if span < Duration::from_millis(10) { Err("must be at least 10ms".into()) } else { Ok(span) }
}

pub fn socket_address(text: &str) -> Result<SocketAddr, String> {
    (text.replace("localhost", "127.0.0.1").parse())
        .map_err(|_| format!("{} is not an IP address and port, such as 127.0.0.1:8402", quote(text)))
}

/// The error never repeats the text, which may hold a key.
pub(super) fn url_with_scheme(text: &str, schemes: &[&str]) -> Result<Secret<Url>, String> {
    (Url::parse(text).ok().filter(|url| schemes.contains(&url.scheme())).map(Secret))
        .ok_or_else(|| format!("is not a URL that starts with {}://", schemes.join(":// or ")))
}
