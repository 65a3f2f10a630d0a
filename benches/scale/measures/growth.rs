//! A check, a refund and an order on top of a long history, against the same on top of a short one.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use settlewatch_core::domain::Side;

use crate::Run;
use crate::daemon::Daemon;
use crate::history::{self, Loaded, ORDERS};
use crate::http::Client;
use crate::load::{Times, beside_a_writer};
use crate::node::{CENT, Node, Party, SLOTS_PER_BLOCK, Sales};
use crate::progress::{Progress, wait_for};

const FEW_ORDERS: u64 = 1_000;
const SAMPLES: u64 = 30;
/// Over a minute, so that the matcher does not take two samples' orders as made together.
const BLOCKS_APART: u64 = 400;
const OTHER_SHOP: Party = Party(1 << 34);
const STEPS: [&str; 5] = [
    "a refund check",
    "a refund, posted",
    "a refund, from its block to `settled`",
    "an order, posted",
    "an order, from its block to `paid`",
];

/// Who has the long history.
#[derive(Clone, Copy)]
pub enum Subject {
    Payer,
    Buyer,
    Trader,
}

impl Subject {
    fn name(self) -> &'static str {
        match self {
            Self::Payer => "A payer",
            Self::Buyer => "A buyer",
            Self::Trader => "An address that sells and buys",
        }
    }

    /// A history in which the subject has this many orders.
    fn history(self, orders: u64) -> Vec<Sales> {
        match self {
            Self::Payer => vec![history::sales(2 * orders)],
            Self::Buyer => vec![history::purchases(orders)],
            Self::Trader => vec![history::sales(orders / 2), history::purchases(orders / 2)],
        }
    }
}

struct Timings {
    /// For each side of the history, the times of each of `STEPS`.
    sides: Vec<(Side, [Times; STEPS.len()])>,
    other_writer: Times,
}

/// Each history has a database of its own, so that a cost which follows the whole database shows too.
pub fn measure(run: &Run, subject: Subject) -> Result<()> {
    let many = run.sized(ORDERS).max(FEW_ORDERS);
    let (short, long) = (time(run, &subject.history(FEW_ORDERS))?, time(run, &subject.history(many))?);
    let name = format!("{} with {many} orders", subject.name());
    for ((side, short), (_, long)) in short.sides.iter().zip(&long.sides) {
        for ((step, short), long) in STEPS.iter().zip(short).zip(long) {
            let (few, median, most) = (short.percentile(50), long.percentile(50), long.percentile(100));
            let figure =
                format!("{:.2} times: median {median:.1} ms against {few:.1} ms, most {most:.1} ms", median / few);
            run.row(format!("{name}, against {FEW_ORDERS}: {step} ({side})"), figure);
        }
    }
    let figure = format!("{:.1} ms; {}", long.other_writer.percentile(100), long.other_writer.summary());
    run.row(format!("{name}: the longest wait of another writer"), figure);
    Ok(())
}

fn time(run: &Run, history: &[Sales]) -> Result<Timings> {
    let Loaded { mut install, node, books, .. } = history::load(run, "growth", history)?;
    let daemon = install.start("/readyz")?;
    // The other writer shares no address with the history. Its first order has its payee's past read.
    let others =
        Sales { ours: OTHER_SHOP, first_party: OTHER_SHOP.plus(1), ..Sales::new("other", 1 << 30, node.head()) };
    let others = Sales { slots_apart: 0, ..others };
    daemon.client()?.post("/v1/orders", &others.order(0))?;
    let books = books.orders("pending", 1);
    daemon.wait_for_books(node.head(), &books)?;

    let samples = run.samples(SAMPLES);
    let (sides, other_writer) = beside_a_writer(&daemon, &others, || {
        history.iter().map(|old| Ok((old.side, time_steps(&daemon, &node, old, samples)?))).collect()
    })?;

    let added = samples * history.len() as u64;
    let books = books.orders("paid", added).refunds("settled", added).orders("pending", other_writer.count() as u64);
    daemon.wait_for_books(node.head(), &books)?;
    daemon.stop()?;
    Ok(Timings { sides, other_writer })
}

