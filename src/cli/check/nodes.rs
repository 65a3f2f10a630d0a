//! What each node can do, and what following the chain will cost with them.

use std::time::Duration;

use indicatif::{HumanCount, HumanDuration};
use settlewatch_chain::{
    Anchor, Confirmations, End, FREE_KEY_ADVICE, Fault, Method, Node, PROBE, Pool, Priority, ReadRequest, Session,
    Watched,
};
use settlewatch_core::domain::{Asset, Scope};
use tokio::time::{Instant, sleep, timeout_at};

use super::Checklist;
use crate::config::Config;
use crate::watcher::{BackfillStatus, HostClock};

/// A week of blocks: how far back an ordinary refund's proof looks.
const WEEK: u64 = 7 * 432_000;
/// A backfill is tried for about this long, to learn its pace.
const SAMPLE: Duration = Duration::from_secs(5);
const LONGEST_SAMPLE: Duration = Duration::from_secs(20);
/// Long enough for a healthy node's head to move into another second.
const TIME_FOR_NEW_BLOCKS: Duration = Duration::from_secs(2);

pub async fn check(list: &mut Checklist, config: &Config) -> anyhow::Result<()> {
    let pool = Pool::new(&config.chain)?;
    config.chain.public_nodes_notice().inspect(|notice| list.note("nodes", notice));
    pool.survey().await;
    let mut head = None;
    for node in &pool.nodes {
        match check_node(list, node, config).await {
            Ok(latest) => head = head.or(Some(latest)),
            // The other keyless endpoints make up for one that fails, and nobody chose it.
            Err(fault) if config.chain.uses_public_nodes => list.note(&name(node), fault),
            Err(fault) => list.fail(&name(node), format!("{fault}; {}", cure(&fault))),
        }
    }
    for index in pool.all().skip(pool.nodes.len()) {
        match index.problem() {
            Some(fault @ Fault::Spent(_)) => list.fail(&index.label, format!("{fault}; {}", cure(&fault))),
            Some(fault) => list.fail(&index.label, format!("{fault}; check its URL and key in chain.index_urls")),
            None => list.ok(&index.label, format!("lists an address's transfers with {}", Method::TokenTx)),
        }
    }
    if head.is_some() {
        check_balances(list, &pool).await;
    }
    match (pool.lack(), head) {
        (None, Some(head)) => check_costs(list, &pool, config, head).await,
        (Some(lack), _) if head.is_some() || config.chain.uses_public_nodes => list.fail("nodes", lack),
        _ => {}
    }
    Ok(())
}

fn name(node: &Node) -> String {
    node.public_host.as_ref().map_or_else(|| node.label.clone(), |host| format!("{} ({host})", node.label))
}

fn cure(fault: &Fault) -> &'static str {
    match fault {
        Fault::WrongChain { .. } => "correct chain.rpc_urls or chain.chain_id",
        Fault::RateLimited { .. } => "see what else uses its key, or use a larger plan",
        Fault::Spent(_) => "wait until it is renewed, use a larger plan, or add another node",
        _ => "check its URL in chain.rpc_urls, and that it is running",
    }
}

async fn check_node(list: &mut Checklist, node: &Node, config: &Config) -> Result<Anchor, Fault> {
    let (session, label) = (node.session(Priority::Background).await?, &name(node));
    let latest = session.latest().await?.anchor;
    list.ok(label, format!("is on {}, at block {}", node.network.name, latest.number));
    check_clock(list, &session, latest).await?;
    if let Confirmations::Tag(tag) = config.chain.confirmations {
        match session.tagged_header(tag).await {
            Ok(Some(header)) if header.anchor.number > 0 || latest.number < WEEK => {
                list.ok(
                    label,
                    format!("its \"{tag}\" block is {} s behind", latest.time.since(header.anchor.time).as_secs()),
                );
            }
            _ if config.chain.uses_public_nodes => list.note(label, format!("offers no \"{tag}\" block")),
            _ => list.fail(
                label,
                format!("offers no \"{tag}\" block; use another node, or set chain.confirmations to a count"),
            ),
        }
    }
    // A full batch shows up a limit on batches.
    session.headers_on(&[latest], &[latest.number; 9]).await?;
    list_abilities(list, node);

    let old_block = latest.number.saturating_sub(WEEK).max(1).min(latest.number);
    let logs = async { session.check_log_index(&session.header(old_block).await?).await };
    if let Err(fault @ Fault::Pruned) = logs.await {
        list.note(label, format!("{fault} (block {old_block}); older records need another node"));
    }
    if session.balance(Asset::Usdc, PROBE, old_block).await.is_err() {
        list.note(label, "has no week-old state, so it cannot prove by balances that no old transfer is missing");
    }
    Ok(latest)
}

