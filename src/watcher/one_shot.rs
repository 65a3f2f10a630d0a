//! The daemon's reading, done once by a command that then ends.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use settlewatch_chain::{Anchor, Confirmations, Fault, Pool, Priority, Session, retry};
use settlewatch_core::domain::{Order, Refund, Timestamp, Wallet};

use super::{Auditor, Backfiller, EscrowReader, Observer, Watcher};
use crate::config::Config;
use crate::engine::Engine;
use crate::engine::commands::chain::{Begin, HeadReading};
use crate::engine::commands::records::{AddOrders, AddRefunds};
use crate::engine::commands::wallets::SetWallets;
use crate::store::{Snapshot, Writer};

const MAX_FAILURES_IN_A_ROW: u32 = 6;

/// The last block to read, and the first whose transfers must be explained.
async fn bounds(
    session: &Session<'_>,
    config: &Config,
    since: Timestamp,
    as_of: Option<Timestamp>,
) -> Result<(Anchor, u64), Fault> {
    let mut top = match config.chain.confirmations {
        Confirmations::Tag(tag) => {
            session.tagged_header(tag).await?.ok_or_else(|| Fault::Refused(format!("it has no \"{tag}\" block")))?
        }
        Confirmations::Count(count) => {
            session.header((session.latest().await?.anchor.number + 1).saturating_sub(count)).await?
        }
    };
    if let Some(as_of) = as_of.filter(|&as_of| as_of < top.anchor.time) {
        top = session.header(session.last_block_before(as_of + Duration::from_secs(1), top.anchor).await?).await?;
    }
    Ok((top.anchor, session.last_block_before(since, top.anchor).await? + 1))
}

/// Reads all that a set of records needs, up to one final block.
pub async fn read_once(
    config: &Config,
    orders: Vec<Order>,
    refunds: Vec<Refund>,
    wallets: Vec<Wallet>,
    as_of: Option<Timestamp>,
) -> Result<Snapshot> {
    let pool = Arc::new(Pool::new(&config.chain)?);
    let since = orders.iter().map(|order| order.created_at - config.policy.skew).min().unwrap_or(Timestamp::MAX);
    let found = pool.attempt(Priority::Head, config, |session, config| Box::pin(bounds(session, config, since, as_of)));
    let (top, first_block) = found.await.map_err(|fault| anyhow!("the node {fault}"))?;

    let mut config = config.clone();
    config.alerts.channels.clear();
    // Only the wallets that refunds rest on bear on a report.
    config.policy.wallets.watch_for = Duration::ZERO;
    config.chain.start_block.get_or_insert(first_block);
    let engine = Engine::start(&config, Writer::in_memory(&config).await?).await?;
    engine.apply((Begin { start: top, head: top.number }, SetWallets { wallets, now: top.time })).await?;
    engine
        .run(None, (AddOrders(orders), AddRefunds(refunds)))
        .await?
        .ok()
        .context("the records contradict each other")?;

    let stand_still = async || {
        let included = engine.view(|state| state.watches.added).await?;
        engine.apply(HeadReading::of_nothing(top, included)).await.map(drop)
    };
    Watcher::new(engine.clone(), pool, config.chain).work_until_caught_up(stand_still).await?;
    engine.snapshot().await
}

impl Watcher {
    /// Does the daemon's reading, in turn, until nothing is outstanding.
    pub async fn catch_up(&self) -> Result<()> {
        self.work_until_caught_up(async || self.poll_head().await.map(drop)).await
    }

    async fn work_until_caught_up(&self, mut follow_head: impl AsyncFnMut() -> Result<()>) -> Result<()> {
        let (mut backfiller, mut auditor) = (Backfiller::new(self.clone()), Auditor::new(self.clone()));
        let mut escrows = EscrowReader::new(self.clone());
        let (mut observer, mut failures) = (Observer::new(self.clone()), 0);
        loop {
            let step = async {
                follow_head().await?;
                anyhow::Ok(
                    backfiller.step().await?
                        || escrows.step().await?
                        || self.run_lookups().await?
                        || auditor.prove_absences().await?
                        || observer.step().await?,
                )
            };
            match step.await {
                Ok(_) if self.engine.status().borrow().caught_up => return Ok(()),
                Ok(_) => failures = 0,
                Err(_) if let Some(lack) = self.pool.lack() => bail!(lack),
                Err(error) if failures >= MAX_FAILURES_IN_A_ROW => return Err(anyhow!("the node {error}")),
                Err(_) => {
                    failures += 1;
                    tokio::time::sleep(retry::pause(failures, Duration::from_millis(500), Duration::from_secs(30)))
                        .await;
                }
            }
        }
    }
}
