//! Inputs at random, among so few parties and amounts that most of them meet.

use proptest::prelude::*;
use proptest::sample::select;
use settlewatch_core::domain::*;
use settlewatch_core::testing::*;

use super::inputs::Input;

/// The shop is common, so that most facts meet; the rest play every other part.
const NAMES: &[&str] =
    &["shop", "shop", "shop", "shop", "ann", "ann", "ann", "bob", "bob", "ann2", "~ann", "vault", "cat"];

pub fn input() -> impl Strategy<Value = Input> {
    prop_oneof![9 => one_input(), 1 => prop::collection::vec(one_input(), 2..5).prop_map(Input::Several)]
}

fn one_input() -> impl Strategy<Value = Input> {
    let (name, amount, second, index) = (|| select(NAMES), || select(&[1u64, 1, 2, 3][..]), || 0..400u64, || 0..6usize);
    let rarely = || prop::bool::weighted(0.15);
    let pointer = || prop::option::weighted(0.2, (0..4u64).prop_map(|n| hash(format!("claimed {n}"))));
    let an_address = move || prop::option::weighted(0.15, name().prop_map(address));
    let orders = (index(), name(), name(), amount(), 0..200u64, rarely(), rarely(), pointer(), pointer(), an_address())
        .prop_map(|(id, payer, payee, amount, second, is_payerless, is_purchase, tx_hash, nonce, refund_to)| {
            let payee = if is_purchase || payer == "shop" { payee } else { "shop" };
            let payer = if payer == payee || (is_payerless && !is_purchase) { "" } else { payer };
            let side = if is_purchase && !payer.is_empty() { Side::Purchase } else { Side::Sale };
            Input::Order(Order { side, tx_hash, nonce, refund_to, ..order(id, payer, payee, amount, second) })
        });
    let orders = (orders, prop::option::weighted(0.3, select(Delivery::ALL))).prop_map(|(mut input, outcome)| {
        if let (Input::Order(order), Some(_)) = (&mut input, outcome) {
            let (run_id, resource) = (Some("run".into()), Some("resource".into()));
            order.call = Call { run_id, resource, delivery_outcome: outcome, ..Call::default() }.stated();
        }
        input
    });
    let refunds = (index(), index(), amount(), second(), pointer(), an_address(), an_address()).prop_map(
        |(id, order_id, amount, second, tx_hash, destination, sender)| {
            Input::Refund(Refund { tx_hash, destination, sender, ..refund(id, order_id, amount, second) })
        },
    );
    let wallets = (name(), name(), second(), any::<bool>(), select(Role::ALL), rarely()).prop_map(
        |(name, next, second, is_rotated, role, has_role)| {
            let plain = if is_rotated && name != next { rotation(name, next, second) } else { wallet(name) };
            Input::Wallet(Wallet { role: if has_role || !is_rotated { role } else { Role::Counterparty }, ..plain })
        },
    );
    let transfers = (name(), name(), amount(), second(), rarely(), pointer(), pointer()).prop_map(
        |(from, to, amount, second, is_euro, tx_hash, nonce)| {
            let plain = transfer(from, if from == to { "dan" } else { to }, amount, second);
            let (tx_hash, asset) = (tx_hash.unwrap_or(plain.tx_hash), if is_euro { Asset::Eurc } else { Asset::Usdc });
            let id = Movement { tx_hash, asset, from: plain.from, to: plain.to, amount: plain.amount }.id(0);
            Input::Transfer(Transfer { id, tx_hash, asset, nonce, ..plain })
        },
    );
    let standing_rule = prop::option::of((name(), prop::option::of(select(Direction::ALL))));
    let queue_work = prop_oneof![
        4 => (index(), select(WrittenOff::ALL)).prop_map(|(index, what)| Input::WriteOff(index, what)),
        2 => (0..30usize, standing_rule).prop_map(|(index, rule)| Input::Classify(index, rule)),
        1 => (1..3usize).prop_map(Input::Undo),
        1 => index().prop_map(Input::Settle),
        1 => (name(), name()).prop_map(|(wallet, named)| Input::Prove(wallet, named)),
    ];
    let (orders, refunds, wallets) = (orders.boxed(), refunds.boxed(), wallets.boxed());
    let rows = |rows| prop::collection::vec(rows, 1..3).prop_map(Input::Import);
    let corrections = prop_oneof![
        4 => prop_oneof![orders.clone(), refunds.clone()].prop_map(|input| Input::Correct(input.into())),
        3 => prop_oneof![rows(orders.clone()), rows(refunds.clone()), rows(wallets.clone())],
        2 => (1..3u64).prop_map(Input::UndoImport),
    ];
    let corrections = (corrections, rarely())
        .prop_map(|(input, is_preview)| if is_preview { Input::Preview(input.into()) } else { input });
    prop_oneof![
        5 => corrections,
        5 => queue_work,
        5 => orders,
        4 => refunds,
        2 => wallets,
        3 => (prop::collection::vec(index(), 1..3), prop::option::weighted(0.85, select(&["ann", "ann", "bob", "ann2"][..])), 0..100u64)
            .prop_map(|(ids, to, second)| Input::Reserve(ids, to, second)),
        14 => transfers,
        7 => super::contracts::input(),
        1 => (0..30usize, select(Action::ALL), index(), any::<bool>()).prop_map(|(t, action, id, on_refund)| Input::Decide(t, action, id, on_refund)),
        1 => (0..30usize).prop_map(Input::Remove),
        1 => (index(), pointer(), rarely()).prop_map(|(id, tx_hash, cancelled)| Input::Amend(id, tx_hash, cancelled)),
        3 => (1..300u64).prop_map(Input::Advance),
        1 => prop_oneof![(1..200u64).prop_map(Input::Reorg), Just(Input::Restart)],
        5 => Just(Input::Serve),
    ]
}

/// Chance alone seldom loses money or completes an escrow payment, so some cases open with a stranded refund, recorded
/// or not, or with a capture.
pub fn inputs() -> impl Strategy<Value = Vec<Input>> {
    let stranding = any::<bool>().prop_map(|is_recorded| {
        let mut opening = vec![Input::Order(order(0, "ann", "shop", 2, 0)), Input::Wallet(rotation("ann", "ann2", 5))];
        opening.extend(is_recorded.then(|| Input::Refund(refund(0, 0, 2, 6))));
        opening.extend([transfer("ann", "shop", 2, 1), transfer("shop", "ann", 2, 10)].map(Input::Transfer));
        opening.extend([Input::Advance(20), Input::Serve, Input::Serve]);
        opening
    });
    let opening = prop_oneof![5 => stranding, 1 => Just(super::contracts::captured())];
    (prop::option::weighted(0.3, opening), prop::collection::vec(input(), 1..90))
        .prop_map(|(opening, rest)| [opening.unwrap_or_default(), rest].concat())
}
