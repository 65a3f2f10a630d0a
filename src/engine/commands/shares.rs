//! Reserves refunds for a payout.

use anyhow::Result;
use settlewatch_core::domain::{PayoutShare, Refund, RefundBook};

use super::records::{StoredRefund, replace, restate_refund};
use crate::engine::change::PAGE;
use crate::engine::{Change, Command};
use crate::store::index::Fact;

pub async fn reserve(change: &mut Change<'_>, shares: Vec<(StoredRefund, PayoutShare)>) -> Result<()> {
    if shares.len() > PAGE {
        return reserve_and_match_later(change, shares).await;
    }
    for (stored, share) in shares {
        let reserved = Refund { payout: Some(share.into()), ..stored.1.record.clone() };
        restate_refund(change, stored, reserved);
    }
    Ok(())
}

/// A first share can take only transfers that are yet to come, so it changes nothing in a book but `reserved`. That is
/// written now, and the index and the alerts follow from the queue.
pub async fn reserve_and_match_later(change: &mut Change<'_>, shares: Vec<(StoredRefund, PayoutShare)>) -> Result<()> {
    let mut queued = Vec::new();
    for ((seq, mut stored), share) in shares {
        let reserved = Refund { payout: Some(share.into()), ..stored.record.clone() };
        let is_first = stored.record.payout.is_none() && change.group.refunds.get(&reserved.id).is_none();
        let Some(book) = stored.book.clone().filter(|_| is_first) else {
            restate_refund(change, (seq, stored), reserved);
            continue;
        };
        let (state, writes) = change.state_and_writes();
        let book = RefundBook { reserved: true, ..book };
        state.totals.shift_refund(&stored.record, stored.book.as_ref(), -1);
        state.totals.shift_refund(&reserved, Some(&book), 1);
        let before = replace(&mut stored, reserved);
        writes.amend_refund(seq, &before, &stored);
        let due_at = state.policy().refund_view(stored.record.clone(), book.clone()).refund.due_at;
        writes.book_refund(seq, &stored, &book, due_at);
        queued.push(Fact::Refund(seq));
    }
    change.db().await?.mark_dirty(&queued, true).await
}

/// Matches up to this many queued facts in one group. A page at a time, each payer's refunds would be loaded for every
/// page that has one of them.
pub struct MatchQueued(pub usize);

impl Command for MatchQueued {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        let queued = change.db().await?.take_dirty(self.0).await?;
        change.rematch(queued.into_iter().map(|(fact, _)| fact));
        Ok(())
    }
}
