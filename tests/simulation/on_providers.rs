//! A real seller's week on each provider, with the default settings, and what a quiet month then costs.
//!
//! Times are those of the paused clock, so they count waits for a rate limit and nothing else.

use std::collections::BTreeSet;
use std::time::Duration;

use settlewatch_core::domain::{Address, AlertKind};
use settlewatch_core::testing::START_BLOCK;
use settlewatch_testkit::node::Quirks;
use settlewatch_testkit::providers::profiles::*;
use settlewatch_testkit::providers::real_week::{self, Payment, SELLER};
use tokio::time::Instant;

use super::rig::Rig;
use super::rig::Worker::{Audit, Backfill, Head, Lookups, Monitor, Observer, Proofs, Survey};

const WEEK: u64 = 7 * 432_000;
const MINUTES_A_MONTH: u64 = 30 * 24 * 60;

/// The daemon's workers in turn, on a chain that keeps pace with the clock.
struct Run {
    rig: Rig,
    began: Instant,
    polled_at: Option<Instant>,
    audited_at: Instant,
}

impl Run {
    /// As `run --watch SELLER --adopt sales --since …` starts, with that many blocks of history.
    async fn start(profiles: &[Profile], payments: &[Payment], blocks: u64) -> Self {
        // CDP's slower pace goes by its host. Nothing is sent there: the rig has its own transport.
        let is_cdp = profiles[0].name == CDP_FREE.name;
        let host = if is_cdp { "api.developer.coinbase.com" } else { "127.0.0.1" };
        let settings = format!(
            "chain = {{ start_block = {}, rpc_urls = ['https://{host}'] }}\nwatch = {{ addresses = ['{}'], adopt = 'sales' }}",
            START_BLOCK - blocks,
            Address(SELLER),
        );
        let rig = Rig::with_config(0, &settings, profiles.iter().copied().map(Quirks::of).collect()).await;
        rig.world().chain.safe_lag = 600;
        real_week::replay(&mut rig.world().chain, payments);
        Self { rig, began: Instant::now(), polled_at: None, audited_at: Instant::now() }
    }

    /// Lets a second or more pass, if there was nothing to do.
    async fn turn(&mut self, idle: Duration) {
        let calls = self.rig.world().calls.len();
        let blocks = (START_BLOCK + self.began.elapsed().as_millis() as u64 / 200) - self.rig.world().chain.head();
        self.rig.world().chain.mine(blocks);
        let interval = self.rig.workers.watcher.poll_interval();
        let is_new = self.rig.engine.view(|state| state.watches.has_unstarted()).await.unwrap();
        let is_midway = self.rig.status().scanned_block < self.rig.status().head_block;
        if is_new || is_midway || self.polled_at.is_none_or(|at| at.elapsed() >= interval) {
            self.polled_at = Some(Instant::now());
            self.rig.step(Head).await;
        }
        if self.audited_at.elapsed() >= self.rig.config.chain.audit_interval {
            self.audited_at = Instant::now();
            self.rig.step(Audit).await;
        }
        for worker in [Survey, Backfill, Lookups, Proofs, Observer, Monitor] {
            self.rig.step(worker).await;
        }
        if self.rig.world().calls.len() == calls {
            tokio::time::advance(idle).await;
        }
    }

    async fn until(&mut self, holds: impl Fn(&Rig) -> bool) -> Duration {
        while !holds(&self.rig) {
            assert!(self.began.elapsed() < Duration::from_secs(3_600), "{:?}", self.rig.workers.watcher.trouble());
            self.turn(Duration::from_secs(1)).await;
        }
        self.began.elapsed()
    }

