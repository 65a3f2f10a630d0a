//! Reads a file of records and holds it against the stored ones. Only a file with no bad row gives a batch to store.

mod batch;

use anyhow::Result;
use foldhash::HashMap;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use settlewatch_core::domain::{FieldError, Order, Record, Wallet, WalletStatus, quote};
use settlewatch_core::named_enum;
use settlewatch_files::{Column, Fault, Reading, WalletRow};
use utoipa::ToSchema;

use crate::store::{Booked, Reader, Stored};
pub use batch::Batch;
use batch::WalletChange;

const FIRST_ROWS: usize = 10;
const ROWS_AT_A_TIME: usize = 1_000;

named_enum! {
    ImportKind { Orders = "orders", Refunds = "refunds", Wallets = "wallets" }
}

named_enum! {
    /// `known`: stored before, with these values. `changed`: a wallet whose record this replaces.
    RowState { New = "new", Known = "known", Changed = "changed" }
}

#[derive(Default, Serialize, ToSchema)]
#[schema(as = Import)]
pub struct Summary {
    /// False for a preview, and for a file with bad rows.
    pub stored: bool,
    pub new: usize,
    pub known: usize,
    pub changed: usize,
    pub columns: Vec<Column>,
    /// How dates and amounts were understood, and what was passed over.
    pub notes: Vec<String>,
    /// The first ten good rows, as they were understood.
    pub first_rows: Vec<GoodRow>,
    /// In the file's order, with the first fault of each.
    pub bad_rows: Vec<Fault>,
}

#[derive(Serialize, ToSchema)]
pub struct GoodRow {
    pub line: usize,
    pub state: RowState,
    #[schema(value_type = Object)]
    pub record: Box<RawValue>,
}

pub async fn check(
    db: &mut Reader,
    files: &settlewatch_files::Reader,
    kind: ImportKind,
    bytes: Vec<u8>,
) -> Result<(Summary, Option<Batch>)> {
    let (mut summary, batch) = match kind {
        ImportKind::Orders => {
            let (summary, new) = new_records(db, files.read_orders(bytes), |order| &order.id).await?;
            (summary, Batch { orders: new, ..Batch::default() })
        }
        ImportKind::Refunds => {
            let (file, order_ids) = files.open_refunds(bytes);
            let mut assets = HashMap::default();
            for ids in Vec::from_iter(order_ids).chunks(ROWS_AT_A_TIME) {
                let orders = db.records_named::<Order>(ids.to_vec()).await?;
                assets.extend(orders.into_iter().map(|Stored { record, .. }| (record.id, record.asset)));
            }
            let reading = files.read_refunds(file, |id| assets.get(id).copied());
            let (summary, new) = new_records(db, reading, |refund| &refund.id).await?;
            (summary, Batch { refunds: new, ..Batch::default() })
        }
        ImportKind::Wallets => {
            let (summary, wallets) = wallet_changes(db, files.read_wallets(bytes)).await?;
            (summary, Batch { wallets, ..Batch::default() })
        }
    };
    summary.bad_rows.sort_by_key(|fault| fault.line.unwrap_or(usize::MAX));
    let batch = summary.bad_rows.is_empty().then_some(batch);
    Ok((summary, batch))
}

impl Summary {
    /// With the rows, and the line of each.
    fn of<R>(
        Reading { records, lines, bad_rows, columns, notes }: Reading<R>,
    ) -> (Self, impl Iterator<Item = (R, usize)>) {
        (Self { bad_rows, columns, notes, ..Self::default() }, records.into_iter().zip(lines))
    }

