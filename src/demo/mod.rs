//! The real daemon, over real JSON-RPC, against the built-in chain.

mod stage;
mod story;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use settlewatch_devchain::Chain;
use tokio::net::TcpListener;

use crate::config::Config;
use crate::daemon::{Daemon, stop_signal};
use stage::Stage;

/// The story skips ahead by about this much, so it starts in the past and ends at about the present.
const STORY_LENGTH: Duration = Duration::from_secs(50 * 3_600);
const FIRST_BLOCK: u64 = 70_000_000;

pub async fn run(exit: bool, listen: Option<SocketAddr>) -> Result<()> {
    let stop = stop_signal()?;
    let mut chain = Chain::new(FIRST_BLOCK, (crate::clock::now() - STORY_LENGTH).millis().unsigned_abs());
    chain.safe_lag = 3;
    let chain = Arc::new(Mutex::new(chain));
    let node = TcpListener::bind("127.0.0.1:0").await?;
    let folder = tempfile::tempdir()?;

    let settings = [
        ("CHAIN__RPC_URLS", format!("http://{}", node.local_addr()?)),
        ("CHAIN__POLL_INTERVAL", "100ms".to_owned()),
        ("CHAIN__REQUESTS_PER_SECOND", "10000".to_owned()),
        ("LINK__LISTEN", "127.0.0.1:0".to_owned()),
        ("DATABASE__URL", format!("sqlite://{}", folder.path().join("demo.db").display())),
    ];
    let mut config = Config::parse("", settings.map(|(key, value)| (format!("SETTLEWATCH__{key}"), value)))?;
    config.is_open = true;
    match listen {
        Some(address) if address.ip().is_loopback() => config.listen = address,
        Some(address) => bail!("--listen: {address} is not loopback, and the demo asks for no key"),
        None if TcpListener::bind(config.listen).await.is_err() => config.listen.set_port(0),
        None => {}
    }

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
    let mut stage = Stage::new(chain, daemon.address)?;
    let show = async {
        story::tell(&mut stage).await?;
        if !exit {
            story::invite(&stage);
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
