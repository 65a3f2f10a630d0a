//! Whatever arrives, in whatever order, the stored books equal those of the pure function.

mod allocations;
mod chaos;
mod contracts;
mod inputs;
mod payouts;
mod reach;
mod streams;

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config as Runs, RngAlgorithm, TestError, TestRng, TestRunner};
use settlewatch_core::domain::*;
use settlewatch_core::testing::*;

use super::totals::Totals;
use super::*;
use crate::testing::TestDatabase;
use inputs::{Input, apply, block_at};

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

impl Engine {
    /// Waits until nothing is left to be matched between commands.
    pub async fn settle(&self) {
        while self.view(State::has_matching_due).await.unwrap() {
            self.apply(batch::CatchUp).await.unwrap();
        }
    }

    async fn at_first_block(config: &Config, writer: Writer) -> Self {
        let engine = Self::start(config, writer).await.unwrap();
        engine.apply(commands::chain::Begin { start: block_at(0), head: START_BLOCK }).await.unwrap();
        engine
    }
}

/// Forgets the index, as a release with other rules does.
struct DropIndex;

impl Command for DropIndex {
    type Output = ();

    async fn run(&self, change: &mut Change<'_>) -> Result<()> {
        change.writes().setting("index", &(0, true));
        Ok(())
    }
}

/// A restart changes no book and no alert, even if it builds the index again.
async fn restart(engine: &Engine, with_index: bool) -> Result<(), TestCaseError> {
    let before = engine.status().borrow().last_event;
    engine.forget().await;
    if !with_index {
        engine.apply(DropIndex).await.unwrap();
        engine.prepare().await.unwrap();
    }
    engine.settle().await;
    prop_assert_eq!(engine.view(|state| state.last_event).await.unwrap(), before, "events at a restart");
    Ok(())
}

async fn by_page(config: &Config, engine: &Engine) -> Vec<String> {
    let mut lines = Vec::new();
    differences_by_page(engine.read().await.unwrap().db, config, &mut |line| lines.push(line)).await.unwrap();
    lines
}

/// The stored totals are those of all the books.
fn check_totals(stored: &Totals, snapshot: &Snapshot) -> Result<(), TestCaseError> {
    let mut whole = Totals::default();
    snapshot.orders.iter().for_each(|order| whole.order_changed(&order.record, None, order.book.as_ref().unwrap()));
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
async fn play(inputs: Vec<Input>) -> Result<Vec<&'static str>, TestCaseError> {
    let database = settlewatch_testkit::Scratch::new();
    let config =
        database.config(&format!("{SETTINGS}\n{}", if inputs.len().is_multiple_of(3) { OTHER_SETTINGS } else { "" }));
    let engine = Engine::at_first_block(&config, database.sole_writer(&config).await).await;
    let mut reached = Vec::new();
    let ending = [Input::Advance(1_000), Input::Serve, Input::Serve, Input::Serve];
    for (input, step) in inputs.into_iter().chain(ending).zip(0u64..) {
        if matches!(input, Input::Restart) {
            restart(&engine, step.is_multiple_of(2)).await?;
        }
        apply(&engine, input, step).await;
        prop_assert_eq!(
            differences(engine.snapshot().await.unwrap(), &config),
            Vec::<String>::new(),
            "after step {}",
            step
        );
    }

    let snapshot = engine.snapshot().await.unwrap();
    allocations::check(&engine, &snapshot).await?;
    prop_assert_eq!(by_page(&config, &engine).await, Vec::<String>::new());
    restart(&engine, false).await?;
    engine.view(|state| check_totals(&state.totals, &snapshot)).await.unwrap()?;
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
fn run(cases: impl Strategy<Value = Vec<Input>>) -> BTreeSet<&'static str> {
    let count = std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok()).unwrap_or(100);
    let seed = std::env::var("PROPTEST_SEED").ok().and_then(|seed| seed.parse().ok()).unwrap_or(7);
    let runs = Runs { cases: count, failure_persistence: None, max_shrink_iters: 600, ..Runs::default() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let reached = std::cell::RefCell::new(BTreeSet::new());
    let outcome = TestRunner::new_with_rng(runs, TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]))
        .run(&cases, |inputs| runtime.block_on(play(inputs)).map(|rules| reached.borrow_mut().extend(rules)));
    if let Err(TestError::Fail(reason, inputs)) = &outcome {
        panic!("{reason}\n{}", String::from_iter(inputs.iter().map(|input| format!("{input:?}\n"))));
    }
    outcome.unwrap();
    reached.into_inner()
}