    async fn assert_lists(&self, payments: &[Payment], name: &str) {
        let orders = self.rig.report().await.orders;
        let paid = BTreeSet::from_iter(orders.iter().map(|view| view.book.matches[0].tx_hash.0));
        assert!(paid == payments.iter().map(|payment| payment.tx_hash).collect(), "{name} lists {}", paid.len());
        assert_eq!(orders.len(), payments.len(), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_cannot_read_a_week_soon_says_what_is_needed() {
    let Some(payments) = real_week::payments(0) else { return };
    let slow = [
        BASE_PUBLIC,
        SEPOLIA_PUBLIC,
        TENDERLY,
        PUBLICNODE_CLOSED,
        DRPC,
        ONE_RPC,
        QUICKNODE_TRIAL,
        INFURA_FREE,
        CDP_FREE,
    ];
    for profiles in slow.chunks(1).chain([&DEFAULT_LIST[..], &[PUBLICNODE_CLOSED, BLOCKSCOUT_FREE]]) {
        let mut run = Run::start(profiles, &payments, WEEK).await;
        let took = run.until(|rig| rig.workers.watcher.trouble().is_some()).await;
        let trouble = run.rig.workers.watcher.trouble().unwrap();
        println!("{} after {took:?}: {trouble}", profiles[0].name);
        assert!(took <= Duration::from_secs(20) && trouble.contains("eth_getLogs") && trouble.contains("--rpc-url"));
    }
}

/// Reads the week. Returns how long that took, and what it was put at after 20 seconds and after two minutes.
async fn read_a_week(profiles: &[Profile], payments: &[Payment]) -> (Duration, Vec<Duration>) {
    let mut run = Run::start(profiles, payments, WEEK).await;
    let is_read = |rig: &Rig| rig.workers.watcher.backfill_status().is_none_or(|status| status.remaining_blocks == 0);
    let mut estimates = Vec::new();
    run.until(|rig| rig.workers.watcher.backfill_status().is_some()).await;
    for seconds in [20, 120] {
        let due = run.began + Duration::from_secs(seconds);
        let now = run.until(|rig| Instant::now() >= due || is_read(rig)).await;
        let left = run.rig.workers.watcher.backfill_status().and_then(|status| status.remaining_seconds);
        estimates.push(now + Duration::from_secs(left.unwrap_or(0)));
    }
    let took = run.until(is_read).await;
    println!("{}: {took:?} and {} calls, put at {estimates:?}", profiles[0].name, run.rig.world().calls.len());
    run.assert_lists(payments, profiles[0].name).await;
    (took, estimates)
}

#[tokio::test(start_paused = true)]
async fn every_payment_of_a_week_is_listed() {
    let Some(payments) = real_week::payments(0) else { return };
    let able = [PUBLICNODE, ALCHEMY_FREE, ALCHEMY_PAID, QUICKNODE_PAID, INFURA_FREE];
    for profiles in able.chunks(1).chain([&DEFAULT_LIST[..], &[BASE_PUBLIC, BLOCKSCOUT_FREE]]) {
        let (took, estimates) = read_a_week(profiles, &payments).await;
        // This seller's payments all lie in the last four days, which take more calls than the others.
        assert!(estimates.iter().all(|told| (took / 2..=took * 2).contains(told)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_backfill_of_even_history_takes_about_the_time_that_was_given() {
    for profile in [TENDERLY, QUICKNODE_PAID, INFURA_FREE, CDP_FREE] {
        let (took, estimates) = read_a_week(&[profile], &[]).await;
        assert!(estimates.iter().all(|told| told.abs_diff(took) <= took / 3));
    }
}

#[tokio::test(start_paused = true)]
async fn a_thousand_payments_take_under_two_minutes_of_alchemys_free_plan() {
    let Some(payments) = real_week::payments(1_000) else { return };
    for log_timestamps in [true, false] {
        let mut run = Run::start(&[ALCHEMY_FREE], &payments, WEEK).await;
        run.rig.world().chain.log_timestamps = log_timestamps;
        run.until(|rig| rig.workers.watcher.backfill_status().is_some()).await;
        let took = run.until(|rig| rig.status().caught_up).await;
        println!("{took:?} and {} units, with times on logs: {log_timestamps}", run.rig.world().providers[&0].units);
        assert!(took < Duration::from_secs(120));
        run.assert_lists(&payments, "Alchemy").await;
    }
}

/// The calls that were not throttled, and the last provider's units, in 30 days of a shop with one payer under observation.
async fn quiet_month(profiles: &[Profile]) -> (u64, u64) {
    const MINUTES: u64 = 180;
    let mut run = Run::start(profiles, &[], 1_000).await;
    let sale = settlewatch_devchain::Tx::new([1; 32]).transfer(settlewatch_devchain::USDC, [2; 20], SELLER, 5_000_000);
    run.rig.world().chain.place(START_BLOCK - 900, sale);
    let totals = async |run: &mut Run, minutes: u64| {
        let until = Instant::now() + Duration::from_secs(60 * minutes);
        while Instant::now() < until {
            run.turn(Duration::from_secs(5)).await;
        }
        let world = run.rig.world();
        let taken = world.providers.values().map(|provider| provider.calls).sum();
        [world.calls.len() as u64, taken, world.providers[&(profiles.len() - 1)].units]
    };
    let (before, after) = (totals(&mut run, 90).await, totals(&mut run, MINUTES).await);
    assert_eq!(run.rig.open_alerts(AlertKind::WatcherStalled).await, []);
    let watched = run.rig.engine.view(|state| state.watches.watched.clone()).await.unwrap();
    let has_payer = run.rig.engine.read().await.unwrap().db.observed_addresses().await.unwrap().len() == 1;
    let told = run.rig.workers.watcher.pool.calls_per_month(&run.rig.config.chain, &watched, true).unwrap();
    let [calls, taken, units] = [0, 1, 2].map(|at| (after[at] - before[at]) * MINUTES_A_MONTH / MINUTES);
    println!("{}: {calls} calls, of which {taken} were not throttled, put at {told}; {units} units", profiles[0].name);
    assert!(has_payer && told.abs_diff(taken) <= taken / 10, "{taken} calls were put at {told}");
    (taken, units)
}

#[tokio::test(start_paused = true)]
async fn a_quiet_shop_takes_six_calls_a_minute_at_most_and_fits_the_free_plans() {
    for (profiles, allowance) in [
        (&DEFAULT_LIST[..], u64::MAX),
        (&[PUBLICNODE], u64::MAX),
        (&[ALCHEMY_FREE], 30_000_000),
        (&[ALCHEMY_PAID], u64::MAX),
        (&[QUICKNODE_PAID], u64::MAX),
        (&[INFURA_FREE], 30 * 3_000_000),
        (&[CDP_FREE], 10_000_000),
        (&[BASE_PUBLIC, BLOCKSCOUT_FREE], 30 * 100_000),
    ] {
        let (calls, units) = quiet_month(profiles).await;
        assert!(calls <= 6 * MINUTES_A_MONTH && units <= allowance, "{calls} calls and {units} units");
    }
}

#[tokio::test(start_paused = true)]
async fn a_narrow_node_with_no_index_takes_more_and_that_is_known_beforehand() {
    for profile in [SEPOLIA_PUBLIC, DRPC, ONE_RPC, QUICKNODE_TRIAL] {
        assert!(quiet_month(&[profile]).await.0 > 5 * MINUTES_A_MONTH);
    }
}
