//! What following Base costs in calls and bytes: `cargo bench --bench follower`. Add `-- backfill` for that part alone.

#[path = "nodes/busy_base.rs"]
mod busy_base;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::thread::sleep;
use std::time::{Duration, Instant};

use busy_base::{BLOCKS_A_MINUTE, BusyBase, FIRST_BLOCK, RANGE_LIMIT, Tally, watched};
use serde_json::json;
use support::daemon::Daemon;
use support::install::Install;
use support::records::hex;

const MINUTES_A_MONTH: u64 = 30 * 24 * 60;
const LONGEST_CATCH_UP: Duration = Duration::from_secs(1800);

/// The chain and the poll interval both run `speed_up` times faster than life, for `minutes` of chain time.
struct Pace {
    poll_seconds: u64,
    speed_up: u64,
    minutes: u64,
}

const PACES: [Pace; 2] =
    [Pace { poll_seconds: 1, speed_up: 4, minutes: 2 }, Pace { poll_seconds: 15, speed_up: 10, minutes: 5 }];

fn main() {
    if !std::env::args().any(|argument| argument == "backfill") {
        following();
    }
    backfill();
}

fn following() {
    println!("Following five blocks a second, with about 20 USDC transfers in each.");
    println!("Minutes are the chain's: it and the polls run faster than life by the factor shown.");
    println!("Bytes are uncompressed JSON, both ways. Real headers are larger. Hourly audits are not included.\n");
    println!("| addresses | poll | speed-up | calls a minute | calls in 30 days | kB a minute | calls a poll | most |");
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|");
    for addresses in [10, 1_000_000] {
        follow(addresses);
    }
}

fn follow(addresses: u64) {
    let node = BusyBase::start();
    let mut install = Install::new(&node.server.url()).set("chain.start_block", FIRST_BLOCK);
    let daemon = install.start();
    for first in (0..addresses).step_by(10_000) {
        let wallets =
            (first..addresses.min(first + 10_000)).map(|n| json!({"address": hex(watched(n)), "role": "ours"}));
        daemon.post("/v1/wallets", &wallets.collect());
    }
    // Past the `safe` lag, so that blocks turn final while it is measured.
    node.mine(4 * BLOCKS_A_MINUTE);
    catch_up(&daemon, &node);
    daemon.stop();

    for Pace { poll_seconds, speed_up, minutes } in PACES {
        let interval = Duration::from_millis(poll_seconds * 1000 / speed_up);
        install = install.set("chain.poll_interval", format!("{}ms", interval.as_millis()));
        let daemon = install.start();
        catch_up(&daemon, &node);
        node.run(speed_up);
        sleep(3 * interval + Duration::from_secs(3));
        node.take_tally();
        sleep(Duration::from_secs(minutes * 60 / speed_up));
        let tally = node.take_tally();
        node.stand_still();
        catch_up(&daemon, &node);
        daemon.stop();

        let (_unfinished, polls) = tally.polls.split_last().expect("it polled");
        let calls = calls(&tally) as f64 / minutes as f64;
        println!(
            "| {addresses} | {poll_seconds}s | {speed_up}× | {calls:.1} | {:.0} | {} | {:.2} | {} |",
            calls * MINUTES_A_MONTH as f64,
            tally.bytes / minutes / 1000,
            polls.iter().sum::<u64>() as f64 / polls.len() as f64,
            polls.iter().max().expect("it polled twice"),
        );
    }
}

fn backfill() {
    let node = BusyBase::start();
    node.mine(MINUTES_A_MONTH * BLOCKS_A_MINUTE);
    let install = Install::new(&node.server.url())
        .set("chain.start_block", FIRST_BLOCK)
        .set("chain.poll_interval", "1s")
        .set("watch.addresses", (0..10).map(|n| hex(watched(n))).collect::<Vec<_>>());
    let began = Instant::now();
    let daemon = install.start();
    let seconds = (catch_up(&daemon, &node) - began).as_secs_f64();
    let tally = node.take_tally();

    println!("\nBackfilling 30 days for 10 addresses, at most {RANGE_LIMIT} blocks a query, with no rate limit.\n");
    println!("| transfers | calls | MB | seconds | calls by method |\n|--:|--:|--:|--:|---|");
    let methods: Vec<_> = tally.calls.iter().map(|(method, calls)| format!("{method} {calls}")).collect();
    let (transfers, megabytes) = (node.watched_transfers(), tally.bytes as f64 / 1e6);
    println!("| {transfers} | {} | {megabytes:.1} | {seconds:.1} | {} |", calls(&tally), methods.join(", "));
}

fn calls(tally: &Tally) -> u64 {
    tally.calls.values().sum()
}

/// Waits for the daemon to read a chain that stands still, and checks that it missed nothing.
/// Returns when it had caught up.
fn catch_up(daemon: &Daemon, node: &BusyBase) -> Instant {
    let began = Instant::now();
    loop {
        let status = daemon.get("/v1/status");
        if status["caught_up"] == true && status["scanned_block"] == node.head() {
            break;
        }
        assert!(began.elapsed() < LONGEST_CATCH_UP, "it did not catch up: {status}");
        sleep(Duration::from_millis(100));
    }
    let caught_up = Instant::now();
    assert_eq!(daemon.list("/v1/transfers").len(), node.watched_transfers());
    caught_up
}
