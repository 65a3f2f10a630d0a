//! Whole runs, each chosen by a seed. `SETTLEWATCH_SEEDS=17..18` replays seed 17.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use serde_json::{Value, json};
use settlewatch_core::domain::{
    AlertKind, BASE, Confirmation, ConfirmedBy, Log, Nominator, Outcome, Receipt, RefundStatus, Report, Timestamp,
    Transfer, decode_transfers, forwarders,
};
use settlewatch_core::matching::{Evidence, reconcile};
use settlewatch_core::testing::{START_BLOCK, address, at};
use settlewatch_testkit::node::Quirks;
use settlewatch_testkit::providers::profiles::{self, BLOCKSCOUT_FREE, Profile};

use super::rig::Worker::{Audit, Backfill, Escrow, Head, Lookups, Observer, Proofs, Survey};
use super::rig::{Rig, SAFE_LAG};
use super::stories::{APART, Happening, Plot, contracts, timeline};
use super::truth::{Blocks, Truth};
use crate::engine::commands::nominations::Approve;

const WORDINGS: [Option<&str>; 4] = [
    Some("query exceeds max block range"),
    Some("no backend is currently healthy to serve traffic"),
    Some("backend response too large"),
    None,
];

/// `may_lack_history` is for a node that has another behind it.
fn quirks(random: &mut Rng, may_lack_history: bool) -> Quirks {
    let mut sometimes = |most: u64| if random.u8(..3) == 0 { random.u64(1..=most) } else { 0 };
    let some = |value: u64, least: u64| (value > 0).then_some(value + least);
    let history = u64::from(may_lack_history);
    Quirks {
        lag_blocks: 1 + sometimes(400) + sometimes(5),
        lag_percent: sometimes(50) as u8,
        lags_for_logs_only: sometimes(1) > 0,
        refuses_past_head: sometimes(1) > 0,
        old_branch_percent: sometimes(30) as u8,
        tip_without_logs_percent: sometimes(70) as u8,
        index_broken_before: history * some(sometimes(1_000), START_BLOCK).unwrap_or(0),
        pruned_before: history * some(sometimes(1_000), START_BLOCK).unwrap_or(0),
        state_blocks: some(sometimes(500), 0),
        most_blocks: some(sometimes(2_000), 100),
        most_addresses: some(sometimes(4), 0).map(|most| most as usize),
        most_results: some(sometimes(30), 5).map(|most| most as usize),
        too_large: WORDINGS[sometimes(3) as usize],
        cuts_at: some(sometimes(10), 20).map(|most| most as usize),
        cut_keeps_newest: sometimes(1) > 0,
        pads_logs: sometimes(1) > 0,
        receipts_count_logs_from: sometimes(50),
        zero_hash_percent: sometimes(10) as u8,
        keeps_orphaned_logs: sometimes(1) > 0,
        head_stuck_at: some(history * sometimes(1) * sometimes(3_000), START_BLOCK),
        safe_stuck_at_zero: history * sometimes(1) * sometimes(1) > 0,
        safe_jitter_blocks: sometimes(100),
        rate_limit_percent: sometimes(20) as u8,
        outage_percent: sometimes(8) as u8,
        other_chain: history * sometimes(1) * sometimes(1) > 0,
        index_lag_seconds: sometimes(20),
        ..Quirks::default()
    }
}

/// One node or two, the last of which can serve the job. In half of the runs they are providers, and may have an
/// explorer beside them.
fn nodes(random: &mut Rng) -> Vec<Quirks> {
    let mut nodes = Vec::from_iter(random.bool().then(|| quirks(random, true)));
    nodes.push(quirks(random, false));
    if random.bool() {
        return nodes;
    }
    // Runs are not long enough for a plan to be renewed.
    let plan = |profile: Profile| Some(Profile { allowance: None, ..profile });
    let has_explorer = random.u8(..3) == 0;
    let serves_alone =
        |profile: &Profile| !profile.keeps_no_history && profile.log_blocks.is_none_or(|(most, _)| most > 0);
    let last = nodes.len() - 1;
    for (place, node) in nodes.iter_mut().enumerate() {
        // An explorer stands in for logs only beside a node that has old state.
        let is_helped = has_explorer && node.state_blocks.is_none();
        let fits =
            |profile: &Profile| place < last || serves_alone(profile) || (is_helped && profile.state_blocks.is_none());
        node.profile = plan(random.choice(Vec::from_iter(profiles::NODES.into_iter().filter(fits))).unwrap());
    }
    nodes.extend(has_explorer.then(|| Quirks { profile: plan(BLOCKSCOUT_FREE), ..quirks(random, false) }));
    nodes
}

