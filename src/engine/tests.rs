//! Whatever arrives, in whatever order, the stored books equal those of the pure function.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config as Runs, RngAlgorithm, TestRng, TestRunner};

use super::*;
use crate::chain::{Found, LookRequest, Sighting};
use crate::domain::*;
use crate::health::{Control, Look, Nature};
use crate::testing::*;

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

/// The shop is common, so that most facts meet; the rest play every other part.
const NAMES: &[&str] =
    &["shop", "shop", "shop", "shop", "ann", "ann", "ann", "bob", "bob", "ann2", "~ann", "vault", "cat"];

const WRITE_OFFS: [&str; 2] = ["a refund written off", "a loss written off"];

#[derive(Clone, Debug)]
enum Change {
    Order(Order),
    Refund(Refund),
    Wallet(Wallet),
    Transfer(Transfer),
    Decide(usize, Action, usize, bool),
    /// The record to write off, among those that have something open.
    WriteOff(usize, WrittenOff),
    /// A transfer, or with a direction or none, all of a counterparty's.
    Classify(usize, Option<(&'static str, Option<Direction>)>),
    Undo(usize),
    Settle(usize),
    /// A wallet signs for a refund address.
    Prove(&'static str, &'static str),
    Remove(usize),
    Amend(usize, Option<Hash>, bool),
    Advance(u64),
    Reorg(u64),
    /// The watcher brings what has been asked of it.
    Serve,
    Restart,
}

fn change() -> impl Strategy<Value = Change> {
    let (name, amount, second, index) = (|| select(NAMES), || select(&[1u64, 1, 2, 3][..]), || 0..400u64, || 0..6usize);
    let rarely = || prop::bool::weighted(0.15);
    let pointer = || prop::option::weighted(0.2, (0..4u64).prop_map(|n| hash(format!("claimed {n}"))));
    let an_address = move || prop::option::weighted(0.15, name().prop_map(address));
    let orders = (index(), name(), name(), amount(), 0..200u64, rarely(), rarely(), pointer(), pointer(), an_address())
        .prop_map(|(id, payer, payee, amount, second, is_payerless, is_purchase, tx_hash, nonce, refund_to)| {
            let payee = if is_purchase || payer == "shop" { payee } else { "shop" };
            let payer = if payer == payee || (is_payerless && !is_purchase) { "" } else { payer };
            let side = if is_purchase && !payer.is_empty() { Side::Purchase } else { Side::Sale };
            Change::Order(Order { side, tx_hash, nonce, refund_to, ..order(id, payer, payee, amount, second) })
        });
    let orders = (orders, prop::option::weighted(0.3, select(Delivery::ALL))).prop_map(|(mut change, outcome)| {
        if let (Change::Order(order), Some(_)) = (&mut change, outcome) {
            let (run_id, resource) = (Some("run".into()), Some("resource".into()));
            order.call = Call { run_id, resource, delivery_outcome: outcome, ..Call::default() }.stated();
        }
        change
    });
    let refunds = (index(), index(), amount(), second(), pointer(), an_address(), an_address()).prop_map(
        |(id, order_id, amount, second, tx_hash, destination, sender)| {
            Change::Refund(Refund { tx_hash, destination, sender, ..refund(id, order_id, amount, second) })
        },
    );
    let wallets = (name(), name(), second(), any::<bool>(), select(Role::ALL), rarely()).prop_map(
        |(name, next, second, is_rotated, role, has_role)| {
            let plain = if is_rotated && name != next { rotation(name, next, second) } else { wallet(name) };
            Change::Wallet(Wallet { role: if has_role || !is_rotated { role } else { Role::Counterparty }, ..plain })
        },
    );
    let transfers = (name(), name(), amount(), second(), rarely(), pointer(), pointer()).prop_map(
        |(from, to, amount, second, is_euro, tx_hash, nonce)| {
            let plain = transfer(from, if from == to { "dan" } else { to }, amount, second);
            let (tx_hash, asset) = (tx_hash.unwrap_or(plain.tx_hash), if is_euro { Asset::Eurc } else { Asset::Usdc });
            let id = Movement { tx_hash, asset, from: plain.from, to: plain.to, amount: plain.amount }.id(0);
            Change::Transfer(Transfer { id, tx_hash, asset, nonce, ..plain })
        },
    );
    let standing_rule = prop::option::of((name(), prop::option::of(select(Direction::ALL))));
    let queue_work = prop_oneof![
        4 => (index(), select(WrittenOff::ALL)).prop_map(|(index, what)| Change::WriteOff(index, what)),
        2 => (0..30usize, standing_rule).prop_map(|(index, rule)| Change::Classify(index, rule)),
        1 => (1..3usize).prop_map(Change::Undo),
        1 => index().prop_map(Change::Settle),
        1 => (name(), name()).prop_map(|(wallet, named)| Change::Prove(wallet, named)),
    ];
    prop_oneof![
        5 => queue_work,
        5 => orders,
        4 => refunds,
        2 => wallets,
        14 => transfers,
        1 => (0..30usize, select(Action::ALL), index(), any::<bool>()).prop_map(|(t, action, id, on_refund)| Change::Decide(t, action, id, on_refund)),
        1 => (0..30usize).prop_map(Change::Remove),
        1 => (index(), pointer(), rarely()).prop_map(|(id, tx_hash, cancelled)| Change::Amend(id, tx_hash, cancelled)),
        3 => (1..300u64).prop_map(Change::Advance),
        1 => prop_oneof![(1..200u64).prop_map(Change::Reorg), Just(Change::Restart)],
        5 => Just(Change::Serve),
    ]
}

/// Chance alone seldom loses money, so some cases open with a refund, recorded or not, that is stranded.
fn changes() -> impl Strategy<Value = Vec<Change>> {
    let stranding = any::<bool>().prop_map(|is_recorded| {
        let mut opening =
            vec![Change::Order(order(0, "ann", "shop", 2, 0)), Change::Wallet(rotation("ann", "ann2", 5))];
        opening.extend(is_recorded.then(|| Change::Refund(refund(0, 0, 2, 6))));
        opening.extend([transfer("ann", "shop", 2, 1), transfer("shop", "ann", 2, 10)].map(Change::Transfer));
        opening.extend([Change::Advance(20), Change::Serve, Change::Serve]);
        opening
    });
    (prop::option::weighted(0.25, stranding), prop::collection::vec(change(), 1..90))
        .prop_map(|(opening, rest)| [opening.unwrap_or_default(), rest].concat())
}

fn block_at(second: u64) -> Anchor {
    let number = START_BLOCK + 5 * second;
    Anchor { number, hash: hash(number), time: at(second) }
}

fn move_head(state: &mut State, second: u64, fork: Option<Anchor>) {
    let tip = block_at(second);
    let proven = Some((tip, state.watched().1));
    state.apply_head(HeadReading {
        head: tip.number,
        cursor: tip,
        fork,
        proven,
        finality: Some(tip),
        found: Found::default(),
    });
}

fn apply(state: &mut State, change: Change, step: u64) {
    let now = (state.position().unwrap().proven.number - START_BLOCK) / 5;
    let transfers = state.transfers_between(0, u64::MAX);
    let pick = |index: usize| transfers.get(index % transfers.len().max(1)).map(|transfer| transfer.id);
    // A refused change, such as a second record under one id, is part of the test too.
    match change {
        Change::Order(order) => _ = state.add_orders(&[order]),
        Change::Refund(refund) => _ = state.add_refunds(&[refund]),
        Change::Wallet(wallet) => _ = state.set_wallets(vec![wallet], at(now)),
        Change::Transfer(transfer) => {
            _ = state.apply_found(Found {
                transfers: vec![Transfer { log_index: Some(step), ..transfer }],
                ..Found::default()
            })
        }
        Change::Remove(index) => {
            _ = state.apply_found(Found { gone: pick(index).into_iter().collect(), ..Found::default() })
        }
        Change::Decide(index, action, id, on_refund) => {
            let (order_id, refund_id) = ((!on_refund).then(|| id.to_string()), on_refund.then(|| id.to_string()));
            _ = pick(index).map(|transfer_id| {
                state.decide(Decision {
                    action,
                    transfer_id,
                    order_id,
                    refund_id,
                    amount: None,
                    who: "a".into(),
                    key: None,
                    why: "b".into(),
                })
            });
        }
        Change::WriteOff(first, what) => write_off(state, first, what),
        Change::Classify(index, standing) => {
            let rule = ClassRule {
                class: Class::Fee,
                transfer_id: pick(index).filter(|_| standing.is_none()),
                counterparty: standing.map(|(name, _)| address(name)),
                direction: standing.and_then(|(_, direction)| direction),
                address: None,
            };
            _ = state.classify(rule, by_hand());
        }
        Change::Undo(number) if step.is_multiple_of(2) => _ = state.undo_write_off(&format!("wo_{number}"), by_hand()),
        Change::Undo(number) => _ = state.undo_classification(&format!("cl_{number}"), by_hand()),
        Change::Amend(id, tx_hash, cancelled) if step.is_multiple_of(2) => {
            _ = state.amend_order(&id.to_string(), |order| Ok(Order { tx_hash, cancelled, ..order.clone() }))
        }
        Change::Amend(id, tx_hash, cancelled) => {
            _ = state.amend_refund(&id.to_string(), |refund| Ok(Refund { tx_hash, cancelled, ..refund.clone() }))
        }
        Change::Settle(id) => {
            let (reference, accepted_by) = (step.to_string(), "a".into());
            _ = state.add_settlement(
                &id.to_string(),
                Settlement {
                    channel: Channel::Credit,
                    amount: tokens(1),
                    reference,
                    accepted_by,
                    settled_at: at(0),
                    key: None,
                },
            );
        }
        Change::Prove(wallet, named) => {
            let proof = Confirmation {
                by: ConfirmedBy::Proof,
                at: at(0),
                key: None,
                why: None,
                nonce: None,
                expires_at: None,
                signature: None,
            };
            _ = state.accept_proof(address(wallet), Purpose::RefundTo, address(named), proof);
        }
        Change::Advance(seconds) => move_head(state, now + seconds, None),
        Change::Reorg(seconds) => {
            move_head(state, now.saturating_sub(seconds), Some(block_at(now.saturating_sub(seconds))))
        }
        Change::Serve => serve(state, now),
        Change::Restart => {}
    }
}

fn by_hand() -> Handling {
    Handling { at: at(0), who: Some("a".into()), key: None, why: None }
}

/// Most records have nothing to write off, so it tries each in turn.
fn write_off(state: &mut State, first: usize, what: WrittenOff) {
    let ids = (first..first + 6).map(|id| Some((id % 6).to_string()));
    let orders = ids.clone().map(|id| (None, id)).filter(|_| what == WrittenOff::Loss);
    ids.map(|id| (id, None)).chain(orders).find_map(|(refund_id, order_id)| {
        let (who, approver, why) = ("a".into(), "b".into(), "c".into());
        state.write_off(WriteOffRequest { what, refund_id, order_id, who, approver, why }, None, at(0)).ok()
    });
}

fn serve(state: &mut State, now: u64) {
    move_head(state, now, None);
    let watched = state.coverage().iter().map(|(address, coverage)| (*address, coverage.scope)).collect();
    let genesis = Anchor { number: 0, hash: hash(0), time: Timestamp::MIN };
    state.apply_backfill(Backfilled { watched, after: genesis, last: u64::MAX, found: Found::default() });
    let (wallets, transfers) = (state.wallets_to_follow(), state.transfers_between(0, u64::MAX));
    if let Some(after) = state.observed_through() {
        let later = state.transfers_between(after.block + 1, u64::MAX);
        state.apply_lives(&wallets, after, block_at(now).moment(), &later);
        state.apply_earlier_lives(Backfilled {
            watched: wallets,
            after: genesis,
            last: u64::MAX,
            found: Found { transfers, ..Found::default() },
        });
    }
    for LookRequest { address: wallet, at, .. } in state.looks_to_take() {
        let nature = if wallet == address("bob") { Nature::Pool } else { Nature::Account };
        let look = Look { at, nature, control: Control::Plain, is_blacklisted: false };
        state.apply_look(wallet, at.block, Some(Sighting { look, change: None, balance: Some(Amount::ZERO) }));
    }
    for block in state.headers_to_check() {
        state.apply_header(block_at((block - START_BLOCK) / 5));
    }
    for hash in state.receipts_to_find() {
        let mined = Receipt::Mined { block_number: Some(block_at(now).number), timestamp: at(now), reverted: false };
        state.apply_receipt(hash, (hash.0[0] % 2 == 0).then_some((mined, Vec::new())), at(now));
    }
    for request in state.proofs_to_make() {
        state.apply_proof(request.refund_id, AbsenceProof::Balance, at(now));
    }
}

/// Returns the rules that matched something and the kinds of write-off in the books, to show that the cases reach them.
async fn play(changes: Vec<Change>) -> Result<Vec<&'static str>, TestCaseError> {
    let database = crate::testing::Scratch::new();
    let config =
        database.config(&format!("{SETTINGS}\n{}", if changes.len().is_multiple_of(3) { OTHER_SETTINGS } else { "" }));
    let engine = Engine::start(&config, database.sole_writer(&config).await).await.unwrap();
    engine.change(|state| state.begin_at(block_at(0), START_BLOCK)).await.unwrap();
    let ending = [Change::Advance(1_000), Change::Serve, Change::Serve, Change::Serve];
    for (change, step) in changes.into_iter().chain(ending).zip(0..) {
        if matches!(change, Change::Restart) {
            engine.forget().await;
        }
        engine.change(move |state| apply(state, change, step)).await.unwrap();
        prop_assert_eq!(
            differences(engine.snapshot().await.unwrap(), &config),
            Vec::<String>::new(),
            "after step {}",
            step
        );
    }

    let snapshot = engine.snapshot().await.unwrap();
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
    let mut reached: Vec<_> = matches.iter().map(|part| part.rule.name()).collect();
    reached.extend(matches.iter().any(|part| part.at_risk).then_some("at_risk"));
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

#[test]
fn the_engine_equals_the_pure_function() {
    let cases = std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok()).unwrap_or(100);
    let runs = Runs { cases, failure_persistence: None, max_shrink_iters: 600, ..Runs::default() };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let reached = std::cell::RefCell::new(std::collections::BTreeSet::new());
    let outcome = TestRunner::new_with_rng(runs, TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]))
        .run(&changes(), |changes| runtime.block_on(play(changes)).map(|rules| reached.borrow_mut().extend(rules)));
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    let reached = reached.into_inner();
    assert!(
        reached.len() >= 12 && WRITE_OFFS.iter().chain(&["at_risk", "adopted"]).all(|kind| reached.contains(kind)),
        "the cases reach only {reached:?}"
    );
}
