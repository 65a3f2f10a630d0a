//! Previews and corrections of old records, and the undoing of a large import.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::Run;
use crate::history::{self, Loaded};
use crate::load::{Times, beside_a_writer};
use crate::node::{Party, Sales, time_of, tokens};

const SAMPLES: u64 = 30;
const LONGEST_SAMPLING: Duration = Duration::from_secs(10);
const IMPORTED_ROWS: u64 = 100_000;
const EARLIER_ORDERS: u64 = 1_000;
const STRANGER: Party = Party(1 << 35);

/// Each mistake is previewed, made and put right, so the books must end as they began.
pub fn measure(run: &Run, Loaded { install, node, books, .. }: &mut Loaded) -> Result<()> {
    install.poll_once_a_block();
    let (sales, daemon) = (run.history(), install.start("/readyz")?);
    daemon.wait_for_books(node.head(), books)?;
    let (mut client, samples) = (daemon.client()?, run.samples(SAMPLES) as usize);
    let refunded = Vec::from_iter(sales.refunded());
    for (whose, parity) in [("a payer with ten orders", 1), ("the busy payer", 0)] {
        let chosen = Vec::from_iter(refunded.iter().copied().filter(|sale| sale % 2 == parity));
        for (kind, field) in [("order", "amount"), ("refund", "amount"), ("order", "payer")] {
            let (began, mut previews, mut corrections) = (Instant::now(), Vec::new(), Vec::new());
            let spread = chosen.iter().step_by(chosen.len().div_ceil(samples).max(1));
            for &sale in spread.take_while(|_| began.elapsed() < LONGEST_SAMPLING) {
                let id = if kind == "order" { sales.order_id(sale) } else { sales.refund_id(sale) };
                let [wrong, right] = match field {
                    "amount" => [10, 1].map(|times| tokens(times * sales.price(sale))),
                    _ => [STRANGER, sales.payment(sale).from].map(|payer| payer.to_string()),
                };
                let mut patch = |query: &str, value: &str| {
                    let (began, body) = (Instant::now(), json!({field: value, "why": "a slip"}).to_string());
                    client.patch(&format!("/v1/{kind}s/{id}{query}"), &body).map(|_| began.elapsed())
                };
                previews.push(patch("?preview=true", &wrong)?);
                corrections.extend([patch("", &wrong)?, patch("", &right)?]);
            }
            daemon.wait_for_books(node.head(), books)?;
            for (what, times) in [("Previewing", previews), ("Correcting", corrections)] {
                let name = format!("{what} the {kind}'s {field} for {whose}, among {} orders", sales.count);
                run.row(name, Times::from_iter(times).summary());
            }
        }
    }
    daemon.stop()
}

/// Another client posts an order every 10 ms meanwhile.
pub fn undo(run: &Run) -> Result<()> {
    let Loaded { mut install, node, books, .. } = history::load(run, "undo", &[history::sales(EARLIER_ORDERS)])?;
    install.poll_once_a_block();
    let (rows, daemon) = (run.sized(IMPORTED_ROWS), install.start("/readyz")?);
    let imported = Sales { first_party: STRANGER, slots_apart: 0, ..Sales::new("imported", rows, node.head()) };
    let row = |sale| {
        let (id, paid) = (imported.order_id(sale), imported.payment(sale));
        format!("{id},{},{},{},{}\n", paid.from, paid.to, tokens(paid.units), time_of(imported.block(sale)))
    };
    let file = format!("id,payer,payee,amount,created_at\n{}", String::from_iter((0..rows).map(row)));
    let mut client = daemon.client()?;
    let summary: Value = client.post_json("/v1/imports/orders", &file)?;
    daemon.wait_for_books(node.head(), &books.clone().orders("pending", rows))?;
    let others = Sales { first_party: STRANGER.plus(1 << 30), name: "beside", count: 1 << 30, ..imported };
    let (began, id) = (Instant::now(), summary["id"].as_str().context("the import has no id")?);
    let (took, other_writer) = beside_a_writer(&daemon, &others, || {
        let undone: Value = client.post_json(&format!("/v1/imports/{id}/undo"), r#"{"why": "the wrong file"}"#)?;
        ensure!(undone["state"] == "undone", "the import is {undone}");
        Ok(began.elapsed())
    })?;
    let books = books.orders("cancelled", rows).orders("pending", other_writer.count() as u64);
    daemon.wait_for_books(node.head(), &books)?;
    run.row(format!("Undoing an import of {rows} orders"), format!("{took:.1?}"));
    run.row("Another writer's wait meanwhile", other_writer.summary());
    daemon.stop()
}
