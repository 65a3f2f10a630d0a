//! The processor time that the history's load took, against `settlewatch reconcile` on the same facts.

use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::Run;
use crate::books::Counts;
use crate::history::Loaded;
use crate::install::Install;
use crate::node::{Event, PRESENT, Sales, Transfer, time_of, tokens};
use crate::process::run_to_end;

pub fn measure(run: &Run, Loaded { install, cost, .. }: &mut Loaded) -> Result<()> {
    let (sales, report) = (run.history(), install.path("report.json"));
    write_facts(install, &sales)?;
    let mut command = install.command("reconcile")?;
    command.args(["--orders", "orders.csv", "--refunds", "refunds.csv", "--transfers", "transfers.csv"]);
    command.args(["--format", "json", "--as-of", &time_of(PRESENT).to_string()]);
    let baseline = run_to_end(&mut command, &report).context("reconcile")?.processor_time;
    let (counts, expected) = (count_statuses(&report)?, Counts::default().with(&sales));
    ensure!(counts == expected, "reconcile reports {counts}, not {expected}");

    let (daemon, server) = (cost.daemon_time, cost.server_time);
    let times = (daemon + server).div_duration_f64(baseline);
    let figure =
        format!("{times:.1} times `reconcile`: daemon {daemon:.2?}, server {server:.2?}, against {baseline:.2?}");
    run.row(format!("Processor time to take, store and match {} orders", sales.count), figure);
    Ok(())
}

/// In CSV, which `reconcile` reads fastest.
fn write_facts(install: &Install, sales: &Sales) -> Result<()> {
    let orders = (0..sales.count).map(|sale| {
        let (id, Transfer { from, to, units, .. }) = (sales.order_id(sale), sales.payment(sale));
        format!("{id},{from},{to},{},{}", tokens(units), time_of(sales.block(sale)))
    });
    write_csv(&install.path("orders.csv"), "id,payer,payee,amount,created_at", orders)?;

    let refunds = sales.refunded().map(|sale| {
        let (id, order_id) = (sales.refund_id(sale), sales.order_id(sale));
        format!("{id},{order_id},{},{}", tokens(sales.price(sale)), time_of(sales.block(sale)))
    });
    write_csv(&install.path("refunds.csv"), "id,order_id,amount,approved_at", refunds)?;

    let payments = sales.paid().map(|sale| sales.payment(sale));
    let transfers = payments.chain(sales.refunded().map(|sale| sales.repayment(sale))).map(|transfer| {
        let (hash, index, block) = (transfer.tx_hash(), transfer.log_index(Event::Transfer), transfer.block());
        let Transfer { from, to, units, .. } = transfer;
        format!("{hash},{index},{block},{},{from},{to},{},{}", time_of(block), tokens(units), transfer.nonce())
    });
    write_csv(
        &install.path("transfers.csv"),
        "tx_hash,log_index,block_number,timestamp,from,to,amount,nonce",
        transfers,
    )
}

fn write_csv(path: &Path, header: &str, mut rows: impl Iterator<Item = String>) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "{header}")?;
    rows.try_for_each(|row| writeln!(file, "{row}"))?;
    Ok(file.flush()?)
}

fn count_statuses(report: &Path) -> Result<Counts> {
    #[derive(Deserialize)]
    struct Report {
        orders: Vec<Record>,
        refunds: Vec<Record>,
    }

    #[derive(Deserialize)]
    struct Record {
        status: String,
    }

    let report: Report = serde_json::from_reader(BufReader::new(File::open(report)?))?;
    let counts = report.orders.iter().fold(Counts::default(), |counts, order| counts.orders(&order.status, 1));
    Ok(report.refunds.iter().fold(counts, |counts, refund| counts.refunds(&refund.status, 1)))
}
