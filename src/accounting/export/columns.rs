//! Each export's columns. A record's own fields come first, as the screen shows them, so that `import` reads them back.

use std::borrow::Cow;

use anyhow::Result;
use foldhash::HashMap;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json, to_string};
use settlewatch_core::domain::{
    AlertView, Amount, Directory, Order, OrderBook, Party, Record, Refund, RefundBook, Transfer, Wallet,
};
use settlewatch_core::matching::Policy;

use super::Selection;
use crate::store::accounting::{Scan, Table};
use crate::store::{Allocation, Event, Listed, Reader};

/// Keeps a cell below the 32,767 characters at which spreadsheets break it.
const MAX_IDS: usize = 100;
const CUSTOMERS_IN_A_PAGE: usize = 1_000;
/// The first of these in an event's data says what it is about.
const SUBJECT_FIELDS: [&str; 6] = ["id", "transfer_id", "refund_id", "order_id", "wallet", "address"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Amount,
    Time,
    /// Whatever JSON it is, a string too.
    Json,
}

pub struct Column {
    pub name: &'static str,
    pub kind: Kind,
}

/// JSON values, by column.
pub type Row = Vec<Option<Box<RawValue>>>;

pub fn of(table: Table) -> Vec<Column> {
    let (own, more): (&[&str], &[&str]) = match table {
        Table::Orders => {
            (Order::FIELDS, &["status", "paid", "refunded", "adopted", "lost", "at_risk", "customer", "customer_id"])
        }
        Table::Customers => (
            &["id", "label", "asset", "payments"],
            &["paid", "refunded", "owed", "lost", "first_paid_at", "last_paid_at"],
        ),
        Table::Refunds => (
            Refund::FIELDS,
            &[
                "status",
                "asset",
                "received",
                "settled_elsewhere",
                "written_off",
                "owed",
                "loss",
                "owed_to",
                "overdue",
                "lost",
                "at_risk",
                "approved_by",
                "customer_id",
            ],
        ),
        Table::Events => {
            (&["id", "type", "timestamp", "actor", "who", "why", "cause"], &["subject", "changes", "data"])
        }
        Table::Wallets => (Wallet::FIELDS, &[]),
        Table::Transfers => (
            &["tx_hash", "log_index", "block_number", "timestamp", "from", "to", "amount", "asset", "nonce"],
            &["id", "final", "allocated", "order_ids", "refund_ids"],
        ),
        Table::Alerts => (
            &["id", "kind", "severity", "state", "opened_at", "amount", "asset", "order_id", "refund_id"],
            &["transfer_id", "tx_hash", "address", "message", "owner", "snoozed_until", "acknowledged", "resolved"],
        ),
    };
    let kind = |name: &str| match name {
        "amount" | "tax" | "fees" | "paid" | "refunded" | "received" | "owed" | "loss" | "allocated" => Kind::Amount,
        "settled_elsewhere" | "written_off" | "overdue" | "lost" | "at_risk" => Kind::Amount,
        "timestamp" | "refund_deadline" | "snoozed_until" => Kind::Time,
        "metadata" => Kind::Json,
        _ if name.ends_with("_at") => Kind::Time,
        _ => Kind::Text,
    };
    own.iter().filter(|name| !more.contains(name)).chain(more).map(|&name| Column { name, kind: kind(name) }).collect()
}

impl Column {
    /// A string without its quotes, and any other value as JSON.
    pub fn text<'v>(&self, value: &'v RawValue) -> Cow<'v, str> {
        let json = value.get();
        match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).filter(|_| self.kind != Kind::Json) {
            Some(plain) if !plain.contains('\\') => plain.into(),
            Some(_) => serde_json::from_str::<String>(json).map_or(json.into(), Cow::Owned),
            None => json.into(),
        }
    }
}

/// A record with the defaults and the findings that the screen shows in its empty fields.
pub trait Shown<Book> {
    fn shown(&self, book: &Book, policy: &Policy) -> Self;
}

impl Shown<OrderBook> for Order {
    /// An uncertain payer stays out, since an import of this row would take it for certain.
    fn shown(&self, book: &OrderBook, policy: &Policy) -> Self {
        let payer = self.payer.or(book.paying_address().filter(|_| !book.payer_uncertain));
        Self { payer, expires_at: Some(policy.expires_at(self)), ..self.clone() }
    }
}

impl Shown<RefundBook> for Refund {
    fn shown(&self, book: &RefundBook, policy: &Policy) -> Self {
        Self { due_at: self.approved_at.map(|_| policy.due_at(self, book.batch_ready_at)), ..self.clone() }
    }
}

