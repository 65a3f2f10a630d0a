//! Nodes that limit, cut or falsify their answers.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_range_limit_is_learnt_whatever_its_wording() {
    for too_large in [
        Some("ranges over 500 blocks are not supported"),
        Some("no backend is currently healthy to serve traffic"),
        None,
    ] {
        let mut rig = arriving_late(vec![Quirks { most_blocks: Some(500), too_large, ..sound() }], [repayment()]).await;
        assert_settles_with_no_alarm(&mut rig, 16).await;
        assert!(calls(&rig, "eth_getLogs") < 400, "{} calls for 70 ranges, each way", calls(&rig, "eth_getLogs"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_backfill_reports_before_it_has_made_many_calls() {
    let mut rig =
        arriving_late(vec![Quirks { most_blocks: Some(10), too_large: Some("too wide"), ..sound() }], []).await;
    rig.run(2, 0).await;
    rig.step(Head).await;
    rig.world().calls.clear();
    // Its estimate comes with the second step.
    rig.step(Backfill).await;
    rig.step(Backfill).await;
    assert!((20..300).contains(&calls(&rig, "eth_getLogs")), "{} calls", calls(&rig, "eth_getLogs"));
}

#[tokio::test(start_paused = true)]
async fn a_filter_limit_is_learnt() {
    let mut rig = arriving_late(
        vec![Quirks { most_addresses: Some(3), too_large: Some("invalid params"), ..sound() }],
        [repayment()],
    )
    .await;
    rig.post(vec![], vec![], (0..20).map(|index| Wallet { role: Role::Ours, ..wallet(&index.to_string()) }).collect())
        .await;
    assert_settles_with_no_alarm(&mut rig, 20).await;
}

#[tokio::test(start_paused = true)]
async fn one_block_over_the_result_cap_is_read_from_its_receipts() {
    let flood = (0..50).fold(Tx::new(hash("flood").0), |tx, index| dust(index)(tx));
    let mut rig = arriving_late(
        vec![Quirks { most_results: Some(10), too_large: Some("too many results"), ..sound() }],
        [flood, repayment()],
    )
    .await;
    assert_settles_with_no_alarm(&mut rig, 12).await;
    assert_eq!(rig.transfers_on_record().await, 52);
}

#[tokio::test(start_paused = true)]
async fn an_answer_cut_short_loses_nothing() {
    for cut_keeps_newest in [false, true] {
        let drips = (0..90).map(|index| dust(index)(Tx::new(hash(index).0)));
        let mut rig =
            arriving_late(vec![Quirks { cuts_at: Some(25), cut_keeps_newest, ..sound() }], drips.chain([repayment()]))
                .await;
        assert_settles_with_no_alarm(&mut rig, 12).await;
        assert_eq!(rig.transfers_on_record().await, 92);
    }
}

#[tokio::test(start_paused = true)]
async fn repeated_removed_and_unasked_logs_do_not_count() {
    let mut rig = arriving_late(vec![Quirks { pads_logs: true, ..sound() }], [repayment()]).await;
    assert_settles_with_no_alarm(&mut rig, 8).await;
    assert_eq!(rig.transfers_on_record().await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_log_with_two_indexes_is_one_transfer() {
    let mut rig = Rig::new(0, "", vec![Quirks { receipts_count_logs_from: 7, ..sound() }]).await;
    rig.pass(12).await;
    rig.world().chain.include(payment());
    rig.world().chain.include(repayment());
    rig.pass(100).await;
    let claimed = Refund { tx_hash: Some(hash("repayment")), ..refund("r", "o", 10, 60) };
    rig.post(vec![order("o", "ann", "shop", 10, 10)], vec![claimed], vec![]).await;
    for worker in [Head, Head, Head, Lookups] {
        rig.step(worker).await;
    }
    assert_eq!(rig.transfers_on_record().await, 1, "the receipt should have come first");
    assert_settles_with_no_alarm(&mut rig, 6).await;
    assert_eq!(rig.transfers_on_record().await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_log_from_a_block_that_is_not_on_the_chain_settles_nothing() {
    let mut rig = following("", 1).await;
    rig.world().quirks[0].keeps_orphaned_logs = true;
    rig.world().chain.mine(3);
    rig.world().chain.include(repayment());
    rig.reorg(2);
    for worker in [Head, Head, Head, Head, Lookups, Head, Head, Lookups] {
        rig.pass(5).await;
        rig.step(worker).await;
        assert_ne!(rig.refund("r").await.status, RefundStatus::Settled);
    }
    assert_eq!(rig.refund("r").await.matches, []);
}

#[tokio::test(start_paused = true)]
async fn stranded_money_is_passed_on_only_by_a_transfer_that_is_on_the_chain() {
    for (depth, status) in [(0, RefundStatus::Settled), (2, RefundStatus::Stranded)] {
        let mut rig = arriving_late(vec![sound()], [repayment()]).await;
        rig.world().quirks[0].keeps_orphaned_logs = true;
        rig.world().chain.include(transfer("forward", "ann", "ann2", 10));
        rig.reorg(depth);
        rig.pass(600).await;
        rig.post(vec![], vec![], vec![settlewatch_core::testing::rotation("ann", "ann2", 30)]).await;
        for _ in 0..10 {
            rig.run(1, 10).await;
            assert!(status == RefundStatus::Settled || rig.refund("r").await.status != RefundStatus::Settled);
            assert!(status == RefundStatus::Stranded || rig.open_alerts(AlertKind::RefundStaleWallet).await.is_empty());
        }
        assert_eq!(rig.refund("r").await.status, status);
    }
}

#[tokio::test(start_paused = true)]
async fn a_log_with_a_zero_hash_is_not_believed() {
    let mut rig = following("", 1).await;
    rig.world().quirks[0].zero_hash_percent = 100;
    rig.world().chain.include(repayment());
    rig.run(4, 2).await;
    assert_eq!(rig.refund("r").await.matches, []);
    rig.world().quirks[0] = sound();
    assert_settles_with_no_alarm(&mut rig, 6).await;
}

#[tokio::test(start_paused = true)]
async fn a_head_that_the_log_backend_lacks_does_not_shrink_the_range() {
    let mut rig = following("", 1).await;
    rig.world().quirks[0] =
        Quirks { lag_blocks: 2, lag_percent: 100, lags_for_logs_only: true, refuses_past_head: true, ..sound() };
    rig.run(6, 1).await;
    rig.world().quirks[0] = sound();
    rig.world().calls.clear();
    rig.pass(290).await;
    rig.step(Head).await;
    assert_eq!(calls(&rig, "eth_getLogs"), 2, "1,450 blocks should still be one query each way");
}
