//! A restart, the match API and the intake of orders, on a daemon that holds the history.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::Run;
use crate::history::Loaded;
use crate::load::{Load, Times};
use crate::node::Sales;

const RESTARTS: usize = 3;
const CONNECTIONS: usize = 64;
const QUESTIONS_PER_SECOND: u32 = 2_000;
const SECONDS: u64 = 10;
/// More than the chain makes while the questions are asked.
const PAYING_BLOCKS: u64 = 500;
const ORDERS_PER_BATCH: u64 = 1_000;
const BATCH_CONNECTIONS: usize = 4;

#[derive(Deserialize)]
struct Answer<'a> {
    verdict: &'a str,
}

pub fn restart(run: &Run, Loaded { install, node, books, .. }: &mut Loaded) -> Result<()> {
    let restart = |_| {
        let began = Instant::now();
        let daemon = install.start("/readyz")?;
        let took = began.elapsed();
        daemon.wait_for_books(node.head(), books)?;
        daemon.stop().map(|()| took)
    };
    let times: Times = (0..RESTARTS).map(restart).collect::<Result<_>>()?;
    let [median, most] = [50, 100].map(|percent| times.percentile(percent));
    run.row("Restart to ready", format!("median {median:.0} ms, most {most:.0} ms, of {RESTARTS}"));
    Ok(())
}

/// Asks about refunds drawn at random from the whole history, while each block pays an order. Each must be found.
pub fn matches(run: &Run, Loaded { install, node, books, .. }: &mut Loaded) -> Result<()> {
    let history = run.history();
    let refunded: Vec<u64> = history.refunded().collect();
    ensure!(!refunded.is_empty(), "the history is too small to hold a refund");
    let live =
        Sales { parties: history.parties, has_busy_party: true, ..Sales::new("live", PAYING_BLOCKS, node.head() + 1) };
    let daemon = install.start("/readyz")?;
    daemon.post_orders(&live)?;
    daemon.wait_for_books(node.head(), &books.clone().orders("pending", live.count))?;
    *books = books.clone().with(&live);
    node.add(live);
    node.run();

    let by_id: fn(&Sales, u64) -> String = |sales, sale| format!(r#"{{"refund_id":"{}"}}"#, sales.refund_id(sale));
    let seconds = run.samples(SECONDS);
    let load = Load {
        door: daemon.door.clone(),
        connections: CONNECTIONS,
        requests: seconds * u64::from(QUESTIONS_PER_SECOND),
        longest: Duration::from_secs(2 * seconds),
        per_second: Some(QUESTIONS_PER_SECOND),
    };
    let mut rows = Vec::new();
    let asked = [(0, "id", by_id), (load.requests, "description", Sales::description)].into_iter().try_for_each(
        |(seed, how, question)| {
            // The same questions twice, which tells the disk's share from the rest.
            for round in ["first asked", "asked again"] {
                let outcome = load.run(|client, number| {
                    let question =
                        question(&history, refunded[fastrand::Rng::with_seed(seed + number).usize(..refunded.len())]);
                    let Answer { verdict } = serde_json::from_slice(client.post("/v1/match", &question)?)?;
                    ensure!(verdict == "found", "{question} is {verdict}");
                    Ok(())
                })?;
                let figure = format!("{}, at {:.0} a second", outcome.times.summary(), outcome.per_second());
                rows.push((format!("`POST /v1/match` by {how}, {round}"), figure));
            }
            anyhow::Ok(())
        },
    );
    // Even after a wrong answer the orders get paid, since the next measure expects that.
    node.jump_to(live.last_block());
    asked?;
    daemon.wait_for_books(node.head(), books)?;
    rows.into_iter().for_each(|(measure, figure)| run.row(measure, figure));
    daemon.stop()
}

/// New orders of the history's payers, as fast as they are acknowledged.
pub fn intake(run: &Run, Loaded { install, node, books, .. }: &mut Loaded) -> Result<()> {
    let daemon = install.start("/readyz")?;
    daemon.wait_for_books(node.head(), books)?;
    let ways = [("singly", CONNECTIONS, 1), ("in arrays", BATCH_CONNECTIONS, ORDERS_PER_BATCH)];
    for ((how, connections, size), name) in ways.into_iter().zip(["single", "batched"]) {
        let sales = Sales { parties: run.history().parties, slots_apart: 1, ..Sales::new(name, u64::MAX, node.head()) };
        let longest = Duration::from_secs(run.samples(SECONDS));
        let load = Load { door: daemon.door.clone(), connections, requests: u64::MAX / 2, longest, per_second: None };
        let outcome = load.run(|client, number| match size {
            1 => client.post("/v1/orders", &sales.order(number)).map(drop),
            _ => client.post_all("/v1/orders", (number * size..(number + 1) * size).map(|sale| sales.order(sale))),
        })?;
        *books = books.clone().orders("pending", outcome.times.count() as u64 * size);
        daemon.wait_for_books(node.head(), books)?;
        let figure = format!("{:.0} a second; {}", outcome.per_second() * size as f64, outcome.times.summary());
        run.row(format!("Orders taken {how}, from {connections} clients"), figure);
    }
    daemon.stop()
}