    /// Returns whether the row is to be stored.
    fn count(&mut self, line: usize, record: &impl Serialize, state: Result<RowState, FieldError>) -> Result<bool> {
        let Ok(state) = state.map_err(|error| self.bad_rows.push(Fault::in_field(line, error))) else {
            return Ok(false);
        };
        match state {
            RowState::New => self.new += 1,
            RowState::Known => self.known += 1,
            RowState::Changed => self.changed += 1,
        }
        if self.first_rows.len() < FIRST_ROWS {
            self.first_rows.push(GoodRow { line, state, record: to_raw_value(record)? });
        }
        Ok(state != RowState::Known)
    }
}

fn next_rows<T>(rows: &mut impl Iterator<Item = T>) -> Option<Vec<T>> {
    Some(rows.take(ROWS_AT_A_TIME).collect::<Vec<_>>()).filter(|rows| !rows.is_empty())
}

async fn new_records<R: Record + Booked>(
    db: &mut Reader,
    reading: Reading<R>,
    id: fn(&R) -> &String,
) -> Result<(Summary, Vec<R>)> {
    let ((mut summary, mut rows), mut new) = (Summary::of(reading), Vec::new());
    while let Some(rows) = next_rows(&mut rows) {
        let stored = db.records_named::<R>(rows.iter().map(|(record, _)| id(record).clone()).collect()).await?;
        let stored = HashMap::from_iter(stored.iter().map(|stored| (id(&stored.record), stored)));
        for (record, line) in rows {
            let state = match stored.get(id(&record)) {
                None => Ok(RowState::New),
                Some(Stored { first_record: Some(first), .. }) if difference(&record, first).is_none() => {
                    Ok(RowState::Known)
                }
                Some(now) => difference(&record, &now.record).map_or(Ok(RowState::Known), |(field, here, there)| {
                    let record = quote(id(&record));
                    Err(FieldError::new(field, format!("is {here} here, but {record} is on record with {there}")))
                }),
            };
            if summary.count(line, &record, state)? {
                new.push(record);
            }
        }
    }
    Ok((summary, new))
}

async fn wallet_changes(db: &mut Reader, reading: Reading<WalletRow>) -> Result<(Summary, Vec<WalletChange>)> {
    let ((mut summary, mut rows), mut changes) = (Summary::of(reading), Vec::new());
    while let Some(rows) = next_rows(&mut rows) {
        let mut stored = db.wallets(&Vec::from_iter(rows.iter().map(|(row, _)| row.wallet.address))).await?;
        for (WalletRow { wallet, states_status }, line) in rows {
            let before = stored.remove(&wallet.address);
            let state = match &before {
                None => Ok(RowState::New),
                Some(before) if difference(&wallet, before).is_none() => Ok(RowState::Known),
                // A list of labels must not turn a stranded refund into a settled one.
                Some(before) if !states_status && revives(before, &wallet) => {
                    Err(FieldError::new("status", "is required, since this wallet is rotated, retired or expiring"))
                }
                Some(_) => Ok(RowState::Changed),
            };
            if summary.count(line, &wallet, state)? {
                changes.push(WalletChange { before, wallet });
            }
        }
    }
    Ok((summary, changes))
}

fn revives(before: &Wallet, now: &Wallet) -> bool {
    before.status != WalletStatus::Active || (before.expires_at.is_some() && now.expires_at.is_none())
}

/// The first field that differs, with both values. What a file cannot carry is no difference: spaces around a text,
/// the kind of its line ends, and whether `metadata` was 5 or "5".
fn difference<R: Record + Serialize + PartialEq>(here: &R, there: &R) -> Option<(&'static str, String, String)> {
    if here == there {
        return None;
    }
    let [here, there] = [here, there].map(|record| serde_json::to_value(record).unwrap_or_default());
    let text = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().replace("\r\n", "\n").replace('\r', "\n"),
        other => other.to_string(),
    };
    let &name = R::FIELDS.iter().find(|name| text(&here[**name]) != text(&there[**name]))?;
    let shown = |value: &Value| if value.is_null() { "nothing".to_owned() } else { quote(&text(value)) };
    Some((name, shown(&here[name]), shown(&there[name])))
}
