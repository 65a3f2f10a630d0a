//! One step of a backfill: a few ranges of blocks, read side by side.

use futures_util::future::join_all;

use crate::chain::{Anchor, Depth, Fault, Found, Pool, Priority, RangeRequest, Session, Watched};
use crate::engine::{Backfilled, Gap};

pub const PARALLEL_RANGES: u64 = 4;
/// A step aims at no more than this, so that its commit holds the engine briefly. Past twice as many it is cut short.
pub const TRANSFERS_PER_STEP: u64 = if cfg!(test) { 200 } else { 20_000 };

pub struct Step<'g> {
    pub gaps: &'g [Gap],
    /// Read the blocks after `floor`, up to `last`, or as many of the newest as one step takes.
    pub floor: u64,
    pub last: u64,
    pub longest_range: u64,
    pub witness: Anchor,
}

impl Step<'_> {
    pub async fn read(&self, pool: &Pool) -> Result<Backfilled, Fault> {
        pool.attempt(Priority::Background, self, |session, step| Box::pin(read(session, step))).await
    }
}

async fn read(session: &Session<'_>, step: &Step<'_>) -> Result<Backfilled, Fault> {
    let riders = |floor: u64| -> Watched {
        let gaps = step.gaps.iter().filter(|gap| (floor + 1..=step.last).contains(&gap.coverage.after_block));
        gaps.map(|gap| (gap.address, gap.coverage.scope)).collect()
    };
    let span = session.blocks_per_query(&riders(step.floor)).min(step.longest_range);
    let mut floor = step.floor.max(step.last.saturating_sub(PARALLEL_RANGES * span));
    let (mut watched, witnesses) = (riders(floor), [step.witness]);

    let ranges =
        (0..PARALLEL_RANGES).filter_map(|index| step.last.checked_sub(index * span).filter(|&last| last > floor));
    let requests: Vec<_> = ranges
        .map(|last| {
            let first = last.saturating_sub(span).max(floor) + 1;
            RangeRequest {
                watched: &watched,
                first,
                last,
                witnesses: &witnesses,
                at_hand: &[],
                depth: Depth::History,
                known: &[],
            }
        })
        .collect();
    let mut found = Found::default();
    for part in join_all(requests.iter().map(|request| session.transfers(request))).await {
        found.transfers.extend(part?.transfers);
    }
    found.transfers.sort_by_key(|transfer| transfer.chain_order());
    // The ranges were chosen for quieter blocks. Later steps read the older ones again.
    if found.transfers.len() as u64 > 2 * TRANSFERS_PER_STEP {
        let oldest_kept = &found.transfers[found.transfers.len() - TRANSFERS_PER_STEP as usize];
        floor = floor.max(oldest_kept.block_number.unwrap_or(0).saturating_sub(1));
        found.transfers.retain(|transfer| transfer.block_number > Some(floor));
        watched = riders(floor);
    }

    // Indexes are pruned from the oldest block up, so the oldest that was read speaks for the range.
    let headers = session.headers_on(&witnesses, &[floor, floor + 1]).await?;
    session.check_log_index(&headers[1]).await?;
    Ok(Backfilled { watched, after: headers[0].anchor, last: step.last, found })
}
