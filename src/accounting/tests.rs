//! Whatever happens, and however late it is recorded, every journal balances and agrees with the books.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use settlewatch_chain::{Anchor, Found, Pool};
use settlewatch_core::domain::Account;
use settlewatch_core::domain::invoice::{Invoice, LineItem};
use settlewatch_core::domain::*;
use settlewatch_core::testing::*;

use super::customers::{Customer, CustomerQuery, Customers};
use super::draft::Draft;
use super::journal::{Journal, JournalBy, JournalLayout};
use super::months::{self, Bookkeeper};
use crate::config::Config;
use crate::engine::commands::cases::Settle;
use crate::engine::commands::chain::{ApplyHeader, Backfilled, Begin, HeadReading};
use crate::engine::commands::queue::{Classify, UndoWriteOff, WriteMoneyOff};
use crate::engine::commands::records::{AddOrders, AddRefunds, AmendOrder, AmendRefund};
use crate::engine::commands::transfers::ApplyFound;
use crate::engine::commands::wallets::SetWallets;
use crate::engine::{Command, Engine, Session};
use crate::queries::observer::headers_to_check;
use crate::store::{Snapshot, Store, Writer};
use crate::testing::{TestDatabase, config};

const MONTHS: [&str; 3] = ["2026-12", "2027-01", "2027-02"];
const DAY: u64 = 86_400;
/// Days on which things happen: two in each month.
const DAYS: [u64; 6] = [1, 19, 23, 50, 54, 60];
const LAST_FINAL: u64 = 60 * DAY + 200;

fn block_at(second: u64) -> Anchor {
    let number = START_BLOCK + 5 * second;
    Anchor { number, hash: hash(number), time: at(second) }
}

/// Does what the watcher would.
async fn read_chain(engine: &Engine) {
    let (tip, finality) = (block_at(LAST_FINAL + 1_000), Some(block_at(LAST_FINAL)));
    let included = engine.view(|state| state.watches.added).await.unwrap();
    engine.apply(HeadReading { finality, ..HeadReading::of_nothing(tip, included) }).await.unwrap();
    let watched = engine
        .view(|state| state.watches.coverage.iter().map(|(address, read)| (*address, read.scope)).collect())
        .await
        .unwrap();
    let after = Anchor { number: 0, hash: hash(0), time: Timestamp::MIN };
    engine.apply(Backfilled { watched, after, last: u64::MAX, found: Found::default() }).await.unwrap();
    let blocks = {
        let Session { state, db } = &mut engine.read().await.unwrap();
        headers_to_check(state, db).await.unwrap()
    };
    engine
        .apply(Vec::from_iter(blocks.into_iter().map(|block| ApplyHeader(block_at((block - START_BLOCK) / 5)))))
        .await
        .unwrap();
}

/// It may be refused.
async fn attempt(engine: &Engine, command: impl Command) {
    _ = engine.run(None, command).await.unwrap();
}

struct Teller(Rng);

impl Teller {
    fn one_in(&mut self, odds: u8) -> bool {
        self.0.u8(..odds) == 0
    }

    fn part_of(&mut self, amount: Amount) -> Amount {
        Amount::from_units(self.0.u128(1..=amount.units().max(1))).unwrap()
    }

    fn after(&mut self, second: u64) -> u64 {
        let day = DAYS.into_iter().find(|day| day * DAY > second).filter(|_| self.one_in(3));
        day.map_or(second, |day| day * DAY) + self.0.u64(1..150)
    }

    async fn send(&mut self, engine: &Engine, from: &str, to: &str, amount: Amount, second: u64) {
        let (plain, asset) = (transfer(from, to, 1, second), if self.one_in(15) { Asset::Eurc } else { Asset::Usdc });
        let movement = Movement { tx_hash: hash(self.0.u64(..)), asset, from: plain.from, to: plain.to, amount };
        let sent = Transfer { id: movement.id(0), tx_hash: movement.tx_hash, asset, amount, ..plain };
        engine.apply(ApplyFound(Found { transfers: vec![sent], ..Found::default() })).await.unwrap();
    }

