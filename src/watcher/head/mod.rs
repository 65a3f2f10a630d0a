//! Follows the head. A poll asks one node for its tips, and reads the new blocks from whichever source is cheapest.

mod late_logs;
mod tips;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Result, anyhow};
use foldhash::HashSet;
use settlewatch_chain::{
    Anchor, Comparison, End, Fault, Found, Header, Node, PARALLEL_RANGES, Priority, RECENT_BLOCKS, ReadRequest,
    Reading, Session, Watched, holdings,
};
use settlewatch_core::domain::{BLOCKS_PER_SECOND, Transfer};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::Watcher;
use crate::deadline::within;
use crate::engine::commands::chain::{Begin, HeadReading};
use crate::store::Position;
use late_logs::LateLogs;
use tips::{Branch, TipReader};

/// How long a caller waits for the head to be read.
const CALLERS_PATIENCE: Duration = Duration::from_secs(8);
const CALLERS_TRIES: u32 = 3;
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_millis(300);
/// Healthy nodes' heads differ by less than this.
const TOLERATED_LAG_BLOCKS: u64 = 5;
/// One commit takes about this many transfers at most, so that a flood of dust cannot fill our memory.
const TRANSFERS_PER_READING: u64 = if cfg!(test) { 100 } else { 2_500 };
/// A catch-up starts with ranges of this many blocks, since they may hold such a flood.
const FIRST_RANGE: u64 = 100;
/// With more balances than this, waiting for a second reading is the cheaper proof.
const MOST_BALANCES: usize = 150;
/// Balances may take one part in this many of the calls that the rate allows.
const BALANCES_SHARE: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    CatchingUp,
    Current,
}

/// Shared by the daemon's loop and the callers who need the present, so that one poll serves all who wait.
#[derive(Default)]
pub struct Head {
    follower: Mutex<Follower>,
    /// Counts the callers' requests.
    asked: AtomicU64,
}

#[derive(Default)]
struct Follower {
    tips: TipReader,
    /// With the epoch of the books that it speaks of.
    late_logs: Option<(u64, LateLogs)>,
    /// The callers' requests up to this one came before a poll that reached the head.
    answered: u64,
    polled_at: Option<Instant>,
    next_comparison: Option<Instant>,
    /// Set while it catches up through busy blocks, so that no query brings many more transfers than a commit takes.
    longest_range: Option<u64>,
    /// The last reading stopped short of the head.
    is_catching_up: bool,
}

struct View {
    position: Position,
    epoch: u64,
    watched: Arc<Watched>,
    included: u64,
    has_unstarted: bool,
}

/// One poll's reading, on its way to a commit.
struct Draft {
    branch: Branch,
    tip: Anchor,
    found: Found,
    late_logs: LateLogs,
}

impl Watcher {
    /// Reads from the first node that can serve, and commits.
    pub async fn poll_head(&self) -> Result<Pace> {
        self.head.follower.lock().await.poll(self).await
    }

    /// Returns whether every block that existed at this call has been read, from a node whose head moves.
    pub async fn read_up_to_head(&self) -> bool {
        let ticket = self.head.asked.fetch_add(1, SeqCst) + 1;
        let read = async {
            for _ in 0..CALLERS_TRIES {
                let mut follower = self.head.follower.lock().await;
                while follower.answered < ticket && matches!(follower.poll(self).await, Ok(Pace::CatchingUp)) {}
                if follower.answered >= ticket {
                    return !follower.tips.has_stood_for(self.config.stall_patience());
                }
                drop(follower);
                sleep(PAUSE_BETWEEN_TRIES).await;
            }
            false
        };
        within(CALLERS_PATIENCE, read).await.unwrap_or(false)
    }

    /// For callers who keep asking, so that many of them cost no more than one.
    pub async fn read_head_unless_newer_than(&self, age: Duration) {
        let mut follower = self.head.follower.lock().await;
        if follower.polled_at.is_none_or(|at| at.elapsed() >= age) {
            self.head.asked.fetch_add(1, SeqCst);
            // The daemon's loop reports what fails.
            while let Ok(Pace::CatchingUp) = follower.poll(self).await {}
        }
    }

    async fn head_view(&self) -> Result<Option<View>> {
        let view = self.engine.view(|state| {
            let (watched, included) = (state.watches.watched.clone(), state.watches.added);
            let has_unstarted = state.watches.has_unstarted();
            Some(View { position: state.position?, epoch: state.epoch, watched, included, has_unstarted })
        });
        view.await
    }

    async fn begin(&self, session: &Session<'_>) -> Result<()> {
        let latest = session.latest().await?.anchor;
        let start = session.headers_on(&[latest], &[latest.number.saturating_sub(1)]).await?.remove(0).anchor;
        self.engine.apply(Begin { start, head: latest.number }).await?;
        tracing::info!("following {} from block {}", self.config.network.name, latest.number);
        Ok(())
    }
}

