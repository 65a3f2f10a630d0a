//! How fast pages, lists and the refund check answer over a large history: `cargo bench --bench api -- ORDERS`.

#[path = "nodes/large_shop.rs"]
mod large_shop;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use alloy_primitives::keccak256;
use axum::Json;
use axum::response::IntoResponse;
use reqwest::Method;
use serde_json::json;
use settlewatch_devchain::{Tx, USDC};

use large_shop::{answer, catch_up};
use support::daemon::Daemon;
use support::install::Install;
use support::node::Node;
use support::records::*;
use support::runtime::block_on;

const ORDERS_PER_PAYER: u64 = 100;
const REFUND_EVERY: u64 = 50;
const UNPAID_EVERY: u64 = 20;
const SECONDS_BETWEEN_ORDERS: u64 = 2;
const CHECKS: u64 = 2_000;

fn payer(order: u64) -> [u8; 20] {
    keccak256((order / ORDERS_PER_PAYER).to_be_bytes())[..20].try_into().unwrap()
}

fn price(order: u64) -> u128 {
    u128::from(order * 7_919 % 5_000 + 1) * DOLLAR / 100
}

fn is_paid(order: u64) -> bool {
    order % UNPAID_EVERY != 1
}

fn load(daemon: &Daemon, node: &Node, orders: u64, start: u64) {
    catch_up(daemon, node);
    for first in (0..orders).step_by(10_000) {
        let (numbers, time) = (first..orders.min(first + 10_000), |n| start + n * SECONDS_BETWEEN_ORDERS);
        let sale = |n| with(order(&format!("o{n}"), price(n), time(n)), "payer", hex(payer(n)));
        daemon.post("/v1/orders", &numbers.clone().map(sale).collect());
        let refunded = numbers.filter(|n| n % REFUND_EVERY == 0);
        daemon.post(
            "/v1/refunds",
            &refunded.map(|n| refund(&format!("r{n}"), &format!("o{n}"), price(n), time(n))).collect(),
        );
    }
    catch_up(daemon, node);
}

fn milliseconds_of(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64() * 1e3
}

fn pages(daemon: &Daemon, orders: u64) {
    let middle = orders / 2;
    let (wallet, shop) = (hex(payer(middle)), hex(SHOP));
    let transfer = daemon.get(&format!("/v1/orders/o{middle}"))["matches"][0].take();
    let (id, hash) = (transfer["transfer_id"].as_str().unwrap(), transfer["tx_hash"].as_str().unwrap());
    let routes = format!(
        "totals?days=90 queue queue?owner=x alerts alerts?sort=amount alerts?sort=due alerts?state=all&kind=refund_short \
         unexplained transfers/{id}/candidates orders orders?status=expired orders?payer={wallet} orders?payee={wallet} \
         refunds?status=pending transfers?address={shop} transfers?address={wallet} search?type=orders \
         search?type=orders&q=o{middle} search?type=orders&q=12.34 search?type=orders&q={shop} search?type=orders&q={hash} \
         search?type=transfers&q=12.34 search?type=refunds&q={wallet} search?type=wallets timeline?order_id=o{middle} \
         wallets/{wallet} wallets/{shop} payers?verdict=at_risk refund-batches credits deliveries events?after={orders}"
    );
    println!("| GET /v1/… | median ms | slowest of five |\n|---|--:|--:|");
    for route in routes.split(' ') {
        let mut times = [(); 5].map(|()| milliseconds_of(|| drop(daemon.get(&format!("/v1/{route}")))));
        times.sort_by(f64::total_cmp);
        println!("| {route:.60} | {:.1} | {:.1} |", times[2], times[4]);
    }
}

/// Each is of another payer, and the chain moves on, so that each starts a fresh look at a wallet.
fn checks(daemon: &Daemon, node: &Node, orders: u64) {
    let check = |n: u64| {
        if n.is_multiple_of(20) {
            node.pass(1);
            // As on Base, the newest block has logs, which shows that the node's index has reached it.
            node.transfer([1; 20], [2; 20], 1);
        }
        let request = json!({"order_id": format!("o{}", (n * ORDERS_PER_PAYER + 2) % orders)});
        milliseconds_of(|| assert_eq!(daemon.post("/v1/refunds/check", &request)["verdict"], "send"))
    };
    let mut times: Vec<f64> = (0..CHECKS).map(check).collect();
    times.sort_by(f64::total_cmp);
    println!("\n{CHECKS} checks: median {:.1} ms, p99 {:.1} ms", times[times.len() / 2], times[times.len() * 99 / 100]);
}

fn resident_megabytes(daemon: &Daemon) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", daemon.process.id())).unwrap();
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<u64>().ok());
    kilobytes.unwrap() / 1_000
}

fn export(daemon: &Daemon, format: &str) {
    let (before, is_done, began) = (resident_megabytes(daemon), AtomicBool::new(false), Instant::now());
    let (bytes, most) = std::thread::scope(|scope| {
        let sample = || {
            sleep(Duration::from_millis(50));
            (!is_done.load(Relaxed)).then(|| resident_megabytes(daemon))
        };
        let most = scope.spawn(move || std::iter::from_fn(sample).max().unwrap_or(before));
        let request = daemon
            .request(Method::GET, &format!("/v1/exports/orders?format={format}"))
            .timeout(Duration::from_secs(900));
        let bytes = block_on(async {
            let (mut response, mut bytes) = (request.send().await.unwrap().error_for_status().unwrap(), 0);
            while let Some(chunk) = response.chunk().await.unwrap() {
                bytes += chunk.len();
            }
            bytes
        });
        is_done.store(true, Relaxed);
        (bytes, most.join().unwrap())
    });
    println!(
        "export as {format}: {} MB in {:.0?}; memory {before} MB before, at most {most} MB",
        bytes / 1_000_000,
        began.elapsed()
    );
}

fn main() {
    let orders = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(1_000_000);
    let node: &Node = Box::leak(Box::new(Node::start()));
    let (first_block, start) = (node.head(), node.now());
    node.pass(orders * SECONDS_BETWEEN_ORDERS + 60);
    let (mut held, mut takings) = (0, BTreeMap::from([(0, 0)]));
    for n in (0..orders).filter(|&n| is_paid(n)) {
        let tx = |salt: u8| Tx::new(keccak256([&n.to_be_bytes()[..], &[salt]].concat()).0);
        let block = first_block + 5 * n * SECONDS_BETWEEN_ORDERS + 1;
        node.chain().place(block, tx(0).transfer(USDC, payer(n), SHOP, price(n)));
        held += price(n);
        takings.insert(block, held);
        if n % REFUND_EVERY == 0 {
            held -= price(n);
            takings.insert(block + 2, held);
            node.chain().place(block + 2, tx(1).transfer(USDC, SHOP, payer(n), price(n)));
        }
    }
    let door = node.behind(move |request| Some(Json(answer(node, &takings, request)).into_response()));
    let install = Install::new(&door.url())
        .set("chain.start_block", first_block)
        .set("chain.poll_interval", "1s")
        .set("watch.addresses", [hex(SHOP)]);
    let (daemon, began) = (install.start(), Instant::now());
    load(&daemon, node, orders, start);
    println!("{orders} orders loaded in {:.0?}, and {} MB of memory.\n", began.elapsed(), resident_megabytes(&daemon));
    pages(&daemon, orders);
    checks(&daemon, node, orders);
    ["csv", "xlsx"].into_iter().for_each(|format| export(&daemon, format));
}
