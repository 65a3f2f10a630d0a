//! Tells people of alerts. Each channel has two loops of its own, so that a dead one holds up no other: a dispatcher
//! decides what it hears, and a courier takes that there, at least once.

mod courier;
mod dispatcher;
mod letter;
mod notice;
mod notice_state;
mod services;
mod summary;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::config::alerts::{AlertsConfig, Channel};
use crate::engine::Status;
use crate::metrics::METRICS;
use crate::store::Store;
use crate::store::lease::Lease;
use crate::store::outbox::DeliveryState;
use courier::Courier;
use dispatcher::Dispatcher;
use services::Service;

/// How often a task with nothing to do looks again.
const IDLE_PAUSE: Duration = Duration::from_secs(1);
const PRUNE_INTERVAL: Duration = Duration::from_secs(3_600);

/// What a channel's two loops share.
struct Post {
    channel: Channel,
    settings: Arc<AlertsConfig>,
    store: Store,
    queued: Notify,
}

/// The workers end once `stopping`.
pub async fn start(
    config: &Config,
    commits: watch::Receiver<Status>,
    store: &Store,
    stopping: &CancellationToken,
) -> Result<JoinSet<()>> {
    let (settings, mut workers) = (Arc::new(config.alerts.clone()), JoinSet::new());
    for channel in &settings.channels {
        let service = Arc::new(connect(channel, &settings)?);
        let (channel, settings, store) = (channel.clone(), settings.clone(), store.clone());
        let post = Arc::new(Post { channel, settings, store, queued: Notify::new() });
        workers.spawn(serve(post, service, commits.clone(), stopping.clone()));
    }
    for (endpoint, backlog) in store.backlogs(DeliveryState::Waiting).await? {
        if !settings.channels.iter().any(|channel| channel.id == endpoint) {
            tracing::warn!(
                "{} notifications wait for a channel that is no longer in the config; they are kept until it is back",
                backlog.count
            );
        }
    }
    workers.spawn(stopping.clone().run_until_cancelled_owned(prune(store.clone())).map(drop));
    Ok(workers)
}

/// Works for a channel whenever this instance has its lease. One instance at a time keeps its news in order.
async fn serve(post: Arc<Post>, service: Arc<Service>, commits: watch::Receiver<Status>, stopping: CancellationToken) {
    // A series that starts at zero shows its first failure as an increase.
    for result in ["delivered", "failed"] {
        METRICS.deliveries.with_label_values(&[&post.channel.name, result]);
    }
    while let Some(lease) = stopping.run_until_cancelled(wait_for_lease(&post)).await {
        tokio::select! {
            () = Dispatcher::new(post.clone(), lease.clone(), commits.clone()).run() => {}
            () = Courier::new(post.clone(), lease.clone(), service.clone()).run() => {}
            () = lease.lost() => tracing::warn!("{}: another instance has taken over", post.channel.name),
            () = stopping.cancelled() => {}
        }
        lease.release().await;
    }
}

async fn wait_for_lease(Post { channel, store, .. }: &Post) -> Lease {
    loop {
        match store.lease_channel(&channel.id).await {
            Ok(Some(lease)) => return lease,
            Ok(None) => {}
            Err(error) => {
                crate::logging::failure(format_args!("{}: its lease will be asked for again", channel.name), &error)
            }
        }
        tokio::time::sleep(IDLE_PAUSE).await;
    }
}

fn connect(channel: &Channel, settings: &AlertsConfig) -> Result<Service> {
    Service::new(&channel.destination, settings.console_url.clone()).with_context(|| channel.name.clone())
}

/// Does all that starting a channel does, and sends nothing.
pub fn check(channel: &Channel, settings: &AlertsConfig) -> Result<()> {
    connect(channel, settings).map(drop)
}

/// Sends a test at once, whatever the channel's routes, and stores nothing.
pub async fn send_test(channel: &Channel, settings: &AlertsConfig) -> Result<(), String> {
    let service = connect(channel, settings).map_err(|error| error.root_cause().to_string())?;
    let test = notice::Notice::read(notice::test_body()).map_err(|error| error.to_string())?;
    service.send(&[test]).await.map_err(|failure| failure.cause)
}

/// Brings the queues' gauges up to date.
pub async fn measure(settings: &AlertsConfig, store: &Store) -> Result<()> {
    // In the order in which news moves, so that none is missed between the two.
    let unsorted = store.outbox_length().await?;
    let waiting = store.backlogs(DeliveryState::Waiting).await?;
    let failed = store.backlogs(DeliveryState::Failed).await?;
    METRICS.outbox.set(unsorted + waiting.values().map(|backlog| backlog.count).sum::<i64>());
    for Channel { id, name, .. } in &settings.channels {
        for (gauge, backlogs) in [(&METRICS.deliveries_waiting, &waiting), (&METRICS.deliveries_failed, &failed)] {
            gauge.with_label_values(&[name]).set(backlogs.get(id).map_or(0, |backlog| backlog.count));
        }
        let age = waiting.get(id).map(|backlog| crate::clock::now().since(backlog.oldest)).unwrap_or_default();
        METRICS.delivery_delay.with_label_values(&[name]).set(age.as_secs_f64());
    }
    Ok(())
}

async fn prune(store: Store) {
    loop {
        let pruned = store.prune_deliveries(crate::clock::now()).await;
        let has_more = pruned.inspect_err(|error| tracing::warn!("old deliveries stay for now: {error:#}"));
        tokio::time::sleep(if has_more.unwrap_or(false) { IDLE_PAUSE / 10 } else { PRUNE_INTERVAL }).await;
    }
}