    /// An order, and much of what can befall it.
    async fn story(&mut self, engine: &Engine, id: usize) {
        let (other, start) = (&*format!("party {}", id % 9), DAYS[self.0.usize(..DAYS.len())] * DAY);
        let (side, payer, payee) =
            if self.one_in(4) { (Side::Purchase, "agent", other) } else { (Side::Sale, other, "shop") };
        let size = if self.one_in(3) { "0.009" } else { "50" }.parse().unwrap();
        let [tea, cup, tax, fees] = [(); 4].map(|()| self.part_of(size));
        let line_items = [tea, cup].map(|amount| LineItem { description: "=Tea, \"green\"\n".into(), amount }).into();
        let invoice = self.one_in(2).then(|| Box::new(Invoice { line_items, tax: Some(tax), fees: Some(fees) }));
        let amount = tea + cup + tax + fees;
        // These take no dice, so that the seeds' stories stay the same.
        let customer = id.is_multiple_of(3).then(|| format!("firm {}", id % 2));
        engine
            .apply(AddOrders(vec![Order { side, amount, invoice, customer, ..order(id, payer, payee, 1, start) }]))
            .await
            .unwrap();
        let mut now = start;
        for _ in 0..[1, 1, 1, 0, 2][self.0.usize(..5)] {
            now += self.0.u64(1..100);
            let paid = if self.one_in(5) { self.part_of(amount) } else { amount };
            self.send(engine, payer, payee, paid, now).await;
        }
        if self.one_in(5) {
            engine
                .apply(SetWallets { wallets: vec![rotation(payer, &format!("{payer} anew"), now + 1)], now: at(now) })
                .await
                .unwrap();
        }
        for number in 0..self.0.u8(..3) {
            now = self.after(now);
            let refunded = if self.one_in(2) { self.part_of(amount) } else { amount };
            let sender = if self.one_in(6) { "exchange" } else { payee };
            if !self.one_in(5) {
                let plain = refund(format!("{id}.{number}"), id, 1, now);
                engine
                    .apply(AddRefunds(vec![Refund { amount: refunded, sender: Some(address(sender)), ..plain }]))
                    .await
                    .unwrap();
            }
            for _ in 0..self.0.u8(..3) {
                now = self.after(now);
                let from = if self.one_in(4) { "guarantor" } else { sender };
                let to = if self.one_in(4) { format!("~{payer}") } else { payer.to_owned() };
                let sent = if self.one_in(4) { self.part_of(amount) } else { refunded };
                self.send(engine, from, &to, sent, now).await;
                if self.one_in(4) {
                    self.send(engine, &to, payee, sent, now + 1).await;
                }
            }
        }
    }

