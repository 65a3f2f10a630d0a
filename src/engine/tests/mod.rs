//! Whatever arrives, in whatever order, the stored books equal those of the pure function.

mod allocations;
mod changes;
mod chaos;
mod contracts;
mod resting;
mod streams;

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config as Runs, RngAlgorithm, TestRng, TestRunner};
use settlewatch_core::domain::*;
use settlewatch_core::testing::*;

use super::totals::Totals;
use super::*;
use crate::testing::TestDatabase;
use changes::{Change, apply, block_at};

const SETTINGS: &str = "
[chain]
start_block = 70000000
[matching]
payment_window = '200s'
refund_window = '150s'
refund_lookback = '300s'
late_window = '200s'
skew = '20s'
grace = '30s'";

const OTHER_SETTINGS: &str = "
    oldest_first = true
    [watch]
    adopt = 'sales'
    [refunds]
    minimum = '2'
    batch_window = '100s'
    [x402]
    delivery_window = '60s'
    refund_undelivered = ['purchases']
    review_claims = true
    [limits]
    per_payment = '2'
    per_run = '2'
    per_day = '3'
    per_merchant = '2'
    new_merchant = true
    repeat_window = '100s'";

const WRITE_OFFS: [&str; 2] = ["a refund written off", "a loss written off"];

const APART: &str = "a payer's newer facts matched without its older";

fn is_matching_apart(state: &State) -> bool {
    state.graph.nodes.values().any(|node| node.joins && node.facts.len() > 1 && node.at_rest().is_some())
}

/// A restart changes no book and no alert.
async fn restart(engine: &Engine) -> Result<(), TestCaseError> {
    let before = engine.status().borrow().last_event;
    engine.forget().await;
    prop_assert_eq!(engine.view(|state| state.status().last_event).await.unwrap(), before, "events at a restart");
    Ok(())
}

/// The stored totals are those of all the books.
fn check_totals(stored: &Totals, snapshot: &Snapshot) -> Result<(), TestCaseError> {
    let mut whole = Totals::default();
    snapshot.orders.iter().for_each(|order| whole.order_changed(None, order.book.as_ref().unwrap()));
    snapshot
        .refunds
        .iter()
        .for_each(|refund| whole.refund_changed(&refund.record, None, refund.book.as_ref().unwrap()));
    let essence = |totals: &Totals| {
        let orders = Vec::from_iter(OrderStatus::ALL.iter().map(|status| *totals.orders.get(status).unwrap_or(&0)));
        let standing = totals.standing.get(&Asset::Usdc).copied().unwrap_or_default();
        (orders, standing, totals.activity.during(Asset::Usdc, Timestamp::MIN..Timestamp::MAX))
    };
    prop_assert_eq!(essence(stored), essence(&whole));
    Ok(())
}

