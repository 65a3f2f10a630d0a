//! Real x402 payments, each with an order that is made up a few seconds before it.

use std::path::Path;

use fastrand::Rng;

use super::*;
use crate::domain::{Movement, Timestamp};

/// `None`, with a word, where the shared folder is absent.
#[expect(clippy::disallowed_methods, reason = "a test may read its data")]
fn payments() -> Option<Vec<Transfer>> {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    if !shared.exists() {
        eprintln!("SKIPPED: there is no ../shared folder");
        return None;
    }
    let text = std::fs::read_to_string(shared.join("data/x402/transfers.csv")).unwrap();
    let read = |line: &str| {
        let [time, hash, from, to, amount] = line.split(',').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let (tx_hash, from, to) = (hash.parse().unwrap(), from.parse().unwrap(), to.parse().unwrap());
        let movement = Movement { tx_hash, asset: Asset::Usdc, from, to, amount: amount.parse().unwrap() };
        movement.moves_money().then(|| movement.at(0, time.parse().unwrap()))
    };
    let mut payments = Vec::from_iter(text.lines().skip(1).filter_map(read));
    payments.sort_by_key(|payment| payment.id);
    payments.dedup_by_key(|payment| payment.id);
    Some(payments)
}

/// Each payment's order, and for `abandoned` in a hundred, an equal one from one to ten minutes before it.
fn reconciled(payments: Vec<Transfer>, abandoned: u8, names_payers: bool) -> Report {
    let (mut random, mut orders, template) = (Rng::with_seed(1), Vec::new(), order("", "", "shop", 1, 0));
    for payment in &payments {
        let made = |id: String, seconds| Order {
            id,
            payer: names_payers.then_some(payment.from),
            payee: payment.to,
            amount: payment.amount,
            created_at: payment.timestamp - Duration::from_secs(seconds),
            ..template.clone()
        };
        orders.push(made(format!("real {}", payment.id), random.u64(2..=8)));
        if random.u8(..100) < abandoned {
            orders.push(made(format!("abandoned {}", payment.id), random.u64(60..=600)));
        }
    }
    let mut facts = facts(orders, vec![], vec![], payments);
    facts.evidence.clock = Some(Timestamp::MAX);
    books(facts)
}

/// The share of the orders with this kind of id that are paid, in tenths of a percent.
fn paid_share(report: &Report, kind: &str) -> usize {
    let all = report.orders.iter().filter(|view| view.order.id.starts_with(kind)).count();
    1_000 * paid(report).iter().filter(|id| id.starts_with(kind)).count() / all
}

#[test]
fn under_a_tenth_of_abandoned_checkouts_are_called_paid() {
    let Some(payments) = payments() else { return };
    let report = reconciled(payments, 5, true);
    let (abandoned, real) = (paid_share(&report, "abandoned"), paid_share(&report, "real"));
    println!("of {} orders, {abandoned}‰ of the abandoned are paid, and {real}‰ of the real", report.orders.len());
    assert!(abandoned < 100 && real >= 990);
}

#[test]
fn with_no_payers_nineteen_in_twenty_are_paid_with_few_alerts() {
    let Some(payments) = payments() else { return };
    let report = reconciled(payments, 0, false);
    let uncertain = report.orders.iter().filter(|view| view.book.payer_uncertain).count();
    let (share, alerts) = (paid_share(&report, "real"), report.alerts.len());
    println!(
        "of {} orders, {share}‰ are paid, {uncertain} by uncertain payers, with {alerts} alerts",
        report.orders.len()
    );
    assert!(share >= 950 && alerts < 300);
}

#[test]
fn under_one_adopted_payment_in_twenty_is_a_possible_duplicate() {
    let Some(payments) = payments() else { return };
    let orders = payments.iter().map(|payment| Order::adopt(payment, Side::Sale)).collect();
    let mut times: foldhash::HashMap<_, Vec<_>> = foldhash::HashMap::default();
    payments.iter().for_each(|paid| times.entry((paid.from, paid.to, paid.amount)).or_default().push(paid.timestamp));
    let quick = |mut times: Vec<Timestamp>| {
        times.sort_unstable();
        times.windows(2).filter(|pair| pair[1].since(pair[0]).as_secs() <= 60).count()
    };
    let (all, repeats) = (payments.len(), times.into_values().map(quick).sum::<usize>());
    let mut facts = facts(orders, vec![], vec![], payments);
    facts.evidence.clock = Some(Timestamp::MAX);
    facts.parties.extend(facts.orders.iter().map(|order| order.payee), [], []);
    let flagged = books(facts).orders.iter().filter(|view| view.book.possible_duplicate_of.is_some()).count();
    println!("of {all} payments, {repeats} repeat one within a minute, and {flagged} are possible duplicates");
    assert!((all / 100..all / 20).contains(&flagged));
}
