//! Which rows an export holds.

use std::str::FromStr;

use jiff::tz::TimeZone;
use settlewatch_core::domain::{
    Address, AlertKind, AlertState, Asset, FieldError, Grouping, Hash, OrderStatus, RefundStatus, Role, Severity,
    Timestamp, WalletStatus,
};

use super::columns::{Column, Row};
use crate::accounting::customers::{Customer, CustomerQuery, CustomerSort, Customers, Ledger};
use crate::accounting::span;
use crate::store::accounting::{Scan, Table};
use crate::store::events::EventFilter;
use crate::store::{Event, Reader, Store};

const EVENTS_IN_A_PAGE: usize = 1_000;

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
        Table::Events => {
            &[("type", &[], spelled::<String>), ("actor", &[], spelled::<String>), ("subject", &[], spelled::<String>)]
        }
        Table::Customers => &[
            ("by", &[], spelled::<Grouping>),
            ("asset", &[], spelled::<Asset>),
            ("sort", &[], spelled::<CustomerSort>),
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
    /// Events are not read by the scan, but for its times.
    events: EventFilter,
    last_event: Option<i64>,
    /// The one customer, seller or agent whose orders or refunds are wanted.
    chosen: Option<(Grouping, String)>,
    customer_query: CustomerQuery,
    /// The rows of an export of customers that are yet to be written, the last first.
    pub(super) customers: Vec<Customer>,
}

impl Selection {
    pub fn all_of(table: Table) -> Self {
        let (events, last_event, chosen, customer_query, customers) = Default::default();
        Self { table, scan: Scan::of(table), events, last_event, chosen, customer_query, customers }
    }

    pub fn filter_names(&self) -> Vec<&'static str> {
        let times = if self.table == Table::Wallets { &[][..] } else { &["since", "until"] };
        let parties = if matches!(self.table, Table::Orders | Table::Refunds) { Grouping::FILTERS } else { &[] };
        filters(self.table).iter().map(|(name, ..)| *name).chain([parties, times].concat()).collect()
    }

    /// A date with no time is a whole day in `zone`.
    pub fn narrow(&mut self, name: &str, value: &str, zone: &TimeZone) -> Result<(), FieldError> {
        let (names, refused) = (self.filter_names(), |cause| FieldError::new(name, cause));
        match (name, filters(self.table).iter().find(|(known, ..)| *known == name)) {
            // As the list of alerts takes it.
            ("state", Some(_)) if value == "all" => {}
            ("type", Some(_)) => self.events.kind = Some(value.to_owned()),
            ("actor", Some(_)) => self.events.actor = Some(value.to_owned()),
            ("subject", Some(_)) => self.events.subject = Some(value.to_owned()),
            ("by", Some(_)) => self.customer_query.by = value.parse().map_err(refused)?,
            ("asset", Some(_)) => self.customer_query.asset = value.parse().map_err(refused)?,
            ("sort", Some(_)) => self.customer_query.sort = value.parse().map_err(refused)?,
            _ if Grouping::FILTERS.contains(&name) && names.contains(&name) => {
                if let Some((other, _)) = self.chosen.replace((name.parse().map_err(refused)?, value.to_owned())) {
                    return Err(refused(format!("cannot be given with {other}")));
                }
            }
            (_, Some((_, columns, spell))) => self.scan.filters.push((columns, spell(value).map_err(refused)?)),
            ("since", _) if names.contains(&name) => self.scan.since = Some(span(value, zone).map_err(refused)?.start),
            ("until", _) if names.contains(&name) => self.scan.before = Some(span(value, zone).map_err(refused)?.end),
            _ => return Err(refused(format!("is no filter of {}; they are {}", self.table, names.join(", ")))),
        }
        Ok(())
    }

    /// Works out what rests on the customers' ledger. Call it after `narrow`, and before taking a connection to write.
    pub async fn consult(mut self, customers: &Customers, store: &Store) -> anyhow::Result<Self> {
        if self.table == Table::Customers {
            self.customer_query.period =
                self.scan.since.unwrap_or(Timestamp::MIN)..self.scan.before.unwrap_or(Timestamp::MAX);
            self.customers = customers.read(store).await?.list(&self.customer_query, 0..usize::MAX).0;
            self.customers.reverse();
        } else if let Some((by, text)) = self.chosen.take() {
            let ledger = customers.read(store).await?;
            let of = if self.table == Table::Refunds { Ledger::refunds_of } else { Ledger::orders_of };
            self.scan = self.scan.only(of(&ledger, &ledger.resolve(&text, by), by));
        }
        Ok(self)
    }

    pub(super) async fn next_events(&mut self, db: &mut Reader) -> anyhow::Result<Vec<Event>> {
        (self.events.since, self.events.before) = (self.scan.since, self.scan.before);
        let events = db.events(&self.events, self.last_event, EVENTS_IN_A_PAGE).await?.rows;
        self.last_event = events.last().map(|event| event.id).or(self.last_event);
        Ok(events)
    }

    /// The database has applied every filter but an alert's time.
    pub(super) fn admits(&self, columns: &[Column], row: &Row) -> bool {
        let opened = columns.iter().zip(row).find(|(column, _)| column.name == "opened_at");
        let time = opened.and_then(|(column, value)| column.text(value.as_ref()?).parse::<Timestamp>().ok());
        time.is_none_or(|time| self.scan.since <= Some(time) && self.scan.before.is_none_or(|before| time < before))
    }
}