/// A transfer that only a second reading shows is a late log, or one from a block that a reorg removed. A header decides.
async fn drop_orphans(
    session: &Session<'_>,
    found: &mut Found,
    known: &[Transfer],
    proven: Anchor,
) -> Result<(), Fault> {
    let known: HashSet<_> = known.iter().map(|old| (old.id, old.block_hash)).collect();
    let late = found.transfers.iter().filter(|new| !known.contains(&(new.id, new.block_hash)));
    let blocks: BTreeSet<u64> =
        late.filter_map(|new| new.block_number).filter(|&block| block <= proven.number).collect();
    for Header { anchor, .. } in session.headers_on(&[proven], &Vec::from_iter(blocks)).await? {
        found.transfers.retain(|new| new.block_number != Some(anchor.number) || new.block_hash == Some(anchor.hash));
    }
    Ok(())
}

/// Leaves the later blocks of a reading with too many new transfers for the next poll. Returns how long its ranges may be.
fn shorten(reading: &mut Reading, proven: u64, longest_range: Option<u64>) -> Option<u64> {
    let new = Vec::from_iter(
        reading.found.transfers.iter().filter_map(|sent| sent.block_number).filter(|&block| block > proven),
    );
    match new.get(TRANSFERS_PER_READING as usize).filter(|_| new.len() as u64 > 2 * TRANSFERS_PER_READING) {
        Some(&last) => {
            reading.found.transfers.retain(|sent| sent.block_number <= Some(last));
            reading.last = last;
            Some((last + 1 - reading.first).div_ceil(PARALLEL_RANGES))
        }
        None if new.len() as u64 > TRANSFERS_PER_READING / 4 => longest_range,
        None => longest_range.and_then(|blocks| blocks.checked_mul(4)).filter(|&blocks| blocks < RECENT_BLOCKS),
    }
}

impl Follower {
    async fn poll(&mut self, watcher: &Watcher) -> Result<Pace> {
        let asked = watcher.head.asked.load(SeqCst);
        self.polled_at = Some(Instant::now());
        let (mut lagging, mut unread): (Vec<&Node>, Option<Fault>) = (Vec::new(), None);
        let mut newest = None;
        for node in watcher.pool.candidates(Priority::Head) {
            let mut latest = None;
            let outcome = self.poll_node(watcher, node, asked > self.answered, &mut latest).await;
            newest = newest.max(latest);
            let fault = match outcome {
                Ok(pace) => {
                    node.report(Ok(()));
                    lagging.into_iter().for_each(|node| node.demote(watcher.config.stall_patience()));
                    // A caller is not answered from a node that another has just shown to be behind.
                    if pace == Pace::Current && latest.map(|latest| latest + TOLERATED_LAG_BLOCKS) >= newest {
                        self.answered = asked;
                    }
                    watcher.vitals.set_head_fault(None);
                    return Ok(pace);
                }
                Err(error) => error.downcast::<Fault>()?,
            };
            // On another branch, the chain moved under this poll. The next one finds out how.
            let fault = if fault == Fault::OtherBranch { Fault::Behind } else { fault };
            if latest.is_some() {
                // Every source of transfers was tried. Only a witness from another node could change their answer.
                node.report(Ok(()));
                if unread.insert(fault) != &Fault::Behind {
                    break;
                }
            } else {
                lagging.extend((fault == Fault::Behind).then_some(node));
                node.report(Err(&fault));
            }
        }
        watcher.vitals.set_head_fault(unread.clone());
        Err(anyhow!(unread.unwrap_or(Fault::Resting)))
    }

    /// Sets `latest` to the node's head as soon as that is known.
    async fn poll_node(
        &mut self,
        watcher: &Watcher,
        node: &Node,
        is_asked: bool,
        latest: &mut Option<u64>,
    ) -> Result<Pace> {
        let session = node.open(Priority::Head).await?;
        let Some(view) = watcher.head_view().await? else {
            return watcher.begin(&session).await.map(|()| Pace::CatchingUp);
        };
        let branch = self.tips.read(watcher, &session, view.position).await?;
        *latest = Some(branch.latest.number);
        let mut draft = self.read(watcher, &session, &view, branch).await?;
        watcher.drop_impostors(&mut draft.found, draft.tip).await?;
        let is_hurried = is_asked || view.has_unstarted || watcher.config.polls_often();
        self.compare_balances(watcher, &view, &mut draft, is_hurried).await?;

        let Draft { branch, tip, found, late_logs } = draft;
        let so_far = view.position.finality.map(|(block, _)| block).filter(|_| branch.fork.is_none());
        let finality = match branch.tagged.map(|tagged| (tagged, tagged.number.min(late_logs.complete_through()))) {
            Some((tagged, last)) if last == tagged.number => Some(tagged),
            Some((_, last)) if last == tip.number => Some(tip),
            Some((_, last)) if Some(last) > so_far => Some(session.headers_on(&[tip], &[last]).await?[0].anchor),
            _ => None,
        };
        let (head, is_balance_off) = (branch.latest.number, late_logs.is_balance_off());
        let reading =
            HeadReading { head, tip, included: view.included, fork: branch.fork, finality, found, is_balance_off };
        self.late_logs = Some((watcher.engine.apply(reading).await?, late_logs));
        Ok(if tip.number < head || self.is_midway() { Pace::CatchingUp } else { Pace::Current })
    }