/// Every transfer on the chain, straight from the model.
fn true_transfers(rig: &Rig) -> Vec<Transfer> {
    let filter = json!({"fromBlock": format!("{START_BLOCK:#x}"), "toBlock": "latest"});
    let world = rig.world();
    let answer = world.chain.answer(&json!({"jsonrpc": "2.0", "id": 1, "method": "eth_getLogs", "params": [filter]}));
    let logs: Vec<Log> = serde_json::from_value(answer["result"].clone()).unwrap();
    let time_of = |log: &Log| Ok(Timestamp::from_seconds(world.chain.time_ms(log.block_number.0) / 1000).unwrap());
    let operations = Vec::from_iter(logs.iter().filter_map(Log::user_operation));
    let mut transfers = decode_transfers(logs, &BASE, |_| true, time_of).unwrap();
    for transaction in transfers.chunk_by_mut(|a, b| a.tx_hash == b.tx_hash) {
        let forwarders = forwarders(transaction.iter(), &operations);
        transaction.iter_mut().for_each(|transfer| transfer.leg = Some(transfer.leg_among(&forwarders, &operations)));
    }
    transfers
}

/// What `reconcile` makes of the records so far and the chain's transfers up to a time.
async fn oracle(rig: &Rig, until: Timestamp) -> Report {
    let mut facts = rig.engine.snapshot().await.unwrap().into_facts(&[]);
    facts.transfers = true_transfers(rig);
    facts.transfers.retain(|transfer| transfer.timestamp <= until);
    let mined = |transfer: &Transfer| {
        (transfer.tx_hash, Receipt::Mined { block_number: None, timestamp: transfer.timestamp, reverted: false })
    };
    let receipts = facts.transfers.iter().map(mined).collect();
    facts.evidence = Evidence { is_complete: true, clock: facts.evidence.clock, receipts, ..Evidence::default() };
    reconcile(facts, &rig.config.policy)
}

/// For a failure's message: some transfers that are on the chain and not on record, and the nodes' faults.
async fn unseen(rig: &Rig) -> String {
    let on_record = rig.engine.snapshot().await.unwrap().transfers;
    let unseen = true_transfers(rig).into_iter().filter(|real| on_record.iter().all(|known| known.id != real.id));
    let lines: String = unseen.take(3).map(|transfer| format!("\nnot on record: {transfer:?}")).collect();
    format!("{lines}\n{:?}\n{:?}", rig.status(), rig.world().quirks)
}

/// No refund is newly called missing that came in time, and none is settled by a transfer that is not on the chain.
/// Every `found` and every `send` is true.
async fn check_on_the_way(rig: &Rig, truth: &mut Truth, refund_ids: &BTreeSet<String>, missing: &mut BTreeSet<String>) {
    let open: BTreeSet<String> =
        rig.open_alerts(AlertKind::RefundMissing).await.into_iter().filter_map(|alert| alert.refund_id).collect();
    let newly_missing: Vec<String> = open.difference(missing).cloned().collect();
    *missing = open;
    let position = rig.engine.view(|state| state.position).await.unwrap();
    // Between a reorg and the poll that finds it, the books are rightly those of the old branch.
    let Some(position) =
        position.filter(|position| rig.world().chain.hash(position.proven.number) == position.proven.hash.0)
    else {
        return;
    };
    let blocks = Blocks::read(rig).await.unwrap();

    for id in newly_missing {
        let due_at = rig.refund_view(&id).await.unwrap().refund.due_at.unwrap();
        let story = truth.stories.iter().find(|story| story.refund_id == id).unwrap();
        if story.plot.is_some_and(Plot::is_apart) {
            let back =
                story.returned_in(&blocks).filter(|&back| blocks.of(story.paying).is_some_and(|paid| paid < back));
            let is_late = |back| rig.world().chain.time_ms(back) / 1000 > due_at.seconds().unsigned_abs();
            assert!(back.is_none_or(is_late), "{id} is falsely missing{}", unseen(rig).await);
            continue;
        }
        let is_overdue = |report: Report| {
            report.refunds.iter().any(|view| view.refund.id == id && view.book.status == RefundStatus::Overdue)
        };
        // The newest second is past the deadline, and its logs may be yet to appear.
        let before_newest = (position.proven.time - std::time::Duration::from_secs(1)).max(due_at);
        assert!(
            is_overdue(oracle(rig, due_at).await)
                || is_overdue(oracle(rig, before_newest).await)
                || is_overdue(oracle(rig, position.proven.time).await),
            "{id} is falsely missing{}",
            unseen(rig).await
        );
    }
    for id in refund_ids {
        let book = rig.refund(id).await;
        for part in book.matches.iter().filter(|part| part.is_final && part.outcome == Some(Outcome::Received)) {
            assert!(
                rig.world().chain.transactions().any(|(_, tx)| tx.hash == part.tx_hash.0),
                "{id} is settled by a transfer off the chain"
            );
        }
    }
    truth.check_found(rig, &blocks).await;
    truth.check_sends(rig, &blocks).await;
}

