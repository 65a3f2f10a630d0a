//! The history that most measures rest on, and its load into a daemon.

use std::time::{Duration, Instant};

use anyhow::Result;
use settlewatch_core::domain::Side;

use crate::Run;
use crate::books::Counts;
use crate::install::Install;
use crate::node::{BLOCKS_A_DAY, Node, PRESENT, Party, Refunds, SHOP, SLOTS_PER_BLOCK, Sales};

pub const ORDERS: u64 = 1_000_000;
/// A prime, so that refunds go to all counterparties alike.
const REFUND_EVERY: u64 = 101;
/// By the present, every abandoned order has expired.
const QUIET_BLOCKS: u64 = 2 * BLOCKS_A_DAY;
const FIRST_MERCHANT: Party = Party(1 << 32);

/// One order a block, of which 95% are paid. One payer has half of them, and each of the others has ten.
pub fn sales(count: u64) -> Sales {
    Sales {
        parties: count.div_ceil(20),
        has_busy_party: true,
        paid_percent: 95,
        refunds: Refunds::OneIn(REFUND_EVERY),
        ..Sales::new("sale", count, PRESENT - QUIET_BLOCKS - count)
    }
}

/// The same with the shop as the buyer, in slots that its sales leave free.
pub fn purchases(count: u64) -> Sales {
    let sales = sales(count);
    let first_slot = sales.first_slot + SLOTS_PER_BLOCK / 4;
    Sales { name: "purchase", side: Side::Purchase, first_party: FIRST_MERCHANT, first_slot, ..sales }
}

pub fn transfers(sales: &Sales) -> u64 {
    (sales.paid().count() + sales.refunded().count()) as u64
}

/// An install that reads the shop's transfers from the history's first block on.
pub fn install(run: &Run, name: &str, node: &Node, history: &[Sales]) -> Result<Install> {
    let mut install = Install::new(run, name, node)?;
    install.set("chain.start_block", history.iter().map(|sales| sales.block(0)).min().unwrap_or(PRESENT));
    install.set("watch.addresses", [SHOP.to_string()]);
    Ok(install)
}

/// A history that is stored and matched, with its daemon stopped.
pub struct Loaded {
    pub install: Install,
    pub node: Node,
    /// What the books say now. A measure that adds records adds them here.
    pub books: Counts,
    pub cost: Cost,
}

pub struct Cost {
    /// From the start of the process, with the records stored already, until the books are right.
    pub backfill: Duration,
    pub backfill_megabytes: u64,
    /// Processor time, for taking the records and for the backfill.
    pub daemon_time: Duration,
    pub server_time: Duration,
    /// How much the database grew.
    pub bytes: u64,
}

/// Posts the records while the node is down, so that the backfill can be timed by itself.
pub fn load(run: &Run, name: &str, history: &[Sales]) -> Result<Loaded> {
    let node = Node::start(0, history, PRESENT)?;
    let mut install = install(run, name, &node, history)?;
    let books = history.iter().fold(Counts::default(), Counts::with);
    node.set_down(true);
    install.start("/healthz")?.stop()?;
    let (empty_bytes, idle_server_time) = (install.database_bytes()?, install.server_processor_time()?);

    let daemon = install.start("/healthz")?;
    for sales in history {
        daemon.post_orders(sales)?;
        daemon.client()?.post_all("/v1/refunds", sales.refunded().map(|sale| sales.refund(sale)))?;
    }
    let intake_time = daemon.processor_time()?;
    daemon.stop()?;
    node.set_down(false);

    let began = Instant::now();
    let daemon = install.start("/healthz")?;
    daemon.wait_for_books(PRESENT, &books)?;
    let (backfill, backfill_megabytes) = (began.elapsed(), daemon.peak_megabytes()?);
    let daemon_time = intake_time + daemon.processor_time()?;
    let server_time = install.server_processor_time()?.saturating_sub(idle_server_time);
    daemon.stop()?;
    let bytes = install.database_bytes()?.saturating_sub(empty_bytes);
    Ok(Loaded { install, node, books, cost: Cost { backfill, backfill_megabytes, daemon_time, server_time, bytes } })
}
