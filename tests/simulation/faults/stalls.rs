//! `watcher_stalled` names the real cause. A database that hangs is in the end-to-end tests.

use super::*;

async fn stall(rig: &Rig) -> Option<String> {
    rig.open_alerts(AlertKind::WatcherStalled).await.pop().map(|alert| alert.message)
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
async fn a_database_that_is_busy_with_commits_is_not_blamed_for_a_head_that_has_stopped() {
    let mut rig = following("", 1).await;
    let head = rig.world().chain.head();
    rig.world().quirks[0].head_stuck_at = Some(head);
    rig.run(10, 30).await;
    rig.post(vec![order("later", "bob", "shop", 5, 400)], vec![], vec![]).await;

    let long_commit = rig.engine.read().await.unwrap();
    tokio::time::timeout(Duration::from_secs(2), rig.step(Monitor)).await.expect("the monitor waited for the writer");
    drop(long_commit);
    let trouble = rig.workers.watcher.trouble().unwrap();
    assert!(trouble.contains("their head has stopped"), "{trouble}");
}

#[tokio::test(start_paused = true)]
async fn the_default_pace_is_no_stall_even_past_a_node_that_stops() {
    let mut rig = following("poll_interval = '100s'", 2).await;
    let head = rig.world().chain.head();
    rig.world().quirks[0].head_stuck_at = Some(head);
    for second in 1..=600 {
        rig.pass(1).await;
        if second % 100 == 0 {
            rig.step(Head).await;
        }
        rig.step(Monitor).await;
        assert_eq!(stall(&rig).await, None, "after {second} s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_stops_serving_logs_is_named_with_the_method_and_the_cure() {
    let mut rig = following("", 1).await;
    rig.world().quirks[0] = Quirks::of(BASE_PUBLIC);
    rig.run(5, 30).await;
    let message = stall(&rig).await.unwrap();
    assert!(message.contains("node 1 does not serve eth_getLogs") && message.contains("--rpc-url"), "{message}");
    rig.world().quirks[0] = sound();
    rig.run(3, 30).await;
    assert_eq!((stall(&rig).await, rig.workers.watcher.trouble()), (None, None));
}

#[tokio::test(start_paused = true)]
async fn a_backfill_that_gets_nowhere_is_a_stall_though_the_head_moves() {
    let stuck = Quirks { head_stuck_at: Some(START_BLOCK), outage_percent: 100, ..Quirks::of(BLOCKSCOUT_FREE) };
    let narrow = Quirks { most_blocks: Some(10), too_large: Some("too wide"), ..sound() };
    let mut rig = arriving_late(vec![narrow, Quirks::of(BLOCKSCOUT_FREE)], []).await;
    rig.step(Survey).await;
    rig.world().quirks[1] = stuck;
    rig.run(16, 10).await;
    let message = stall(&rig).await.unwrap();
    assert!(message.contains("the backfill has made no progress") && message.contains("index 1"), "{message}");
    assert!(rig.status().scanned_block > Some(rig.world().chain.head() - 100));
    rig.world().quirks[1] = Quirks::of(BLOCKSCOUT_FREE);
    rig.run(3, 10).await;
    assert_eq!(stall(&rig).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_host_clock_is_named_and_a_node_that_is_syncing_is_not_taken_for_one() {
    let mut rig = following("", 1).await;
    rig.host_clock_lead = 3 * 86_400;
    for _ in 0..20 {
        rig.world().chain.mine(3_000);
        rig.host_clock_lead -= 600;
        rig.run(1, 10).await;
        assert_eq!(stall(&rig).await, None);
    }
    rig.run(15, 10).await;
    let message = stall(&rig).await.unwrap();
    assert!(message.starts_with("This host's clock is about 3 days ahead of the chain's"), "{message}");
    rig.host_clock_lead = 0;
    rig.run(1, 10).await;
    assert_eq!(stall(&rig).await, None);
}
