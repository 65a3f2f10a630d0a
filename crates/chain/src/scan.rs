//! History by block: a few ranges of logs from one node, read side by side.

use futures_util::future::join_all;

use super::logs::{Events, Query};
use super::transfers::{RangeRequest, Source};
use super::{Anchor, End, Fault, Found, LATE_LOG_BLOCKS, ReadRequest, Reading, Session};

pub const PARALLEL_RANGES: u64 = 4;
/// A range takes several queries of a narrow node, so that the calls around it weigh little.
const QUERIES_PER_RANGE: u64 = 4;
const SHORTEST_RANGE: u64 = 50;
const LONGEST_JOINED_RANGE: u64 = 4_000;
/// A scan of more queries than this is worth a witness of its own.
const FEW_QUERIES: u64 = 16;
/// Anyone can flood an address with dust. A range with more logs than this is given up for shorter ones.
const MOST_LOGS_IN_A_RANGE: usize = 20_000;
const SHORTENING: u64 = 8;
/// A log index is asked for this many blocks, which every plan allows, at each of these depths.
const PROBED_BLOCKS: u64 = 5;
const PROBED_DEPTHS: [u64; 2] = [0, 50];

impl Session<'_> {
    fn range_length(&self, request: &ReadRequest<'_>) -> u64 {
        let per_query = self.blocks_per_query(request.watched);
        let joined = match self.reads_whole_token(request.watched, per_query) {
            true => per_query,
            false => (QUERIES_PER_RANGE * per_query).min(LONGEST_JOINED_RANGE).max(per_query),
        };
        joined.max(SHORTEST_RANGE).min(request.longest_range)
    }

    /// A backend that lags lacks the newest block, so old blocks are read under an older witness of the same branch.
    async fn witness_for_long_scan(&self, newest: Anchor, last: u64) -> Result<Anchor, Fault> {
        self.expect_long_work();
        match last + LATE_LOG_BLOCKS {
            block if block < newest.number => Ok(self.headers_on(&[newest], &[block]).await?[0].anchor),
            _ => Ok(newest),
        }
    }

    /// A block's logs show that the node's log index has reached it. Nearly every block of Base moves some USDC.
    pub(super) async fn scan_as_far_as_indexed(&self, request: &ReadRequest<'_>) -> Result<Option<Reading>, Fault> {
        let ends = PROBED_DEPTHS.map(|depth| request.last.saturating_sub(depth));
        for last in ends.into_iter().filter(|&last| last >= request.first) {
            let first = request.first.max((last + 1).saturating_sub(PROBED_BLOCKS));
            let probe = Query { events: Events::All, addresses: &[], first, last };
            let logs = self.logs(&[request.witness], vec![probe]).await?.logs;
            if let Some(last) = logs.iter().filter(|log| !log.removed).map(|log| log.block_number.0).max() {
                return self.scan(&ReadRequest { last, ..*request }).await.map(Some);
            }
        }
        Ok(None)
    }

    pub(super) async fn scan(&self, request: &ReadRequest<'_>) -> Result<Reading, Fault> {
        let mut length = self.range_length(request);
        loop {
            match self.scan_in_ranges_of(length, request).await {
                Err(Fault::Flooded) => length = length.min(request.blocks()).div_ceil(SHORTENING),
                reading => return reading,
            }
        }
    }

    async fn scan_in_ranges_of(&self, length: u64, request: &ReadRequest<'_>) -> Result<Reading, Fault> {
        let &ReadRequest { watched, at_hand, known, .. } = request;
        let blocks = (PARALLEL_RANGES * length).min(request.last - request.first + 1);
        let per_query = self.blocks_per_query(watched).min(length);
        let full_reach = match self.reads_whole_token(watched, per_query) {
            true => blocks,
            false => blocks.max(blocks.div_ceil(per_query) * self.node.state().limits.filtered_blocks.expected()),
        };
        let (first, last) = match request.start {
            End::Oldest => (request.first, request.first + blocks - 1),
            End::Newest => (request.last + 1 - blocks, request.last),
        };
        let witness = match blocks.div_ceil(per_query) > FEW_QUERIES {
            true => self.witness_for_long_scan(request.witness, last).await?,
            false => request.witness,
        };
        let ranges = (first..=last).step_by(length as usize).map(async |first| {
            let last = last.min(first + length - 1);
            let before = |block: u64| known.partition_point(|transfer| transfer.block_number < Some(block));
            let known = &known[before(first)..before(last + 1)];
            self.transfers(&RangeRequest {
                watched,
                first,
                last,
                witnesses: &[witness],
                at_hand,
                source: Source::Logs,
                known,
                // One block cannot be split, and its gas limit bounds it.
                most_logs: if first == last { usize::MAX } else { MOST_LOGS_IN_A_RANGE },
            })
            .await
        });
        let mut found = Found::default();
        for part in join_all(Vec::from_iter(ranges)).await {
            let part = part?;
            found.transfers.extend(part.transfers);
            found.gone.extend(part.gone);
            found.is_doubtful |= part.is_doubtful;
        }
        found.transfers.sort_by_key(|transfer| transfer.chain_order());

        // Logs are pruned from the oldest block up, so the oldest that was read speaks for the range.
        if request.may_be_pruned {
            self.check_log_index(&self.header(first).await?).await?;
        }
        Ok(Reading { first, last, found, agreement: None, full_reach })
    }
}
