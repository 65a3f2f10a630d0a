mod hops;
mod payments;
mod real_payments;
mod refunds;

use std::time::Duration;

use super::*;
use crate::domain::{
    Action, AlertKind, Amount, Asset, History, OrderStatus, RefundStatus, Rule, Side, Wallet, WriteOff, WrittenOff,
};
use crate::testing::*;

const DAY: u64 = 86_400;

fn facts(orders: Vec<Order>, refunds: Vec<Refund>, wallets: Vec<Wallet>, transfers: Vec<Transfer>) -> AllFacts {
    let evidence = Evidence { is_complete: true, clock: Some(at(30 * DAY)), ..Evidence::default() };
    AllFacts {
        parties: Parties::new(&[], wallets, &orders, &refunds),
        orders,
        refunds,
        transfers,
        decisions: vec![],
        write_offs: WriteOffs::default(),
        classes: Classes::default(),
        evidence,
    }
}

fn books(facts: AllFacts) -> Report {
    reconcile(facts, &Policy::default())
}

fn kinds(report: &Report) -> Vec<AlertKind> {
    report.alerts.iter().map(|alert| alert.kind).collect()
}

/// Ann pays 10, and a refund of 10 is approved. Then these transfers follow.
fn refunded(wallets: Vec<Wallet>, after: &[Transfer]) -> AllFacts {
    let transfers = [&[transfer("ann", "shop", 10, 5)], after].concat();
    facts(vec![order("o", "ann", "shop", 10, 0)], vec![refund("r", "o", 10, 100)], wallets, transfers)
}

/// The ids of the orders that are paid.
fn paid(report: &Report) -> Vec<&str> {
    report.orders.iter().filter(|view| view.book.status == OrderStatus::Paid).map(|view| &*view.order.id).collect()
}

fn decision(action: Action, transfer: &Transfer, order_id: &str) -> Decision {
    let (order_id, who, why) = (Some(order_id.into()), "tester".into(), "known".into());
    Decision { action, transfer_id: transfer.id, order_id, refund_id: None, amount: None, who, key: None, why }
}

#[test]
fn a_refund_in_the_second_of_a_rotation_is_stranded() {
    let mut rotated = rotation("ann", "ann2", 200);
    rotated.effective_at = Some(at(200) + Duration::from_millis(700));
    let status =
        |second| books(refunded(vec![rotated.clone()], &[transfer("shop", "ann", 10, second)])).refunds[0].book.status;
    assert_eq!([status(199), status(200)], [RefundStatus::Settled, RefundStatus::Stranded]);
}

#[test]
fn money_passed_on_once_rescues_one_refund() {
    let orders = vec![order("o1", "ann", "shop", 10, 0), order("o2", "ann", "shop", 10, 1)];
    let refunds = vec![refund("r1", "o1", 10, 100), refund("r2", "o2", 10, 101)];
    let moves =
        [("ann", "shop", 5), ("ann", "shop", 6), ("shop", "ann", 200), ("shop", "ann", 201), ("ann", "ann2", 300)];
    let transfers = moves.map(|(from, to, second)| transfer(from, to, 10, second)).to_vec();
    let report = books(facts(orders, refunds, vec![rotation("ann", "ann2", 50)], transfers));
    let statuses: Vec<_> = report.refunds.iter().map(|view| view.book.status).collect();
    assert_eq!(statuses, [RefundStatus::Settled, RefundStatus::Stranded]);
}

#[test]
fn stranded_money_that_comes_back_in_the_payment_window_is_no_second_payment() {
    let after = |moves: &[(&str, &str, u64)]| {
        let transfers = Vec::from_iter(moves.iter().map(|&(from, to, second)| transfer(from, to, 10, second)));
        let mut all = refunded(vec![rotation("ann", "ann2", 50)], &transfers);
        all.evidence.clock = Some(at(DAY));
        books(all)
    };
    let report = after(&[("shop", "ann", 200), ("ann", "shop", 300)]);
    let (order, refund) = (&report.orders[0].book, &report.refunds[0].book);
    assert_eq!((order.status, refund.status, refund.loss), (OrderStatus::Paid, RefundStatus::Pending, Amount::ZERO));
    assert_eq!(kinds(&report), [AlertKind::RefundDestinationStale]);
    assert_eq!(report.alerts[0].amount, Some(tokens(10)));

    let paid = |moves| after(moves).orders[0].book.paid;
    assert_eq!(paid(&[("ann", "shop", 150), ("shop", "ann", 200)]), tokens(20));
    assert_eq!(paid(&[("shop", "ann", 200), ("ann", "shop", 300), ("ann", "shop", 301)]), tokens(20));
}

