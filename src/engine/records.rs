//! Orders, refunds and decisions that come from users. Each is checked whole before any of it is applied.

use foldhash::{HashMap, HashSet};
use settlewatch_core::domain::{
    Action, Decision, FieldError, Nominator, Order, OrderView, Purpose, Refund, RefundView, quote,
};

use super::links::Fact;
use super::state::State;
use crate::store::{Ruling, Stored};

/// Why a change was not made. The number is the record's place in its request.
#[derive(Debug)]
pub enum Refusal {
    Conflict(usize, FieldError),
    Invalid(usize, FieldError),
    NotFound,
}

/// The records that are new, once none is found to contradict another.
fn unseen<'s, R: PartialEq + Clone + 's, B: 's>(
    stored: impl Fn(&str) -> Option<&'s Stored<R, B>>,
    records: &[R],
    id: fn(&R) -> &str,
) -> Result<Vec<R>, Refusal> {
    let mut in_request = HashMap::default();
    let mut new = Vec::new();
    for (place, record) in records.iter().enumerate() {
        let is_same = match (stored(id(record)), in_request.insert(id(record), record)) {
            (Some(stored), _) => stored.record == *record || stored.first_record.as_deref() == Some(record),
            (None, Some(earlier)) => earlier == record,
            (None, None) => {
                new.push(record.clone());
                true
            }
        };
        if !is_same {
            let cause =
                format!("{} is taken by a record with other fields; amend that one with PATCH", quote(id(record)));
            return Err(Refusal::Conflict(place, FieldError::new("id", cause)));
        }
    }
    Ok(new)
}

/// Replaces a record with an amended one.
fn replace<R, B>(entry: &mut Stored<R, B>, amended: R) {
    let before = std::mem::replace(&mut entry.record, amended);
    entry.first_record.get_or_insert(Box::new(before));
}

impl State {
    /// Returns how many were new.
    pub fn add_orders(&mut self, orders: &[Order]) -> Result<usize, Refusal> {
        self.look_up_orders(orders.iter().map(|order| &*order.id));
        let new = unseen(|id| self.stored_order(id), orders, |order| &order.id)?;
        let count = new.len();
        self.recall_wallets(new.iter().flat_map(|order| order.payer.into_iter().chain([order.payee])));
        for order in new {
            self.note_address_roles(&order);
            // An address that comes with an order of long ago may have been thought of since.
            let late = order.refund_to.filter(|_| self.present() > order.created_at + self.policy.grace);
            let nominator = late.map(|_| Nominator::Order(order.id.clone()));
            self.shelve_order(order);
            nominator.into_iter().for_each(|of| self.nominate(of, Purpose::RefundTo, late));
        }
        Ok(count)
    }

    /// Keeps what the order says of its parties, since it may leave memory.
    fn note_address_roles(&mut self, order: &Order) {
        let parties = [Some(order.payee), order.payer, order.voucher().map(|voucher| voucher.payer)];
        let before = parties.map(|party| party.map(|party| (party, self.parties.address_roles(party))));
        for address in self.parties.add_order(order) {
            self.stir(address);
            self.watches.review.push(address);
        }
        for (party, before) in before.into_iter().flatten() {
            let now = self.parties.address_roles(party);
            if now != before {
                self.writes.address_roles(party, &now);
            }
        }
    }

    pub fn add_refunds(&mut self, refunds: &[Refund]) -> Result<usize, Refusal> {
        self.look_up_orders(refunds.iter().map(|refund| &*refund.order_id));
        if let Some(place) = refunds.iter().position(|refund| self.stored_order(&refund.order_id).is_none()) {
            let cause = format!("no order has the id {}; post the order first", quote(&refunds[place].order_id));
            return Err(Refusal::Invalid(place, FieldError::new("order_id", cause)));
        }
        self.look_up_refunds(refunds.iter().map(|refund| &*refund.id));
        let new = unseen(|id| self.stored_refund(id), refunds, |refund| &refund.id)?;
        let count = new.len();
        self.recall_orders(&Vec::from_iter(new.iter().map(|refund| &*refund.order_id)));
        for record in new {
            self.nominate(Nominator::Refund(record.id.clone()), Purpose::Destination, record.destination);
            let seq = self.stock.refunds.next_seq();
            self.stock.refunds.insert(
                seq,
                record.id.as_str().into(),
                Stored { record, first_record: None, book: None },
            );
            self.link(Fact::Refund(seq));
        }
        Ok(count)
    }

