//! From the start of the process to every transfer stored and matched.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use alloy_primitives::hex;
use anyhow::{Result, ensure};
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::json;

use crate::Run;
use crate::daemon::{Daemon, Install};
use crate::http::Door;
use crate::load::Load;
use crate::node::{
    AUTHORIZATION_USED, Node, PRESENT, SAFE_LAG, SHOP, SLOTS_PER_BLOCK, Sales, TRANSFER, USDC, quantity,
};
use crate::progress::Progress;

const TRANSFERS: u64 = 400_000;
const BASELINE_BLOCKS_PER_QUERY: u64 = 100;

/// Whole blocks, in which every transfer pays the shop.
fn sales(run: &Run) -> Sales {
    let count = run.sized(TRANSFERS).next_multiple_of(SLOTS_PER_BLOCK);
    Sales { slots_apart: 1, ..Sales::new("sale", count, PRESENT) }
}

fn last_block(sales: &Sales) -> u64 {
    sales.block(sales.count - 1)
}

fn start_node(port: u16, sales: Sales) -> Result<Node> {
    Node::start(port, sales, last_block(&sales) + 2 * SAFE_LAG)
}

pub fn serve(run: &Run, port: u16) -> Result<Infallible> {
    let sales = sales(run);
    let node = start_node(port, sales)?;
    let (url, last) = (format!("http://{}", node.server.address), last_block(&sales));
    let payee = SHOP.to_string();
    println!(
        "{}",
        json!({"url": url, "payee": payee, "first_block": PRESENT, "last_block": last, "transfers": sales.count})
    );
    loop {
        std::thread::park();
    }
}

pub fn measure(run: &Run) -> Result<()> {
    let sales = sales(run);
    let node = start_node(0, sales)?;
    let pace = |took: Duration| format!("{:.0} a second, {took:.2?}", sales.count as f64 / took.as_secs_f64());
    let baseline = fetch_and_parse(&node, &sales)?;
    run.row(format!("Fetch and parse {} transfers", sales.count), pace(baseline));

    for (has_orders, outcome) in [(true, "stored and matched to orders"), (false, "stored, with no orders")] {
        let mut install = Install::new(run, "backfill", &node)?;
        install.set("chain.start_block", PRESENT);
        install.set("watch.addresses", [SHOP.to_string()]);
        // As for payments older than that, no payer's wallet is read.
        install.set("wallets.watch_for", "0s");
        install.poll_fast();
        if has_orders {
            node.set_down(true);
            let daemon = install.start("/healthz")?;
            daemon.post_orders(&sales, 0..sales.count)?;
            daemon.stop()?;
            node.set_down(false);
        }

        let began = Instant::now();
        let daemon = install.start("/healthz")?;
        daemon.catch_up(last_block(&sales))?;
        let (took, [_, peak]) = (began.elapsed(), daemon.megabytes()?);
        match has_orders {
            true => daemon.expect_count("orders", "paid", sales.count)?,
            false => expect_transfers(&daemon, sales.count)?,
        }
        let times = took.as_secs_f64() / baseline.as_secs_f64();
        let figure = format!("{}, {times:.1} times the fetch, at most {peak} MB", pace(took));
        run.row(format!("Backfill {} transfers, {outcome}", sales.count), figure);
        daemon.stop()?;
    }
    Ok(())
}

fn expect_transfers(daemon: &Daemon, expected: u64) -> Result<()> {
    #[derive(Deserialize)]
    struct Page {
        data: Vec<IgnoredAny>,
        next: Option<String>,
    }

    let (mut client, mut progress) = (daemon.client()?, Progress::new("counting transfers"));
    let (mut count, mut query) = (0, Some(String::new()));
    while let Some(cursor) = query {
        let page: Page = client.get_json(&format!("/v1/transfers?limit=1000&{cursor}"))?;
        count += page.data.len() as u64;
        query = page.next.map(|next| serde_urlencoded::to_string([("cursor", next)])).transpose()?;
        progress.report(|| count.to_string());
    }
    ensure!(count == expected, "{count} transfers are stored, not {expected}");
    Ok(())
}

/// Hex of up to 32 bytes, decoded.
struct Word([u8; 32]);

impl<'de> Deserialize<'de> for Word {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let digits = <&str>::deserialize(input)?.trim_start_matches("0x");
        let mut padded = [b'0'; 64];
        let start = 64_usize.checked_sub(digits.len()).ok_or_else(|| D::Error::custom("over 32 bytes"))?;
        padded[start..].copy_from_slice(digits.as_bytes());
        hex::decode_to_array(padded).map(Self).map_err(D::Error::custom)
    }
}

/// The least that gets the same logs: one query a range, on four connections, with nothing checked or kept.
fn fetch_and_parse(node: &Node, sales: &Sales) -> Result<Duration> {
    #[derive(Deserialize)]
    struct Answer {
        result: Vec<Log>,
    }

    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    #[expect(dead_code, reason = "parsing them is the work")]
    struct Log {
        address: Word,
        topics: [Word; 3],
        data: Word,
        block_number: Word,
        block_hash: Word,
        block_timestamp: Word,
        transaction_hash: Word,
        log_index: Word,
    }

    let (last_block, signature) = (last_block(sales), hex::decode_to_array(TRANSFER)?);
    let requests = (last_block + 1 - PRESENT).div_ceil(BASELINE_BLOCKS_PER_QUERY);
    let load = Load {
        door: Door { address: node.server.address, key_file: None },
        connections: 4,
        requests,
        longest: Duration::MAX,
        per_second: None,
    };
    let outcome = load.run(|client, number| {
        let first = PRESENT + number * BASELINE_BLOCKS_PER_QUERY;
        let last = last_block.min(first + BASELINE_BLOCKS_PER_QUERY - 1);
        let filter = json!({
            "address": USDC, "topics": [[TRANSFER, AUTHORIZATION_USED]],
            "fromBlock": quantity(first), "toBlock": quantity(last),
        });
        let call = json!({"jsonrpc": "2.0", "id": number, "method": "eth_getLogs", "params": [filter]});
        let answer: Answer = serde_json::from_slice(client.post("/", &call.to_string())?)?;
        let logs = std::hint::black_box(answer.result);
        let transfers = logs.iter().filter(|log| log.topics[0].0 == signature).count() as u64;
        ensure!(transfers == (last + 1 - first) * SLOTS_PER_BLOCK, "the node gave {transfers} transfers");
        Ok(())
    })?;
    Ok(outcome.took)
}
