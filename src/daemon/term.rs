//! One spell as the leader: an engine, its watchers and its API.

use anyhow::{Result, bail};
use tokio::task::JoinSet;
use tokio_util::sync::DropGuard;

use super::election::Instance;
use super::workers::spawn_watchers;
use crate::api::{self, Seat};
use crate::engine::Engine;
use crate::metrics::METRICS;
use crate::store::Writer;
use crate::store::lease::Notice;
use crate::watcher::Watcher;

/// Dropping it stops its watchers, and the requests that wait on its engine.
pub struct Term {
    engine: Engine,
    workers: JoinSet<()>,
    _ending: DropGuard,
}

impl Term {
    pub async fn start(instance: &Instance, writer: Writer) -> Result<Self> {
        let Instance { config, store, .. } = instance;
        let stopping = instance.stopping.child_token();
        store.set_api_address(instance.address).await?;
        METRICS.begin_term();
        let engine = Engine::start(config, writer).await?;
        let watcher = Watcher::new(engine.clone(), instance.pool.clone(), config.chain.clone());
        let mut workers = JoinSet::new();
        spawn_watchers(&mut workers, &watcher, store);

        let router = api::router(instance.api_context(Some(watcher), stopping.clone()));
        instance.leadership.set(Seat::Here(router, engine.lease().clone()));
        if store.is_shared() {
            tracing::info!("leading; other instances reach this one at {}", instance.url.authority());
        }
        Ok(Self { engine, workers, _ending: stopping.drop_guard() })
    }

    /// Passes on word of each commit, until the lease is lost or a worker fails.
    pub async fn serve(&mut self, instance: &Instance) -> Result<()> {
        let (mut commits, lease) = (self.engine.status(), self.engine.lease());
        loop {
            let status = commits.borrow_and_update().clone();
            lease.announce(Notice { url: Some(instance.url.to_string()), caught_up: status.caught_up });
            instance.commits.send_replace(status);
            tokio::select! {
                changed = commits.changed() => changed?,
                () = lease.lost() => return Ok(()),
                ended = self.workers.join_next() => bail!("a worker failed: {ended:?}"),
            }
        }
    }

    /// Lets the requests under way finish, and then hands over.
    pub async fn end_after(mut self, requests: impl Future) {
        self.workers.shutdown().await;
        requests.await;
        self.engine.stop().await;
        self.engine.lease().release().await;
    }
}
