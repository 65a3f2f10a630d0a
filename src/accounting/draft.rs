//! Works out an open month: from every record, or from the running totals and the records that those leave out.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use settlewatch_chain::Pool;
use settlewatch_core::domain::{Account, Amount, Asset, Match, Month, Net, Side, Timestamp, Transfer};
use settlewatch_core::matching::Parties;

use super::adjustments::{Comparison, digest};
use super::entry::{Entry, Flow, Line};
use super::months::{Balances, Closings, Frozen};
use super::posting::{self, Lost, Owed, Sink};
use super::report::{MonthReport, MonthTotals};
use super::summed::{customers_payments, unsummed};
use super::tie::Moves;
use crate::config::Config;
use crate::store::Reader;
use crate::store::accounting::PaymentRole;

/// Sorts all that is posted into before, in and after one month.
pub struct Draft {
    totals: MonthTotals,
    pub moves: Moves,
    /// `None` where only the report is wanted.
    pub entries: Option<Vec<Entry>>,
    pub brought_forward: Balances,
    /// Where the closed months begin, for a month after them.
    first_closed: Option<Timestamp>,
    comparison: Option<Comparison>,
    /// The oldest entry before the month, while no month is closed.
    oldest_open: Option<Timestamp>,
    is_first_to_close: bool,
    /// The month before, if that is closed.
    previous: Option<Frozen>,
    /// Simple payments come from the running totals, and not as entries.
    uses_totals: bool,
    /// Of the entries in the closed months, and of those in this one.
    digests: [u64; 2],
}

impl Draft {
    async fn empty(
        db: &mut Reader,
        config: &Config,
        closings: &Closings,
        month: Month,
        parties: &Parties,
    ) -> Result<Self> {
        let (period, first) = (closings.period(month, config)?, closings.first_before(month));
        let as_of = db.position().await?.and_then(|position| position.finality).map(|(_, time)| time);
        Ok(Self {
            moves: Moves::new(db, config, period.clone(), BTreeSet::from_iter(parties.ours())).await?,
            totals: MonthTotals::new(month, period, as_of, &config.books),
            entries: None,
            brought_forward: first.map(|first| first.brought_forward.clone()).unwrap_or_default(),
            first_closed: first.map(|first| first.report.start),
            comparison: None,
            oldest_open: None,
            is_first_to_close: closings.open_month().is_none(),
            previous: closings.last_before(month).cloned(),
            uses_totals: false,
            digests: [0; 2],
        })
    }

    /// It reads every order and transfer.
    pub async fn of_all(
        db: &mut Reader,
        config: &Config,
        closings: &Closings,
        month: Month,
        keeps_entries: bool,
    ) -> Result<Self> {
        let parties = posting::parties(db).await?;
        let mut draft = Self {
            entries: keeps_entries.then(Vec::new),
            ..Self::empty(db, config, closings, month, &parties.0).await?
        };
        if closings.open_month() == Some(month) {
            draft.comparison = Some(Comparison::with(db, closings.lists()).await?);
        }
        posting::post(db, &parties, None, &mut draft).await?;
        if let Some(comparison) = draft.comparison.take() {
            comparison.standing.iter().for_each(|entry| draft.bring_forward(entry, |amount| amount));
            for adjustment in comparison.adjustments(db, draft.totals.period.start).await? {
                draft.bring_forward(&adjustment, |amount| -amount);
                draft.entry(adjustment);
            }
        }
        draft.entries.iter_mut().for_each(|entries| entries.sort_by(|a, b| a.place().cmp(&b.place())));
        Ok(draft)
    }

    /// For a report alone. `None` where the totals will not do: if a closed month has changed, if addresses of ours have
    /// paid each other, or if too much is left out of them.
    pub async fn of_totals(
        db: &mut Reader,
        config: &Config,
        closings: &Closings,
        month: Month,
    ) -> Result<Option<Self>> {
        let Some(rest) = unsummed(db).await? else { return Ok(None) };
        let parties = posting::parties(db).await?;
        let mut draft = Self { uses_totals: true, ..Self::empty(db, config, closings, month, &parties.0).await? };
        let (period, closed) = (draft.totals.period.clone(), draft.closed_period());
        let in_month = db.payments_by_time(period.clone()).await?;
        let before = db
            .payments_by_party(
                PaymentRole::All,
                None,
                if draft.is_first_to_close { Timestamp::MIN..period.start } else { closed.clone() },
            )
            .await?;
        let ours = Vec::from_iter(parties.0.ours());
        let mut uncrossed = in_month
            .iter()
            .chain(before.iter().filter(|_| !draft.is_first_to_close))
            .map(|total| total.count)
            .sum::<u64>();
        for (role, our_side, sign) in [
            (PaymentRole::Payee, Side::Sale, Net::from as fn(Amount) -> Net),
            (PaymentRole::Payer, Side::Purchase, |paid| -Net::from(paid)),
        ] {
            let now = db.payments_by_party(role, Some(&ours), period.clone()).await?;
            now.iter().for_each(|total| draft.moves.add(total.party, total.asset, sign(total.amount)));
            for total in now.into_iter().chain(db.payments_by_party(role, Some(&ours), closed.clone()).await?) {
                if total.side != our_side {
                    return Ok(None);
                }
                uncrossed -= total.count;
            }
        }
        if uncrossed > 0 {
            return Ok(None);
        }
        posting::post(db, &parties, Some(rest), &mut draft).await?;
        let closed_digest = before.iter().map(|total| total.digest).fold(draft.digests[0], u64::wrapping_add);
        if closings.open_month() == Some(month) && closings.digest() != Some(closed_digest) {
            return Ok(None);
        }
        draft.oldest_open =
            before.iter().map(|total| total.at).filter(|_| draft.is_first_to_close).chain(draft.oldest_open).min();
        in_month.iter().for_each(|total| draft.totals.add_payments(total));
        let listed = draft.totals.most_refunded();
        for (role, side) in [(PaymentRole::Payer, Side::Sale), (PaymentRole::Payee, Side::Purchase)] {
            let paid = db.payments_by_party(role, Some(&listed), period.clone()).await?;
            paid.iter()
                .filter(|total| total.side == side)
                .for_each(|total| draft.totals.add_counterpartys_payments(total));
        }
        for (customer, total, is_added) in
            customers_payments(db, &parties.1, &draft.totals.listed_customers(), period).await?
        {
            draft.totals.add_customers_payments(customer, &total, is_added);
        }
        Ok(Some(draft))
    }

