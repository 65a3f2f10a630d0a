//! Drives the watchers.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::ONE_SECOND;
use crate::chain::{Fault, wake_on_new_heads};
use crate::config::Secret;
use crate::engine::Status;
use crate::retry;
use crate::store::Store;
use crate::watcher::{Auditor, Backfiller, EscrowReader, Follower, Observer, Pace, StallMonitor, Watcher};

/// Short for the database, so that work resumes soon after an outage of any length.
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const LONGEST_PAUSE_FOR_NODES: Duration = Duration::from_secs(30);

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
        None => crate::logging::failure(format_args!("{what} will be tried again"), error),
    }
    let longest = if error.is::<Fault>() { LONGEST_PAUSE_FOR_NODES } else { LONGEST_PAUSE };
    sleep(retry::pause(*failures, Duration::from_millis(200), longest)).await;
}

pub fn spawn_watchers(workers: &mut JoinSet<()>, watcher: &Watcher, store: &Store) {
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
    workers.spawn(keep_working!("work on imports", commits(), importer.import_step(&imports)));
    let errands = watcher.clone();
    workers.spawn(keep_working!("a look-up", commits(), errands.run_errands()));
    let mut prover = Auditor::new(watcher.clone());
    workers.spawn(keep_working!("the second look for a missing refund", commits(), prover.prove_absences()));
    let (rescanner, store) = (watcher.clone(), store.clone());
    workers.spawn(keep_working!("work on rescans", commits(), rescanner.rescan_step(&store)));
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
    let (mut failures, mut was_hastened) = (0, false);
    loop {
        let started = Instant::now();
        let pace = follower.poll().await;
        // Whoever polls this often wants speed, so a glance is proved at once.
        was_hastened = matches!(pace, Ok(Pace::Unproven)) && interval < ONE_SECOND && !was_hastened;
        if pace.is_ok() && std::mem::take(&mut failures) > 0 {
            tracing::info!("following the head again");
        }
        match &pace {
            Ok(Pace::CatchingUp) => continue,
            Ok(_) if was_hastened => continue,
            Ok(_) => {}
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
