//! How long the customers' pages take: `cargo bench --bench customers -- ORDERS`. A customer has ten orders in a year.

#[path = "nodes/large_shop.rs"]
mod large_shop;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use alloy_primitives::keccak256;
use axum::Json;
use axum::response::IntoResponse;
use settlewatch_devchain::{Tx, USDC};

use large_shop::{answer, catch_up};
use support::daemon::Daemon;
use support::install::Install;
use support::node::Node;
use support::records::*;

const ROUNDS: usize = 9;
const AT_ONCE: usize = 5_000;

/// The requests of one page, made at once, as a browser does.
fn time(daemon: &Daemon, paths: &[&str]) -> Duration {
    let began = Instant::now();
    std::thread::scope(|scope| {
        paths.iter().for_each(|path| drop(scope.spawn(move || daemon.get(&format!("/v1/{path}")))))
    });
    began.elapsed()
}

fn main() {
    let orders: u64 = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(1_000_000);
    let (customers, gap) = (orders / 10, 365 * DAY / orders);
    let payer = |n: u64| -> [u8; 20] { keccak256((n % customers).to_be_bytes())[..20].try_into().unwrap() };
    let price = |n: u64| DOLLAR + u128::from(n);
    let node: &Node = Box::leak(Box::new(Node::start()));
    let (first_block, start) = (node.head(), node.now());
    node.pass(orders * gap + 60);
    let (mut held, mut takings) = (0, BTreeMap::from([(0, 0)]));
    for n in 0..orders {
        let block = first_block + 5 * gap * n + 1;
        node.chain().place(block, Tx::new(keccak256(n.to_le_bytes()).0).transfer(USDC, payer(n), SHOP, price(n)));
        held += price(n);
        takings.insert(block, held);
    }
    let door = node.behind(move |request| Some(Json(answer(node, &takings, request)).into_response()));
    let install = Install::new(&door.url()).set("chain.start_block", first_block).set("wallets.watch_for", "0s");
    let daemon = install.start();
    let sale = |&n: &u64| {
        let sale = with(order(&format!("o{n}"), price(n), start + gap * n), "payer", hex(payer(n)));
        if n % 2 == 0 { with(sale, "customer", format!("Firm {}", n % customers)) } else { sale }
    };
    Vec::from_iter(0..orders)
        .chunks(AT_ONCE)
        .for_each(|some| drop(daemon.post("/v1/orders", &some.iter().map(sale).collect())));
    catch_up(&daemon, node);
    let owed = |&n: &u64| refund(&format!("r{n}"), &format!("o{n}"), price(n), start + gap * n + HOUR);
    let refunded = Vec::from_iter((0..orders).step_by(100));
    refunded.chunks(AT_ONCE).for_each(|some| drop(daemon.post("/v1/refunds", &some.iter().map(owed).collect())));
    catch_up(&daemon, node);

    let began = Instant::now();
    daemon.get("/v1/customers");
    println!("{orders} orders of {customers} customers. The first request took {:.1?}.\n", began.elapsed());
    assert_eq!(daemon.get("/v1/customers")["totals"]["payments"], orders);
    let period =
        format!("customers?sort=owed&since={}&until={}", rfc3339(start + 40 * DAY), rfc3339(start + 300 * DAY));
    let last = format!("customers?sort=id&cursor={}", customers - 100);
    let own = [
        "customers/Firm%200",
        "search?type=orders&customer=Firm%200",
        "search?type=refunds&customer=Firm%200",
        "alerts?customer=Firm%200",
    ];
    let today = [
        "customers?limit=5",
        "customers?returning=true&sort=payments&limit=5",
        "customers?by=wallet&quiet=true&limit=1",
    ];
    println!("| Page | Median | Slowest of {ROUNDS} |\n|---|--:|--:|");
    for (name, paths) in [
        ("The list, for all time", &["customers"][..]),
        ("The list, for 260 days, by what is owed", &[&period]),
        ("Its last page, by name", &[&last]),
        ("A search by name", &["customers?q=firm%2012"]),
        ("One customer, with orders, refunds and alerts", &own),
        ("Today's three lists", &today),
    ] {
        let mut times = Vec::from_iter((0..ROUNDS).map(|_| time(&daemon, paths)));
        times.sort_unstable();
        println!("| {name} | {:.0?} | {:.0?} |", times[ROUNDS / 2], times[ROUNDS - 1]);
    }
}