/// Each observed wallet has the sends that the chain has, over the blocks that are said to be read.
async fn check_wallet_activity(rig: &Rig) {
    let (evidence, transfers) = (rig.engine.snapshot().await.unwrap().evidence, true_transfers(rig));
    for (address, known) in &evidence.wallets {
        // Of a paused wallet no block is said to be read, and no send may be kept.
        let through = evidence.observed.filter(|_| !known.is_paused).map(|through| through.block);
        let read = Some(known.coverage.after_block + 1)..=through;
        let sent = transfers.iter().filter(|sent| sent.from == *address && read.contains(&sent.block_number));
        let sent = Vec::from_iter(sent.map(|sent| (sent.block_number, sent.tx_hash)));
        let kept = known.activity.flows_until(u64::MAX).iter().filter(|flow| flow.is_send());
        let mut kept = Vec::from_iter(kept.map(|flow| (Some(flow.at.block), flow.tx_hash)));
        // A send that a reorg removed still shows that someone held the key, so no header is spent on it.
        kept.retain(|send| sent.contains(send) || !rig.world().quirks.iter().any(|node| node.keeps_orphaned_logs));
        assert_eq!(kept, sent, "the sends of {address}{}", unseen(rig).await);
    }
}

/// The parts of the books that do not depend on where they were read from. The oracle cannot tell the stories that
/// stand apart, so of those only what was paid is kept.
fn essence(mut report: Report) -> BTreeMap<String, Value> {
    let apart: Vec<_> = report.orders.extract_if(.., |view| view.order.payee == address(APART)).collect();
    let is_apart = |id: &String| apart.iter().any(|view| view.order.id == *id);
    report.refunds.retain(|view| !is_apart(&view.refund.order_id));
    report
        .alerts
        .retain(|alert| !alert.order_id.as_ref().is_some_and(is_apart) && alert.address != Some(address(APART)));
    let paid = apart.iter().map(|view| (view.order.id.clone(), json!(view.book.paid)));
    let parts = |matches: &[settlewatch_core::domain::Match]| {
        json!(
            matches
                .iter()
                .map(|part| json!([part.transfer_id, part.amount, part.rule, part.outcome, part.is_final]))
                .collect::<Vec<_>>()
        )
    };
    let orders = report.orders.iter().map(|view| {
        (
            view.order.id.clone(),
            json!([view.book.status, parts(&view.book.matches), parts(&view.book.undeclared_refunds)]),
        )
    });
    let refunds = report
        .refunds
        .iter()
        .map(|view| (view.refund.id.clone(), json!([view.book.status, parts(&view.book.matches)])));
    let alerts = report
        .alerts
        .iter()
        .map(|alert| (alert.id.clone(), json!([alert.kind, alert.severity, alert.order_id, alert.amount])));
    orders.chain(refunds).chain(alerts).chain(paid).collect()
}

