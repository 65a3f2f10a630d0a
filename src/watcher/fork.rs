//! Finds where a reorg left the branch that we had read.

use anyhow::{Context, Result};
use settlewatch_chain::{Anchor, Session};

use super::Watcher;
use crate::store::Reader;

impl Watcher {
    /// The newest block on record that is still on the node's chain. `lost` is known not to be.
    pub(super) async fn find_fork(&self, session: &Session<'_>, lost: Anchor) -> Result<Anchor> {
        let mut anchors = self.engine.read().await?.db.anchors().await?;
        let oldest = *anchors.first().context("the database holds no block to compare with")?;
        anchors.retain(|anchor| anchor.number < lost.number);
        let kept = count_on_chain(session, &anchors).await?;
        let fork = match anchors[..kept].last() {
            Some(&fork) => fork,
            // No anchor is left, so all that was read is in doubt, and some of it may lie below the oldest.
            None => {
                let floor = last_unread_block(&mut self.engine.read().await?.db).await?;
                session.header(floor.min(oldest.number)).await?.anchor
            }
        };

        // Anchors thin out with age. The transfers between two of them narrow the search.
        let next = anchors.get(kept).unwrap_or(&lost).number;
        let transfers = self.transfers_between(fork.number + 1, next - 1, usize::MAX).await?;
        let blocks: Vec<Anchor> = (transfers.iter())
            .filter_map(|transfer| {
                Some(Anchor { number: transfer.block_number?, hash: transfer.block_hash?, time: transfer.timestamp })
            })
            .collect();
        let kept = count_on_chain(session, &blocks).await?;
        Ok(blocks[..kept].last().copied().unwrap_or(fork))
    }
}

/// The block before all that was read with no anchor of its own: wallets' activity, escrows' events and receipts.
async fn last_unread_block(db: &mut Reader) -> Result<u64> {
    let escrows = db.all_escrow_coverage().await?.into_iter().map(|(_, read)| read.after_block);
    let others =
        [db.first_observed_block().await?, db.first_receipt_block().await?.map(|block| block.saturating_sub(1))];
    Ok(escrows.chain(others.into_iter().flatten()).min().unwrap_or(u64::MAX))
}

/// How many of these blocks of one branch, oldest first, the node has.
async fn count_on_chain(session: &Session<'_>, blocks: &[Anchor]) -> Result<usize> {
    let (mut low, mut high) = (0, blocks.len());
    // Most reorgs are shallow, and old headers may be pruned, so the search starts at the newest.
    let mut stride = 1;
    while low < high {
        let probe = high.saturating_sub(stride).max(low.midpoint(high));
        if session.header(blocks[probe].number).await?.anchor.hash == blocks[probe].hash {
            low = probe + 1;
        } else {
            high = probe;
        }
        stride *= 2;
    }
    Ok(low)
}
