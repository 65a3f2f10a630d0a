//! A blocking HTTP client.

use std::sync::LazyLock;

use reqwest::header::{AUTHORIZATION, HeaderMap};
use reqwest::{Client, Method, RequestBuilder};
use serde_json::Value;

use super::runtime::{PATIENCE, block_on};

static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    #[allow(deprecated, reason = "reqwest wants a TLS provider, though the tests use no TLS")]
    rustls::crypto::ring::default_provider().install_default().unwrap();
    Client::builder().no_proxy().timeout(PATIENCE).build().unwrap()
});

pub fn request(method: Method, url: &str) -> RequestBuilder {
    CLIENT.request(method, url)
}

pub fn try_send(request: RequestBuilder) -> reqwest::Result<Reply> {
    let mut request = request.build()?;
    // Of two keys, only the one that a test has added is sent.
    if let Some(last) = request.headers().get_all(AUTHORIZATION).into_iter().next_back().cloned() {
        request.headers_mut().insert(AUTHORIZATION, last);
    }
    block_on(async {
        let response = CLIENT.execute(request).await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Reply { status, headers, text: response.text().await? })
    })
}

#[track_caller]
pub fn send(request: RequestBuilder) -> Reply {
    try_send(request).unwrap()
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The JSON body of a success.
    #[track_caller]
    pub fn success(&self) -> Value {
        assert!(self.is_success(), "{} {}", self.status, self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    /// The body of an RFC 9457 error with that status.
    #[track_caller]
    pub fn problem(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        let problem: Value = serde_json::from_str(&self.text).unwrap();
        assert_eq!(problem["status"], status);
        assert!(problem["title"].is_string() && problem["detail"].is_string(), "{problem}");
        problem
    }
}