    fn closed_period(&self) -> Range<Timestamp> {
        self.first_closed.unwrap_or(self.totals.period.start)..self.totals.period.start
    }

    /// Of every entry in the closed months and this one. While it stays the same, they need no adjustment.
    pub async fn digest(&self, db: &mut Reader) -> Result<Option<u64>> {
        let totals =
            db.payments_by_party(PaymentRole::All, None, self.closed_period().start..self.totals.period.end).await?;
        let digest = totals.iter().map(|total| total.digest).chain(self.digests).fold(0, u64::wrapping_add);
        Ok(unsummed(db).await?.map(|_| digest))
    }

    fn bring_forward(&mut self, entry: &Entry, signed: fn(Net) -> Net) {
        let balances = self.brought_forward.entry(entry.asset).or_default();
        entry.lines.iter().for_each(|line| *balances.entry(line.account).or_default() += signed(line.amount));
    }

    /// Whether the addresses of ours are not those of the last close.
    pub fn has_other_addresses(&self) -> bool {
        self.previous.as_ref().is_some_and(|previous| previous.addresses.as_ref() != Some(&self.moves.ours))
    }

    /// An address that has joined brings a balance that no entry explains, and one that has left takes it away.
    fn add_opening_entry(&mut self, asset: Asset, amount: Net) {
        let (month, start) = (self.totals.month, self.totals.period.start);
        let lines = [(Account::cash(asset), amount), (Account::OpeningBalances, -amount)];
        let lines = lines.map(|(account, amount)| Line { account, amount, item: None });
        let memo = "Balances of addresses that became ours, or stopped being so".to_owned();
        let entry = Entry::new(format!("addresses {month} {asset}"), start, asset, memo, lines.into());
        let entry = Entry { flow: Some(Flow::Addresses), corrects: self.first_closed, ..entry };
        self.totals.add(&entry);
        self.entries.iter_mut().for_each(|entries| entries.insert(0, entry.clone()));
    }

    /// With the entries, if they were kept.
    pub async fn report(mut self, config: &Config, pool: &Pool, patience: Duration) -> (MonthReport, Vec<Entry>) {
        let (tie, balances) = self.moves.tie(pool, config.chain.network, &self.totals.moved_on_chain(), patience).await;
        let mut bridges = BTreeMap::new();
        for (&asset, &chain) in balances.iter().flatten() {
            let Some((closing, was_tied)) = self.previous.as_ref().and_then(|previous| previous.closing(asset)) else {
                continue;
            };
            let mut rest = self.totals.unbridged(asset, closing, chain);
            if !rest.is_zero() && was_tied && self.has_other_addresses() {
                self.add_opening_entry(asset, std::mem::take(&mut rest));
            }
            bridges.insert(asset, (closing, rest));
        }
        let earlier_open = self.oldest_open.map(|time| Month::containing(time, &config.books.time_zone));
        let mut report = self.totals.into_report(tie, balances, earlier_open);
        for one in &mut report.assets {
            (one.previous_closing_balance, one.opening_difference) = bridges.get(&one.asset).copied().unzip();
        }
        (report, self.entries.unwrap_or_default())
    }
}

impl Entry {
    /// Adjustments come first, and cause before effect.
    fn place(&self) -> impl Ord + '_ {
        (
            self.at,
            self.corrects.unwrap_or(Timestamp::MAX),
            self.trade.as_ref().map_or(2, |trade| trade.kind as u8),
            &self.key,
        )
    }
}

impl Sink for Draft {
    fn entry(&mut self, entry: Entry) {
        let is_in_month = self.totals.period.contains(&entry.at);
        if entry.is_summed && self.uses_totals {
            return;
        }
        // The totals take every payment for cash, so one that is not must show in the digest.
        let is_digested = entry.corrects.is_none() && (!entry.is_summed || entry.cash().is_zero());
        if is_digested && (is_in_month || self.closed_period().contains(&entry.at)) {
            let (sum, hasher) = (&mut self.digests[usize::from(is_in_month)], foldhash::quality::FixedState::default());
            *sum = sum.wrapping_add(hasher.hash_one((&entry.key, digest(&entry))));
        }
        if entry.at < self.totals.period.start {
            self.totals.add_earlier(&entry);
        }
        if is_in_month {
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

    fn at_risk(&mut self, side: Side, part: &Match) {
        self.totals.add_at_risk(side, part);
    }

    fn transfer(&mut self, sent: &Transfer, summed: Amount) {
        if self.totals.period.contains(&sent.timestamp) {
            let moved = Net::from(if self.uses_totals { sent.amount - summed } else { sent.amount });
            self.moves.add(sent.to, sent.asset, moved);
            self.moves.add(sent.from, sent.asset, -moved);
        }
    }
}
