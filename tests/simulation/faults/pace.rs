//! Rate limits, batch limits and allowances, and which node is asked for what.

use settlewatch_chain::{End, Method, Priority, ReadRequest, Watched};
use settlewatch_core::domain::Scope;
use tokio::time::Instant;

use super::*;

/// How long the backfill of a day with 300 payments takes, on the paused clock.
async fn time_of_a_backfill(seed: u64, rate: u32, quirks: Quirks) -> Duration {
    let settings = format!(
        "chain = {{ requests_per_second = {rate}, start_block = {} }}\nwatch.addresses = ['{}']",
        START_BLOCK - 432_000,
        address("shop"),
    );
    let mut rig = Rig::with_config(seed, &settings, vec![quirks]).await;
    (1..=300).for_each(|sale| rig.world().chain.place(START_BLOCK - 1_400 * sale, transfer(sale, "ann", "shop", 1)));
    let started = Instant::now();
    while !rig.status().caught_up {
        let next = {
            let crate::engine::Session { state, db } = &mut rig.engine.read().await.unwrap();
            match (state.gaps().len(), crate::queries::observer::transfers_to_trace(state, db).await.unwrap().len()) {
                (1.., _) => Backfill,
                (0, 1..) => Lookups,
                (0, 0) => Head,
            }
        };
        rig.step(next).await;
        assert!(started.elapsed() < Duration::from_secs(86_400), "{:?}", rig.status());
    }
    assert_eq!(rig.transfers_on_record().await, 300);
    started.elapsed()
}

