//! Ties a transaction's transfers to the escrow events that caused them.
//!
//! Each event comes before its transfers, and the contract guarantees those of its amount. Others
//! may stand among them and after them, and are left alone.

use foldhash::HashMap;

use super::Event;
use crate::domain::{Address, Amount, EscrowLeg, EscrowStep, EscrowTerms, Hash, Log, Network, Transfer};

/// Those of one transaction's `transfers` that belong to these payments, each with its place in it.
pub fn legs(
    logs: &[Log],
    mut transfers: Vec<Transfer>,
    payments: &HashMap<Hash, EscrowTerms>,
    network: &Network,
) -> Vec<Transfer> {
    let mut events: Vec<(u64, Event)> =
        logs.iter().filter_map(|log| Some((log.log_index.0, Event::read(log, network)?))).collect();
    events.sort_by_key(|(index, _)| *index);
    for (index, event) in events {
        let Some(&terms) = payments.get(&event.payment) else { continue };
        let later = transfers.partition_point(|transfer| transfer.log_index < Some(index));
        Operation { terms, rest: &mut transfers[later..] }.tie(&event);
    }
    transfers.retain(|transfer| transfer.escrow.is_some());
    transfers
}

struct Operation<'t> {
    terms: EscrowTerms,
    /// The transfers after the event, and after those that it has been tied to.
    rest: &'t mut [Transfer],
}

impl<'t> Operation<'t> {
    fn tie(mut self, event: &Event) -> Option<()> {
        let EscrowTerms { payer, receiver, .. } = self.terms;
        if let Some((_, collector)) = event.opens {
            let (_, before) = self.next(EscrowStep::Hold, event.amount, |to| to != collector && to != payer)?;
            self.mark(before.iter_mut().find(|sent| (sent.from, sent.to) == (payer, collector)), EscrowStep::Collect);
            self.mark(before.iter_mut().find(|sent| (sent.from, sent.to) == (collector, payer)), EscrowStep::Change);
        }
        if let Some((fee, fee_receiver)) = event.captures {
            self.next(EscrowStep::Fee, fee, |to| to == fee_receiver);
            self.next(EscrowStep::Payout, event.amount - fee, |to| to == receiver);
        }
        let step = event.returns?;
        let (store, before) = self.next(step, event.amount, |to| to == payer)?;
        self.mark(before.iter_mut().rfind(|sent| (sent.to, sent.amount) == (store, event.amount)), EscrowStep::Funding);
        Some(())
    }

    /// Ties the next such transfer. Returns its sender, and the transfers that came before it.
    fn next(
        &mut self,
        step: EscrowStep,
        amount: Amount,
        is_recipient: impl Fn(Address) -> bool,
    ) -> Option<(Address, &'t mut [Transfer])> {
        let fits = |sent: &Transfer| self.is_free(sent) && sent.amount == amount && is_recipient(sent.to);
        let place = self.rest.iter().position(fits)?;
        let (before, rest) = std::mem::take(&mut self.rest).split_at_mut(place);
        let (found, rest) = rest.split_first_mut()?;
        self.rest = rest;
        self.mark(Some(found), step);
        Some((found.from, before))
    }

    fn is_free(&self, transfer: &Transfer) -> bool {
        transfer.escrow.is_none() && transfer.asset == self.terms.asset
    }

    fn mark(&self, transfer: Option<&mut Transfer>, step: EscrowStep) {
        if let Some(transfer) = transfer.filter(|transfer| self.is_free(transfer)) {
            transfer.escrow = Some(Box::new(EscrowLeg { step, terms: self.terms }));
        }
    }
}
