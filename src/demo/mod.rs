//! The real daemon, over real JSON-RPC, against the built-in chain.

mod history;
mod stage;
mod story;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::tz::TimeZone;
use settlewatch_core::domain::{Month, Timestamp};
use settlewatch_devchain::Chain;
use tokio::net::TcpListener;

use crate::config::Config;
use crate::daemon::{Daemon, stop_signal};
use crate::store::keys::secret;
use history::History;
use stage::{Scenery, Stage};

/// The story skips ahead by about this much, so it starts in the past and ends at about the present.
const STORY_LENGTH: Duration = Duration::from_secs(50 * 3_600);
const FIRST_BLOCK: u64 = 70_000_000;

fn start_of(month: Month) -> Result<Timestamp> {
    format!("{month}-01T00:00:00Z").parse().map_err(anyhow::Error::msg)
}

pub async fn run(exit: bool, listen: Option<SocketAddr>) -> Result<()> {
    let stop = stop_signal()?;
    let story_start = crate::clock::now() - STORY_LENGTH;
    let this_month = start_of(Month::containing(story_start, &TimeZone::UTC))?;
    let last_month = Month::containing(this_month - Duration::from_secs(1), &TimeZone::UTC);
    let mut chain = Chain::new(FIRST_BLOCK, start_of(last_month)?.millis().unsigned_abs());
    chain.safe_lag = 3;
    let chain = Arc::new(Mutex::new(chain));
    let mut scenery = Scenery::new(chain.clone());
    let history = History::make(&mut scenery, story_start)?;
    let (node, inbox) = (TcpListener::bind("127.0.0.1:0").await?, TcpListener::bind("127.0.0.1:0").await?);
    let folder = tempfile::tempdir()?;

    let settings = [
        ("CHAIN__RPC_URLS", format!("http://{}", node.local_addr()?)),
        ("CHAIN__POLL_INTERVAL", "100ms".to_owned()),
        ("CHAIN__REQUESTS_PER_SECOND", "10000".to_owned()),
        ("CHAIN__START_BLOCK", (FIRST_BLOCK - 1).to_string()),
        ("LINK__LISTEN", "127.0.0.1:0".to_owned()),
        ("DATABASE__URL", format!("sqlite://{}", folder.path().join("demo.db").display())),
    ];
    let webhook = format!("[[alerts.webhook]]\nurl = 'http://{}'\nsecret = 'whsec_{}'", inbox.local_addr()?, secret()?);
    let mut config = Config::parse(&webhook, settings.map(|(key, value)| (format!("SETTLEWATCH__{key}"), value)))?;
    config.is_open = true;
    match listen {
        Some(address) if address.ip().is_loopback() => config.listen = address,
        Some(address) => bail!("--listen: {address} is not loopback, and the demo asks for no key"),
        None if TcpListener::bind(config.listen).await.is_err() => config.listen.set_port(0),
        None => {}
    }

    tokio::spawn(axum::serve(inbox, axum::Router::new().fallback(async || ())).into_future());
    let served = chain.clone();
    tokio::spawn(settlewatch_devchain::serve(node, move |request| stage::lock(&served).answer(request)));
    let mined = chain.clone();
    tokio::spawn(async move {
        let mut ticks = tokio::time::interval(Duration::from_millis(200));
        loop {
            ticks.tick().await;
            stage::lock(&mined).mine(1);
        }
    });

    let daemon = Daemon::start(&config).await?;
    let mut stage = Stage::new(scenery, daemon.address)?;
    let show = async {
        story::tell(&mut stage, history, last_month).await?;
        if !exit {
            story::invite(&stage, last_month);
            std::future::pending::<()>().await;
        }
        Ok(())
    };
    daemon
        .run_until(async {
            tokio::select! { outcome = show => outcome, outcome = stop => outcome }
        })
        .await
}
