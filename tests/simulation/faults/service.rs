//! Nodes that stop, fork or refuse, and what is asked of them.

use super::*;
use crate::engine::commands::records::AmendRefund;

#[tokio::test(start_paused = true)]
async fn a_stopped_head_or_a_safe_block_at_zero_leads_to_the_next_node() {
    let stuck = Quirks { head_stuck_at: Some(START_BLOCK + 365), ..sound() };
    for quirks in [stuck, Quirks { safe_stuck_at_zero: true, ..sound() }] {
        let mut rig = following("", 2).await;
        rig.world().quirks[0] = quirks;
        rig.pass(5).await;
        rig.world().chain.include(repayment());
        assert_settles_with_no_alarm(&mut rig, 12).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_month_of_downtime_skips_no_block_and_undoes_its_reorg() {
    let mut rig = following("", 1).await;
    let dropped = rig.reorg(330);
    assert_eq!(dropped.len(), 1, "the payment, which was final, should have left the chain");
    rig.world().chain.include(transfer("payment again", "ann", "shop", 10));
    rig.pass(100).await;
    rig.world().chain.include(repayment());
    rig.pass(30 * 86_400).await;
    rig.restart().await;
    assert_settles_with_no_alarm(&mut rig, 16).await;
    assert_eq!(rig.report().await.orders[0].book.matches[0].tx_hash, hash("payment again"));
    assert_eq!(rig.open_alerts(AlertKind::MatchReorged).await[0].tx_hash, Some(hash("payment")));
}

#[tokio::test(start_paused = true)]
async fn a_reorg_below_the_first_block_seen_undoes_a_receipt_from_there() {
    let mut rig = Rig::new(0, "confirmations = 1", vec![sound()]).await;
    rig.pass(12).await;
    rig.world().chain.include(payment());
    rig.pass(60).await;
    rig.world().chain.include(transfer("routed", "router", "ann", 10));
    rig.pass(20).await;
    let claimed = Refund { tx_hash: Some(hash("routed")), ..refund("r", "o", 10, 60) };
    rig.post(vec![order("o", "ann", "shop", 10, 10)], vec![claimed], vec![]).await;
    // The receipt and its header are read before any backfill has left an anchor below them.
    for worker in [Head, Head, Head, Lookups, Lookups] {
        rig.step(worker).await;
    }
    assert_eq!(rig.transfers_on_record().await, 1);
    assert_eq!(rig.reorg(150).len(), 1);
    rig.run(30, 10).await;
    assert_eq!(rig.refund("r").await.status, RefundStatus::Overdue);
    assert_eq!(rig.open_alerts(AlertKind::RefundMissing).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn rate_limits_are_waited_out() {
    let mut rig = arriving_late(vec![Quirks { rate_limit_percent: 50, ..sound() }], [repayment()]).await;
    assert_settles_with_no_alarm(&mut rig, 25).await;
}

#[tokio::test(start_paused = true)]
async fn the_rest_of_a_partly_refused_batch_is_kept() {
    let mut rig = following("", 1).await;
    rig.world().quirks[0].calls_per_batch = Some(2);
    rig.world().chain.include(repayment());
    assert_settles_with_no_alarm(&mut rig, 6).await;
}

#[tokio::test(start_paused = true)]
async fn a_reorg_that_only_moves_a_stranded_refund_keeps_its_alert_open() {
    let mut rig = following("", 1).await;
    rig.post(vec![], vec![], vec![settlewatch_core::testing::rotation("ann", "ann2", 30)]).await;
    rig.world().chain.include(repayment());
    rig.run(8, 5).await;
    let dropped = rig.reorg(250);
    dropped.into_iter().for_each(|tx| rig.world().chain.include(tx));
    for _ in 0..8 {
        rig.run(1, 2).await;
        assert_eq!(rig.open_alerts(AlertKind::RefundStaleWallet).await.len(), 1);
    }
    assert_eq!(
        (rig.refund("r").await.status, rig.open_alerts(AlertKind::MatchReorged).await),
        (RefundStatus::Stranded, vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn a_refund_from_a_bridge_is_found_by_its_deposit_receipt() {
    let mut rig = following("", 1).await;
    rig.world().chain.include(transfer("deposit", "bridge", "ann", 10));
    let claim = |refund: &Refund, _: &settlewatch_core::domain::Network| {
        Ok(Refund { tx_hash: Some(hash("deposit")), ..refund.clone() })
    };
    rig.engine.apply(AmendRefund("r".into(), claim)).await.unwrap();
    assert_settles_with_no_alarm(&mut rig, 10).await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_node_is_left_and_returned_to() {
    let mut rig = following("", 2).await;
    let last_node = |rig: &Rig| rig.world().calls.last().unwrap().0;
    for (outage_percent, node) in [(100, 1), (0, 0)] {
        rig.world().quirks[0].outage_percent = outage_percent;
        rig.run(3, 5).await;
        assert_eq!(last_node(&rig), node);
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_on_another_chain_is_asked_nothing_else() {
    let mut rig = arriving_late(
        vec![Quirks { other_chain: true, ..sound() }, Quirks { refuses_batches: true, ..sound() }],
        [repayment()],
    )
    .await;
    assert_settles_with_no_alarm(&mut rig, 8).await;
    assert!(rig.world().calls.iter().all(|(node, method, _)| *node == 1 || method == "eth_chainId"));
}

#[tokio::test(start_paused = true)]
async fn a_polls_calls_do_not_grow_with_its_addresses() {
    for (settings, wallets) in [("", 10), ("", 1_500), ("confirmations = 300", 10), ("confirmations = 300", 1_500)] {
        let mut rig = following(settings, 1).await;
        // As on Base, where no block is final before its second reading.
        rig.world().chain.safe_lag = 300;
        rig.post(
            vec![],
            vec![],
            (0..wallets).map(|index| Wallet { role: Role::Ours, ..wallet(&index.to_string()) }).collect(),
        )
        .await;
        rig.run(4, 1).await;
        for poll in 0..8 {
            let signed = Tx::new(hash(poll).0).authorization(USDC, address("bob").0, hash(poll).0);
            rig.world().chain.include(signed.transfer(USDC, address("bob").0, address("shop").0, 5));
            rig.pass(15).await;
            rig.world().calls.clear();
            rig.step(Head).await;
            let calls = rig.world().calls.len();
            // Three headers, two queries beside a witness, and the payer's authorization beside another.
            assert!(calls <= 8, "{calls} calls with {wallets} wallets and {settings:?}");
        }
        assert_eq!(
            rig.engine.snapshot().await.unwrap().transfers.iter().filter(|found| found.nonce.is_some()).count(),
            8
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_rate_limit_of_our_own_is_kept() {
    let mut rig =
        arriving_late(vec![Quirks { most_blocks: Some(20), too_large: Some("too wide"), ..sound() }], []).await;
    rig.run(3, 0).await;
    let (before, started) = (rig.world().calls.len(), tokio::time::Instant::now());
    for _ in 0..20 {
        rig.step(Backfill).await;
    }
    let made = (rig.world().calls.len() - before) as u64;
    assert!(
        made > 200 && started.elapsed() >= Duration::from_millis(made - 10),
        "{made} calls in {:?}",
        started.elapsed()
    );
}
