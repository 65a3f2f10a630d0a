//! For commands that work on a daemon's database, whether or not it is running.

use std::sync::Arc;

use anyhow::Result;
use settlewatch_chain::Pool;

use super::Settings;
use crate::config::Config;
use crate::engine::Engine;
use crate::store::{InUse, Store, Writer};
use crate::watcher::Watcher;

/// The config takes the stored watch list, since `run --watch` may have named addresses that the file does not.
pub(super) async fn open(settings: &Settings) -> Result<(Config, Store)> {
    let mut config = settings.load()?;
    let store = Store::open_existing(&config).await?;
    config.watch = store.reader().await?.watch_list().await?;
    Ok((config, store))
}

/// `None` while a daemon is running. With none, this process does its work.
pub async fn take_over_books(config: &Config) -> Result<Option<Engine>> {
    match Writer::open(config).await {
        Err(error) if error.is::<InUse>() => Ok(None),
        writer => Engine::start(config, writer?).await.map(Some),
    }
}

/// As `take_over_books`, for work that also reads the chain.
pub async fn take_over(config: &Config) -> Result<Option<Watcher>> {
    let Some(engine) = take_over_books(config).await? else { return Ok(None) };
    Ok(Some(Watcher::new(engine, Arc::new(Pool::new(&config.chain)?), config.chain.clone())))
}

pub async fn is_running(config: &Config) -> Result<bool> {
    match Writer::open(config).await {
        Err(error) if error.is::<InUse>() => Ok(true),
        writer => writer.map(|_| false),
    }
}
