//! Providers on loopback, over HTTP or TLS, in front of one chain that keeps pace with the clock.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use axum::extract::Query;
use axum::http::StatusCode;
use axum::routing::get;
use axum::serve::Listener;
use axum::{Json, Router};
use serde_json::Value;
use settlewatch_devchain::Chain;
use settlewatch_testkit::providers::profiles::Profile;
use settlewatch_testkit::providers::real_week::{self, Payment, SELLER};
use settlewatch_testkit::providers::{Backend, Provider, Reply};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};
use tokio_rustls::server::TlsStream;

use crate::support::daemon::Daemon;
use crate::support::install::{BINARY, Install};
use crate::support::process::Process;
use crate::support::programs::{assert_passes, installed};
use crate::support::records::hex;
use crate::support::runtime::Server;

const FIRST_HEAD: u64 = 70_000_000;
const BLOCK_MS: u128 = 200;
/// Two minutes.
const SAFE_LAG: u64 = 600;
pub const KEY: &str = "hidden-in-the-url";

/// An authority of our own, and its certificate for 127.0.0.1.
pub struct Tls {
    folder: TempDir,
    acceptor: TlsAcceptor,
}

impl Tls {
    /// Outside CI, a machine without openssl skips the test.
    pub fn new() -> Option<Self> {
        installed(&["openssl"], &["version"])?;
        let folder = TempDir::new().unwrap();
        let signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
        for (name, more) in [("ca", ""), ("server", signed)] {
            let arguments = format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
                 -keyout {name}.key -out {name}.crt {more}"
            );
            assert_passes(Command::new("openssl").current_dir(&folder).args(arguments.split_whitespace()));
        }
        let certificate = CertificateDer::from_pem_file(folder.path().join("server.crt")).unwrap();
        let key = PrivateKeyDer::from_pem_file(folder.path().join("server.key")).unwrap();
        #[allow(deprecated, reason = "the product uses ring too")]
        let config = ServerConfig::builder_with_provider(crypto::ring::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        Some(Self { folder, acceptor: Arc::new(config.with_single_cert(vec![certificate], key).unwrap()).into() })
    }
}

struct TlsListener(TcpListener, TlsAcceptor);

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = Listener::accept(&mut self.0).await;
            stream.set_nodelay(true).unwrap();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

pub struct World {
    pub chain: Chain,
    pub providers: Vec<Provider>,
    began: Instant,
    mined: u64,
}

impl World {
    fn ask(
        &mut self,
        place: usize,
        ask: impl FnOnce(&mut Provider, Backend<'_>) -> Reply,
    ) -> (StatusCode, Json<Value>) {
        let (now, due) = (self.began.elapsed(), (self.began.elapsed().as_millis() / BLOCK_MS) as u64);
        self.chain.mine(due - std::mem::replace(&mut self.mined, due));
        let (status, body) =
            ask(&mut self.providers[place], Backend { chain: &self.chain, indexed: self.chain.head(), now });
        (StatusCode::from_u16(status).unwrap(), Json(body))
    }
}

pub struct Providers {
    world: Arc<Mutex<World>>,
    servers: Vec<(Profile, Server)>,
    authority: Option<PathBuf>,
}

impl Providers {
    /// The chain's time is `lead_seconds` ahead of this machine's.
    pub fn start(profiles: &[Profile], tls: Option<&Tls>, lead_seconds: i64) -> Self {
        let now = jiff::Timestamp::now().as_millisecond() + 1_000 * lead_seconds;
        let mut chain = Chain::new(FIRST_HEAD, now.unsigned_abs());
        chain.safe_lag = SAFE_LAG;
        let providers = profiles.iter().copied().map(Provider::new).collect();
        let world = Arc::new(Mutex::new(World { chain, providers, began: Instant::now(), mined: 0 }));
        let serve = |(place, &profile): (usize, &Profile)| {
            let (explored, called) = (world.clone(), world.clone());
            let explore = async move |Query(query): Query<HashMap<String, String>>| {
                explored.lock().unwrap().ask(place, |provider, backend| provider.explore(backend, &query))
            };
            let call = async move |Json(request): Json<Value>| {
                called.lock().unwrap().ask(place, |provider, backend| {
                    let Ok(reply) =
                        provider.answer(backend, &request, |call| Ok::<_, Infallible>(backend.chain.answer(call)));
                    reply
                })
            };
            let router = Router::new().fallback(get(explore).post(call));
            let server = match tls.map(|tls| tls.acceptor.clone()) {
                Some(acceptor) => {
                    Server::spawn(|listener| axum::serve(TlsListener(listener, acceptor), router).into_future())
                }
                None => Server::spawn(|listener| axum::serve(listener, router).into_future()),
            };
            (profile, server)
        };
        let servers = profiles.iter().enumerate().map(serve).collect();
        Self { world, servers, authority: tls.map(|tls| tls.folder.path().join("ca.crt")) }
    }

    pub fn with_payments(self, payments: &[Payment]) -> Self {
        real_week::replay(&mut self.world().chain, payments);
        self
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    /// Those of the explorers, or of the nodes, each with a key.
    pub fn urls(&self, of_explorers: bool) -> Vec<String> {
        let scheme = if self.authority.is_some() { "https" } else { "http" };
        let path = if of_explorers { "v2/api?apikey=" } else { "v2/" };
        let servers = self.servers.iter().filter(|(profile, _)| profile.is_explorer == of_explorers);
        servers.map(|(_, server)| format!("{scheme}://{}/{path}{KEY}", server.address)).collect()
    }

    /// An installation with the default settings, but for these nodes.
    pub fn install(&self) -> Install {
        let install = Install::offline().unset("chain.poll_interval").unset("chain.requests_per_second");
        install.set("chain.rpc_urls", self.urls(false)).set("chain.index_urls", self.urls(true))
    }

    /// The README's first command.
    pub fn watch_the_seller(&self, install: &Install) -> Daemon {
        let mut command = install.command(BINARY);
        command.args(["run", "--config", "config.toml", "--watch", &hex(SELLER), "--adopt", "sales", "--since", "7d"]);
        Daemon::listening(Process::spawn(command.envs(self.authority.iter().map(|file| ("SSL_CERT_FILE", file)))))
    }
}
