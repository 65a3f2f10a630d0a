//! The loop: changes come in, the parts that they can touch are matched again, and all of it commits at once.

mod agenda;
mod alerts;
mod archive;
mod cases;
mod channels;
mod checks;
mod compare;
mod escrow;
mod graph;
mod links;
mod lookups;
mod nominations;
mod observed;
mod queue;
mod readings;
mod records;
mod rematch;
mod reorgs;
pub mod settlements;
mod sightings;
mod state;
mod stock;
pub mod totals;
mod traces;
mod transfers;
mod turns;
pub mod wallet_view;
mod wallets;
mod watches;
mod x402;

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Serialize;
use settlewatch_chain::Anchor;
use settlewatch_core::domain::{Address, Hash, Timestamp, Transfer};
use tokio::sync::{oneshot, watch};
use utoipa::ToSchema;

use crate::config::Config;
use crate::store::lease::Lease;
use crate::store::{Snapshot, Writer};
pub use alerts::AlertAction;
pub use channels::ChannelView;
pub use checks::{Freshness, Route};
pub use compare::{differences, is_matched_under};
pub use queue::{Prospect, UnexplainedFilter, UnexplainedTotal};
pub use readings::{Backfilled, HeadReading};
pub use records::Refusal;
pub use state::State;
pub use turns::Ahead;
use turns::{Job, Shared};
pub use watches::Gap;

#[derive(Clone, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Status {
    /// The newest block that a node has reported.
    pub head_block: Option<u64>,
    /// The newest block whose reading has been tied to its hash.
    pub scanned_block: Option<u64>,
    pub final_block: Option<u64>,
    /// The chain clock: the time of `final_block`.
    pub as_of: Option<Timestamp>,
    /// False while any catch-up, backfill or look-up is outstanding.
    pub caught_up: bool,
    /// The time of `scanned_block`.
    pub scanned_at: Option<Timestamp>,
    /// The newest entry of the event log.
    pub last_event: i64,
    /// A transfer that may be a refund's first or last leg has not been traced.
    #[serde(skip)]
    pub is_tracing: bool,
}

#[derive(Clone)]
pub struct Engine(Arc<Shared>);

impl Engine {
    /// Reads the open work and matches it. After a change of settings, the closed books follow in the background.
    pub async fn start(config: &Config, writer: Writer) -> Result<Self> {
        let engine = Self(Arc::new(Shared::new(config, writer)));
        engine.change(|_| ()).await?;
        Ok(engine)
    }

    /// Applies a change, matches what it touched and commits, or else changes nothing.
    pub async fn change<T: Send + 'static>(&self, change: impl FnOnce(&mut State) -> T + Send + 'static) -> Result<T> {
        self.change_with(Ahead::default(), change).await
    }

    /// As `change`. What `ahead` names is read together with what the changes beside it name.
    pub async fn change_with<T: Send + 'static>(
        &self,
        ahead: Ahead,
        change: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T> {
        self.submit(ahead, true, change).await
    }

    /// A look that may need closed books. It wakes nobody who waits for a commit.
    pub async fn consult<T: Send + 'static>(&self, look: impl FnOnce(&mut State) -> T + Send + 'static) -> Result<T> {
        self.consult_with(Ahead::default(), look).await
    }

    pub async fn consult_with<T: Send + 'static>(
        &self,
        ahead: Ahead,
        look: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T> {
        self.submit(ahead, false, look).await
    }

    async fn submit<T: Send + 'static>(
        &self,
        ahead: Ahead,
        is_news: bool,
        work: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> Result<T> {
        let ((give, outcome), (done, committed)) = (oneshot::channel(), oneshot::channel());
        self.0.push(Job { ahead, is_news, work: Box::new(move |state| _ = give.send(work(state))) }, Some(done));
        committed.await.context("matching failed")?.map_err(anyhow::Error::msg)?;
        outcome.await.context("matching failed")
    }

    /// A look at the open work.
    pub async fn view<T>(&self, look: impl FnOnce(&State) -> T) -> Result<T> {
        if let Some(state) = &self.0.core.lock().await.state {
            return Ok(look(state));
        }
        self.change(|_| ()).await?;
        self.0.core.lock().await.state.as_deref().map(look).context("the books are not loaded")
    }

    /// Reads between two commits.
    async fn read<T>(&self, read: impl AsyncFnOnce(&mut Writer) -> Result<T>) -> Result<T> {
        let _between_commits = self.0.core.lock().await;
        read(&mut *self.0.writer.lock().await).await
    }

    /// An empty commit, between two others.
    pub async fn try_writing(&self) -> Result<()> {
        self.read(async |db| db.begin().await?.commit().await).await
    }

    pub async fn anchors(&self) -> Result<Vec<Anchor>> {
        self.read(async |db| db.anchors().await).await
    }

    /// The first `most` on record in these blocks, in block order.
    pub async fn transfers_between(&self, first: u64, last: u64, most: usize) -> Result<Vec<Transfer>> {
        match self.view(|state| state.recent_transfers(first, last, most)).await? {
            Some(transfers) => Ok(transfers),
            None => self.read(async |db| db.transfers_between(first, last, most).await).await,
        }
    }

    /// An address's transfers after a block: all of them, or else `most` of the newest.
    pub async fn transfers_of(&self, address: Address, after: u64, most: usize) -> Result<Vec<Transfer>> {
        self.read(async |db| db.transfers_of(address, after, most).await).await
    }

    /// Those of these blocks that a header has vouched for.
    pub async fn checked_among(&self, blocks: &[Hash]) -> Result<Vec<(Hash, u64)>> {
        self.read(async |db| db.checked(blocks).await).await
    }

    pub async fn first_receipt_block(&self) -> Result<Option<u64>> {
        self.read(async |db| db.first_receipt_block().await).await
    }

    /// All facts and books.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        self.read(async |db| db.snapshot(self.0.config.chain.start_block).await).await
    }

    /// The right to write, which another instance may take away.
    pub fn lease(&self) -> &Lease {
        &self.0.lease
    }

    /// Signalled at every commit.
    pub fn status(&self) -> watch::Receiver<Status> {
        self.0.status.subscribe()
    }

    /// Drops all that is in memory, as a restart does.
    #[cfg(test)]
    pub async fn forget(&self) {
        self.0.core.lock().await.state = None;
    }

    /// Returns once any commit under way has ended.
    pub async fn drain(&self) {
        drop(self.0.core.lock().await);
    }
}

#[cfg(test)]
mod tests;
