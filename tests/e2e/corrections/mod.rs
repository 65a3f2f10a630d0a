//! Mistakes, their correction, and the record of who did what.

mod audit;
mod books;
mod guards;
mod imports;
mod property;
mod records;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::http::{self, Reply};
use crate::support::records::*;
use crate::support::shop::Shop;

const CAT: [u8; 20] = [0xca; 20];
const THIEF: [u8; 20] = [0x66; 20];

impl Shop {
    /// `request` is a method and a path.
    fn ask(&self, key: &str, request: &str, body: Value) -> Reply {
        self.ask_with(key, request, body, None)
    }

    fn ask_with(&self, key: &str, request: &str, body: Value, header: Option<(&str, &str)>) -> Reply {
        let (method, path) = request.split_once(' ').unwrap();
        let request = self.daemon.as_stranger(method.parse::<Method>().unwrap(), path).bearer_auth(key).json(&body);
        http::send(header.into_iter().fold(request, |request, (name, value)| request.header(name, value)))
    }

    #[track_caller]
    fn owner(&self, request: &str, body: Value) -> Value {
        self.ask(&self.daemon.key, request, body).success()
    }

    fn etag(&self, path: &str) -> String {
        self.daemon.try_get(path).headers["etag"].to_str().unwrap().to_owned()
    }

    fn import(&self, key: &str, kind_and_query: &str, file: &str) -> Reply {
        let request = self.daemon.as_stranger(Method::POST, &format!("/v1/imports/{kind_and_query}"));
        http::send(request.bearer_auth(key).body(file.to_owned()))
    }

    /// Sells `o1`, and sends its refund `r1` after Ann has rotated her wallet.
    fn strand_a_refund(&self) {
        self.sell("o1");
        self.wait(60);
        self.daemon.post("/v1/wallets", &rotation(self.node.now()));
        self.daemon.post("/v1/refunds", &refund("r1", "o1", 10 * DOLLAR, self.node.now()));
        self.wait(5);
        self.node.transfer(SHOP, ANN, 10 * DOLLAR);
        self.settle();
        self.daemon.wait_for_status("/v1/refunds/r1", "stranded");
    }

    fn total(&self, figure: &str) -> Value {
        self.daemon.get("/v1/totals")[figure]["amount"].clone()
    }
}

/// The values of these fields in each item.
fn columns(items: &Value, fields: &[&str]) -> Value {
    let row = |item: &Value| json!(Vec::from_iter(fields.iter().map(|&field| &item[field])));
    items.as_array().unwrap().iter().map(row).collect()
}

fn has(text: &Value, part: &str) -> bool {
    text.as_str().is_some_and(|text| text.contains(part))
}

/// By the wall clock, which snoozes follow.
fn in_an_hour() -> String {
    (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1)).to_string()
}
