//! The report of the open month that holds the whole history.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use settlewatch_core::domain::Amount;

use crate::Run;
use crate::history::Loaded;
use crate::load::Times;
use crate::node::{PRESENT, Sales, time_of, tokens};

const SAMPLES: usize = 5;

pub fn measure(run: &Run, Loaded { install, node, books, .. }: &mut Loaded) -> Result<()> {
    let (sales, path) = (run.history(), format!("/v1/months/{}", time_of(PRESENT).strftime("%Y-%m")));
    install.poll_once_a_block();
    let daemon = install.start("/readyz")?;
    daemon.wait_for_books(node.head(), books)?;
    let (mut client, mut times) = (daemon.client()?, Vec::new());
    for _ in 0..SAMPLES {
        let began = Instant::now();
        let report: Value = client.get_json(&path)?;
        times.push(began.elapsed());
        expect_flow(&report, "payments", &sales, sales.paid())?;
        expect_flow(&report, "refunds", &sales, sales.refunded())?;
    }
    let first = times[0].as_secs_f64() * 1e3;
    let figure = format!("median {:.1} ms, first {first:.1} ms, of {SAMPLES}", Times::from_iter(times).percentile(50));
    run.row(format!("An open month's report with {} orders", sales.count), figure);
    daemon.stop()
}

fn expect_flow(report: &Value, name: &str, sales: &Sales, numbers: impl Iterator<Item = u64>) -> Result<()> {
    let (count, units) = numbers.fold((0_u64, 0), |(count, units), sale| (count + 1, units + sales.price(sale)));
    let mut flows = report["assets"][0]["flows"].as_array().into_iter().flatten();
    let flow = flows.find(|flow| flow["flow"] == name).with_context(|| format!("the report has no {name}"))?;
    // Money out is negative.
    let amount = flow["amount"].as_str().unwrap_or_default().trim_start_matches('-').parse::<Amount>();
    let is_right = flow["count"] == count && amount == tokens(units).parse();
    ensure!(is_right, "the report has {flow}, not {count} for {}", tokens(units));
    Ok(())
}
