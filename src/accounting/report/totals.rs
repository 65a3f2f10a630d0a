//! Sums a month's entries into its report.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

use jiff::civil::Date;
use settlewatch_core::domain::{Account, Address, Amount, Asset, CustomerId, Match, Month, Net, Side, Timestamp};

use super::customers::CustomerTotals;
use super::rates::{Rates, Sum};
use super::{
    AccountTotal, AdjustedAccount, Adjustment, Adjustments, AssetReport, CounterpartyRate, FlowTotal, Losses,
    MonthReport, OwedByAge, WeekRate,
};
use crate::accounting::entry::{Entry, Flow, Line, TradeKind};
use crate::accounting::posting::{Lost, Owed};
use crate::accounting::tie::{ChainBalances, Tie};
use crate::config::accounting::BooksConfig;
use crate::store::accounting::PaymentTotal;

const MAX_LISTED: usize = 100;
/// The last day of each age, and its name.
const AGES: [(u64, &str); 5] = [(2, "0-2"), (7, "3-7"), (30, "8-30"), (90, "31-90"), (u64::MAX, "91+")];
const USUAL_FLOWS: [Flow; 4] = [Flow::Payments, Flow::Refunds, Flow::UnexplainedIn, Flow::UnexplainedOut];

pub struct MonthTotals {
    pub month: Month,
    pub period: Range<Timestamp>,
    as_of: Option<Timestamp>,
    books: BooksConfig,
    assets: BTreeMap<Asset, AssetTotals>,
}

