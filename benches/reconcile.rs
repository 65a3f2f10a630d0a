//! Wall time and peak memory of `settlewatch reconcile` on generated CSV files.
//!
//! `cargo bench --bench reconcile`, or with other sizes: `cargo bench --bench reconcile -- 5000 50000`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, BufWriter, Result, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use alloy_primitives::{hex, keccak256};
use serde::Deserialize;

const FIRST_BLOCK: u64 = 55_600_000;
const FIRST_SECOND: u64 = 1_794_312_000;
const AS_OF: &str = "2027-12-01T00:00:00Z";

#[derive(Clone, Copy)]
enum Shape {
    /// About ten orders for each payer, in many amounts, to ten payees.
    ManyPayers,
    /// Every order has the same payer, payee and amount.
    Twins,
}

/// How many orders and refunds have each status, and how many alerts are of each kind.
type Counts = BTreeMap<String, u64>;

fn main() -> Result<()> {
    let mut sizes: Vec<u64> = std::env::args().filter_map(|arg| arg.parse().ok()).collect();
    if sizes.is_empty() {
        sizes = vec![100_000, 1_000_000];
    }
    println!("| payers | orders | refunds | seconds | µs an order | peak MB |\n|---|--:|--:|--:|--:|--:|");
    for (shape, name) in [(Shape::ManyPayers, "many"), (Shape::Twins, "one, equal payments")] {
        for &orders in &sizes {
            let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
            let expected = generate(folder.path(), shape, orders)?;
            let (wall, peak_kb) = reconcile(folder.path())?;
            assert_eq!(count(&folder.path().join("report.json"))?, expected);

            let refunds: u64 = expected.iter().filter(|(key, _)| key.starts_with("refund ")).map(|(_, n)| n).sum();
            let seconds = wall.as_secs_f64();
            let each = seconds * 1e6 / orders as f64;
            let peak = peak_kb.map_or("unknown".to_owned(), |kb| (kb * 1024 / 1_000_000).to_string());
            println!("| {name} | {orders} | {refunds} | {seconds:.2} | {each:.1} | {peak} |");
        }
    }
    Ok(())
}

/// Writes one order a second, each paid at once. One in fifty gets a refund, of which a tenth are never sent.
fn generate(folder: &Path, shape: Shape, count: u64) -> Result<Counts> {
    let create = |name: &str, header: &str| -> Result<_> {
        let mut file = BufWriter::new(File::create(folder.join(name))?);
        writeln!(file, "{header}")?;
        Ok(file)
    };
    let mut orders = create("orders.csv", "id,payer,payee,amount,created_at")?;
    let mut refunds = create("refunds.csv", "id,order_id,amount,approved_at")?;
    let mut transfers = create("transfers.csv", "tx_hash,log_index,block_number,timestamp,from,to,amount")?;
    let address = |n: u64| hex::encode_prefixed(&keccak256(n.to_be_bytes())[..20]);
    let mut random = fastrand::Rng::with_seed(8453);
    let mut expected = Counts::new();
    let mut expect = |what: &str| *expected.entry(what.to_owned()).or_default() += 1;

    for n in 0..count {
        let (payer, payee, cents) = match shape {
            Shape::ManyPayers => (10 + random.u64(0..=count / 10), random.u64(0..10), random.u64(1..100_000)),
            Shape::Twins => (10, 0, 1),
        };
        let (payer, payee, amount) = (address(payer), address(payee), format!("{}.{:02}", cents / 100, cents % 100));
        let time = jiff::Timestamp::from_second((FIRST_SECOND + n) as i64).expect("the time is in range");
        let mut transfer = |place: u64, from: &str, to: &str| {
            let block = FIRST_BLOCK + 5 * n + place;
            writeln!(transfers, "{},0,{block},{time},{from},{to},{amount}", keccak256(block.to_le_bytes()))
        };
        writeln!(orders, "o{n},{payer},{payee},{amount},{time}")?;
        transfer(0, &payer, &payee)?;
        expect("order paid");
        if random.u8(0..50) > 0 {
            continue;
        }
        writeln!(refunds, "r{n},o{n},{amount},{time}")?;
        if random.u8(0..10) > 0 {
            transfer(1, &payee, &payer)?;
            expect("refund settled");
        } else {
            expect("refund overdue");
            expect("alert refund_missing");
        }
    }
    [orders, refunds, transfers].iter_mut().try_for_each(Write::flush)?;
    Ok(expected)
}

/// Returns the wall time, and the peak resident memory in kB where `/proc` tells it.
fn reconcile(folder: &Path) -> Result<(Duration, Option<u64>)> {
    let report = File::create(folder.join("report.json"))?;
    let began = Instant::now();
    let mut child = Command::new(env!("CARGO_BIN_EXE_settlewatch"))
        .args(["reconcile", "--orders", "orders.csv", "--refunds", "refunds.csv", "--transfers", "transfers.csv"])
        .args(["--format", "json", "--as-of", AS_OF])
        .current_dir(folder)
        .stdout(report)
        .spawn()?;
    let mut peak_kb = None;
    loop {
        // The kernel keeps the high-water mark, but only while the process lives.
        peak_kb = peak_kb.max(high_water_mark(child.id()));
        if let Some(status) = child.try_wait()? {
            assert!(status.success(), "reconcile ended with {status}");
            return Ok((began.elapsed(), peak_kb));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn high_water_mark(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

fn count(report: &Path) -> Result<Counts> {
    #[derive(Deserialize)]
    struct Report {
        orders: Vec<Item>,
        refunds: Vec<Item>,
        alerts: Vec<Item>,
    }
    #[derive(Deserialize)]
    struct Item {
        #[serde(alias = "kind")]
        status: String,
    }
    let report: Report = serde_json::from_reader(BufReader::new(File::open(report)?))?;
    let mut counts = Counts::new();
    for (name, items) in [("order", report.orders), ("refund", report.refunds), ("alert", report.alerts)] {
        for item in items {
            *counts.entry(format!("{name} {}", item.status)).or_default() += 1;
        }
    }
    Ok(counts)
}
