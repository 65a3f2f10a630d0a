//! Which rows an export holds.

use std::str::FromStr;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use settlewatch_core::domain::{
    Address, AlertKind, AlertState, FieldError, Hash, OrderStatus, RefundStatus, Role, Severity, Timestamp,
    WalletStatus, quote,
};

use super::columns::{Column, Row};
use crate::accounting::start_of_day;
use crate::store::accounting::{Scan, Table};

/// A name, the columns that it looks at, and how to spell a value as they do.
type Filter = (&'static str, &'static [&'static str], fn(&str) -> Result<String, String>);

fn spelled<T: FromStr<Err: ToString> + ToString>(text: &str) -> Result<String, String> {
    text.parse::<T>().map(|value| value.to_string()).map_err(|cause| cause.to_string())
}

fn filters(table: Table) -> &'static [Filter] {
    match table {
        Table::Orders => &[
            ("status", &["status"], spelled::<OrderStatus>),
            ("payer", &["payer"], spelled::<Address>),
            ("payee", &["payee"], spelled::<Address>),
        ],
        Table::Refunds => {
            &[("status", &["status"], spelled::<RefundStatus>), ("order_id", &["order_id"], spelled::<String>)]
        }
        Table::Wallets => &[("status", &["status"], spelled::<WalletStatus>), ("role", &["role"], spelled::<Role>)],
        Table::Transfers => &[
            ("address", &["from_address", "to_address"], spelled::<Address>),
            ("from", &["from_address"], spelled::<Address>),
            ("to", &["to_address"], spelled::<Address>),
            ("tx_hash", &["tx_hash"], spelled::<Hash>),
        ],
        Table::Alerts => &[
            ("state", &["state"], spelled::<AlertState>),
            ("kind", &["kind"], spelled::<AlertKind>),
            ("severity", &["severity"], spelled::<Severity>),
            ("order_id", &["order_id"], spelled::<String>),
            ("refund_id", &["refund_id"], spelled::<String>),
        ],
    }
}

pub struct Selection {
    pub(super) table: Table,
    pub(super) scan: Scan,
}

impl Selection {
    pub fn all_of(table: Table) -> Self {
        Self { table, scan: Scan::of(table) }
    }

    pub fn filter_names(&self) -> Vec<&'static str> {
        let times = if self.table == Table::Wallets { &[][..] } else { &["since", "until"] };
        filters(self.table).iter().map(|(name, ..)| *name).chain(times.iter().copied()).collect()
    }

    /// A date with no time is a whole day in `zone`.
    pub fn narrow(&mut self, name: &str, value: &str, zone: &TimeZone) -> Result<(), FieldError> {
        let (names, refused) = (self.filter_names(), |cause| FieldError::new(name, cause));
        match (name, filters(self.table).iter().find(|(known, ..)| *known == name)) {
            // As the list of alerts takes it.
            ("state", Some(_)) if value == "all" => {}
            (_, Some((_, columns, spell))) => self.scan.filters.push((columns, spell(value).map_err(refused)?)),
            ("since", _) if names.contains(&name) => self.scan.since = Some(span(value, zone).map_err(refused)?.0),
            ("until", _) if names.contains(&name) => self.scan.before = Some(span(value, zone).map_err(refused)?.1),
            _ => return Err(refused(format!("is no filter of {}; they are {}", self.table, names.join(", ")))),
        }
        Ok(())
    }

    /// The database has applied every filter but an alert's time.
    pub(super) fn admits(&self, columns: &[Column], row: &Row) -> bool {
        let opened = columns.iter().zip(row).find(|(column, _)| column.name == "opened_at");
        let time = opened.and_then(|(column, value)| column.text(value.as_ref()?).parse::<Timestamp>().ok());
        time.is_none_or(|time| self.scan.since <= Some(time) && self.scan.before.is_none_or(|before| time < before))
    }
}

/// The start of a day or an instant, and the first instant after it.
fn span(text: &str, zone: &TimeZone) -> Result<(Timestamp, Timestamp), String> {
    let start_of = |day: Date| start_of_day(day, zone);
    let day = text.parse::<Date>().ok().filter(|_| text.len() == "2026-11-30".len());
    let whole_day = day.and_then(|day| start_of(day).zip(start_of(day.tomorrow().ok()?)));
    let instant = || text.parse::<Timestamp>().ok().map(|time| (time, time + std::time::Duration::from_millis(1)));
    whole_day
        .or_else(instant)
        .ok_or_else(|| format!("{} is neither a date, such as 2026-11-30, nor an RFC 3339 time", quote(text)))
}