    fn is_midway(&self) -> bool {
        self.late_logs.as_ref().is_some_and(|(_, late_logs)| late_logs.is_midway())
    }

    /// Reads the new blocks, and those before them that are due for their second reading.
    async fn read(&mut self, watcher: &Watcher, session: &Session<'_>, view: &View, branch: Branch) -> Result<Draft> {
        let (base, latest) = (branch.fork.unwrap_or(view.position.proven), branch.latest);
        let mut late_logs = match &self.late_logs {
            Some((epoch, known)) if *epoch == view.epoch && branch.fork.is_none() => known.clone(),
            _ => LateLogs::after(base.number),
        };
        let first = late_logs.next_block(base.number, latest);
        let last_known = if branch.fork.is_some() { base } else { latest };
        let known = watcher.transfers_between(first, last_known.number, usize::MAX).await?;
        let usual_lag = RECENT_BLOCKS + BLOCKS_PER_SECOND * watcher.config.longest_poll_interval().as_secs();
        if !self.is_catching_up && latest.number.saturating_sub(base.number) > usual_lag {
            self.longest_range.get_or_insert(FIRST_RANGE);
        }
        let read = async |first: u64, late_logs: &LateLogs| -> Result<Reading, Fault> {
            let whole = ReadRequest::new(&view.watched, (first, latest.number), End::Oldest, latest);
            let request = ReadRequest {
                at_hand: &branch.headers,
                known: &known[known.partition_point(|transfer| transfer.block_number < Some(first))..],
                earlier: late_logs.agreement(),
                may_be_pruned: latest.number - base.number > RECENT_BLOCKS,
                longest_range: self.longest_range.unwrap_or(whole.longest_range),
                ..whole
            };
            watcher.pool.read(Priority::Head, &request).await
        };
        let mut reading = match read(first, &late_logs).await {
            // A node that keeps only its last few blocks can still be followed, with balances as the only proof.
            Err(Fault::Pruned) if first <= base.number => {
                let reading = read(base.number + 1, &late_logs).await?;
                late_logs.forgo_second_reading(base.number);
                reading
            }
            reading => reading?,
        };
        if reading.agreement.is_none() {
            self.longest_range = shorten(&mut reading, base.number, self.longest_range);
            drop_orphans(session, &mut reading.found, &known, base).await?;
        }
        self.is_catching_up = reading.last < latest.number;
        late_logs.record(&reading, latest.number);
        let tip = match reading.last {
            last if last == latest.number => latest,
            last if last <= base.number => base,
            last => session.headers_on(&[latest], &[last]).await?[0].anchor,
        };
        Ok(Draft { branch, tip, found: reading.found, late_logs })
    }

    /// Where the node calls blocks final before their second reading, our balances can vouch for them sooner.
    async fn compare_balances(
        &mut self,
        watcher: &Watcher,
        view: &View,
        draft: &mut Draft,
        is_hurried: bool,
    ) -> Result<()> {
        let Draft { branch, tip, found, late_logs } = draft;
        let (complete, tagged) = (late_logs.complete_through(), branch.tagged.map_or(0, |tagged| tagged.number));
        if tagged <= complete
            || *tip != branch.latest
            || branch.fork.is_some()
            || late_logs.is_balance_off()
            || self.next_comparison > Some(Instant::now())
        {
            return Ok(());
        }
        let holdings = holdings(&view.watched, watcher.config.network, None);
        if holdings.len() > MOST_BALANCES {
            return Ok(());
        }
        let after = late_logs.start_of_comparison(&holdings);
        let recorded = found.laid_over(&watcher.transfers_between(after + 1, tip.number, usize::MAX).await?);
        let awaits_finality =
            |transfer: &Transfer| transfer.block_number.is_some_and(|block| block > complete && block <= tagged);
        if !is_hurried && !recorded.iter().any(awaits_finality) {
            return Ok(());
        }
        let pause =
            Duration::from_secs(1) * BALANCES_SHARE * holdings.len() as u32 / watcher.config.requests_per_second;
        self.next_comparison = Some(Instant::now() + pause);
        let (last, earlier) = (tip.number, late_logs.agreement());
        let comparison = Comparison { holdings: &holdings, after, last, earlier, witness: *tip, recorded: &recorded };
        let compared = match watcher.pool.compare(Priority::Head, &comparison).await {
            // Today's balances let the next comparison do without old state.
            Err(Fault::NoState | Fault::Pruned) => {
                watcher.pool.compare(Priority::Head, &Comparison { after: last, ..comparison }).await
            }
            compared => compared,
        };
        // Without balances, the second reading is waited for.
        if let Ok((repairs, agreement)) = compared {
            found.amend(repairs);
            late_logs.record_comparison(agreement, last);
        }
        Ok(())
    }
}
