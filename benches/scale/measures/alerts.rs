//! From a block turning final at the node to its alert's arrival at a webhook.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Context, Result};
use axum::response::IntoResponse;
use serde_json::Value;

use super::LEAD_IN;
use super::memory::open_orders_at;
use crate::Run;
use crate::books::Counts;
use crate::http::Server;
use crate::install::Install;
use crate::load::Times;
use crate::node::{BLOCK_TIME, Node, PRESENT, Refunds, Sales};
use crate::progress::wait_for;

const SAMPLES: u64 = 300;
const REFUND_DELAY: u64 = 1_000;
/// Blocks that pass at the usual pace before the first sample.
const WARM_UP: u64 = 10;
const SECRET: &str = "whsec_YSBrZXkgZm9yIHRoZSBiZW5jaG1hcmsncyB3ZWJob29r";

/// When each refund's alert first arrived.
type Arrivals = Arc<Mutex<HashMap<String, Instant>>>;

fn webhook(arrivals: Arrivals) -> Result<Server> {
    Server::start(0, move |body| {
        let (now, event) = (Instant::now(), serde_json::from_slice::<Value>(&body).unwrap_or_default());
        let is_ours = event["type"] == "alert.opened" && event["data"]["kind"] == "refund_stale_wallet";
        if let Some(refund_id) = event["data"]["refund_id"].as_str().filter(|_| is_ours) {
            arrivals.lock().unwrap().entry(refund_id.to_owned()).or_insert(now);
        }
        ().into_response()
    })
}

/// Each block holds one recorded refund to a wallet that has rotated, which is an alert with no grace.
pub fn measure(run: &Run) -> Result<()> {
    let samples = run.samples(SAMPLES);
    let sales =
        Sales { parties: samples, refunds: Refunds::AllAfter(REFUND_DELAY), ..Sales::new("sale", samples, PRESENT) };
    let open = open_orders_at(run, PRESENT + REFUND_DELAY);
    let node = Node::start(0, &[sales], PRESENT - LEAD_IN)?;
    let arrivals = Arrivals::default();
    let webhook = webhook(arrivals.clone())?;

    let mut install = Install::new(run, "alerts", &node)?;
    let url = format!("http://{}", webhook.address);
    install.set_toml("alerts.webhook", format!("[{{ url = '{url}', secret = '{SECRET}', statuses = 'none' }}]"));
    let daemon = install.start("/readyz")?;
    daemon.post_orders(&sales)?;
    let start = PRESENT + REFUND_DELAY - WARM_UP;
    node.jump_to(start);
    daemon.catch_up(start)?;
    let mut client = daemon.client()?;
    let payers = (0..samples).map(|sale| sales.counterparty(sale));
    client.post_all(
        "/v1/wallets",
        payers.map(|payer| payer.rotated_record(PRESENT + SAMPLES + 10, payer.plus(SAMPLES))),
    )?;
    client.post_all("/v1/refunds", (0..samples).map(|sale| sales.refund(sale)))?;
    daemon.post_orders(&open)?;
    let orders = Counts::default().orders("paid", samples).orders("pending", open.count);
    daemon.wait_for_books(start, &orders.clone().refunds("pending", samples))?;

    let began = node.run();
    wait_for("the alerts", || {
        let count = arrivals.lock().unwrap().len() as u64;
        Ok((count < samples).then(|| format!("{count} of {samples}")))
    })?;
    let arrivals = arrivals.lock().unwrap().clone();
    let delay = |sale: u64| {
        let turned_final = began + BLOCK_TIME * (WARM_UP + sale) as u32;
        let arrival = arrivals.get(&sales.refund_id(sale)).context("an alert names another refund")?;
        arrival.checked_duration_since(turned_final).context("an alert came before its block")
    };
    let times: Times = (0..samples).map(delay).collect::<Result<_>>()?;
    daemon.wait_for_books(node.head(), &orders.refunds("stranded", samples))?;
    run.row(format!("Final block to webhook, with {} open orders", open.count), times.summary());
    daemon.stop()
}