async fn expected_essence(rig: &Rig, truth: &Truth) -> BTreeMap<String, Value> {
    let mut expected = essence(oracle(rig, Timestamp::MAX).await);
    for story in truth.stories.iter().filter(|story| story.plot.is_some_and(Plot::is_apart)) {
        let is_paid = rig.world().chain.transactions().any(|(_, tx)| tx.hash == story.paying.0);
        // A transfer that a reorg has put off for too long pays nothing, which the oracle can tell.
        if story.plot != Some(Plot::FromContract) {
            expected.insert(story.order_id.clone(), json!(if is_paid { story.amount } else { Default::default() }));
        }
    }
    expected
}

/// Returns the calls that were made, and the answers that were given.
async fn run(seed: u64, reorders_rows: bool) -> (Vec<(usize, String, Value)>, Truth) {
    let mut random = Rng::with_seed(seed);
    let nodes = nodes(&mut random);
    // Escrow events have no index, and a narrow node cannot keep up with them in so few steps.
    let is_wide = |profile: Profile| profile.log_blocks.is_none_or(|(most, _)| most >= 500);
    let serves_events = nodes.iter().filter(|node| !node.is_explorer()).all(|node| node.profile.is_none_or(is_wide));
    let confirmations = random.choice(["'safe'", "'finalized'", "1", "12"]).unwrap();
    let interval = random.choice(["1s", "100s"]).unwrap();
    let settings = format!("confirmations = {confirmations}\npoll_interval = '{interval}'");
    let mut rig = Rig::inferring(seed, &settings, nodes).await;
    if reorders_rows {
        rig.reorder_rows().await;
    }
    rig.world().chain.log_timestamps = random.u8(..4) > 0;
    // The daemon may start long after the first payments.
    let mut down_until = if random.bool() { random.u64(..600) } else { 0 };
    rig.world().chain.contracts.extend(contracts().map(|contract| contract.0));
    let (happenings, mut truth) = timeline(&mut random, serves_events);
    let mut happenings = happenings.into_iter().peekable();
    let (mut refund_ids, mut missing, mut dropped) = (BTreeSet::new(), BTreeSet::new(), Vec::new());

    while happenings.peek().is_some() || !dropped.is_empty() {
        rig.pass(random.u64(..20)).await;
        while let Some((_, happening)) = happenings.next_if(|(second, _)| *second <= rig.now()) {
            match happening {
                Happening::Send(tx) => rig.world().chain.include(tx),
                Happening::Approve(id, address) => {
                    let (why, nonce, expires_at, signature) = Default::default();
                    let (by, key) = (ConfirmedBy::Approval, Some("second".to_owned()));
                    let approval = Confirmation { by, at: at(rig.now()), key, why, nonce, expires_at, signature };
                    rig.engine.apply(Approve { of: Nominator::Refund(id), address, approval }).await.unwrap();
                }
                Happening::Post(orders, refunds, wallets) => {
                    refund_ids.extend(refunds.iter().map(|refund| refund.id.clone()));
                    rig.post(orders, refunds, wallets).await;
                }
            }
        }
        dropped.pop().filter(|_| random.u8(..5) > 0).into_iter().for_each(|tx| rig.world().chain.include(tx));
        match random.u8(..40) {
            0 => dropped.extend(rig.reorg(random.u64(..=5 * rig.now()).min(1_500)).into_iter().take(6)),
            1 | 2 => dropped.extend(rig.reorg(random.u64(..SAFE_LAG).min(5 * rig.now())).into_iter().take(6)),
            3 => {
                rig.restart().await;
                down_until = rig.now() + random.u64(..100);
            }
            _ => {}
        }
        for _ in 0..if rig.now() < down_until { 0 } else { random.u8(..7) } {
            let workers = [
                Head, Head, Head, Head, Backfill, Backfill, Lookups, Lookups, Proofs, Observer, Observer, Escrow,
                Escrow, Survey,
            ];
            rig.step(random.choice(workers).unwrap()).await;
            check_on_the_way(&rig, &mut truth, &refund_ids, &mut missing).await;
        }
    }

    // The faults go on while every deadline passes, and until the daemon has caught up.
    let end = at(rig.now() + 600);
    let mut differences = String::new();
    for round in 0..400 {
        rig.pass(if round < 20 { 40 } else { 10 }).await;
        for worker in [Survey, Head, Head, Backfill, Lookups, Proofs, Observer, Escrow]
            .into_iter()
            .chain((round % 10 == 9).then_some(Audit))
        {
            rig.step(worker).await;
            check_on_the_way(&rig, &mut truth, &refund_ids, &mut missing).await;
        }
        if rig.status().caught_up && rig.status().as_of > Some(end) {
            let (stored, expected) = (essence(rig.report().await), expected_essence(&rig, &truth).await);
            if stored == expected {
                check_wallet_activity(&rig).await;
                return (std::mem::take(&mut rig.world().calls), truth);
            }
            let differing = stored.keys().chain(expected.keys()).filter(|key| stored.get(*key) != expected.get(*key));
            differences = differing
                .take(3)
                .map(|key| format!("\n{key}: {} for {}", json!(stored.get(key)), json!(expected.get(key))))
                .collect();
            // Only a claim's next look-up, or an audit, may still be outstanding.
            let alerts = rig.report().await.alerts;
            let alerts = Vec::from_iter(alerts.iter().filter(|alert| differences.contains(&alert.id)));
            assert!(round < 120, "the books differ from the chain's:{differences}\n{alerts:?}{}", unseen(&rig).await);
        }
    }
    panic!("it never caught up: {}{differences}{}", rig.workers.watcher.pool.trouble(), unseen(&rig).await);
}

