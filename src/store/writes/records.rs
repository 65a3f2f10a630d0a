//! What people record, and the books that are made of it.

use settlewatch_core::domain::{Match, Nomination, Nominator, Order, OrderBook, Refund, RefundBook, Wallet};
use settlewatch_core::matching::check::Reservation;

use super::{Table, Writes, json, number, optional, optional_json, text};
use crate::store::{Allocation, Ruling, Stored};

impl Writes {
    /// Here and for a refund, `stored` has the book as it was last written, if it ever was.
    pub fn order(&mut self, seq: u64, stored: &Stored<Order, OrderBook>, book: &OrderBook) {
        let order = &stored.record;
        let payer = optional(order.payer.or(book.paying_address()));
        let first = optional_json(stored.first_record.as_ref());
        let row = vec![
            text(&order.id),
            number(seq),
            text(book.status),
            payer,
            text(order.payee),
            text(order.amount),
            number(order.created_at.millis()),
            text(book.origin(order)),
            optional(order.x402.as_ref().map(|x402| &x402.payment_id)),
            json(order),
            first,
            json(book),
        ];
        let change = self.change(Table::Orders, row[0].clone());
        // An amendment is written with the book as it was.
        let is_book_only =
            order.payer.is_some() && !order.adopted && stored.book.as_ref().is_some_and(|old| old != book);
        change.is_book_only = is_book_only && (change.is_book_only || change.rows.is_empty());
        (change.is_new, change.rows) = (change.is_new || stored.book.is_none(), vec![row]);
        let before = stored.book.iter().flat_map(|old| old.matches.iter().chain(&old.undeclared_refunds));
        self.allocations(&order.id, None, before, book.matches.iter().chain(&book.undeclared_refunds));
    }

    pub fn refund(&mut self, seq: u64, stored: &Stored<Refund, RefundBook>, book: &RefundBook) {
        let refund = &stored.record;
        let first = optional_json(stored.first_record.as_ref());
        let row = vec![
            text(&refund.id),
            number(seq),
            text(book.status),
            text(&refund.order_id),
            text(refund.amount),
            number(refund.dated_at().millis()),
            optional(refund.case.case_id.as_ref()),
            json(refund),
            first,
            json(book),
        ];
        self.put(Table::Refunds, row);
        let before = stored.book.iter().flat_map(|old| &old.matches);
        self.allocations(&refund.order_id, Some(&refund.id), before, book.matches.iter());
    }

    fn allocations<'m>(
        &mut self,
        order_id: &str,
        refund_id: Option<&str>,
        before: impl Iterator<Item = &'m Match> + Clone,
        matches: impl Iterator<Item = &'m Match> + Clone,
    ) {
        if before.clone().eq(matches.clone()) {
            return;
        }
        let owner = text(refund_id.map_or_else(|| format!("order {order_id}"), |id| format!("refund {id}")));
        let rows = matches.enumerate().map(|(place, part)| {
            vec![owner.clone(), number(place), text(part.transfer_id), json(&Allocation::of(order_id, refund_id, part))]
        });
        let rows = rows.collect();
        let change = self.change(Table::Allocations, owner);
        (change.clears, change.is_new, change.rows) = (change.clears || before.count() > 0, true, rows);
    }

    pub fn wallet(&mut self, wallet: &Wallet) {
        let seq = self.event("wallet.recorded", wallet.address, wallet);
        self.put(
            Table::Wallets,
            vec![text(wallet.address), number(seq), text(wallet.status), text(wallet.role), json(wallet)],
        );
    }

    /// Returns its `seq`.
    pub fn ruling(&mut self, ruling: &Ruling) -> u64 {
        let seq = self.event("decision.recorded", ruling.decision.transfer_id, &ruling.decision);
        self.put(Table::Decisions, vec![number(seq), json(ruling)]);
        seq.unsigned_abs()
    }

    pub fn nomination(&mut self, event: &str, nomination: &Nomination) {
        let seq = match &nomination.of {
            Nominator::Wallet(address) => self.event(event, address, nomination),
            Nominator::Order(id) | Nominator::Refund(id) => self.event(event, id, nomination),
        };
        self.put(Table::Nominations, vec![number(seq), json(&nomination.of), json(nomination)]);
    }

    pub fn reservations(&mut self, order_id: &str, live: Option<&Vec<Reservation>>) {
        self.put_or_delete(Table::Reservations, text(order_id), live);
    }
}