    /// What people, and the chain, do to old records.
    async fn meddle(&mut self, engine: &Engine, orders: usize) {
        let (refund_id, second) = (format!("{}.0", self.0.usize(..orders)), DAYS[self.0.usize(..DAYS.len())] * DAY);
        let transfers = engine.read().await.unwrap().db.transfers_between(0, u64::MAX, usize::MAX).await.unwrap();
        let transfer_id = self.0.choice(&transfers).map(|transfer| transfer.id);
        let by_hand = Handling { at: at(second), who: Some("a".into()), key: None, why: None };
        let (order_id, amount) = (self.0.usize(..orders).to_string(), self.part_of(tokens(60)));
        match self.0.u8(..13) {
            11 => {
                let correct = move |refund: &Refund, _: &Network| {
                    Ok(Refund {
                        amount: amount.max(refund.settled_elsewhere()),
                        approved_at: Some(at(second)),
                        ..refund.clone()
                    })
                };
                attempt(engine, AmendRefund(refund_id, correct)).await
            }
            12 => {
                let correct = move |order: &Order, _: &Network| Ok(Order { amount, invoice: None, ..order.clone() });
                attempt(engine, AmendOrder(order_id, correct)).await
            }
            0 => {
                attempt(
                    engine,
                    AmendRefund(refund_id, |refund: &Refund, _: &settlewatch_core::domain::Network| {
                        Ok(Refund { cancelled: !refund.cancelled, ..refund.clone() })
                    }),
                )
                .await
            }
            1 => {
                attempt(engine, ApplyFound(Found { gone: transfer_id.into_iter().collect(), ..Found::default() })).await
            }
            2 => attempt(engine, UndoWriteOff("wo_1".into(), by_hand)).await,
            3 => self.send(engine, "shop", "agent", tokens(1), second).await,
            9 | 10 => {
                let channel = if self.one_in(2) { Channel::Credit } else { Channel::Card };
                let (amount, reference) = (self.part_of(tokens(1)), self.0.u32(..).to_string());
                let paid = Settlement {
                    channel,
                    amount,
                    reference,
                    accepted_by: "a".into(),
                    settled_at: at(second),
                    key: None,
                };
                attempt(engine, Settle(refund_id, paid)).await;
            }
            4 | 5 => {
                let class = *self.0.choice(Class::ALL).unwrap();
                self.send(engine, "shop", class.name(), tokens(2), second).await;
                let counterparty = Some(address(class.name()));
                let standing = ClassRule { class, transfer_id: None, counterparty, direction: None, address: None };
                attempt(engine, Classify(standing, by_hand.clone())).await;
                let single = ClassRule { class, transfer_id, counterparty: None, direction: None, address: None };
                attempt(engine, Classify(single, by_hand)).await;
            }
            _ => {
                for &what in WrittenOff::ALL {
                    let (who, approver, why, refund_id) = ("a".into(), "b".into(), "c".into(), Some(refund_id.clone()));
                    let request = WriteOffRequest { what, refund_id, order_id: None, who, approver, why };
                    attempt(engine, WriteMoneyOff(request, at(LAST_FINAL))).await;
                }
            }
        }
    }
}

type Totals = BTreeMap<String, Net>;

/// Checks that each journal in the file balances, and adds each account's lines to `totals`.
fn read_journal(layout: JournalLayout, file: &[u8], totals: &mut Totals) {
    let mut journals = Totals::new();
    for row in csv::Reader::from_reader(file).records().map(Result::unwrap) {
        let figure = |place: usize| if row[place].is_empty() { Net::ZERO } else { row[place].parse().unwrap() };
        let (account, amount) = if layout == JournalLayout::Xero { (3, figure(5)) } else { (2, figure(3) - figure(4)) };
        assert!(!amount.is_zero() && (layout == JournalLayout::Exact || amount.units() % 10_000 == 0), "{row:?}");
        *journals.entry(format!("{} {}", &row[0], &row[1])).or_default() += amount;
        *totals.entry(row[account].to_owned()).or_default() += amount;
    }
    assert_eq!(journals.iter().find(|(_, sum)| !sum.is_zero()), None);
}

