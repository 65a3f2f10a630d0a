//! Imports, exports, monthly reports and the journal.

mod exports;
mod imports;
mod months;

use reqwest::Method;

use crate::support::daemon::Daemon;
use crate::support::http::{self, Reply};

fn upload(daemon: &Daemon, path: &str, file: impl Into<Vec<u8>>) -> Reply {
    http::send(daemon.request(Method::POST, &format!("/v1/imports/{path}")).body(file.into()))
}

pub fn csv_rows(text: &str) -> Vec<std::collections::BTreeMap<String, String>> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().collect::<Result<_, _>>().unwrap()
}
