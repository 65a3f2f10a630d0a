//! Which of several equal orders a payment is for.

use super::*;

/// Orders of ten from `payer` at these seconds, named by them, and payments of ten.
fn shop(payer: &str, orders: &[u64], payments: &[(&str, u64)]) -> AllFacts {
    let orders = orders.iter().map(|&second| order(second, payer, "shop", 10, second)).collect();
    facts(orders, vec![], vec![], payments.iter().map(|&(from, second)| transfer(from, "shop", 10, second)).collect())
}

fn uncertain(report: &Report) -> Vec<bool> {
    report.orders.iter().map(|view| view.book.payer_uncertain).collect()
}

#[test]
fn a_payment_goes_to_the_order_just_before_it_unless_they_were_made_together_or_are_invoices() {
    for (orders, paid_at, taker) in [
        ([0, 240], 245, "240"),
        ([0, 240], 600, "240"),
        ([0, 243], 240, "243"),
        ([200, 243], 240, "200"),
        ([0, 2], 30, "0"),
        ([0, 3_600], 7_200, "0"),
    ] {
        assert_eq!(paid(&books(shop("ann", &orders, &[("ann", paid_at)]))), [taker], "{orders:?} {paid_at}");
    }
}

#[test]
fn as_many_payments_as_orders_pay_them_all_but_leave_the_payers_uncertain() {
    let report = books(shop("", &[0, 1, 500], &[("ann", 5), ("bob", 6), ("cat", 505)]));
    assert_eq!((paid(&report).len(), uncertain(&report), kinds(&report)), (3, vec![true, true, false], vec![]));
    assert_eq!(uncertain(&books(shop("", &[0, 1], &[("ann", 5), ("ann", 6)]))), [false, false]);
    assert_eq!(uncertain(&books(shop("", &[0], &[("ann", 5), ("bob", 6)]))), [true]);
}

#[test]
fn a_payer_is_uncertain_where_a_slower_customer_may_have_paid() {
    for (orders, payments) in [
        (&[0, 280][..], &[("ann", 300), ("bob", 480)][..]),
        (&[0, 1_200], &[("ann", 1_210), ("bob", 1_400)]),
        (&[0, 280], &[("ann", 300)]),
        (&[0], &[("ann", 20 * DAY)]),
    ] {
        assert_eq!(uncertain(&books(shop("", orders, payments))).last(), Some(&true), "{orders:?} {payments:?}");
    }
    assert_eq!(uncertain(&books(shop("", &[0, 3_600], &[("ann", 3_605)]))), [false, false]);
}

#[test]
fn an_order_that_was_just_made_unpays_none() {
    assert_eq!(paid(&books(shop("", &[0, 1, 8], &[("ann", 5), ("bob", 6)]))), ["0", "1"]);
}

#[test]
fn what_stays_unclear_is_one_alert_and_cancelling_the_abandoned_order_clears_it() {
    let crowd = || shop("", &[0, 1, 2, 900], &[("ann", 5), ("bob", 6), ("cat", 905)]);
    let report = books(crowd());
    assert_eq!((paid(&report), kinds(&report)), (vec!["900"], vec![AlertKind::AmbiguousMatch]));
    assert_eq!((report.alerts[0].amount, report.alerts[0].candidates.len()), (Some(tokens(20)), 3));

    let mut facts = crowd();
    facts.orders[1].cancelled = true;
    assert_eq!(paid(&books(facts)), ["0", "2", "900"]);
}

#[test]
fn a_refund_to_an_uncertain_payer_is_not_found_until_a_person_has_matched_the_payment() {
    let refunded = |is_decided: bool| {
        let mut facts = shop("", &[0, 1], &[("ann", 5), ("bob", 6)]);
        facts.decisions.extend(is_decided.then(|| decision(Action::Match, &facts.transfers[0], "0")));
        facts.refunds.push(refund("r", 0, 10, 100));
        facts.transfers.push(transfer("shop", "ann", 10, 200));
        books(facts).refunds[0].book.status
    };
    assert_eq!([refunded(false), refunded(true)], [RefundStatus::AtRisk, RefundStatus::Settled]);
}

#[test]
fn an_inferred_payer_makes_no_surplus() {
    let report = books(shop("", &[0], &[("exchange", 5), ("exchange", 900)]));
    assert_eq!((report.orders[0].book.paid, kinds(&report)), (tokens(10), vec![AlertKind::PaymentUnmatched]));
}

#[test]
fn late_money_of_nearly_the_price_is_put_to_a_person() {
    let late = |amount| {
        let orders = vec![order("o", "ann", "shop", 100, 0)];
        kinds(&books(facts(orders, vec![], vec![], vec![transfer("ann", "shop", amount, 2 * DAY)])))
    };
    assert_eq!([late(90), late(110)], [[AlertKind::AmbiguousMatch]; 2]);
    assert_eq!(late(89), [AlertKind::PaymentUnmatched, AlertKind::PaymentMissing]);
}

#[test]
fn a_claim_in_a_bundle_takes_another_payers_transfer_only_if_nothing_else_fits() {
    let senders = |moves: &[(&str, &str, u64)]| {
        let orders = vec![
            Order { tx_hash: Some(hash(5)), ..order("o", "", "shop", 10, 0) },
            order("bobs", "bob", "shop", 10, 1),
        ];
        let report = books(facts(orders, vec![], vec![], transaction(moves, 5)));
        report.orders[0].book.matches[0].from
    };
    assert_eq!(senders(&[("bob", "shop", 10), ("cat", "shop", 10)]), address("cat"));
    assert_eq!(senders(&[("bob", "shop", 10), ("cat", "shop", 9)]), address("cat"));
    assert_eq!(senders(&[("bob", "shop", 10)]), address("bob"));
}