/// Balances that the engine's own figures give, with no use of the journal's code.
fn balances_by_the_books(snapshot: Snapshot, asset: Asset) -> [(Account, Net); 4] {
    let orders = snapshot.orders.iter().map(|order| &order.record);
    let parties = settlewatch_core::matching::Parties::new(
        &[],
        snapshot.wallets.clone(),
        orders.clone(),
        snapshot.refunds.iter().map(|one| &one.record),
    );
    let is_sale = |id: &str| orders.clone().any(|order| order.id == id && order.side == Side::Sale);
    let finals = || snapshot.transfers.iter().filter(|sent| sent.asset == asset && sent.timestamp <= at(LAST_FINAL));
    let ours = |side: fn(&Transfer) -> Address| {
        finals().filter(|sent| parties.is_ours(side(sent))).map(|sent| sent.amount).sum::<Amount>()
    };
    let refunds = || snapshot.refunds.iter().map(|refund| (&refund.record, refund.book.as_ref().unwrap()));
    let owed = |on_sales| {
        let refunds = refunds().filter(|(refund, book)| book.asset == asset && is_sale(&refund.order_id) == on_sales);
        Net::from(refunds.map(|(refund, book)| book.outstanding(refund.amount)).sum::<Amount>())
    };
    let unrecorded =
        snapshot.orders.iter().map(|order| (&order.record.id, &order.book.as_ref().unwrap().undeclared_refunds));
    let sent = refunds().map(|(refund, book)| (&refund.order_id, &book.matches)).chain(unrecorded);
    let by_guarantor = (sent.filter(|(id, _)| is_sale(id)).flat_map(|(_, parts)| parts))
        .filter(|part| part.is_final && part.asset == asset && part.from == address("guarantor"));
    let given_up = refunds().filter(|(refund, _)| !is_sale(&refund.order_id)).flat_map(|(_, book)| {
        let mut cover = book.loss_written_off;
        book.matches.iter().filter(|part| part.is_final && part.is_lost()).map(move |part| {
            let covered = part.amount.min(cover);
            cover -= covered;
            (part, covered)
        })
    });
    let given_up =
        given_up.filter(|(part, _)| part.asset == asset && parties.is_ours(part.to) && !parties.is_ours(part.from));
    let given_up: Amount = given_up.map(|(_, covered)| covered).sum();
    [
        (Account::cash(asset), Net::from(ours(|sent| sent.to)) - (ours(|sent| sent.from) + given_up).into()),
        (Account::RefundsPayable, -owed(true)),
        (Account::RefundsReceivable, owed(false)),
        (Account::Guarantor, -Net::from(by_guarantor.map(|part| part.amount).sum::<Amount>())),
    ]
}

async fn journal_file(books: &Bookkeeper<'_>, month: &str, journal: Journal) -> Vec<u8> {
    let entries = books.entries(month.parse().unwrap()).await.unwrap();
    let mut file = Vec::new();
    journal.write(entries, &books.config.books, &mut file).unwrap();
    file
}

/// An open month's report is the same from the running totals as from every record. Returns how many the totals gave.
async fn compare_reports(Bookkeeper { config, store, pool, patience }: &Bookkeeper<'_>) -> usize {
    let (mut db, mut count) = (store.reader().await.unwrap(), 0);
    let closings = months::Closings::read(&mut db).await.unwrap();
    for month in
        MONTHS.map(|month| month.parse().unwrap()).into_iter().filter(|&month| Some(month) >= closings.open_month())
    {
        if let Some(quick) = Draft::of_totals(&mut db, config, &closings, month).await.unwrap() {
            let whole = Draft::of_all(&mut db, config, &closings, month, false).await.unwrap();
            assert_eq!(quick.moves.moved(), whole.moves.moved());
            let [quick, whole] =
                [quick.report(config, pool, *patience).await, whole.report(config, pool, *patience).await];
            let [quick, whole] = [quick, whole]
                .map(|(report, _)| serde_json::to_string_pretty(&(report.earlier_open, report.assets)).unwrap());
            assert_eq!(quick.lines().zip(whole.lines()).find(|(a, b)| a != b), None, "{month}");
            count += 1;
        }
    }
    count
}

async fn open_shop(database: &settlewatch_testkit::Scratch) -> (Config, Engine, Store, Pool) {
    let config =
        database.config(&format!("chain = {{ start_block = {START_BLOCK}, rpc_urls = ['http://127.0.0.1:1'] }}"));
    let engine = Engine::start(&config, Writer::open(&config).await.unwrap()).await.unwrap();
    let (store, pool) = (Store::open(&config).await.unwrap(), Pool::new(&config.chain).unwrap());
    let wallets = vec![Wallet { role: Role::Guarantor, ..wallet("guarantor") }];
    engine.apply((Begin { start: block_at(0), head: START_BLOCK }, SetWallets { wallets, now: at(0) })).await.unwrap();
    read_chain(&engine).await;
    (config, engine, store, pool)
}

