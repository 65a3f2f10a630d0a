//! The match API and the intake of orders, on a daemon that holds the history and follows the chain.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use super::history::REFUND_EVERY;
use crate::Run;
use crate::daemon::Daemon;
use crate::load::Load;
use crate::node::{PRESENT, Sales};

const CONNECTIONS: usize = 64;
const QUESTIONS_PER_SECOND: u32 = 2_000;
const SECONDS: u64 = 10;
const ORDERS_PER_BATCH: u64 = 1_000;
const BATCH_CONNECTIONS: usize = 4;

#[derive(Deserialize)]
struct Answer<'a> {
    verdict: &'a str,
}

/// Asks about refunds drawn at random from the whole history. Each must be found.
pub fn matches(run: &Run, daemon: &Daemon, history: &Sales) -> Result<()> {
    let refunded: Vec<u64> =
        (0..history.count).step_by(REFUND_EVERY as usize).filter(|&sale| history.is_refunded(sale)).collect();
    ensure!(!refunded.is_empty(), "the history is too small to hold a refund");
    let by_id: fn(&Sales, u64) -> String = |sales, sale| format!(r#"{{"refund_id":"{}"}}"#, sales.refund_id(sale));
    let seconds = run.samples(SECONDS);
    let load = Load {
        door: daemon.door.clone(),
        connections: CONNECTIONS,
        requests: seconds * u64::from(QUESTIONS_PER_SECOND),
        longest: Duration::from_secs(2 * seconds),
        per_second: Some(QUESTIONS_PER_SECOND),
    };
    let first_wrong = OnceLock::new();
    for (seed, how, question) in [(0, "refund_id", by_id), (load.requests, "description", Sales::description)] {
        // The same questions twice, which tells the disk's share from the rest.
        for round in ["first asked", "asked again"] {
            let outcome = load.run(|client, number| {
                let sale = refunded[fastrand::Rng::with_seed(seed + number).usize(..refunded.len())];
                let question = question(history, sale);
                let Answer { verdict } = serde_json::from_slice(client.post("/v1/match", &question)?)?;
                if verdict != "found" {
                    first_wrong.get_or_init(|| format!("{question} is {verdict}"));
                }
                Ok(())
            })?;
            let figure = format!("{}, at {:.0} a second", outcome.times.summary(), outcome.per_second());
            run.row(format!("`POST /v1/match` by {how}, {round}, while following"), figure);
        }
    }
    if let Some(wrong) = first_wrong.get() {
        bail!("{wrong}");
    }
    Ok(())
}

/// New orders of the history's payers, as fast as they are acknowledged.
pub fn intake(run: &Run, daemon: &Daemon, payers: u64) -> Result<()> {
    let longest = Duration::from_secs(run.samples(SECONDS));
    let load = |connections| Load {
        door: daemon.door.clone(),
        connections,
        requests: u64::MAX / 2,
        longest,
        per_second: None,
    };
    let sales = |name| Sales { payers, slots_apart: 1, ..Sales::new(name, u64::MAX, PRESENT) };

    let singles = sales("single");
    let outcome = load(CONNECTIONS).run(|client, sale| client.post("/v1/orders", &singles.order(sale)).map(drop))?;
    let figure = format!("{:.0} a second; {}", outcome.per_second(), outcome.times.summary());
    run.row(format!("Orders taken singly, from {CONNECTIONS} clients"), figure);

    // These go on from the last payer, so that none is still in memory from its single order.
    let (batched, start) = (sales("batched"), outcome.times.count() as u64);
    let outcome = load(BATCH_CONNECTIONS).run(|client, batch| {
        let first = start + batch * ORDERS_PER_BATCH;
        client.post_all("/v1/orders", (first..first + ORDERS_PER_BATCH).map(|sale| batched.order(sale)))
    })?;
    let figure = format!("{:.0} a second", outcome.per_second() * ORDERS_PER_BATCH as f64);
    run.row(format!("Orders taken in batches of {ORDERS_PER_BATCH}, from {BATCH_CONNECTIONS} clients"), figure);
    Ok(())
}
