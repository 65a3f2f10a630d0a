//! Follows the head, in at most five calls a poll.
//!
//! Tying both directions of a filter, their nonces and the node's tips to one backend would take
//! seven, so polls alternate. One asks for the tips and glances at the new blocks. The next reads
//! those blocks again beside their header, which proves them, and glances at any newer ones. A scan
//! of the whole token is one query, and does both in each poll.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::Instant;

use super::Watcher;
use crate::chain::{
    Anchor, Depth, Fault, Found, Header, Node, Priority, RECENT_BLOCKS, RangeRequest, Session, Tips, Watched,
};
use crate::config::Confirmations;
use crate::engine::HeadReading;
use crate::store::Position;

/// One poll of a catch-up reads this many queries' worth of blocks, and commits them.
const QUERIES_PER_POLL: u64 = 4;
/// `safe` moves every few minutes on a healthy node.
const TAG_PATIENCE: Duration = Duration::from_secs(15 * 60);
/// A shorter branch is usually a backend that has not seen a reorg yet, so it must be met this often in a row.
const POLLS_TO_BELIEVE_A_SHORTER_BRANCH: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    CatchingUp,
    /// Blocks wait for their second reading.
    Unproven,
    Current,
}

pub struct Follower {
    watcher: Watcher,
    /// The last poll's newest block, which descends from the proven one, and its final block.
    glanced: Option<(Anchor, Option<Anchor>)>,
    tip_is_doubtful: bool,
    shorter_branches: u32,
    head_moved_at: Instant,
    tag_moved: (Option<u64>, Instant),
}

struct View {
    position: Position,
    watched: Arc<Watched>,
    included: u64,
    has_unstarted: bool,
}

impl Follower {
    pub fn new(watcher: Watcher) -> Self {
        let now = Instant::now();
        Self {
            watcher,
            glanced: None,
            tip_is_doubtful: false,
            shorter_branches: 0,
            head_moved_at: now,
            tag_moved: (None, now),
        }
    }

    /// Reads from the first node that can serve, and commits.
    pub async fn poll(&mut self) -> Result<Pace> {
        let pool = self.watcher.pool.clone();
        let (mut lagging, mut is_witness_suspect): (Vec<&Node>, bool) = (Vec::new(), false);
        for node in pool.candidates(Priority::Head) {
            let fault = match self.poll_node(node).await {
                Ok(pace) => {
                    node.report(Ok(()));
                    lagging.into_iter().for_each(|node| node.demote(self.watcher.config.stall_after));
                    return Ok(pace);
                }
                Err(error) => error.downcast::<Fault>()?,
            };
            is_witness_suspect |= matches!(fault, Fault::OtherBranch | Fault::Behind | Fault::Unbelievable(_));
            // On another branch, the chain moved under this poll. The next one finds out how.
            let fault = if fault == Fault::OtherBranch { Fault::Behind } else { fault };
            lagging.extend((fault == Fault::Behind).then_some(node));
            node.report(Err(&fault));
        }
        // Otherwise it is kept: a flaky node may seldom get through two polls in a row.
        self.glanced.take_if(|_| is_witness_suspect);
        Err(anyhow!(Fault::Resting).context(pool.trouble()))
    }

    async fn poll_node(&mut self, node: &Node) -> Result<Pace> {
        let session = node.open(Priority::Head).await?;
        let Some(view) = self.view().await? else {
            let latest = session.latest().await?.anchor;
            let start = session.headers_on(&[latest], &[latest.number.saturating_sub(1)]).await?.remove(0).anchor;
            self.watcher.engine.change(move |state| state.begin_at(start, latest.number)).await?;
            tracing::info!("following {} from block {}", node.network.name, latest.number);
            return Ok(Pace::CatchingUp);
        };
        let is_settled = view.position.cursor == view.position.proven && !view.has_unstarted && !self.tip_is_doubtful;
        let mut reading = match self.glanced.filter(|_| !is_settled) {
            Some((witness, finality)) => {
                let reading = self.read_again(&session, &view, witness, finality).await?;
                self.glanced = None;
                reading
            }
            None => {
                self.glanced = None;
                self.read_tips(&session, &view).await?
            }
        };
        self.watcher.drop_impostors(&mut reading.found, reading.cursor).await?;

        if reading.head > view.position.head {
            self.head_moved_at = Instant::now();
        } else if self.head_moved_at.elapsed() > self.watcher.config.stall_after / 4 {
            self.head_moved_at = Instant::now();
            node.demote(self.watcher.config.stall_after);
        }
        let proven = reading.proven.map_or(view.position.proven, |(proven, _)| proven);
        let pace = match reading.cursor {
            cursor if cursor.number < reading.head => Pace::CatchingUp,
            cursor if cursor != proven || (view.has_unstarted && reading.proven.is_none()) => Pace::Unproven,
            _ => Pace::Current,
        };
        self.watcher.engine.change(move |state| state.apply_head(reading)).await?;
        Ok(pace)
    }

    async fn view(&self) -> Result<Option<View>> {
        let view = self.watcher.engine.view(|state| {
            let (watched, included) = state.watched();
            Some(View { position: state.position()?, watched, included, has_unstarted: state.has_unstarted_watches() })
        });
        view.await
    }