/// Names a wallet's customer and renames an order's, after both have been counted.
async fn rename(engine: &Engine, round: usize) {
    let address = address(&format!("party {}", round + 1));
    let known = engine.read().await.unwrap().db.wallets(&[address]).await.unwrap().remove(&address);
    let wallet = Wallet { customer: Some("firm 1".into()), ..known.unwrap_or_else(|| Wallet::bare(address)) };
    engine.apply(SetWallets { wallets: vec![wallet], now: at(0) }).await.unwrap();
    let renamed = |order: &Order, _: &Network| {
        Ok(Order { customer: order.customer.clone().xor(Some("firm 2".into())), ..order.clone() })
    };
    attempt(engine, AmendOrder((round * 2).to_string(), renamed)).await;
}

/// The ledger, kept up to date by events, has the totals and the rows of each open month's report. Returns how many of
/// the four totals were not zero.
async fn compare_customers(books: &Bookkeeper<'_>, customers: &Customers) -> [usize; 4] {
    let mut reached = [0; 4];
    for month in MONTHS {
        let report = books.report(month.parse().unwrap()).await.unwrap();
        let ledger = customers.read(books.store).await.unwrap();
        for (figures, &by) in report
            .assets
            .iter()
            .filter(|_| report.closed.is_none())
            .flat_map(|one| Grouping::ALL.iter().map(move |by| (one, by)))
        {
            let query =
                CustomerQuery { by, asset: figures.asset, period: report.start..report.end, ..Default::default() };
            let ((rows, total), side) = (ledger.list(&query, 0..usize::MAX), by.side());
            let weeks = || figures.by_week.iter().map(|week| &week.rate).filter(|rate| rate.side == side);
            let expected: [Net; 4] = [
                weeks().map(|rate| rate.paid).sum(),
                weeks().map(|rate| rate.refunded).sum(),
                figures.refunds_owed.iter().filter(|owed| owed.side == side).map(|owed| owed.amount).sum(),
                figures.losses.iter().filter(|losses| losses.side == side).map(|losses| losses.lost).sum(),
            ];
            let four = |Customer { sums, .. }: &Customer| [sums.paid, sums.refunded, sums.owed, sums.lost];
            assert_eq!(
                [total.sums.paid, total.sums.refunded, total.sums.owed, total.sums.lost],
                expected,
                "{month} by {by}"
            );
            assert_eq!(std::array::from_fn(|at| rows.iter().map(|row| four(row)[at]).sum::<Net>()), expected);
            reached.iter_mut().zip(expected).for_each(|(count, total)| *count += usize::from(!total.is_zero()));
            if matches!(by, Grouping::Customer | Grouping::Seller) {
                let rows = rows
                    .iter()
                    .map(|row| (row.id.to_string(), four(row)))
                    .filter(|(_, sums)| sums[1..] != [Net::ZERO; 3]);
                let listed = figures.by_customer.iter().filter(|one| one.side == side);
                let listed = listed.map(|one| (one.id.clone(), [one.paid, one.refunded, one.owed, one.lost]));
                assert_eq!(BTreeMap::from_iter(rows), BTreeMap::from_iter(listed), "{month} by {by}");
            }
        }
    }
    reached
}