#[derive(Default)]
struct AssetTotals {
    flows: BTreeMap<Flow, Sum>,
    accounts: Accounts,
    paid_by_guarantors: Net,
    /// What earlier months wrote off of the cash that the chain shows.
    written_off_before: Net,
    owed: BTreeMap<(Side, (u64, &'static str)), Sum>,
    losses: BTreeMap<Side, Losses>,
    weeks: Rates<Date>,
    counterparties: Rates<Option<Address>>,
    customers: CustomerTotals,
    adjusted_flows: BTreeMap<Flow, Sum>,
    adjusted_accounts: Accounts,
    adjustments: u64,
    oldest_adjustments: BinaryHeap<Adjustment>,
}

/// Debits and credits.
#[derive(Default)]
struct Accounts(BTreeMap<Account, (Net, Net)>);

impl Accounts {
    fn add(&mut self, entry: &Entry) {
        for line in &entry.lines {
            let (debit, credit) = self.0.entry(line.account).or_default();
            if line.amount > Net::ZERO { *debit += line.amount } else { *credit += -line.amount }
        }
    }

    fn into_totals(self, books: &BooksConfig) -> Vec<AccountTotal> {
        let total =
            |(account, (debit, credit))| AccountTotal { account, name: books.name(account).to_owned(), debit, credit };
        self.0.into_iter().map(total).collect()
    }
}

/// Its Monday, or the month's first day.
fn week_of(time: Timestamp, month: Month, books: &BooksConfig) -> Date {
    let day = month.day_of(time, &books.time_zone);
    day.saturating_sub(jiff::Span::new().days(day.weekday().to_monday_zero_offset())).max(month.first_day())
}

impl MonthTotals {
    pub fn new(month: Month, period: Range<Timestamp>, as_of: Option<Timestamp>, books: &BooksConfig) -> Self {
        Self { month, period, as_of, books: books.clone(), assets: BTreeMap::new() }
    }

    pub fn add(&mut self, entry: &Entry) {
        let totals = self.assets.entry(entry.asset).or_default();
        totals.accounts.add(entry);
        let flows = if entry.corrects.is_some() { &mut totals.adjusted_flows } else { &mut totals.flows };
        if let Some(flow) = entry.flow.filter(|_| !entry.cash().is_zero()) {
            flows.entry(flow).or_default().add(entry.cash());
        }
        let amounts = || entry.lines.iter().map(|line| line.amount);
        if let Some(corrects) = entry.corrects {
            totals.adjusted_accounts.add(entry);
            totals.adjustments += 1;
            let amount = amounts().filter(|amount| *amount > Net::ZERO).sum();
            let line = |&Line { account, amount, .. }| AdjustedAccount {
                account,
                name: self.books.name(account).to_owned(),
                amount,
            };
            let (description, cash, lines) = (entry.memo.clone(), entry.cash(), entry.lines.iter().map(line).collect());
            totals.oldest_adjustments.push(Adjustment { corrects, description, amount, cash, lines });
            if totals.oldest_adjustments.len() > MAX_LISTED {
                totals.oldest_adjustments.pop();
            }
            return;
        }
        totals.paid_by_guarantors +=
            entry.lines.iter().filter(|line| line.account == Account::Guarantor).map(|line| -line.amount).sum();
        if let Some(trade) = &entry.trade {
            totals.weeks.add(week_of(entry.at, self.month, &self.books), trade);
            totals.counterparties.add(trade.counterparty, trade);
            let customer = totals.customers.of(trade.side, &trade.customer);
            match trade.kind {
                TradeKind::Payment => customer.paid += trade.amount.into(),
                TradeKind::Refund => customer.refunded += trade.amount.into(),
                TradeKind::Approval => {}
            }
        }
    }

    /// As if each of them had been added as an entry, but for their counterparties.
    pub fn add_payments(&mut self, &PaymentTotal { at, side, asset, count, amount, tax, fees, .. }: &PaymentTotal) {
        let (flow, accounts) = match side {
            Side::Sale => (Flow::Payments, [Account::Sales, Account::SalesTax, Account::FeeIncome]),
            Side::Purchase => (Flow::Purchases, [Account::Purchases, Account::PurchaseTax, Account::Purchases]),
        };
        let credits = accounts
            .into_iter()
            .zip([amount - tax - fees, tax, fees])
            .map(|(account, share)| Line::credit(account, share));
        let lines = credits
            .chain([Line::debit(Account::cash(asset), amount)])
            .map(|line| if side == Side::Sale { line } else { line.reversed() });
        let (entry, totals) = (
            Entry::new(String::new(), at, asset, String::new(), lines.collect()),
            self.assets.entry(asset).or_default(),
        );
        totals.accounts.add(&entry);
        totals.flows.entry(flow).or_default().add_many(count, entry.cash());
        totals.weeks.add_paid(side, week_of(at, self.month, &self.books), count, amount);
    }

    /// Those that the report will list, on either side.
    pub fn most_refunded(&self) -> Vec<Address> {
        self.assets.values().flat_map(|totals| totals.counterparties.most_refunded(MAX_LISTED)).flatten().collect()
    }

    pub fn add_counterpartys_payments(&mut self, total: &PaymentTotal) {
        self.assets.entry(total.asset).or_default().counterparties.add_paid(
            total.side,
            Some(total.party),
            total.count,
            total.amount,
        );
    }

    pub fn listed_customers(&self) -> Vec<CustomerId> {
        let listed = self.assets.values().flat_map(|totals| totals.customers.listed(MAX_LISTED));
        listed.map(|((_, customer), _)| customer.clone()).collect()
    }

    pub fn add_customers_payments(&mut self, customer: CustomerId, total: &PaymentTotal, is_added: bool) {
        let amount = Net::from(total.amount);
        self.assets.entry(total.asset).or_default().customers.of(total.side, &customer).paid +=
            if is_added { amount } else { -amount };
    }

    pub fn add_owed(&mut self, owed: &Owed) {
        let later = owed.reductions.iter().filter(|(at, _)| *at >= self.period.end).map(|(_, amount)| *amount);
        let amount = owed.outstanding + later.sum();
        if owed.approved_at < self.period.end && !amount.is_zero() {
            let days =
                self.as_of.unwrap_or(Timestamp::MAX).min(self.period.end).since(owed.approved_at).as_secs() / 86_400;
            let age = AGES[AGES.partition_point(|(last_day, _)| *last_day < days)];
            let totals = self.assets.entry(owed.asset).or_default();
            totals.owed.entry((owed.side, age)).or_default().add(amount);
            totals.customers.of(owed.side, &owed.customer).owed += amount.into();
        }
    }

    pub fn add_lost(&mut self, &Lost { ref customer, side, asset, at, amount, written_off }: &Lost) {
        let (period, none) = (&self.period, Amount::ZERO);
        let written_off_in =
            |span: Range<Timestamp>| written_off.filter(|(at, _)| span.contains(at)).map_or(none, |(_, amount)| amount);
        let lost = if period.contains(&at) { amount } else { none };
        let (now, open) = (written_off_in(period.clone()), amount - written_off_in(Timestamp::MIN..period.end));
        if at < period.end && [lost, now, open] != [none; 3] {
            let losses = self.losses(asset, side);
            losses.lost += lost.into();
            losses.written_off += now.into();
            losses.open += open.into();
            self.assets.entry(asset).or_default().customers.of(side, customer).lost += lost.into();
        }
    }

    pub fn add_at_risk(&mut self, side: Side, part: &Match) {
        if part.timestamp < self.period.end {
            self.losses(part.asset, side).at_risk += part.amount.into();
        }
    }

    fn losses(&mut self, asset: Asset, side: Side) -> &mut Losses {
        let [lost, written_off, open, at_risk] = [Net::ZERO; 4];
        self.assets.entry(asset).or_default().losses.entry(side).or_insert(Losses {
            side,
            lost,
            written_off,
            open,
            at_risk,
        })
    }

    /// Takes an entry that is dated before the month.
    pub fn add_earlier(&mut self, entry: &Entry) {
        if entry.flow == Some(Flow::WrittenOff) {
            self.assets.entry(entry.asset).or_default().written_off_before += -entry.cash();
        }
    }

    /// What the month's transfers have added to cash.
    pub fn moved_on_chain(&self) -> BTreeMap<Asset, Net> {
        self.assets.iter().map(|(&asset, totals)| (asset, totals.net_cash() + totals.written_off())).collect()
    }

    /// What the adjustments so far leave between the last closing balance and this month's opening one.
    pub fn unbridged(&self, asset: Asset, previous_closing: Net, chain: ChainBalances) -> Net {
        let none = AssetTotals::default();
        let totals = self.assets.get(&asset).unwrap_or(&none);
        chain.opening
            - totals.written_off_before
            - previous_closing
            - totals.adjusted_flows.values().map(|sum| sum.1).sum()
    }

    pub fn into_report(
        mut self,
        tie: Tie,
        balances: Option<BTreeMap<Asset, ChainBalances>>,
        earlier_open: Option<Month>,
    ) -> MonthReport {
        let held = balances.iter().flatten().filter(|(_, held)| !(held.opening.is_zero() && held.closing.is_zero()));
        for asset in held.map(|(&asset, _)| asset).chain([Asset::Usdc]) {
            self.assets.entry(asset).or_default();
        }
        let report = |(asset, totals): (Asset, AssetTotals)| {
            totals.into_report(asset, balances.as_ref().and_then(|balances| balances.get(&asset).copied()), &self.books)
        };
        MonthReport {
            month: self.month,
            time_zone: self.books.time_zone.iana_name().unwrap_or("UTC").to_owned(),
            start: self.period.start,
            end: self.period.end,
            as_of: self.as_of,
            closed: None,
            earlier_open,
            cannot_close: None,
            tie,
            assets: self.assets.into_iter().map(report).collect(),
        }
    }
}

impl AssetTotals {
    fn net_cash(&self) -> Net {
        self.flows.values().map(|sum| sum.1).sum()
    }

    fn written_off(&self) -> Net {
        self.flows.get(&Flow::WrittenOff).map_or(Net::ZERO, |sum| -sum.1)
    }

    fn into_report(mut self, asset: Asset, chain: Option<ChainBalances>, books: &BooksConfig) -> AssetReport {
        let opening_balance = chain.map(|chain| chain.opening - self.written_off_before);
        let closing_balance = opening_balance.map(|opening| opening + self.net_cash());
        let written_off_on_chain = self.written_off_before + self.written_off();
        USUAL_FLOWS.into_iter().for_each(|flow| _ = self.flows.entry(flow).or_default());
        let totals = |flows: BTreeMap<Flow, Sum>| {
            flows.into_iter().map(|(flow, Sum(count, amount))| FlowTotal { flow, count, amount }).collect()
        };
        let refunded = self.counterparties.into_rates().filter(|(_, rate)| rate.refunds + rate.approvals > 0);
        let mut by_counterparty: Vec<_> =
            refunded.map(|(counterparty, rate)| CounterpartyRate { counterparty, rate }).collect();
        by_counterparty.sort_by_key(|row| Reverse((row.rate.refunded, row.rate.approved)));
        by_counterparty.truncate(MAX_LISTED);
        let owed = |((side, (_, days)), Sum(count, amount)): ((Side, (u64, &str)), Sum)| OwedByAge {
            side,
            days: days.to_owned(),
            count,
            amount,
        };
        AssetReport {
            asset,
            previous_closing_balance: None,
            opening_difference: None,
            opening_balance,
            written_off_on_chain,
            flows: totals(self.flows),
            closing_balance,
            chain_balance: chain.map(|chain| chain.closing),
            difference: chain
                .zip(closing_balance)
                .map(|(chain, in_books)| chain.closing - in_books - written_off_on_chain),
            paid_by_guarantors: self.paid_by_guarantors,
            refunds_owed: self.owed.into_iter().map(owed).collect(),
            losses: self.losses.into_values().collect(),
            by_week: self.weeks.into_rates().map(|(week, rate)| WeekRate { week: week.to_string(), rate }).collect(),
            by_counterparty,
            by_customer: self.customers.into_rows(MAX_LISTED),
            accounts: self.accounts.into_totals(books),
            adjustments: Adjustments {
                count: self.adjustments,
                flows: totals(self.adjusted_flows),
                accounts: self.adjusted_accounts.into_totals(books),
                entries: self.oldest_adjustments.into_sorted_vec(),
            },
        }
    }
}
