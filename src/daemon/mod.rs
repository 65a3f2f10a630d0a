//! Starts every part, and stops them together.

mod election;
mod term;
mod workers;

use std::io::IsTerminal;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::FutureExt;
use futures_util::future::{OptionFuture, join, join_all};
use settlewatch_chain::{Fault, Pool, Priority};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::api::{self, Gate, INVITATION_LIFETIME, Leadership};
use crate::config::Config;
use crate::store::{self, Store};
use crate::watcher::reach_back;
use crate::{key_file, notify};
use election::{Instance, stand_for_election};
use term::Term;

const ONE_SECOND: Duration = Duration::from_secs(1);
const PASSED_OVER_FOR: Duration = Duration::from_secs(60);
const TIME_TO_FINISH_REQUESTS: Duration = Duration::from_secs(5);

pub struct Daemon {
    pub address: SocketAddr,
    instance: Instance,
    term: Option<Term>,
    channels: JoinSet<()>,
    server: JoinHandle<()>,
}

impl Daemon {
    pub async fn start(config: &Config) -> Result<Self> {
        let writer = stand_for_election(config).await?;
        let store = Store::open(config).await?;
        if let Some(warning) = store::copy::migration_warning(&store::location(config)?) {
            tracing::warn!("{warning}");
        }
        if !config.is_open {
            key_file::make_first_key(config, &store).await?;
        }
        let listener = TcpListener::bind(config.listen)
            .await
            .with_context(|| format!("api.listen: cannot listen on {}", config.listen))?;
        let link_listener = match config.link.listen {
            Some(address) => Some(
                TcpListener::bind(address).await.with_context(|| format!("link.listen: cannot listen on {address}"))?,
            ),
            None => None,
        };
        config.chain.public_nodes_notice().inspect(|notice| tracing::info!("{notice}"));
        let pool = Arc::new(Pool::new(&config.chain)?);
        greet_nodes(&pool).await?;
        let mut config = config.clone();
        config.link.listen = link_listener.as_ref().map(TcpListener::local_addr).transpose()?;
        let reach = reach_back(&store, &pool, config.since).await?;
        config.alerts.since = config.alerts.since.or(reach.map(|reach| reach.first_start));

        let (address, stopping, gate) = (listener.local_addr()?, CancellationToken::new(), Gate::new(&config, &store));
        let leadership = Leadership::new(&gate, stopping.clone())?;
        let (url, commits, customers) = (advertised_url(&config, address)?, watch::Sender::default(), Arc::default());
        let instance = Instance { config, store, pool, gate, leadership, customers, address, url, commits, stopping };
        let term = match writer {
            Some(writer) => Some(Term::start(&instance, writer).await?),
            None => None,
        };

        let Instance { config, store, gate, leadership, commits, stopping, .. } = &instance;
        let channels = notify::start(config, commits.subscribe(), store, stopping).await?;
        let routers = leadership.routers(instance.api_context(None, stopping.clone()));
        let links = link_listener.map(|listener| {
            let limits = config.link.limits(config.api.limits);
            let router = api::link_router(limits, routers.clone());
            api::serve(listener, limits, move || router.clone(), stopping.clone())
        });
        let server = api::serve(listener, config.api.limits, routers, stopping.clone());
        let server = join(server, OptionFuture::from(links)).map(drop);
        config.link.listen.inspect(|address| tracing::info!("serving payers' links at {address}"));
        tracing::info!("listening on http://{address}");
        // A log is kept and passed around, so only a person at a terminal is shown this.
        if std::io::stderr().is_terminal()
            && let Some(token) = key_file::read(&key_file::path(config)?)
            && let Some(code) = gate.invite(token).await?
        {
            let (address, minutes) = (on_this_host(address), INVITATION_LIFETIME.as_secs() / 60);
            eprintln!(
                "\nSign in to the console, once and within {minutes} minutes: http://{address}/#sign-in={code}\n"
            );
        }
        Ok(Self { address, term, channels, server: tokio::spawn(server), instance })
    }

    /// Runs until `stop` ends, or a worker does, which none should.
    pub async fn run_until(mut self, stop: impl Future<Output = Result<()>>) -> Result<()> {
        let outcome = tokio::select! {
            outcome = stop => outcome,
            error = self.instance.take_part(&mut self.term) => Err(error),
            ended = self.channels.join_next() => Err(anyhow!("a worker failed: {ended:?}")),
        };
        self.instance.stopping.cancel();
        let requests = timeout(TIME_TO_FINISH_REQUESTS, self.server);
        match self.term {
            Some(term) => term.end_after(requests).await,
            None => _ = requests.await,
        }
        let _ = timeout(ONE_SECOND, async { while self.channels.join_next().await.is_some() {} }).await;
        let _ = timeout(ONE_SECOND, self.instance.store.close()).await;
        tracing::info!("stopped");
        outcome
    }
}

/// How a program on the same host reaches a listener.
pub fn on_this_host(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}

/// Where it listens on every address, the one that faces the database is likely to face the other instances too.
fn advertised_url(config: &Config, mut address: SocketAddr) -> Result<Url> {
    if let Some(url) = &config.api.advertise_url {
        return Ok(url.clone());
    }
    if let Some(server) = store::location(config)?.server().filter(|_| address.ip().is_unspecified()) {
        // Connecting a UDP socket only chooses a route, and sends nothing.
        let facing =
            UdpSocket::bind((address.ip(), 0)).and_then(|socket| socket.connect(server).and(socket.local_addr()));
        address.set_ip(facing.map_or(address.ip(), |facing| facing.ip().to_canonical()));
    }
    Url::parse(&format!("http://{address}")).context("api.advertise_url: is needed with this api.listen")
}

/// A node that is down may come back, but with every node on another chain there is nothing to wait for.
async fn greet_nodes(pool: &Pool) -> Result<()> {
    let greetings =
        pool.nodes.iter().map(async |node| match timeout(2 * ONE_SECOND, node.session(Priority::Head)).await {
            Ok(Err(fault @ Fault::WrongChain { .. })) => Some(format!("{} {fault}", node.label)),
            Ok(_) => None,
            // The start would otherwise wait for it at every step.
            Err(_) => {
                node.demote(PASSED_OVER_FOR);
                None
            }
        });
    match join_all(greetings).await.into_iter().collect::<Option<Vec<_>>>() {
        Some(faults) => bail!("{}; correct chain.rpc_urls or chain.chain_id", faults.join(", ")),
        None => Ok(()),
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
