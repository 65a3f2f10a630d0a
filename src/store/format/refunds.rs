//! A refund's row.

use anyhow::Result;
use serde_json::value::{RawValue, to_raw_value};
use settlewatch_core::domain::{
    Address, Amount, Asset, Channel, Hash, History, Match, Refund, RefundBook, RefundCase, RefundStatus, RefundView,
    Timestamp,
};

use super::books::{self, Booked};
use super::patch::{self, Patch};
use crate::store::Stored;

row! {
    RefundRow {
        seq: i64,
        approved_ms: Timestamp,
        due_ms: Option<Timestamp>,
        id: String,
        order_id: String,
        amount: Amount,
        channel: Channel,
        destination: Option<Address>,
        tx_hash: Option<Hash>,
        case_id: Option<String>,
        details: Option<Patch>,
        first_record: Option<Patch>,
        status: RefundStatus,
        history: History,
        asset: Asset,
        received: Amount,
        loss: Amount,
        owed_to: Option<Address>,
        book_details: Option<Patch>,
    }
}

fn blank_book(status: RefundStatus) -> RefundBook {
    RefundBook {
        status,
        asset: Asset::Usdc,
        received: Amount::ZERO,
        settled_elsewhere: Amount::ZERO,
        batch_ready_at: None,
        taken_over_by: None,
        loss: Amount::ZERO,
        written_off: Amount::ZERO,
        loss_written_off: Amount::ZERO,
        past_due: false,
        reserved: false,
        owed_to: None,
        history: History::Scanned,
        awaits_decision: false,
        matches: Vec::new(),
    }
}

impl RefundRow {
    pub fn new(seq: u64, stored: &Stored<Refund, RefundBook>, book: &RefundBook) -> Self {
        let refund = &stored.record;
        let &Refund { amount, channel, destination, tx_hash, .. } = refund;
        let &RefundBook { status, history, asset, received, loss, owed_to, .. } = book;
        let row = Self {
            seq: -books::owner::<Refund>(seq),
            approved_ms: refund.dated_at(),
            due_ms: refund.due_at,
            id: refund.id.clone(),
            order_id: refund.order_id.clone(),
            amount,
            channel,
            destination,
            tx_hash,
            case_id: refund.case.case_id.clone(),
            details: None,
            first_record: books::first_record(stored),
            status,
            history,
            asset,
            received,
            loss,
            owed_to,
            book_details: None,
        };
        let details = patch::beyond(&row.usual_record(), refund);
        Self { details, book_details: patch::beyond(&row.usual_book(), &Refund::without_matches(book)), ..row }
    }

    fn usual_record(&self) -> Refund {
        let &Self { amount, channel, destination, tx_hash, .. } = self;
        Refund {
            id: self.id.clone(),
            order_id: self.order_id.clone(),
            amount,
            approved_at: Some(self.approved_ms),
            approved_by: None,
            due_at: self.due_ms,
            destination,
            sender: None,
            tx_hash,
            channel,
            reason: None,
            metadata: None,
            cancelled: false,
            undone: false,
            settlements: Vec::new(),
            payout: None,
            requested_address: None,
            case: RefundCase { case_id: self.case_id.clone(), ..RefundCase::default() },
        }
    }

    fn usual_book(&self) -> RefundBook {
        let &Self { status, history, asset, received, loss, owed_to, .. } = self;
        RefundBook { history, asset, received, loss, owed_to, ..blank_book(status) }
    }
}

impl Booked for Refund {
    type Book = RefundBook;
    type Row = RefundRow;

    const TABLE: &str = "refunds";
    const SIGN: i64 = -1;

    fn from_row(row: RefundRow) -> Result<Stored<Self, RefundBook>> {
        let record = patch::apply(row.usual_record(), row.details.as_deref())?;
        books::stored(record, row.first_record.as_deref(), patch::apply(row.usual_book(), row.book_details.as_deref())?)
    }

    fn status(book: &RefundBook) -> &'static str {
        book.status.name()
    }

    fn matches(book: &RefundBook) -> [&[Match]; 2] {
        [&book.matches, &[]]
    }

    fn without_matches(book: &RefundBook) -> RefundBook {
        RefundBook { taken_over_by: book.taken_over_by.clone(), matches: Vec::new(), ..*book }
    }

    fn with_matches(book: RefundBook, [matches, _]: [Vec<Match>; 2]) -> RefundBook {
        RefundBook { matches, ..book }
    }

    fn usual_book(status: &str, matches: &[Match]) -> Option<RefundBook> {
        let received = matches.iter().filter(|part| part.is_final).map(|part| part.amount).sum();
        Some(RefundBook { received, ..blank_book(status.parse().ok()?) })
    }

    fn starts_at(&self) -> Timestamp {
        self.dated_at()
    }

    fn view(self, book: RefundBook, due_at: Option<Timestamp>) -> serde_json::Result<Box<RawValue>> {
        to_raw_value(&RefundView { refund: Self { due_at, ..self }, book })
    }
}
