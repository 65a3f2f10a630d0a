//! Reads a file of records and holds it against the stored ones. Only a file with no bad row gives a batch to store.

mod batch;
mod doubts;

use anyhow::Result;
use foldhash::HashMap;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use settlewatch_core::domain::{FieldError, Order, Record, Refund, Wallet, WalletStatus, quote};
use settlewatch_core::matching::{Parties, Policy, successors};
use settlewatch_core::named_enum;
use settlewatch_files::{Column, Fault, Question, Reading, SavedLayout, WalletRow};
use utoipa::ToSchema;

use super::export::Shown;
use crate::config::Config;
use crate::engine::commands::records::Posted;
use crate::engine::effect::Effect;
use crate::store::import_log::ImportKind;
use crate::store::{Booked, Reader, Stored};
use batch::WalletChange;
pub use batch::{Batch, Source};

const FIRST_ROWS: usize = 10;
const MAX_WARNINGS: usize = 1_000;
const ROWS_AT_A_TIME: usize = 1_000;

named_enum! {
    /// `known`: stored before, with these values. `changed`: a wallet whose record this replaces.
    RowState { New = "new", Known = "known", Changed = "changed" }
}

#[derive(Default, Serialize, ToSchema)]
#[schema(as = Import)]
pub struct Summary {
    /// False for a preview, and for a file with bad rows.
    pub stored: bool,
    /// The id by which it can be undone, if it stored anything.
    pub id: Option<String>,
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
    /// The first 1,000 new rows that are good but unlikely. They are stored all the same.
    pub warnings: Vec<Fault>,
    /// In the API's preview of a file with no bad row: what its first 1,000 new rows would move.
    pub effect: Option<Effect>,
    /// What must be said of the file, by `columns`, `unit` and `payee`, before it can be read.
    pub question: Option<Question>,
    #[serde(skip)]
    pub mapped_layout: Option<SavedLayout>,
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
    config: &Config,
    files: &settlewatch_files::Reader,
    kind: ImportKind,
    bytes: Vec<u8>,
) -> Result<(Summary, Option<Batch>)> {
    let (mut parties, _) = super::posting::parties(db).await?;
    parties.extend(config.watch.iter().copied(), [], []);
    let (mut summary, batch) = match kind {
        ImportKind::Orders => {
            let reading = files.read_orders(bytes);
            let payees = doubts::payees(&reading.records);
            let doubt = |order: &Order| doubts::of_order(order, &parties, &payees);
            let (summary, new) = new_records(db, &config.policy, reading, doubt).await?;
            (summary, Batch { orders: new, ..Batch::default() })
        }
        ImportKind::Refunds => {
            let (file, order_ids) = files.open_refunds(bytes);
            let mut orders = HashMap::default();
            for ids in Vec::from_iter(order_ids).chunks(ROWS_AT_A_TIME) {
                let found = db.records_named::<Order>(ids.to_vec()).await?;
                orders.extend(found.into_iter().map(|Stored { record, .. }| (record.id.clone(), record)));
            }
            let reading = files.read_refunds(file, |id| Some(orders.get(id)?.asset));
            let doubt = |refund: &Refund| doubts::of_refund(refund, orders.get(&refund.order_id)?);
            let (summary, new) = new_records(db, &config.policy, reading, doubt).await?;
            (summary, Batch { refunds: new, ..Batch::default() })
        }
        ImportKind::Wallets => {
            let (summary, wallets) = wallet_changes(&parties, files.read_wallets(bytes))?;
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
        Reading { records, lines, bad_rows, columns, notes, question, mapped_layout }: Reading<R>,
    ) -> (Self, impl Iterator<Item = (R, usize)>) {
        (Self { bad_rows, columns, notes, question, mapped_layout, ..Self::default() }, records.into_iter().zip(lines))
    }

    fn warn(&mut self, line: usize, doubt: Option<FieldError>) {
        let doubt = doubt.filter(|_| self.warnings.len() < MAX_WARNINGS);
        self.warnings.extend(doubt.map(|doubt| Fault::in_field(line, doubt)));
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

async fn new_records<R: Record + Booked + Posted + Shown<R::Book>>(
    db: &mut Reader,
    policy: &Policy,
    reading: Reading<R>,
    doubt: impl Fn(&R) -> Option<FieldError>,
) -> Result<(Summary, Vec<R>)> {
    let ((mut summary, mut rows), mut new) = (Summary::of(reading), Vec::new());
    while let Some(rows) = next_rows(&mut rows) {
        let stored =
            db.booked::<R>("id", Vec::from_iter(rows.iter().map(|(record, _)| record.id().to_owned())).into()).await?;
        let stored = HashMap::from_iter(stored.iter().map(|(_, stored)| (stored.record.id(), stored)));
        for (record, line) in rows {
            let state = match stored.get(record.id()).filter(|stored| !stored.record.is_undone()) {
                None => Ok(RowState::New),
                Some(stored) if difference(&record, stored.first()).is_none() => Ok(RowState::Known),
                // An export has the values that the screen shows.
                Some(Stored { record: now, book: Some(book), .. })
                    if difference(&record, &now.shown(book, policy)).is_none() =>
                {
                    Ok(RowState::Known)
                }
                Some(now) => difference(&record, &now.record).map_or(Ok(RowState::Known), |(field, here, there)| {
                    let record = quote(record.id());
                    Err(FieldError::new(field, format!("is {here} here, but {record} is on record with {there}")))
                }),
            };
            if summary.count(line, &record, state)? {
                summary.warn(line, doubt(&record));
                new.push(record);
            }
        }
    }
    Ok((summary, new))
}

fn wallet_changes(parties: &Parties, reading: Reading<WalletRow>) -> Result<(Summary, Vec<WalletChange>)> {
    let wallets = Vec::from_iter(reading.records.iter().map(|row| row.wallet.clone()));
    let mut faults = HashMap::from_iter(successors::faults(parties, &wallets));
    let ((mut summary, rows), mut changes) = (Summary::of(reading), Vec::new());
    for (place, (WalletRow { wallet, states_status }, line)) in rows.enumerate() {
        let before = parties.wallet(wallet.address).cloned();
        let state = match &before {
            _ if let Some(fault) = faults.remove(&place) => Err(fault),
            None => Ok(RowState::New),
            Some(before) if difference(&wallet, before).is_none() => Ok(RowState::Known),
            // A list of labels must not turn a stranded refund into a settled one.
            Some(before) if !states_status && revives(before, &wallet) => {
                Err(FieldError::new("status", "is required, since this wallet is rotated, retired or expiring"))
            }
            Some(_) => Ok(RowState::Changed),
        };
        if summary.count(line, &wallet, state)? {
            let lookalike = wallet.successor.and_then(|named| successors::lookalike(named, wallet.address));
            summary.warn(line, lookalike.map(|cause| FieldError::new("successor", cause)));
            changes.push(WalletChange { before, wallet });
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
