//! History by address: an index proposes, a node's receipts confirm, and balances prove that nothing is missing.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use settlewatch_core::domain::{Hash, Log, Transfer};

use super::blocks::RawReceipt;
use super::listing::{Listing, Proposal};
use super::pool::Faults;
use super::session::parse;
use super::transfers::{RangeRequest, Source};
use super::{
    Anchor, Comparison, End, Fault, Found, LATE_LISTING_BLOCKS, Method, Pool, Priority, ReadRequest, Reading, Session,
    holdings,
};

/// A reading ends after about this many receipts, so that it is stored within seconds even on a free plan.
const RECEIPTS_PER_READING: usize = 250;
/// With their witness, these fill one batch.
const RECEIPTS_AT_ONCE: usize = 9;
const PARALLEL_BATCHES: usize = 4;

fn as_proposal(transfer: &Transfer) -> Proposal {
    let &Transfer { tx_hash, from, to, .. } = transfer;
    Proposal { block: transfer.block_number.unwrap_or(0), tx_hash, from, to }
}

impl Pool {
    /// `None` if the transfers are so dense that `calls_to_scan` their blocks are fewer than their receipts.
    pub(super) async fn read_by_address(
        &self,
        priority: Priority,
        request: &ReadRequest<'_>,
        calls_to_scan: impl Fn(u64) -> u64,
    ) -> Result<Option<Reading>, Fault> {
        let mut listing = self.list(priority, request).await?;
        let known: BTreeSet<Proposal> = request.known.iter().map(as_proposal).collect();
        listing.proposals.retain(|proposal| !known.contains(proposal));
        let mut from_start = listing.proposals.iter();
        let one_too_many = match request.start {
            End::Oldest => from_start.nth(RECEIPTS_PER_READING),
            End::Newest => from_start.nth_back(RECEIPTS_PER_READING),
        };
        if let Some(&Proposal { block, .. }) = one_too_many {
            listing.stop_before(block, request.start);
        }
        let Listing { first, last, .. } = listing;
        if calls_to_scan(last - first + 1) < listing.proposals.len() as u64 {
            return Ok(None);
        }

        let mut found = match listing.proposals.is_empty() && !listing.is_overfull {
            true => Found::default(),
            false => {
                let input = (request, &listing);
                self.attempt(priority, &input, |session, (request, listing)| {
                    Box::pin(session.confirm(request, listing))
                })
                .await?
            }
        };
        let comparison = Comparison {
            holdings: &holdings(request.watched, self.network(), request.asset),
            after: first.saturating_sub(1),
            last,
            earlier: request.earlier,
            witness: request.witness,
            recorded: &found.laid_over(request.known),
        };
        let (repairs, agreement) = self.compare(priority, &comparison).await?;
        let unexplained = || {
            let words = "the index's transfers do not add up to the balances, and neither eth_getLogs nor \
                eth_getBlockReceipts has shown what is missing";
            Fault::Unbelievable(words.into())
        };
        let agreement = Some(agreement.ok_or_else(unexplained)?);
        let old_enough = Some(request.witness.number.saturating_sub(LATE_LISTING_BLOCKS));
        if let Some(omitted) = repairs.transfers.iter().find(|transfer| transfer.block_number < old_enough) {
            tracing::warn!("the index left out transaction {}, which was found by balances", omitted.tx_hash);
        }
        found.amend(repairs);
        Ok(Some(Reading { first, last, found, agreement, full_reach: last - first + 1 }))
    }

    async fn list(&self, priority: Priority, request: &ReadRequest<'_>) -> Result<Listing, Fault> {
        let mut faults = Faults::default();
        for index in self.indexes() {
            let listing = async {
                let session = index.open(priority).await?;
                // A node that has stopped lists nothing for later blocks, and balances miss a pair that cancels out.
                let gives_the_head =
                    std::ptr::eq(index, self.candidates(Priority::Head)[0]) && index.state().last_fault.is_none();
                if !index.is_explorer && !gives_the_head {
                    session.header(request.last).await?;
                }
                session.list(request).await
            };
            match listing.await {
                Ok(listing) => {
                    index.state().survey.fault.take_if(|_| index.is_explorer);
                    return Ok(listing);
                }
                Err(fault) => {
                    // An explorer's key may have been revoked.
                    let is_refused = index.is_explorer && matches!(fault, Fault::Refused(_) | Fault::Unreachable(_));
                    if is_refused || matches!(fault, Fault::Unserved(_)) {
                        index.state().survey.doubt();
                    }
                    faults.add(index, fault);
                }
            }
        }
        Err(faults.worst())
    }
}

impl Session<'_> {
    /// The transfers that the proposed transactions really hold, by their receipts.
    async fn confirm(&self, request: &ReadRequest<'_>, listing: &Listing) -> Result<Found, Fault> {
        let &ReadRequest { watched, witness, at_hand, .. } = request;
        let &Listing { first, last, .. } = listing;
        let range = RangeRequest {
            watched,
            first,
            last,
            witnesses: &[witness],
            at_hand,
            source: Source::Receipts,
            known: &[],
            most_logs: usize::MAX,
        };
        if listing.is_overfull {
            return self.transfers(&range).await;
        }
        let blocks: BTreeMap<Hash, u64> =
            listing.proposals.iter().map(|listed| (listed.tx_hash, listed.block)).collect();
        let transactions = Vec::from_iter(blocks);
        let batches =
            Vec::from_iter(transactions.chunks(RECEIPTS_AT_ONCE).map(|batch| self.receipt_logs(batch, witness)));
        let mut logs: Vec<Log> = stream::iter(batches).buffered(PARALLEL_BATCHES).try_concat().await?;
        logs.retain(|log| (first..=last).contains(&log.block_number.0));
        self.vet(&range, logs, at_hand.to_vec()).await
    }

    /// Each transaction comes with the block that is said to hold it.
    pub(super) async fn receipt_logs(&self, transactions: &[(Hash, u64)], witness: Anchor) -> Result<Vec<Log>, Fault> {
        let calls = transactions.iter().map(|(hash, _)| (Method::Receipt, json!([hash]))).collect();
        let mut logs = Vec::new();
        for (&(hash, block), answer) in transactions.iter().zip(self.witnessed(&[witness], calls).await?.1) {
            let of_its_block = match parse::<Option<RawReceipt>>(answer)? {
                Some(receipt) => receipt.logs,
                // A node may keep blocks for longer than its index of transactions.
                None => self.logs_from_receipts(&[witness], block).await?,
            };
            logs.extend(of_its_block.into_iter().filter(|log| log.transaction_hash == hash));
        }
        Ok(logs)
    }
}
