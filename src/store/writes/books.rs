//! Orders and refunds, with their books, their matches and their events.

use settlewatch_core::domain::{Match, Order, OrderBook, Refund, RefundBook, Timestamp};

use super::{Table, Writes};
use crate::store::Stored;
use crate::store::format::books::{self, Booked};
use crate::store::format::events::Body;
use crate::store::format::orders::OrderRow;
use crate::store::format::refunds::RefundRow;
use crate::store::format::{TypedRow, patch};

/// A record's new matches, which wait for the flush to find the rows of their transfers.
#[derive(Default)]
pub(super) struct Rematch {
    pub had_matches: bool,
    /// Its matches, and an order's undeclared refunds.
    pub matches: [Vec<Match>; 2],
}

impl Writes {
    /// Here and below, `stored` has the book as it was last written, if it ever was. This makes no event.
    pub fn order(&mut self, seq: u64, stored: &Stored<Order, OrderBook>, book: &OrderBook) {
        let (order, row) = (&stored.record, OrderRow::new(seq, stored, book));
        let change = self.change(Table::Orders, row.seq.into());
        change.is_book_only = order.payer.is_some() && !order.adopted && stored.first_record.is_none();
        (change.is_new, change.rows) = (change.is_new || stored.book.is_none(), vec![row.values()]);
        self.allocations::<Order>(seq, stored.book.as_ref(), book);
    }

    pub fn refund(&mut self, seq: u64, stored: &Stored<Refund, RefundBook>, book: &RefundBook) {
        self.put(Table::Refunds, RefundRow::new(seq, stored, book).values());
        self.allocations::<Refund>(seq, stored.book.as_ref(), book);
    }

    /// Writes an order with a new book, and its `order.recorded` or `order.changed` event.
    pub fn book_order(
        &mut self,
        seq: u64,
        stored: &Stored<Order, OrderBook>,
        book: &OrderBook,
        expires_at: Option<Timestamp>,
    ) {
        let kind = if stored.book.is_none() { "order.recorded" } else { "order.changed" };
        self.append(kind, Body::book(seq, stored.first_record.as_deref(), &stored.record, book, expires_at), None);
        self.order(seq, stored, book);
    }

    pub fn book_refund(
        &mut self,
        seq: u64,
        stored: &Stored<Refund, RefundBook>,
        book: &RefundBook,
        due_at: Option<Timestamp>,
    ) {
        let kind = if stored.book.is_none() { "refund.recorded" } else { "refund.changed" };
        self.append(kind, Body::book(seq, stored.first_record.as_deref(), &stored.record, book, due_at), None);
        self.refund(seq, stored, book);
    }

    /// Writes an order's amended record, and its `order.amended` event. One with no book yet must get one before the
    /// commit.
    pub fn amend_order(&mut self, seq: u64, before: &Order, stored: &Stored<Order, OrderBook>) {
        let changes = patch::changes(before, &stored.record);
        self.append("order.amended", Body::amendment(seq, stored.first(), &stored.record), Some(changes));
        stored.book.as_ref().inspect(|book| self.order(seq, stored, book));
    }

    pub fn amend_refund(&mut self, seq: u64, before: &Refund, stored: &Stored<Refund, RefundBook>) {
        let changes = patch::changes(before, &stored.record);
        self.append("refund.amended", Body::amendment(seq, stored.first(), &stored.record), Some(changes));
        stored.book.as_ref().inspect(|book| self.refund(seq, stored, book));
    }

    fn allocations<R: Booked>(&mut self, seq: u64, before: Option<&R::Book>, book: &R::Book) {
        let (before, matches) = (before.map(R::matches).unwrap_or_default(), R::matches(book));
        if before != matches {
            let rematch = self.rematches.entry(books::owner::<R>(seq)).or_default();
            rematch.had_matches |= before.iter().any(|list| !list.is_empty());
            rematch.matches = matches.map(<[_]>::to_vec);
        }
    }
}
