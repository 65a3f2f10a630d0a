//! A node's newest and final blocks, and whether it is still on the branch that was read.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use settlewatch_chain::{Anchor, Confirmations, Fault, Header, Session, Tips};
use tokio::time::Instant;

use crate::store::Position;
use crate::watcher::Watcher;

/// `safe` moves every few minutes on a healthy node.
const TAG_PATIENCE: Duration = Duration::from_secs(15 * 60);
/// A shorter branch is usually a backend that has not seen a reorg yet, so it must be met this often in a row.
const POLLS_TO_BELIEVE_A_SHORTER_BRANCH: u32 = 5;

pub struct Branch {
    pub latest: Anchor,
    /// The newest block that is final by `chain.confirmations`, if that is known and may be news.
    pub tagged: Option<Anchor>,
    /// The newest block that it shares with the branch that was read, if that is another.
    pub fork: Option<Anchor>,
    pub headers: Vec<Header>,
}

pub struct TipReader {
    shorter_branches: u32,
    head_moved_at: Instant,
    /// When a node was last passed over for a head that stood, or else when the head moved.
    patient_since: Instant,
    tag_moved: (Option<u64>, Instant),
}

impl Default for TipReader {
    fn default() -> Self {
        let now = Instant::now();
        Self { shorter_branches: 0, head_moved_at: now, patient_since: now, tag_moved: (None, now) }
    }
}

impl TipReader {
    pub fn has_stood_for(&self, span: Duration) -> bool {
        self.head_moved_at.elapsed() >= span
    }

    pub async fn read(&mut self, watcher: &Watcher, session: &Session<'_>, position: Position) -> Result<Branch> {
        let (tips, fork) = self.tips(watcher, session, position).await?;
        let tagged = self.final_block(watcher.config.confirmations, session, position, &tips).await?;
        let latest = tips.latest.anchor;
        if latest.number > position.head || fork.is_some() {
            (self.head_moved_at, self.patient_since) = (Instant::now(), Instant::now());
        } else if self.patient_since.elapsed() > watcher.config.stall_after / 4 {
            self.patient_since = Instant::now();
            session.node.demote(watcher.config.stall_patience());
        }
        let mut headers = vec![tips.ancestor, tips.latest];
        if let Some(fork) = fork {
            // A node's index may still hold the old branch's logs. These headers show them up.
            let old = watcher.transfers_between(fork.number + 1, latest.number, usize::MAX).await?;
            let blocks: BTreeSet<u64> = old.iter().filter_map(|transfer| transfer.block_number).collect();
            headers.extend(session.headers_on(&[latest], &Vec::from_iter(blocks)).await?);
        }
        Ok(Branch { latest, tagged, fork, headers })
    }

    /// The node's tips, and the fork if it no longer has the proven block.
    async fn tips(
        &mut self,
        watcher: &Watcher,
        session: &Session<'_>,
        position: Position,
    ) -> Result<(Tips, Option<Anchor>)> {
        let tag = if let Confirmations::Tag(tag) = watcher.config.confirmations { Some(tag) } else { None };
        match session.tips(position.proven, tag).await {
            Err(Fault::OtherBranch) => {}
            tips => {
                self.shorter_branches *= u32::from(tips.is_err());
                return Ok((tips?, None));
            }
        }
        self.shorter_branches += 1;
        if session.latest().await?.anchor.number < position.head
            && self.shorter_branches < POLLS_TO_BELIEVE_A_SHORTER_BRANCH
        {
            return Err(Fault::OtherBranch.into());
        }
        let fork = watcher.find_fork(session, position.proven).await?;
        self.shorter_branches = 0;
        Ok((session.tips(fork, tag).await?, Some(fork)))
    }

    async fn final_block(
        &mut self,
        confirmations: Confirmations,
        session: &Session<'_>,
        position: Position,
        tips: &Tips,
    ) -> Result<Option<Anchor>> {
        let (latest, so_far) = (tips.latest.anchor, position.finality.map(|(block, _)| block));
        let Confirmations::Count(count) = confirmations else {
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
