//! A long line of wallets, each rotated to the next, against one a tenth as long.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::LEAD_IN;
use crate::Run;
use crate::books::Counts;
use crate::install::Install;
use crate::load::Times;
use crate::node::{Node, PRESENT, Sales};

const LINKS: u64 = 10_000;
const TRIALS: usize = 3;
const STEPS: [&str; 2] = ["posted and matched", "a refund check"];

pub fn measure(run: &Run) -> Result<()> {
    let short = run.sized(LINKS / 10);
    let trials = |links| (0..TRIALS).map(|_| time(run, links)).collect::<Result<Vec<_>>>();
    let trials = [trials(short)?, trials(10 * short)?];
    for (step, what) in STEPS.iter().enumerate() {
        let median =
            |trials: &Vec<[Duration; 2]>| Times::from_iter(trials.iter().map(|trial| trial[step])).percentile(50);
        let [few, many] = trials.each_ref().map(median);
        let figure = format!("{:.1} times: median {many:.1} ms against {few:.1} ms", many / few);
        run.row(format!("{} linked successors, against {short}: {what}", 10 * short), figure);
    }
    Ok(())
}

/// The first wallet has paid an order, so the check must follow the line to its end.
fn time(run: &Run, links: u64) -> Result<[Duration; STEPS.len()]> {
    let (sale, head) = (Sales::new("sale", 1, PRESENT), PRESENT + 100);
    let (first, books) = (sale.counterparty(0), Counts::default().with(&sale));
    let node = Node::start(0, &[sale], PRESENT - LEAD_IN)?;
    let mut install = Install::new(run, "successors", &node)?;
    let daemon = install.start("/readyz")?;
    daemon.post_orders(&sale)?;
    node.jump_to(head);
    daemon.wait_for_books(head, &books)?;

    let records = (0..links).map(|link| first.plus(link).rotated_record(PRESENT + 50, first.plus(link + 1)));
    let (records, mut client, began) = (Vec::from_iter(records), daemon.client()?, Instant::now());
    client.post_all("/v1/wallets", records.into_iter())?;
    daemon.catch_up(head)?;
    let to_post = began.elapsed();
    let check: Value = client.post_json("/v1/refunds/check", &json!({"order_id": sale.order_id(0)}).to_string())?;
    let (to_check, last) = (began.elapsed() - to_post, first.plus(links).to_string());

    let names_last = check["destination"].as_str().is_some_and(|address| address.eq_ignore_ascii_case(&last));
    ensure!(names_last, "the check does not name the last successor, {last}: {check}");
    daemon.wait_for_books(head, &books)?;
    daemon.expect_listed("/v1/wallets", links)?;
    daemon.stop()?;
    Ok([to_post, to_check])
}
