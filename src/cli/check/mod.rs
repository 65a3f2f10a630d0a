//! `check`: tests the config, the database and the nodes, and says what to fix.

mod nodes;

use std::fmt::Display;

use anyhow::Result;

use super::{Settings, without_typed_urls};
use crate::config::Config;
use crate::store::{self, InUse, Store, Writer};

#[derive(Default)]
struct Checklist {
    has_failed: bool,
}

impl Checklist {
    fn ok(&self, part: &str, text: impl Display) {
        say!("ok    {part}: {text}");
    }

    fn note(&self, part: &str, text: impl Display) {
        say!("note  {part}: {text}");
    }

    fn fail(&mut self, part: &str, text: impl Display) {
        self.has_failed = true;
        say!("FIX   {part}: {text}");
    }
}

pub async fn run(settings: &Settings) -> Result<bool> {
    let mut list = Checklist::default();
    let config = match settings.load() {
        Ok(config) => config,
        Err(error) => {
            list.fail("config", without_typed_urls(&format!("{error:#}")));
            return Ok(false);
        }
    };
    list.ok(
        "config",
        format!(
            "{}; addresses in watch.addresses: {}; alert channels: {}",
            config.chain.network.name,
            config.watch.len(),
            config.alerts.channels.len()
        ),
    );

    for channel in &config.alerts.channels {
        if let Err(error) = crate::notify::check(channel, &config.alerts) {
            list.fail(&channel.name, error.root_cause());
        }
    }

    match database(&config).await {
        Ok(state) => list.ok("database", state),
        Err(error) => list.fail("database", format!("{error:#}")),
    }
    nodes::check(&mut list, &config).await?;
    Ok(!list.has_failed)
}

/// How it stands.
async fn database(config: &Config) -> Result<String> {
    let location = store::location(config)?;
    if !store::exists(&location).await? {
        let Some(path) = location.path() else {
            return Ok("PostgreSQL answers, and the tables will be made at the first run".to_owned());
        };
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
        tempfile::tempfile_in(folder).map_err(|error| {
            let cause = if folder.exists() { error.kind().to_string() } else { "there is no such folder".to_owned() };
            anyhow::anyhow!("cannot write in {}: {cause}; correct database.url", folder.display())
        })?;
        return Ok(format!("{} will be made at the first run", path.display()));
    }
    if store::needs_upgrade(&location).await? {
        return Ok(format!(
            "{location} is of an older release, and will be upgraded at the first run; take a backup first"
        ));
    }
    let store = Store::open_existing(config).await?;
    let user = match Writer::open(config).await {
        Err(error) if error.is::<InUse>() => "a daemon is running on it",
        writer => writer?.begin().await.map(|_| "it can be written")?,
    };
    let scanned = store
        .reader()
        .await?
        .position()
        .await?
        .map_or("no block".to_owned(), |position| format!("up to block {}", position.proven.number));
    let name = location.path().map_or("PostgreSQL".to_owned(), |path| path.display().to_string());
    Ok(format!("{name} has read {scanned}, and {user}"))
}
