//! Starts every part, and stops them together.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use tokio::net::TcpListener;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::chain::{Fault, Pool, Priority, wake_on_new_heads};
use crate::config::{Config, Secret};
use crate::engine::{Engine, Status};
use crate::store::{Store, Writer};
use crate::watcher::{Auditor, Backfiller, EscrowReader, Follower, Observer, Pace, StallMonitor, Watcher, reach_back};
use crate::{api, notify, retry};

const ONE_SECOND: Duration = Duration::from_secs(1);
const TIME_TO_FINISH_REQUESTS: Duration = Duration::from_secs(5);

pub struct Daemon {
    pub address: SocketAddr,
    engine: Engine,
    store: Store,
    workers: JoinSet<()>,
    server: tokio::task::JoinHandle<()>,
    stopping: CancellationToken,
}

/// Repeats a step for as long as it finds work, then waits for a commit or a second. A failing one backs off.
macro_rules! keep_working {
    ($what:literal, $commits:expr, $step:expr) => {{
        let (mut commits, mut failures): (watch::Receiver<Status>, u32) = ($commits, 0);
        async move {
            loop {
                commits.mark_unchanged();
                match $step.await {
                    Ok(found_work) => {
                        failures = 0;
                        if !found_work {
                            let _ = timeout(ONE_SECOND, commits.changed()).await;
                        }
                    }
                    Err(error) => pause_after($what, &error, &mut failures).await,
                }
            }
        }
    }};
}

async fn pause_after(what: &str, error: &anyhow::Error, failures: &mut u32) {
    *failures += 1;
    match error.downcast_ref::<Fault>() {
        // Routine once or twice: the chain moves, and backends lag.
        Some(_) if *failures < 3 => tracing::debug!("{what}: a node {error}"),
        Some(_) => tracing::warn!("{what} will be tried again: a node {error}"),
        None => tracing::error!("{what} will be tried again: {error:#}"),
    }
    sleep(retry::pause(*failures, Duration::from_millis(200), Duration::from_secs(30))).await;
}

impl Daemon {
    pub async fn start(config: &Config) -> Result<Self> {
        let writer = Writer::open(config).await?;
        let store = Store::open(config).await?;
        if !config.listen.ip().is_loopback() && !store.has_keys().await? {
            bail!(
                "api.listen: {} is not loopback, and the API has no key; make one with `settlewatch keys create NAME`",
                config.listen
            );
        }
        let listener = TcpListener::bind(config.listen)
            .await
            .with_context(|| format!("api.listen: cannot listen on {}", config.listen))?;
        let pool = Arc::new(Pool::new(&config.chain)?);
        refuse_other_chains(&pool).await?;
        let config = &mut config.clone();
        let reach = reach_back(&store, &pool, config.since).await?;
        config.alerts.since = config.alerts.since.or(reach.map(|reach| reach.first_start));
        store.set_api_address(listener.local_addr()?).await?;
        let watcher = Watcher { engine: Engine::start(config, writer).await?, pool, config: config.chain.clone() };

        let mut workers = JoinSet::new();
        spawn_watchers(&mut workers, &watcher, &store);
        notify::start(&mut workers, config, watcher.engine.status(), &store).await?;

        let (address, stopping) = (listener.local_addr()?, CancellationToken::new());
        let engine = watcher.engine.clone();
        let context = api::Context {
            watcher,
            store: store.clone(),
            config: config.clone(),
            policy: config.policy,
            gate: api::Gate::new(config, &store),
            stopping: stopping.clone(),
        };
        let router = api::router(context);
        let server = api::serve(listener, config.api.limits, move || router.clone(), stopping.clone());
        tracing::info!("listening on http://{address}");
        Ok(Self { address, engine, store, workers, server: tokio::spawn(server), stopping })
    }

    /// Runs until `stop` ends, or a worker does, which none should.
    pub async fn run_until(mut self, stop: impl Future<Output = Result<()>>) -> Result<()> {
        let outcome = tokio::select! {
            outcome = stop => outcome,
            ended = self.workers.join_next() => Err(anyhow!("a worker failed: {ended:?}")),
        };
        self.stopping.cancel();
        self.workers.shutdown().await;
        let _ = timeout(TIME_TO_FINISH_REQUESTS, self.server).await;
        self.engine.drain().await;
        let _ = timeout(ONE_SECOND, self.store.close()).await;
        tracing::info!("stopped");
        outcome
    }
}