    pub fn amend_order(
        &mut self,
        id: &str,
        amend: impl FnOnce(&Order) -> Result<Order, FieldError>,
    ) -> Result<(), Refusal> {
        let seq = self.recall_order(id).ok_or(Refusal::NotFound)?;
        let before = &self.stock.orders[seq].record;
        if before.adopted {
            let cause = "names an adopted order, which cannot be amended; post an order of your own, and it takes over";
            return Err(Refusal::Invalid(0, FieldError::new("id", cause)));
        }
        let amended = amend(before).map_err(|error| Refusal::Invalid(0, error))?;
        if amended == *before {
            return Ok(());
        }
        // A report of its payment may have made it an escrow's or a channel's order, or an older one.
        self.note_address_roles(&amended);
        self.unlink(Fact::Order(seq));
        let entry = &mut self.stock.orders[seq];
        replace(entry, amended);
        self.writes.amend_order(seq, entry);
        // What came with the order has been weighed already.
        let agreed = entry.first_record.as_ref().and_then(|first| first.refund_to);
        let named = entry.record.refund_to.filter(|&address| Some(address) != agreed);
        self.link(Fact::Order(seq));
        self.want_escrow(seq);
        self.nominate(Nominator::Order(id.to_owned()), Purpose::RefundTo, named);
        Ok(())
    }

    pub fn amend_refund(
        &mut self,
        id: &str,
        amend: impl FnOnce(&Refund) -> Result<Refund, FieldError>,
    ) -> Result<(), Refusal> {
        let seq = self.recall_refund(id).ok_or(Refusal::NotFound)?;
        let before = &self.stock.refunds[seq].record;
        let amended = amend(before).map_err(|error| Refusal::Invalid(0, error))?;
        if amended == *before {
            return Ok(());
        }
        let destination = amended.destination;
        // The second look was for a transfer between other parties.
        let is_sought_elsewhere = (before.destination, before.sender) != (destination, amended.sender);
        if is_sought_elsewhere && self.evidence.proofs.remove(id).is_some() {
            self.writes.proof(id, None);
        }
        self.unlink(Fact::Refund(seq));
        let entry = &mut self.stock.refunds[seq];
        replace(entry, amended);
        self.writes.amend_refund(seq, entry);
        self.link(Fact::Refund(seq));
        self.nominate(Nominator::Refund(id.to_owned()), Purpose::Destination, destination);
        Ok(())
    }

    /// An amendment may part a record from its group, all of which must then be matched again.
    fn unlink(&mut self, fact: Fact) {
        let group = match self.archive.residences[&fact].is_listed {
            true => self.recall_groups(&[fact]),
            false => self.groups(&[fact]).remove(0).facts,
        };
        self.dirty.extend(group);
        self.archive.turn.idle.extend(self.graph.remove(&HashSet::from_iter([fact]), &self.stock));
    }

    pub fn decide(&mut self, decision: Decision) -> Result<(), Refusal> {
        self.recall_transfers([decision.transfer_id]);
        decision.order_id.as_ref().inspect(|id| _ = self.recall_order(id));
        decision.refund_id.as_ref().inspect(|id| _ = self.recall_refund(id));
        let invalid = |field, cause: &str| Refusal::Invalid(0, FieldError::new(field, cause));
        let transfer = self
            .stock
            .transfers
            .get(decision.transfer_id)
            .ok_or_else(|| invalid("transfer_id", "names no transfer on record"))?;
        let refund = decision.refund_id.as_ref().and_then(|id| self.stock.refunds.get(id)).map(|entry| &entry.record);
        let field = if decision.order_id.is_some() { "order_id" } else { "refund_id" };
        let order_id = decision.order_id.as_ref().or(refund.map(|refund| &refund.order_id));
        let order =
            &order_id.and_then(|id| self.stock.orders.get(id)).ok_or_else(|| invalid(field, "names no record"))?.record;
        let counterparty = if refund.is_some() { transfer.to } else { transfer.from };
        if decision.action == Action::Match && refund.map_or(order.cancelled, |refund| !refund.is_owed()) {
            return Err(invalid(field, "names a record that is cancelled or not approved, and so is owed nothing"));
        }
        if decision.action == Action::Match && counterparty == order.payee {
            return Err(invalid(
                "transfer_id",
                "goes the wrong way: a payment reaches the order's payee, and a refund does not",
            ));
        }
        if decision.amount.is_some_and(|amount| amount > transfer.amount) {
            return Err(invalid("amount", &format!("is more than the transfer's {}", transfer.amount)));
        }
        let ruling = Ruling { tx_hash: transfer.tx_hash, counterparty, order_id: order.id.clone(), decision };
        let seq = self.writes.ruling(&ruling);
        self.stock.rulings.insert(seq, ruling);
        self.link(Fact::Ruling(seq));
        Ok(())
    }

    pub(super) fn shelve_order(&mut self, record: Order) {
        let seq = self.stock.orders.next_seq();
        self.stock.orders.insert(seq, record.id.as_str().into(), Stored { record, first_record: None, book: None });
        self.link(Fact::Order(seq));
        self.want_escrow(seq);
    }

    pub fn order_view(&mut self, id: &str) -> Option<OrderView> {
        self.look_up_orders([id]);
        let entry = self.stored_order(id)?;
        Some(self.policy.order_view(entry.record.clone(), entry.book.clone()?))
    }

    pub fn refund_view(&mut self, id: &str) -> Option<RefundView> {
        self.look_up_refunds([id]);
        let entry = self.stored_refund(id)?;
        Some(self.policy.refund_view(entry.record.clone(), entry.book.clone()?))
    }
}