#[test]
fn successors_in_a_circle_end() {
    let wallets = vec![rotation("ann", "ann2", 50), rotation("ann2", "ann", 60)];
    let report = books(refunded(wallets, &[transfer("shop", "ann2", 10, 200)]));
    assert_eq!(report.refunds[0].book.status, RefundStatus::Stranded);
}

#[test]
fn a_cancelled_order_keeps_its_payment_only_while_it_has_a_refund() {
    let mut with_refund = refunded(vec![], &[transfer("shop", "ann", 10, 200)]);
    with_refund.orders[0].cancelled = true;
    let report = books(with_refund);
    assert_eq!(
        (report.orders[0].book.status, report.refunds[0].book.status),
        (OrderStatus::Cancelled, RefundStatus::Settled)
    );
    assert_eq!(kinds(&report), []);

    let cancelled = Order { cancelled: true, ..order("o", "ann", "shop", 10, 0) };
    let paid = [transfer("ann", "shop", 10, 5), transfer("bob", "shop", 7, 5)];
    let report = books(facts(vec![cancelled.clone(), order("live", "bob", "shop", 7, 0)], vec![], vec![], paid.into()));
    assert_eq!(kinds(&report), [AlertKind::PaymentUnmatched]);
    // With no live order, the address is not ours, and its money needs no explanation.
    assert_eq!(kinds(&books(facts(vec![cancelled], vec![], vec![], vec![transfer("ann", "shop", 10, 5)]))), []);
}

#[test]
fn undeclared_refunds_of_twins_go_one_to_each() {
    let orders = vec![order("o1", "ann", "shop", 10, 0), order("o2", "ann", "shop", 10, 1)];
    let moves = [("ann", "shop", 5), ("ann", "shop", 6), ("shop", "ann", 200), ("shop", "ann", 201)];
    let report =
        books(facts(orders, vec![], vec![], moves.map(|(from, to, second)| transfer(from, to, 10, second)).to_vec()));
    assert!(report.orders.iter().all(|view| view.book.refunded == tokens(10)));
    assert_eq!(kinds(&report), [AlertKind::RefundUnexpected; 2]);
}

#[test]
fn a_misdirected_refund_stays_a_loss_when_it_is_sent_again() {
    let wrong_token = Transfer { asset: Asset::Eurc, ..transfer("shop", "ann", 10, 250) };
    let report =
        books(refunded(vec![], &[transfer("shop", "~ann", 10, 200), wrong_token, transfer("shop", "ann", 10, 300)]));
    assert_eq!((report.refunds[0].book.status, report.refunds[0].book.loss), (RefundStatus::Settled, tokens(20)));
    assert_eq!(report.alerts.len(), 2);
    assert!(
        [AlertKind::RefundWrongDestination, AlertKind::RefundWrongAsset]
            .iter()
            .all(|kind| kinds(&report).contains(kind))
    );
}

#[test]
fn the_latest_decision_settles_an_ambiguity() {
    let payment = transfer("bob", "shop", 5, 10);
    let paid = |decisions: Vec<Decision>| {
        let orders = vec![order("o1", "", "shop", 5, 0), order("o2", "", "shop", 5, 1)];
        let report = books(AllFacts { decisions, ..facts(orders, vec![], vec![], vec![payment.clone()]) });
        report.orders.iter().map(|view| view.book.matches.first().map(|part| part.rule)).collect::<Vec<_>>()
    };
    assert_eq!(paid(vec![]), [None, None]);
    assert_eq!(paid(vec![decision(Action::Match, &payment, "o2")]), [None, Some(Rule::Manual)]);
    assert_eq!(paid(vec![decision(Action::Forbid, &payment, "o2")]), [Some(Rule::Amount), None]);
    assert_eq!(
        paid(vec![decision(Action::Match, &payment, "o2"), decision(Action::Clear, &payment, "o2")]),
        [None, None]
    );
}

#[test]
fn a_payment_rule_leaves_a_refund_between_mutual_traders_alone() {
    let purchase = Order { side: Side::Purchase, ..order("p", "shop", "ann", 99, 150) };
    let mut all = refunded(vec![], &[transfer("shop", "ann", 10, 200)]);
    all.parties.add_order(&purchase, true);
    all.orders.push(purchase);
    let report = books(all);
    assert_eq!((report.refunds[0].book.status, report.orders[1].book.paid), (RefundStatus::Settled, Amount::ZERO));
}

