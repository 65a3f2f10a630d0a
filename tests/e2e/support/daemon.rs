//! A running daemon, seen through its API.

use std::process::Command;

use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use super::http::{self, Reply};
use super::install::BINARY;
use super::process::{Finished, Process};
use super::runtime::eventually;

/// Dropping it is `kill -9`.
pub struct Daemon {
    pub process: Process,
    pub url: String,
    /// What the first start kept in its file. Empty for the demo, and where a key was made before that start.
    pub key: String,
}

impl Daemon {
    #[track_caller]
    pub fn listening(mut process: Process) -> Self {
        let url = format!("http://{}", process.address_after("listening on http://"));
        let file =
            process.folder.as_ref().and_then(|folder| std::fs::read_to_string(folder.join("settlewatch.key")).ok());
        Self { process, url, key: file.unwrap_or_default().trim().to_owned() }
    }

    #[track_caller]
    pub fn demo() -> Self {
        let mut process = Process::spawn(Command::new(BINARY).args(["demo", "--listen", "127.0.0.1:0"]));
        Self { url: format!("http://{}", process.address_after("curl http://")), process, key: String::new() }
    }

    /// Sends SIGTERM and expects a clean exit.
    #[track_caller]
    pub fn stop(self) -> Finished {
        self.process.terminate().expect_code(0)
    }

    /// With the first key, unless the caller adds another.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.as_stranger(method, path);
        if self.key.is_empty() { request } else { request.bearer_auth(&self.key) }
    }

    pub fn as_stranger(&self, method: Method, path: &str) -> RequestBuilder {
        http::request(method, &format!("{}{path}", self.url))
    }

    #[track_caller]
    pub fn try_get(&self, path: &str) -> Reply {
        http::send(self.request(Method::GET, path))
    }

    #[track_caller]
    pub fn try_post(&self, path: &str, body: &Value) -> Reply {
        http::send(self.request(Method::POST, path).json(body))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.try_get(path).success()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Value {
        self.try_post(path, body).success()
    }

    #[track_caller]
    pub fn patch(&self, path: &str, body: &Value) -> Value {
        http::send(self.request(Method::PATCH, path).json(body)).success()
    }

    /// Approves an address with another key than the first.
    #[track_caller]
    pub fn approve(&self, key: &str, approval: &Value) {
        http::send(self.request(Method::POST, "/v1/approvals").bearer_auth(key).json(approval)).success();
    }

    /// Every item of a list.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        let first_page = format!("{path}{}limit=1000", if path.contains('?') { '&' } else { '?' });
        self.pages(&first_page).concat()
    }

    /// Follows `next` from a path that has a query.
    #[track_caller]
    pub fn pages(&self, first_page: &str) -> Vec<Vec<Value>> {
        let mut page = self.get(first_page);
        let mut pages = Vec::new();
        loop {
            pages.push(std::mem::take(page["data"].as_array_mut().unwrap()));
            let Some(cursor) = page["next"].as_str() else { return pages };
            page = self.get(&format!("{first_page}&{}", serde_urlencoded::to_string([("cursor", cursor)]).unwrap()));
        }
    }

    /// Waits until `block` is final and nothing is outstanding, so that the books are not provisional.
    #[track_caller]
    pub fn wait_for_final(&self, block: u64) {
        self.wait_until("/v1/status", &format!("block {block} to be final"), |status| {
            status["caught_up"] == true && status["final_block"].as_u64() >= Some(block)
        });
    }

    #[track_caller]
    pub fn wait_for_scanned(&self, block: u64) {
        let what = format!("block {block} to be scanned");
        self.wait_until("/v1/status", &what, |status| status["scanned_block"].as_u64() >= Some(block));
    }

    /// Waits for the record at `path` to have a status, and returns it.
    #[track_caller]
    pub fn wait_for_status(&self, path: &str, status: &str) -> Value {
        self.wait_until(path, &format!("{path} to be {status}"), |record| record["status"] == status)
    }

    /// Waits until the chain has been read as far back as the record at `path` needs.
    #[track_caller]
    pub fn wait_for_history(&self, path: &str) {
        self.wait_until(path, &format!("the history of {path}"), |record| record["history"] == "scanned");
    }

    /// Waits for an open alert of that kind, and returns it.
    #[track_caller]
    pub fn wait_for_alert(&self, kind: &str) -> Value {
        eventually(kind, || {
            let alerts = self.list("/v1/alerts");
            alerts.iter().find(|alert| alert["kind"] == kind).cloned().ok_or_else(|| format!("{alerts:?}"))
        })
    }

    #[track_caller]
    pub fn wait_until(&self, path: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(what, || {
            let answer = self.get(path);
            if holds(&answer) { Ok(answer) } else { Err(answer.to_string()) }
        })
    }

    /// Sorted, with one for each alert.
    #[track_caller]
    pub fn open_alert_kinds(&self) -> Vec<String> {
        let mut kinds: Vec<_> =
            self.list("/v1/alerts").iter().map(|alert| alert["kind"].as_str().unwrap().to_owned()).collect();
        kinds.sort();
        kinds
    }

    /// Waits until the series of a metric that carry all of `labels` sum to `expected`. No series at all is not a zero.
    #[track_caller]
    pub fn wait_for_metric(&self, name: &str, labels: &[(&str, &str)], expected: f64) {
        eventually(&format!("{name}{labels:?} to be {expected}"), || {
            let text = self.try_get("/metrics").text;
            let series: Vec<_> = text.lines().filter(|line| line.split(['{', ' ']).next() == Some(name)).collect();
            let values: Vec<f64> = (series.iter())
                .filter(|line| labels.iter().all(|(label, value)| line.contains(&format!("{label}=\"{value}\""))))
                .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
                .collect();
            if !values.is_empty() && values.iter().sum::<f64>() == expected { Ok(()) } else { Err(series.join("\n")) }
        });
    }
}
