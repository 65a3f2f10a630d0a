//! What has been read of the events of escrows and channels, and how far.

use std::collections::BTreeMap;

use anyhow::Result;
use settlewatch_chain::{Anchor, Found};
use settlewatch_core::domain::{ChannelBlock, ChannelStep, Followed, Hash, Timestamp};
use settlewatch_core::matching::Coverage;
use settlewatch_core::matching::reach::{Role, Topic};

use super::wallets::roles_changed;
use super::{RematchAll, transfers};
use crate::engine::{Change, Command};
use crate::store::index::{Fact, NeedKind};

/// The cursor has moved on to `through`. It first stands at the proven block, where no final block is past it.
pub struct ApplyEvents {
    pub found: Found,
    pub through: Option<Anchor>,
}

impl Command for ApplyEvents {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        transfers::apply(change, &self.found.transfers, &self.found.gone).await?;
        apply_blocks(change, &self.found.channels).await?;
        self.through
            .or(change.state.position.map(|position| position.proven))
            .inspect(|&cursor| set_cursor(change, cursor));
        Ok(())
    }
}

fn set_cursor(change: &mut Change<'_>, cursor: Anchor) {
    change.writes().setting("escrow", &cursor);
    change.state.escrow_cursor = Some(cursor);
}

/// These have been read from `start` up to the cursor. Each wanted the time given.
pub struct JoinCursor {
    pub wanted: BTreeMap<Followed, Timestamp>,
    pub start: Anchor,
}

impl Command for JoinCursor {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let before = BTreeMap::from_iter(
            change.db().await?.escrow_coverage(&Vec::from_iter(self.wanted.keys().copied())).await?,
        );
        for (&followed, &since) in &self.wanted {
            let earlier = before.get(&followed).filter(|before| before.after_block < self.start.number);
            let read = earlier.copied().unwrap_or(Coverage::starting_after(self.start.moment()));
            change.writes().escrow_watch(followed, &Coverage { is_cut_off: !read.reaches(since), ..read });
            match followed {
                // Its loose transfers have been waiting for this reading.
                Followed::Address(address) => roles_changed(change, &[address]).await?,
                Followed::Channel(channel) => rematch_vouchers(change, channel).await?,
            }
        }
        change.meet_needs(NeedKind::Events, self.wanted.keys(), 0..=i64::MAX);
        Ok(())
    }
}

async fn rematch_vouchers(change: &mut Change<'_>, channel: Hash) -> Result<()> {
    change.rematch_topics(vec![Topic::Vouchers(channel).key(Role::Member)]).await
}

/// A block that comes after all the others can only pay the vouchers that are still unpaid.
async fn block_changed(change: &mut Change<'_>, block: &ChannelBlock, is_appended: bool) -> Result<()> {
    let deposits = block.steps.iter().filter(|(_, step)| matches!(step, ChannelStep::Deposit { .. }));
    let transfers = change.db().await?.transfer_seqs_in(&Vec::from_iter(deposits.map(|&(hash, _)| hash))).await?;
    change.rematch(transfers.into_iter().map(Fact::Transfer));
    if is_appended && !block.steps.iter().any(|(_, step)| matches!(step, ChannelStep::Open { .. })) {
        change.meet_needs(NeedKind::Channel, [block.channel], 0..=0);
        return Ok(());
    }
    rematch_vouchers(change, block.channel).await
}

/// Returns how many were news.
pub(super) async fn apply_blocks(change: &mut Change<'_>, blocks: &[ChannelBlock]) -> Result<u64> {
    let mut news = 0;
    for block in blocks {
        let known = change.db().await?.channel_blocks(block.channel).await?;
        if known.get(&block.number) != Some(block) {
            change.writes().channel_block(block.channel, block.number, Some(block));
            block_changed(change, block, known.range(block.number..).next().is_none()).await?;
            news += 1;
        }
    }
    Ok(news)
}

pub(super) async fn blocks_became_final(change: &mut Change<'_>, first: u64, last: u64) -> Result<()> {
    if change.state.backlog.has(NeedKind::Channel) {
        let blocks = change.db().await?.channel_blocks_between(first, last).await?;
        change.meet_needs(NeedKind::Channel, blocks.iter().map(|block| block.channel), 0..=0);
    }
    Ok(())
}

/// The new branch is read from the fork for every address and channel.
pub(super) async fn undo_to(change: &mut Change<'_>, fork: Anchor) -> Result<()> {
    for block in change.db().await?.channel_blocks_between(fork.number + 1, u64::MAX).await? {
        change.writes().channel_block(block.channel, block.number, None);
        block_changed(change, &block, false).await?;
    }
    if change.state.escrow_cursor.is_some_and(|cursor| cursor.number > fork.number) {
        set_cursor(change, fork);
    }
    let mut later = change.db().await?.all_escrow_coverage().await?;
    later.retain(|(_, read)| read.after_block > fork.number);
    for &(followed, read) in &later {
        change.writes().escrow_watch(followed, &Coverage { after_block: fork.number, after_time: fork.time, ..read });
    }
    // Orders that were behind may no longer be.
    if later.is_empty() { Ok(()) } else { RematchAll.run(change).await }
}
