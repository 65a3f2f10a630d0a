//! One payer's equal payments, early and late.

use std::ops::Range;
use std::time::Instant;

use anyhow::Result;
use serde_json::Value;

use super::LEAD_IN;
use crate::Run;
use crate::daemon::{Daemon, Install};
use crate::load::{Times, sleep_until};
use crate::node::{BLOCK_TIME, Node, PRESENT, SLOTS_PER_BLOCK, Sales};
use crate::progress::{Progress, wait_for};

const EARLY: u64 = 100;
const LATE: u64 = 100_000;
/// This many on either side are timed too.
const NEIGHBOURS: u64 = 20;
const BLOCKS_APART: u64 = 5;
const BATCH: usize = 5_000;

pub fn measure(run: &Run) -> Result<()> {
    let late = run.sized(LATE).max(2 * EARLY);
    let twins = Sales::new("twin", late + NEIGHBOURS + 1, PRESENT);
    let sales = Sales { payers: 1, cents: Some(1), slots_apart: BLOCKS_APART * SLOTS_PER_BLOCK, ..twins };
    let node = Node::start(0, sales, PRESENT - LEAD_IN)?;
    let mut install = Install::new(run, "busy-payer", &node)?;
    install.poll_fast();
    let daemon = install.start("/readyz")?;

    let (mut loaded, mut early_medians) = (0, None);
    for middle in [EARLY, late] {
        let timed = middle - NEIGHBOURS..middle + NEIGHBOURS + 1;
        load(&daemon, &node, &sales, loaded..timed.start)?;
        loaded = timed.end;
        let medians = time(&daemon, &node, &sales, timed)?;
        let early = *early_medians.get_or_insert(medians);
        for ((what, median), early) in ["post its order", "block to paid"].into_iter().zip(medians).zip(early) {
            let figure = format!("median {median:.1} ms, {:.2} times the {}st", median / early, EARLY + 1);
            run.row(format!("One payer's equal payment {}: {what}", middle + 1), figure);
        }
    }
    daemon.expect_count("orders", "paid", sales.count)?;
    daemon.stop()
}

fn load(daemon: &Daemon, node: &Node, sales: &Sales, numbers: Range<u64>) -> Result<()> {
    let mut progress = Progress::new("loading equal payments");
    for first in numbers.clone().step_by(BATCH) {
        let end = numbers.end.min(first + BATCH as u64);
        daemon.post_orders(sales, first..end)?;
        node.jump_to(sales.block(end - 1));
        daemon.catch_up(sales.block(end - 1))?;
        progress.report(|| format!("{end} of {}", numbers.end));
    }
    Ok(())
}

/// The median milliseconds to post an order, and from its payment's block to `paid`, at five sales a second.
fn time(daemon: &Daemon, node: &Node, sales: &Sales, numbers: Range<u64>) -> Result<[f64; 2]> {
    let (mut client, mut progress) = (daemon.client()?, Progress::new("timing equal payments"));
    let (mut to_post, mut to_pay) = (Vec::new(), Vec::new());
    for sale in numbers {
        let (began, path) = (Instant::now(), format!("/v1/orders/{}", sales.order_id(sale)));
        client.post("/v1/orders", &sales.order(sale))?;
        to_post.push(began.elapsed());

        // The pause varies, so that blocks meet the polls at every phase.
        sleep_until(began + BLOCK_TIME / 4 + BLOCK_TIME / 200 * (sale * 7 % 20) as u32);
        let mined = Instant::now();
        node.jump_to(sales.block(sale));
        wait_for(&path, || {
            let order: Value = client.get_json(&path)?;
            Ok((order["status"] != "paid").then(|| order["status"].to_string()))
        })?;
        to_pay.push(mined.elapsed());
        progress.report(|| path);
        sleep_until(began + BLOCK_TIME);
    }
    Ok([to_post, to_pay].map(|times| Times::from_iter(times).percentile(50)))
}
