//! A daemon whose workers are stepped by hand.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use settlewatch_chain::{Node, Pool};
use settlewatch_core::domain::{AlertFilter, AlertKind, Order, Refund, RefundBook, RefundView, Report, Wallet};
use settlewatch_core::matching::Observation;
use settlewatch_core::matching::check::{CheckAnswer, CheckRequest};
use settlewatch_core::testing::{START_BLOCK, address, at, hash, tokens};
use settlewatch_devchain::{Chain, Tx, USDC};
use settlewatch_testkit::Scratch;
use settlewatch_testkit::node::{FaultyNode, Quirks, World};

use crate::config::Config;
use crate::engine::commands::records::{AddOrders, AddRefunds};
use crate::engine::commands::wallets::SetWallets;
use crate::engine::{Engine, Status, differences};
use crate::queries::observer::observation;
use crate::testing::TestDatabase;
use crate::watcher::{Auditor, Backfiller, EscrowReader, Observer, StallMonitor, Watcher};

pub const SAFE_LAG: u64 = 30;

pub struct Rig {
    pub config: Config,
    pub engine: Engine,
    world: Arc<Mutex<World>>,
    pub workers: Workers,
    /// How many seconds the host's clock is ahead of the chain's.
    pub host_clock_lead: u64,
    database: Scratch,
}

/// What `Rig::step` can move.
#[derive(Clone, Copy)]
pub enum Worker {
    Head,
    Backfill,
    Lookups,
    Proofs,
    Monitor,
    Audit,
    Observer,
    Escrow,
    Survey,
}

pub struct Workers {
    pub watcher: Watcher,
    backfiller: Backfiller,
    auditor: Auditor,
    monitor: StallMonitor,
    observer: Observer,
    escrow: EscrowReader,
}

pub fn transfer(name: impl ToString, from: &str, to: &str, amount: u64) -> Tx {
    Tx::new(hash(name).0).transfer(USDC, address(from).0, address(to).0, tokens(amount).units())
}

impl Workers {
    fn start(config: &Config, engine: &Engine, world: &Arc<Mutex<World>>) -> Self {
        let url = "http://127.0.0.1".parse().unwrap();
        let (mut nodes, mut explorers) = (Vec::new(), Vec::new());
        for (index, quirks) in world.lock().unwrap().quirks.iter().enumerate() {
            let transport = Box::new(FaultyNode { index, world: world.clone() });
            match quirks.is_explorer() {
                true => explorers.push(Node::explorer(explorers.len() + 1, &url, transport, &config.chain)),
                false => nodes.push(Node::new(nodes.len() + 1, &url, transport, &config.chain)),
            }
        }
        let watcher = Watcher::new(engine.clone(), Arc::new(Pool::of(nodes, explorers)), config.chain.clone());
        Self {
            backfiller: Backfiller::new(watcher.clone()),
            auditor: Auditor::new(watcher.clone()),
            monitor: StallMonitor::new(watcher.clone()),
            observer: Observer::new(watcher.clone()),
            escrow: EscrowReader::new(watcher.clone()),
            watcher,
        }
    }
}

impl Rig {
    /// `chain_settings` are further lines of the `[chain]` section.
    pub async fn new(seed: u64, chain_settings: &str, quirks: Vec<Quirks>) -> Self {
        Self::inferring(seed, &format!("{chain_settings}\n[wallets]\ninfer = false"), quirks).await
    }

    /// One that also observes wallets.
    pub async fn inferring(seed: u64, chain_settings: &str, quirks: Vec<Quirks>) -> Self {
        let pace = if chain_settings.contains("poll_interval") { "" } else { "poll_interval = '1s'" };
        let settings = format!(
            "[chain]\nstart_block = {START_BLOCK}\nrequests_per_second = 1000\n{pace}\n{chain_settings}\n[matching]\n\
             payment_window = '2m'\nrefund_window = '3m'\nlate_window = '3m'\nskew = '5s'\ngrace = '20s'"
        );
        Self::with_config(seed, &settings, quirks).await
    }