/// A head that is far from the host's time is the clock's fault if it lies in the future, or moves at the usual pace.
async fn check_clock(list: &mut Checklist, session: &Session<'_>, first: Anchor) -> Result<(), Fault> {
    let mut clock = HostClock::default();
    clock.compare(crate::clock::now(), first.time);
    if !clock.is_off() {
        return Ok(());
    }
    sleep(TIME_FOR_NEW_BLOCKS).await;
    let latest = session.latest().await?.anchor;
    let keeps_pace = clock.compare(crate::clock::now(), latest.time) && latest.number > first.number;
    match clock.complaint().filter(|_| keeps_pace || latest.time > crate::clock::now()) {
        Some(complaint) => list.fail("clock", complaint),
        None => {
            let state = if latest.number > first.number { "is still syncing" } else { "has stopped" };
            list.note(
                &name(session.node),
                format!("its newest block is from {}, and it {state}", latest.time.minute()),
            );
        }
    }
    Ok(())
}

async fn check_balances(list: &mut Checklist, pool: &Pool) {
    let balance = pool.attempt(Priority::Background, &(), |session, ()| {
        Box::pin(async { session.balance(Asset::Usdc, PROBE, session.latest().await?.anchor.number).await })
    });
    if let Err(fault) = balance.await {
        let effect = "so a refund check can never say \"send\"; add a node that serves it";
        list.fail("nodes", format!("no balance can be read with {}, since a node {fault}, {effect}", Method::Call));
    }
}

fn list_abilities(list: &Checklist, node: &Node) {
    let label = &name(node);
    for report in node.describe().methods {
        let method = report.method;
        match (method, report.refusal, report.max_blocks) {
            (Method::Logs, Some(words), _) => list.note(label, format!("does not serve {method}: {words}")),
            (Method::Logs, None, Some(blocks)) => list.ok(
                label,
                format!("serves {method} in ranges of {} blocks, the widest that it took", HumanCount(blocks)),
            ),
            (Method::AssetTransfers, ..) if report.served == Some(true) => {
                list.ok(label, format!("lists an address's transfers with {method}"))
            }
            _ => {}
        }
        if let Some(depth) = report.refused_depth.filter(|_| method == Method::Logs) {
            list.note(label, format!("refuses {method} for blocks that are {} below the head", HumanCount(depth)));
        }
        if let Some(calls) = report.max_batch {
            list.note(label, format!("refuses a batch of ten calls, and has taken {calls} in one"));
        }
    }
}

async fn check_costs(list: &mut Checklist, pool: &Pool, config: &Config, head: Anchor) {
    let addresses = if config.watch.is_empty() { &[PROBE][..] } else { &config.watch };
    let watched: Watched = addresses.iter().map(|&address| (address, Scope::All)).collect();
    let whose = if config.watch.is_empty() { "one quiet address" } else { "the watched addresses" };
    if let Some(calls) = pool.calls_per_month(&config.chain, &watched, config.policy.wallets.infer) {
        let interval = humantime::format_duration(config.chain.poll_interval(pool.scans_widely()));
        list.ok(
            "cost",
            format!(
                "following {whose} every {interval} takes about {} calls a month, and each payment a few more",
                HumanCount(calls)
            ),
        );
    }
    match sample_backfill(pool, &watched, head).await {
        Ok(status) => {
            let time = HumanDuration(Duration::from_secs(status.remaining_seconds.unwrap_or(0).max(1)));
            let way = match status.by_index {
                true => format!(
                    "by an index, at one call for each transfer and {} calls a second",
                    config.chain.requests_per_second
                ),
                false => format!("by scanning with {}", Method::Logs),
            };
            let estimate = format!("a week of history for {whose} takes about {time}, {way}");
            match status.advice() {
                Some(_) => list.note("backfill", format!("{estimate}. An index takes seconds. {FREE_KEY_ADVICE}")),
                None => list.ok("backfill", estimate),
            }
        }
        Err(fault) => {
            list.note("backfill", format!("a week of history cannot be read, since a node {fault}. {FREE_KEY_ADVICE}"))
        }
    }
}

/// Reads back from the head as a backfill does, for a few seconds. Returns what the whole week would take.
async fn sample_backfill(pool: &Pool, watched: &Watched, head: Anchor) -> Result<BackfillStatus, Fault> {
    let (started, floor) = (Instant::now(), head.number.saturating_sub(WEEK));
    // A rate limit lets a first burst through, so the pace is taken from the later steps.
    let (mut since, mut reach, mut last, mut by_index) = (started, 0, head.number, false);
    while last > floor && (started.elapsed() < SAMPLE || reach == 0) {
        let step = async {
            let reading = pool
                .read(Priority::Background, &ReadRequest::new(watched, (floor + 1, last), End::Newest, head))
                .await?;
            pool.headers(&[reading.first - 1], head).await.map(|_| reading)
        };
        let reading = timeout_at(Instant::now() + LONGEST_SAMPLE, step).await.unwrap_or(Err(Fault::Timeout))?;
        (last, by_index) = (reading.first - 1, reading.agreement.is_some());
        (since, reach) =
            if started.elapsed() < SAMPLE / 2 { (Instant::now(), 0) } else { (since, reach + reading.full_reach) };
    }
    let rest = since.elapsed().mul_f64((last - floor) as f64 / reach.max(1) as f64);
    let remaining_seconds = Some((started.elapsed() + rest).as_secs());
    Ok(BackfillStatus { remaining_blocks: head.number - floor, remaining_seconds, by_index })
}
