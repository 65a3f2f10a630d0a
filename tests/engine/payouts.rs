//! Equal refunds of one payer, payouts that hold some of them, and transfers that could be for any.

use proptest::prelude::*;
use proptest::sample::select;
use settlewatch_core::domain::*;
use settlewatch_core::testing::*;

use super::chaos;
use super::inputs::Input;

fn input() -> impl Strategy<Value = Input> {
    let (id, to) = (|| 0..5usize, || select(&["ann", "ann", "ann", "ann2"][..]));
    let claim = || prop::option::weighted(0.2, (0..2u64).prop_map(|n| hash(format!("claimed {n}"))));
    let sent = (to(), 1..5u64, 20..200u64, claim()).prop_map(|(to, amount, second, tx_hash)| {
        let plain = transfer("shop", to, amount, second);
        let Transfer { from, to, amount, asset, .. } = plain;
        let tx_hash = tx_hash.unwrap_or(plain.tx_hash);
        Input::Transfer(Transfer { id: Movement { tx_hash, asset, from, to, amount }.id(0), tx_hash, ..plain })
    });
    prop_oneof![
        6 => (prop::collection::vec(id(), 1..4), prop::option::weighted(0.85, to()), 10..100u64)
            .prop_map(|(ids, to, second)| Input::Reserve(ids, to, second)),
        8 => sent,
        2 => (id(), claim(), prop::bool::weighted(0.3)).prop_map(|(id, tx_hash, cancelled)| Input::Amend(id, tx_hash, cancelled)),
        2 => (0..30usize).prop_map(Input::Remove),
        2 => (1..100u64).prop_map(Input::Advance),
        2 => Just(Input::Serve),
        3 => chaos::input(),
    ]
}

pub fn inputs() -> impl Strategy<Value = Vec<Input>> {
    let sale = |(id, amount): (u64, u64)| {
        let paid = Input::Transfer(transfer("ann", "shop", 3, id + 1));
        [Input::Order(order(id, "ann", "shop", 3, id)), paid, Input::Refund(refund(id, id, amount, 10 + id))]
    };
    let opening = Input::Several((0..).zip([1, 1, 2, 2, 3]).flat_map(sale).collect());
    prop::collection::vec(input(), 1..30)
        .prop_map(move |rest| [vec![Input::Advance(20), opening.clone()], rest].concat())
}
