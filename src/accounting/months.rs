//! A month's report and entries: worked out while it is open, and read back once it is closed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use settlewatch_chain::Pool;
use settlewatch_core::domain::{Account, Asset, Month, Net, Timestamp, Transfer};
use settlewatch_core::matching::Parties;

use super::adjustments::{Comparison, each_frozen};
use super::entry::Entry;
use super::posting::{self, Lost, Owed, Sink};
use super::report::{Closed, MonthReport, MonthTotals};
use super::start_of_day;
use super::tie::{Moves, TieStatus};
use crate::config::Config;
use crate::store::{Reader, Store};

const ENTRIES_IN_A_CHUNK: usize = 2_000;

/// What had been posted to each account when a month began. Rounding to cents goes on from there.
pub type Balances = BTreeMap<Asset, BTreeMap<Account, Net>>;

#[derive(Serialize, Deserialize)]
struct Frozen {
    report: MonthReport,
    brought_forward: Balances,
}

/// The closed months, oldest first and with no gap, each with the name of its entries.
struct Closings(Vec<(String, Frozen)>);

impl Closings {
    async fn read(db: &mut Reader) -> Result<Self> {
        db.closed_months().await.map(Self)
    }

    fn find(&self, month: Month) -> Option<&(String, Frozen)> {
        self.0.iter().find(|(_, frozen)| frozen.report.month == month)
    }

    /// The month that takes the adjustments, and is the next to be closed.
    fn open_month(&self) -> Option<Month> {
        self.0.last().map(|(_, frozen)| frozen.report.month.next())
    }

    /// A month meets its closed neighbours even if the time zone has been changed since.
    fn period(&self, month: Month, config: &Config) -> Result<Range<Timestamp>> {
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

/// Sorts all that is posted into before, in and after one month.
struct Draft {
    totals: MonthTotals,
    moves: Moves,
    /// `None` where only the report is wanted.
    entries: Option<Vec<Entry>>,
    brought_forward: Balances,
    /// Where the closed months begin, for a month after them.
    first_closed: Option<Timestamp>,
    comparison: Option<Comparison>,
    /// The oldest entry before the month, while no month is closed.
    oldest_open: Option<Timestamp>,
    is_first_to_close: bool,
}

impl Draft {
    async fn of(
        db: &mut Reader,
        config: &Config,
        closings: &Closings,
        month: Month,
        keeps_entries: bool,
    ) -> Result<Self> {
        let period = closings.period(month, config)?;
        let first = closings.0.first().map(|(_, frozen)| frozen).filter(|first| first.report.month < month);
        let comparison = match closings.open_month() == Some(month) {
            true => Some(Comparison::with(db, closings.0.iter().map(|(list, _)| list.clone()).collect()).await?),
            false => None,
        };
        let position = db.position().await?;
        let as_of = position.and_then(|position| position.finality).map(|(_, time)| time);
        let mut draft = Self {
            moves: Moves::new(period.clone(), position, db.coverage().await?),
            totals: MonthTotals::new(month, period.clone(), as_of, &config.books),
            entries: keeps_entries.then(Vec::new),
            brought_forward: first.map(|first| first.brought_forward.clone()).unwrap_or_default(),
            first_closed: first.map(|first| first.report.start),
            comparison,
            oldest_open: None,
            is_first_to_close: closings.0.is_empty(),
        };
        let parties = posting::post(db, &mut draft).await?;
        draft.moves.ours.extend(parties.ours());
        if let Some(comparison) = draft.comparison.take() {
            for adjustment in comparison.adjustments(db, period.start).await? {
                draft.bring_forward(&adjustment, |amount| -amount);
                draft.entry(adjustment);
            }
        }
        draft.entries.iter_mut().for_each(|entries| entries.sort_by(|a, b| a.place().cmp(&b.place())));
        Ok(draft)
    }

    fn bring_forward(&mut self, entry: &Entry, signed: fn(Net) -> Net) {
        let balances = self.brought_forward.entry(entry.asset).or_default();
        entry.lines.iter().for_each(|line| *balances.entry(line.account).or_default() += signed(line.amount));
    }

    async fn report(self, config: &Config, pool: &Pool, patience: Duration) -> MonthReport {
        let (tie, balances) = self.moves.tie(pool, config.chain.network, &self.totals.net_cash(), patience).await;
        let earlier_open = self.oldest_open.map(|time| Month::containing(time, &config.books.time_zone));
        self.totals.into_report(tie, balances, earlier_open)
    }
}

impl Entry {
    /// Adjustments come first, and cause before effect.
    fn place(&self) -> impl Ord + '_ {
        (
            self.at,
            self.corrects.unwrap_or(Timestamp::MAX),
            self.trade.as_ref().map_or(2, |trade| u8::from(trade.is_refund)),
            &self.key,
        )
    }
}

impl Sink for Draft {
    fn entry(&mut self, entry: Entry) {
        if self.totals.period.contains(&entry.at) {
            self.totals.add(&entry);
            if let Some(entries) = &mut self.entries {
                entries.push(entry);
            }
        } else if entry.at < self.totals.period.start && self.first_closed <= Some(entry.at) {
            self.bring_forward(&entry, |amount| amount);
            if self.is_first_to_close {
                self.oldest_open = Some(self.oldest_open.map_or(entry.at, |oldest| oldest.min(entry.at)));
            }
            if let Some(comparison) = &mut self.comparison {
                comparison.add(entry);
            }
        }
    }

