//! A month's report and entries: worked out while it is open, and read back once it is closed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use settlewatch_chain::Pool;
use settlewatch_core::domain::{Account, Address, Asset, Month, Net, Timestamp};

use super::adjustments::each_frozen;
use super::draft::Draft;
use super::entry::Entry;
use super::report::{Closed, MonthReport};
use super::start_of_day;
use super::tie::TieStatus;
use crate::config::Config;
use crate::store::{Reader, Store};

const ENTRIES_IN_A_CHUNK: usize = 2_000;

/// What had been posted to each account when a month began. Rounding to cents goes on from there.
pub type Balances = BTreeMap<Asset, BTreeMap<Account, Net>>;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Frozen {
    pub report: MonthReport,
    pub brought_forward: Balances,
    /// Of the entries of this month and the closed ones before it, as they were when it was closed.
    #[serde(default)]
    digest: Option<u64>,
    /// Those that were ours then. Format 1 did not keep them.
    #[serde(default)]
    pub addresses: Option<BTreeSet<Address>>,
}

impl Frozen {
    /// Its closing balance, and whether the chain agreed with that. `None` if no node gave the balances.
    pub fn closing(&self, asset: Asset) -> Option<(Net, bool)> {
        self.report.assets.first()?.closing_balance?;
        let found = self.report.assets.iter().find(|one| one.asset == asset);
        found.map_or(Some((Net::ZERO, true)), |one| Some((one.closing_balance?, one.difference?.is_zero())))
    }
}

/// The closed months, oldest first and with no gap, each with the name of its entries.
pub(super) struct Closings(Vec<(String, Frozen)>);

impl Closings {
    pub async fn read(db: &mut Reader) -> Result<Self> {
        db.closed_months().await.map(Self)
    }

    fn find(&self, month: Month) -> Option<&(String, Frozen)> {
        self.0.iter().find(|(_, frozen)| frozen.report.month == month)
    }

    pub fn first_before(&self, month: Month) -> Option<&Frozen> {
        self.0.first().map(|(_, frozen)| frozen).filter(|first| first.report.month < month)
    }

    /// The last closed month, if this one follows it.
    pub fn last_before(&self, month: Month) -> Option<&Frozen> {
        self.0.last().map(|(_, frozen)| frozen).filter(|last| last.report.month.next() == month)
    }

    /// Why an open month cannot be closed, whatever a person allows.
    async fn obstacle(&self, db: &mut Reader, config: &Config, month: Month) -> Result<Option<String>> {
        if let Some(next) = self.open_month().filter(|&next| next != month) {
            return Ok(Some(format!("months are closed in order, and {next} is the next")));
        }
        let clock = db.position().await?.and_then(|position| position.finality).map(|(_, time)| time);
        let read =
            clock.map_or("no block is final yet".to_owned(), |time| format!("final blocks reach {}", time.minute()));
        Ok((clock < Some(self.period(month, config)?.end)).then(|| format!("{month} is not over: {read}")))
    }

    pub fn lists(&self) -> Vec<String> {
        self.0.iter().map(|(list, _)| list.clone()).collect()
    }

    pub fn digest(&self) -> Option<u64> {
        self.0.last()?.1.digest
    }

    /// The month that takes the adjustments, and is the next to be closed.
    pub fn open_month(&self) -> Option<Month> {
        self.0.last().map(|(_, frozen)| frozen.report.month.next())
    }

    /// A month meets its closed neighbours even if the time zone has been changed since.
    pub fn period(&self, month: Month, config: &Config) -> Result<Range<Timestamp>> {
        let start = |month: Month| {
            let mut reports = self.0.iter().map(|(_, frozen)| &frozen.report);
            let frozen = reports.find_map(|report| {
                (report.month == month).then_some(report.start).or((report.month.next() == month).then_some(report.end))
            });
            frozen
                .or_else(|| start_of_day(month.first_day(), &config.books.time_zone))
                .context("that month is out of range")
        };
        Ok(start(month)?..start(month.next())?)
    }
}

/// What reports are made from. They only read the books, so they need no daemon and do not wait for one.
pub struct Bookkeeper<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
    pub pool: &'a Pool,
    /// How long the nodes may take to give the balances.
    pub patience: Duration,
}

/// The checks that a person has chosen to close a month without.
#[derive(Clone, Copy)]
pub struct Waived {
    pub tie: bool,
    pub earlier_months: bool,
}

/// Why a month was not closed.
#[derive(Debug, thiserror::Error)]
pub enum StaysOpen {
    #[error("{0}")]
    Refused(String),
    #[error("the report of {0} has changed since it was read; read it again")]
    Changed(Month),
}

