//! Many transfers: a backfill reads them ahead and commits them in bounded steps, and a balance is spared them.

use settlewatch_core::testing::{START_BLOCK, address, order};
use settlewatch_testkit::node::Quirks;

use super::rig::Worker::{Backfill, Head, Lookups};
use super::rig::{Rig, transfer};
use crate::watcher::Crowded;

/// Twice what a step aims at in tests.
const LARGEST_STEP: usize = 400;

/// A daemon that starts to watch the shop this long after the last of its 1,200 payments, one a block.
async fn arriving_after(seconds: u64) -> Rig {
    let mut rig = Rig::new(0, "", vec![Quirks::default()]).await;
    (0..1_200).for_each(|payment| rig.world().chain.include(transfer(payment, "ann", "shop", 1)));
    rig.pass(seconds).await;
    rig.post(vec![order("o", "bob", "shop", 10, 10)], vec![], vec![]).await;
    for _ in 0..4 {
        rig.step(Head).await;
    }
    rig
}

#[tokio::test(start_paused = true)]
async fn steps_stay_small_where_quiet_blocks_give_way_to_busy_ones() {
    let mut rig = arriving_after(100).await;
    let mut before = 0;
    for _ in 0..12 {
        rig.step(Backfill).await;
        let now = rig.transfers_on_record().await;
        assert!(now - before <= LARGEST_STEP, "from {before} to {now}");
        before = now;
    }
    assert_eq!(before, 1_200);
    // No record explains these transfers, so each is traced.
    for _ in 0..14 {
        rig.step(Lookups).await;
    }
    assert!(rig.status().caught_up);
}

#[tokio::test(start_paused = true)]
async fn the_next_step_is_read_during_a_commit_and_not_again() {
    let mut rig = arriving_after(1).await;
    rig.step(Backfill).await;
    let first = rig.transfers_on_record().await;

    rig.world().quirks[0].outage_percent = 100;
    rig.step(Backfill).await;
    let second = rig.transfers_on_record().await;
    rig.step(Backfill).await;
    assert!(second > first);
    assert_eq!(rig.transfers_on_record().await, second);

    rig.world().quirks[0] = Quirks::default();
    rig.run(12, 1).await;
    assert_eq!(rig.transfers_on_record().await, 1_200);
}

#[tokio::test(start_paused = true)]
async fn what_was_read_ahead_of_a_reorg_is_not_stored() {
    let mut rig = arriving_after(1).await;
    rig.step(Backfill).await;

    let depth = rig.world().chain.head() - (START_BLOCK + 100);
    rig.reorg(depth);
    rig.run(20, 1).await;
    assert_eq!(rig.transfers_on_record().await, 100);
}

#[tokio::test(start_paused = true)]
async fn a_balance_is_spared_just_where_its_transfers_are_too_many() {
    let mut rig = Rig::new(0, "", vec![Quirks::default()]).await;
    rig.post(vec![order("o", "bob", "shop", 10, 10), order("m", "bob", "market", 10, 10)], vec![], vec![]).await;
    rig.run(4, 1).await;
    for number in 0..60 {
        let (from, to) = if number % 4 == 0 { ("shop", "ann") } else { ("ann", "shop") };
        rig.world().chain.include(transfer(number, from, to, 1));
    }
    // Beside these, the shop is not a busy address.
    for number in 60..120 {
        rig.world().chain.include(transfer(number, "ann", "market", 1));
    }
    // From so far away, what was sent and what was received are counted apart.
    for seconds in [1, 30_000] {
        rig.pass(seconds).await;
        rig.world().chain.include(transfer(format!("after {seconds}"), "ann", "shop", 1));
        rig.run(12, 1).await;
        let on_record = rig.engine.snapshot().await.unwrap().transfers;
        assert!(on_record.len() > 120);
        let (db, mut random) = (&mut rig.engine.read().await.unwrap().db, fastrand::Rng::with_seed(0));
        let crowded = [10, 25, 50, 70].map(|limit| (limit, Crowded::default()));
        for _ in 0..800 {
            let (limit, crowded) = random.choice(&crowded).unwrap();
            let (ours, after) = (address(random.choice(["shop", "market"]).unwrap()), START_BLOCK + random.u64(..160));
            let later = on_record.iter().filter(|moved| moved.block_number > Some(after));
            let count = later.filter(|moved| [moved.from, moved.to].contains(&ours)).count();
            let found = crowded.transfers(db, 0, ours, after, *limit).await.unwrap();
            assert_eq!(found.map(|all| all.len()), (count < *limit).then_some(count), "{limit} after {after}");
        }
    }
}
