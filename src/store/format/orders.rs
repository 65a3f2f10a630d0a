//! An order's row.

use anyhow::Result;
use serde_json::value::{RawValue, to_raw_value};
use settlewatch_core::domain::{
    Address, Amount, Asset, Hash, History, Match, Order, OrderBook, OrderStatus, OrderView, Origin, Scheme, Side,
    Timestamp,
};

use super::books::{self, Booked};
use super::patch::{self, Patch};
use crate::store::Stored;

row! {
    OrderRow {
        seq: i64,
        created_ms: Timestamp,
        expires_ms: Option<Timestamp>,
        is_payer_named: bool,
        id: String,
        side: Side,
        scheme: Scheme,
        origin: Origin,
        payer: Option<Address>,
        payee: Address,
        amount: Amount,
        asset: Asset,
        tx_hash: Option<Hash>,
        nonce: Option<Hash>,
        payment_id: Option<String>,
        details: Option<Patch>,
        first_record: Option<Patch>,
        status: OrderStatus,
        history: History,
        paid: Amount,
        refunded: Amount,
        book_details: Option<Patch>,
    }
}

fn blank_book(status: OrderStatus) -> OrderBook {
    OrderBook {
        status,
        paid: Amount::ZERO,
        refunded: Amount::ZERO,
        undeclared_loss: Amount::ZERO,
        loss_written_off: Amount::ZERO,
        history: History::Scanned,
        awaits_decision: false,
        payer_uncertain: false,
        possible_duplicate_of: None,
        escrow: None,
        claim: None,
        paid_elsewhere: None,
        authorization_canceled_at: None,
        matches: Vec::new(),
        undeclared_refunds: Vec::new(),
    }
}

impl OrderRow {
    /// All that a new book changes in the row of an order that was posted with its payer.
    pub const BOOK_COLUMNS: &str = "status, history, paid, refunded, book_details";

    pub fn new(seq: u64, stored: &Stored<Order, OrderBook>, book: &OrderBook) -> Self {
        let order = &stored.record;
        let &Order { side, scheme, payee, amount, asset, tx_hash, nonce, .. } = order;
        let &OrderBook { status, history, paid, refunded, .. } = book;
        let row = Self {
            seq: books::owner::<Order>(seq),
            created_ms: order.created_at,
            expires_ms: order.expires_at,
            is_payer_named: order.payer.is_some(),
            id: order.id.clone(),
            side,
            scheme,
            origin: book.origin(order),
            payer: order.payer.or(book.paying_address()),
            payee,
            amount,
            asset,
            tx_hash,
            nonce,
            payment_id: order.x402.as_ref().map(|x402| x402.payment_id.clone()),
            details: None,
            first_record: books::first_record(stored),
            status,
            history,
            paid,
            refunded,
            book_details: None,
        };
        let details = patch::beyond(&row.usual_record(), order);
        Self { details, book_details: patch::beyond(&row.usual_book(), &Order::without_matches(book)), ..row }
    }

    fn usual_record(&self) -> Order {
        let &Self { side, scheme, payee, amount, asset, tx_hash, nonce, .. } = self;
        Order {
            id: self.id.clone(),
            side,
            payer: self.payer.filter(|_| self.is_payer_named),
            payee,
            amount,
            asset,
            created_at: self.created_ms,
            expires_at: self.expires_ms,
            tx_hash,
            nonce,
            refund_to: None,
            scheme,
            refund_deadline: None,
            refund_window: None,
            customer: None,
            metadata: None,
            cancelled: false,
            invoice: None,
            call: None,
            x402: None,
            adopted: self.origin != Origin::Recorded,
            undone: false,
        }
    }

    fn usual_book(&self) -> OrderBook {
        let &Self { status, history, paid, refunded, .. } = self;
        OrderBook { history, paid, refunded, ..blank_book(status) }
    }
}

impl Booked for Order {
    type Book = OrderBook;
    type Row = OrderRow;

    const TABLE: &str = "orders";
    const SIGN: i64 = 1;

    fn from_row(row: OrderRow) -> Result<Stored<Self, OrderBook>> {
        let record = patch::apply(row.usual_record(), row.details.as_deref())?;
        books::stored(record, row.first_record.as_deref(), patch::apply(row.usual_book(), row.book_details.as_deref())?)
    }

    fn status(book: &OrderBook) -> &'static str {
        book.status.name()
    }

    fn matches(book: &OrderBook) -> [&[Match]; 2] {
        [&book.matches, &book.undeclared_refunds]
    }

    fn without_matches(book: &OrderBook) -> OrderBook {
        OrderBook {
            possible_duplicate_of: book.possible_duplicate_of.clone(),
            escrow: book.escrow.clone(),
            claim: book.claim.clone(),
            matches: Vec::new(),
            undeclared_refunds: Vec::new(),
            ..*book
        }
    }

    fn with_matches(book: OrderBook, [matches, undeclared_refunds]: [Vec<Match>; 2]) -> OrderBook {
        OrderBook { matches, undeclared_refunds, ..book }
    }

    fn usual_book(status: &str, matches: &[Match]) -> Option<OrderBook> {
        let paid = matches.iter().filter(|part| part.is_final).map(|part| part.amount).sum();
        Some(OrderBook { paid, ..blank_book(status.parse().ok()?) })
    }

    fn starts_at(&self) -> Timestamp {
        self.created_at
    }

    fn view(self, book: OrderBook, expires_at: Option<Timestamp>) -> serde_json::Result<Box<RawValue>> {
        to_raw_value(&OrderView { order: Self { expires_at, ..self }, book })
    }
}
