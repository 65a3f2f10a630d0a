//! Calls the API of the daemon that runs on this installation.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::{Method, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use settlewatch_chain::http_client;
use settlewatch_files::report::wrapped;
use url::Url;

use super::{Settings, installation};
use crate::config::Config;
use crate::daemon::on_this_host;
use crate::key_file;
use crate::store::Store;

const KEY_VARIABLE: &str = "SETTLEWATCH_KEY";
const URL_VARIABLE: &str = "SETTLEWATCH_URL";
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Api {
    url: Url,
    key_file: Option<PathBuf>,
}

async fn daemon_url(store: &Store) -> Result<Option<Url>> {
    if let Some(leader) = store.leader().await? {
        return Ok(leader.notice.url.map(|url| url.parse()).transpose()?);
    }
    let Some(address) = store.api_address().await? else { return Ok(None) };
    Ok(Some(format!("http://{}", on_this_host(address)).parse()?))
}

impl Api {
    pub async fn of(config: &Config, store: &Store) -> Result<Self> {
        let url = daemon_url(store).await?.context("the daemon is still starting")?;
        Ok(Self { url, key_file: Some(key_file::path(config)?) })
    }

    /// For a command that only a running daemon can carry out.
    pub async fn of_running(settings: &Settings) -> Result<Self> {
        if let Ok(url) = std::env::var(URL_VARIABLE) {
            let url =
                url.parse().with_context(|| format!("{URL_VARIABLE} is no URL, such as http://127.0.0.1:8402"))?;
            // This installation's key file is for its own daemon alone.
            return Ok(Self { url, key_file: None });
        }
        let (config, store) = installation::open(settings).await?;
        ensure!(
            installation::is_running(&config).await?,
            "this command needs the daemon; start it with `settlewatch run`"
        );
        Self::of(&config, &store).await
    }

    /// `path` may have a query. An answer that is no success becomes an error.
    pub async fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Response> {
        let (url, address) = (self.url.join(path)?, self.url.authority());
        let mut request = http_client::new(&url)?.request(method, url).timeout(PATIENCE);
        if let Some(token) = std::env::var(KEY_VARIABLE).ok().or_else(|| key_file::read(self.key_file.as_ref()?)) {
            request = request.bearer_auth(token.trim());
        }
        let request = if let Some(body) = body { request.json(&body) } else { request };
        let response = (request.send().await)
            .map_err(|error| anyhow!("the daemon at {address} did not answer: {}", http_client::cause(error)))?;
        match response.status() {
            status if status.is_success() => Ok(response),
            StatusCode::UNAUTHORIZED => {
                let file = self.key_file.as_ref().map(|file| format!(" or in {}", file.display())).unwrap_or_default();
                bail!("the daemon wants a valid API key; put one in {KEY_VARIABLE}{file}")
            }
            _ => bail!("{}", text(&response.json::<Value>().await?["detail"])),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        Ok(self.call(Method::GET, path, None).await?.json().await?)
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        Ok(self.call(Method::POST, path, Some(json!(body))).await?.json().await?)
    }

    /// Every page of a list that takes no filter.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let (mut all, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(from) = cursor {
            let mut page: Value = self.get(&format!("{path}?cursor={from}")).await?;
            all.extend(serde_json::from_value::<Vec<T>>(page["data"].take())?);
            cursor = page["next"].as_str().map(str::to_owned);
        }
        Ok(all)
    }
}

/// A user's id as one step of a path.
pub fn step(id: &str) -> String {
    url::form_urlencoded::byte_serialize(id.as_bytes()).collect::<String>().replace('+', "%20")
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn say_entry(title: &str, message: &str) {
    say!("  {title}");
    wrapped(message, 95).into_iter().for_each(|line| say!("    {line}"));
}