/// Returns the rules that matched something and the kinds of write-off in the books, to show that the cases reach them.
async fn play(changes: Vec<Change>) -> Result<Vec<&'static str>, TestCaseError> {
    let database = settlewatch_testkit::Scratch::new();
    let config =
        database.config(&format!("{SETTINGS}\n{}", if changes.len().is_multiple_of(3) { OTHER_SETTINGS } else { "" }));
    let engine = Engine::start(&config, database.sole_writer(&config).await).await.unwrap();
    engine.change(|state| state.begin_at(block_at(0), START_BLOCK)).await.unwrap();
    let mut reached = Vec::new();
    let ending = [Change::Advance(1_000), Change::Serve, Change::Serve, Change::Serve];
    for (change, step) in changes.into_iter().chain(ending).zip(0..) {
        if matches!(change, Change::Restart) {
            restart(&engine).await?;
        }
        engine.change(move |state| apply(state, change, step)).await.unwrap();
        reached.extend(engine.view(is_matching_apart).await.unwrap().then_some(APART));
        prop_assert_eq!(
            differences(engine.snapshot().await.unwrap(), &config),
            Vec::<String>::new(),
            "after step {}",
            step
        );
    }

    let snapshot = engine.snapshot().await.unwrap();
    allocations::check(&engine, &snapshot).await?;
    restart(&engine).await?;
    engine.view(|state| check_totals(state.totals(), &snapshot)).await.unwrap()?;
    let orders = snapshot
        .orders
        .iter()
        .flat_map(|order| &order.book)
        .flat_map(|book| book.matches.iter().chain(&book.undeclared_refunds));
    let matches: Vec<&Match> =
        orders.chain(snapshot.refunds.iter().flat_map(|refund| &refund.book).flat_map(|book| &book.matches)).collect();
    let mut allocated: BTreeMap<TransferId, Amount> = BTreeMap::new();
    matches.iter().for_each(|part| *allocated.entry(part.transfer_id).or_default() += part.amount);
    for transfer in &snapshot.transfers {
        prop_assert!(
            allocated.remove(&transfer.id).unwrap_or_default() <= transfer.amount,
            "{transfer:?} is spent twice"
        );
    }
    prop_assert!(allocated.is_empty(), "matches of transfers that are gone: {allocated:?}");
    reached.extend(matches.iter().map(|part| part.rule.name()));
    reached.extend(matches.iter().any(|part| part.at_risk).then_some("at_risk"));
    reached.extend(matches.iter().any(|part| !part.legs.is_empty()).then_some("legs"));
    for (order, book) in snapshot.orders.iter().filter_map(|entry| Some((&entry.record, entry.book.as_ref()?))) {
        reached.extend((!book.paid.is_zero()).then_some(order.scheme.name()));
    }
    for (refund, book) in snapshot.refunds.iter().filter_map(|entry| Some((&entry.record, entry.book.as_ref()?))) {
        prop_assert!(
            book.written_off <= refund.amount - book.received && book.loss_written_off <= book.loss,
            "{book:?}"
        );
        reached.extend((!book.written_off.is_zero()).then_some(WRITE_OFFS[0]));
        reached.extend((!book.loss_written_off.is_zero()).then_some(WRITE_OFFS[1]));
    }
    Ok(reached)
}

/// Returns all that the cases reached.
fn run(cases: impl Strategy<Value = Vec<Change>>) -> BTreeSet<&'static str> {
    let count = std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok()).unwrap_or(100);
    let runs = Runs { cases: count, failure_persistence: None, max_shrink_iters: 600, ..Runs::default() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let reached = std::cell::RefCell::new(BTreeSet::new());
    let outcome = TestRunner::new_with_rng(runs, TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]))
        .run(&cases, |changes| runtime.block_on(play(changes)).map(|rules| reached.borrow_mut().extend(rules)));
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    reached.into_inner()
}

#[test]
fn the_engine_equals_the_pure_function() {
    let reached = run(chaos::changes());
    let wanted = ["at_risk", "adopted", "legs", "upto", "auth-capture", "batch-settlement"];
    assert!(
        reached.len() >= 17 && WRITE_OFFS.iter().chain(&wanted).all(|kind| reached.contains(kind)),
        "the cases reach only {reached:?}"
    );
}

#[tokio::test]
async fn an_unchecked_refund_holds_no_alert_of_another_transfer_in_its_block() {
    use settlewatch_core::testing::{order, transfer};
    let changes = vec![
        Change::Advance(30),
        Change::Order(order("0", "ann", "shop", 1, 30)),
        Change::Transfer(transfer("ann", "shop", 2, 31)),
        Change::Serve,
        Change::Serve,
        Change::Transfer(transfer("shop", "ann", 1, 31)),
        Change::Advance(31),
        Change::Order(order("1", "ann", "shop", 1, 51)),
    ];
    assert!(play(changes).await.unwrap().contains(&"batch"));
}

#[tokio::test]
async fn a_last_leg_that_is_matched_by_hand_makes_its_origin_the_payer() {
    use settlewatch_core::testing::{order, transfer};
    let mut changes = vec![
        Change::Order(order("0", "ann", "shop", 1, 0)),
        Change::Transaction(transaction(&[("cat", "relay", 3), ("relay", "shop", 3)], 5)),
        Change::Decide(1, Action::Match, 0, false),
        Change::Advance(60),
    ];
    changes.extend([Change::Serve, Change::Serve, Change::Serve, Change::Advance(60), Change::Restart]);
    changes.push(Change::Transfer(transfer("shop", "cat", 3, 121)));
    assert!(play(changes).await.unwrap().contains(&"undeclared"));
}

#[test]
fn the_engine_equals_the_pure_function_while_books_rest() {
    let reached = run(streams::changes());
    assert!([APART, "surplus", "late", "undeclared"].iter().all(|kind| reached.contains(kind)), "only {reached:?}");
}
