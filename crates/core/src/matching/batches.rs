//! Refunds too small to send alone add up, for each counterparty, until they are worth a transfer.

use foldhash::HashMap;

use super::working_set::{Kind, Slot, WorkingSet};
use crate::domain::{Amount, Channel, Side, Timestamp};

impl WorkingSet<'_> {
    pub fn is_small(&self, slot: Slot) -> bool {
        self.obligations[slot]
            .refund
            .is_some_and(|refund| refund.amount < self.policy.refunds.minimum && refund.channel == Channel::Transfer)
    }

    /// Of a refund.
    pub fn due_at(&self, slot: Slot) -> Option<Timestamp> {
        Some(self.policy.due_at(self.obligations[slot].refund?, self.batch_ready_at.get(&slot).copied()))
    }
}

pub fn gather(work: &mut WorkingSet<'_>) {
    let mut by_counterparty: HashMap<_, Vec<(Slot, Timestamp)>> = HashMap::default();
    for slot in work.open_slots(Kind::Refund).filter(|&slot| work.is_small(slot)) {
        let obligation = &work.obligations[slot];
        let is_waiting = obligation.allocations.is_empty() && work.rest_written_off(slot, Amount::ZERO).is_zero();
        if let (Some(refund), Some(to), true) = (obligation.refund, work.payable_to(slot), is_waiting) {
            let seller = (obligation.order.side == Side::Purchase).then_some(obligation.order.payee);
            by_counterparty.entry((to, seller, obligation.order.asset)).or_default().push((slot, refund.dated_at()));
        }
    }
    let policy = work.policy.refunds;
    for waiting in by_counterparty.values() {
        let mut rest = &waiting[..];
        while let Some(&(_, opened_at)) = rest.first() {
            let (mut sum, mut count, mut ready_at) = (Amount::ZERO, 0, opened_at + policy.batch_window);
            while let Some(&(slot, approved_at)) = rest.get(count).filter(|(_, approved_at)| *approved_at <= ready_at) {
                (sum, count) = (sum + work.owed(slot), count + 1);
                if sum >= policy.minimum {
                    ready_at = approved_at;
                }
            }
            work.batch_ready_at.extend(rest[..count].iter().map(|&(slot, _)| (slot, ready_at)));
            rest = &rest[count..];
        }
    }
}
