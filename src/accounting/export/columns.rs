//! Each export's columns. A record's own fields come first, as they are stored, so that `import` reads them back.

use std::borrow::Cow;

use anyhow::Result;
use foldhash::HashMap;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use settlewatch_core::domain::{Amount, Order, Record, Refund, RefundBook, Transfer, Wallet};

use crate::store::accounting::{Keyed, Scanned, Table};
use crate::store::{Allocation, Reader};

/// Keeps a cell below the 32,767 characters at which spreadsheets break it.
const MAX_IDS: usize = 100;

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
        Table::Orders => (Order::FIELDS, &["status", "paid", "refunded", "adopted"]),
        Table::Refunds => (
            Refund::FIELDS,
            &["status", "asset", "received", "settled_elsewhere", "written_off", "owed", "loss", "owed_to"],
        ),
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
        "settled_elsewhere" | "written_off" => Kind::Amount,
        "timestamp" | "refund_deadline" | "snoozed_until" => Kind::Time,
        "metadata" => Kind::Json,
        _ if name.ends_with("_at") => Kind::Time,
        _ => Kind::Text,
    };
    own.iter().chain(more).map(|&name| Column { name, kind: kind(name) }).collect()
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

pub async fn rows(db: &mut Reader, table: Table, columns: &[Column], page: &[Scanned]) -> Result<Vec<Row>> {
    let derived: Vec<String> = match table {
        Table::Refunds => page.iter().map(owed).collect::<Result<_>>()?,
        Table::Transfers => allocations(db, page).await?,
        _ => vec!["{}".to_owned(); page.len()],
    };
    let row = |(stored, derived): (&Scanned, String)| {
        let mut fields = HashMap::<&str, &RawValue>::default();
        for json in [&derived, &stored.book, &stored.record] {
            fields.extend(serde_json::from_str::<HashMap<&str, &RawValue>>(json)?);
        }
        let value = |column: &Column| {
            fields.get(column.name).filter(|value| value.get() != "null").map(|&value| value.to_owned())
        };
        Ok(columns.iter().map(value).collect())
    };
    page.iter().zip(derived).map(row).collect()
}

fn owed(stored: &Scanned) -> Result<String> {
    let owed = stored.book::<RefundBook>()?.outstanding(stored.record::<Refund>()?.amount);
    Ok(format!(r#"{{"owed": {}}}"#, to_raw_value(&owed)?))
}

#[derive(Serialize)]
struct Allocated<'a> {
    #[serde(rename = "final")]
    is_final: bool,
    allocated: Amount,
    order_ids: Option<Vec<&'a String>>,
    refund_ids: Option<Vec<&'a String>>,
}

async fn allocations(db: &mut Reader, page: &[Scanned]) -> Result<Vec<String>> {
    let final_block = db.position().await?.and_then(|position| position.finality).map(|(block, _)| block);
    let transfers: Vec<Transfer> = page.iter().map(Scanned::record).collect::<Result<_>>()?;
    let ids: Vec<String> = transfers.iter().map(|transfer| transfer.id.to_string()).collect();
    let found = db.by_keys::<Allocation>(Keyed::AllocationsOfTransfer, &ids).await?;
    let allocated = |(transfer, id): (&Transfer, &String)| {
        let parts = found.get(id).map_or(&[][..], Vec::as_slice);
        let list = |id: fn(&Allocation) -> Option<&String>| {
            Some(parts.iter().filter_map(id).take(MAX_IDS).collect::<Vec<_>>()).filter(|ids| !ids.is_empty())
        };
        Ok(serde_json::to_string(&Allocated {
            is_final: transfer.block_number <= final_block && parts.iter().all(|part| part.is_final),
            allocated: parts.iter().map(|part| part.amount).sum(),
            order_ids: list(|part| Some(&part.order_id)),
            refund_ids: list(|part| part.refund_id.as_ref()),
        })?)
    };
    transfers.iter().zip(&ids).map(allocated).collect()
}
