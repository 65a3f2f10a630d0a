//! Reports of x402 payments, and what their routes read of the books.

use settlewatch_core::domain::{Order, OrderBook};
use settlewatch_core::matching::GroupTotals;
use settlewatch_core::x402::{self, PaymentReport};

use super::links::Key;
use super::{Refusal, State};

impl State {
    /// Returns the id of the payment's order, and whether that is new.
    pub fn report_payment(&mut self, report: &PaymentReport) -> Result<(String, bool), Refusal> {
        let id = self.order_of_payment(&report.order).unwrap_or_else(|| report.order.id.clone());
        self.look_up_orders([&*id]);
        let Some(stored) = self.stored_order(&id).map(|entry| &entry.record) else {
            self.add_orders(std::slice::from_ref(&report.order))?;
            return Ok((report.order.id.clone(), true));
        };
        let merged = x402::merge(stored, report).map_err(|error| Refusal::Conflict(0, error))?;

        if merged != *stored {
            self.amend_order(&id, |_| Ok(merged))?;
        }
        Ok((id, false))
    }

    /// Whatever id it was given.
    fn order_of_payment(&self, reported: &Order) -> Option<String> {
        let payment_id = &reported.x402.as_ref()?.payment_id;
        let node = self.graph.nodes.get(&Key::party(reported.payer?));
        let of_payer = node.iter().flat_map(|node| node.facts.iter().rev()).filter_map(|&fact| self.stock.order(fact));
        let in_memory = (self.stock.orders.get(&reported.id).into_iter().chain(of_payer))
            .find(|order| order.record.x402.as_ref().is_some_and(|known| known.payment_id == *payment_id));
        let may_be_at_rest = node.is_none_or(|node| !node.is_asked || node.at_rest().is_some());
        let at_rest = || self.archive.source.read(async |db| db.order_of_payment(payment_id).await);
        in_memory.map(|order| order.record.id.clone()).or_else(|| may_be_at_rest.then(at_rest).flatten())
    }

    /// An order that counts towards a group's total never leaves memory.
    pub fn tallied_order(&self, id: &str) -> Option<(&Order, &OrderBook)> {
        self.stock.orders.get(id).and_then(|entry| Some((&entry.record, entry.book.as_ref()?)))
    }

    pub fn group_totals(&self) -> &GroupTotals {
        &self.group_totals
    }
}
