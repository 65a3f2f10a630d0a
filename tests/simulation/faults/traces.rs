//! Nodes that fail while a transfer is traced through its transaction.

use settlewatch_core::domain::Address;
use settlewatch_core::testing::tokens;

use super::*;
use crate::simulation::rig::Worker::Proofs;

/// Ann has paid for `o`, and its refund `r` has just gone to her through a batch contract.
async fn refunded_through_a_contract() -> Rig {
    let mut rig = Rig::new(1, "", vec![Quirks::default()]).await;
    rig.world().chain.contracts.insert(address("batch").0);
    rig.post(vec![order("o", "ann", "shop", 10, 0)], vec![refund("r", "o", 10, 5)], vec![]).await;
    rig.world().chain.include(transfer("pay", "ann", "shop", 10));
    rig.run(6, 10).await;
    let batch =
        transfer("batch", "shop", "batch", 10).transfer(USDC, address("batch").0, address("ann").0, tokens(10).units());
    rig.world().chain.include(batch);
    rig
}

#[tokio::test(start_paused = true)]
async fn legs_keep_their_order_where_receipts_number_logs_another_way() {
    let mut rig = Rig::new(1, "", vec![Quirks { receipts_count_logs_from: 47, ..Quirks::default() }]).await;
    rig.world().chain.contracts.insert(address("relay").0);
    rig.post(vec![order("o", "", "shop", 10, 0)], vec![], vec![]).await;
    let paid =
        transfer("pay", "ann", "relay", 10).transfer(USDC, address("relay").0, address("shop").0, tokens(10).units());
    rig.world().chain.include(paid);
    rig.run(6, 10).await;
    assert_eq!(rig.report().await.orders[0].book.paying_address(), Some(address("ann")));
}

/// Who is taken to have paid through a relay, after the node has had a fault for two hours and then recovered.
async fn payer_after(fault: Quirks) -> Option<Address> {
    let mut rig = Rig::new(1, "", vec![Quirks::default()]).await;
    rig.world().chain.contracts.insert(address("relay").0);
    rig.post(vec![order("o", "", "shop", 10, 0)], vec![], vec![]).await;
    rig.run(2, 1).await;
    let paid =
        transfer("pay", "ann", "relay", 10).transfer(USDC, address("relay").0, address("shop").0, tokens(10).units());
    rig.world().chain.include(paid);
    for _ in 0..6 {
        rig.pass(10).await;
        rig.step(Head).await;
    }
    rig.world().quirks[0] = fault;
    rig.run(120, 60).await;
    rig.world().quirks[0] = Quirks::default();
    rig.run(20, 10).await;
    rig.report().await.orders[0].book.paying_address()
}

#[tokio::test(start_paused = true)]
async fn a_trace_outlasts_a_long_outage_but_not_a_node_that_refuses_only_receipts() {
    assert_eq!(payer_after(Quirks { outage_percent: 100, ..Quirks::default() }).await, Some(address("ann")));
    assert_eq!(payer_after(Quirks { refuses_all_receipts: true, ..Quirks::default() }).await, Some(address("relay")));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_missing_or_sent_again_while_a_transfer_that_left_is_untraced() {
    let mut rig = refunded_through_a_contract().await;
    for _ in 0..40 {
        rig.pass(10).await;
        for worker in [Head, Backfill, Proofs] {
            rig.step(worker).await;
        }
    }
    assert_eq!(rig.report().await.alerts, []);
    assert_eq!(rig.check("o", "r").await.verdict, CheckVerdict::Stop);
    rig.run(3, 1).await;
    assert_eq!(rig.refund("r").await.status, RefundStatus::Settled);
}

#[tokio::test(start_paused = true)]
async fn an_old_payment_through_a_forwarder_raises_nothing_while_it_waits_for_its_trace() {
    let mut rig = Rig::new(1, "", vec![Quirks::default()]).await;
    rig.world().chain.contracts.insert(address("relay").0);
    let paid =
        transfer("pay", "ann", "relay", 10).transfer(USDC, address("relay").0, address("shop").0, tokens(10).units());
    rig.pass(10).await;
    rig.world().chain.include(paid);
    rig.run(3, 100).await;
    let orders = vec![order("o", "ann", "shop", 10, 10), order("unpaid", "bob", "shop", 7, 10)];
    rig.post(orders, vec![refund("r", "o", 10, 200)], vec![]).await;
    for worker in [Head, Backfill, Backfill, Head, Backfill] {
        rig.step(worker).await;
    }
    assert_eq!(rig.report().await.orders[0].book.status, OrderStatus::Expired);
    for kind in [AlertKind::PaymentMissing, AlertKind::RefundExceedsPayment] {
        assert_eq!(rig.open_alerts(kind).await, []);
    }

    rig.restart().await;
    rig.run(3, 1).await;
    assert_eq!(rig.report().await.orders[0].book.status, OrderStatus::Paid);
    let missing = rig.open_alerts(AlertKind::PaymentMissing).await;
    assert_eq!(Vec::from_iter(missing.iter().filter_map(|alert| alert.order_id.as_deref())), ["unpaid"]);
}

#[tokio::test(start_paused = true)]
async fn a_watcher_that_is_behind_the_nodes_state_still_traces() {
    let mut rig = refunded_through_a_contract().await;
    rig.pass(10).await;
    rig.step(Head).await;
    rig.world().quirks[0].state_blocks = Some(128);
    rig.pass(600).await;
    rig.step(Lookups).await;
    assert_eq!(rig.transfers_on_record().await, 3);
}