fn alone<T>(run: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap().block_on(run)
}

#[test]
fn seeds_end_with_the_books_of_the_chain() {
    let range = std::env::var("SETTLEWATCH_SEEDS").unwrap_or("0..40".into());
    let (first, end) = range.split_once("..").expect("SETTLEWATCH_SEEDS is a range, such as 0..2000");
    let (next, end) = (AtomicU64::new(first.parse().unwrap()), end.parse::<u64>().unwrap());
    let (count, answered) = (end - next.load(Ordering::Relaxed), Mutex::new(Truth::default()));
    let work = || {
        let seeds = std::iter::from_fn(|| Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&seed| seed < end));
        let fails = |&seed: &u64| {
            let thread = std::thread::Builder::new().name(format!("seed {seed}"));
            let Ok((_, truth)) = thread.spawn(move || alone(run(seed, false))).unwrap().join() else { return true };
            let mut answered = answered.lock().unwrap();
            answered.found.extend(truth.found);
            answered.sent.extend(truth.sent);
            false
        };
        seeds.filter(fails).collect::<Vec<_>>()
    };
    let failed: Vec<u64> = std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..std::thread::available_parallelism().unwrap().get()).map(|_| scope.spawn(work)).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");

    // Else a daemon that never said either would pass.
    let Truth { found, sent, .. } = answered.into_inner().unwrap();
    for plot in Plot::ALL.into_iter().filter(|plot| plot.can_be_refunded() && count >= 40) {
        let is_never_found = matches!(plot, Plot::LeftInForwarder | Plot::FromUnrecordedWallet);
        assert!(sent.contains(&plot) && (found.contains(&plot) || is_never_found), "{plot:?}: {sent:?}, {found:?}");
    }
}

/// Each takes a path that few seeds do.
#[test]
fn rare_seeds_end_with_the_books_of_the_chain() {
    for (seed, path) in [
        (227, "a wallet of ours is known only from what a payer received"),
        (346, "a gateway refuses a trace twice, an hour apart"),
        (471, "a rival order is paid by a transfer that a reorg removed"),
        (480, "the node drops a block's state before the observer gets there"),
        (1460, "the node has dropped a wallet's state by the time of each round"),
        (1637, "an escrow's log has no block hash"),
        (1644, "a rival order's history is still being read"),
        (1958, "two transfers that a reorg removed cancel out in a balance"),
    ] {
        println!("seed {seed}: {path}");
        alone(run(seed, false));
    }
}

/// A database may change its plans at any time, so no call may depend on an order of rows that was left open.
#[test]
fn a_seed_replays_call_for_call() {
    for seed in 0..3 {
        let (first, second) = (alone(run(seed, false)).0, alone(run(seed, true)).0);
        let same = first.iter().zip(&second).take_while(|(one, other)| one == other).count();
        let parting =
            |calls: &[(usize, String, Value)]| json!(calls[same.saturating_sub(3)..calls.len().min(same + 3)]);
        assert!(first == second, "seed {seed} took two paths:\n{}\n{}", parting(&first), parting(&second));
    }
}