/// A node that is down may come back, but with every node on another chain there is nothing to wait for.
async fn refuse_other_chains(pool: &Pool) -> Result<()> {
    let mut faults = Vec::new();
    for node in &pool.nodes {
        match timeout(2 * ONE_SECOND, node.session(Priority::Head)).await {
            Ok(Err(fault @ Fault::WrongChain { .. })) => faults.push(format!("{} {fault}", node.label)),
            _ => return Ok(()),
        }
    }
    bail!("{}; correct chain.rpc_urls or chain.chain_id", faults.join(", "))
}

fn spawn_watchers(workers: &mut JoinSet<()>, watcher: &Watcher, store: &Store) {
    let new_head = Arc::new(Notify::new());
    let mut has_subscription = false;
    for (Secret(url), node) in watcher.config.rpc_urls.iter().zip(&watcher.pool.nodes) {
        if url.scheme().starts_with("ws") && !std::mem::replace(&mut has_subscription, true) {
            let (label, url, new_head) = (node.label.clone(), url.clone(), new_head.clone());
            workers.spawn(async move { wake_on_new_heads(&label, &url, &new_head).await });
        }
    }
    workers.spawn(follow(watcher.clone(), new_head, has_subscription));

    let commits = || watcher.engine.status();
    let mut backfiller = Backfiller::new(watcher.clone());
    workers.spawn(keep_working!("the backfill", commits(), backfiller.step()));
    let mut observer = Observer::new(watcher.clone());
    workers.spawn(keep_working!("observing wallets", commits(), observer.step()));
    let mut escrows = EscrowReader::new(watcher.clone());
    workers.spawn(keep_working!("reading the escrows", commits(), escrows.step()));
    let (importer, imports) = (watcher.engine.clone(), store.clone());
    workers.spawn(keep_working!("an import", commits(), importer.import_step(&imports)));
    let errands = watcher.clone();
    workers.spawn(keep_working!("a look-up", commits(), errands.run_errands()));
    let mut prover = Auditor::new(watcher.clone());
    workers.spawn(keep_working!("the second look for a missing refund", commits(), prover.prove_absences()));
    let (rescanner, store) = (watcher.clone(), store.clone());
    workers.spawn(keep_working!("the rescan", commits(), rescanner.rescan_step(&store)));
    let mut monitor = StallMonitor::new(watcher.clone());
    workers.spawn(keep_working!("the stall check", commits(), async { monitor.check().await.map(|()| false) }));

    let (mut auditor, interval) = (Auditor::new(watcher.clone()), watcher.config.audit_interval);
    workers.spawn(keep_working!("the balance check", commits(), async {
        sleep(interval).await;
        auditor.audit_round().await.map(|()| true)
    }));
}

async fn follow(watcher: Watcher, new_head: Arc<Notify>, has_subscription: bool) {
    let interval = watcher.config.poll_interval;
    let mut follower = Follower::new(watcher);
    let mut failures = 0;
    loop {
        let started = Instant::now();
        let pace = follower.poll().await;
        match &pace {
            Ok(Pace::CatchingUp) => continue,
            Ok(_) => failures = 0,
            // The pool has logged it, and rests its nodes.
            Err(error) if error.is::<Fault>() => {}
            Err(error) => pause_after("following the head", error, &mut failures).await,
        }
        // Five blocks a second must not become five polls a second.
        sleep_until(started + interval.min(ONE_SECOND)).await;
        if !(has_subscription && matches!(pace, Ok(Pace::Unproven))) {
            let _ = tokio::time::timeout_at(started + interval, new_head.notified()).await;
        }
    }
}

/// Listens for Ctrl-C and SIGTERM from now on, and ends at the first.
pub fn stop_signal() -> Result<impl Future<Output = Result<()>>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        Ok(async move {
            tokio::select! { _ = terminate.recv() => Ok(()), _ = interrupt.recv() => Ok(()) }
        })
    }
    #[cfg(not(unix))]
    Ok(async { Ok(tokio::signal::ctrl_c().await?) })
}