    /// One with the default settings but for these.
    pub async fn with_config(seed: u64, settings: &str, quirks: Vec<Quirks>) -> Self {
        fastrand::seed(seed);
        let database = Scratch::new();
        let config = database.config(settings);
        let mut chain = Chain::new(START_BLOCK, at(0).millis().unsigned_abs());
        chain.safe_lag = SAFE_LAG;
        let world = Arc::new(Mutex::new(World::new(seed, chain, quirks)));
        let engine = Engine::start(&config, database.sole_writer(&config).await).await.unwrap();
        Self { workers: Workers::start(&config, &engine, &world), config, engine, world, host_clock_lead: 0, database }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    pub fn status(&self) -> Status {
        self.engine.status().borrow().clone()
    }

    /// From now on, rows come in another order wherever a statement leaves their order open.
    pub async fn reorder_rows(&self) {
        let setting = match self.database.is_postgres() {
            true => "SET enable_bitmapscan = off",
            false => "PRAGMA reverse_unordered_selects = ON",
        };
        self.engine.read().await.unwrap().db.script(setting).await.unwrap();
    }

    /// Forgets all that is not in the database.
    pub async fn restart(&mut self) {
        self.engine.forget().await;
        self.workers = Workers::start(&self.config, &self.engine, &self.world);
    }

    /// Seconds of chain time since the start.
    pub fn now(&self) -> u64 {
        (self.world().chain.head() - START_BLOCK) / 5
    }

    pub async fn pass(&self, seconds: u64) {
        self.world().chain.mine(5 * seconds);
        tokio::time::advance(Duration::from_secs(seconds)).await;
    }

    /// Returns the transactions that left the chain. The new branch is one block longer.
    pub fn reorg(&self, depth: u64) -> Vec<Tx> {
        let mut world = self.world();
        world.old_branch = Some(world.chain.clone());
        let dropped = world.chain.reorg(depth);
        world.chain.mine(depth + 1);
        dropped
    }

    pub async fn post(&self, orders: Vec<Order>, refunds: Vec<Refund>, wallets: Vec<Wallet>) {
        let records = (AddOrders(orders), AddRefunds(refunds));
        self.engine.apply((SetWallets { wallets, now: at(0) }, records)).await.unwrap();
    }

    /// A node's fault is expected; any other failure is a bug.
    pub async fn step(&mut self, worker: Worker) {
        let now = at(self.now() + self.host_clock_lead);
        let Workers { watcher, backfiller, auditor, monitor, observer, escrow } = &mut self.workers;
        let outcome = match worker {
            Worker::Head => watcher.poll_head().await.map(drop),
            Worker::Backfill => backfiller.step().await.map(drop),
            Worker::Lookups => watcher.run_lookups().await.map(drop),
            Worker::Proofs => auditor.prove_absences().await.map(drop),
            Worker::Monitor => monitor.check(now).await,
            Worker::Audit => auditor.audit_round().await,
            Worker::Observer => observer.step().await.map(drop),
            Worker::Escrow => escrow.step().await.map(drop),
            Worker::Survey => {
                watcher.pool.survey().await;
                Ok(())
            }
        };
        assert!(outcome.as_ref().err().is_none_or(|error| error.is::<settlewatch_chain::Fault>()), "{outcome:?}");
    }

    /// Each round is this many seconds, and a step of each worker but the periodic audit and the observer.
    pub async fn run(&mut self, rounds: u32, seconds: u64) {
        for _ in 0..rounds {
            self.pass(seconds).await;
            for worker in
                [Worker::Survey, Worker::Head, Worker::Backfill, Worker::Lookups, Worker::Proofs, Worker::Monitor]
            {
                self.step(worker).await;
            }
        }
    }

    /// The stored books, which must be those of the stored facts.
    pub async fn report(&self) -> Report {
        self.engine.settle().await;
        assert_eq!(differences(self.engine.snapshot().await.unwrap(), &self.config), Vec::<String>::new());
        settlewatch_core::matching::reconcile(
            self.engine.snapshot().await.unwrap().into_facts(&self.config.watch),
            &self.config.policy,
        )
    }

    pub async fn transfers_on_record(&self) -> usize {
        self.engine.snapshot().await.unwrap().transfers.len()
    }

    pub async fn refund_view(&self, id: &str) -> Option<RefundView> {
        let (_, stored) = self.engine.read().await.unwrap().db.refunds_named(&[id]).await.unwrap().pop()?;
        Some(self.config.policy.refund_view(stored.record, stored.book?))
    }

    pub async fn refund(&self, id: &str) -> RefundBook {
        self.refund_view(id).await.unwrap().book
    }

    pub async fn observation(&self, name: &str) -> Option<Observation> {
        observation(&mut self.engine.read().await.unwrap().db, address(name)).await.unwrap()
    }

    /// The check before sending this refund.
    pub async fn check(&self, order_id: &str, refund_id: &str) -> CheckAnswer {
        let (order_id, refund_id) = (order_id.to_owned(), Some(refund_id.to_owned()));
        let request = CheckRequest { order_id, refund_id, amount: None, destination: None, reserve: false };
        self.workers.watcher.check_refund(request, None).await.unwrap().unwrap()
    }

    pub async fn open_alerts(&self, kind: AlertKind) -> Vec<settlewatch_core::domain::Alert> {
        let (mut open, filter) = (
            Vec::new(),
            AlertFilter {
                kind: Some(kind),
                severity: None,
                owner: None,
                counterparty: None,
                snoozed: None,
                now: at(0),
            },
        );
        self.engine.read().await.unwrap().db.each_open_alert(&filter, |_, view| open.push(view.alert)).await.unwrap();
        open
    }
}
