use std::fmt::Display;

use anyhow::Result;

use super::{Settings, without_typed_urls};
use crate::chain::{Depth, Fault, Node, Pool, Priority, RangeRequest, Session};
use crate::config::{Config, Confirmations};
use crate::domain::{Address, Asset, Timestamp};
use crate::matching::Scope;
use crate::store::{self, InUse, Store, Writer};

/// A week of blocks: how far back an ordinary refund's proof looks.
const WEEK: u64 = 7 * 432_000;

const PROBED_BLOCKS: u64 = 250;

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
        Ok((state, has_keys)) => {
            list.ok("database", state);
            if !has_keys && !config.listen.ip().is_loopback() {
                list.fail(
                    "api",
                    "api.listen is not loopback, and there is no key; make one with `settlewatch keys create NAME`",
                );
            }
        }
        Err(error) => list.fail("database", format!("{error:#}")),
    }
    for node in &Pool::new(&config.chain)?.nodes {
        if let Err(fault) = check_node(&mut list, node, &config).await {
            let cure = match fault {
                Fault::WrongChain { .. } => "correct chain.rpc_urls or chain.chain_id",
                Fault::RateLimited { .. } => "lower chain.requests_per_second, or use a larger plan",
                _ => "check its URL in chain.rpc_urls, and that it is running",
            };
            list.fail(&node.label, format!("{fault}; {cure}"));
        }
    }
    Ok(!list.has_failed)
}

/// How it stands, and whether it has an API key.
async fn database(config: &Config) -> Result<(String, bool)> {
    let location = store::location(config)?;
    if !store::exists(&location).await? {
        let Some(path) = location.path() else {
            return Ok(("PostgreSQL answers, and the tables will be made at the first run".to_owned(), false));
        };
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
        tempfile::tempfile_in(folder).map_err(|error| {
            let cause = if folder.exists() { error.kind().to_string() } else { "there is no such folder".to_owned() };
            anyhow::anyhow!("cannot write in {}: {cause}; correct database.url", folder.display())
        })?;
        return Ok((format!("{} will be made at the first run", path.display()), false));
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
    Ok((format!("{name} has read {scanned}, and {user}"), store.has_keys().await?))
}

async fn check_node(list: &mut Checklist, node: &Node, config: &Config) -> Result<(), Fault> {
    let (session, label) = (node.session(Priority::Head).await?, &node.label);
    let latest = session.latest().await?.anchor;
    let age = Timestamp::now().since(latest.time);
    list.ok(label, format!("is on {}, at block {}", node.network.name, latest.number));
    if age > config.chain.stall_after {
        list.note(
            label,
            format!("its newest block is from {}; if it is still syncing, wait or use another", latest.time.minute()),
        );
    }
    if let Confirmations::Tag(tag) = config.chain.confirmations {
        match session.tagged_header(tag).await {
            Ok(Some(header)) if header.anchor.number > 0 || latest.number < WEEK => {
                list.ok(
                    label,
                    format!("its \"{tag}\" block is {} s behind", latest.time.since(header.anchor.time).as_secs()),
                );
            }
            _ => list.fail(
                label,
                format!("offers no \"{tag}\" block; use another node, or set chain.confirmations to a count"),
            ),
        }
    }

    let probe = Address([0x5e; 20]);
    let watched = [(probe, Scope::All)].into_iter().collect();
    let first = latest.number.saturating_sub(PROBED_BLOCKS - 1);
    let request = RangeRequest {
        watched: &watched,
        first,
        last: latest.number,
        witnesses: &[latest],
        at_hand: &[],
        depth: Depth::History,
        known: &[],
    };
    session.transfers(&request).await?;
    let blocks = session.blocks_per_query(&watched).min(latest.number - first + 1);
    if blocks < PROBED_BLOCKS.min(latest.number) {
        let minutes = 3 * (WEEK / blocks) / u64::from(config.chain.requests_per_second) / 60;
        list.note(
            label,
            format!(
                "serves logs only about {blocks} blocks at a time, so a week of history takes about {minutes} minutes"
            ),
        );
    } else {
        list.ok(label, format!("serves logs in ranges of {blocks} blocks or more"));
    }
    check_history(list, &session, probe, latest.number.saturating_sub(WEEK).max(1).min(latest.number)).await;
    Ok(())
}

async fn check_history(list: &Checklist, session: &Session<'_>, probe: Address, old_block: u64) {
    let label = &session.node.label;
    let logs = async { session.check_log_index(&session.header(old_block).await?).await };
    if let Err(fault) = logs.await {
        list.note(label, format!("{fault} (block {old_block}); older records need another node"));
    }
    if session.balance(Asset::Usdc, probe, old_block).await.is_err() {
        list.note(label, "has no week-old state, so a missing refund is proved by a second reading, not by balances");
    }
}
