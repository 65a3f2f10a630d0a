//! Taking back what was read from a branch that the chain has left.

use anyhow::Result;
use settlewatch_chain::Anchor;
use settlewatch_core::domain::{Alert, AlertKind, Match, Receipt, Severity, Subject, Transfer, money};
use settlewatch_core::matching::Coverage;

use super::chain::{ApplyProofs, rematch_blocks, rematch_claimants};
use super::{RematchAll, contracts, observations};
use crate::engine::{Change, Command, alerts, watches};
use crate::metrics::METRICS;
use crate::store::Position;

pub async fn undo_to(change: &mut Change<'_>, fork: Anchor, position: &mut Position) -> Result<()> {
    tracing::warn!("the chain reorganised: blocks {} to {} were read again", fork.number + 1, position.proven.number);
    METRICS.reorgs.inc();
    let event = serde_json::json!({"fork_block": fork.number, "old_head_block": position.head});
    change.writes().event("chain.reorged", "chain", &event);
    change.writes().remove_anchors_above(fork.number);
    change.writes().anchor(&fork, true);
    change.state.epoch += 1;
    observations::undo_to(change, fork.moment()).await?;
    contracts::undo_to(change, fork).await?;

    let (receipts, blocks, proofs) = change.db().await?.evidence_above(fork).await?;
    let undone = receipts.into_iter().filter(|(_, receipt)| match *receipt {
        Receipt::Mined { block_number, .. } => block_number > Some(fork.number),
        Receipt::Absent { as_of, .. } => as_of >= fork.time,
    });
    let undone = Vec::from_iter(undone.map(|(hash, _)| hash));
    undone.iter().for_each(|&hash| change.writes().receipt(hash, None));
    rematch_claimants(change, &undone).await?;
    blocks.into_iter().for_each(|(hash, _)| change.writes().checked_block(hash, None));
    // A proof still holds for the blocks that stayed.
    for (id, proof) in proofs {
        ApplyProofs { refund_ids: vec![id], method: proof.method, through: fork.time }.run(change).await?;
    }
    // The new branch is read from the fork for every address.
    let later = change.state.watches.coverage.iter().filter(|(_, read)| read.after_block > fork.number);
    for (address, read) in Vec::from_iter(later.map(|(&address, &read)| (address, read))) {
        watches::set_coverage(
            change,
            address,
            Some(Coverage { after_block: fork.number, after_time: fork.time, ..read }),
        );
    }

    rematch_blocks(change, fork.number + 1, u64::MAX).await?;
    (position.head, position.proven) = (fork.number, fork);
    if position.finality.is_some_and(|(block, _)| block > fork.number) {
        position.finality = Some((fork.number, fork.time));
        RematchAll.run(change).await?;
    }
    Ok(())
}

/// Opens `match_reorged` if some record had counted this transfer, which is about to be removed, as final.
pub async fn warn_if_counted(change: &mut Change<'_>, seq: u64, transfer: &Transfer) -> Result<()> {
    if transfer.block_number.is_none_or(|block| Some(block) > change.state.final_block()) {
        return Ok(());
    }
    let db = change.db().await?;
    let holders = db.allocated_to(&[seq]).await?;
    let holders = db.facts(&holders).await?;
    let counts = |matches: &[Match]| matches.iter().any(|part| part.transfer_id == transfer.id && part.is_final);
    let orders = holders
        .orders
        .into_iter()
        .filter(|(_, one)| one.book.iter().any(|book| counts(&book.matches) || counts(&book.undeclared_refunds)));
    let refunds = holders.refunds.into_iter().filter(|(_, one)| one.book.iter().any(|book| counts(&book.matches)));
    let order = orders.min_by_key(|(seq, _)| *seq).map(|(_, order)| (order.record.id, None));
    let refund =
        || refunds.min_by_key(|(seq, _)| *seq).map(|(_, refund)| (refund.record.order_id, Some(refund.record.id)));
    let Some((order_id, refund_id)) = order.or_else(refund) else { return Ok(()) };
    let record = refund_id.as_ref().map_or_else(|| format!("order {order_id}"), |id| format!("refund {id}"));
    let message = format!(
        "{} had counted as final for {record}, but transaction {} is no longer on the chain. Undo whatever was \
         done on its strength, and see whether it comes back before any money is sent again.",
        money(transfer.amount, transfer.asset),
        transfer.tx_hash,
    );
    let subject = Subject::Reorged(transfer.id);
    let alert = Alert {
        order_id: Some(order_id),
        refund_id,
        transfer_id: Some(transfer.id),
        tx_hash: Some(transfer.tx_hash),
        address: Some(transfer.to),
        counterparty: change.parties([transfer.from, transfer.to]).await?.other_side(transfer),
        amount: Some(transfer.amount),
        asset: Some(transfer.asset),
        ..Alert::new(&subject, AlertKind::MatchReorged, Severity::Critical, message)
    };
    alerts::set(change, vec![(subject, vec![alert])]).await
}
