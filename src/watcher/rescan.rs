//! Reads a range of blocks a second time.

use std::time::Duration;

use anyhow::Result;

use super::{Basis, Watcher};
use crate::chain::{Depth, Fault, Found, Priority, RangeRequest, Watched};
use crate::engine::State;
use crate::retry;
use crate::store::Store;

const MAX_FAILURES: u32 = 6;
const MAX_KNOWN_IN_A_STEP: usize = 10_000;
const FIRST_PAUSE: Duration = Duration::from_millis(250);

impl Watcher {
    /// Reads on from `first`, on another node if there is one, as far as one query goes. Returns the last block read.
    pub(super) async fn read_again(
        &self,
        basis: Basis,
        watched: &Watched,
        first: u64,
        last: u64,
    ) -> Result<(u64, Found)> {
        self.read_range(basis, watched, first, last, Priority::SecondOpinion).await
    }

    pub(super) async fn read_range(
        &self,
        basis: Basis,
        watched: &Watched,
        first: u64,
        last: u64,
        priority: Priority,
    ) -> Result<(u64, Found)> {
        let known = self.engine.transfers_between(first, last, MAX_KNOWN_IN_A_STEP).await?;
        let cut = known.get(MAX_KNOWN_IN_A_STEP - 1).and_then(|transfer| transfer.block_number);
        let last = cut.map_or(last, |block| block.saturating_sub(1).max(first));
        let input = (watched, known);
        let read = || {
            self.pool.attempt(priority, &input, |session, (watched, known)| {
                Box::pin(async move {
                    let last = last.min(first + session.blocks_per_query(watched) - 1);
                    let known = &known[..known.partition_point(|transfer| transfer.block_number <= Some(last))];
                    let witnesses = [basis.proven];
                    let request = RangeRequest {
                        watched,
                        first,
                        last,
                        witnesses: &witnesses,
                        at_hand: &[],
                        depth: Depth::History,
                        known,
                    };
                    let found = session.transfers(&request).await?;
                    session.check_log_index(&session.header(first).await?).await?;
                    Ok((last, found))
                })
            })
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
        let Some((basis, (watched, _))) = self.plan(|state| state.watched()).await? else { return Ok(false) };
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
            self.engine.change(State::review_all).await?;
        }
        store.save_rescan(&rescan, self.engine.lease()).await.map(|()| true)
    }
}