    async fn read_tips(&mut self, session: &Session<'_>, view: &View) -> Result<HeadReading> {
        let Position { proven, cursor, .. } = view.position;
        let (tips, fork) = self.tips(session, view).await?;
        let finality = self.finality(session, view, &tips).await?;
        let (base, latest) = (fork.unwrap_or(proven), tips.latest.anchor);
        let reach = base.number + QUERIES_PER_POLL * session.blocks_per_query(&view.watched);
        let mut at_hand = vec![tips.ancestor, tips.latest];
        if fork.is_some() {
            // A node's index may still hold the old branch's logs. These headers show them up.
            let old = self.watcher.engine.transfers_between(base.number + 1, latest.number, usize::MAX).await?;
            let blocks: BTreeSet<u64> = old.iter().filter_map(|transfer| transfer.block_number).collect();
            at_hand.extend(session.headers_on(&[latest], &Vec::from_iter(blocks)).await?);
        }

        if fork.is_some()
            || latest.number > reach
            || session.reads_whole_token(&view.watched, latest.number - base.number + 1)
        {
            let tip = if latest.number > reach {
                session.headers_on(&[latest], &[reach]).await?.remove(0).anchor
            } else {
                latest
            };
            let depth = if tip == latest { Depth::Recent } else { Depth::History };
            let found =
                self.read(session, view, (base.number, tip.number), (Some(tip), depth), &at_hand, base.number).await?;
            return Ok(HeadReading {
                head: latest.number,
                cursor: tip,
                fork,
                proven: Some((tip, view.included)),
                finality,
                found,
            });
        }

        let found = self
            .read(session, view, (cursor.number + 1, latest.number), (None, Depth::Glance), &at_hand, u64::MAX)
            .await?;
        self.glanced = Some((latest, finality));
        // On an idle chain there is nothing to prove.
        let proven = (latest == proven && !view.has_unstarted).then_some((proven, view.included));
        Ok(HeadReading { head: latest.number, cursor: latest, fork: None, proven, finality, found })
    }

    async fn read_again(
        &mut self,
        session: &Session<'_>,
        view: &View,
        witness: Anchor,
        finality: Option<Anchor>,
    ) -> Result<HeadReading> {
        let latest = session.latest().await?;
        let base = view.position.proven.number;
        let is_near =
            (witness.number..=witness.number + session.blocks_per_query(&view.watched)).contains(&latest.anchor.number);
        let (head, cursor) = (latest.anchor.number, if is_near { latest.anchor } else { witness });
        // The newest block may be of another branch than the witness, so it is no judge of the blocks up to that.
        let at_hand = if latest.anchor.number > witness.number { vec![latest] } else { Vec::new() };
        let found =
            self.read(session, view, (base, cursor.number), (Some(witness), Depth::Recent), &at_hand, base).await?;
        Ok(HeadReading { head, cursor, fork: None, proven: Some((witness, view.included)), finality, found })
    }

    /// A proving read starts at the last proven block, not after it: as a node's newest, it may have shown no logs yet.
    async fn read(
        &mut self,
        session: &Session<'_>,
        view: &View,
        (first, last): (u64, u64),
        (witness, depth): (Option<Anchor>, Depth),
        at_hand: &[Header],
        known_after: u64,
    ) -> Result<Found> {
        let known = self.watcher.engine.transfers_between(known_after.saturating_add(1), last, usize::MAX).await?;
        let request = RangeRequest {
            watched: &view.watched,
            first,
            last,
            witnesses: witness.as_slice(),
            at_hand,
            depth,
            known: &known,
        };
        let found = session.transfers(&request).await?;
        if witness.is_some() {
            let head = at_hand.iter().map(|header| header.anchor.number).max().unwrap_or(0).max(last);
            if head - first > RECENT_BLOCKS {
                session.check_log_index(&session.header(first + 1).await?).await?;
            }
            self.tip_is_doubtful = found.is_doubtful;
        }
        Ok(found)
    }

    /// The node's tips, and the fork if it no longer has the proven block.
    async fn tips(&mut self, session: &Session<'_>, view: &View) -> Result<(Tips, Option<Anchor>)> {
        let tag = if let Confirmations::Tag(tag) = self.watcher.config.confirmations { Some(tag) } else { None };
        match session.tips(view.position.proven, tag).await {
            Err(Fault::OtherBranch) => {}
            tips => {
                self.shorter_branches *= u32::from(tips.is_err());
                return Ok((tips?, None));
            }
        }
        self.shorter_branches += 1;
        if session.latest().await?.anchor.number < view.position.head
            && self.shorter_branches < POLLS_TO_BELIEVE_A_SHORTER_BRANCH
        {
            return Err(Fault::OtherBranch.into());
        }
        let fork = self.watcher.find_fork(session, view.position.proven).await?;
        self.shorter_branches = 0;
        Ok((session.tips(fork, tag).await?, Some(fork)))
    }

    async fn finality(&mut self, session: &Session<'_>, view: &View, tips: &Tips) -> Result<Option<Anchor>> {
        let (latest, so_far) = (tips.latest.anchor, view.position.finality.map(|(block, _)| block));
        let Confirmations::Count(count) = self.watcher.config.confirmations else {
            let tagged = tips.tagged.filter(|tagged| tagged.number <= latest.number);
            let number = tagged.map(|tagged| tagged.number);
            if number > self.tag_moved.0 {
                self.tag_moved = (number, Instant::now());
            } else if number.is_none_or(|number| number == 0) || self.tag_moved.1.elapsed() > TAG_PATIENCE {
                self.tag_moved.1 = Instant::now();
                session.node.demote(TAG_PATIENCE);
            }
            return Ok(tagged);
        };
        Ok(match (latest.number + 1).checked_sub(count).filter(|&number| Some(number) != so_far) {
            Some(number) if number == latest.number => Some(latest),
            Some(number) => Some(session.header(number).await?.anchor),
            None => None,
        })
    }
}