/// Each sample refunds an old order of the busy counterparty, and then makes and pays a new one. All are of one cent.
fn time_steps(daemon: &Daemon, node: &Node, old: &Sales, samples: u64) -> Result<[Times; STEPS.len()]> {
    let run_from = |name, side, first_block| Sales {
        side,
        slots_apart: BLOCKS_APART * SLOTS_PER_BLOCK,
        first_party: old.first_party,
        parties: 1,
        units: Some(CENT),
        ..Sales::new(name, samples, first_block)
    };
    let (name, way_back) = match old.side {
        Side::Sale => ("new-sale", Side::Purchase),
        Side::Purchase => ("new-purchase", Side::Sale),
    };
    let refunds = run_from(name, way_back, node.head() + 1);
    let orders = run_from(name, old.side, node.head() + 2);
    node.add(refunds);
    node.add(orders);

    let (mut client, mut progress) = (daemon.client()?, Progress::new("timing checks, refunds and orders"));
    let mut times = Vec::new();
    for sample in 0..samples {
        // Payments take the oldest of equal orders, which leaves a short history's last ones unpaid.
        let share = old.count * 9 / 10 / samples;
        let order_id = paid_order(&mut client, old, sample * share..(sample + 1) * share)?;
        // Blocks are read up to the refund's own beforehand, so that only one block is timed.
        node.jump_to(refunds.block(sample) - 1);
        daemon.catch_up(node.head())?;
        let (refund, order) = (refunds.refund_of(&order_id, sample), orders.order(sample));
        let refund_path = format!("/v1/refunds/{}", refunds.refund_id(sample));
        let order_path = format!("/v1/orders/{}", orders.order_id(sample));
        times.push([
            timed(|| check(&mut client, &order_id))?,
            timed(|| client.post("/v1/refunds", &refund).map(drop))?,
            time_from_block(&mut client, node, refunds.block(sample), &refund_path, "settled")?,
            timed(|| client.post("/v1/orders", &order).map(drop))?,
            time_from_block(&mut client, node, orders.block(sample), &order_path, "paid")?,
        ]);
        progress.report(|| format!("{} of {samples}", sample + 1));
    }
    Ok(std::array::from_fn(|step| times.iter().map(|sample| sample[step]).collect()))
}

/// Only the daemon knows which of the equal orders it has called paid.
fn paid_order(client: &mut Client, old: &Sales, among: std::ops::Range<u64>) -> Result<String> {
    for id in among.clone().filter(|&sale| old.price(sale) == CENT).map(|sale| old.order_id(sale)) {
        if client.get_json::<Value>(&format!("/v1/orders/{id}"))?["status"] == "paid" {
            return Ok(id);
        }
    }
    bail!("none of the busy counterparty's orders {among:?} is paid")
}

/// Asks again while the daemon says that it is still reading, as a caller would.
fn check(client: &mut Client, order_id: &str) -> Result<()> {
    let question = json!({"order_id": order_id}).to_string();
    wait_for(&format!("a check of {order_id} to say send"), || {
        let answer: Value = client.post_json("/v1/refunds/check", &question)?;
        let mut reasons = answer["reasons"].as_array().into_iter().flatten();
        let is_reading = reasons.any(|reason| reason["code"] == "history_incomplete");
        ensure!(answer["verdict"] == "send" || is_reading, "it says {answer}");
        Ok((answer["verdict"] != "send").then(|| answer.to_string()))
    })
}

fn time_from_block(client: &mut Client, node: &Node, block: u64, path: &str, status: &str) -> Result<Duration> {
    // The pause varies, so that blocks meet the polls at every phase.
    thread::sleep(Duration::from_micros(fastrand::u64(..10_000)));
    timed(|| {
        node.jump_to(block);
        wait_for(&format!("{path} to be {status}"), || {
            let record: Value = client.get_json(path)?;
            Ok((record["status"] != status).then(|| format!("it is {}", record["status"])))
        })
    })
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let began = Instant::now();
    work().map(|()| began.elapsed())
}
