//! One test for each way in which nodes misbehave. WebSocket and HTTP faults are in the end-to-end tests.

use std::time::Duration;

use super::node::Quirks;
use super::rig::{Rig, transfer};
use crate::devchain::{Tx, USDC};
use crate::domain::{AbsenceProof, AlertKind, History, OrderStatus, Refund, RefundStatus, Role, Wallet};
use crate::testing::{START_BLOCK, address, hash, order, refund, wallet};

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
    let mut rig = Rig::new(0, settings, vec![sound(); nodes]).await;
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

async fn transfers_on_record(rig: &Rig) -> usize {
    rig.engine.snapshot().await.unwrap().transfers.len()
}

#[tokio::test(start_paused = true)]
async fn blocks_past_the_answering_backends_head_do_not_count_as_scanned() {
    let mut rig = following("confirmations = 1", 1).await;
    rig.world().quirks[0] = Quirks { lag_blocks: 100, lag_percent: 100, lags_for_logs_only: true, ..sound() };
    rig.world().chain.include(repayment());
    let block = rig.world().chain.head();
    rig.run(8, 1).await;
    assert!(rig.status().scanned_block < Some(block));
    rig.world().quirks[0] = sound();
    assert_settles_with_no_alarm(&mut rig, 4).await;
}

#[tokio::test(start_paused = true)]
async fn logs_that_appear_late_in_the_newest_block_are_found() {
    let mut rig = following("confirmations = 1", 1).await;
    rig.world().quirks[0].tip_without_logs_percent = 100;
    rig.world().chain.include(repayment());
    rig.run(4, 0).await;
    rig.world().quirks[0] = sound();
    rig.run(4, 0).await;
    assert_eq!(rig.refund("r").await.status, RefundStatus::Settled);
}

#[tokio::test(start_paused = true)]
async fn a_broken_index_is_shown_up_by_a_bloom_and_another_node_is_asked() {
    let broken = Quirks { index_broken_before: START_BLOCK + 10_000, state_blocks: Some(100), ..sound() };
    let mut rig = arriving_late(vec![broken, Quirks { state_blocks: Some(100), ..sound() }], [repayment()]).await;
    assert_settles_with_no_alarm(&mut rig, 8).await;
    assert_eq!(calls(&rig, "eth_call"), 0, "it should not have come to a second look");
}

#[tokio::test(start_paused = true)]
async fn a_broken_index_that_no_bloom_shows_up_is_caught_by_balances() {
    let mut rig =
        arriving_late(vec![Quirks { index_broken_before: START_BLOCK + 10_000, ..sound() }], [repayment()]).await;
    rig.world().is_busy = false;
    assert_settles_with_no_alarm(&mut rig, 10).await;
}

#[tokio::test(start_paused = true)]
async fn pruned_history_comes_from_another_node() {
    let mut rig =
        arriving_late(vec![Quirks { pruned_before: START_BLOCK + 10_000, ..sound() }, sound()], [repayment()]).await;
    assert_settles_with_no_alarm(&mut rig, 8).await;
}

#[tokio::test(start_paused = true)]
async fn history_that_no_node_has_is_unknown_and_the_head_is_still_followed() {
    let mut rig = arriving_late(vec![Quirks { pruned_before: START_BLOCK + 10_000, ..sound() }], []).await;
    rig.run(60, 1).await;
    let book = rig.refund("r").await;
    assert_eq!((book.status, book.history), (RefundStatus::Pending, History::Unknown));
    assert!(rig.status().caught_up && rig.status().scanned_block > Some(rig.world().chain.head() - 20));
    let read_after = rig.engine.view(|state| state.coverage()[&address("shop")].after_block).await.unwrap();
    assert_eq!(read_after, START_BLOCK + 9_999, "all that the node has should be read");
}

