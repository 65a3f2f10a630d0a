//! A restart, the match API and the intake of orders, on a daemon that holds the history.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::Run;
use crate::daemon::Daemon;
use crate::history::Loaded;
use crate::load::{Load, Outcome, Times};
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
    install.poll_once_a_block();
    let daemon = install.start("/readyz")?;
    daemon.post_orders(&live)?;
    daemon.wait_for_books(node.head(), &books.clone().orders("pending", live.count))?;
    *books = books.clone().with(&live);
    node.add(live);
    node.run();

    let by_id = |sale| format!(r#"{{"refund_id":"{}"}}"#, history.refund_id(sale));
    let described = |sale| history.description(sale);
    let asked = ask(run, &daemon, &refunded, 0, by_id)
        .and_then(|by_id| Ok([("id", by_id), ("description", ask(run, &daemon, &refunded, 1 << 32, described)?)]));
    // Even after a wrong answer the orders get paid, since the next measure expects that.
    node.jump_to(live.last_block());
    let asked = asked?;
    daemon.wait_for_books(node.head(), books)?;
    for (how, outcomes) in asked {
        for (round, outcome) in ["first asked", "asked again"].into_iter().zip(outcomes) {
            let figure = format!("{}, at {:.0} a second", outcome.times.summary(), outcome.per_second());
            run.row(format!("`POST /v1/match` by {how}, {round}"), figure);
        }
    }
    daemon.stop()
}

/// Asks the same questions twice, which tells the disk's share from the rest.
fn ask(
    run: &Run,
    daemon: &Daemon,
    sales: &[u64],
    seed: u64,
    question: impl Fn(u64) -> String + Sync,
) -> Result<[Outcome; 2]> {
    let seconds = run.samples(SECONDS);
    let load = Load {
        door: daemon.door.clone(),
        connections: CONNECTIONS,
        requests: seconds * u64::from(QUESTIONS_PER_SECOND),
        longest: Duration::from_secs(2 * seconds),
        per_second: Some(QUESTIONS_PER_SECOND),
    };
    let round = || {
        load.run(|client, number| {
            let question = question(sales[fastrand::Rng::with_seed(seed + number).usize(..sales.len())]);
            let Answer { verdict } = serde_json::from_slice(client.post("/v1/match", &question)?)?;
            ensure!(verdict == "found", "{question} is {verdict}");
            Ok(())
        })
    };
    Ok([round()?, round()?])
}

/// New orders of the history's payers, as fast as they are acknowledged.
pub fn intake(run: &Run, Loaded { install, node, books, .. }: &mut Loaded) -> Result<()> {
    install.poll_once_a_block();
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
