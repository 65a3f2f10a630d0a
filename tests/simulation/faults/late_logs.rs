//! A log index that runs behind the headers, and the check before a refund is sent.

use super::*;

fn lagging() -> Quirks {
    Quirks { index_lag_seconds: 5, ..sound() }
}

fn already_refunded() -> (CheckVerdict, Vec<String>) {
    (CheckVerdict::Stop, vec!["already_refunded".to_owned()])
}

#[tokio::test(start_paused = true)]
async fn a_late_log_is_found_before_its_block_is_final() {
    let no_state = Quirks { state_blocks: Some(0), ..lagging() };
    for (settings, interval) in [("confirmations = 1", 1), ("", 1), ("poll_interval = '100s'", 100)] {
        for quirks in [lagging(), no_state.clone()] {
            let mut rig = following(settings, 1).await;
            rig.world().quirks[0] = quirks;
            rig.world().chain.include(repayment());
            let block = rig.world().chain.head();
            rig.run(1, 1).await;
            while rig.status().final_block < Some(block) {
                rig.run(1, interval).await;
            }
            assert_eq!(rig.transfers_on_record().await, 2, "{settings:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_payment_is_never_stored_without_its_nonce() {
    let mut rig = following("", 1).await;
    rig.world().quirks[0].tip_without_logs_percent = 50;
    for sale in 0..20 {
        let signed = Tx::new(hash(sale).0).authorization(USDC, address("bob").0, hash(sale).0);
        rig.world().chain.include(signed.transfer(USDC, address("bob").0, address("shop").0, 5));
        rig.step(Head).await;
        let transfers = rig.engine.snapshot().await.unwrap().transfers;
        assert!(transfers.iter().all(|paid| paid.from != address("bob") || paid.nonce.is_some()));
    }
    rig.run(1, 10).await;
    assert_eq!(rig.transfers_on_record().await, 21);
}

#[tokio::test(start_paused = true)]
async fn a_restart_does_not_lose_the_second_reading() {
    let mut rig = following("poll_interval = '100s'", 1).await;
    rig.world().quirks[0] = lagging();
    rig.world().chain.safe_lag = 300;
    rig.world().chain.include(repayment());
    rig.run(1, 1).await;
    assert_eq!(rig.transfers_on_record().await, 1);
    rig.restart().await;
    assert_settles_with_no_alarm(&mut rig, 8).await;
}

#[tokio::test(start_paused = true)]
async fn it_is_not_caught_up_while_a_balance_shows_that_something_is_missing() {
    let mut rig = following("confirmations = 1", 1).await;
    let block = rig.world().chain.head() + 2;
    rig.world().quirks[0].balances_drop_at = Some(block);
    rig.run(3, 1).await;
    assert!(!rig.status().caught_up && rig.status().final_block < Some(block));
    rig.run(5, 10).await;
    assert!(rig.status().caught_up && rig.status().final_block > Some(block));
}

#[tokio::test(start_paused = true)]
async fn a_check_reads_up_to_the_head_first() {
    let rig = following("poll_interval = '100s'", 1).await;
    assert_eq!(check(&rig).await, (CheckVerdict::Send, vec![]));
    rig.world().chain.include(repayment());
    assert_eq!(check(&rig).await, already_refunded());
}

#[tokio::test(start_paused = true)]
async fn a_check_finds_by_our_balance_a_refund_whose_log_is_late() {
    for state_blocks in [None, Some(128)] {
        for is_checked_before in [false, true] {
            let rig = following("poll_interval = '100s'", 1).await;
            rig.world().quirks[0] = Quirks { state_blocks, ..lagging() };
            rig.world().chain.safe_lag = 300;
            if is_checked_before {
                assert_eq!(check(&rig).await.0, CheckVerdict::Send);
            }
            rig.world().chain.include(repayment());
            rig.pass(1).await;
            assert_eq!(check(&rig).await, already_refunded(), "{state_blocks:?}, {is_checked_before}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_refund_is_not_hidden_by_a_late_payment_of_the_same_price() {
    let rig = following("poll_interval = '100s'", 1).await;
    rig.world().quirks[0] = lagging();
    rig.world().chain.safe_lag = 300;
    rig.world().chain.include(transfer("another sale", "bob", "shop", 10));
    rig.world().chain.include(repayment());
    assert_eq!(check(&rig).await, already_refunded());
}

#[tokio::test(start_paused = true)]
async fn a_late_refund_is_not_hidden_by_the_same_payer_buying_again() {
    let late = |profile| Quirks { index_lag_seconds: 15, ..Quirks::of(profile) };
    for nodes in [vec![late(TENDERLY)], vec![late(ALCHEMY_FREE)], vec![late(BASE_PUBLIC), late(BLOCKSCOUT_FREE)]] {
        for (seconds, is_chain_busy) in [(0, false), (3, true), (12, true), (20, true)] {
            let rig = following_on("poll_interval = '100s'", nodes.clone()).await;
            rig.world().chain.safe_lag = 300;
            rig.world().chain.include(repayment());
            rig.world().chain.include(transfer("another sale", "ann", "shop", 10));
            for block in 0..if is_chain_busy { 5 * seconds } else { 0 } {
                rig.world().chain.include(transfer(block, "eve", "mallory", 1));
            }
            assert_eq!(check(&rig).await, already_refunded(), "{nodes:?} after {seconds} s");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_does_not_say_send_while_nothing_explains_a_rise_at_the_destination() {
    let rig = following("poll_interval = '100s'", 1).await;
    rig.world().quirks[0] = Quirks { index_lag_seconds: 15, refuses_block_receipts: true, ..sound() };
    rig.world().chain.safe_lag = 300;
    rig.world().chain.include(repayment());
    rig.world().chain.include(transfer("another sale", "bob", "shop", 10));
    for _ in 0..2 {
        assert_eq!(check(&rig).await, (CheckVerdict::Review, vec!["balance_unproven".to_owned()]));
    }
    rig.pass(20).await;
    assert_eq!(check(&rig).await, already_refunded());
}

#[tokio::test(start_paused = true)]
async fn a_check_reads_few_balances_where_the_log_index_has_reached_the_head() {
    let rig = following("poll_interval = '100s'", 1).await;
    rig.world().chain.include(transfer("other traffic", "eve", "mallory", 1));
    let before = calls(&rig, "eth_call");
    assert_eq!(check(&rig).await.0, CheckVerdict::Send);
    assert!(calls(&rig, "eth_call") - before <= 10, "{} balances", calls(&rig, "eth_call") - before);
}

#[tokio::test(start_paused = true)]
async fn a_check_finds_a_refund_that_was_left_out_long_ago() {
    let mut rig = following("", 1).await;
    assert_eq!(check(&rig).await.0, CheckVerdict::Send);
    let block = rig.world().chain.head();
    rig.run(6, 10).await;
    rig.world().chain.place(block, repayment());
    assert_eq!(check(&rig).await, already_refunded());
}

#[tokio::test(start_paused = true)]
async fn a_check_does_not_say_send_without_a_balance_that_agrees() {
    let block = START_BLOCK + 200;
    let no_balances = Quirks { state_blocks: Some(0), ..sound() };
    for quirks in [Quirks { balances_drop_at: Some(block), ..sound() }, no_balances] {
        let rig = following("", 1).await;
        rig.world().quirks[0] = quirks;
        assert_eq!(check(&rig).await, (CheckVerdict::Review, vec!["balance_unproven".to_owned()]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_does_not_say_send_on_a_head_that_has_long_stood() {
    let rig = following("", 1).await;
    let head = rig.world().chain.head();
    rig.world().quirks[0].head_stuck_at = Some(head);
    rig.world().chain.include(repayment());
    rig.pass(300).await;
    assert_eq!(check(&rig).await, (CheckVerdict::Review, vec!["history_incomplete".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn a_payers_late_send_joins_its_activity() {
    let mut rig = Rig::inferring(0, "", vec![lagging()]).await;
    post_records(&rig).await;
    rig.pass(12).await;
    rig.world().chain.include(payment());
    for round in 0..20 {
        rig.pass(12).await;
        if round == 10 {
            rig.world().chain.include(transfer("elsewhere", "ann", "another shop", 1));
        }
        for worker in [Head, Backfill, Observer] {
            rig.step(worker).await;
        }
    }
    let activity = rig.observation("ann").await.unwrap().activity;
    let sends = Vec::from_iter(activity.flows_until(u64::MAX).iter().map(|flow| flow.tx_hash));
    assert_eq!(sends, [hash("payment"), hash("elsewhere")]);
}

#[tokio::test(start_paused = true)]
async fn a_payers_late_send_does_not_wait_for_the_next_round_of_wallets() {
    let mut rig = Rig::inferring(0, "poll_interval = '100s'", vec![lagging()]).await;
    rig.post(vec![order("o", "ann", "shop", 10, 10)], vec![], vec![]).await;
    rig.pass(12).await;
    rig.world().chain.include(payment());
    for round in 0..16 {
        rig.pass(12).await;
        if round == 10 {
            rig.world().chain.include(transfer("elsewhere", "ann", "another shop", 1));
            // A new start reads the wallets at once, as a caller's question does.
            rig.restart().await;
        }
        for worker in [Head, Backfill, Observer] {
            rig.step(worker).await;
        }
    }
    let activity = rig.observation("ann").await.unwrap().activity;
    assert_eq!(activity.flows_until(u64::MAX).last().map(|flow| flow.tx_hash), Some(hash("elsewhere")));
}

#[tokio::test(start_paused = true)]
async fn a_second_reading_does_not_bring_back_what_a_reorg_removed() {
    let mut rig = following("", 1).await;
    rig.world().quirks[0].keeps_orphaned_logs = true;
    rig.world().chain.safe_lag = 300;
    rig.world().chain.include(transfer("orphan", "bob", "shop", 7));
    rig.run(1, 1).await;
    assert_eq!(rig.transfers_on_record().await, 2);
    rig.reorg(10);
    rig.run(6, 10).await;
    assert_eq!(rig.transfers_on_record().await, 1);
}
