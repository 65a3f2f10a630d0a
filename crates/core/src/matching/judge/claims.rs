//! What became of a record's claimed transaction.

use std::time::Duration;

use super::verdict::{ONE_SECOND, Verdict};
use crate::domain::{AlertKind, Receipt, Severity, Timestamp, money};
use crate::matching::Need;
use crate::matching::working_set::Slot;

const LONGEST_RECEIPT_PAUSE: Duration = Duration::from_secs(86_400);

pub enum ClaimStatus {
    /// None was made, or its transaction is not on the chain.
    NotOnChain,
    Unsettled,
    Known {
        reverted: bool,
    },
}

impl Verdict<'_> {
    /// What is known of a record's claimed transaction, asking for its receipt at widening intervals.
    pub fn claim(&mut self, slot: Slot, deadline: Timestamp) -> ClaimStatus {
        let (obligation, evidence) = (&self.work.obligations[slot], self.work.facts.evidence);
        let Some(tx_hash) = obligation.claimed_tx() else { return ClaimStatus::NotOnChain };
        let (look_at, claim) = match evidence.receipts.get(&tx_hash) {
            Some(&Receipt::Mined { timestamp, reverted, .. }) => {
                // By the clock, not the block: only the clock wakes a record that holds no transfer.
                let is_final = evidence.is_complete || self.is_past(timestamp);
                return if is_final { ClaimStatus::Known { reverted } } else { ClaimStatus::Unsettled };
            }
            None if evidence.is_complete => return ClaimStatus::NotOnChain,
            // A payment is nearly always in the scan by then, which saves the call.
            None if obligation.refund.is_none() => (obligation.order.created_at.whole_second(), ClaimStatus::Unsettled),
            None => (Timestamp::MIN, ClaimStatus::Unsettled),
            Some(&Receipt::Absent { since, as_of }) => {
                let next = as_of + as_of.since(since).clamp(ONE_SECOND, LONGEST_RECEIPT_PAUSE);
                match as_of > deadline {
                    true => (next, ClaimStatus::NotOnChain),
                    false => (next.min(deadline.whole_second() + ONE_SECOND), ClaimStatus::Unsettled),
                }
            }
        };
        if self.has_reached(look_at) {
            self.need(Need::Receipt(tx_hash));
        }
        claim
    }

    pub fn claim_mismatch(&mut self, slot: Slot, reverted: bool) {
        let obligation = &self.work.obligations[slot];
        let (record, id, what) = match obligation.refund {
            Some(refund) => ("Refund", &refund.id, "refund"),
            None => ("Order", &obligation.order.id, "payment"),
        };
        let cause = if reverted {
            "failed and moved no money"
        } else {
            "holds no such transfer, or only one that another record has used"
        };
        let message = format!(
            "{record} {id} names transaction {} as its {what} of {}, but that transaction {cause}. Treat the {what} \
             as not made, and ask for the right transaction.",
            obligation.claimed_tx().unwrap_or_default(),
            money(obligation.amount, obligation.order.asset),
        );
        self.alert((AlertKind::ClaimMismatch, Severity::Warning), obligation.amount, None, message).occurred_at =
            Some(obligation.dated_at());
    }
}
