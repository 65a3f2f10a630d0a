//! Whatever happens, and however late it is recorded, every journal balances and agrees with the books.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use settlewatch_chain::{Anchor, Found, Pool};
use settlewatch_core::domain::Account;
use settlewatch_core::domain::invoice::{Invoice, LineItem};
use settlewatch_core::domain::*;
use settlewatch_core::testing::*;

use super::journal::{Journal, JournalBy, JournalLayout};
use super::months::{self, Bookkeeper};
use crate::config::Config;
use crate::engine::{Backfilled, Engine, HeadReading, State};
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
fn read_chain(state: &mut State) {
    let (tip, finality) = (block_at(LAST_FINAL + 1_000), Some(block_at(LAST_FINAL)));
    state.apply_head(HeadReading { finality, ..HeadReading::of_nothing(tip, state.watched().1) });
    let watched = state.coverage().iter().map(|(address, coverage)| (*address, coverage.scope)).collect();
    let after = Anchor { number: 0, hash: hash(0), time: Timestamp::MIN };
    state.apply_backfill(Backfilled { watched, after, last: u64::MAX, found: Found::default() });
    state.headers_to_check().into_iter().for_each(|block| state.apply_header(block_at((block - START_BLOCK) / 5)));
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

    fn send(&mut self, state: &mut State, from: &str, to: &str, amount: Amount, second: u64) {
        let (plain, asset) = (transfer(from, to, 1, second), if self.one_in(15) { Asset::Eurc } else { Asset::Usdc });
        let movement = Movement { tx_hash: hash(self.0.u64(..)), asset, from: plain.from, to: plain.to, amount };
        let sent = Transfer { id: movement.id(0), tx_hash: movement.tx_hash, asset, amount, ..plain };
        state.apply_found(Found { transfers: vec![sent], ..Found::default() });
    }

    /// An order, and much of what can befall it.
    fn story(&mut self, state: &mut State, id: usize) {
        let (other, start) = (&*format!("party {}", id % 9), DAYS[self.0.usize(..DAYS.len())] * DAY);
        let (side, payer, payee) =
            if self.one_in(4) { (Side::Purchase, "agent", other) } else { (Side::Sale, other, "shop") };
        let size = if self.one_in(3) { "0.009" } else { "50" }.parse().unwrap();
        let [tea, cup, tax, fees] = [(); 4].map(|()| self.part_of(size));
        let line_items = [tea, cup].map(|amount| LineItem { description: "=Tea, \"green\"\n".into(), amount }).into();
        let invoice = self.one_in(2).then(|| Box::new(Invoice { line_items, tax: Some(tax), fees: Some(fees) }));
        let amount = tea + cup + tax + fees;
        state.add_orders(&[Order { side, amount, invoice, ..order(id, payer, payee, 1, start) }]).unwrap();
        let mut now = start;
        for _ in 0..[1, 1, 1, 0, 2][self.0.usize(..5)] {
            now += self.0.u64(1..100);
            let paid = if self.one_in(5) { self.part_of(amount) } else { amount };
            self.send(state, payer, payee, paid, now);
        }
        if self.one_in(5) {
            state.set_wallets(vec![rotation(payer, &format!("{payer} anew"), now + 1)], at(now));
        }
        for number in 0..self.0.u8(..3) {
            now = self.after(now);
            let refunded = if self.one_in(2) { self.part_of(amount) } else { amount };
            let sender = if self.one_in(6) { "exchange" } else { payee };
            if !self.one_in(5) {
                let plain = refund(format!("{id}.{number}"), id, 1, now);
                state.add_refunds(&[Refund { amount: refunded, sender: Some(address(sender)), ..plain }]).unwrap();
            }
            for _ in 0..self.0.u8(..3) {
                now = self.after(now);
                let from = if self.one_in(4) { "guarantor" } else { sender };
                let to = if self.one_in(4) { format!("~{payer}") } else { payer.to_owned() };
                let sent = if self.one_in(4) { self.part_of(amount) } else { refunded };
                self.send(state, from, &to, sent, now);
                if self.one_in(4) {
                    self.send(state, &to, payee, sent, now + 1);
                }
            }
        }
    }

    /// What people, and the chain, do to old records.
    fn meddle(&mut self, state: &mut State, orders: usize) {
        let (refund_id, second) = (format!("{}.0", self.0.usize(..orders)), DAYS[self.0.usize(..DAYS.len())] * DAY);
        let transfers = state.all_transfers();
        let transfer_id = self.0.choice(&transfers).map(|transfer| transfer.id);
        let by_hand = Handling { at: at(second), who: Some("a".into()), key: None, why: None };
        match self.0.u8(..11) {
            0 => {
                _ = state
                    .amend_refund(&refund_id, |refund| Ok(Refund { cancelled: !refund.cancelled, ..refund.clone() }))
            }
            1 => _ = state.apply_found(Found { gone: transfer_id.into_iter().collect(), ..Found::default() }),
            2 => _ = state.undo_write_off("wo_1", by_hand),
            3 => self.send(state, "shop", "agent", tokens(1), second),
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
                _ = state.add_settlement(&refund_id, paid);
            }
            4 | 5 => {
                let class = *self.0.choice(Class::ALL).unwrap();
                self.send(state, "shop", class.name(), tokens(2), second);
                let counterparty = Some(address(class.name()));
                let standing = ClassRule { class, transfer_id: None, counterparty, direction: None, address: None };
                _ = state.classify(standing, by_hand.clone());
                _ = state.classify(
                    ClassRule { class, transfer_id, counterparty: None, direction: None, address: None },
                    by_hand,
                );
            }
            _ => {
                for &what in WrittenOff::ALL {
                    let (who, approver, why, refund_id) = ("a".into(), "b".into(), "c".into(), Some(refund_id.clone()));
                    _ = state.write_off(
                        WriteOffRequest { what, refund_id, order_id: None, who, approver, why },
                        None,
                        at(LAST_FINAL),
                    );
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
    let parties = settlewatch_core::matching::Parties::new(&[], snapshot.wallets.clone(), orders.clone());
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
    [
        (Account::cash(asset), Net::from(ours(|sent| sent.to)) - ours(|sent| sent.from).into()),
        (Account::RefundsPayable, -owed(true)),
        (Account::RefundsReceivable, owed(false)),
        (Account::Guarantor, -Net::from(by_guarantor.map(|part| part.amount).sum::<Amount>())),
    ]
}

async fn journal_file(store: &Store, config: &Config, month: &str, journal: Journal) -> Vec<u8> {
    let entries = months::entries(&mut store.reader().await.unwrap(), config, month.parse().unwrap()).await.unwrap();
    let mut file = Vec::new();
    journal.write(entries, &config.books, &mut file).unwrap();
    file
}

/// Returns the accounts that were posted to.
async fn play(seed: u64) -> BTreeSet<String> {
    let database = settlewatch_testkit::Scratch::new();
    let config =
        database.config(&format!("chain = {{ start_block = {START_BLOCK}, rpc_urls = ['http://127.0.0.1:1'] }}"));
    let engine = Engine::start(&config, Writer::open(&config).await.unwrap()).await.unwrap();
    let (store, pool) = (Store::open(&config).await.unwrap(), Pool::new(&config.chain).unwrap());
    let books = Bookkeeper { config: &config, store: &store, pool: &pool, patience: Duration::ZERO };
    let begin = |state: &mut State| {
        state.begin_at(block_at(0), START_BLOCK);
        state.set_wallets(vec![Wallet { role: Role::Guarantor, ..wallet("guarantor") }], at(0));
        read_chain(state);
    };
    engine.change(begin).await.unwrap();

    let exact = Journal { layout: JournalLayout::Exact, by: JournalBy::Entry, asset: Asset::Usdc };
    let mut frozen = Vec::new();
    for (round, month) in MONTHS.into_iter().enumerate() {
        let (mut teller, orders) = (Teller(Rng::with_seed(seed * 10 + round as u64)), round * 7..round * 7 + 7);
        let mut meddler = Teller(teller.0.fork());
        let count = orders.end;
        engine.change(move |state| orders.for_each(|id| teller.story(state, id))).await.unwrap();
        engine.change(read_chain).await.unwrap();
        engine.change(move |state| (0..9).for_each(|_| meddler.meddle(state, count))).await.unwrap();
        engine.change(read_chain).await.unwrap();
        engine.change(read_chain).await.unwrap();
        let waived = months::Waived { tie: true, earlier_months: true };
        if let Ok(report) = books.close(month.parse().unwrap(), "a".into(), None, waived).await.unwrap() {
            frozen.push((
                month,
                serde_json::to_string(&report).unwrap(),
                journal_file(&store, &config, month, exact).await,
            ));
        }
    }
    assert_eq!(frozen.len(), 2, "the last month is not over");
    for (month, report, journal) in frozen {
        assert_eq!(serde_json::to_string(&books.report(month.parse().unwrap()).await.unwrap()).unwrap(), report);
        assert_eq!(journal_file(&store, &config, month, exact).await, journal);
    }

    let mut used = BTreeSet::new();
    for asset in [Asset::Usdc, Asset::Eurc] {
        let mut exact_totals = Totals::new();
        for (&layout, &by) in
            JournalLayout::ALL.iter().flat_map(|layout| JournalBy::ALL.iter().map(move |by| (layout, by)))
        {
            let mut totals = Totals::new();
            for month in MONTHS {
                read_journal(
                    layout,
                    &journal_file(&store, &config, month, Journal { layout, by, asset }).await,
                    &mut totals,
                );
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
    assert_eq!(unreached, [Account::CashUsdbc]);
}
