//! Questions about the books that take more than one statement. They read the database, and change nothing.

pub mod backtest;
pub mod batches;
pub mod candidates;
pub mod channels;
pub mod lists;
pub mod observer;
pub mod wallets;

use anyhow::Result;
use settlewatch_core::domain::{Hash, Transfer};
use settlewatch_core::matching::reach::{Key, Link, Role, Span, Topic};

use crate::store::{FactSeqs, Reader, StoredFacts};

/// Up to about `most` of the facts that stand under these keys in a span.
pub async fn facts_under(
    db: &mut Reader,
    keys: impl IntoIterator<Item = Key>,
    span: Span,
    most: usize,
) -> Result<StoredFacts> {
    let seqs = FactSeqs::from_iter(db.linked(keys, span, most).await?);
    db.facts(&seqs).await
}

/// All the facts that stand under these keys, each in a span of its own.
pub async fn facts_within(db: &mut Reader, reads: impl IntoIterator<Item = (Key, Span)>) -> Result<StoredFacts> {
    let ranges = Vec::from_iter(reads.into_iter().flat_map(|(key, span)| Link::ranges(key, span)));
    let seqs = FactSeqs::from_iter(db.linked_in(&ranges, usize::MAX).await?.into_iter().map(|(_, fact, _)| fact));
    db.facts(&seqs).await
}

pub fn members(topic: Topic<'_>) -> Key {
    topic.key(Role::Member)
}

/// The transfers of these escrow payments.
pub async fn escrow_legs(db: &mut Reader, payments: impl IntoIterator<Item = Hash>) -> Result<Vec<Transfer>> {
    let payments = std::collections::BTreeSet::from_iter(payments);
    let found =
        facts_under(db, payments.iter().map(|&payment| members(Topic::Claim(payment))), Span::TIMELESS, usize::MAX)
            .await?;
    let is_leg =
        |transfer: &Transfer| transfer.escrow.as_ref().is_some_and(|leg| payments.contains(&leg.terms.payment));
    Ok(found.transfers.into_iter().map(|(_, transfer)| transfer).filter(is_leg).collect())
}