/// Empty once the scan has ended.
pub async fn next_rows(
    db: &mut Reader,
    (policy, directory): (&Policy, &Directory),
    selection: &mut Selection,
    columns: &[Column],
) -> Result<Vec<Row>> {
    let scan = &mut selection.scan;
    let customer_id = |order: &Order, book: &OrderBook| directory.of_party(&Party::across(order, book));
    match selection.table {
        Table::Customers => {
            let page = selection.customers.split_off(selection.customers.len().saturating_sub(CUSTOMERS_IN_A_PAGE));
            page.iter().rev().map(|customer| row(columns, &[to_string(customer)?])).collect()
        }
        Table::Orders => {
            let with_figures = |(order, book): &(Order, OrderBook)| {
                let at_risk: Amount =
                    book.undeclared_refunds.iter().filter(|part| part.is_at_risk()).map(|part| part.amount).sum();
                let figures = json!({"lost": book.undeclared_loss - book.loss_written_off, "at_risk": at_risk, "customer_id": customer_id(order, book)});
                row(columns, &[figures.to_string(), to_string(book)?, to_string(&order.shown(book, policy))?])
            };
            db.next_page(scan).await?.iter().map(with_figures).collect()
        }
        Table::Refunds => {
            let page: Vec<(Refund, RefundBook)> = db.next_page(scan).await?;
            let orders =
                db.orders_named(&Vec::from_iter(page.iter().map(|(refund, book)| &**book.order_id(refund)))).await?;
            let customers = orders
                .iter()
                .filter_map(|(_, one)| Some((&one.record.id, customer_id(&one.record, one.book.as_ref()?))));
            let customers = HashMap::from_iter(customers);
            let with_figures = |(refund, book): &(Refund, RefundBook)| {
                let figures = json!({
                    "owed": book.outstanding(refund.amount), "overdue": book.overdue(refund.amount),
                    "lost": book.loss - book.loss_written_off, "at_risk": book.at_risk(),
                    "customer_id": customers.get(book.order_id(refund)),
                });
                row(columns, &[figures.to_string(), to_string(book)?, to_string(&refund.shown(book, policy))?])
            };
            page.iter().map(with_figures).collect()
        }
        Table::Events => {
            let with_subject = |event: &Event| {
                let data: Value = serde_json::from_str(event.data.get())?;
                let subject = SUBJECT_FIELDS.iter().map(|field| &data[field]).find(|id| id.is_string());
                row(columns, &[json!({"subject": subject}).to_string(), to_string(event)?])
            };
            selection.next_events(db).await?.iter().map(with_subject).collect()
        }
        Table::Transfers => transfer_rows(db, scan, columns).await,
        Table::Wallets => plain_rows::<Wallet>(db, scan, columns).await,
        Table::Alerts => plain_rows::<AlertView>(db, scan, columns).await,
    }
}

/// Each column takes its value from the last of these JSON objects that has such a field.
fn row(columns: &[Column], objects: &[String]) -> Result<Row> {
    let mut fields = HashMap::<&str, &RawValue>::default();
    for json in objects {
        fields.extend(serde_json::from_str::<HashMap<&str, &RawValue>>(json)?);
    }
    let value =
        |column: &Column| fields.get(column.name).filter(|value| value.get() != "null").map(|&value| value.to_owned());
    Ok(columns.iter().map(value).collect())
}

async fn plain_rows<T: Listed + Serialize>(db: &mut Reader, scan: &mut Scan, columns: &[Column]) -> Result<Vec<Row>> {
    db.next_page::<T>(scan).await?.iter().map(|record| row(columns, &[to_string(record)?])).collect()
}

#[derive(Serialize)]
struct Allocated<'a> {
    #[serde(rename = "final")]
    is_final: bool,
    allocated: Amount,
    order_ids: Option<Vec<&'a String>>,
    refund_ids: Option<Vec<&'a String>>,
}

async fn transfer_rows(db: &mut Reader, scan: &mut Scan, columns: &[Column]) -> Result<Vec<Row>> {
    let page = db.next_page(scan).await?;
    let facts = db.transfer_facts(page).await?;
    let final_block = facts.position.and_then(|position| position.finality).map(|(block, _)| block);
    let with_allocations = |(transfer, parts): &(Transfer, Vec<Allocation>)| {
        let list = |id: fn(&Allocation) -> Option<&String>| {
            Some(parts.iter().filter_map(id).take(MAX_IDS).collect::<Vec<_>>()).filter(|ids| !ids.is_empty())
        };
        let allocated = Allocated {
            is_final: transfer.block_number <= final_block && parts.iter().all(|part| part.is_final),
            allocated: parts.iter().map(|part| part.amount).sum(),
            order_ids: list(|part| Some(&part.order_id)),
            refund_ids: list(|part| part.refund_id.as_ref()),
        };
        row(columns, &[to_string(&allocated)?, to_string(transfer)?])
    };
    facts.transfers.iter().map(with_allocations).collect()
}