/// Returns the accounts that were posted to.
async fn play(seed: u64) -> BTreeSet<String> {
    let database = settlewatch_testkit::Scratch::new();
    let (config, engine, store, pool) = open_shop(&database).await;
    let books = Bookkeeper { config: &config, store: &store, pool: &pool, patience: Duration::ZERO };
    let exact = Journal { layout: JournalLayout::Exact, by: JournalBy::Entry, asset: Asset::Usdc };
    let (mut frozen, mut quick_reports) = (Vec::new(), 0);
    for (round, month) in MONTHS.into_iter().enumerate() {
        let (mut teller, orders) = (Teller(Rng::with_seed(seed * 10 + round as u64)), round * 7..round * 7 + 7);
        let mut meddler = Teller(teller.0.fork());
        let count = orders.end;
        for id in orders {
            teller.story(&engine, id).await;
        }
        read_chain(&engine).await;
        for _ in 0..9 {
            meddler.meddle(&engine, count).await;
        }
        read_chain(&engine).await;
        read_chain(&engine).await;
        quick_reports += compare_reports(&books).await;
        let waived = months::Waived { tie: true, earlier_months: true };
        if let Ok(report) = books.close(month.parse().unwrap(), "a".into(), None, waived, |_| true).await.unwrap() {
            frozen.push((month, serde_json::to_string(&report).unwrap(), journal_file(&books, month, exact).await));
        }
        quick_reports += compare_reports(&books).await;
    }
    assert!(quick_reports >= 6, "seed {seed}: only {quick_reports} reports came from the totals");
    assert_eq!(frozen.len(), 2, "the last month is not over");
    for (month, report, journal) in frozen {
        assert_eq!(serde_json::to_string(&books.report(month.parse().unwrap()).await.unwrap()).unwrap(), report);
        assert_eq!(journal_file(&books, month, exact).await, journal);
    }

    let mut used = BTreeSet::new();
    for asset in [Asset::Usdc, Asset::Eurc] {
        let mut exact_totals = Totals::new();
        for (&layout, &by) in
            JournalLayout::ALL.iter().flat_map(|layout| JournalBy::ALL.iter().map(move |by| (layout, by)))
        {
            let mut totals = Totals::new();
            for month in MONTHS {
                read_journal(layout, &journal_file(&books, month, Journal { layout, by, asset }).await, &mut totals);
            }
            used.extend(totals.keys().cloned());
            if (layout, by) == (exact.layout, exact.by) {
                exact_totals = totals.clone();
            }
            for (account, &sum) in &exact_totals {
                let expected = if layout == JournalLayout::Exact { sum } else { sum.to_nearest_cent() };
                assert_eq!(
                    totals.get(account).copied().unwrap_or_default(),
                    expected,
                    "seed {seed}: {account}, {layout} by {by}"
                );
            }
        }
        for (account, expected) in balances_by_the_books(engine.snapshot().await.unwrap(), asset) {
            let posted = exact_totals.get(config.books.name(account)).copied().unwrap_or_default();
            assert_eq!(posted, expected, "seed {seed}: {account} in {asset}");
        }
    }
    used
}

#[tokio::test]
async fn every_journal_balances_and_agrees_with_the_books() {
    let mut used = BTreeSet::new();
    for seed in 0..12 {
        used.extend(play(seed).await);
    }
    let names = config("").books;
    // Cases that never reach an account would prove nothing about it.
    let unreached: Vec<_> =
        Account::ALL.iter().copied().filter(|&account| !used.contains(names.name(account))).collect();
    // Opening balances come from a node, and these cases have none.
    assert_eq!(unreached, [Account::CashUsdbc, Account::OpeningBalances]);
}

#[tokio::test]
async fn the_customers_totals_equal_the_reports() {
    let mut reached = [0; 4];
    for seed in 0..8 {
        let (database, customers) = (settlewatch_testkit::Scratch::new(), Customers::default());
        let (config, engine, store, pool) = open_shop(&database).await;
        let books = Bookkeeper { config: &config, store: &store, pool: &pool, patience: Duration::ZERO };
        let mut teller = Teller(Rng::with_seed(seed));
        for round in 0..3 {
            for id in round * 7..round * 7 + 7 {
                teller.story(&engine, id).await;
            }
            read_chain(&engine).await;
            drop(customers.read(&store).await.unwrap());
            rename(&engine, round).await;
            for _ in 0..9 {
                teller.meddle(&engine, round * 7 + 7).await;
            }
            read_chain(&engine).await;
            read_chain(&engine).await;
            let counts = compare_customers(&books, &customers).await;
            reached.iter_mut().zip(counts).for_each(|(all, more)| *all += more);
        }
        compare_customers(&books, &Customers::default()).await;
    }
    assert!(reached.iter().all(|&count| count >= 20), "too few months had each figure: {reached:?}");
}
