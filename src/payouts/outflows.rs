//! What has left a payout's wallet since the payout was made.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{Classes, Transfer};

use super::Payout;
use crate::engine::{KnownParties, State};
use crate::store::{Allocation, FactSeqs, Reader};

pub struct Outflow {
    /// Where a contract passed the money on, its last leg.
    pub transfer: Transfer,
    pub parts: Vec<Allocation>,
    pub is_final: bool,
    /// It is classified, or went to a wallet whose transfers need no record.
    pub needs_no_record: bool,
}

/// In chain order.
pub async fn outflows(state: &State, db: &mut Reader, payout: &Payout) -> Result<Vec<Outflow>> {
    let mut sent = db.outflows(payout.summary.from, payout.seq).await?;
    sent.retain(|sent| sent.block_number > Some(payout.summary.after_block) && !sent.is_gas());
    let first_legs = HashMap::from_iter(sent.extract_if(.., |sent| sent.is_passed_on()).map(|leg| (leg.tx_hash, leg)));
    let transfers = db.transfer_seqs_in(&Vec::from_iter(first_legs.keys().copied())).await?;
    let beside = db.facts(&FactSeqs { transfers, ..FactSeqs::default() }).await?.transfers.into_iter();
    let known = HashSet::from_iter(sent.iter().map(|sent| sent.id));
    sent.extend(
        beside.map(|(_, leg)| leg).filter(|leg| leg.was_passed_on() && !leg.is_passed_on() && !known.contains(&leg.id)),
    );
    sent.sort_by_key(Transfer::chain_order);

    let all = Vec::from_iter(sent.iter().chain(first_legs.values()));
    let classes = Classes::new(db.classifications_of(all).await?.into_values());
    let parties = KnownParties::of(db, &state.settings, Vec::from_iter(sent.iter().map(|sent| sent.to))).await?;
    let outflow = |(transfer, parts): (Transfer, _)| {
        let first = first_legs.get(&transfer.tx_hash).filter(|_| transfer.was_passed_on()).unwrap_or(&transfer);
        let needs_no_record = classes.of(first).is_some() || parties.needs_no_order(transfer.to);
        Outflow { is_final: transfer.block_number <= state.final_block(), needs_no_record, transfer, parts }
    };
    Ok(db.transfer_facts(sent).await?.transfers.into_iter().map(outflow).collect())
}
