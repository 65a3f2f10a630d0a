//! Peak resident memory, where it could follow the size of the books.

use anyhow::{Context, Result, ensure};

use super::LEAD_IN;
use crate::Run;
use crate::books::Counts;
use crate::history::Loaded;
use crate::install::Install;
use crate::node::{Node, PRESENT, Party, SHOP, Sales};
use crate::process::run_to_end;

const OPEN_ORDERS: u64 = 1_000_000;
const DUST_TRANSFERS: u64 = 1_000_000;
/// Apart from the payers of any order that is paid.
const FIRST_IDLE_PAYER: Party = Party(1 << 33);

/// Orders that are never paid, half of them of one payer.
pub(super) fn open_orders_at(run: &Run, block: u64) -> Sales {
    let count = run.sized(OPEN_ORDERS);
    let (first_party, parties) = (FIRST_IDLE_PAYER, count.div_ceil(20));
    Sales { slots_apart: 0, first_party, parties, has_busy_party: true, ..Sales::new("open", count, block) }
}

pub fn open_orders(run: &Run) -> Result<()> {
    let open = open_orders_at(run, PRESENT);
    let node = Node::start(0, &[], PRESENT)?;
    let mut install = Install::new(run, "open-orders", &node)?;
    let daemon = install.start("/readyz")?;
    daemon.post_orders(&open)?;
    node.jump_to(PRESENT + 1);
    daemon.wait_for_books(PRESENT + 1, &Counts::default().orders("pending", open.count))?;
    run.row(format!("Peak memory with {} open orders", open.count), format!("{} MB", daemon.peak_megabytes()?));
    daemon.stop()
}

/// Each transfer is of the smallest unit, from a new address, with no authorization. A sale after them must be paid.
pub fn dust(run: &Run) -> Result<()> {
    let count = run.sized(DUST_TRANSFERS);
    let dust = Sales {
        slots_apart: 1,
        first_party: FIRST_IDLE_PAYER,
        parties: count,
        units: Some(1),
        is_authorized: false,
        ..Sales::new("dust", count, PRESENT)
    };
    let sale = Sales::new("sale", 1, dust.last_block() + 1);
    let node = Node::start(0, &[dust, sale], PRESENT - LEAD_IN)?;
    let mut install = Install::new(run, "dust", &node)?;
    install.set("watch.addresses", [SHOP.to_string()]);
    let daemon = install.start("/readyz")?;
    daemon.catch_up(node.head())?;
    daemon.post_orders(&sale)?;
    node.jump_to(sale.last_block());
    daemon.wait_for_books(node.head(), &Counts::default().with(&sale))?;
    let megabytes = daemon.peak_megabytes()?;
    daemon.expect_listed("/v1/transfers", count + 1)?;
    run.row(format!("Peak memory after {count} dust transfers"), format!("{megabytes} MB"));
    daemon.stop()
}

/// `verify` fails if it finds a difference.
pub fn verify(run: &Run, Loaded { install, .. }: &mut Loaded) -> Result<()> {
    let (orders, output) = (format!("{} orders", run.history().count), install.path("verify.txt"));
    let usage = run_to_end(&mut install.command("verify")?, &output).context("verify")?;
    let said = std::fs::read_to_string(output)?;
    ensure!(said.contains(&format!(" {orders}")), "verify did not rebuild {orders}: {said:.500}");
    let figure = format!("{} MB, {:.2?} of processor time", usage.peak_megabytes, usage.processor_time);
    run.row(format!("Peak memory in `verify` of {orders}"), figure);
    Ok(())
}