#[test]
fn the_engine_equals_the_pure_function() {
    let reached = run(chaos::inputs());
    let wanted = ["at_risk", "adopted", "legs", "upto", "auth-capture", "batch-settlement"];
    assert!(
        reached.len() >= 17 && WRITE_OFFS.iter().chain(&wanted).all(|kind| reached.contains(kind)),
        "the cases reach only {reached:?}"
    );
}

#[tokio::test]
async fn an_unchecked_refund_holds_no_alert_of_another_transfer_in_its_block() {
    use settlewatch_core::testing::{order, transfer};
    let inputs = vec![
        Input::Advance(30),
        Input::Order(order("0", "ann", "shop", 1, 30)),
        Input::Transfer(transfer("ann", "shop", 2, 31)),
        Input::Serve,
        Input::Serve,
        Input::Transfer(transfer("shop", "ann", 1, 31)),
        Input::Advance(31),
        Input::Order(order("1", "ann", "shop", 1, 51)),
    ];
    assert!(play(inputs).await.unwrap().contains(&"batch"));
}

#[tokio::test]
async fn a_last_leg_that_is_matched_by_hand_makes_its_origin_the_payer() {
    use settlewatch_core::testing::{order, transfer};
    let mut inputs = vec![
        Input::Order(order("0", "ann", "shop", 1, 0)),
        Input::Transaction(transaction(&[("cat", "relay", 3), ("relay", "shop", 3)], 5)),
        Input::Decide(1, Action::Match, 0, false),
        Input::Advance(60),
    ];
    inputs.extend([Input::Serve, Input::Serve, Input::Serve, Input::Advance(60), Input::Restart]);
    inputs.push(Input::Transfer(transfer("shop", "cat", 3, 121)));
    assert!(play(inputs).await.unwrap().contains(&"undeclared"));
}

#[tokio::test]
async fn the_rest_of_a_claimed_transfer_goes_to_an_older_order_of_its_amount() {
    use settlewatch_core::testing::{order, transfer};
    let inputs = vec![
        Input::Advance(30),
        Input::Order(Order { nonce: Some(hash(0)), ..order("0", "ann", "shop", 1, 30) }),
        Input::Transfer(Transfer { nonce: Some(hash(0)), ..transfer("ann", "shop", 1, 32) }),
        Input::Serve,
        Input::Serve,
        Input::Advance(69),
        Input::Order(Order { nonce: Some(hash(1)), ..order("1", "ann", "shop", 2, 99) }),
        Input::Transfer(Transfer { nonce: Some(hash(1)), ..transfer("ann", "shop", 3, 101) }),
    ];
    assert!(play(inputs).await.unwrap().contains(&"surplus"));
}

#[tokio::test]
async fn an_escrow_order_that_has_moved_to_another_address_holds_up_no_alert_at_the_old_one() {
    use settlewatch_core::testing::{order, transfer};
    let in_escrow = |payee| Order { scheme: Scheme::AuthCapture, ..order("0", "ann", payee, 2, 0) };
    let inputs = vec![
        Input::Order(in_escrow("shop")),
        Input::Order(order("1", "ann", "shop", 2, 0)),
        Input::Correct(Box::new(Input::Order(in_escrow("till")))),
        Input::Transfer(transfer("bob", "shop", 1, 0)),
    ];
    play(inputs).await.unwrap();
}

#[test]
fn the_engine_equals_the_pure_function_for_streams_of_equal_orders() {
    let reached = run(streams::inputs());
    assert!(["surplus", "late", "undeclared"].iter().all(|kind| reached.contains(kind)), "only {reached:?}");
}

#[test]
fn the_engine_equals_the_pure_function_for_payouts_among_equal_refunds() {
    let reached = run(payouts::inputs());
    assert!(["payout", "exact", "batch", "misdirected"].iter().all(|kind| reached.contains(kind)), "only {reached:?}");
}