#[tokio::test(start_paused = true)]
async fn three_throttled_calls_in_ten_at_most_triple_a_backfill() {
    for (rate, profile) in [(25, TENDERLY), (1_000, TENDERLY), (25, ALCHEMY_FREE)] {
        let calm = Quirks::of(Profile { rate: None, ..profile });
        let unhindered = time_of_a_backfill(0, rate, calm.clone()).await;
        for (how, quirks) in [
            ("calls", Quirks { throttled_calls_percent: 30, ..calm.clone() }),
            ("requests", Quirks { throttled_requests_percent: 30, ..calm.clone() }),
        ] {
            let mut took = Duration::ZERO;
            for seed in 0..3 {
                took = took.max(time_of_a_backfill(seed, rate, quirks.clone()).await);
            }
            println!("{}, {rate} a second, throttled {how}: {took:?} for {unhindered:?}", profile.name);
            assert!(took > unhindered && took <= 3 * unhindered, "{took:?} for {unhindered:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_is_learnt_and_costs_neither_range_nor_health() {
    let five_a_second = Profile { rate: TENDERLY.rate.map(|(.., refusal)| (5, 5, refusal)), ..TENDERLY };
    let mut rig = following_on("", vec![Quirks::of(five_a_second)]).await;
    let mut catch_up = async |steps| {
        for _ in 0..steps {
            rig.pass(3_000).await;
            rig.step(Head).await;
            assert!(!rig.workers.watcher.pool.is_down());
        }
        let methods = rig.workers.watcher.pool.nodes[0].describe().methods;
        methods.into_iter().find(|report| report.method == Method::Logs).unwrap()
    };
    let (learnt, later) = (catch_up(5).await, catch_up(25).await);
    assert!(
        later.max_blocks == Some(1_000) && (150..600).contains(&later.calls_per_minute),
        "{}",
        later.calls_per_minute
    );
    let (throttled, calls) = (later.throttled - learnt.throttled, later.calls - learnt.calls);
    assert!(throttled * 5 < calls, "{throttled} of {calls} were throttled");
}

#[tokio::test(start_paused = true)]
async fn at_no_rate_does_the_head_or_a_backfill_starve() {
    for rate in [1, 2, 5, 25] {
        let rig = Rig::with_config(
            0,
            &format!("chain.requests_per_second = {rate}"),
            vec![Quirks::of(Profile { rate: None, ..TENDERLY })],
        )
        .await;
        let pool = &rig.workers.watcher.pool;
        let head = pool.nodes[0].session(Priority::Head).await.unwrap().latest().await.unwrap().anchor;
        let watched: Watched = [(address("shop"), Scope::All)].into_iter().collect();
        let keep_reading = async |priority, blocks, count: &mut u32| loop {
            let request = ReadRequest::new(&watched, (head.number - blocks, head.number), End::Newest, head);
            *count += u32::from(pool.read(priority, &request).await.is_ok());
        };
        let (mut polls, mut steps) = (0, 0);
        let both = async {
            tokio::join!(
                keep_reading(Priority::Head, 5, &mut polls),
                keep_reading(Priority::Background, 3_999, &mut steps)
            )
        };
        _ = tokio::time::timeout(Duration::from_secs(600) / rate, both).await;
        // Of 600 calls, a poll takes 6 and a step 15.
        assert!(polls >= 15 && steps >= 5, "{polls} polls and {steps} steps at {rate} a second");
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_is_too_large_is_split_and_later_ones_are_still_batches() {
    let mut rig = following_on("", vec![Quirks::of(DRPC)]).await;
    let pool = rig.workers.watcher.pool.clone();
    let head = rig.engine.view(|state| state.position.unwrap().proven).await.unwrap();
    let blocks = Vec::from_iter(head.number - 27..head.number);
    assert_eq!(Vec::from_iter(pool.headers(&blocks, head).await.unwrap().iter().map(|block| block.number)), blocks);

    // Only in one batch with its witness is a lagging backend's empty answer shown up.
    let lags = Quirks { lag_blocks: 400, lag_percent: 100, lags_for_logs_only: true, ..Quirks::of(DRPC) };
    rig.world().quirks[0] = lags;
    rig.run(2, 10).await;
    assert_eq!(rig.status().scanned_block, Some(head.number));
    let methods = pool.nodes[0].describe().methods;
    assert_eq!(methods.iter().find(|report| report.method == Method::Header).unwrap().max_batch, Some(3));
}

#[tokio::test(start_paused = true)]
async fn headers_come_from_one_node_and_logs_from_another_on_the_same_branch() {
    let mut rig = following_on("", vec![Quirks::of(BASE_PUBLIC), Quirks::of(TENDERLY)]).await;
    rig.world().chain.include(repayment());
    rig.reorg(1);
    rig.world().quirks[1].old_branch_percent = 100;
    rig.world().calls.clear();
    rig.run(3, 1).await;
    assert_ne!(rig.refund("r").await.status, RefundStatus::Settled);
    assert!(!rig.workers.watcher.read_up_to_head().await, "the node with the logs is behind, so no caller is answered");

    rig.world().quirks[1] = Quirks::of(TENDERLY);
    rig.world().chain.include(transfer("sent again", "shop", "ann", 10));
    assert_settles_with_no_alarm(&mut rig, 6).await;
    assert_eq!(rig.refund("r").await.matches[0].tx_hash, hash("sent again"));
    let calls = &rig.world().calls;
    assert!(calls.iter().all(|(node, method, _)| method != "eth_getLogs" || *node == 1));
    assert_eq!(calls.iter().rfind(|(.., params)| params[0] == "latest").unwrap().0, 0);
}

#[tokio::test(start_paused = true)]
async fn a_spent_allowance_is_reported_as_that_and_the_next_node_is_used() {
    for profile in [INFURA_FREE, ALCHEMY_FREE] {
        let mut rig = following_on("", vec![Quirks::of(profile), sound()]).await;
        rig.world().providers.get_mut(&0).unwrap().units = profile.allowance.unwrap().0;
        rig.world().chain.include(repayment());
        rig.world().calls.clear();
        assert_settles_with_no_alarm(&mut rig, 30).await;
        let problem = rig.workers.watcher.pool.nodes[0].describe().problem.unwrap();
        assert!(problem.starts_with("has spent its plan's allowance"), "{problem}");
        assert!(rig.world().calls.iter().filter(|(node, ..)| *node == 0).count() < 20);

        rig.world().providers.get_mut(&0).unwrap().units = 0;
        rig.run(10, 100).await;
        assert_eq!(rig.workers.watcher.pool.nodes[0].describe().problem, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_transfers_is_taken_in_several_commits_and_none_is_lost() {
    let mut rig = following("", 1).await;
    let before = rig.transfers_on_record().await;
    for number in 0..600 {
        rig.world().chain.include(transfer(number, "bob", "shop", 1));
        rig.world().chain.mine(u64::from(number % 2 == 0));
    }
    rig.pass(1).await;
    rig.step(Head).await;
    let first = rig.transfers_on_record().await - before;
    assert!((100..110).contains(&first), "the first commit took {first}");
    rig.run(12, 1).await;
    assert_eq!(rig.transfers_on_record().await - before, 600);
    rig.report().await;
}

#[tokio::test(start_paused = true)]
async fn a_flooded_range_is_read_in_shorter_ones_and_none_of_it_is_lost() {
    let rig = Rig::new(0, "", vec![sound()]).await;
    let (first, last) = (START_BLOCK - 1_000, START_BLOCK - 1);
    for block in first..=last {
        let flood = (0..21).fold(Tx::new(hash(block).0), |tx, index| dust(index)(tx));
        rig.world().chain.place(block, flood);
    }
    let pool = &rig.workers.watcher.pool;
    let head = pool.nodes[0].session(Priority::Head).await.unwrap().latest().await.unwrap().anchor;
    let watched: Watched = [(address("shop"), Scope::All)].into_iter().collect();
    let (mut next, mut sizes) = (first, Vec::new());
    while next <= last {
        let request = ReadRequest::new(&watched, (next, last), End::Oldest, head);
        let reading = pool.read(Priority::Head, &request).await.unwrap();
        assert_eq!(reading.first, next);
        sizes.push(reading.found.transfers.len());
        next = reading.last + 1;
    }
    assert_eq!(sizes, [10_500, 10_500]);
    assert_eq!(pool.nodes[0].describe().problem, None);
}
