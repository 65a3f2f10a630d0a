//! Drives the watchers.

use std::sync::Arc;
use std::time::Duration;

use settlewatch_chain::{Fault, retry, wake_on_new_heads};
use settlewatch_core::domain::Secret;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::ONE_SECOND;
use crate::engine::Status;
use crate::store::Store;
use crate::watcher::{Auditor, Backfiller, EscrowReader, Observer, Pace, Reviewer, StallMonitor, Watcher};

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
    let mut nodes = watcher.config.rpc_urls.iter().zip(&watcher.pool.nodes);
    // Five heads a second would use up a free plan, so only those who have chosen a pace are subscribed.
    let socket = nodes.find(|(Secret(url), _)| url.scheme().starts_with("ws"));
    if let Some((Secret(url), node)) = socket.filter(|_| watcher.config.chosen_poll_interval.is_some()) {
        let (label, url, new_head) = (node.label.clone(), url.clone(), new_head.clone());
        workers.spawn(async move { wake_on_new_heads(&label, &url, &new_head).await });
    }
    workers.spawn(follow(watcher.clone(), new_head));
    let pool = watcher.pool.clone();
    workers.spawn(async move {
        loop {
            pool.survey().await;
            sleep(ONE_SECOND).await;
        }
    });

    let commits = || watcher.engine.status();
    let mut backfiller = Backfiller::new(watcher.clone());
    workers.spawn(keep_working!("the backfill", commits(), backfiller.step()));
    let mut observer = Observer::new(watcher.clone());
    workers.spawn(keep_working!("observing wallets", commits(), observer.step()));
    let mut escrows = EscrowReader::new(watcher.clone());
    workers.spawn(keep_working!("reading the escrows", commits(), escrows.step()));
    let (importer, imports) = (watcher.engine.clone(), store.clone());
    workers.spawn(keep_working!("work on imports", commits(), importer.import_step(&imports)));
    let lookups = watcher.clone();
    workers.spawn(keep_working!("a look-up", commits(), lookups.run_lookups()));
    let mut prover = Auditor::new(watcher.clone());
    workers.spawn(keep_working!("the second look for a missing refund", commits(), prover.prove_absences()));
    let (rescanner, store) = (watcher.clone(), store.clone());
    workers.spawn(keep_working!("work on rescans", commits(), rescanner.rescan_step(&store)));
    let mut reviewer = Reviewer::new(watcher.engine.clone());
    workers.spawn(keep_working!("the review of payouts", commits(), reviewer.step()));
    let mut monitor = StallMonitor::new(watcher.clone());
    workers.spawn(keep_working!("the stall check", commits(), async {
        monitor.check(crate::clock::now()).await.map(|()| false)
    }));

    let (mut auditor, interval) = (Auditor::new(watcher.clone()), watcher.config.audit_interval);
    let mut polls = commits();
    workers.spawn(keep_working!("the balance check", commits(), async {
        sleep(interval).await;
        // A node that is no archive has the state of a block only just after a poll has read it.
        let scanned = polls.borrow().scanned_block;
        _ = timeout(interval, polls.wait_for(|status| status.scanned_block != scanned)).await.map(drop);
        auditor.audit_round().await.map(|()| true)
    }));
}

async fn follow(watcher: Watcher, new_head: Arc<Notify>) {
    let (mut failures, mut refusals) = (0, 0);
    loop {
        let started = Instant::now();
        let pace = watcher.poll_head().await;
        let interval = watcher.poll_interval();
        if pace.is_ok() && std::mem::take(&mut failures) > 0 {
            tracing::info!("following the head again");
        }
        refusals = if pace.is_ok() { 0 } else { refusals + 1 };
        let wait = match &pace {
            Ok(Pace::CatchingUp) => continue,
            Ok(Pace::Current) => interval,
            // A passing fault must not cost a whole interval, and a lasting one must not cost many calls.
            Err(error) if error.is::<Fault>() => {
                retry::pause(refusals, ONE_SECOND, LONGEST_PAUSE_FOR_NODES).min(interval)
            }
            Err(error) => {
                pause_after("following the head", error, &mut failures).await;
                continue;
            }
        };
        // Five blocks a second must not become five polls a second.
        sleep_until(started + interval.min(ONE_SECOND)).await;
        // A new address's history is read back from its first poll, so that must not wait.
        let has_new_address =
            async || pace.is_ok() && watcher.engine.view(|state| state.watches.has_unstarted()).await.unwrap_or(false);
        while started.elapsed() < wait && !has_new_address().await {
            if timeout(wait.saturating_sub(started.elapsed()).min(ONE_SECOND), new_head.notified()).await.is_ok() {
                break;
            }
        }
    }
}
