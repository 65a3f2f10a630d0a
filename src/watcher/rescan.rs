//! Reads a range of blocks a second time.

use std::time::Duration;

use anyhow::Result;
use settlewatch_chain::{End, Fault, Found, Priority, ReadRequest, Watched, retry};
use settlewatch_core::domain::Asset;

use super::{Basis, Watcher};
use crate::engine::commands::RematchAll;
use crate::store::Store;

const MAX_FAILURES: u32 = 6;
const MAX_KNOWN_IN_A_STEP: usize = 10_000;
const FIRST_PAUSE: Duration = Duration::from_millis(250);

impl Watcher {
    /// Reads on from `first`, on another node if there is one, as far as one step goes. Returns the last block read.
    pub(super) async fn read_again(
        &self,
        basis: Basis,
        watched: &Watched,
        first: u64,
        last: u64,
    ) -> Result<(u64, Found)> {
        self.read_range(basis, watched, (first, last), None, Priority::SecondOpinion).await
    }

    pub(super) async fn read_range(
        &self,
        basis: Basis,
        watched: &Watched,
        (first, last): (u64, u64),
        asset: Option<Asset>,
        priority: Priority,
    ) -> Result<(u64, Found)> {
        let known = self.transfers_between(first, last, MAX_KNOWN_IN_A_STEP).await?;
        let cut = known.get(MAX_KNOWN_IN_A_STEP - 1).and_then(|transfer| transfer.block_number);
        let last = cut.map_or(last, |block| block.saturating_sub(1).max(first));
        let known = &known[..known.partition_point(|transfer| transfer.block_number <= Some(last))];
        let request =
            ReadRequest { known, asset, ..ReadRequest::new(watched, (first, last), End::Oldest, basis.proven) };
        let read = async || {
            let mut reading = self.pool.read(priority, &request).await?;
            // An index's reading leaves out what is on record, which a wallet's activity needs too.
            if reading.agreement.is_some() {
                let read = known.partition_point(|transfer| transfer.block_number <= Some(reading.last));
                reading.found.transfers = reading.found.laid_over(&known[..read]);
                reading.found.transfers.sort_by_key(|transfer| transfer.chain_order());
            }
            Ok::<_, Fault>((reading.last, reading.found))
        };
        // A long reading is many of these, and one that fails would start it all again.
        for failures in 1..MAX_FAILURES {
            match read().await {
                Err(fault) if !fault.is_lasting() => {
                    tokio::time::sleep(retry::pause(failures, FIRST_PAUSE, 16 * FIRST_PAUSE)).await
                }
                outcome => return Ok(outcome?),
            }
        }
        Ok(read().await?)
    }

    /// Takes one step of a rescan that was asked for. Returns whether there was one.
    pub async fn rescan_step(&self, store: &Store) -> Result<bool> {
        let Some(mut rescan) = store.unfinished_rescan().await? else { return Ok(false) };
        let Some((basis, watched)) = self.plan(|state| state.watches.watched.clone()).await? else { return Ok(false) };
        if rescan.next_block > basis.proven.number {
            // The follower has yet to read these for the first time.
            rescan.next_block = rescan.last_block + 1;
        } else {
            let (first, last) = (rescan.next_block, rescan.last_block.min(basis.proven.number));
            let read = async {
                let (last, found) = self.read_again(basis, &watched, first, last).await?;
                anyhow::Ok((last, found, self.read_escrow_again(basis, first, last).await?))
            };
            match read.await {
                Ok((last, found, in_escrow)) => {
                    rescan.repaired += in_escrow + self.repair(basis, found).await?;
                    rescan.next_block = last + 1;
                }
                Err(error)
                    if matches!(
                        error.downcast_ref(),
                        Some(Fault::Behind | Fault::OtherBranch | Fault::RateLimited { .. }) | None
                    ) =>
                {
                    return Err(error);
                }
                Err(fault) => rescan.error = Some(format!("the node {fault}")),
            }
        }
        if rescan.next_block > rescan.last_block {
            self.engine.apply(RematchAll).await?;
        }
        store.save_rescan(&rescan, self.engine.lease()).await.map(|()| true)
    }
}