#[tokio::test(start_paused = true)]
async fn a_missing_refund_says_which_proof_it_has() {
    let no_state = Quirks { state_blocks: Some(100), ..sound() };
    let unexplained = Quirks { balances_drop_at: Some(START_BLOCK + 500), ..sound() };
    for (quirks, proof) in [
        (sound(), AbsenceProof::Balance),
        (no_state, AbsenceProof::SecondReading),
        (unexplained, AbsenceProof::BalanceDisagrees),
    ] {
        let mut rig = arriving_late(vec![quirks], []).await;
        rig.run(10, 1).await;
        let proofs: Vec<_> =
            rig.open_alerts(AlertKind::RefundMissing).await.into_iter().map(|alert| alert.proof).collect();
        assert_eq!(proofs, [Some(proof)]);
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_old_state_a_second_node_finds_what_the_first_missed() {
    let no_state = Quirks { state_blocks: Some(100), ..sound() };
    let mut rig = arriving_late(
        vec![Quirks { index_broken_before: START_BLOCK + 10_000, ..no_state.clone() }, no_state],
        [repayment()],
    )
    .await;
    rig.world().is_busy = false;
    rig.run(12, 1).await;
    assert_eq!(rig.refund("r").await.status, RefundStatus::Settled);
}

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
    rig.step(0).await;
    rig.world().calls.clear();
    // Its estimate comes with the second step.
    rig.step(1).await;
    rig.step(1).await;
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
    assert_eq!(transfers_on_record(&rig).await, 52);
}

#[tokio::test(start_paused = true)]
async fn an_answer_cut_short_loses_nothing() {
    for cut_keeps_newest in [false, true] {
        let drips = (0..90).map(|index| dust(index)(Tx::new(hash(index).0)));
        let mut rig =
            arriving_late(vec![Quirks { cuts_at: Some(25), cut_keeps_newest, ..sound() }], drips.chain([repayment()]))
                .await;
        assert_settles_with_no_alarm(&mut rig, 12).await;
        assert_eq!(transfers_on_record(&rig).await, 92);
    }
}

#[tokio::test(start_paused = true)]
async fn repeated_removed_and_unasked_logs_do_not_count() {
    let mut rig = arriving_late(vec![Quirks { pads_logs: true, ..sound() }], [repayment()]).await;
    assert_settles_with_no_alarm(&mut rig, 8).await;
    assert_eq!(transfers_on_record(&rig).await, 2);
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
    for worker in [0, 0, 0, 2] {
        rig.step(worker).await;
    }
    assert_eq!(transfers_on_record(&rig).await, 1, "the receipt should have come first");
    assert_settles_with_no_alarm(&mut rig, 6).await;
    assert_eq!(transfers_on_record(&rig).await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_log_from_a_block_that_is_not_on_the_chain_settles_nothing() {
    let mut rig = following("", 1).await;
    rig.world().quirks[0].keeps_orphaned_logs = true;
    rig.world().chain.mine(3);
    rig.world().chain.include(repayment());
    rig.reorg(2);
    for worker in [0, 0, 0, 0, 2, 0, 0, 2] {
        rig.pass(5).await;
        rig.step(worker).await;
        assert_ne!(rig.refund("r").await.status, RefundStatus::Settled);
    }
    assert_eq!(rig.refund("r").await.matches, []);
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
    rig.pass(300).await;
    rig.step(0).await;
    assert_eq!(calls(&rig, "eth_getLogs"), 2, "1,500 blocks should still be one query each way");
}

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
async fn a_stall_says_which_it_is_and_makes_nothing_overdue() {
    let stuck = Quirks { head_stuck_at: Some(START_BLOCK + 365), ..sound() };
    let cases = [
        (stuck, "their head has stopped"),
        (Quirks { safe_stuck_at_zero: true, ..sound() }, "\"safe\" block has stopped"),
        (Quirks { outage_percent: 100, ..sound() }, ": node 1 "),
    ];
    for (quirks, words) in cases {
        let mut rig = following("", 1).await;
        rig.world().quirks[0] = quirks;
        rig.run(70, 30).await;
        let stalled = rig.open_alerts(AlertKind::WatcherStalled).await;
        assert!(stalled[0].message.contains(words), "{}", stalled[0].message);
        assert_eq!(rig.refund("r").await.status, RefundStatus::Pending);
        rig.world().quirks[0] = sound();
        rig.run(6, 30).await;
        assert_eq!(
            (rig.open_alerts(AlertKind::WatcherStalled).await, rig.refund("r").await.status),
            (vec![], RefundStatus::Overdue)
        );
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
    for worker in [0, 0, 0, 2, 2] {
        rig.step(worker).await;
    }
    assert_eq!(transfers_on_record(&rig).await, 1);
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
    rig.post(vec![], vec![], vec![crate::testing::rotation("ann", "ann2", 30)]).await;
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
    let claimed = rig.engine.change(|state| {
        state.amend_refund("r", |refund| Ok(Refund { tx_hash: Some(hash("deposit")), ..refund.clone() }))
    });
    claimed.await.unwrap().unwrap();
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
async fn a_poll_makes_at_most_five_calls() {
    for (settings, wallets) in [("", 10), ("", 1_500), ("confirmations = 12", 10), ("confirmations = 12", 1_500)] {
        let mut rig = following(settings, 1).await;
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
            rig.step(0).await;
            let calls = rig.world().calls.len();
            assert!(calls <= 5, "{calls} calls with {wallets} wallets and {settings:?}");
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
        rig.step(1).await;
    }
    let made = (rig.world().calls.len() - before) as u64;
    assert!(
        made > 200 && started.elapsed() >= Duration::from_millis(made - 10),
        "{made} calls in {:?}",
        started.elapsed()
    );
}
