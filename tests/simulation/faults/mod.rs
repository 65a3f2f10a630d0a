//! One test for each way in which nodes misbehave. WebSocket and HTTP faults are in the end-to-end tests.

mod answers;
mod history;
mod indexes;
mod late_logs;
mod pace;
mod service;
mod stalls;
mod traces;

use std::time::Duration;

use settlewatch_core::domain::{AbsenceProof, AlertKind, History, OrderStatus, Refund, RefundStatus, Role, Wallet};
use settlewatch_core::matching::check::CheckVerdict;
use settlewatch_core::testing::{START_BLOCK, address, hash, order, refund, wallet};
use settlewatch_devchain::{Tx, USDC};
use settlewatch_testkit::node::Quirks;
use settlewatch_testkit::providers::profiles::{
    ALCHEMY_FREE, BASE_PUBLIC, BLOCKSCOUT_FREE, DRPC, INFURA_FREE, Profile, TENDERLY,
};

use super::rig::Worker::{Backfill, Head, Lookups, Monitor, Observer, Survey};
use super::rig::{Rig, transfer};

fn sound() -> Quirks {
    Quirks::default()
}

fn payment() -> Tx {
    transfer("payment", "ann", "shop", 10)
}

fn repayment() -> Tx {
    transfer("repayment", "shop", "ann", 10)
}

async fn post_records(rig: &Rig) {
    rig.post(vec![order("o", "ann", "shop", 10, 10)], vec![refund("r", "o", 10, 60)], vec![]).await;
}

/// A daemon that is following the chain, with a paid order whose refund is approved and not yet sent.
async fn following(settings: &str, nodes: usize) -> Rig {
    following_on(settings, vec![sound(); nodes]).await
}

async fn following_on(settings: &str, nodes: Vec<Quirks>) -> Rig {
    let mut rig = Rig::new(0, settings, nodes).await;
    post_records(&rig).await;
    rig.run(6, 2).await;
    rig.world().chain.include(payment());
    rig.run(6, 10).await;
    rig
}

/// A daemon that starts an hour after the payment and whatever these add, and gets the records then.
async fn arriving_late(nodes: Vec<Quirks>, later: impl IntoIterator<Item = Tx>) -> Rig {
    let rig = Rig::new(0, "", nodes).await;
    rig.pass(12).await;
    rig.world().chain.include(payment());
    rig.pass(60).await;
    later.into_iter().for_each(|tx| rig.world().chain.include(tx));
    rig.pass(3_600).await;
    post_records(&rig).await;
    rig
}

async fn assert_settles_with_no_alarm(rig: &mut Rig, rounds: u32) {
    for _ in 0..rounds {
        rig.run(1, 10).await;
        assert_eq!(rig.open_alerts(AlertKind::RefundMissing).await, []);
    }
    let report = rig.report().await;
    assert_eq!(
        (report.orders[0].book.status, report.refunds[0].book.status),
        (OrderStatus::Paid, RefundStatus::Settled)
    );
    assert_eq!(report.alerts, []);
}

fn calls(rig: &Rig, method: &str) -> usize {
    rig.world().calls.iter().filter(|(_, called, _)| called == method).count()
}

fn dust(index: u32) -> impl Fn(Tx) -> Tx {
    move |tx| tx.transfer(USDC, address(&format!("dust {index}")).0, address("shop").0, 1)
}

/// The verdict before sending refund `r`, and its reasons.
async fn check(rig: &Rig) -> (CheckVerdict, Vec<String>) {
    let answer = rig.check("o", "r").await;
    (answer.verdict, answer.reasons.into_iter().map(|reason| reason.code).collect())
}