    fn owed(&mut self, owed: Owed) {
        self.totals.add_owed(&owed);
    }

    fn lost(&mut self, lost: Lost) {
        self.totals.add_lost(&lost);
    }

    fn transfer(&mut self, transfer: &Transfer, parties: &Parties) {
        self.moves.add(transfer, parties);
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

impl Bookkeeper<'_> {
    pub async fn report(&self, month: Month) -> Result<MonthReport> {
        let mut db = self.store.reader().await?;
        let closings = Closings::read(&mut db).await?;
        if let Some((_, frozen)) = closings.find(month) {
            return Ok(frozen.report.clone());
        }
        let draft = Draft::of(&mut db, self.config, &closings, month, false).await?;
        drop(db);
        Ok(draft.report(self.config, self.pool, self.patience).await)
    }

    /// The frozen report, or why the month stays open.
    pub async fn close(
        &self,
        month: Month,
        who: String,
        key: Option<String>,
        waived: Waived,
    ) -> Result<Result<MonthReport, String>> {
        let mut db = self.store.reader().await?;
        let closings = Closings::read(&mut db).await?;
        if let Some(Closed { at, who, .. }) = closings.find(month).and_then(|(_, frozen)| frozen.report.closed.as_ref())
        {
            return Ok(Err(format!("{month} was closed on {} by {who}", at.minute())));
        }
        if let Some(next) = closings.open_month().filter(|&next| next != month) {
            return Ok(Err(format!("months are closed in order, and {next} is the next")));
        }
        let clock = db.position().await?.and_then(|position| position.finality).map(|(_, time)| time);
        if clock < Some(closings.period(month, self.config)?.end) {
            let read = clock
                .map_or("no block is final yet".to_owned(), |time| format!("final blocks reach {}", time.minute()));
            return Ok(Err(format!("{month} is not over: {read}")));
        }
        let mut draft = Draft::of(&mut db, self.config, &closings, month, true).await?;
        drop(db);
        let (entries, brought_forward) =
            (draft.entries.take().unwrap_or_default(), std::mem::take(&mut draft.brought_forward));
        let mut report = draft.report(self.config, self.pool, self.patience).await;
        if report.tie.status != TieStatus::Tied && !waived.tie {
            return Ok(Err(format!(
                "{month} was not closed. {} To close it as it is, allow it to be untied",
                report.tie.message
            )));
        }
        if let Some(earlier) = report.earlier_open.filter(|_| !waived.earlier_months) {
            return Ok(Err(format!(
                "{month} was not closed. {earlier} has entries and is open, and no month before a closed one can be \
                 closed. Close {earlier} first, or skip the earlier months"
            )));
        }
        report.closed = Some(Closed { at: crate::clock::now(), who, key });
        let frozen = Frozen { report, brought_forward };
        Ok(match self.store.close_month(month, closings.0.len(), &frozen, entries.chunks(ENTRIES_IN_A_CHUNK)).await? {
            true => Ok(frozen.report),
            false => Err("someone else has just closed a month; look again".to_owned()),
        })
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

pub async fn entries(db: &mut Reader, config: &Config, month: Month) -> Result<MonthEntries> {
    let closings = Closings::read(db).await?;
    let Some((list, frozen)) = closings.find(month) else {
        let Draft { entries, brought_forward, moves, .. } = Draft::of(db, config, &closings, month, true).await?;
        return Ok(MonthEntries {
            month,
            zone: config.books.time_zone.clone(),
            entries: entries.unwrap_or_default(),
            brought_forward,
            doubts: moves.unread().into_iter().map(|(_, sentence)| sentence).collect(),
        });
    };
    let mut entries = Vec::new();
    each_frozen(db, std::slice::from_ref(list), |entry| entries.push(entry)).await?;
    let zone = settlewatch_core::domain::time_zone(&frozen.report.time_zone).map_err(anyhow::Error::msg)?;
    let tie = &frozen.report.tie;
    let doubts =
        Vec::from_iter((tie.status != TieStatus::Tied).then(|| format!("It was closed untied. {}", tie.message)));
    Ok(MonthEntries { month, zone, entries, brought_forward: frozen.brought_forward.clone(), doubts })
}
