//! How many calls a reading takes from each source, and what following the chain comes to in a month.

use std::time::Duration;

use settlewatch_core::domain::{Asset, BLOCKS_PER_SECOND, Hash, Scope, Timestamp};

use super::transfers::prefers_whole_token;
use super::{Anchor, End, LATE_LOG_TIME, Method, Node, Pool, Priority, ReadRequest, Watched, holdings};
use crate::ChainConfig;

const MONTH: Duration = Duration::from_secs(30 * 86_400);
/// The last block that was read, the newest, and the newest final one.
const HEADERS_IN_A_POLL: u64 = 3;
/// A header, and the test of the node's log index beside its witness.
const CALLS_TO_TEST_AN_INDEX: u64 = 3;

impl Node {
    /// Two queries for each range, one in each direction, and a witness for both or for each.
    pub(super) fn calls_to_scan(&self, watched: &Watched, blocks: u64) -> u64 {
        let limits = self.state().limits;
        let per_range = if self.state().ability(Method::Logs).room_beside(1) == 1 { 4 } else { 3 };
        match prefers_whole_token(&limits, watched.len(), blocks) {
            true => 2 * blocks.div_ceil(limits.token_blocks.size()),
            false => {
                let filters = (watched.len() as u64).div_ceil(limits.addresses.size());
                per_range * filters * blocks.div_ceil(limits.filtered_blocks.expected())
            }
        }
    }
}

impl Pool {
    /// The listings, and the balances at their end beside a witness. Receipts come on top. `None` with no index.
    pub(super) fn calls_to_list(&self, watched: &Watched, asset: Option<Asset>) -> Option<u64> {
        let index = self.indexes().next()?;
        let both_ways = watched.values().filter(|&&scope| scope == Scope::All && !index.is_explorer).count();
        Some((watched.len() + both_ways + holdings(watched, self.network(), asset).len() + 1) as u64)
    }

    /// Whether some node's logs reach far enough for little: a thousand blocks in a query, and more than the last few.
    pub fn scans_widely(&self) -> bool {
        self.nodes.iter().any(|node| node.serves(Method::Logs) && !node.state().limits.is_narrow)
    }

    /// The calls that a reading of this many new blocks takes while no money moves.
    fn calls_to_follow(&self, watched: &Watched, span: Duration) -> Option<u64> {
        let blocks = span.as_millis() as u64 * BLOCKS_PER_SECOND / 1_000 + 1;
        let witness = Anchor { number: blocks, hash: Hash::default(), time: Timestamp::MIN };
        let request = ReadRequest::new(watched, (1, blocks), End::Oldest, witness);
        if self.prefers_index(&request) {
            return self.calls_to_list(watched, None);
        }
        let serving = self.scanners(Priority::Head, &request).into_iter().find(|node| node.serves(Method::Logs));
        serving.map(|node| node.calls_to_scan(watched, blocks))
    }

    /// The calls in 30 days in which no money moves. `None` if nothing serves logs or an index.
    pub fn calls_per_month(&self, config: &ChainConfig, watched: &Watched, observes_wallets: bool) -> Option<u64> {
        let times = |interval: Duration| (MONTH.as_millis() / interval.as_millis()) as u64;
        let overlap = LATE_LOG_TIME;
        let (poll, round) = (config.poll_interval(self.scans_widely()), config.wallet_interval());
        // Frequent polls read the last half minute again only now and then.
        let (polls, rereadings) = (times(poll), times(poll.max(overlap / 3)));
        let head = polls * HEADERS_IN_A_POLL
            + (polls - rereadings) * self.calls_to_follow(watched, poll)?
            + rereadings * self.calls_to_follow(watched, poll.max(overlap / 3) + overlap)?;
        let wallets = match observes_wallets && self.follows_every_payer(config) {
            true => times(round) * (self.calls_to_follow(watched, round + overlap)? + CALLS_TO_TEST_AN_INDEX),
            false => 0,
        };
        let audits = times(config.audit_interval) * holdings(watched, self.network(), None).len().min(150) as u64;
        Some(head + wallets + audits)
    }

    /// Whether every payer's wallet is followed. Otherwise one is read when a refund or a question needs it.
    pub fn follows_every_payer(&self, config: &ChainConfig) -> bool {
        self.scans_widely() && !config.is_frugal()
    }
}
