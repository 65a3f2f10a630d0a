//! Money that contracts pass on within one transaction.

use super::*;
use crate::domain::{Address, Leg};

fn payer_of(moves: &[(&str, &str, u64)], mut orders: Vec<Order>, wallets: Vec<Wallet>) -> Option<Address> {
    orders.insert(0, order("o", "", "shop", 10, 0));
    books(facts(orders, vec![], wallets, transaction(moves, 5))).orders[0].book.paying_address()
}

#[test]
fn the_payer_is_the_far_end_and_the_amount_is_what_arrived() {
    let moves = [("ann", "relay", 12), ("relay", "fees", 1), ("relay", "split", 11), ("split", "shop", 10)];
    let report = books(facts(vec![order("o", "ann", "shop", 10, 0)], vec![], vec![], transaction(&moves, 5)));
    let payment = &report.orders[0].book.matches[0];
    assert_eq!((payment.from, payment.amount, payment.rule), (address("ann"), tokens(10), Rule::Exact));
    assert_eq!(Vec::from_iter(payment.legs.iter().map(|leg| leg.to)), ["relay", "split", "shop"].map(address));
    assert_eq!(kinds(&report), []);
}

#[test]
fn an_export_may_list_the_legs_in_any_order() {
    let mut legs = transaction(&[("relay", "shop", 10), ("ann", "relay", 10)], 5);
    legs.iter_mut().for_each(|leg| leg.log_index = None);
    assert_eq!(paid(&books(facts(vec![order("o", "ann", "shop", 10, 0)], vec![], vec![], legs))), ["o"]);
}

#[test]
fn an_address_that_a_record_names_is_not_looked_through() {
    let moves = [("funder", "ann", 10), ("ann", "shop", 10)];
    assert_eq!(payer_of(&moves, vec![], vec![]), Some(address("funder")));
    assert_eq!(payer_of(&moves, vec![], vec![wallet("ann")]), Some(address("ann")));
    assert_eq!(payer_of(&moves, vec![order("later", "ann", "shop", 3, 9 * DAY)], vec![]), Some(address("ann")));
}

#[test]
fn money_that_could_be_either_senders_is_the_contracts() {
    let pooled =
        |ann, bob| payer_of(&[("ann", "pool", ann), ("bob", "pool", bob), ("pool", "shop", 10)], vec![], vec![]);
    assert_eq!([pooled(10, 10), pooled(11, 12), pooled(5, 5)], [Some(address("pool")); 3]);
    assert_eq!([pooled(10, 12), pooled(11, 3)], [Some(address("ann")); 2]);
}

#[test]
fn a_batchs_change_is_nothing_and_what_it_keeps_is_unexplained() {
    let after = transaction(&[("shop", "batch", 15), ("batch", "ann", 10), ("batch", "shop", 3)], 200);
    let report = books(refunded(vec![], &after));
    assert_eq!(report.refunds[0].book.status, RefundStatus::Settled);
    let [alert] = &report.alerts[..] else { panic!("{:?}", report.alerts) };
    assert_eq!(
        (alert.kind, alert.amount, alert.transfer_id),
        (AlertKind::PaymentUnmatched, Some(tokens(2)), Some(after[0].id))
    );
}

#[test]
fn a_contract_that_a_refund_names_is_its_sender() {
    let mut facts = refunded(vec![], &transaction(&[("processor", "batch", 10), ("batch", "ann", 10)], 200));
    facts.refunds[0].sender = Some(address("batch"));
    let book = &books(facts).refunds[0].book;
    assert_eq!((book.status, book.matches[0].from), (RefundStatus::Settled, address("batch")));
}

#[test]
fn a_decision_on_a_first_leg_stands() {
    let legs = transaction(&[("ann", "relay", 10), ("relay", "shop", 10)], 5);
    let mut facts = facts(vec![order("o", "bob", "shop", 10, 0)], vec![], vec![], legs.clone());
    facts.decisions.push(decision(Action::Match, &legs[0], "o"));
    assert_eq!(books(facts).orders[0].book.matches[0].transfer_id, legs[0].id);
}

#[test]
fn gas_pays_no_order_and_needs_none() {
    let mut legs = transaction(&[("agent", "seller", 3), ("seller", "agent", 1)], 5);
    legs.iter_mut().for_each(|leg| leg.leg = Some(Leg::Gas));
    let purchase = Order { side: Side::Purchase, ..order("o", "agent", "seller", 3, 0) };
    assert_eq!(kinds(&books(facts(vec![purchase], vec![], vec![], legs))), [AlertKind::PaymentMissing]);
}

#[test]
fn a_mint_has_no_payer_even_behind_a_forwarder() {
    let mut legs = transaction(&[("bridge", "relay", 10), ("relay", "shop", 10)], 5);
    legs[0].from = Address([0; 20]);
    let mut facts = facts(vec![order("o", "", "shop", 10, 0)], vec![refund("r", "o", 10, 100)], vec![], legs);
    facts.evidence.clock = Some(at(200));
    let report = books(facts);
    assert_eq!((report.refunds[0].book.owed_to, kinds(&report)), (None, vec![AlertKind::RefundNeedsAddress]));
}
