//! A year of sales, loaded as it would have come, and the daemon's memory and restart on top of it.

use std::time::Instant;

use anyhow::Result;

use super::{LEAD_IN, serving};
use crate::Run;
use crate::daemon::{Daemon, Install, batches};
use crate::load::Times;
use crate::node::{BLOCKS_A_DAY, Node, PRESENT, Refunds, SLOTS_PER_BLOCK, Sales};
use crate::progress::Progress;

const ORDERS: u64 = 10_000_000;
const OPEN_ORDERS: u64 = 100_000;
const BLOCKS: u64 = 365 * BLOCKS_A_DAY;
/// The last sale is older than the default `wallets.watch_for`.
const LAST_BLOCK: u64 = PRESENT - 92 * BLOCKS_A_DAY;
/// A prime, so that refunds go to all payers alike.
pub(super) const REFUND_EVERY: u64 = 101;
/// The load also stops if the daemon grows to this.
const MOST_MEGABYTES: u64 = 14_000;
const RESTARTS: usize = 3;

pub fn measure(run: &Run) -> Result<()> {
    let count = run.sized(ORDERS);
    let mut history = Sales {
        slots_apart: BLOCKS * SLOTS_PER_BLOCK / count,
        paid_percent: run.options.paid,
        refunds: Refunds::OneIn(REFUND_EVERY),
        ..Sales::new("old", count, LAST_BLOCK - BLOCKS)
    };
    let node = Node::start(0, history, history.first_block - LEAD_IN)?;
    let mut install = Install::new(run, "history", &node)?;
    // Payers would be read for 90 days and then forgotten. The load skips that, and so do the restarts: under other
    // settings the daemon would be matching every book again while it is timed.
    install.set("wallets.watch_for", "0s");
    install.poll_fast();
    let daemon = install.start("/readyz")?;

    let began = Instant::now();
    load_wallets(&daemon, &history)?;
    history.count = load_sales(run, &install, &daemon, &node, &history)?;
    // Of the same payers. Once the chain runs, each block pays one of them.
    let open = Sales { payers: history.payers, ..Sales::new("open", run.sized(OPEN_ORDERS), PRESENT + 1) };
    node.set_sales(&[history, open]);
    node.jump_to(PRESENT);
    daemon.wait_for_final(PRESENT)?;
    daemon.post_orders(&open, 0..open.count)?;
    // A failed check fails the measure, but the other figures are still worth their load.
    let mut outcome = daemon.catch_up(PRESENT);
    let took = began.elapsed();

    let count =
        |holds: fn(&Sales, u64) -> bool| (0..history.count).filter(|&sale| holds(&history, sale)).count() as u64;
    let (paid, refunded) = (count(Sales::is_paid), count(Sales::is_refunded));
    let size = format!("{} orders, {paid} paid, {refunded} refunds, {} wallets", history.count, history.payers);
    run.row(format!("Load a history of {size}"), format!("{took:.0?}, {:.2} GB on disk", install.gigabytes()));
    memory(run, &daemon, &format!("after the load, with {} open orders", open.count))?;
    outcome = outcome.and(daemon.expect_count("orders", "paid", paid));
    outcome = outcome.and(daemon.expect_count("refunds", "settled", refunded));

    install.unset("chain.poll_interval");
    daemon.stop()?;
    if run.options.hold {
        eprintln!("  loaded; press Enter to measure");
        std::io::stdin().read_line(&mut String::new())?;
    }
    let daemon = restart(run, &mut install)?;
    outcome = outcome.and_then(|()| daemon.catch_up(PRESENT));
    memory(run, &daemon, "after a restart")?;

    node.run();
    outcome = outcome.and(serving::matches(run, &daemon, &history));
    memory(run, &daemon, "after the questions")?;
    outcome.and(serving::intake(run, &daemon, history.payers))?;
    daemon.stop()
}

fn load_wallets(daemon: &Daemon, history: &Sales) -> Result<()> {
    let (mut client, mut progress) = (daemon.client()?, Progress::new("loading wallets"));
    for batch in batches(0..history.payers) {
        let payers = batch.clone().map(|sale| history.payer(sale));
        let records = payers.map(|payer| match payer.is_rotating() {
            true => payer.rotated_record(LAST_BLOCK + BLOCKS_A_DAY),
            false => payer.active_record(),
        });
        client.post_all("/v1/wallets", records)?;
        progress.report(|| format!("{} of {}", batch.end, history.payers));
    }
    Ok(())
}

/// Posts each batch while the daemon reads the transfers of the one before. Returns how many sales are in.
fn load_sales(run: &Run, install: &Install, daemon: &Daemon, node: &Node, history: &Sales) -> Result<u64> {
    let (mut progress, mut head) = (Progress::new("loading orders"), history.first_block - LEAD_IN);
    for batch in batches(0..history.count) {
        daemon.post_orders(history, batch.clone())?;
        let refunded = batch.clone().filter(|&sale| history.is_refunded(sale));
        daemon.client()?.post_all("/v1/refunds", refunded.map(|sale| history.refund(sale)))?;
        daemon.wait_for_final(head)?;
        head = history.block(batch.end) - 1;
        node.jump_to(head);

        let (elapsed, gigabytes, [megabytes, _]) = (progress.elapsed(), install.gigabytes(), daemon.megabytes()?);
        let left = elapsed.mul_f64((history.count - batch.end) as f64 / batch.end as f64);
        let state = format!("{} of {}, {gigabytes:.1} GB, {megabytes} MB resident", batch.end, history.count);
        progress.report(|| format!("{state}, about {left:.0?} to go"));
        let is_late = run.options.load_for.is_some_and(|longest| elapsed > longest);
        if is_late || gigabytes > run.options.most_disk || megabytes > MOST_MEGABYTES {
            eprintln!("  the load stops at a limit of time, disk or memory: {state}");
            return Ok(batch.end);
        }
    }
    Ok(history.count)
}

fn restart(run: &Run, install: &mut Install) -> Result<Daemon> {
    let mut times = Vec::new();
    let daemon = loop {
        let began = Instant::now();
        let daemon = install.start("/readyz")?;
        times.push(began.elapsed());
        if times.len() == RESTARTS {
            break daemon;
        }
        daemon.stop()?;
    };
    let times = Times::from_iter(times);
    let [median, most] = [50, 100].map(|percent| times.percentile(percent));
    run.row("Restart to ready", format!("median {median:.0} ms, most {most:.0} ms, of {RESTARTS}"));
    Ok(daemon)
}

fn memory(run: &Run, daemon: &Daemon, when: &str) -> Result<()> {
    let [now, peak] = daemon.megabytes()?;
    run.row(format!("Memory {when}"), format!("{now} MB resident, at most {peak} MB"));
    Ok(())
}
