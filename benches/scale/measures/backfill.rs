//! From the start of the process to every transfer stored, and what that takes on disk.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use crate::Run;
use crate::books::Counts;
use crate::history::{self, Loaded};
use crate::node::{Node, PRESENT, SHOP, Sales};

fn row(run: &Run, sales: &Sales, outcome: &str, took: Duration, megabytes: u64) {
    let transfers = history::transfers(sales);
    let figure = format!("{:.0} a second, {took:.2?}, at most {megabytes} MB", transfers as f64 / took.as_secs_f64());
    run.row(format!("Backfill of {transfers} transfers, {outcome}"), figure);
}

pub fn matched(run: &Run, Loaded { cost, .. }: &mut Loaded) -> Result<()> {
    row(run, &run.history(), "stored and matched", cost.backfill, cost.backfill_megabytes);
    Ok(())
}

pub fn disk(run: &Run, Loaded { cost, .. }: &mut Loaded) -> Result<()> {
    let paid = run.history().paid().count() as u64;
    let figure = format!("{} bytes, {} MB in all", cost.bytes / paid, cost.bytes / 1_000_000);
    run.row(format!("Disk for each of {paid} paid orders"), figure);
    Ok(())
}

pub fn with_no_orders(run: &Run) -> Result<()> {
    let sales = run.history();
    let node = Node::start(0, &[sales], PRESENT)?;
    let mut install = history::install(run, "store", &node, &[sales])?;
    let began = Instant::now();
    let daemon = install.start("/healthz")?;
    daemon.wait_for_books(PRESENT, &Counts::default())?;
    let (took, megabytes) = (began.elapsed(), daemon.peak_megabytes()?);
    daemon.expect_listed("/v1/transfers", history::transfers(&sales))?;
    row(run, &sales, "stored with no orders", took, megabytes);
    daemon.stop()
}

/// Serves the same chain to another indexer, and prints what that should find.
pub fn serve(run: &Run, port: u16) -> Result<Infallible> {
    let sales = run.history();
    let node = Node::start(port, &[sales], PRESENT)?;
    let chain = json!({
        "url": format!("http://{}", node.server.address), "payee": SHOP.to_string(),
        "first_block": sales.block(0), "last_block": sales.last_block(),
        "transfers": history::transfers(&sales), "payments": sales.paid().count(),
    });
    println!("{chain}");
    loop {
        std::thread::park();
    }
}