impl Bookkeeper<'_> {
    pub async fn report(&self, month: Month) -> Result<MonthReport> {
        let mut db = self.store.reader().await?;
        let closings = Closings::read(&mut db).await?;
        if let Some((_, frozen)) = closings.find(month) {
            return Ok(frozen.report.clone());
        }
        let draft = match Draft::of_totals(&mut db, self.config, &closings, month).await? {
            Some(draft) => draft,
            None => Draft::of_all(&mut db, self.config, &closings, month, false).await?,
        };
        let cannot_close = closings.obstacle(&mut db, self.config, month).await?;
        drop(db);
        Ok(MonthReport { cannot_close, ..draft.report(self.config, self.pool, self.patience).await.0 })
    }

    /// The frozen report. `was_seen` says whether the person has seen the report of a version.
    pub async fn close(
        &self,
        month: Month,
        who: String,
        key: Option<String>,
        waived: Waived,
        was_seen: impl FnOnce(&str) -> bool,
    ) -> Result<Result<MonthReport, StaysOpen>> {
        let refused = |why| Ok(Err(StaysOpen::Refused(why)));
        let mut db = self.store.reader().await?;
        let closings = Closings::read(&mut db).await?;
        if let Some(Closed { at, who, .. }) = closings.find(month).and_then(|(_, frozen)| frozen.report.closed.as_ref())
        {
            return refused(format!("{month} was closed on {} by {who}", at.minute()));
        }
        if let Some(why) = closings.obstacle(&mut db, self.config, month).await? {
            return refused(why);
        }
        let mut draft = Draft::of_all(&mut db, self.config, &closings, month, true).await?;
        let digest = draft.digest(&mut db).await?;
        drop(db);
        let (addresses, brought_forward) = (Some(draft.moves.ours.clone()), std::mem::take(&mut draft.brought_forward));
        let (mut report, entries) = draft.report(self.config, self.pool, self.patience).await;
        if !was_seen(&report.version()) {
            return Ok(Err(StaysOpen::Changed(month)));
        }
        if report.tie.status != TieStatus::Tied && !waived.tie {
            return refused(format!(
                "{month} was not closed. {} To close it as it is, allow it to be untied",
                report.tie.message
            ));
        }
        if let Some(earlier) = report.earlier_open.filter(|_| !waived.earlier_months) {
            return refused(format!(
                "{month} was not closed. {earlier} has entries and is open, and no month before a closed one can be \
                 closed. Close {earlier} first, or skip the earlier months"
            ));
        }
        report.closed = Some(Closed { at: crate::clock::now(), who, key });
        let frozen = Frozen { report, brought_forward, digest, addresses };
        Ok(match self.store.close_month(month, closings.0.len(), &frozen, entries.chunks(ENTRIES_IN_A_CHUNK)).await? {
            true => Ok(frozen.report),
            false => Err(StaysOpen::Refused("someone else has just closed a month; look again".to_owned())),
        })
    }

    /// It asks a node only for the balances of addresses that have joined or left since the last close.
    pub async fn entries(&self, month: Month) -> Result<MonthEntries> {
        let mut db = self.store.reader().await?;
        let closings = Closings::read(&mut db).await?;
        if let Some((list, frozen)) = closings.find(month) {
            return frozen_entries(&mut db, list, frozen).await;
        }
        let mut draft = Draft::of_all(&mut db, self.config, &closings, month, true).await?;
        drop(db);
        let mut doubts = Vec::from_iter(draft.moves.unread().into_iter().map(|(_, sentence)| sentence));
        let brought_forward = std::mem::take(&mut draft.brought_forward);
        let entries = if draft.has_other_addresses() {
            let (report, entries) = draft.report(self.config, self.pool, self.patience).await;
            let doubt = "Our addresses may have changed since the last close, and no node gave their balances.";
            doubts.extend((report.tie.status == TieStatus::Unchecked).then(|| doubt.to_owned()));
            entries
        } else {
            draft.entries.unwrap_or_default()
        };
        Ok(MonthEntries { month, zone: self.config.books.time_zone.clone(), entries, brought_forward, doubts })
    }
}

pub struct MonthEntries {
    pub month: Month,
    pub zone: jiff::tz::TimeZone,
    /// In order of time.
    pub entries: Vec<Entry>,
    pub brought_forward: Balances,
    /// Why entries may be missing, in sentences.
    pub doubts: Vec<String>,
}

async fn frozen_entries(db: &mut Reader, list: &String, frozen: &Frozen) -> Result<MonthEntries> {
    let mut entries = Vec::new();
    each_frozen(db, std::slice::from_ref(list), |entry| entries.push(entry)).await?;
    let zone = settlewatch_core::domain::time_zone(&frozen.report.time_zone).map_err(anyhow::Error::msg)?;
    let tie = &frozen.report.tie;
    let doubts =
        Vec::from_iter((tie.status != TieStatus::Tied).then(|| format!("It was closed untied. {}", tie.message)));
    Ok(MonthEntries {
        month: frozen.report.month,
        zone,
        entries,
        brought_forward: frozen.brought_forward.clone(),
        doubts,
    })
}
