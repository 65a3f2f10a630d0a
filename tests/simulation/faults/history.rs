//! Nodes that lack blocks, logs or state.

use settlewatch_testkit::providers::number;

use super::*;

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
    tokio::time::advance(Duration::from_secs(1)).await;
    rig.run(4, 0).await;
    assert_eq!(rig.refund("r").await.status, RefundStatus::Settled);
}

#[tokio::test(start_paused = true)]
async fn a_broken_index_is_shown_up_by_a_bloom_and_another_node_is_asked() {
    let broken = Quirks { index_broken_before: START_BLOCK + 10_000, state_blocks: Some(100), ..sound() };
    let mut rig = arriving_late(vec![broken, Quirks { state_blocks: Some(100), ..sound() }], [repayment()]).await;
    assert_settles_with_no_alarm(&mut rig, 8).await;
    let is_old_balance = |(_, method, params): &(usize, String, serde_json::Value)| {
        method == "eth_call" && number(&params[1]) < Some(START_BLOCK + 10_000)
    };
    assert!(!rig.world().calls.iter().any(is_old_balance), "it should not have come to a second look");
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
    let read_after = rig.engine.view(|state| state.watches.coverage[&address("shop")].after_block).await.unwrap();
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
