//! The README's first command on each provider's profile, in real time: `cargo test --bench providers`.
//!
//! Nearly all of the time is spent waiting for rate limits, so a debug build will do. It reads `../shared`.

#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../tests/e2e/providers/server.rs"]
mod server;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::thread::sleep;
use std::time::{Duration, Instant};

use settlewatch_testkit::providers::profiles::{
    ALCHEMY_FREE, BASE_PUBLIC, BLOCKSCOUT_FREE, DEFAULT_LIST, NODES, Profile,
};
use settlewatch_testkit::providers::real_week::{self, Payment};

use server::{Providers, Tls};

/// A backfill that is put at more than this is not waited for.
const LONGEST_RUN: Duration = Duration::from_secs(20 * 60);
/// The estimate is taken then, as a person would read it.
const FIRST_LOOK: Duration = Duration::from_secs(20);

fn main() {
    let (Some(week), Some(thousand), Some(tls)) = (real_week::payments(0), real_week::payments(1_000), Tls::new())
    else {
        return;
    };
    let mut runs = Vec::from_iter(NODES.chunks(1).map(|profiles| (profiles[0].name, profiles, &week)));
    runs.push(("The default list", &DEFAULT_LIST, &week));
    runs.push(("mainnet.base.org and Blockscout", &[BASE_PUBLIC, BLOCKSCOUT_FREE], &week));
    runs.push(("Alchemy, free, with 1,000 payments", &[ALCHEMY_FREE], &thousand));
    let rows = std::thread::scope(|scope| {
        let threads =
            Vec::from_iter(runs.iter().map(|(_, profiles, payments)| scope.spawn(|| run(profiles, &tls, payments))));
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
    });
    println!(
        "| Profile | Said what is needed after, s | Put at, s | Listed every payment after, s | Calls |\n|---|--:|--:|--:|--:|"
    );
    runs.iter().zip(rows).for_each(|((name, ..), row)| println!("| {name} | {row} |"));
}

fn run(profiles: &[Profile], tls: &Tls, payments: &[Payment]) -> String {
    let providers = Providers::start(profiles, Some(tls), 0).with_payments(payments);
    let (install, began) = (providers.install(), Instant::now());
    let daemon = providers.watch_the_seller(&install);
    let (mut advised, mut put_at, mut listed) = (None, None, None);
    while listed.is_none() {
        sleep(Duration::from_millis(500));
        let (status, now) = (daemon.get("/v1/status"), began.elapsed());
        advised = advised.or(status["trouble"].is_string().then_some(now));
        let left = status["backfill"]["remaining_seconds"].as_u64().filter(|_| now < FIRST_LOOK || put_at.is_none());
        put_at = left.map(|seconds| now + Duration::from_secs(seconds)).or(put_at);
        if status["backfill"].is_null() && daemon.list("/v1/orders?status=paid").len() == payments.len() {
            listed = Some(now);
        } else if now > FIRST_LOOK && advised.is_some() && put_at.is_none_or(|put_at| put_at > LONGEST_RUN) {
            break;
        }
    }
    let calls = providers.world().providers.iter().map(|provider| provider.calls).sum::<u64>();
    let cell = |figure: Option<u64>| figure.map_or("–".to_owned(), |figure| figure.to_string());
    let seconds = [advised, put_at, listed].map(|span| cell(span.map(|span| span.as_secs())));
    format!("{} | {}", seconds.join(" | "), cell(listed.map(|_| calls)))
}
