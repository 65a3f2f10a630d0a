//! What a refund needs before it is found.

use super::*;
use crate::domain::{Confirmation, ConfirmedBy, Nomination, Nominator, Purpose, Severity};
use crate::matching::question::{Verdict, judge_refund};

fn raised(report: &Report) -> Vec<(AlertKind, Severity)> {
    report.alerts.iter().map(|alert| (alert.kind, alert.severity)).collect()
}

/// The refund is owed to "new", which was named in this way after the payment.
fn redirected(purpose: Purpose, is_sent: bool, is_approved: bool) -> Report {
    let wallets = Vec::from_iter((purpose == Purpose::Successor).then(|| rotation("ann", "new", 50)));
    let mut facts = refunded(wallets, &Vec::from_iter(is_sent.then(|| transfer("shop", "new", 10, 200))));
    facts.evidence.clock = Some(at(300));
    facts.refunds[0].destination = Some(address("new"));
    facts.orders[0].refund_to = (purpose == Purpose::RefundTo).then(|| address("new"));
    let of = match purpose {
        Purpose::Successor => Nominator::Wallet(address("ann")),
        Purpose::RefundTo => Nominator::Order("o".into()),
        Purpose::Destination => Nominator::Refund("r".into()),
    };
    let (key, why, nonce, expires_at, signature) = Default::default();
    let approval = Confirmation { by: ConfirmedBy::Approval, at: at(250), key, why, nonce, expires_at, signature };
    let confirmed = is_approved.then_some(approval);
    facts.parties.nominations.insert(Nomination {
        of,
        purpose,
        address: address("new"),
        named_at: at(50),
        named_by: None,
        confirmed,
    });
    books(facts)
}

#[test]
fn an_address_named_after_the_payment_is_unverified_before_and_after_sending_until_it_is_approved() {
    for &purpose in Purpose::ALL {
        let alerted = |severity| vec![(AlertKind::RefundUnverifiedDestination, severity)];
        assert_eq!(raised(&redirected(purpose, false, false)), alerted(Severity::Warning), "{purpose}");

        let sent = redirected(purpose, true, false);
        let (verdict, checks) = judge_refund(&sent.refunds[0]);
        assert_eq!(
            (raised(&sent), verdict, checks.unwrap().destination),
            (alerted(Severity::Critical), Verdict::Mismatch, false)
        );

        let approved = redirected(purpose, true, true);
        assert_eq!((raised(&approved), judge_refund(&approved.refunds[0]).0), (vec![], Verdict::Found), "{purpose}");
    }
}

#[test]
fn a_sender_that_nothing_names_is_not_called_checked() {
    let sender_check = |from| {
        let mut facts = refunded(vec![], &[transfer(from, "ann", 10, 200)]);
        facts.refunds[0].tx_hash = Some(hash(200));
        let (verdict, checks) = judge_refund(&books(facts).refunds[0]);
        (verdict, checks.unwrap().sender)
    };
    assert_eq!([sender_check("shop"), sender_check("anyone")], [(Verdict::Found, Some(true)), (Verdict::Found, None)]);
}

#[test]
fn a_transfer_over_two_days_before_the_approval_needs_a_claim_or_a_decision() {
    let status = |approved_at, tx_hash| {
        let mut facts = refunded(vec![], &[transfer("shop", "ann", 10, 200)]);
        facts.refunds = vec![Refund { tx_hash, ..refund("r", "o", 10, approved_at) }];
        let book = books(facts).refunds.remove(0).book;
        (book.status, book.awaits_decision)
    };
    assert_eq!(status(200 + 2 * DAY, None), (RefundStatus::Settled, false));
    assert_eq!(status(201 + 2 * DAY, None), (RefundStatus::Pending, true));
    assert_eq!(status(201 + 2 * DAY, Some(hash(200))), (RefundStatus::Settled, false));
}

#[test]
fn a_duplicate_that_went_back_before_the_approval_is_put_to_a_person() {
    let book = |approved_at| {
        let mut facts = refunded(vec![], &[transfer("ann", "shop", 10, 6), transfer("shop", "ann", 10, 200)]);
        facts.refunds = vec![refund("r", "o", 10, approved_at)];
        books(facts).refunds.remove(0).book
    };
    assert_eq!(book(260).status, RefundStatus::Settled);
    assert_eq!((book(DAY).status, book(DAY).awaits_decision), (RefundStatus::Pending, true));
}

#[test]
fn a_missing_refund_is_not_to_be_sent_to_an_address_in_doubt() {
    let mut elsewhere = refunded(vec![], &[]);
    elsewhere.refunds[0].destination = Some(address("thief"));
    for facts in [elsewhere, refunded(vec![rotation("ann", "ann2", 50)], &[])] {
        let alerts = books(facts).alerts;
        let missing = alerts.iter().find(|alert| alert.kind == AlertKind::RefundMissing).unwrap();
        assert!(missing.message.contains("Do not have it sent") && !missing.message.contains("Send it"), "{missing:?}");
    }
}

#[test]
fn a_missing_refund_names_a_strangers_equal_transfer_in_place_of_the_advice_to_send() {
    let message = |amounts: &[u64]| {
        let sent = Vec::from_iter(
            amounts.iter().rev().zip(0..).map(|(&amount, age)| transfer("petty cash", "ann", amount, 200 - age)),
        );
        books(refunded(vec![], &sent)).alerts.remove(0).message
    };
    for amounts in [&[10][..], &[1, 9], &[10, 3]] {
        let message = message(amounts);
        assert!(message.contains("not known as ours") && !message.contains("Send it"), "{message}");
    }
    assert!(message(&[10]).contains(&hash(200).to_string()) && message(&[9]).contains("Send it"));
}

#[test]
fn refunds_that_add_up_to_more_than_was_paid_are_raised_on_the_one_too_many() {
    let mut facts = refunded(vec![], &[]);
    facts.refunds = vec![refund("r1", "o", 6, 100), refund("r2", "o", 6, 101)];
    facts.evidence.clock = Some(at(102));
    let [alert] = &books(facts).alerts[..] else { panic!("not one alert") };
    assert_eq!(
        (alert.kind, alert.refund_id.as_deref(), alert.amount),
        (AlertKind::RefundExceedsPayment, Some("r2"), Some(tokens(2)))
    );
}