#[test]
fn a_withdrawn_request_does_not_silence_the_end_of_a_refund_window() {
    let alerts = |outcome: &str| {
        let deadline = Some(at(30 * DAY + 60));
        let purchase = Order { side: Side::Purchase, refund_deadline: deadline, ..order("p", "shop", "ann", 10, 0) };
        let mut request = refund("r", "p", 10, 100);
        let ruling = serde_json::json!({"outcome": outcome, "requested_amount": "10", "at": at(200), "who": "dana"});
        request.case.ruling = Some(serde_json::from_value(ruling).unwrap());
        kinds(&books(facts(vec![purchase], vec![request], vec![], vec![transfer("shop", "ann", 10, 5)])))
    };
    assert_eq!([alerts("withdrawn"), alerts("denied")], [vec![AlertKind::DeadlineApproaching], vec![]]);
}

#[test]
fn a_deadline_passes_only_after_its_own_second() {
    let status = |second| {
        let mut all = refunded(vec![], &[]);
        all.evidence.clock = Some(at(second));
        books(all).refunds[0].book.status
    };
    assert_eq!([status(100 + 2 * DAY), status(101 + 2 * DAY)], [RefundStatus::Pending, RefundStatus::Overdue]);
}

#[test]
fn nothing_is_missing_in_history_that_has_not_been_read() {
    let mut all = refunded(vec![], &[]);
    (all.evidence.is_complete, all.transfers) = (false, vec![]);
    let report = books(all);
    assert_eq!(
        (report.orders[0].book.status, report.orders[0].book.history),
        (OrderStatus::Pending, History::Scanning)
    );
    assert_eq!((report.refunds[0].book.status, kinds(&report)), (RefundStatus::Pending, vec![]));
}

#[test]
fn a_missing_refund_is_not_sent_on_to_a_rotated_wallet_or_beyond_the_payment() {
    let message = |all| books(all).alerts.remove(0).message;
    assert!(message(refunded(vec![rotation("ann", "ann2", 50)], &[])).contains(&format!("use {}", address("ann2"))));
    let mut too_much = refunded(vec![], &[]);
    too_much.refunds[0].amount = tokens(100);
    assert!(message(too_much).contains("was paid only 10.00 USDC"));
}

#[test]
fn an_alert_on_a_twin_counts_the_twins() {
    let orders = (0..3).map(|index| order(index, "ann", "shop", 1, index)).collect();
    let report =
        books(facts(orders, vec![], vec![], vec![transfer("ann", "shop", 1, 5), transfer("ann", "shop", 1, 6)]));
    assert!(report.alerts[0].message.contains("one of 3 equal orders"), "{}", report.alerts[0].message);
}

/// A write-off on the refund of [`refunded`].
fn written_off(what: WrittenOff, amount: u64, lost: &[Transfer]) -> WriteOffs {
    WriteOffs::new([WriteOff {
        id: "wo_1".into(),
        what,
        order_id: "o".into(),
        refund_id: Some("r".into()),
        amount: tokens(amount),
        asset: Asset::Usdc,
        transfer_ids: lost.iter().map(|transfer| transfer.id).collect(),
        at: at(250),
        who: "dana".into(),
        key: None,
        approver: "eve".into(),
        why: "gone".into(),
        undone: None,
    }])
}

#[test]
fn a_write_off_covers_no_more_than_it_did_when_made() {
    let report = books(AllFacts { write_offs: written_off(WrittenOff::Refund, 6, &[]), ..refunded(vec![], &[]) });
    assert_eq!((report.refunds[0].book.status, report.alerts[0].amount), (RefundStatus::Overdue, Some(tokens(4))));
}

#[test]
fn a_written_off_loss_that_came_back_does_not_hide_a_new_one() {
    let moves = [("shop", "ann", 200), ("ann", "ann2", 300), ("shop", "ann", 400)];
    let transfers = moves.map(|(from, to, second)| transfer(from, to, 10, second));
    let write_offs = written_off(WrittenOff::Loss, 10, &transfers[..1]);
    let report = books(AllFacts { write_offs, ..refunded(vec![rotation("ann", "ann2", 50)], &transfers) });
    let book = &report.refunds[0].book;
    assert_eq!((book.loss, book.loss_written_off), (tokens(10), Amount::ZERO));
    assert_eq!(kinds(&report), [AlertKind::RefundStaleWallet]);
}
