//! Leads while this instance has the lease, and stands by while another has.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use settlewatch_chain::Pool;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::term::Term;
use crate::accounting::customers::Customers;
use crate::api::{self, Gate, Leadership, Seat};
use crate::config::Config;
use crate::engine::{Settings, Status};
use crate::store::lease::{LEASE_LIFETIME, Leader};
use crate::store::{InUse, Store, Writer};
use crate::watcher::Watcher;

/// Short, since the channels that a standby serves hear of news no sooner.
const LOOK_INTERVAL: Duration = Duration::from_millis(25);
const LOOK_PATIENCE: Duration = Duration::from_secs(3);
/// Long enough for another instance to try instead.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// What outlasts a term.
pub struct Instance {
    pub config: Config,
    pub store: Store,
    pub pool: Arc<Pool>,
    pub gate: Arc<Gate>,
    pub leadership: Leadership,
    /// They take long to read, and so are kept when the lead changes hands.
    pub customers: Arc<Customers>,
    pub address: std::net::SocketAddr,
    /// Where the others reach it.
    pub url: Url,
    /// The leader's commits, wherever it is. On a standby it has only `last_event` and `caught_up`.
    pub commits: watch::Sender<Status>,
    pub stopping: CancellationToken,
}

/// `None` while another process leads.
pub async fn stand_for_election(config: &Config) -> Result<Option<Writer>> {
    match Writer::open(config).await {
        Err(error) if error.is::<InUse>() && crate::store::location(config)?.is_server() => Ok(None),
        writer => writer.map(Some),
    }
}

impl Instance {
    pub fn api_context(&self, leader: Option<Watcher>, stopping: CancellationToken) -> api::Context {
        let (store, pool, config, gate) =
            (self.store.clone(), self.pool.clone(), self.config.clone(), self.gate.clone());
        api::Context {
            leader,
            store,
            pool,
            settings: Settings::new(&config),
            config,
            gate,
            customers: self.customers.clone(),
            stopping,
        }
    }

    /// Ends only if a worker does, which none should.
    pub async fn take_part(&self, term: &mut Option<Term>) -> anyhow::Error {
        loop {
            if let Some(current) = term {
                if let Err(error) = current.serve(self).await {
                    return error;
                }
                tracing::warn!("another instance has taken over");
                self.leadership.set(Seat::Vacant);
            }
            *term = None;
            *term = Some(self.stand_by().await);
        }
    }

    async fn stand_by(&self) -> Term {
        let (mut known, mut known_at) = (None, Instant::now());
        loop {
            let looked = timeout(LOOK_PATIENCE, self.look()).await.context("the database does not answer");
            let failure = match looked.flatten() {
                Ok(Some(leader)) => {
                    self.follow(&leader, &mut known);
                    known_at = Instant::now();
                    None
                }
                Ok(None) => {
                    known = None;
                    self.leadership.set(Seat::Vacant);
                    match self.try_to_lead().await {
                        Ok(Some(term)) => return term,
                        outcome => outcome.err(),
                    }
                }
                Err(error) => Some(error),
            };
            let Some(error) = failure else {
                sleep(LOOK_INTERVAL).await;
                continue;
            };
            crate::logging::failure("standing by will be tried again", &error);
            if known_at.elapsed() > LEASE_LIFETIME {
                known = None;
                self.leadership.set(Seat::Vacant);
            }
            sleep(PAUSE_AFTER_FAILURE).await;
        }
    }

    async fn look(&self) -> Result<Option<Leader>> {
        let leader = self.store.leader().await?;
        if !self.config.alerts.channels.is_empty() {
            let caught_up = leader.as_ref().is_some_and(|leader| leader.notice.caught_up);
            let status = Status { last_event: self.store.newest_event().await?, caught_up, ..Status::default() };
            self.commits.send_if_modified(|old| std::mem::replace(old, status.clone()) != status);
        }
        Ok(leader)
    }

    fn follow(&self, leader: &Leader, known: &mut Option<(i64, Url)>) {
        let url = leader.notice.url.as_deref().and_then(|url| Url::parse(url).ok());
        let found = url.map(|url| (leader.term, url));
        if found == *known {
            return;
        }
        self.leadership.set(match found.clone() {
            Some((_, url)) if url == self.url => {
                tracing::warn!("the leader has this instance's URL; unless it has died, correct api.advertise_url");
                Seat::Vacant
            }
            Some((term, url)) => {
                tracing::info!("standing by for the leader at {}", url.authority());
                Seat::Elsewhere(term, url)
            }
            None => Seat::Vacant,
        });
        *known = found;
    }

    async fn try_to_lead(&self) -> Result<Option<Term>> {
        let Some(writer) = stand_for_election(&self.config).await? else { return Ok(None) };
        Term::start(self, writer).await.map(Some)
    }
}
